"""The master login: its password, and what it finds behind an address."""

import threading
from contextlib import closing

from mailfilter.config.credentials import read_secret
from mailfilter.config.recipients import is_on
from mailfilter.config.settings import Account, Secret, Server
from mailfilter.errors import ServerError
from mailfilter.filter import Filter
from mailfilter.imap.login import Unreachable
from mailfilter.imap.plan.roles import lay_out
from mailfilter.imap.session import Session
from mailfilter.tracking import INBOX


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
        with closing(self._log_in(address)) as session:
            # A folder that the settings name and this user lacks is for their status to show.
            layout = lay_out(session.list_folders(), Account(self._server.host, address))
            if all(session.status(name)[b"UIDNEXT"] <= 1 for name in layout.roles):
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
            # The mailbox may have been given to a new name.
            return None
        with closing(session):
            return _newest_mail(session, junk)

    def _log_in(self, address: str) -> Session:
        return Session(self._server.account(address), self.secret())


def _newest_mail(session: Session, junk: str | None) -> list[object]:
    found: list[object] = [session.mailbox_id()]
    for folder in (INBOX, *(one.name for one in session.list_folders() if one.name == junk)):
        session.select(folder)
        newest = session.search("ALL")[-1:]
        found.append(session.fetch(newest, headers_only=True) if newest else {})
    session.release()
    return found
