"""Copy the store to one file, and put such a file back."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from mailfilter import private_files
from mailfilter.errors import StoreError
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
                # What the watcher remembers is out of date, and replaying it could take the
                # daemon's later moves for the user's. It starts afresh, which moves nothing.
                with copy:
                    for table in ("accounts", "folders", "tracked", "copies"):
                        copy.execute(f"DELETE FROM {table}")
            shutil.rmtree(folder / "snapshots", ignore_errors=True)
            for suffix in ("", "-wal", "-shm"):
                if os.path.exists(f"{path}{suffix}"):
                    os.rename(f"{path}{suffix}", f"{aside}{suffix}")
    return aside if aside.exists() else None


def _check_backup(source: Path) -> None:
    if not source.is_file():
        raise StoreError(f"{source}: no such file")
    try:
        with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as backup:
            whole = backup.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok"
            if whole and check_format(backup, source):
                return
    except sqlite3.Error:
        pass
    raise StoreError(f"{source} is damaged, or not a mailfilter backup")
