"""A model's arrays on disk. Only a cache: one that is missing, stale or damaged is ignored."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

import numpy as np
import xxhash
import zstandard
from numpy.typing import NDArray

from mailfilter.units import DAY

_MAX_HEADER_BYTES: Final = 1 << 20
_MAX_ROWS: Final = 1 << 24
_CHECKSUM_BYTES: Final = 8
_UNUSED_SECONDS: Final = 30 * DAY

Arrays = Sequence[NDArray[np.generic]]


class Header(NamedTuple):
    epoch: str
    position: int
    labels: list[str]
    lessons: int
    rows: int
    """How many the model's table has."""


def path_of(folder: Path, model: int, recipe: str) -> Path:
    return folder / "snapshots" / f"{model}.{recipe}"


def write(stream: BinaryIO, header: Header, arrays: Arrays) -> None:
    stream.write(json.dumps(header).encode() + b"\n" + _checksum(header, arrays))
    # Most counts are small, so even the quickest level leaves a third of the bytes.
    with zstandard.ZstdCompressor(level=1).stream_writer(stream, closefd=False) as packing:
        for array in arrays:
            packing.write(_bytes_of(array))


def read_header(stream: BinaryIO) -> Header:
    """Raises ValueError if the file is damaged."""
    match json.loads(stream.readline(_MAX_HEADER_BYTES)):
        case [str(epoch), int(position), list(labels), int(lessons), int(rows)]:
            if 0 <= lessons <= position and 0 <= rows <= _MAX_ROWS:
                return Header(epoch, position, labels, lessons, rows)
    raise ValueError("its header is malformed")


def read_arrays(stream: BinaryIO, header: Header, arrays: Arrays) -> None:
    """Fill `arrays` with what follows the header. Raises ValueError if the file is damaged."""
    checksum = stream.read(_CHECKSUM_BYTES)
    unpacking = zstandard.ZstdDecompressor().stream_reader(stream, closefd=False)
    with suppress(zstandard.ZstdError):
        for array in arrays:
            unpacking.readinto(_bytes_of(array))
    if checksum != _checksum(header, arrays):
        raise ValueError("its checksum is wrong")


def remove_unused(folder: Path, models: Collection[int], outdated: Collection[str]) -> None:
    """Remove the snapshots of other models, of format 1, and of outdated or long unused recipes."""
    names, newest = set(map(str, models)), dict[str, float]()
    times = {}
    for path in folder.glob("snapshots/*"):
        with suppress(FileNotFoundError):
            times[path] = path.stat().st_mtime
    for path, saved in sorted(times.items(), key=lambda item: -item[1]):
        model, _, recipe = path.name.partition(".")
        is_wanted = model in names and recipe not in outdated and not recipe.startswith("model")
        if not is_wanted or saved < newest.setdefault(model, saved) - _UNUSED_SECONDS:
            path.unlink(missing_ok=True)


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
