"""One IMAP connection, with only the commands that are safe on someone's only copy of their mail.

Contract: nothing here sets \\Seen, changes a message, or expunges a message that it did not just
copy. Failures are IMAPClientError (the server said no), or its subclass IMAPClientAbortError or
OSError (the connection is unusable).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Final, NamedTuple

from imapclient.datetime_util import parse_to_datetime
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from mailfilter.config.credentials import read_secret
from mailfilter.config.settings import Account
from mailfilter.imap import imapclient_adapter
from mailfilter.imap.login import logged_in
from mailfilter.imap.plan.roles import Listed
from mailfilter.imap.refusals import ignoring_refusal, stops_everything
from mailfilter.message.framing import READ_LIMIT
from mailfilter.tracking import DELETED, ENDORSED, INBOX, SEEN

SILENCE_SECONDS: Final = 45.0
JUNK_KEYWORD: Final = "$Junk"

# `Junk`, `NonJunk` and `$NotJunk` are missing on purpose: mail clients set those by themselves.
_MARKS: Final = {
    b"\\seen": SEEN,
    b"\\answered": ENDORSED,
    b"\\flagged": ENDORSED,
    b"\\deleted": DELETED,
}

FolderStatus = dict[bytes, int]


class Content(NamedTuple):
    uid: int
    marks: int
    date: float
    """Its INTERNALDATE, which a move keeps."""
    saved: float
    """When it came to this folder (RFC 8514), or 0 if the server does not say."""
    raw: bytes
    """As much of its start as is ever judged."""


class Session:
    def __init__(
        self, account: Account, secret: str | None = None, beat: Callable[[], None] = lambda: None
    ) -> None:
        """`beat` is called as work goes on, to show that the thread is not stuck."""
        self._beat = beat
        self._changed = False
        self.selected: str | None = None
        self._writable = False
        self._selection: dict[bytes, Any] = {}
        self._refused: set[str] = set()
        self._highest_uids: dict[tuple[str, int], int] = {}
        self._account = account
        self._client = logged_in(account, secret or read_secret(account), SILENCE_SECONDS)

    def reconnect(self, secret: str) -> None:
        """After `close`. What changed in between shows only in each folder's `status`."""
        self.selected = None
        self._client = logged_in(self._account, secret, SILENCE_SECONDS)

    def close(self) -> None:
        """Hang up. LOGOUT would wait on a server that may be silent."""
        with suppress(OSError, ValueError):
            self._client.shutdown()

    def fileno(self) -> int:
        return int(self._client.socket().fileno())

    def can(self, capability: str) -> bool:
        return capability not in self._refused and bool(self._client.has_capability(capability))

    @property
    def validity(self) -> int:
        """The selected folder's UIDVALIDITY."""
        return int(self._selection[b"UIDVALIDITY"])

    def list_folders(self) -> list[Listed]:
        """Only the user's own folders. Mail in shared folders is not theirs to learn from."""
        foreign = tuple(
            prefix for group in self._namespaces[1:] for prefix, _ in group or () if prefix
        )
        return [
            Listed(
                name,
                frozenset(flag.decode().lower() for flag in flags),
                (delimiter or b"").decode(),
            )
            for flags, delimiter, name in self._client.list_folders()
            if not name.startswith(foreign)
        ]

    def create(self, name: str) -> None:
        personal = self._namespaces[0]
        prefix, delimiter = personal[0] if personal else ("", "/")
        path = prefix + name.removeprefix(prefix).replace("/", delimiter or "/")
        self._client.create_folder(path)
        self.subscribe(path)

    def subscribe(self, folder: str) -> None:
        """Many clients show only subscribed folders. Some servers have no subscriptions."""
        with ignoring_refusal():
            self._client.subscribe_folder(folder)

    def status(self, folder: str) -> FolderStatus:
        """It differs whenever the folder's mail does, flags aside on servers without CONDSTORE."""
        self._beat()
        if folder == self.selected:
            # Dovecot would answer with the folder as this connection last heard of it.
            self._client.noop()
        status = dict(self._client.folder_status(folder, self._status_items))
        if not _is_complete(status):
            status |= self._status_from_inside(folder)
        return status

    def mailbox_id(self) -> str | None:
        """The same under every login that opens this mailbox, if the server has such a thing."""
        status = {}
        with ignoring_refusal():
            status = self._client.folder_status(INBOX, ["X-GUID"])  # Dovecot's
        return str(status[b"X-GUID"]) if b"X-GUID" in status else None

    def statuses(self) -> dict[str, FolderStatus]:
        """The status of every folder that the server gives in one reply (RFC 5819), if any."""
        if not self.can("LIST-STATUS"):
            return {}
        self._beat()
        try:
            found = imapclient_adapter.list_status(self._client, self._status_items)
        except IMAPClientError as error:
            # One broken folder can fail the whole command, so each is then asked by itself.
            if stops_everything(error):
                raise
            return {}
        return {name: status for name, status in found.items() if _is_complete(status)}

    def select(self, folder: str, *, writable: bool = False) -> int:
        """Returns the folder's UIDVALIDITY."""
        if self.selected != folder or writable > self._writable:
            self._beat()
            self.selected = None
            self._selection = self._client.select_folder(folder, readonly=not writable)
            self.selected, self._writable = folder, writable
        return self.validity

    @contextmanager
    def visiting(self) -> Iterator[None]:
        """Select other folders for a while. After a failure, the connection is to be dropped."""
        home, validity, writable = self.selected, self.validity, self._writable
        yield
        if home and (self.selected != home or self._writable != writable):
            if self.select(home, writable=writable) != validity:
                raise IMAPClientAbortError(f"the UIDVALIDITY of {home} changed")
            # We were not there to hear of changes.
            self._changed = True

    def release(self) -> None:
        """Leave the folder, since STATUS may be stale for a selected one. CLOSE would expunge."""
        if self.selected and self.can("UNSELECT"):
            self._client.unselect_folder()
            self.selected = None
        elif self.selected not in (None, INBOX):
            self.select(INBOX)
        self.take_changes()

    def stores_keywords(self) -> bool:
        permanent = [flag.lower() for flag in self._selection.get(b"PERMANENTFLAGS", [b"\\*"])]
        return b"\\*" in permanent or JUNK_KEYWORD.lower().encode() in permanent

    def search(self, criteria: str) -> list[int]:
        self._beat()
        try:
            return sorted(self._client.search(criteria.split()))
        except IMAPClientError as error:
            # Proton Bridge's answer when the folder is empty.
            if criteria.startswith("UID ") and str(error).endswith("no such message"):
                return []
            raise

    def uids_from(self, first: int) -> list[int]:
        # Dovecot leaves out a message that it has not yet told us of. And n:* always
        # includes the last message, even when its UID is less than n.
        if self._untagged.pop("EXISTS", None) is None:
            self._client.noop()
            self._untagged.pop("EXISTS", None)
        return [uid for uid in self.search(f"UID {first}:*") if uid >= first]

    def count(self, uids: range) -> int:
        """How many of these messages are still there."""
        self._client.noop()
        return len(self.search(f"UID {uids[0]}:{uids[-1]} UNDELETED"))

    def marks(self, uids: Collection[int]) -> dict[int, int | None]:
        """None for a message that is gone. SEARCH is many times quicker to parse than FETCH."""
        if not uids:
            return {}
        # Mail that someone else expunged is still found until the server may tell us so.
        self._client.noop()
        are_few = len(uids) <= 200
        span = "UID " + (",".join(map(str, uids)) if are_few else f"{min(uids)}:{max(uids)}")
        present = set(self.search(f"{span} UNDELETED"))
        seen = set(self.search(f"{span} SEEN")) if present else set()
        endorsed = set(self.search(f"{span} OR ANSWERED FLAGGED")) if present else set()
        return {
            uid: SEEN * (uid in seen) | ENDORSED * (uid in endorsed) if uid in present else None
            for uid in uids
        }

    def fetch(self, uids: Sequence[int], *, headers_only: bool = False) -> dict[int, Content]:
        """By UID, each message that still exists."""
        self._beat()
        self._note_changes()
        body = f"BODY.PEEK[{'HEADER' if headers_only else ''}]<0.{READ_LIMIT}>"
        # Dovecot notes SAVEDATE exactly only in folders where it has been asked for before.
        items = ["FLAGS", "INTERNALDATE", *["SAVEDATE"] * self.can("SAVEDATE"), body]
        fetched = self._client.fetch(list(uids), items)
        return {uid: found for uid, data in fetched.items() if (found := _content(uid, data))}

    def move(self, uids: Sequence[int], target: str) -> None:
        self._beat()
        if self.can("MOVE"):
            self._client.move(uids, target)
        else:
            self._client.copy(uids, target)
            try:
                self.remove(uids)
            except IMAPClientError as error:
                # Not a refusal of the move: half of it is done, and must be recognised as ours.
                raise IMAPClientAbortError(f"cannot remove copied mail: {error}") from None

    def remove(self, uids: Sequence[int]) -> None:
        """For originals whose copies exist. Without UIDPLUS they stay, flagged \\Deleted."""
        self._client.add_flags(uids, [b"\\Deleted"], silent=True)
        if self.can("UIDPLUS"):
            self._client.uid_expunge(uids)

    def append(self, raw: bytes) -> None:
        """Put a message in the inbox, unread."""
        self._beat()
        self._client.append(INBOX, raw)

    def tag(self, uids: Sequence[int], *, junk: bool) -> None:
        store = self._client.add_flags if junk else self._client.remove_flags
        store(uids, [JUNK_KEYWORD], silent=True)

    def start_idle(self) -> bool:
        """Returns whether to wait for `fileno()` to be readable, rather than end it at once."""
        with ignoring_refusal():
            imapclient_adapter.start_idle(self._client)
            return not (self.has_news() or imapclient_adapter.has_unread_data(self._client))
        self._refused.add("IDLE")
        return False

    def poll(self) -> None:
        """Let the server tell its news."""
        self._beat()
        self._client.noop()

    def has_news(self) -> bool:
        """The server tells of each change once, perhaps in passing, and IDLE does not repeat it."""
        self._note_changes()
        return self._changed or "EXISTS" in self._untagged

    def end_idle(self) -> None:
        if self.can("IDLE"):
            self._client.idle_done()

    def take_changes(self) -> bool:
        """Whether the server has told of removed mail or changed flags since the last call."""
        self._note_changes()
        changed, self._changed = self._changed, False
        return changed

    def _status_from_inside(self, folder: str) -> FolderStatus:
        """NetEase tells UIDNEXT neither in STATUS nor in SELECT. The last UID does as well."""
        self.selected = None
        key = (folder, self.select(folder))
        status = {b"UIDVALIDITY": self.validity, b"MESSAGES": self._selection[b"EXISTS"]}
        highest = self._highest_uids.get(key, 0)
        if status[b"MESSAGES"] and not self._selection.get(b"UIDNEXT"):
            highest = self._highest_uids[key] = max(
                [highest, *self.search(f"UID {max(highest, 1)}:*")]
            )
        status[b"UIDNEXT"] = self._selection.get(b"UIDNEXT") or highest + 1
        self.release()
        return status

    @property
    def _status_items(self) -> list[str]:
        items = ["UIDVALIDITY", "UIDNEXT", "MESSAGES", "UNSEEN"]
        return items + ["HIGHESTMODSEQ"] * self.can("CONDSTORE")

    @cached_property
    def _namespaces(self) -> Any:
        """Own, other users' and shared. Each is None or pairs of prefix and delimiter."""
        return self._client.namespace() if self.can("NAMESPACE") else [None]

    @property
    def _untagged(self) -> dict[str, object]:
        return imapclient_adapter.untagged_responses(self._client)

    def _note_changes(self) -> None:
        self._changed |= "EXPUNGE" in self._untagged or "FETCH" in self._untagged
        for name in self._untagged.keys() - {"BYE", "EXISTS", "CAPABILITY"}:
            del self._untagged[name]


def _content(uid: int, data: dict[bytes, Any]) -> Content | None:
    raw = next((value for key, value in data.items() if key.startswith(b"BODY[")), None)
    if raw is None or not data.get(b"INTERNALDATE"):
        return None
    flags = (flag.lower() for flag in data.get(b"FLAGS", ()) if isinstance(flag, bytes))
    marks = sum({_MARKS.get(flag, 0) for flag in flags})
    saved = parse_to_datetime(data[b"SAVEDATE"]).timestamp() if data.get(b"SAVEDATE") else 0
    return Content(uid, marks, data[b"INTERNALDATE"].timestamp(), saved, raw)


def _is_complete(status: FolderStatus) -> bool:
    return bool(status.get(b"UIDNEXT")) and {b"UIDVALIDITY", b"MESSAGES"} <= status.keys()
