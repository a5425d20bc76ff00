"""A model's arrays on disk. Only a cache: one that is missing, stale or damaged is ignored."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from mailfilter.units import DAY

_MAX_HEADER_BYTES: Final = 1 << 20
_CHECKSUM_BYTES: Final = 8
_UNUSED_SECONDS: Final = 30 * DAY

Arrays = Sequence[NDArray[np.generic]]


class Header(NamedTuple):
    epoch: str
    position: int
    labels: list[str]
    lessons: int


def path_of(folder: Path, model: int, recipe: str) -> Path:
    return folder / "snapshots" / f"{model}.{recipe}"


def write(stream: BinaryIO, header: Header, arrays: Arrays) -> None:
    stream.write(json.dumps(header).encode() + b"\n" + _checksum(header, arrays))
    for array in arrays:
        stream.write(_bytes_of(array))


def read_header(stream: BinaryIO) -> Header:
    """Raises ValueError if the file is damaged."""
    match json.loads(stream.readline(_MAX_HEADER_BYTES)):
        case [str(epoch), int(position), list(labels), int(lessons)] if 0 <= lessons <= position:
            return Header(epoch, position, labels, lessons)
    raise ValueError("its header is malformed")


def read_arrays(stream: BinaryIO, header: Header, arrays: Arrays) -> None:
    """Fill `arrays` with what follows the header. Raises ValueError if the file is damaged."""
    checksum = stream.read(_CHECKSUM_BYTES)
    for array in arrays:
        stream.readinto(_bytes_of(array))  # type: ignore[attr-defined]
    if checksum != _checksum(header, arrays):
        raise ValueError("its checksum is wrong")


def remove_unused(path: Path) -> None:
    """The same model's snapshots by recipes that no process has saved for long."""
    for other in path.parent.glob(f"{path.name.partition('.')[0]}.*"):
        if other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            other.unlink()


def remove_all(folder: Path, model: int, but: Path | None = None) -> None:
    for path in folder.glob(f"snapshots/{model}.*"):
        if path != but:
            path.unlink(missing_ok=True)


def _bytes_of(array: NDArray[np.generic]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _checksum(header: Header, arrays: Arrays) -> bytes:
    digest = xxhash.xxh3_64(json.dumps(header).encode())
    for array in arrays:
        digest.update(_bytes_of(array))
    return digest.digest()
