"""What the IMAP watcher remembers of an account. The enums' values are in the store's format."""

from enum import IntEnum, StrEnum
from typing import Final, NamedTuple

from mailfilter.message.folders import Role

# A copy's marks are these bits.
SEEN: Final = 1
ENDORSED: Final = 2
"""Answered or flagged."""
DELETED: Final = 8
DORMANT: Final = 16
"""Old mail in a `HOLDING` folder, too much to sweep. It is checked when another copy turns up."""

INBOX: Final = "INBOX"
HOLDING: Final = (Role.JUNK, Role.UNSURE)
"""Taking mail out of such a folder teaches ham, however long it has been there."""


class Stage(StrEnum):
    SEED = "seed"
    """What is in the folder has yet to be recognised and learned from."""
    RECOGNISE = "recognise"
    """The same, without learning: its UIDs or its name changed, not its mail."""
    WATCH = "watch"


class Folder(NamedTuple):
    name: str
    role: Role
    validity: int
    next_uid: int
    """Anything from this UID on is an arrival."""
    stage: Stage
    indexed_from: int = 0
    to_index: int = 0
    """How many messages below `indexed_from` are still to be identified in the background."""


class Intent(StrEnum):
    """What we mean to do to a copy. It is committed before the server hears of it."""

    NONE = ""
    MOVE = "move"
    MOVE_NEXT = "move next"
    """Once the copy that is already on its way has been seen to arrive."""
    REMOVE = "remove"
    """The second half of a move by COPY, whose first half is known to be done."""
    TAG = "tag"
    UNTAG = "untag"


class Copy(NamedTuple):
    """A message in a folder. Copies flagged \\Deleted are not kept."""

    folder: str
    uid: int
    marks: int
    intent: Intent = Intent.NONE
    target: str = ""


class Evidence(IntEnum):
    """What the user has done with a message, short of correcting us."""

    NONE = 0
    READ = 1
    KEPT = 2
    """Read and archived."""
    TRASHED = 3
    """Only in stores of format 1. It shows nothing."""
    DISCARDED = 4
    """Deleted from Junk or the unsure folder."""
    ANSWERED = 5
    """Answered or flagged."""


class Tracked(NamedTuple):
    """One message, with all its copies in the account."""

    identity: str
    folder: str
    """Where it was last known to belong. Leaving Junk for Trash does not change that.

    Empty while it is displaced: its folder was replaced, and it has not been seen again.
    """
    role: Role
    deliveries: str
    """A word for each topmost Received line seen. A copy shares one, and a new delivery none."""
    date: float
    """Its INTERNALDATE."""
    since: float
    """When it was first seen, or last entered or left a `HOLDING` or sorting folder."""
    open: bool = False
    """It may yet give a `kept` lesson."""
    evidence: Evidence = Evidence.NONE
    touched: float = 0
    """When the user read or moved it, until it is clear whether that was tidying."""
    awaited: str = ""
    """The folder that we are moving it to. Its arrival there is not the user's doing."""
    copied_out: float = 0
    """When it was copied out of a `HOLDING` folder, which teaches only if the original goes."""
    moved: float = 0
    """When we moved or tagged it, while that still stands."""
    inbox_uid: int = 0
    """Its last UID in the inbox, where that copy may still be, flagged \\Deleted."""
    filed_in: str = ""
    """The Junk folder that the server delivered it to, until the user moves it."""
    tidied: bool = False
    """The evidence came with that of many other messages."""
    read_alone: bool = False
    """It was read by itself, which still counts if it is later archived with many others."""
    copies: tuple[Copy, ...] = ()

    def has_copy_in(self, folder: str) -> bool:
        return any(copy.folder == folder for copy in self.copies)

    def with_copy(self, copy: Copy) -> "Tracked":
        others = (other for other in self.copies if other[:2] != copy[:2])
        inbox_uid = copy.uid if copy.folder == INBOX else self.inbox_uid
        return self._replace(copies=(*others, copy), inbox_uid=inbox_uid)

    def without_intents(self) -> "Tracked":
        return self._replace(copies=tuple(Copy(*copy[:3]) for copy in self.copies))


class Burst(NamedTuple):
    """Mail that the user moved into Junk without a pause."""

    began: float
    last: float
    """When we had dealt with the latest of it."""
    size: int = 0
    """How many, with those that were gone again before we could read them."""
    seen: int = 0
    strangers: int = 0
    """Of those seen, how many we had never seen elsewhere."""
    returned: int = 0


class ReviewState(NamedTuple):
    """How far an account's weekly digest has got."""

    due: float
    began: float = 0
    """When the last one was made, or found nothing to say. 0 before the first."""
    listed_until: float = 0
    """Mail that has been in its place since this time or before has had its turn."""
    tried_at: float = 0
    """When one was handed to the server, until it is known whether it arrived."""
    tried_id: str = ""
    """That one's Message-ID."""
    tried_until: float = 0
    """What `listed_until` becomes if it did."""
