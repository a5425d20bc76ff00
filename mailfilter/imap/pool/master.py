"""The master login: its password, and what it finds behind an address."""

import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Final

from mailfilter.config.credentials import read_secret
from mailfilter.config.recipients import is_on, server_address
from mailfilter.config.settings import Account, Secret, Server
from mailfilter.errors import ServerError
from mailfilter.filter import Filter
from mailfilter.imap.login import Unreachable
from mailfilter.imap.plan.roles import lay_out
from mailfilter.imap.session import Content, Session
from mailfilter.message.addresses import addresses_in
from mailfilter.message.parse import parse
from mailfilter.tracking import INBOX

_NEWEST_TO_ASK: Final = 20
_NO_DOMAIN: Final = "mailfilter.invalid"


class Master:
    def __init__(self, filter_: Filter, server: Server) -> None:
        self._users, self._server, self._settings = filter_.users, server, filter_.settings
        self._reading = threading.Lock()
        self._secret: Secret | None = None

    def secret(self) -> Secret:
        """There are several logins a second, too many to run a password_command for each."""
        with self._reading:
            secret = self._secret or read_secret(self._server)
            self._secret = secret if self._server.password_command else None
            return secret

    def forget_secret(self) -> None:
        self._secret = None

    def admit(self, address: str) -> bool:
        """Make it a user, or an alias of one. False if that cannot be told yet.

        Some servers open a mailbox for any name, so only one that has had mail counts.
        """
        with closing(Session(self._server.account(address), self.secret())) as session:
            # A folder that the settings name and this user lacks is for their status to show.
            layout = lay_out(session.list_folders(), Account(self._server.host, address))
            if all(session.status(name)[b"UIDNEXT"] <= 1 for name in layout.roles):
                return False
            if self._may_be_a_namesake(address, session, layout.junk):
                return False
            user, mailbox_id = address, session.mailbox_id()
            if owners := self._likely_owners(address, mailbox_id):
                # A copy of a mailbox has the same id too, but not the same newest mail.
                newest = _newest_mail(session, layout.junk)
                same = (one for one in owners if self._newest_mail_of(one, layout.junk) == newest)
                user = next((one.user for one in same), address)
                if _newest_mail(session, layout.junk) != newest:
                    return False
        self._users.add(address, user, mailbox_id)
        return True

    def _may_be_a_namesake(self, address: str, session: Session, junk: str | None) -> bool:
        """A server that ignores domains opens our Ann's mailbox for an Ann whom a user wrote to."""
        proxy, server = self._settings.proxy, self._server
        only_to_mailboxes = (
            proxy and proxy.next_hop.protocol == "lmtp" and len(self._settings.listeners) == 1
        )
        if server.domains or only_to_mailboxes:
            return False
        if address in {server_address(server, one) for one in _lately_delivered_to(session, junk)}:
            return False
        anywhere = server.account(f"{address.partition('@')[0]}@{_NO_DOMAIN}")
        return self._newest_mail_of(anywhere, junk) is not None

    def _likely_owners(self, address: str, mailbox_id: str | None) -> list[Account]:
        known, sharing = self._users.enrolled().get(address), self._users.with_mailbox(mailbox_id)
        # Where several have the id, mailboxes are made by copying, and it says nothing.
        users = [known, *(sharing if len(sharing) == 1 else ())]
        found = [self._server.account(user) for user in users if user and user != address]
        configured = (one for one in self._settings.account if is_on(self._server, one))
        return [*found, *(configured if mailbox_id else ())]

    def _newest_mail_of(self, owner: Account, junk: str | None) -> list[object] | None:
        try:
            session = Session(owner, None if owner in self._settings.account else self.secret())
        except Unreachable:
            raise
        except ServerError:
            # There is no such mailbox, or no longer.
            return None
        with closing(session):
            return _newest_mail(session, junk)


def _newest_mail(session: Session, junk: str | None) -> list[object]:
    newest = (one._replace(saved=0) for one in _newest_headers(session, junk, 1))
    return [session.mailbox_id(), *newest]


def _lately_delivered_to(session: Session, junk: str | None) -> Iterator[str]:
    for headers in _newest_headers(session, junk, _NEWEST_TO_ASK):
        mail = parse(headers.raw)
        yield from addresses_in(mail.first_header("delivered-to") or mail.first_header("to"))


def _newest_headers(session: Session, junk: str | None, count: int) -> list[Content]:
    """The last `count` in the inbox, and in Junk."""
    found: list[Content] = []
    for folder in (INBOX, *(one.name for one in session.list_folders() if one.name == junk)):
        session.select(folder)
        if newest := session.search("ALL")[-count:]:
            found += session.fetch(newest, headers_only=True).values()
    session.release()
    return found
