"""The one lookup from a recipient to the user whose model judges their mail, and who there is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mailfilter.config.recipients import account_for, unclaimed_address
from mailfilter.config.settings import DEFAULT_USER, Account, without_tag
from mailfilter.errors import MailfilterError, StoreError
from mailfilter.filter.account import AccountStore
from mailfilter.filter.models import Models
from mailfilter.filter.recorder import Recorder
from mailfilter.store import history, ledger, snapshot, users


class UserRemoved(MailfilterError):
    """Another process has removed a user whose mailbox is being watched."""


class Users:
    def __init__(self, models: Models, recorder: Recorder) -> None:
        self._models, self._db, self._recorder = models, models.db, recorder
        self._settings = models.settings

    def of_recipient(self, recipient: str) -> str:
        """`recipient` is an address or a login name. It makes no user: clients send any name."""
        if recipient == DEFAULT_USER or self._has_account(recipient):
            return recipient
        if account := account_for(self._settings, recipient):
            return account.user
        if address := unclaimed_address(self._settings, recipient):
            with suppress(StoreError):
                return users.user_at(self._db, address) or address
            return address
        # A user with an account has said which addresses are theirs. Others go by their name.
        untagged = without_tag(recipient.lower(), self._settings.delimiters)
        with suppress(StoreError, UnicodeEncodeError):
            for name in dict.fromkeys((recipient, untagged, untagged.partition("@")[0])):
                if (user := ledger.user_named(self._db, name)) and not self._has_account(user):
                    return user
        return DEFAULT_USER

    def names(self) -> list[str]:
        """Leaving out recipients who have only had mail judged, since those may be made up."""
        configured = (account.user for account in self._settings.account)
        return sorted({*configured, *users.with_records(self._db)})

    def is_known(self, user: str) -> bool:
        return user in (DEFAULT_USER, *self.names()) or users.has_messages(self._db, user)

    def lessons(self, user: str) -> dict[str, int]:
        return users.lessons(self._db, user)

    def last_visited(self) -> str | None:
        """The user of [server] whose mailbox was scanned last."""
        return users.last_visited(self._db)

    def enrolled(self) -> dict[str, str]:
        """The user of each address that [server] has found, and that the settings leave to it."""
        if self._settings.server is None:
            return {}
        found = users.enrolled(self._db)
        kept = {one for one in found if unclaimed_address(self._settings, one) == one}
        return {address: user for address, user in found.items() if {address, user} <= kept}

    def accounts(self) -> list[Account]:
        """Each [[account]], and one for each user that [server] has found."""
        server = self._settings.server
        found = map(server.account, sorted(set(self.enrolled().values()))) if server else ()
        return [*self._settings.account, *found]

    def is_enrolled(self, user: str) -> bool:
        return users.user_at(self._db, user) == user

    def with_mailbox(self, mailbox_id: str | None) -> list[str]:
        still = self.enrolled()
        return [user for user in users.with_mailbox(self._db, mailbox_id) if user in still]

    def add(self, address: str, user: str, mailbox_id: str | None) -> None:
        """Call it once the master login has found that the address opens `user`'s mailbox."""
        with self._db.writing():
            users.enrol(self._db, address, user, mailbox_id)

    def account_store(self, account: Account) -> AccountStore:
        # A store in memory is only for trying things out, and has no enrolled users.
        is_configured = any(account.name == other.name for other in self._settings.account)
        may_be_removed = account.master_user and self._db.folder and not is_configured
        kind = _EnrolledStore if may_be_removed else AccountStore
        return kind(self._models, self._recorder, account)

    def watched_as(self, user: str) -> list[str]:
        """The names of the accounts that the store remembers for them."""
        return users.account_names(self._db, user)

    def remove(self, user: str) -> bool:
        """Erase all that the store has of them. False if copies stay in its log for a while."""
        with self._db.writing():
            self._recorder.flush()
            # Mail to an alias was recorded under that name until it was known for one.
            aliases = [one for one, owner in users.enrolled(self._db).items() if owner == user]
            names = {user, *(one for one in aliases if not self._has_account(one))}
            users.remove_outgoing(self._db, names, self.names())
            models = [model for name in names for model in users.remove(self._db, name)]
        if folder := self._db.folder:
            for model in models:
                snapshot.remove_all(folder, model)
        return self._db.scrub()

    def _has_account(self, user: str) -> bool:
        return any(account.user == user for account in self._settings.account)


class _EnrolledStore(AccountStore):
    """For a user whom [server] has found."""

    def served_since(self) -> float | None:
        self._recorder.flush()
        return history.first_delivery(self._db, self._user)

    @contextmanager
    def unit_of_work(self, *, durable: bool = True) -> Iterator[None]:
        """A visit that is under way when its user is removed must not write them back."""
        with super().unit_of_work(durable=durable):
            if users.user_at(self._db, self._user) is None:
                raise UserRemoved(f"{self._user} has been removed")
            yield
