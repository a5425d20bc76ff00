"""Private files. They belong to their folder's owner even when root makes them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def make_folder(folder: Path) -> None:
    """For a folder inside the state folder. It may exist already."""
    with suppress(FileExistsError):
        folder.mkdir(0o700)
        if os.geteuid() == 0:
            os.lchown(folder, *_owner(folder.parent))


def create(path: Path) -> int:
    """A descriptor of a new file. Root must not follow a link that the folder's owner planted."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    if os.geteuid() == 0:
        os.fchown(descriptor, *_owner(path.parent))
    return descriptor


def draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.new")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file that replaces `path` whole, or not at all. One writer at a time."""
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with open(create(draft), "wb") as stream:
            yield stream
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def folder_lock(folder: Path, *, shared: bool = False) -> Iterator[bool]:
    """Whether the lock was free. It needs no write access, and dies with the process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)


def _owner(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_uid, status.st_gid
