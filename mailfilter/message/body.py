"""What a reader is shown of a tree of parts: the body first, and then what is attached to it."""

import re
from typing import Final

from mailfilter.message.charsets import header_text, to_text
from mailfilter.message.invitations import invitation_texts
from mailfilter.message.links import links_in, without_wrappers
from mailfilter.message.mime import MESSAGE, Part
from mailfilter.message.page import Allowance, Page
from mailfilter.message.subjects import without_spam_tags

ATTACHED_SUBJECT_CHARS: Final = 2000

_MARKUP: Final = frozenset({"text/html", "image/svg+xml"})
_NOT_PROSE: Final = frozenset({"text/css", "text/javascript", "text/rtf", "text/x-amp-html"})
_HTML_IN_TEXT: Final = re.compile(r"<(?i:html|br|p|div|a|b|span)[\s/>]")


def read_body(message: Part) -> Page:
    allowance = Allowance()
    parts = sorted(shown_parts(message), key=lambda part: part.is_attachment)
    pages = [page for part in parts for page in _pages(part, allowance)]
    if len(pages) == 1:
        return pages[0]
    return Page(
        " ".join(page.text for page in pages),
        " ".join(page.hidden for page in pages),
        [link for page in pages for link in page.links],
        next((page.markup for page in pages if page.markup), ""),
    )


def shown_parts(part: Part) -> list[Part]:
    """The leaves that a mail program shows, and each attached message before its own leaves."""
    if not part.children:
        return [part]
    children = _unembedded(part) if part.type == "multipart/related" else part.children
    shown = list(map(shown_parts, children))
    if part.type == "multipart/alternative":
        # The others are a place to hide padding. An invitation is shown beside the chosen one.
        chosen = max(reversed(shown), key=lambda parts: max(map(_preference, parts)))
        shown = [
            parts
            for child, parts in zip(children, shown, strict=True)
            if parts is chosen or child.type == "text/calendar" or child.is_attachment
        ]
    return [part] * (part.type == MESSAGE) + [one for parts in shown for one in parts]


def _unembedded(related: Part) -> list[Part]:
    """A part with an id and no name is there to be embedded in the root, not shown by itself."""
    children, start = related.children, related.parameters.get("start", "").strip("<>")
    named = (c for c in children if start and c.header("content-id").strip("<> ") == start)
    root = next(named, children[0])
    return [c for c in children if c is root or c.is_attachment or not c.header("content-id")]


def _preference(part: Part) -> int:
    """Among alternatives, a mail program shows the one with the highest."""
    if part.children or not part.content or part.content.isspace():
        return 0
    if part.type == "text/html" or part.type.startswith("image/"):
        return 3
    return 2 if part.type == "text/plain" else int(part.type.startswith("text/"))


def _pages(part: Part, allowance: Allowance) -> list[Page]:
    charset = part.parameters.get("charset", "")
    if part.type == MESSAGE and part.children:
        attached = part.children[0]
        subject = header_text(attached.header("subject")[:ATTACHED_SUBJECT_CHARS], attached.charset)
        return [Page(without_spam_tags(subject))]
    if part.type in _MARKUP:
        return [_html(to_text(part.content, charset), allowance)]
    if part.type == "text/calendar":
        return [
            _html(text, allowance) if _HTML_IN_TEXT.search(text) else _plain(text)
            for text in invitation_texts(part.content, charset)
        ]
    if not part.type.startswith("text/") or part.type in _NOT_PROSE:
        return []
    text = to_text(part.content, charset)
    if part.parameters.get("delsp", "").lower() == "yes":  # RFC 3676
        text = text.replace("\r", "").replace(" \n", "")
    return [_plain(text)]


def _plain(text: str) -> Page:
    return Page(without_wrappers(text), links=links_in(text))


def _html(source: str, allowance: Allowance) -> Page:
    from mailfilter.message.html import read_html  # slow to import, and plain mail does without

    page = read_html(source, allowance)
    return page if page.links else page._replace(links=links_in(page.text))
