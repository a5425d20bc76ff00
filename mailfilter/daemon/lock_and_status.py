"""How other processes tell that a daemon runs on a store, and how its accounts are."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final

from mailfilter import private_files
from mailfilter.errors import StoreError

_STATUS_FILE: Final = "daemon.json"
# `status` holds the lock for an instant to test it, which must not turn a daemon away.
_LOCK_TRIES: Final = 10
# The status file's time shows that the daemon is not stuck. Each change of it wears the disk.
BEAT_SECONDS: Final = 120.0
STUCK_SECONDS: Final = 300.0
# It says nothing of a daemon, but its being there shows that one has run on this store.
_BLANK: Final = {"pid": None}


@contextmanager
def sole_daemon(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot create the state folder {folder}: {error.strerror}") from None
    for _ in range(_LOCK_TRIES):
        with private_files.folder_lock(folder) as alone:
            if alone:
                publish(folder, _BLANK)
                try:
                    yield
                finally:
                    publish(folder, _BLANK)
                return
        time.sleep(0.05)
    raise StoreError(f"another daemon is already running on {folder}")


def publish(folder: Path, status: dict[str, Any]) -> None:
    try:
        with private_files.replacing(folder / _STATUS_FILE, durable=False) as stream:
            stream.write(json.dumps(status).encode())
    except OSError:
        # No status is better than an old one. The log has the cause.
        with suppress(OSError):
            (folder / _STATUS_FILE).unlink()


def beat(folder: Path) -> None:
    """Call it often, while nothing is stuck."""
    with suppress(OSError):
        if abs(time.time() - (folder / _STATUS_FILE).stat().st_mtime) >= BEAT_SECONDS:
            os.utime(folder / _STATUS_FILE)


def running_daemon(folder: Path) -> dict[str, Any] | None:
    """What it last published, which may be nothing. None if no daemon runs."""
    if not folder.is_dir():
        return None
    with private_files.folder_lock(folder, shared=True) as alone:
        if alone:
            return None
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / _STATUS_FILE).read_bytes()))
    return {}


def stuck_since(folder: Path) -> float | None:
    """A running daemon's last sign of life, if that was too long ago."""
    with suppress(OSError):
        if time.time() - (last := (folder / _STATUS_FILE).stat().st_mtime) > STUCK_SECONDS:
            return last
    return None


def has_run(folder: Path) -> bool:
    return os.path.exists(folder / _STATUS_FILE)
