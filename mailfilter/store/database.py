"""The SQLite file, shared by threads and by processes.

Contract: all access is inside `reading()` or `writing()`, which nest. The file is opened at first
use, so a front end can start, and deliver mail, while the store is unusable. Every failure is a
StoreError that names the cause, and leaves the file as it was.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from mailfilter.errors import StoreError
from mailfilter.store import files
from mailfilter.store.schema import APPLICATION_ID, FORMAT, MIGRATIONS

if TYPE_CHECKING:
    import sqlite_utils

FILE_NAME: Final = "mailfilter.db"
LOCK_SECONDS: Final = 30.0

_ADVICE: Final = {
    sqlite3.SQLITE_BUSY: "is locked by another process",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk may be full or failing",
    sqlite3.SQLITE_READONLY: "is read-only: check the folder's owner and permissions",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check the folder's owner and permissions",
    sqlite3.SQLITE_CORRUPT: "is damaged: restore a backup, or move it aside to start afresh",
    sqlite3.SQLITE_NOTADB: "is damaged or not a database: restore a backup, or move it aside",
}


class Database:
    def __init__(self, folder: Path | None, *, lock_seconds: float = LOCK_SECONDS) -> None:
        """Without a folder, the store lives in memory."""
        self.folder = folder
        self.path = folder / FILE_NAME if folder else None
        self._lock_seconds = lock_seconds
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._durable: bool | None = None
        self._undo: list[Callable[[], None]] = []

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._open()
        assert self._connection is not None
        return self._connection

    @property
    def utils(self) -> "sqlite_utils.Database":
        """sqlite-utils, on the same connection and transaction."""
        # It takes as long to import as NumPy, so judging a message does without it.
        import sqlite_utils

        return sqlite_utils.Database(
            self.connection, recursive_triggers=False, execute_plugins=False
        )

    def run(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        return self.connection.execute(sql, parameters)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self.connection.executemany(sql, rows)

    def value(self, sql: str, *parameters: object) -> Any:
        row = self.run(sql, *parameters).fetchone()
        return row[0] if row else None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """This thread's turn at the connection, outside any transaction."""
        if not self._lock.acquire(timeout=max(self._lock_seconds, 10)):
            raise StoreError(f"the store {self.path} is busy")
        try:
            yield
        except sqlite3.Error as error:
            raise self._explained(error) from error
        finally:
            self._lock.release()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Sees one moment of the store, and never waits for a writer in another process."""
        with self.exclusive():
            yield from self._transaction("BEGIN")

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[None]:
        """What is not `durable` survives a crash of the process, but perhaps not a power cut."""
        with self.exclusive():
            if durable != self._durable and not self.connection.in_transaction:
                self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            yield from self._transaction("BEGIN IMMEDIATE")

    def flush(self) -> None:
        """Make every earlier commit durable, by a durable one that follows it in the log."""
        with self.writing():
            self.run(f"PRAGMA user_version = {FORMAT}")

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """For memory that the open transaction has changed in step with the file."""
        self._undo.append(undo)

    def scrub(self) -> bool:
        """Empty the write-ahead log, which holds copies of deleted rows. False if it is in use."""
        with self.exclusive():
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def check(self) -> None:
        with self.reading():
            if (finding := self.value("PRAGMA quick_check(1)")) != "ok":
                advice = _ADVICE[sqlite3.SQLITE_CORRUPT]
                raise StoreError(f"the store {self.path} {advice} ({' '.join(finding.split())})")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = self._durable = None

    def _transaction(self, begin: str) -> Iterator[None]:
        connection = self.connection
        if connection.in_transaction:
            yield
            return
        connection.execute(begin)
        try:
            yield
            connection.execute("COMMIT")
        except BaseException:
            for undo in self._undo:
                undo()
            if connection.in_transaction:
                connection.execute("ROLLBACK")
            raise
        finally:
            self._undo.clear()

    def _open(self) -> None:
        if self.folder and self.path and not os.path.exists(self.path):
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    os.close(files.create(self.path))
                if set(os.listdir(self.folder)) <= {FILE_NAME, "daemon.json"}:
                    self.folder.chmod(0o700)
            except OSError as error:
                raise StoreError(f"cannot create the store {self.path}: {error.strerror}") from None
        self._connection = sqlite3.connect(
            self.path or ":memory:",
            timeout=self._lock_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self.run("PRAGMA secure_delete = ON")
            self.run("PRAGMA temp_store = MEMORY")
            self.run("PRAGMA cache_size = -4000")
            # Fewer, larger checkpoints write each busy page less often.
            self.run("PRAGMA wal_autocheckpoint = 4000")
            self.run("PRAGMA journal_size_limit = 20000000")
            with self.reading():
                current = check_format(self._connection, self.path) == FORMAT
            if not current:
                self._migrate()
        except BaseException:
            self.close()
            raise

    def _migrate(self) -> None:
        utils = self.utils
        # SQLite does not wait for this lock, and another process may be making the store too.
        deadline = time.monotonic() + self._lock_seconds
        while True:
            try:
                utils.enable_wal()
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with self.writing():
            for migration in MIGRATIONS[check_format(self.connection, self.path) :]:
                migration(utils)
            self.run(f"PRAGMA application_id = {APPLICATION_ID}")
            self.run(f"PRAGMA user_version = {FORMAT}")

    def _explained(self, error: sqlite3.Error) -> StoreError:
        advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "failed")
        return StoreError(f"the store {self.path} {advice} ({error})")


def check_format(connection: sqlite3.Connection, path: Path | None) -> int:
    """The file's format version, if this release may open it."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id,"
        " pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database, not a mailfilter store")
    if version > FORMAT:
        raise StoreError(
            f"the store {path} is from a newer release (format {version}; this one reads up to"
            f" {FORMAT}): upgrade mailfilter"
        )
    return int(version)
