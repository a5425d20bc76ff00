"""The SQLite file, shared by threads and by processes.

Contract: every change is inside `writing()`, which nests. Writers take turns at one connection, and
each reader has its own, so no reader waits. The file is opened at first use, so a front end can
start, and deliver mail, while the store is unusable. Every failure is a StoreError that names the
cause, and leaves the file as it was.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from mailfilter import private_files
from mailfilter.errors import StoreError
from mailfilter.store.schema import APPLICATION_ID, FORMAT, MIGRATIONS

if TYPE_CHECKING:
    import sqlite_utils

FILE_NAME: Final = "mailfilter.db"
LOCK_SECONDS: Final = 30.0
MAX_IDLE_READERS: Final = 4
# A message changes a few bytes in some 70 pages, and each page is written whole.
PAGE_BYTES: Final = 512
# Fewer, larger checkpoints write each busy page less often.
CHECKPOINT_BYTES: Final = 16_000_000

_ADVICE: Final = {
    sqlite3.SQLITE_BUSY: "is locked by another process",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk may be full or failing",
    sqlite3.SQLITE_READONLY: "is read-only: check the folder's owner and permissions",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check the folder's owner and permissions",
    sqlite3.SQLITE_CORRUPT: "is damaged: restore a backup, or move it aside to start afresh",
    sqlite3.SQLITE_NOTADB: "is damaged or not a database: restore a backup, or move it aside",
}


class _Current(threading.local):
    """This thread's open transaction."""

    connection: sqlite3.Connection | None = None
    until_end: ExitStack | None = None
    """Only while it writes."""


class Database:
    def __init__(self, folder: Path | None, *, lock_seconds: float = LOCK_SECONDS) -> None:
        """Without a folder, the store lives in memory."""
        self.folder = folder
        self.path = folder / FILE_NAME if folder else None
        self._lock_seconds = lock_seconds
        self._writer_lock = threading.RLock()
        self._writer: sqlite3.Connection | None = None
        self._idle_readers: list[sqlite3.Connection] = []
        self._durable: bool | None = None
        self._current = _Current()

    @property
    def connection(self) -> sqlite3.Connection:
        assert self._current.connection is not None, "outside a transaction"
        return self._current.connection

    @property
    def utils(self) -> "sqlite_utils.Database":
        """sqlite-utils, on the same connection and transaction."""
        # It takes as long to import as NumPy, so judging a message does without it.
        import sqlite_utils

        return sqlite_utils.Database(
            self.connection, recursive_triggers=False, execute_plugins=False
        )

    def run(self, sql: str, *parameters: object) -> list[Any]:
        """The rows. Outside a transaction, it can only read."""
        if self._current.connection:
            return self._current.connection.execute(sql, parameters).fetchall()
        with self._reader() as connection:
            return connection.execute(sql, parameters).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self.connection.executemany(sql, rows)

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.run(sql, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Sees one moment of the store, and never waits for a writer."""
        if self._current.connection:
            yield
            return
        with self._reader() as connection, _transaction(connection, "BEGIN"):
            yield

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[None]:
        """What is not `durable` survives a crash of the process, but perhaps not a power cut."""
        if self._current.until_end:
            yield
            return
        with self._sole_writer() as connection, ExitStack() as until_end:
            if durable != self._durable:
                connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            self._current.until_end = until_end
            until_end.callback(setattr, self._current, "until_end", None)
            with _transaction(connection, "BEGIN IMMEDIATE"):
                yield

    def until_commit(self, context: AbstractContextManager[object]) -> None:
        """For memory that changes in step with the file. A rollback reaches it as an exception."""
        assert self._current.until_end is not None, "outside `writing`"
        self._current.until_end.enter_context(context)

    def flush(self) -> None:
        """Make every earlier commit durable, by a durable one that follows it in the log."""
        with self.writing():
            self.run(f"PRAGMA user_version = {FORMAT}")

    def scrub(self) -> bool:
        """Empty the write-ahead log, which holds copies of deleted rows. False if it is in use."""
        with self._sole_writer():
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def check(self) -> None:
        if (finding := self.value("PRAGMA quick_check(1)")) != "ok":
            advice = _ADVICE[sqlite3.SQLITE_CORRUPT]
            raise StoreError(f"the store {self.path} {advice} ({' '.join(finding.split())})")

    def close(self) -> None:
        with self._writer_lock:
            while self._idle_readers:
                self._idle_readers.pop().close()
            if self._writer is not None:
                self._writer.close()
            self._writer = self._durable = None

    @contextmanager
    def _sole_writer(self) -> Iterator[sqlite3.Connection]:
        if not self._writer_lock.acquire(timeout=max(self._lock_seconds, 10)):
            raise StoreError(f"the store {self.path} is busy")
        try:
            with self._explaining():
                self._current.connection = self._writer = self._writer or self._open()
                yield self._writer
        finally:
            self._writer_lock.release()

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        if self._writer is None or self.path is None:
            with self._sole_writer() as connection:
                if self.path is None:
                    yield connection
                    return
        with self._explaining():
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = self._connect("query_only = ON", "cache_size = -1000")
            self._current.connection = connection
            try:
                yield connection
            finally:
                if len(self._idle_readers) < MAX_IDLE_READERS:
                    self._idle_readers.append(connection)
                else:
                    connection.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Around each use of a connection, which may replace the thread's current one."""
        outer = self._current.connection
        try:
            yield
        except sqlite3.Error as error:
            advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "failed")
            raise StoreError(f"the store {self.path} {advice} ({error})") from error
        finally:
            self._current.connection = outer

    def _connect(self, *pragmas: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path or ":memory:",
            timeout=self._lock_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        for pragma in ("temp_store = MEMORY", *pragmas):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _open(self) -> sqlite3.Connection:
        if self.folder and self.path and not os.path.exists(self.path):
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    os.close(private_files.create(self.path))
                if set(os.listdir(self.folder)) <= {FILE_NAME, "daemon.json"}:
                    self.folder.chmod(0o700)
            except OSError as error:
                raise StoreError(f"cannot create the store {self.path}: {error.strerror}") from None
        self._current.connection = connection = self._connect(
            f"page_size = {PAGE_BYTES}",
            "secure_delete = ON",
            "cache_size = -4000",
            "journal_size_limit = 20000000",
        )
        try:
            if check_format(connection, self.path) != FORMAT:
                self._migrate()
            # A store keeps the page size that it was made with.
            pages = CHECKPOINT_BYTES // self.value("PRAGMA page_size")
            self.run(f"PRAGMA wal_autocheckpoint = {pages}")
        except BaseException:
            connection.close()
            raise
        return connection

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
        with _transaction(self.connection, "BEGIN IMMEDIATE"):
            for migration in MIGRATIONS[check_format(self.connection, self.path) :]:
                migration(utils)
            self.run(f"PRAGMA application_id = {APPLICATION_ID}")
            self.run(f"PRAGMA user_version = {FORMAT}")


@contextmanager
def _transaction(connection: sqlite3.Connection, begin: str) -> Iterator[None]:
    connection.execute(begin)
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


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


def conditions(candidates: dict[str, object]) -> tuple[str, list[object]]:
    """A WHERE clause of the conditions whose parameter is not None, and those parameters."""
    given = {condition: value for condition, value in candidates.items() if value is not None}
    return " AND ".join(["1", *given]), list(given.values())
