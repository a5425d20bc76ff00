"""SMTP's syntax: replies, paths, parameters and DATA. Pure."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Final, NamedTuple

END_OF_DATA: Final = b"\r\n.\r\n"

_REPLY_LINE: Final = re.compile(rb"([2-5]\d\d)(?:([ -])([^\n]*?))?\r?\n")
_CONTROL: Final = re.compile(rb"[\0-\x1f\x7f]")
_PATH: Final = re.compile(r'\s*(?:<((?:"(?:[^"\\]|\\.)*"|[^<>"])*)>|([^\s<>]+))(?:\s+(.*))?')
# Some servers take a lone CR for a line end, and so would take this for the end of the message.
_CR_BEFORE_LONE_DOT: Final = re.compile(rb"\r(?=\.[\r\n])")
# Each starts with the LF, which is found in half the time that `bytes.replace` takes.
_BARE_LF: Final = re.compile(rb"\n(?<!\r\n)")
_LEADING_DOT: Final = re.compile(rb"\n\.")
_STUFFED_DOT: Final = re.compile(rb"\n\.(?<=\r\n\.)")
_EXTENSION_OF: Final = {
    "BODY": "8BITMIME",
    "SIZE": "SIZE",
    "SMTPUTF8": "SMTPUTF8",
    "AUTH": "AUTH",
    "RET": "DSN",
    "ENVID": "DSN",
    "NOTIFY": "DSN",
    "ORCPT": "DSN",
}


class Reply(NamedTuple):
    code: int
    lines: tuple[bytes, ...]

    @classmethod
    def of(cls, code: int, text: str) -> "Reply":
        return cls(code, (text.encode(),))

    @property
    def ok(self) -> bool:
        return self.code < 300

    def encode(self) -> bytes:
        """Without the final line end."""
        *first, last = self.lines
        continued = b"".join(b"%d-%s\r\n" % (self.code, line) for line in first)
        return continued + b"%d %s" % (self.code, last)

    def __str__(self) -> str:
        return f"{self.code} {b' '.join(self.lines).decode(errors='replace')}"


class Path(NamedTuple):
    """The argument of MAIL or RCPT, as the client wrote it."""

    address: str
    parameters: tuple[str, ...]

    def parameter(self, name: str) -> str | None:
        values = (word.partition("=") for word in self.parameters)
        return next((value for key, _, value in values if key.upper() == name), None)

    def for_hop(self, extensions: Collection[str]) -> str:
        """Without the known parameters that the hop did not offer, and would refuse."""
        kept = (
            word
            for word in self.parameters
            if (needed := _EXTENSION_OF.get(word.partition("=")[0].upper())) is None
            or needed in extensions
        )
        return " ".join((f"<{self.address}>", *kept))


def parse_reply_line(line: bytes) -> tuple[int, bool, bytes]:
    """The code, whether more lines follow, and the text. Raises ValueError for anything else."""
    if not (match := _REPLY_LINE.fullmatch(line)):
        raise ValueError(f"not an SMTP reply: {line[:60]!r}")
    return int(match[1]), match[2] == b"-", _CONTROL.sub(b" ", match[3] or b"")


def parse_path(keyword: str, argument: str | None) -> Path | None:
    """`keyword` is `FROM:` or `TO:`."""
    if not argument or argument[: len(keyword)].upper() != keyword or has_control(argument):
        return None
    match = _PATH.fullmatch(argument, len(keyword))
    return Path(match[1] or match[2] or "", tuple((match[3] or "").split())) if match else None


def has_control(argument: str) -> bool:
    """A CR in an argument could end the command early at the next hop, and start another."""
    return _CONTROL.search(argument.replace("\t", " ").encode(errors="surrogateescape")) is not None


class DataReader:
    """Takes DATA as it arrives, and gives the message, with CRLF wherever a line ends."""

    def __init__(self) -> None:
        # The last two bytes that were read, and up to two that may begin the final dot line.
        self._recent = b"\r\n"
        self._undecided = b""
        self.size = 0
        self.after: bytes | None = None
        """What followed the final dot line, once that has come."""

    def feed(self, chunk: bytes) -> bytes:
        window = self._recent + chunk
        if (found := window.find(END_OF_DATA)) >= 0:
            end, self.after = found + 2, window[found + len(END_OF_DATA) :]
        else:
            end = max(len(window) - 2, 2)
        self._recent, self.size = window[end - 2 :], self.size + end - 2
        text = _STUFFED_DOT.sub(b"\n", window[:end])[2:]
        text = _with_sound_line_ends(self._undecided + text)
        # What a CR near the end means depends on the bytes to come.
        decided = text.rfind(b"\r") if text.endswith((b"\r", b"\r.")) else len(text)
        self._undecided = text[decided:]
        return text[:decided]


def stuffed(message: bytes) -> bytes:
    """With each dot that starts a line doubled. The final dot line is still to be sent."""
    return b"".join(stuffed_chunks([message]))


def stuffed_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    starts_line = True
    for chunk in filter(None, chunks):
        yield b"." * (starts_line and chunk.startswith(b".")) + _LEADING_DOT.sub(b"\n..", chunk)
        starts_line = chunk.endswith(b"\n")


def one_reply(replies: Sequence[tuple[str, Reply]]) -> Reply:
    """SMTP's answer for all recipients. A deferral comes first, as that copy may yet arrive."""
    refused = [(address, reply) for address, reply in replies if not reply.ok]
    if not refused:
        return replies[0][1]
    reply = min((reply for _, reply in refused), key=lambda reply: reply.code // 100)
    if len(refused) == len(replies):
        return reply
    names = ", ".join(address for address, _ in refused)[:300]
    # The sender's server will report the failure for every recipient.
    note = f" (only for {names}; the other recipients have their copy)".encode(errors="replace")
    return Reply(reply.code, (reply.lines[0][:150] + note,))


def _with_sound_line_ends(text: bytes) -> bytes:
    if _BARE_LF.search(text):
        text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return _CR_BEFORE_LONE_DOT.sub(b"\r\n", text)
