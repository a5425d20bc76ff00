"""An account's three connections, and its folders as the server and the store have them."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Final

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from mailfilter.config.credentials import read_secret
from mailfilter.config.settings import Account
from mailfilter.errors import ConfigError, ServerError
from mailfilter.filter import AccountStore
from mailfilter.imap.plan.changes import Moment
from mailfilter.imap.plan.roles import Layout, lay_out
from mailfilter.imap.session import Session, is_refusal
from mailfilter.message.folders import Role
from mailfilter.text import printable
from mailfilter.tracking import INBOX, Folder, Stage

# A folder that appears with more than this was renamed or imported, not just made by the user.
NEW_FOLDER_MESSAGES: Final = 500

log: Final = logging.getLogger(__name__)


class FoldersChanged(IMAPClientAbortError):  # type: ignore[misc]
    """What a connection has selected is no longer what we take it for."""


def check_action(account: Account, inbox: Session) -> None:
    if account.action == "tag" and not inbox.stores_keywords():
        raise ConfigError(
            f'{account.host} cannot store keywords, so action = "tag" cannot work: use "move"'
        )


class Mailbox:
    def __init__(self, store: AccountStore, account: Account, beat: Callable[[], None]) -> None:
        self._store, self._account = store, account
        self._opened: set[str] = set()
        with ExitStack() as opened:
            secret = read_secret(account)
            sessions = []
            for _ in range(3):
                sessions.append(Session(account, secret, beat))
                opened.callback(sessions[-1].close)
            # The first two stay in the inbox and in Junk, since IDLE watches only one folder.
            self.inbox, self.junk, self.roaming = sessions
            with store.unit_of_work(durable=False):
                self.last_scan, self.unindexed_until = self._store.mailbox.scan_times()
                self.folders = self._store.mailbox.folders()
            self.layout = self._lay_out()
            self.statuses = self._reconcile()
            check_action(account, self.open(INBOX))
            self.close = opened.pop_all().close

    @property
    def junk_folder(self) -> str:
        assert self.layout.junk is not None
        return self.layout.junk

    def moment(self, looked_at: float = 0) -> Moment:
        now = self._store.clock()
        return Moment(now, self.layout, self.last_scan or now, self.unindexed_until, looked_at)

    def open(self, name: str, *, writable: bool = False) -> Session:
        session = (
            self.inbox if name == INBOX else self.junk if name == self.layout.junk else self.roaming
        )
        if session.select(name, writable=writable or name == INBOX) != self.folders[name].validity:
            raise FoldersChanged(f"the UIDVALIDITY of {name} changed")
        return session

    def save(self, folder: Folder) -> None:
        """Inside a unit of work. If that fails, this Mailbox is dropped with its connections."""
        self._store.mailbox.save_folder(folder)
        self.folders[folder.name] = folder

    def save_scan_times(self) -> None:
        self._store.mailbox.save_scan_times(self.last_scan, self.unindexed_until)

    def refresh_folders(self) -> None:
        """Notice folders that came, went or changed, and take each one's `statuses`."""
        self.roaming.release()
        junk, watched = self.junk_folder, self._watched_validities()
        self.layout = self._lay_out()
        self.statuses = self._reconcile()
        if self.junk_folder != junk or self._watched_validities() != watched:
            raise FoldersChanged("the inbox or Junk was renamed or replaced")

    def _watched_validities(self) -> tuple[int, int]:
        return self.folders[INBOX].validity, self.folders[self.junk_folder].validity

    def _lay_out(self) -> Layout:
        layout = lay_out(self.roaming.list_folders(), self._account)
        wanted = layout.missing + ["Junk"] * (layout.junk is None)
        for name in wanted:
            log.info("%s: creating the folder %s", self._account.name, name)
            self.roaming.create(name)
        if wanted:
            layout = lay_out(self.roaming.list_folders(), self._account)
        if layout.junk is None:
            raise ServerError(
                "the server does not list the Junk folder that was made: set junk_folder"
            )
        return layout

    def _reconcile(self) -> dict[str, dict[bytes, int]]:
        statuses = {}
        for name in self.layout.roles:
            try:
                status = self.roaming.status(name)
                # Some folders can be counted but not opened, and must not stop the rest.
                if name not in self._opened and name not in (INBOX, self.layout.junk):
                    self.roaming.select(name)
                    self.roaming.release()
                    self._opened.add(name)
                statuses[name] = status
            except IMAPClientError as error:
                if not is_refusal(error) or name in (INBOX, self.layout.junk):
                    raise
        void = [
            name
            for name, folder in self.folders.items()
            if self.layout.roles.get(name) is not folder.role
            or (name in statuses and statuses[name][b"UIDVALIDITY"] != folder.validity)
        ]
        upheaval = any(
            self.folders[name].role not in (Role.ORDINARY, Role.ARCHIVE) for name in void
        )
        fresh = [
            self._fresh_folder(name, status, upheaval=upheaval)
            for name, status in statuses.items()
            if name in void or name not in self.folders
        ]
        if void or fresh:
            with self._store.unit_of_work():
                for name in void:
                    log.info(
                        "%s: %s was renamed, removed or renumbered",
                        self._account.name,
                        printable(name),
                    )
                    self._store.mailbox.drop_folder(name)
                    del self.folders[name]
                for folder in fresh:
                    self.save(folder)
        return statuses

    def _fresh_folder(self, name: str, status: dict[bytes, int], *, upheaval: bool) -> Folder:
        """After an `upheaval`, a new folder may be an old one by another name, even Junk."""
        role, old = self.layout.roles[name], self.folders.get(name)
        folder = Folder(name, role, status[b"UIDVALIDITY"], status[b"UIDNEXT"], Stage.RECOGNISE)
        # The first sorting folder brings the inbox's mail in as a category too.
        newly_sorted = role is Role.SORTED and not (old and old.role is role)
        if not self.last_scan or newly_sorted:
            return folder._replace(stage=Stage.SEED)
        if upheaval or status[b"MESSAGES"] > NEW_FOLDER_MESSAGES:
            return folder
        return folder._replace(next_uid=1, stage=Stage.WATCH)
