"""Whose mail a recipient's is, as far as the settings alone can tell. Pure."""

import unicodedata

from mailfilter.config.load import is_loopback, is_name
from mailfilter.config.settings import Account, Server, Settings, without_tag


def account_for(settings: Settings, recipient: str) -> Account | None:
    """The [[account]] that has this address."""
    forms = [recipient.lower(), without_tag(recipient.lower(), settings.delimiters)]
    for form in forms:
        for account in settings.account:
            if form in account.addresses:
                return account
    if (server := settings.server) and (address := server_address(server, recipient)):
        for account in settings.account:
            if _opens_mailbox(account, server, address):
                return account
    return None


def server_address(server: Server, recipient: str) -> str | None:
    """The recipient in lower case, without a tag. None if it can be no user of the server."""
    local, at, domain = unicodedata.normalize("NFC", recipient.lower()).rpartition("@")
    if not at and len(server.domains) == 1:
        # spamc sends the name of a system user.
        local, domain = domain, server.domains[0]
    address = without_tag(f"{local}@{domain.removesuffix('.')}", server.recipient_delimiter)
    return address if is_name(address) and server.serves(address) else None


def unclaimed_address(settings: Settings, recipient: str) -> str | None:
    """The address under which [server] would watch the recipient, unless an [[account]] does."""
    if settings.server is None or account_for(settings, recipient):
        return None
    return server_address(settings.server, recipient)


def is_on(server: Server, account: Account) -> bool:
    hosts = (server.host.lower(), account.host.lower())
    return hosts[0] == hosts[1] or all(map(is_loopback, hosts))


def _opens_mailbox(account: Account, server: Server, address: str) -> bool:
    """Two watchers of one mailbox would each take the other's moves for the user's."""
    if address in (account.name.lower(), account.username.lower(), *account.addresses):
        return True
    has_bare_login = account.username.lower() == address.partition("@")[0]
    may_be_a_namesake = len(server.domains) > 1 or any("@" in one for one in account.addresses)
    return has_bare_login and (
        server.strip_domain or (is_on(server, account) and not may_be_a_namesake)
    )
