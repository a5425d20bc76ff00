"""Put verdict headers on a message, and take forged ones off. All other bytes stay as they are."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Final

SUBJECT_TAG: Final = b"[SPAM] "
VERDICT_NAMES: Final = (b"x-spam-flag", b"x-spam-status", b"x-spam-level", b"x-mailfilter-category")

# A header's name is known by then, so a longer line need not be held whole.
_LINE_START_BYTES: Final = 2000
_ENVELOPE_LINE: Final = re.compile(rb"(?:\xef\xbb\xbf)?From (?![ \t]*:)[^\n]*\n")
_LEADING_CONTINUATION: Final = re.compile(rb"(?:[ \t][^\n]*+\n)*")
_BLANK_LINE: Final = re.compile(rb"\n\r?\n")
# A line with a thousand blanks after the name counts too, since its colon may be in the next chunk.
_OURS: Final = re.compile(
    rb"\n(?:\xef\xbb\xbf)?(?:%s)(?:[ \t]*+:|[ \t]{1000})[^\n]*+(?:\n[ \t][^\n]*+)*"
    % b"|".join(VERDICT_NAMES),
    re.I,
)
_SUBJECT: Final = re.compile(rb"\nsubject[ \t]*:[ \t]*+(?!\[SPAM\])", re.I)


def stamp(raw: bytes, headers: Sequence[str], *, tag_subject: bool = False) -> bytes:
    """`headers` are whole lines without their ends. They go on top, after any mbox line."""
    return b"".join(stamped(raw, (), headers, tag_subject=tag_subject))


def stamped(
    start: bytes,
    rest: Iterable[bytes],
    headers: Sequence[str],
    *,
    tag_subject: bool = False,
    newline: str | None = None,
) -> Iterator[bytes]:
    """`stamp` for a message in chunks, none of them empty. It holds no more than two at a time."""
    top = _end_of(_ENVELOPE_LINE, start, 0)
    first_line = start[top : start.find(b"\n", top) + 1]
    newline = newline or ("\r\n" if first_line.endswith(b"\r\n") else "\n")
    # A first line that starts with white space would continue our last header.
    top = _end_of(_LEADING_CONTINUATION, start, top)
    ours = "".join(header + newline for header in headers).encode()
    cleaned = filter(None, _cleaned(b"\n" + start[top:], iter(rest), tag_subject))
    return chain([start[:top] + ours + next(cleaned, b"")[1:]], cleaned)


def tagged_subject(value: bytes) -> bytes:
    """For the milter, which is given each header on its own."""
    return value if value.lstrip().upper().startswith(SUBJECT_TAG.strip()) else SUBJECT_TAG + value


def header_block(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The headers with the blank line after them."""
    before = b"\n"
    for chunk in chunks:
        if blank := _BLANK_LINE.search(before + chunk):
            yield chunk[: blank.end() - len(before)]
            return
        yield chunk
        before = (before + chunk)[-2:]


def _cleaned(pending: bytes, rest: Iterator[bytes], tag_subject: bool) -> Iterator[bytes]:
    """The message without any verdict headers that it came with, and with its subject tagged.

    Each line is taken with the line end before it, so `pending` starts with one.
    """
    unfinished = b""
    while True:
        blank = _BLANK_LINE.search(pending)
        more = b"" if blank else next(rest, b"")
        end = blank.start() if blank else len(pending)
        if more and (line_start := pending.rfind(b"\n", -_LINE_START_BYTES)) >= 0:
            end = line_start
        head = unfinished + pending[:end]
        kept = _OURS.sub(b"", head)
        if tag_subject:
            kept, tagged = _SUBJECT.subn(lambda name: name[0] + SUBJECT_TAG, kept, count=1)
            tag_subject = not tagged
        if not more:
            yield kept + pending[end:]
            yield from rest
            return
        yield kept
        # A forged header that reaches the end may go on in the next chunk.
        is_open = any(forged.end() == len(head) for forged in _OURS.finditer(head))
        unfinished, pending = b"\nx-spam-flag:" * is_open, pending[end:] + more


def _end_of(pattern: re.Pattern[bytes], raw: bytes, start: int) -> int:
    match = pattern.match(raw, start)
    return match.end() if match else start
