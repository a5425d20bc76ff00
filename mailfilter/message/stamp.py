"""Put verdict headers on a message, and take forged ones off. All other bytes stay as they are."""

import re
from collections.abc import Sequence
from typing import Final

SUBJECT_TAG: Final = b"[SPAM] "

_ENVELOPE_LINE: Final = re.compile(rb"(?:\xef\xbb\xbf)?From (?![ \t]*:)[^\n]*\n")
_LEADING_CONTINUATION: Final = re.compile(rb"(?:[ \t][^\n]*+\n)*")
_BLANK_LINE: Final = re.compile(rb"\n\r?\n")
_OURS: Final = re.compile(
    rb"\n(?:\xef\xbb\xbf)?(?:x-spam-(?:flag|status|level)|x-mailfilter-category)"
    rb"[ \t]*+:[^\n]*+(?:\n[ \t][^\n]*+)*",
    re.I,
)
_SUBJECT: Final = re.compile(rb"\nsubject[ \t]*:[ \t]*+(?!\[SPAM\])", re.I)


def stamp(
    raw: bytes, headers: Sequence[str], *, tag_subject: bool = False, newline: str | None = None
) -> bytes:
    """`headers` are whole lines without their ends. They go on top, after any mbox line."""
    start = _end_of(_ENVELOPE_LINE, raw, 0)
    end = _header_end(raw, start)
    first_line = raw[start : raw.find(b"\n", start) + 1]
    newline = newline or ("\r\n" if first_line.endswith(b"\r\n") else "\n")
    # A first line that starts with white space would continue our last header.
    start = min(_end_of(_LEADING_CONTINUATION, raw, start), end)
    head = _OURS.sub(b"", b"\n" + raw[start:end])
    if tag_subject:
        head = _SUBJECT.sub(lambda name: name[0] + SUBJECT_TAG, head, count=1)
    ours = "".join(header + newline for header in headers).encode()
    return b"".join((raw[:start], ours, head[1:], memoryview(raw)[end:]))


def header_block(raw: bytes) -> bytes:
    """The headers with the blank line after them."""
    end = _header_end(raw, 0)
    return raw[: raw.find(b"\n", end) + 1 or None]


def _header_end(raw: bytes, start: int) -> int:
    if raw.startswith((b"\n", b"\r\n"), start):
        return start
    blank = _BLANK_LINE.search(raw, start)
    return blank.start() + 1 if blank else len(raw)


def _end_of(pattern: re.Pattern[bytes], raw: bytes, start: int) -> int:
    match = pattern.match(raw, start)
    return match.end() if match else start
