"""Read spamd requests and write replies."""

import re
import zlib
from typing import BinaryIO, Final, NamedTuple

VERBS: Final = ("PING", "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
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
    message: bytes


def read_request(stream: BinaryIO, max_bytes: int) -> Request:
    """Raises Refusal."""
    first = _REQUEST_LINE.fullmatch(_read_line(stream))
    if not first or first[1] not in VERBS:
        raise Refusal("EX_PROTOCOL", "Bad request line")
    verb, version = first[1], (int(first[2]), int(first[3]))
    if verb == "PING":
        return Request(verb, version, {}, b"")
    headers: dict[str, str] = {}
    for _ in range(MAX_HEADERS):
        if not (line := _read_line(stream)):
            return Request(verb, version, headers, _read_message(stream, headers, max_bytes))
        name, colon, value = line.partition(":")
        if not colon:
            break
        headers[name.lower()] = value.strip()
    raise Refusal("EX_PROTOCOL", "Bad header lines")


def verdict_reply(
    request: Request, *, spam: bool, points: float, required: float, body: bytes | None
) -> bytes:
    head = "SPAMD/1.1 0 EX_OK\r\n"
    # Exim asks for reports as version 1.2, and fails if a length comes before the verdict.
    if body is not None and (request.version >= (1, 3) or request.verb in ("PROCESS", "HEADERS")):
        head += f"Content-length: {len(body)}\r\n"
    return f"{head}Spam: {spam} ; {points:.1f} / {required:.1f}\r\n\r\n".encode() + (body or b"")


def _read_line(stream: BinaryIO) -> str:
    line = stream.readline(MAX_LINE_BYTES)
    if not line.endswith(b"\n"):
        raise Refusal("EX_PROTOCOL", "Unfinished or overlong line")
    return line.decode(errors="replace").rstrip("\r\n")


def _read_message(stream: BinaryIO, headers: dict[str, str], max_bytes: int) -> bytes:
    too_large = Refusal("EX_DATAERR", f"The message is larger than {max_bytes} bytes")
    length = headers.get("content-length")
    if length is None:
        message = stream.read(max_bytes + 1)
    elif not re.fullmatch("[0-9]{1,15}", length):
        raise Refusal("EX_PROTOCOL", "Bad Content-length")
    elif int(length) > max_bytes:
        raise too_large
    elif len(message := stream.read(int(length))) != int(length):
        raise Refusal("EX_PROTOCOL", "The message is shorter than its Content-length")
    if "compress" in headers:
        inflater = zlib.decompressobj()
        try:
            message = inflater.decompress(message, max_bytes + 1)
        except zlib.error:
            message = b""
        if not inflater.eof and len(message) <= max_bytes:
            raise Refusal("EX_PROTOCOL", "Bad compressed data")
    if len(message) > max_bytes:
        raise too_large
    return message
