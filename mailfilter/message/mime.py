"""A message as a tree of decoded parts, by Python's own parser.

Contract: any bytes give a tree, in bounded time. What is nested too deeply is read as plain text.
"""

import re
from contextlib import suppress
from email.feedparser import FeedParser
from email.message import Message
from email.utils import unquote
from typing import Any, Final, NamedTuple

from mailfilter.message.charsets import header_text, to_text
from mailfilter.message.framing import frame
from mailfilter.message.transfer import from_base64, from_quoted_printable

MAX_DEPTH: Final = 100
# The parser tests each line against the boundary of every level around it.
MAX_LINES_TIMES_DEPTH: Final = 1_000_000
# Each attached message is parsed anew, so each level costs as much as the whole.
MAX_MESSAGE_DEPTH: Final = 8
MAX_ATTACHED_LINES: Final = 100_000
MAX_ATTACHED_MESSAGES: Final = 50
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
# A quoted string, or the place of a forgotten semicolon, or a comment after a value.
_LOOSE_JOINT: Final = re.compile(
    r"(\"[^\"]*+\")|(?<![;=\s])\s++(?:\([^()]*+\)|(?=(?i:boundary|charset|name)\s*=)|(?<=\n[ \t]))"
)
_WORD: Final = re.compile(r"[\w-]+")


class Part(NamedTuple):
    type: str
    """In lower case. That of an attachment is what it opens as."""
    declared_type: str
    parameters: dict[str, str]
    filename: str
    is_attachment: bool
    headers: list[tuple[str, str]]
    """In order, with names in lower case and a character for each byte of a value."""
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
        return next((value for key, value in self.headers if key == name), "")

    def walk(self) -> list["Part"]:
        parts = [self]
        for child in self.children:
            parts += child.walk()
        return parts

    def leaves(self) -> list["Part"]:
        return [part for part in self.walk() if not part.children]

    @property
    def charset(self) -> str:
        """Its own, or else the first that a part of it names."""
        labels = (part.parameters.get("charset", "") for part in self.walk())
        return next(filter(None, labels), "").lower()


def read_mime(raw: bytes, *, verbatim: bool = False) -> Part:
    """With `verbatim`, attached messages stay unopened and just as they were sent."""
    return _Reader(verbatim).message(raw, 0)


class _Entity(Message):
    """What the parser builds. It opens only multiparts, and only to a depth."""

    levels_left = MAX_DEPTH
    declared = ""
    parameters: dict[str, str] = {}  # noqa: RUF012 (replaced, never changed)

    def attach(self, payload: Any) -> None:
        payload.levels_left = self.levels_left - 1
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        name = name.lower()
        if name == "content-type":
            self._declare(value[:CONTENT_HEADER_CHARS])
        elif name == "content-transfer-encoding":
            value = word[0].lower() if (word := _WORD.search(value)) else ""
        super().set_raw(name, value)

    def _declare(self, value: str) -> None:
        """Of several types the richest counts, or else a second header could hide the text."""
        if found := _TYPE.match(value):
            declared = f"{found[1]}/{found[2]}".lower()
            if _richness(declared) > _richness(self.declared):
                self.declared, self.parameters = declared, _parameters(value[found.end() :])

    def get_content_type(self) -> str:
        return self.declared or self.get_default_type()

    def get_content_maintype(self) -> str:
        opens = self.levels_left > 0 and self.declared.startswith("multipart/")
        return "multipart" if opens else "application"

    def get_boundary(self, failobj: Any = None) -> Any:
        return self.parameters.get("boundary") or failobj


