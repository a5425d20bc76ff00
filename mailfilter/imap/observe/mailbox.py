"""An account's three connections, and its folders as the server and the store have them."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import Final

from imapclient.exceptions import IMAPClientAbortError

from mailfilter.config.credentials import read_secret
from mailfilter.config.settings import Account
from mailfilter.errors import ConfigError, ServerError
from mailfilter.filter import AccountStore
from mailfilter.imap.observe.census import Census
from mailfilter.imap.plan.changes import Moment
from mailfilter.imap.plan.roles import Layout, lay_out
from mailfilter.imap.refusals import LoginRefused, ServerBusy
from mailfilter.imap.session import FolderStatus, Session
from mailfilter.message.folders import Role
from mailfilter.text import printable
from mailfilter.tracking import INBOX, Folder, Stage

# A folder that appears with more than this was renamed or imported, not just made by the user.
NEW_FOLDER_MESSAGES: Final = 500
# Marks a folder that the first scan could not open. No server may give this UIDVALIDITY.
_UNKNOWN_VALIDITY: Final = 0

Connect = Callable[[Account, str, Callable[[], None]], Session]

log: Final = logging.getLogger(__name__)


class FoldersChanged(IMAPClientAbortError):  # type: ignore[misc]
    """What a connection has selected is no longer what we take it for."""


def check_action(account: Account, inbox: Session) -> None:
    if account.action == "tag" and not inbox.stores_keywords():
        raise ConfigError(
            f'{account.host} cannot store keywords, so action = "tag" cannot work: use "move"'
        )


class Mailbox:
    def __init__(
        self,
        store: AccountStore,
        account: Account,
        beat: Callable[[], None],
        connect: Connect = Session,
    ) -> None:
        self._store, self._account = store, account
        with ExitStack() as opened:
            secret = read_secret(account)
            sessions: list[Session] = []
            for _ in range(3):
                try:
                    sessions.append(connect(account, secret, beat))
                except LoginRefused as error:
                    if not sessions:
                        raise
                    raise ServerBusy(
                        f"{account.host} took the login, but allows only {len(sessions)} of the"
                        f" 3 connections that are needed. It said: {error.reply}"
                    ) from None
                opened.callback(sessions[-1].close)
            # The first two stay in the inbox and in Junk, since IDLE watches only one folder.
            # The third goes to all the others.
            self.inbox, self.junk, self.roaming = sessions
            self._census = Census(self.roaming, account.name)
            with store.unit_of_work(durable=False):
                self.last_scan, self.unindexed_until = self._store.mailbox.scan_times()
                self.folders = self._store.mailbox.folders()
            self.layout = self._lay_out()
            self.statuses = self._first_statuses()
            """By folder that can be opened. Until the first survey, only the urgent ones."""
            self._reconcile()
            if not (self.last_scan or self.statuses[self.junk_folder][b"MESSAGES"]):
                # We may have made it, and been cut short before subscribing.
                self.roaming.subscribe(self.junk_folder)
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

    def open_to_write(self, name: str) -> Session:
        return self.open(name, writable=True)

    def save(self, folder: Folder) -> None:
        """Inside a unit of work. If that fails, this Mailbox is dropped with its connections."""
        self._store.mailbox.save_folder(folder)
        self.folders[folder.name] = folder

    def save_scan_times(self) -> None:
        self._store.mailbox.save_scan_times(self.last_scan, self.unindexed_until)

    def reachable(self, names: Iterable[str]) -> list[str]:
        """Those that can be opened and still have the UIDs that we know."""
        known = [name for name in names if name in self.folders]
        uncounted = [name for name in known if name not in self.statuses]
        statuses = self.statuses | self.fresh_statuses(uncounted)
        return [
            name
            for name in known
            if name in statuses and statuses[name][b"UIDVALIDITY"] == self.folders[name].validity
        ]

    def fresh_statuses(self, names: Collection[str]) -> dict[str, FolderStatus]:
        """The present status of each that can be opened."""
        counted = self._census.take(names, (INBOX, self.layout.junk))
        return {name: status for name, status in counted if status}

    def refresh_folders(self) -> Iterator[None]:
        """Notice folders that came, went or changed, and take each one's `statuses`.

        Yields between steps, during which the mailbox is as it was before.
        """
        junk, watched = self.junk_folder, self._watched_validities()
        self.roaming.release()
        layout = self._lay_out()
        statuses: dict[str, FolderStatus] = {}
        yield
        for name, status in self._census.take(layout.roles, (INBOX, layout.junk)):
            if status:
                statuses[name] = status
            yield
        self.layout, self.statuses = layout, statuses
        self._reconcile()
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

    def _first_statuses(self) -> dict[str, FolderStatus]:
        """Mail may be waiting, so folders that we know are left for the survey if all is well."""
        roles = self.layout.roles
        urgent = [
            name
            for name, role in roles.items()
            if role in (Role.INBOX, Role.JUNK, Role.SENT, Role.UNSURE)
            or name not in self.folders
            or self.folders[name].stage is not Stage.WATCH
        ]
        statuses = self.fresh_statuses(urgent)
        if self._replaced(statuses):
            statuses |= self.fresh_statuses([name for name in roles if name not in urgent])
        return statuses

    def _replaced(self, statuses: dict[str, FolderStatus]) -> list[str]:
        """The folders that are no longer what the store has under their names."""
        return [
            name
            for name, folder in self.folders.items()
            if self.layout.roles.get(name) is not folder.role
            or (
                name in statuses
                and folder.validity not in (statuses[name][b"UIDVALIDITY"], _UNKNOWN_VALIDITY)
            )
        ]

    def _reconcile(self) -> None:
        statuses, replaced = self.statuses, self._replaced(self.statuses)
        upheaval = any(
            self.folders[name].role not in (Role.ORDINARY, Role.ARCHIVE) for name in replaced
        )
        fresh = [
            self._fresh_folder(name, status, upheaval=upheaval)
            for name, status in statuses.items()
            if name in replaced
            or name not in self.folders
            or self.folders[name].validity == _UNKNOWN_VALIDITY
        ]
        if not self.last_scan:
            # They are seeded whenever they open, rather than taken for new folders then.
            fresh += [
                Folder(name, role, _UNKNOWN_VALIDITY, 1, Stage.SEED)
                for name, role in self.layout.roles.items()
                if name not in statuses and name not in self.folders
            ]
        if replaced or fresh:
            with self._store.unit_of_work():
                for name in replaced:
                    news = f"{printable(name)} was renamed, removed or renumbered"
                    log.info("%s: %s", self._account.name, news)
                    self._store.mailbox.drop_folder(name)
                    del self.folders[name]
                for folder in fresh:
                    self.save(folder)

    def _fresh_folder(self, name: str, status: FolderStatus, *, upheaval: bool) -> Folder:
        """After an `upheaval`, a new folder may be an old one by another name, even Junk."""
        role, old = self.layout.roles[name], self.folders.get(name)
        folder = Folder(name, role, status[b"UIDVALIDITY"], status[b"UIDNEXT"], Stage.RECOGNISE)
        # The first sorting folder brings the inbox's mail in as a category too.
        newly_sorted = role is Role.SORTED and not (old and old.role is role)
        if not self.last_scan or newly_sorted or (old and old.stage is Stage.SEED):
            return folder._replace(stage=Stage.SEED)
        if upheaval or status[b"MESSAGES"] > NEW_FOLDER_MESSAGES:
            return folder
        return folder._replace(next_uid=1, stage=Stage.WATCH)
