"""Where the headers and the parts of a body start and end (RFC 2046, 5.1.1).

Contract: a message's identity holds a hash of its parts, so where they are cut must not change.

A `Span` reaches from the line end before its first line to the line end after its last. So each
line is found by the `\\n` before it, which regular expressions search for far faster than for `^`.
"""

import re
from collections.abc import Iterator
from typing import Final

Span = tuple[int, int]

_HEADERS: Final = re.compile(rb"(?:\n(?:[!-9;-~]*+:|[ \t]|From )[^\n]*+)*+")
_NAMELESS: Final = re.compile(rb"\n(:|From )[^\n]*+(\n[ \t])?")
_BLANK_LINE: Final = re.compile(rb"\n(?=\n)")


def parts_within(span: Span, body: bytes, boundary: bytes) -> tuple[list[Span], int]:
    """The parts, and where the closing boundary starts, or else the span's end."""
    starts: list[int] = []
    ends: list[int] = []
    last = span[1]
    for start, end, closes in _boundaries(span, body, boundary):
        # Of boundaries in a row, only the first counts.
        if starts and starts[-1] == start:
            starts[-1] = end
        elif closes:
            last = start
            break
        else:
            starts.append(end)
            ends.append(start)
    return list(zip(starts, [*ends[1:], last], strict=False)), last


def paragraphs_within(span: Span, body: bytes) -> list[Span]:
    """A delivery status is blocks of headers with blank lines between (RFC 3464, 2.1)."""
    first, last = span
    ends = [blank.start() for blank in _BLANK_LINE.finditer(body, first, last + 1)]
    blocks = list(zip([first, *(end + 1 for end in ends)], [*ends, last], strict=True))
    return blocks[:-1] if ends and ends[-1] + 1 == last else blocks


def head_of(span: Span, body: bytes) -> tuple[bytes, Span, list[str]]:
    """A part's headers, the span of its content, and what is wrong with the headers."""
    first, last = span
    head = found[0] if (found := _HEADERS.match(body, first, last)) else b""
    start, defects = first + len(head), []
    has_blank_line = body.startswith(b"\n\n", start, last + 1)
    if start < last and not has_blank_line:
        defects.append("MissingHeaderBodySeparator")
    # As the first line, `From ` is an mbox's separator. As the last, it starts the text.
    if (last_line := head.rfind(b"\n")) > 0 and head.startswith(b"\nFrom ", last_line):
        head, start, has_blank_line = head[:last_line], first + last_line, False
    return head, (start + has_blank_line, last), defects + _nameless_lines(head)


def _boundaries(span: Span, body: bytes, boundary: bytes) -> Iterator[tuple[int, int, bool]]:
    """Where each line starts and ends, and whether it closes the multipart."""
    at, last = span
    # The header may be folded just before the boundary's closing quote.
    line, wanted = b"\n--" + boundary.rstrip(), (boundary.removesuffix(b"\n"), boundary + b"--")
    while (start := body.find(line, at, last)) >= 0:
        at = end if (end := body.find(b"\n", start + 1, last)) >= 0 else last
        if (text := body[start + 3 : at].rstrip(b" \t")) in wanted:
            yield start, at, text == wanted[1]


def _nameless_lines(head: bytes) -> list[str]:
    """Their defects, by the names that Python's parser has for them."""
    defects = []
    for line in _NAMELESS.finditer(head):
        if line[1] == b":":
            defects.append("InvalidHeader")
        elif line.start():
            defects.append("MisplacedEnvelopeHeader")
        if line[2]:
            defects.append("FirstHeaderLineIsContinuation")
    return defects
