"""How each element of a page shows its text, worked out only for those that are asked about."""

import re
from collections.abc import Iterator
from typing import Final, TypeAlias

from turbohtml import Document, Element, Node

from mailfilter.message.appearance import Look, Rendering, render
from mailfilter.message.cascade import sheet_declarations
from mailfilter.message.css import Declaration, read_style
from mailfilter.message.css_values import attribute_colour
from mailfilter.message.page import Allowance

_DOCTYPE: Final = re.compile(r"\s*+<!doctype", re.I)

# Block tags part words. Inline ones, as in "pi<b>ll</b>s", do not.
_BLOCKS: Final = frozenset(
    "address article aside blockquote body br button caption center dd details div dl dt"
    " fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html img legend li main"
    " marquee nav ol option p pre section summary table td text textarea th tr ul".split()
)
_TABLE_PARTS: Final = frozenset(("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th"))
_PRESENTATIONAL: Final = "[hidden],[bgcolor],[background],[text],font,dialog,details,a:not([href])"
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

# What an element inherits, its tag, its style attribute, and what else is declared for it.
_Kind: TypeAlias = tuple[Look, str, str | None, tuple[Declaration, ...]]


class Styles:
    def __init__(self, tree: Document, source: str, allowance: Allowance) -> None:
        self.declared = sheet_declarations(tree, len(source), allowance)
        """For each element, what style sheets and old-fashioned attributes declare for it."""
        for element in tree.select(_PRESENTATIONAL):
            self.declared[element] = (*_implied(element), *self.declared.get(element, ()))
        body = next(tree.iter_elements("body"), None)
        link_colour = attribute_colour((body and body.attr("link")) or _LINK_COLOUR)
        self._by_tag = {**_BY_TAG, "a": Declaration("color", link_colour)}
        if not _DOCTYPE.match(source):  # In quirks mode, tables do not inherit the font size.
            self._by_tag["table"] = _USUAL_SIZE
        self._inline: dict[str, tuple[Declaration, ...]] = {}
        # Generated mail repeats a few kinds of element hundreds of times.
        self._kinds: dict[_Kind, Rendering] = {}
        self._known: dict[Node | None, tuple[Rendering, Node]] = {
            tree: (Rendering(Look(), True, False), tree)
        }

    def of(self, node: Node | None) -> tuple[Rendering, Node]:
        """How it shows its text, and the nearest block around that text."""
        known, kinds, declared, unknown = self._known, self._kinds, self.declared, []
        while node not in known and type(node) is Element:
            unknown.append(node)
            node = node.parent
        own, block = known[node]
        for element in reversed(unknown):
            kind = own.look, element.tag, element.attr("style"), declared.get(element, ())
            own = kinds.get(kind) or self._render(own, kind)
            if own.parts_words:
                block = element
            known[element] = own, block
        return own, block

    def is_gone(self, node: Node | None) -> bool:
        return self.of(node)[0].look.is_gone

    def _render(self, outer: Rendering, kind: _Kind) -> Rendering:
        look, tag, style, declarations = kind
        if look.is_gone:  # No style can bring back what is inside it.
            return outer
        if tag in self._by_tag:
            declarations = (self._by_tag[tag], *declarations)
        if style:
            if style not in self._inline:
                self._inline[style] = read_style(style)
            declarations += self._inline[style]
        if declarations:
            own = render(look, tag in _BLOCKS, declarations)
        else:
            own = Rendering(look, outer.is_readable, tag in _BLOCKS)
        self._kinds[kind] = own
        return own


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
