"""The readable start of a message, as a well-formed block of headers and a body.

Contract: a message's identity holds a hash of its parts, so how a body is mended must not change.
"""

import re
from operator import itemgetter
from typing import Final, NamedTuple

MAX_HEADER_BYTES: Final = 64 * 1024
MAX_BODY_BYTES: Final = 256 * 1024
# A reader may stop here: the rest of a message never changes its Digest.
READ_LIMIT: Final = 384 * 1024
# Past this many lines that could be boundaries, the rest belongs to the last part.
MAX_BOUNDARIES: Final = 1000

# What files put before a message: a byte-order mark, blank lines and mbox separators.
_PREAMBLE: Final = re.compile(rb"(?:\xef\xbb\xbf)?\n*(?:>?From (?!\s*:)[^\n]*\n)*+")
_HEAD_END: Final = re.compile(rb"\n\n")
# `>>*` is found sooner than `>+`, because the search looks for a pattern's fixed start.
_QUOTED_FROM: Final = re.compile(rb"\n>>*+From ")
# The quoting of an mbox, or the indent of a boundary that closes a multipart or has headers below.
_MARGIN: Final = re.compile(
    rb"\n[> \t](?:(?<=>)>*+(?=From )"
    rb"|(?<!>)[ \t]*+(?=--\S[^\n]{0,99}+(?:\n(?i:content-)|(?<=--)(?:\n|\Z))))"
)
# Signatures and ids never recur, and a list's headers say one thing ten times over. They are most
# of a modern header block, so they go before any time is spent on them.
_NOISE: Final = re.compile(
    rb"\n(?i:arc-|dkim|domainkey|thread-index|autocrypt|face:|errors-to|mailing-list"
    rb"|list-(?:help|subscribe|archive)"
    rb"|x-(?:google-|gm-|ms-|microsoft-|received|forwarded-enc|original-date|provags|face"
    rb"|beenthere|mailman|mailing-list))[^\n]*(?:\n[ \t][^\n]*)*+"
)
# A line that is neither a header nor a header's continuation. Mail programs read on past it.
_ODD_LINE: Final = re.compile(rb"\n(?![ \t]|[!-9;-~]++:)([^\n]*+)((?:\n[ \t][^\n]*+)*+)")
# The obsolete `Subject : text`.
_SPACED_NAME: Final = re.compile(rb"([!-9;-~]++)[ \t]++(:.*)")
_USUAL_HEADER: Final = re.compile(rb"\n(?i:from|to|subject|date|message-id|content-type)[ \t]*+:")
_PARAMETER: Final = re.compile(rb"(?i:boundary|charset|(?:file)?name)=")
# A line that could be a boundary, and what could be a part's headers below it.
_DASHED_LINE: Final = re.compile(
    rb"(\n--[^\n]*+)"
    rb"((?:\n(?!--)[^\n]++){0,3}?\n(?i:content-)[^\n]*+(?:\n(?!--)[^\n]++){0,9}+(?=\n\n))?"
)


class Frame(NamedTuple):
    """In the head and the body, every line has a line end before it, even the first."""

    head: bytes
    body: bytes
    is_cut: bool
    """The body was longer than `MAX_BODY_BYTES`."""


def normalise(raw: bytes) -> bytes:
    """The readable start of a message, with LF line ends and no byte-order mark or mbox line."""
    data = raw[:READ_LIMIT]
    if b"\r" in data:
        # Lone CRs end lines where they are the rule. LF lines may have been added on top.
        start = data[:4096]
        ends_in_cr = start.count(b"\r") > 2 * start.count(b"\n")
        data = data.replace(b"\r\n", b"\n") if ends_in_cr else data
        data = data.replace(b"\r", b"\n" if ends_in_cr else b"")
    preamble = _PREAMBLE.match(data)
    return data[preamble.end() :] if preamble else data


def frame(raw: bytes, *, verbatim_body: bool = False) -> Frame:
    """`verbatim_body` is for taking out an attached message just as it was sent."""
    data = normalise(raw)
    blank = found.start() if (found := _HEAD_END.search(data)) else len(data)
    head, body = data[:blank], data[blank + 1 :]
    # Headers that were added on top leave a byte-order mark in the middle.
    head = head if head.isascii() else head.replace(b"\xef\xbb\xbf", b"", 1)
    head = _NOISE.sub(b"", b"\n" + head.rstrip(b"\n"))
    if not body or body.isspace():
        head, body = _split_at_first_text(head)
    is_cut = len(body) > 1 + MAX_BODY_BYTES
    if not verbatim_body:
        if is_cut:
            # Where the cut falls must not depend on quoting.
            body = b"\n" + _whole_lines(_QUOTED_FROM.sub(b"\nFrom ", body)[1:], MAX_BODY_BYTES)
        body = _MARGIN.sub(b"\n", body)
    body, dashed_lines = _DASHED_LINE.subn(itemgetter(0) if verbatim_body else _mend_part, body)
    if dashed_lines > MAX_BOUNDARIES:
        *parts, rest = body[1:].split(b"\n--", MAX_BOUNDARIES)
        body = b"\n" + b"\n--".join([*parts, rest.replace(b"\n--", b"\n --")])
    head = _ODD_LINE.sub(_mend_header, _whole_lines(head, MAX_HEADER_BYTES))
    return Frame(head, body.rstrip(), is_cut)


def _split_at_first_text(head: bytes) -> tuple[bytes, bytes]:
    """Where the blank line is missing, the body starts at an odd line below the usual headers."""
    last_usual = max((header.start() for header in _USUAL_HEADER.finditer(head)), default=0)
    for line in _ODD_LINE.finditer(head, last_usual):
        if not _SPACED_NAME.match(line[1]):
            return head[: line.start()], head[line.start() :]
    return head, b""


def _mend_header(line: re.Match[bytes], *, keep_stray: bool = False) -> bytes:
    """An odd line becomes a header, or continues the header above it, or is dropped."""
    if spaced := _SPACED_NAME.match(line[1]):
        return b"\n" + spaced[1] + spaced[2] + line[2]
    return b"\n " + line[0][1:] if keep_stray or _PARAMETER.match(line[1]) else b""


def _mend_part(part: re.Match[bytes]) -> bytes:
    """Only white space changes, since what looks like a part's headers may be text."""
    if not part[2]:
        return part[1]
    return part[1] + _ODD_LINE.sub(lambda line: _mend_header(line, keep_stray=True), part[2])


def _whole_lines(data: bytes, limit: int) -> bytes:
    """Cut between lines where there are any, so that no character or escape is split."""
    if len(data) <= limit:
        return data
    end = data.rfind(b"\n", limit // 2, limit)
    return data[: end if end > 0 else limit]
