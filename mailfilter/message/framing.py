"""The readable start of a message, in the form that the standard's parser expects."""

import re
from typing import Final, NamedTuple

MAX_HEADER_BYTES: Final = 64 * 1024
MAX_BODY_BYTES: Final = 256 * 1024
# A reader may stop here: the rest of a message never changes its Digest.
READ_LIMIT: Final = 384 * 1024
# Past this many lines that could be boundaries, the rest belongs to the last part.
MAX_BOUNDARIES: Final = 1000

_PREAMBLE: Final = re.compile(rb"(?:\xef\xbb\xbf)?\n*(?:>?From (?!\s*:)[^\n]*\n)*+")
_QUOTED_FROM: Final = re.compile(rb"\n>+From ")
# Signatures and ids never recur, and a list's headers say one thing ten times over. They are most
# of a modern header block, so they go before the parser spends time on them.
_NOISE: Final = re.compile(
    rb"\n(?i:arc-|dkim|domainkey|thread-index|autocrypt|face:|errors-to|mailing-list"
    rb"|list-(?:help|subscribe|archive)"
    rb"|x-(?:google-|gm-|ms-|microsoft-|received|forwarded-enc|original-date|provags|face"
    rb"|beenthere|mailman|mailing-list))[^\n]*(?:\n[ \t][^\n]*)*+"
)
# The parser takes such a line for the start of the body. Mail programs read on to the blank line.
_ODD_LINE: Final = re.compile(rb"\n(?![ \t]|[!-9;-~]++:)([^\n]*+)((?:\n[ \t][^\n]*+)*+)")
_SPACED_NAME: Final = re.compile(rb"([!-9;-~]++)[ \t]++(:.*)")
_USUAL_HEADER: Final = re.compile(rb"\n(?i:from|to|subject|date|message-id|content-type)[ \t]*+:")
_PARAMETER: Final = re.compile(rb"(?i:boundary|charset|(?:file)?name)=")
_INDENTED_BOUNDARY: Final = re.compile(
    rb"\n[ \t]++(?=--\S[^\n]{0,99}+(?:\n(?i:content-)|(?<=--)(?:\n|\Z)))"
)
_PART_HEADERS: Final = re.compile(
    rb"(\n--[^\n]*+)((?:\n(?!--)[^\n]++){0,3}?\n(?i:content-)[^\n]*+(?:\n(?!--)[^\n]++){0,9}+)"
    rb"(?=\n\n)"
)


class Frame(NamedTuple):
    head: bytes
    body: bytes
    is_cut: bool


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
    head, _, body = normalise(raw).partition(b"\n\n")
    # Headers that were added on top leave a byte-order mark in the middle.
    head = _NOISE.sub(b"", b"\n" + head.replace(b"\xef\xbb\xbf", b"", 1).rstrip(b"\n"))
    if not body or body.isspace():
        head, body = _part_at_first_text(head)
    head = _ODD_LINE.sub(_mend_header, _whole_lines(head, MAX_HEADER_BYTES))
    is_cut = len(body) > MAX_BODY_BYTES
    if not verbatim_body:
        if b">From " in body:
            body = _QUOTED_FROM.sub(b"\nFrom ", b"\n" + body)[1:]
        body = _whole_lines(body, MAX_BODY_BYTES)
        if b"--" in body:
            body = _mend_parts(body)
    if body.count(b"\n--") > MAX_BOUNDARIES:
        *parts, rest = body.split(b"\n--", MAX_BOUNDARIES)
        body = b"\n--".join([*parts, rest.replace(b"\n--", b"\n --")])
    return Frame(head[1:], body.rstrip(), is_cut)


def _part_at_first_text(head: bytes) -> tuple[bytes, bytes]:
    """For a message that lacks the blank line. Above a usual header, odd lines are no text."""
    last_usual = max((header.start() for header in _USUAL_HEADER.finditer(head)), default=0)
    for line in _ODD_LINE.finditer(head, last_usual):
        if not _SPACED_NAME.match(line[1]):
            return head[: line.start()], head[line.start() + 1 :]
    return head, b""


def _mend_header(line: re.Match[bytes], *, keep_stray: bool = False) -> bytes:
    if spaced := _SPACED_NAME.match(line[1]):
        return b"\n" + spaced[1] + spaced[2] + line[2]
    return b"\n " + line[0][1:] if keep_stray or _PARAMETER.match(line[1]) else b""


def _mend_parts(body: bytes) -> bytes:
    """Only white space changes, since what looks like a part's headers may be text."""

    def mend(part: re.Match[bytes]) -> bytes:
        return part[1] + _ODD_LINE.sub(lambda line: _mend_header(line, keep_stray=True), part[2])

    body = b"\n" + body
    if b" --" in body or b"\t--" in body:
        body = _INDENTED_BOUNDARY.sub(b"\n", body)
    return _PART_HEADERS.sub(mend, body)[1:]


def _whole_lines(data: bytes, limit: int) -> bytes:
    """Cut between lines where there are any, so that no character or escape is split."""
    end = data.rfind(b"\n", limit // 2, limit)
    return data if len(data) <= limit else data[: end if end > 0 else limit]
