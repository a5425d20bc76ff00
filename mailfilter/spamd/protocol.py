"""Read spamd requests and write replies."""

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, Final, NamedTuple

from mailfilter.in_flight import CHUNK_BYTES, Spool, give_way
from mailfilter.message.framing import READ_LIMIT

VERBS: Final = ("PING", "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
REWRITING_VERBS: Final = ("PROCESS", "HEADERS")
MAX_LINE_BYTES: Final = 2000
MAX_HEADERS: Final = 50

_REQUEST_LINE: Final = re.compile(r"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})")
_CODES: Final = {"EX_DATAERR": 65, "EX_TEMPFAIL": 75, "EX_PROTOCOL": 76, "EX_NOPERM": 77}


class Refusal(Exception):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.reply = f"SPAMD/1.0 {_CODES[name]} {name} {reason}\r\n".encode()


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]
    """With names in lower case."""
    message: Spool
    """Only its start, unless the reply is to hold it."""


def read_request(stream: BinaryIO, max_bytes: int, message: Spool) -> Request:
    """Raises Refusal."""
    first = _REQUEST_LINE.fullmatch(_read_line(stream))
    if not first or first[1] not in VERBS:
        raise Refusal("EX_PROTOCOL", "Bad request line")
    verb, version = first[1], (int(first[2]), int(first[3]))
    if verb == "PING":
        return Request(verb, version, {}, message)
    headers: dict[str, str] = {}
    for _ in range(MAX_HEADERS):
        if not (line := _read_line(stream)):
            for chunk in _read_message(stream, headers, max_bytes):
                if verb in REWRITING_VERBS or message.size < READ_LIMIT:
                    message.write(chunk)
                give_way(message.size)
            return Request(verb, version, headers, message)
        name, colon, value = line.partition(":")
        if not colon:
            break
        headers[name.lower()] = value.strip()
    raise Refusal("EX_PROTOCOL", "Bad header lines")


def verdict_head(
    request: Request, *, spam: bool, points: float, required: float, length: int
) -> bytes:
    """`length` is that of the body that follows."""
    head = "SPAMD/1.1 0 EX_OK\r\n"
    # Exim asks for reports as version 1.2, and fails if a length comes before the verdict.
    if request.verb != "CHECK" and (request.version >= (1, 3) or request.verb in REWRITING_VERBS):
        head += f"Content-length: {length}\r\n"
    return f"{head}Spam: {spam} ; {points:.1f} / {required:.1f}\r\n\r\n".encode()


def _read_line(stream: BinaryIO) -> str:
    line = stream.readline(MAX_LINE_BYTES)
    if not line.endswith(b"\n"):
        raise Refusal("EX_PROTOCOL", "Unfinished or overlong line")
    return line.decode(errors="replace").rstrip("\r\n")


def _read_message(stream: BinaryIO, headers: dict[str, str], max_bytes: int) -> Iterable[bytes]:
    length = headers.get("content-length")
    if length is None:
        chunks = _at_most(max_bytes, iter(lambda: stream.read(CHUNK_BYTES), b""))
    elif not re.fullmatch("[0-9]{1,15}", length):
        raise Refusal("EX_PROTOCOL", "Bad Content-length")
    elif int(length) > max_bytes:
        raise _too_large(max_bytes)
    else:
        chunks = _exactly(int(length), stream)
    return _at_most(max_bytes, _inflated(chunks)) if "compress" in headers else chunks


def _exactly(left: int, stream: BinaryIO) -> Iterator[bytes]:
    while left:
        if not (chunk := stream.read(min(left, CHUNK_BYTES))):
            raise Refusal("EX_PROTOCOL", "The message is shorter than its Content-length")
        left -= len(chunk)
        yield chunk


def _at_most(max_bytes: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > max_bytes:
            raise _too_large(max_bytes)
        yield chunk


def _inflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        for chunk in chunks:
            while not inflater.eof and (inflated := inflater.decompress(chunk, CHUNK_BYTES)):
                yield inflated
                chunk = inflater.unconsumed_tail
    if not inflater.eof:
        raise Refusal("EX_PROTOCOL", "Bad compressed data")


def _too_large(max_bytes: int) -> Refusal:
    return Refusal("EX_DATAERR", f"The message is larger than {max_bytes} bytes")
