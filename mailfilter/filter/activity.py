"""What a Filter does and how much it holds, for whoever keeps metrics."""

from collections.abc import Callable
from contextlib import suppress

from mailfilter.filter.recorder import Judged, Recorder
from mailfilter.store import health
from mailfilter.store.database import Database
from mailfilter.store.health import Taught


class Activity:
    def __init__(self, db: Database, recorder: Recorder) -> None:
        self._db, self._recorder = db, recorder

    def observe_verdicts(self, observer: Callable[[Judged], None]) -> None:
        """It is told of each verdict that this Filter gives. Mail waits for it."""
        self._recorder.observer = observer

    def lessons_after(self, entry: int | None) -> tuple[list[Taught], int]:
        """What any process has taught since that entry of history, and the entry to go on from."""
        with self._db.reading():
            taught = [] if entry is None else health.taught_after(self._db, entry)
            return taught, health.last_entry(self._db)

    def store_bytes(self) -> int:
        """The size of all that is in the state folder."""
        total = 0
        for path in self._db.folder.rglob("*") if self._db.folder else ():
            with suppress(FileNotFoundError):  # a draft that has been renamed
                total += path.stat().st_size
        return total
