"""A model's table on disk. It is only a cache: one that is missing, stale or damaged is ignored."""

import json
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

_MAX_HEADER_BYTES: Final = 1 << 20
_CHECKSUM_BYTES: Final = 8


class Header(NamedTuple):
    epoch: str
    """It names the store, the model and the version of its features."""
    position: int
    labels: list[str]
    lessons: list[int]


def path_of(folder: Path, model: int) -> Path:
    return folder / "snapshots" / f"{model}.model"


def write(stream: BinaryIO, header: Header, table: NDArray[np.int32]) -> None:
    line = json.dumps(header).encode() + b"\n"
    stream.write(line)
    stream.write(_checksum(line, table))
    stream.write(table.data)


def read_header(stream: BinaryIO) -> Header:
    """Raises ValueError if the file is damaged."""
    match json.loads(stream.readline(_MAX_HEADER_BYTES)):
        case [str(epoch), int(position), list(labels), list(lessons)]:
            return Header(epoch, position, labels, lessons)
    raise ValueError("its header is malformed")


def read_table(stream: BinaryIO, header: Header, table: NDArray[np.int32]) -> None:
    """Fill `table` with what follows the header. Raises ValueError if the file is damaged."""
    checksum = stream.read(_CHECKSUM_BYTES)
    size = stream.readinto(table.data)  # type: ignore[attr-defined]
    if size != table.nbytes or checksum != _checksum(json.dumps(header).encode() + b"\n", table):
        raise ValueError("its checksum is wrong")


def _checksum(line: bytes, table: NDArray[np.int32]) -> bytes:
    return xxhash.xxh3_64_digest(table.data, seed=xxhash.xxh3_64_intdigest(line))
