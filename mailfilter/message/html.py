"""HTML to what a reader sees, what is hidden from them, and where it links."""

import re
from collections.abc import Iterator
from typing import Final, TypeAlias

from msgspec import Struct
from turbohtml import Document, Element, Node, Text, parse, unescape

from mailfilter.message.appearance import Look, render
from mailfilter.message.cascade import sheet_declarations
from mailfilter.message.css import Declaration, read_style
from mailfilter.message.css_values import attribute_colour
from mailfilter.message.page import Allowance, Page

# The HTML standard copies every unclosed formatting tag into each new paragraph, and one tag can
# be as long as the page. Past this, the copies are dropped.
MAX_COPIES_TIMES_LENGTH: Final = 20_000_000
# A little deeper, the library takes text out of its element, and so away from its styles.
MAX_DEPTH: Final = 500
MARKUP_TAGS: Final = 60

_FORMATTING: Final = "a b big code em font i nobr s small strike strong tt u".split()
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
    "script style title template iframe noembed noframes datalist audio video progress"
    " meter rp desc metadata".split()
)
_LINK_ATTRIBUTES: Final = {"a": "href", "area": "href", "img": "src", "form": "action"}
_TABLE_PARTS: Final = frozenset(("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th"))
_PRESENTATIONAL: Final = "[hidden],[bgcolor],[background],font,body,dialog,details,a:not([href])"
_USUAL_SIZE: Final = Declaration("font-size", "medium")
_BY_TAG: Final = {
    **dict.fromkeys(("small", "sub", "sup"), Declaration("font-size", "smaller")),
    "big": Declaration("font-size", "larger"),
    "h1": Declaration("font-size", "2em"),
    "h2": Declaration("font-size", "1.5em"),
    "mark": Declaration("background", "yellow"),
    "summary": Declaration("visibility", "visible"),
}
_LINK_COLOUR: Final = "#0000ee"

# An element's tag, its style attribute, and what else is declared for it.
_Kind: TypeAlias = tuple[str, str | None, tuple[Declaration, ...]]


def read_html(source: str, allowance: Allowance) -> Page:
    markup = " ".join(_START_TAG.split(source, MARKUP_TAGS)[1::2]).lower()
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
    tree = parse(source, allow_declarative_shadow_roots=False)
    _drop_copies(tree, MAX_COPIES_TIMES_LENGTH // len(source))
    page = _read(tree, _Styles(tree, source, allowance))
    return Page(page.text + surplus, page.hidden, page.links, markup)


def _flat_text(source: str) -> str:
    """With no regard to styles."""
    return unescape(_ANY_MARKUP.sub(" ", source))


def _drop_copies(tree: Document, limit: int) -> None:
    formatting = list(tree.iter_elements(_FORMATTING))
    if len(formatting) > limit:
        originals: dict[object, Element] = {}
        copies = [e for e in formatting if originals.setdefault(e.position, e) is not e]
        for copy in copies[limit:]:
            copy.unwrap()


class _Setting(Struct):
    """How an element shows the text in it."""

    look: Look
    is_readable: bool
    parts_words: bool
    inner: "dict[_Kind, _Setting]"
    """Generated mail repeats a few kinds of element hundreds of times."""


class _Styles:
    """All that one page declares."""

    def __init__(self, tree: Document, source: str, allowance: Allowance) -> None:
        self.declared = sheet_declarations(tree, len(source), allowance)
        for element in tree.select(_PRESENTATIONAL):
            self.declared[element] = (*_implied(element), *self.declared.get(element, ()))
        body = tree.select_one("body")
        link_colour = attribute_colour((body and body.attr("link")) or _LINK_COLOUR)
        self._by_tag = {**_BY_TAG, "a": Declaration("color", link_colour)}
        if not _DOCTYPE.match(source):
            self._by_tag["table"] = _USUAL_SIZE
        self._inline: dict[str, tuple[Declaration, ...]] = {}
        self._inner: dict[Look, dict[_Kind, _Setting]] = {}

    def setting(self, outer: _Setting, kind: _Kind) -> _Setting:
        tag, style, declarations = kind
        if tag in self._by_tag:
            declarations = (self._by_tag[tag], *declarations)
        if style:
            if style not in self._inline:
                self._inline[style] = read_style(style)
            declarations += self._inline[style]
        if not declarations:
            parts_words = tag in _BLOCKS and not outer.look.is_gone
            return _Setting(outer.look, outer.is_readable, parts_words, outer.inner)
        own = render(outer.look, tag in _BLOCKS, declarations)
        inner = self._inner.setdefault(own.look, {})
        return _Setting(own.look, own.is_readable, own.parts_words, inner)


def _read(tree: Document, styles: _Styles) -> Page:
    """Without recursion, since the nesting is the sender's choice."""
    shown: list[str] = []
    hidden: list[str] = []
    links: list[str] = []
    hidden_links: list[str] = []
    above: list[tuple[Iterator[Node], _Setting]] = []
    nodes, setting = iter(tree), _Setting(Look(), True, False, {})
    declared = styles.declared
    while True:
        for node in nodes:
            if type(node) is Text:
                if setting.is_readable:
                    shown.append(node.data)
                elif (text := node.data).isspace():
                    shown.append("" if setting.look.is_gone else " ")
                else:
                    is_hidden = setting.look.is_gone or len(above) < MAX_DEPTH
                    (hidden if is_hidden else shown).append(text)
            elif type(node) is Element and (tag := node.tag) not in _NEVER_SHOWN:
                kind = tag, node.attr("style"), declared.get(node, ())
                if (inner := setting.inner.get(kind)) is None:
                    inner = setting.inner[kind] = styles.setting(setting, kind)
                if inner.parts_words:
                    shown.append(" ")
                if tag in _LINK_ATTRIBUTES and (link := node.attr(_LINK_ATTRIBUTES[tag])):
                    (hidden_links if inner.look.is_gone else links).append(link)
                elif tag == "meta" and (node.attr("http-equiv") or "").lower() == "refresh":
                    links.append((node.attr("content") or "").partition("=")[2].strip("'\" "))
                above.append((nodes, setting))
                nodes, setting = iter(node), inner
                break
        else:
            if not above:
                return Page("".join(shown), " ".join(hidden), links + hidden_links)
            if setting.parts_words:
                shown.append(" ")
            nodes, setting = above.pop()


def _implied(element: Element) -> Iterator[Declaration]:
    """What its old-fashioned attributes stand for."""
    tag = element.tag
    if element.attr("hidden") is not None:
        yield Declaration("display", "none")
    if tag in _TABLE_PARTS:
        if fill := element.attr("bgcolor"):
            yield Declaration("background-color", attribute_colour(fill))
        if element.attr("background"):
            yield Declaration("background-image", "url(picture)")
    if tag in ("font", "body"):
        if ink := element.attr("color" if tag == "font" else "text"):
            yield Declaration("color", attribute_colour(ink))
        if tag == "font" and element.attr("size"):
            yield _USUAL_SIZE  # Even the least of these sizes is readable.
    elif tag == "a" and element.attr("href") is None:
        yield Declaration("color", "inherit")  # Only links have the colour of links.
    elif tag in ("dialog", "details") and element.attr("open") is None:
        yield Declaration("visibility", "hidden")
