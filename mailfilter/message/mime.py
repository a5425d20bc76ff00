"""A message as a tree of decoded parts.

Contract: any bytes give a tree, in bounded time. What is nested too deeply is read as plain text.

No library does this both quickly and as mail programs do. Python's parser takes each line through
several calls, which is most of the time that a verdict may take. fast-mail-parser refuses sloppy
base64 and gives no part's bytes undecoded, loses the order of headers, and guesses their charset.
"""

import re
from functools import cached_property
from typing import Final, NamedTuple

from mailfilter.message.charsets import header_text
from mailfilter.message.framing import Frame, frame
from mailfilter.message.multipart import Span, head_of, paragraphs_within, parts_within
from mailfilter.message.parameters import read_parameters
from mailfilter.message.transfer import decoded

# Levels of multiparts.
MIN_DEPTH: Final = 2
MAX_DEPTH: Final = 100
# Long messages are opened less deeply. Changing that would change their identities.
MAX_LINES_TIMES_DEPTH: Final = 1_000_000
# Each attached message is parsed anew, so each level costs as much as the whole.
MAX_MESSAGE_DEPTH: Final = 8
MAX_ATTACHED_LINES: Final = 100_000
MAX_ATTACHED_MESSAGES: Final = 50
# More than a real bounce has room for. A status with more stays unopened.
MAX_STATUS_BLOCKS: Final = 5000
CONTENT_HEADER_CHARS: Final = 2000

MESSAGE: Final = "message/rfc822"
_PLAIN: Final = "text/plain"
_SYNONYMS: Final = {
    "message/global": MESSAGE,
    "message/news": MESSAGE,
    "application/xhtml+xml": "text/html",
    "application/ics": "text/calendar",
    "text/x-vcalendar": "text/calendar",
}
# An attachment opens by its name, whatever type it was given.
_BY_EXTENSION: Final = {
    **dict.fromkeys(("htm", "html", "shtm", "shtml", "xht", "xhtml", "hta"), "text/html"),
    **dict.fromkeys(("eml", "mht", "mhtml"), MESSAGE),
    **dict.fromkeys(("ics", "vcs"), "text/calendar"),
    "txt": _PLAIN,
    "svg": "image/svg+xml",
}
_TYPE: Final = re.compile(r"[\s\"']*+(?:\([^()]*+\)\s*+)?([\w.+-]++)\s*+/\s*+([\w.+-]++)[\"']?")
_HEADER: Final = re.compile(r"\n([!-9;-~]++):[ \t]*+([^\n]*+(?:\n[ \t][^\n]*+)*+)")
_WORD: Final = re.compile(r"[\w-]+")


class Part(NamedTuple):
    type: str
    """What a mail program opens it as, which may go by its file name. In lower case."""
    declared_type: str
    parameters: dict[str, str]
    """Of its Content-Type."""
    filename: str
    is_attachment: bool
    headers: list[tuple[str, str]]
    """In order, with names in lower case and a character for each byte of a value."""
    topmost: dict[str, str]
    """The first header of each name."""
    content: bytes
    """Without its transfer encoding."""
    children: list["Part"]
    """Those of a multipart, or the one message that an attached message holds."""
    defects: list[str]
    is_cut: bool = False
    """Of a whole message: its body is longer than what was read."""
    size: int = 0
    """Of a whole message: the bytes of its body that were read."""

    def header(self, name: str) -> str:
        return self.topmost.get(name, "")

    def walk(self) -> list["Part"]:
        parts = [self]
        for child in self.children:
            parts += child.walk()
        return parts

    def leaves(self) -> list["Part"]:
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    @property
    def charset(self) -> str:
        """Its own, or else the first that a part of it names."""
        label = self.parameters.get("charset", "").lower()
        for child in self.children:
            label = label or child.charset
        return label


def read_mime(raw: bytes, *, verbatim: bool = False) -> Part:
    """With `verbatim`, attached messages stay unopened and just as they were sent."""
    return _Reader(verbatim).message(raw, 0)


