"""The one lookup from a recipient to the user whose model judges their mail."""

from contextlib import suppress

from mailfilter.config.settings import DEFAULT_USER, without_tag
from mailfilter.errors import StoreError
from mailfilter.filter.models import Models
from mailfilter.store import ledger


def user_for(models: Models, recipient: str) -> str:
    """`recipient` is an address or a login name. It never makes a user: clients send any name."""
    settings = models.settings
    if recipient == DEFAULT_USER or settings.accounts_of(recipient):
        return recipient
    forms = (recipient.lower(), without_tag(recipient.lower()))
    for form in forms:
        for account in settings.account:
            if form in account.addresses:
                return account.user
    # A user with an account has said which addresses are theirs. Others go by their name.
    with suppress(StoreError, UnicodeEncodeError):
        for name in dict.fromkeys((recipient, forms[1], forms[1].partition("@")[0])):
            if (user := ledger.user_named(models.db, name)) and not settings.accounts_of(user):
                return user
    return DEFAULT_USER