class _Reader:
    def __init__(self, verbatim: bool) -> None:
        self._verbatim = verbatim
        self._messages_left = 0 if verbatim else MAX_ATTACHED_MESSAGES
        self._lines_left = MAX_ATTACHED_LINES

    def message(self, raw: bytes, depth: int) -> Part:
        head, body, is_cut = frame(raw, verbatim_body=self._verbatim)
        text = body.decode("latin-1")
        if b"multipart" in head.lower():
            levels = min(MAX_DEPTH, MAX_LINES_TIMES_DEPTH // (text.count("\n") + 1)) >> depth
            entity = _parse(f"{head.decode('latin-1')}\n\n{text}".removeprefix("\n"), levels + 2)
        else:
            # There is nothing to find in this body, and the parser is slow to pass over lines.
            entity = _parse(head.decode("latin-1") + "\n\n", 0)
            entity.set_payload(text)
        return self._part(entity, depth)._replace(is_cut=is_cut, size=len(body))

    def _part(self, entity: _Entity, depth: int) -> Part:
        headers = list(entity.raw_items())
        first = dict(reversed(headers))
        disposition = first.get("content-disposition", "")[:CONTENT_HEADER_CHARS]
        name = _parameters(disposition).get("filename") or entity.parameters.get("name", "")
        filename = header_text(name)
        declared = entity.get_content_type()
        defects = [type(defect).__name__.removesuffix("Defect") for defect in entity.defects]
        payload: Any = entity.get_payload()
        if entity.is_multipart():
            kind, content = declared, b""
            children = [self._part(child, depth) for child in payload]
        else:
            kind, children = _opens_as(declared, filename), []
            content = _content(entity, payload, first.get("content-transfer-encoding", ""))
        if kind == MESSAGE and not self._verbatim:
            self._messages_left -= 1
            self._lines_left -= content.count(b"\n")
            if depth < MAX_MESSAGE_DEPTH and min(self._messages_left, self._lines_left) >= 0:
                children = [self.message(content, depth + 1)]
            else:
                kind = _PLAIN
        attached = bool(filename) or disposition.lstrip().lower().startswith("attachment")
        return Part(
            kind,
            declared,
            entity.parameters,
            filename,
            attached,
            headers,
            content,
            children,
            defects,
        )


def _parse(text: str, levels: int) -> _Entity:
    def make() -> _Entity:
        entity = _Entity()
        entity.levels_left = levels
        return entity

    parser: FeedParser[_Entity] = FeedParser(make)
    parser.feed(text)
    return parser.close()


def _content(entity: _Entity, payload: str, encoding: str) -> bytes:
    data = payload.encode("latin-1")
    if encoding == "base64":
        return from_base64(data)
    if encoding == "quoted-printable":
        return from_quoted_printable(data)
    decoded = entity.get_payload(decode=True) if "uue" in encoding else data
    return decoded if isinstance(decoded, bytes) else data


def _opens_as(declared: str, filename: str) -> str:
    if declared.startswith("multipart/"):
        return _PLAIN  # It has no parts, or lies too deep.
    kind = _SYNONYMS.get(declared, declared)
    if kind in ("text/html", MESSAGE) or "." not in filename:
        return kind
    return _BY_EXTENSION.get(filename.rstrip(". ").rpartition(".")[2].lower(), kind)


def _richness(declared: str) -> int:
    return 3 if declared.startswith("multipart/") else 2 if "html" in declared else bool(declared)


def _parameters(text: str) -> dict[str, str]:
    """Values have a character for each byte, like headers."""
    if "=" not in text:
        return {}
    holder = Message()
    holder["content-type"] = "x;" + _LOOSE_JOINT.sub(lambda found: found[1] or ";", text)
    parameters: dict[str, str] = {}
    # The library trips over contradictory continuations (RFC 2231).
    with suppress(TypeError, ValueError):
        for name, value in holder.get_params(unquote=False) or []:
            if isinstance(value, tuple):
                label, _, data = value
                value = to_text(unquote(data).encode("latin-1", "replace"), label or "")
                value = value.encode().decode("latin-1")
            parameters.setdefault(name.lower(), unquote(value).strip('"').rstrip(" \t"))
    return parameters