class _Message:
    """The whole message, or one that is attached `depth` messages deep."""

    def __init__(self, framed: Frame, depth: int) -> None:
        self.head, self.body, self.is_cut = framed
        self.depth = depth

    @cached_property
    def further_levels(self) -> int:
        lines = self.body.count(b"\n") or 1
        return min(MAX_DEPTH, MAX_LINES_TIMES_DEPTH // lines) >> self.depth

    def opens(self, level: int) -> bool:
        """Whether a multipart inside so many others is split into its parts."""
        return level < MIN_DEPTH or level < MIN_DEPTH + self.further_levels


class _Reader:
    """Keeps count for the limits that a message shares with all that is attached to it."""

    def __init__(self, verbatim: bool) -> None:
        self._verbatim = verbatim
        self._messages_left = MAX_ATTACHED_MESSAGES
        self._lines_left = MAX_ATTACHED_LINES
        self._blocks_left = MAX_STATUS_BLOCKS

    def message(self, raw: bytes, depth: int) -> Part:
        whole = _Message(frame(raw, verbatim_body=self._verbatim), depth)
        return self._part(whole, whole.head, (0, len(whole.body)), [], _PLAIN, 0)

    def _part(
        self, whole: _Message, head: bytes, span: Span, defects: list[str], default: str, level: int
    ) -> Part:
        """`default` is its type if it declares none."""
        headers, declared, parameters = _read_headers(head)
        if head.startswith((b"\n ", b"\n\t")):
            defects.append("FirstHeaderLineIsContinuation")
        topmost, declared = dict(reversed(headers)), declared or default
        disposition = topmost.get("content-disposition", "")[:CONTENT_HEADER_CHARS]
        name = read_parameters(disposition).get("filename") or parameters.get("name")
        filename = header_text(name) if name else ""
        encoding = topmost.get("content-transfer-encoding", "8bit")

        spans: list[Span] = []
        if declared.startswith("multipart/") and whole.opens(level):
            spans, span, faults = _split(whole, span, parameters.get("boundary", ""), encoding)
            defects += faults if spans or level else [*faults, "MultipartInvariantViolation"]
        elif declared == "message/delivery-status" and b"multipart" in whole.head.lower():
            blocks = paragraphs_within(span, whole.body)
            self._blocks_left -= len(blocks)
            spans = blocks if self._blocks_left >= 0 else []
        default = MESSAGE if declared == "multipart/digest" else _PLAIN
        children = [self._part(whole, *head_of(s, whole.body), default, level + 1) for s in spans]

        kind = declared if children else _opens_as(declared, filename)
        content = b"" if children else decoded(whole.body[span[0] + 1 : span[1]], encoding)
        if kind == MESSAGE and not self._verbatim:
            children = self._attached(content, whole.depth + 1)
            kind = MESSAGE if children else _PLAIN
        return Part(
            kind,
            declared,
            parameters,
            filename,
            bool(filename) or disposition.lstrip().lower().startswith("attachment"),
            headers,
            topmost,
            content,
            children,
            defects,
            whole.is_cut and not level,
            0 if level else max(len(whole.body) - 1, 0),
        )

    def _attached(self, content: bytes, depth: int) -> list[Part]:
        """The message, or nothing past a limit."""
        self._messages_left -= 1
        self._lines_left -= content.count(b"\n")
        if depth > MAX_MESSAGE_DEPTH or min(self._messages_left, self._lines_left) < 0:
            return []
        return [self.message(content, depth)]


def _read_headers(head: bytes) -> tuple[list[tuple[str, str]], str, dict[str, str]]:
    """All headers, and the type with its parameters."""
    headers, declared, rest = [], "", ""
    for name, value in _HEADER.findall(head.decode("latin-1")):
        name = name.lower()
        if name == "content-transfer-encoding":
            value = word[0].lower() if (word := _WORD.search(value)) else ""
        elif name == "content-type" and (found := _TYPE.match(value, 0, CONTENT_HEADER_CHARS)):
            kind = f"{found[1]}/{found[2]}".lower()
            # Of several types the richest counts, or else a second header could hide the text.
            if not declared or _richness(kind) > _richness(declared):
                declared, rest = kind, value[found.end() : CONTENT_HEADER_CHARS]
        headers.append((name, value))
    return headers, declared, read_parameters(rest)


def _split(
    whole: _Message, span: Span, boundary: str, encoding: str
) -> tuple[list[Span], Span, list[str]]:
    """A multipart's parts, what is read in their place if there are none, and its defects."""
    if not boundary:
        return [], span, ["NoBoundaryInMultipart"]
    is_unencoded = encoding in ("7bit", "8bit", "binary")
    defects = [] if is_unencoded else ["InvalidMultipartContentTransferEncoding"]
    parts, end = parts_within(span, whole.body, boundary.encode("latin-1"))
    if not parts or end == span[1]:
        defects.append("CloseBoundaryNotFound" if parts else "StartBoundaryNotFound")
    return parts, (span[0], end), defects


def _opens_as(declared: str, filename: str) -> str:
    if declared.startswith("multipart/"):
        return _PLAIN  # It has no parts, or lies too deep.
    kind = _SYNONYMS.get(declared, declared)
    if kind in ("text/html", MESSAGE) or "." not in filename:
        return kind
    return _BY_EXTENSION.get(filename.rstrip(". ").rpartition(".")[2].lower(), kind)


def _richness(declared: str) -> int:
    return 2 if declared.startswith("multipart/") else 1 if "html" in declared else 0
