"""Take the daemon's own steps on an account, from logging in to waiting for mail, for `doctor`.

Contract: the account is not changed, and the store is in memory. A failure is a MailfilterError.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any, Final, NamedTuple

from imapclient.exceptions import IMAPClientError
from msgspec.structs import replace

from mailfilter.config.settings import Account, Settings
from mailfilter.errors import ServerError
from mailfilter.filter import Filter
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.fetcher import STRIKES
from mailfilter.imap.observe.scanner import Scanner
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.plan.roles import Layout, Listed
from mailfilter.imap.refusals import describe_failure, is_throttling
from mailfilter.imap.session import FolderStatus, Session
from mailfilter.text import printable
from mailfilter.tracking import INBOX

_MESSAGES_PER_DOWNLOAD: Final = 2
# Enough to find out that a message or two, and not the server, are at fault.
_TRIES: Final = _MESSAGES_PER_DOWNLOAD * (STRIKES + 3)


class Findings(NamedTuple):
    layout: Layout
    """Without the folders that the daemon would make."""
    unreachable: list[str]
    lacking: list[str]
    """Capabilities for which a slower substitute is used."""


def rehearse(settings: Settings, account: Account) -> Findings:
    downloader = _Sampler(account.name)
    tries_left = _TRIES
    with Filter(replace(settings, state_dir=None)) as filter_:
        while True:
            try:
                return _run_through(filter_, account, downloader)
            except (IMAPClientError, OSError) as error:
                tries_left -= 1
                if is_throttling(error) or not (tries_left and downloader.fetcher.has_suspects):
                    raise ServerError(printable(describe_failure(error, account.host))) from None


def _run_through(filter_: Filter, account: Account, downloader: Downloader) -> Findings:
    imagined: set[str] = set()
    scanner = Scanner(filter_, account, downloader, connect=partial(_Onlooker, imagined))
    with closing(scanner.mailbox) as mailbox:
        scanner.first_scan.take()
        scanner.look()
        list(scanner.survey())
        for session in (mailbox.inbox, mailbox.junk):
            if session.can("IDLE"):
                session.start_idle()
                session.end_idle()
        roles = {name: role for name, role in mailbox.layout.roles.items() if name not in imagined}
        return Findings(
            mailbox.layout._replace(roles=roles),
            [name for name in roles if name not in mailbox.statuses],
            [name for name in ("IDLE", "MOVE", "UIDPLUS") if not mailbox.inbox.can(name)],
        )


class _Sampler(Downloader):
    """A few messages show as well as thousands that mail can be fetched."""

    def download(self, session: Session, uids: Sequence[int], **options: Any) -> list[Fetched]:
        return super().download(session, uids[-_MESSAGES_PER_DOWNLOAD:], **options)


class _Onlooker(Session):
    """It changes nothing. A folder that it is told to make is imagined, and empty."""

    def __init__(self, imagined: set[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._imagined, self._in_imagined = imagined, False

    def create(self, name: str) -> None:
        self._imagined.add(name)

    def subscribe(self, folder: str) -> None:
        pass

    def list_folders(self) -> list[Listed]:
        return super().list_folders() + [Listed(name, frozenset(), "/") for name in self._imagined]

    def status(self, folder: str) -> FolderStatus:
        if folder in self._imagined:
            return {b"UIDVALIDITY": 1, b"UIDNEXT": 1, b"MESSAGES": 0}
        return super().status(folder)

    def select(self, folder: str, *, writable: bool = False) -> int:
        self._in_imagined = folder in self._imagined
        if self._in_imagined:
            super().select(INBOX)
            return 1
        return super().select(folder, writable=writable)

    def search(self, criteria: str) -> list[int]:
        return [] if self._in_imagined else super().search(criteria)

    def move(self, uids: Sequence[int], target: str) -> None:
        pass

    def remove(self, uids: Sequence[int]) -> None:
        pass

    def tag(self, uids: Sequence[int], *, junk: bool) -> None:
        pass
