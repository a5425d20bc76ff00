"""Messages on their way through a listener, in bounded memory.

Contract: each message has its start in memory, which is all that is judged. The rest takes from
one allowance that all listeners share, and goes to a nameless file once that is spent. Nobody waits
for room, so a stalled client holds up no other. A file that cannot be written raises StoreError.
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO, Final, Self

from mailfilter.errors import StoreError
from mailfilter.message.framing import READ_LIMIT

CHUNK_BYTES: Final = 256 * 1024
# Room for one message of the default size limit, so that a full disk alone stops no mail.
SHARED_BYTES: Final = 64 * 1024 * 1024
LARGE_BYTES: Final = 100_000
# Parsing takes many times a message's size, and more threads would only take turns at the GIL.
LARGE_AT_ONCE: Final = 2
# It still lets large messages in at over a gigabyte a second.
PAUSE_SECONDS: Final = 0.0001

_parsing_large: Final = threading.Semaphore(LARGE_AT_ONCE)
_pausing: Final = threading.Lock()


def turn_to_judge(start: bytes) -> AbstractContextManager[object]:
    """Small messages never wait."""
    return _parsing_large if len(start) > LARGE_BYTES else nullcontext()


def give_way(received: int) -> None:
    """Between a thread's chunks. Large messages queue here, and leave the GIL to the others."""
    if received >= READ_LIMIT:
        with _pausing:
            time.sleep(PAUSE_SECONDS)


class Allowance:
    def __init__(self, size: int) -> None:
        self.left, self._lock = size, threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            if enough := size <= self.left:
                self.left -= size
            return enough

    def give_back(self, size: int) -> None:
        with self._lock:
            self.left += size


shared: Final = Allowance(SHARED_BYTES)


class Spool:
    """One message. It is written to its end, and can then be read any number of times."""

    def __init__(self, folder: Path | None) -> None:
        """`folder` should be on a disk, which /tmp often is not."""
        self._folder = folder
        self._start: bytes | bytearray = bytearray()
        # One buffer would be copied as it grew, and a chunk for each write could be a byte long.
        self._chunks: list[bytes] = []
        self._unfilled = bytearray()
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The thread that writes may outlive a connection that was lost.
        with self._lock:
            self._closed = True
            shared.give_back(sum(map(len, self._chunks)))
            self._chunks = []
            if self._file:
                with suppress(OSError):
                    self._file.close()

    def write(self, data: bytes) -> None:
        room = READ_LIMIT - len(self._start)
        self._start += data[:room]
        self._unfilled += data[room:]
        self.size += len(data)
        if len(self._unfilled) >= CHUNK_BYTES // 2:
            with self._lock:
                if not self._closed:
                    self._put_away(bytes(self._unfilled))
            self._unfilled.clear()

    def start(self) -> bytes:
        self._start = bytes(self._start)
        return self._start

    def rest(self) -> Iterator[bytes]:
        """What follows the start, in chunks that are never empty."""
        yield from self._chunks
        if self._file:
            self._file.seek(0)
            while chunk := self._file.read(CHUNK_BYTES):
                yield chunk
        if self._unfilled:
            yield bytes(self._unfilled)

    def _put_away(self, chunk: bytes) -> None:
        if self._file is None and shared.take(len(chunk)):
            self._chunks.append(chunk)
            return
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.write(chunk)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"cannot hold a large message in {self._folder}: {error.strerror}"
            ) from None
