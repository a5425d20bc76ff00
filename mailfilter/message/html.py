"""HTML to what a reader sees, what is hidden from them, and where it links."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import Final

from selectolax.lexbor import LexborHTMLParser, LexborNode

from mailfilter.message.appearance import MAX_DECLARATIONS, Look, Rendering, render
from mailfilter.message.cascade import sheet_declarations
from mailfilter.message.css import Declaration, read_style
from mailfilter.message.css_values import attribute_colour
from mailfilter.message.page import Allowance, Page

# The HTML standard copies every unclosed formatting tag into each new paragraph, which can take
# memory of the number of tags times the length. Past this, they get names that it does not know.
MAX_TAGS_TIMES_LENGTH: Final = 10_000_000
MARKUP_TAGS: Final = 60

_FORMATTING: Final = r"(?ai:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)"
_FORMATTING_TAG: Final = re.compile(rf"(</?{_FORMATTING})(?=[\s/>])")
_FORMATTING_SELECTOR: Final = re.compile(rf"^{_FORMATTING}(?![\w-])")
_START_TAG: Final = re.compile(r"<([a-zA-Z][^<>]{0,60})")
_ANY_MARKUP: Final = re.compile(
    r"<!--.*?(?:-->|\Z)|<(style|script)\b.*?(?:</\1\s*>|\Z)|<[a-z/!?][^>]*+>?", re.I | re.S
)
_DOCTYPE: Final = re.compile(r"\s*+<!doctype", re.I)

# Block tags part words. Inline ones, as in "pi<b>ll</b>s", do not.
_BLOCKS: Final = frozenset(
    "address article aside blockquote body br button caption center dd details div dl dt"
    " fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html img legend li main"
    " marquee nav ol option p pre section summary table td text textarea th tr ul".split()
)
_NEVER_SHOWN: Final = frozenset(
    "-comment script style title template iframe noembed noframes datalist audio video progress"
    " meter rp desc metadata".split()
)
_LINK_ATTRIBUTES: Final = {"a": "href", "area": "href", "img": "src", "form": "action"}
_TABLE_PARTS: Final = frozenset(("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th"))
_PRESENTATIONAL: Final = frozenset(
    ("hidden", "open", "bgcolor", "background", "color", "size", "text", "link")
)
_GONE: Final = Declaration("display", "none")
_BY_TAG: Final = {
    **dict.fromkeys(("small", "sub", "sup"), Declaration("font-size", "smaller")),
    "big": Declaration("font-size", "larger"),
    "h1": Declaration("font-size", "2em"),
    "h2": Declaration("font-size", "1.5em"),
    "mark": Declaration("background", "yellow"),
}
_USUAL_SIZE: Final = Declaration("font-size", "medium")
_IMPORTANCE: Final = attrgetter("is_important")
_LINK_COLOUR: Final = "#0000ee"
_HAVE_DEFAULTS: Final = frozenset(
    {*_BY_TAG, "a", "font", "body", "table", "dialog", "details", "summary"}
)


def read_html(source: str, allowance: Allowance) -> Page:
    markup = " ".join(tag[1] for tag in islice(_START_TAG.finditer(source), MARKUP_TAGS)).lower()
    tags, surplus = source.count("<"), ""
    if tags > allowance.tags:
        # Or a heap of empty tags would hide what follows it.
        tags = allowance.tags
        rest = source.split("<", tags + 1)[-1]
        source = source[: -len(rest) - 1]
        surplus = _flat_text(f"<{rest}")
    allowance.tags -= tags
    if not tags:
        return Page(_flat_text(source) + surplus, markup=markup)
    is_renamed = tags * len(source) > MAX_TAGS_TIMES_LENGTH
    if is_renamed:
        pieces = _FORMATTING_TAG.split(source)
        pieces[1::2] = [f"{name}-" for name in pieces[1::2]]
        source = "".join(pieces)
    tree = LexborHTMLParser(source)
    sheets = sheet_declarations(tree, tags, allowance, _FORMATTING_SELECTOR if is_renamed else None)
    reader = _Reader(sheets, has_quirks=not _DOCTYPE.match(source))
    reader.read(tree.root)
    text = "".join(reader.shown) + surplus
    return Page(text, " ".join(reader.hidden), reader.links + reader.hidden_links, markup)


def _flat_text(source: str) -> str:
    """With no regard to styles."""
    text = _ANY_MARKUP.sub(" ", source)
    return LexborHTMLParser(text.replace("<", "&lt;")).text() if "&" in text else text


class _Reader:
    def __init__(self, sheets: Mapping[int, Sequence[Declaration]], has_quirks: bool) -> None:
        self._sheets, self._has_quirks = sheets, has_quirks
        self._link_colour = _LINK_COLOUR
        self._renderings: dict[tuple[object, ...], Rendering] = {}
        self.shown: list[str] = []
        self.hidden: list[str] = []
        self.links: list[str] = []
        self.hidden_links: list[str] = []

    def read(self, node: LexborNode | None) -> None:
        """Without recursion, since the nesting is the sender's choice."""
        show = self.shown.append
        look, is_readable = Look(), True
        above: list[tuple[LexborNode | None, Look, bool, bool]] = []
        while node is not None or above:
            if node is None:
                node, look, is_readable, parts_words = above.pop()
                if parts_words:
                    show(" ")
                continue
            tag = node.tag or "-comment"
            if tag == "-text":
                text = node.text_content or ""
                if is_readable:
                    show(text)
                elif not text.isspace():
                    self.hidden.append(text)
                elif not look.is_gone:
                    show(" ")
            elif tag not in _NEVER_SHOWN:
                inner, inner_is_readable, parts_words = self._enter(node, tag, look, is_readable)
                parts_words = parts_words and not inner.is_gone
                if parts_words:
                    show(" ")
                above.append((node.next, look, is_readable, parts_words))
                node, look, is_readable = node.first_child, inner, inner_is_readable
                continue
            node = node.next

    def _enter(self, node: LexborNode, tag: str, look: Look, is_readable: bool) -> Rendering:
        tag = tag.removesuffix("-")
        attributes = node.attributes
        style = attributes.get("style")
        ruled = self._sheets.get(node.mem_id, ()) if self._sheets else ()
        # Generated mail repeats a few elements hundreds of times. The looks are kept alive by the
        # renderings, so their ids are not used again.
        key: tuple[object, ...] = (id(look), tag, style, *ruled)
        if not _PRESENTATIONAL.isdisjoint(attributes):
            key += tuple(attributes.get(name, False) for name in _PRESENTATIONAL)
        if tag == "a":
            key += ("href" in attributes,)
        if (rendering := self._renderings.get(key)) is None:
            declarations = [*self._implied(tag, attributes), *ruled, *read_style(style or "")]
            if declarations:
                declarations.sort(key=_IMPORTANCE)
                rendering = render(look, tag in _BLOCKS, _strongest(declarations))
            else:
                rendering = Rendering(look, is_readable, tag in _BLOCKS)
            self._renderings[key] = rendering
        if tag in _LINK_ATTRIBUTES and (link := attributes.get(_LINK_ATTRIBUTES[tag])):
            (self.hidden_links if rendering.look.is_gone else self.links).append(link)
        elif tag == "meta" and (attributes.get("http-equiv") or "").lower() == "refresh":
            self.links.append((attributes.get("content") or "").partition("=")[2].strip("'\" "))
        return rendering

    def _implied(self, tag: str, attributes: Mapping[str, str | None]) -> list[Declaration]:
        """What the tag and its old-fashioned attributes stand for."""
        implied = [_GONE] if "hidden" in attributes else []
        if tag in _TABLE_PARTS:
            if fill := attributes.get("bgcolor"):
                implied.append(Declaration("background-color", attribute_colour(fill)))
            if attributes.get("background"):
                implied.append(Declaration("background-image", "url(picture)"))
        if tag not in _HAVE_DEFAULTS:
            return implied
        if tag in _BY_TAG:
            implied.append(_BY_TAG[tag])
        elif tag == "a" and "href" in attributes:
            implied.append(Declaration("color", self._link_colour))
        elif tag in ("font", "body"):
            if ink := attributes.get("color" if tag == "font" else "text"):
                implied.append(Declaration("color", attribute_colour(ink)))
            if tag == "font" and attributes.get("size"):
                implied.append(_USUAL_SIZE)  # Even the least of these sizes is readable.
            if tag == "body":
                self._link_colour = attribute_colour(attributes.get("link") or _LINK_COLOUR)
        elif tag == "table" and self._has_quirks:
            implied.append(_USUAL_SIZE)
        elif tag in ("dialog", "details") and "open" not in attributes:
            implied.append(Declaration("visibility", "hidden"))
        elif tag == "summary":
            implied.append(Declaration("visibility", "visible"))
        return implied


def _strongest(declarations: list[Declaration]) -> tuple[Declaration, ...]:
    if len(declarations) > MAX_DECLARATIONS:
        # Repeating one property must not push out another.
        declarations = list({item.name: item for item in declarations}.values())
        declarations.sort(key=lambda item: not item.name.startswith("--"))
    return tuple(declarations[-MAX_DECLARATIONS:])
