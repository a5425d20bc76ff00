"""Copy the store to one file, and put such a file back."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from mailfilter import private_files
from mailfilter.errors import StoreError
from mailfilter.store import accounts
from mailfilter.store.database import FILE_NAME, Database, check_format


def back_up(db: Database, target: Path) -> None:
    """Safe beside a running daemon. Snapshots are left out, since the ledger can remake them."""
    draft = target.with_name(f"{target.name}.{os.getpid()}.new")
    try:
        if target.exists():
            raise StoreError(f"{target} exists already: choose another name")
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with closing(sqlite3.connect(draft)) as copy, db.reading():
            db.connection.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        draft.rename(target)
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror}") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


def restore(source: Path, folder: Path) -> Path | None:
    """Returns where the store that was there has been set aside."""
    _check_backup(source)
    path = folder / FILE_NAME
    aside = folder / f"{FILE_NAME}.before-restore-{time.time_ns() // 1_000_000}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with private_files.folder_lock(folder) as alone:
        if not alone:
            raise StoreError("the daemon is running: stop it, then restore")
        with private_files.replacing(path) as stream, source.open("rb") as backup:
            shutil.copyfileobj(backup, stream)
            stream.flush()
            with closing(sqlite3.connect(private_files.draft_of(path))) as copy:
                copy.execute("PRAGMA journal_mode = WAL")
                # The backup's record of the mailboxes is out of date, and could make the daemon's
                # later moves look like the user's. If the present store has no better one, the
                # folders count as renumbered: old mail is recognised again, and new mail is judged.
                if not _carry_over_watcher(path, copy):
                    with copy:
                        copy.execute("UPDATE folders SET validity = -1")
            shutil.rmtree(folder / "snapshots", ignore_errors=True)
            for suffix in ("", "-wal", "-shm"):
                if os.path.exists(f"{path}{suffix}"):
                    os.rename(f"{path}{suffix}", f"{aside}{suffix}")
    return aside if aside.exists() else None


def _carry_over_watcher(current: Path, copy: sqlite3.Connection) -> bool:
    """Copy the watcher's records from the present store, if it is sound and made the backup."""
    try:
        with closing(_read_only(current)) as later, copy:
            epochs = [set(db.execute("SELECT epoch FROM models")) for db in (later, copy)]
            if not (set.intersection(*epochs) and _is_sound(later, current)):
                return False
            tables = [set(db.execute("SELECT name FROM sqlite_master")) for db in (later, copy)]
            # An account that came later has no lessons in the backup, and must be seeded again.
            old = json.dumps(
                [mailbox for (mailbox,) in copy.execute("SELECT mailbox FROM accounts")]
            )
            kept = "SELECT name FROM accounts WHERE mailbox IN (SELECT value FROM json_each(?))"
            for table, column in accounts.TABLES.items():
                if all((table,) in names for names in tables):
                    rows = later.execute(f"SELECT * FROM {table} WHERE {column} IN ({kept})", [old])
                    values = ", ".join("?" * len(rows.description))
                    copy.execute(f"DELETE FROM {table}")
                    copy.executemany(f"INSERT INTO {table} VALUES ({values})", rows)
    except (sqlite3.Error, StoreError):
        return False
    return True


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _is_sound(db: sqlite3.Connection, path: Path) -> bool:
    whole = db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok"
    return whole and check_format(db, path) > 0


def _check_backup(source: Path) -> None:
    if not source.is_file():
        raise StoreError(f"{source}: no such file")
    try:
        with closing(_read_only(source)) as backup:
            if _is_sound(backup, source):
                return
    except sqlite3.Error:
        pass
    raise StoreError(f"{source} is damaged, or not a mailfilter backup")
