"""Take the status of folders, in as few commands as the server allows.

Contract: a folder is left out only when it fails while the inbox does not, and only until the next
census. Any other failure is raised, so that the caller waits.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from typing import Final, TypeVar

from imapclient.exceptions import IMAPClientError

from mailfilter.imap.refusals import stops_everything
from mailfilter.imap.session import FolderStatus, Session
from mailfilter.text import printable
from mailfilter.tracking import INBOX

Answer = TypeVar("Answer")

# Up to this many, asking for each is cheaper than having the server count every folder.
FEW_FOLDERS: Final = 3

log: Final = logging.getLogger(__name__)


class Census:
    def __init__(self, session: Session, account: str) -> None:
        self._session, self._account = session, account
        self._opened: set[str] = set()
        self._logged: set[str] = set()

    def take(
        self, names: Collection[str], essential: Collection[str | None]
    ) -> Iterator[tuple[str, FolderStatus | None]]:
        """None for a folder that is left out. The session may be used between two folders."""
        session = self._session
        if names:
            session.release()
        listed = session.statuses() if len(names) > FEW_FOLDERS else {}
        for name in names:
            if name in essential:
                yield name, listed.get(name) or self._status(name)
                continue
            status = listed.get(name) or self._unless_refused(self._status, name)
            # Some folders can be counted but not opened or searched, and must not stop the rest.
            if status and name not in self._opened and self._unless_refused(self._open, name):
                self._opened.add(name)
            yield name, status if name in self._opened else None
        if names:
            session.release()

    def _status(self, name: str) -> FolderStatus:
        self._session.release()
        return self._session.status(name)

    def _open(self, name: str) -> bool:
        self._session.select(name)
        self._session.search("UID 1")
        return True

    def _unless_refused(self, ask: Callable[[str], Answer], name: str) -> Answer | None:
        for is_last_try in (False, True):
            try:
                return ask(name)
            except IMAPClientError as error:
                if stops_everything(error):
                    raise
                ask(INBOX)
                if is_last_try and name not in self._logged:
                    self._logged.add(name)
                    log.warning(
                        "%s: leaving out %s until it can be opened: %s",
                        self._account,
                        printable(name),
                        printable(str(error)),
                    )
        return None
