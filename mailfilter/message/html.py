"""HTML to what a reader sees, what is hidden from them, and where it links."""

import re
from collections.abc import Iterable
from itertools import filterfalse, islice
from typing import Final, cast

from turbohtml import (
    Document,
    Element,
    Node,
    NodeFilter,
    NodeIterator,
    Text,
    XPath,
    parse,
    unescape,
)

from mailfilter.message.links import MAX_LINKS
from mailfilter.message.page import Allowance, Page
from mailfilter.message.styles import Styles

# The HTML standard copies every unclosed formatting tag into each new paragraph, and one tag can
# be as long as the page. Past this, the copies are dropped.
MAX_COPIES_TIMES_LENGTH: Final = 20_000_000
# A little deeper than this, the library stops nesting. Text then lands outside its own element,
# without the styles that may make it readable.
MAX_DEPTH: Final = 500
MARKUP_TAGS: Final = 60

_FORMATTING: Final = "a b big code em font i nobr s small strike strong tt u".split()
_START_TAG: Final = re.compile(r"<([a-zA-Z][^<>]{0,60})")
_ANY_MARKUP: Final = re.compile(
    r"<!--.*?(?:-->|\Z)|<(style|script)\b.*?(?:</\1\s*>|\Z)|<[a-z/!?][^>]*+>?", re.I | re.S
)
_REFRESH_DELAY: Final = re.compile(r"\A[\d.\s;,]*+(?:url\s*+=)?", re.I)
_REACHES_MAX_DEPTH: Final = XPath(f"count(//*) >= {MAX_DEPTH} and {'/*' * MAX_DEPTH}")

_NEVER_SHOWN: Final = (
    "script style title template iframe noembed noframes datalist audio video progress"
    " meter rp desc metadata".split()
)
# Unless they are styled, these neither hide words nor part them. A row's cells do the parting.
_NEUTRAL: Final = frozenset("b strong i em u span tbody tr".split())
_UNSTYLED_NEUTRAL: Final = ",".join(f"{tag}:not([style])" for tag in _NEUTRAL)
_LINK_ATTRIBUTES: Final = {"a": "href", "area": "href", "img": "src", "form": "action"}


def read_html(source: str, allowance: Allowance) -> Page:
    markup = " ".join(_START_TAG.split(source, MARKUP_TAGS)[1::2]).lower()
    tags, surplus = source.count("<"), ""
    if tags > allowance.tags:
        # The rest is still read, or a heap of empty tags would hide what follows it.
        tags = allowance.tags
        rest = source.split("<", tags + 1)[-1]
        source = source[: -len(rest) - 1]
        surplus = _flat_text(f"<{rest}")
    allowance.tags -= tags
    if not tags:
        return Page(_flat_text(source) + surplus, markup=markup)
    tree = parse(source, allow_declarative_shadow_roots=False)
    _drop_copies(tree, MAX_COPIES_TIMES_LENGTH // len(source))
    styles = Styles(tree, source, allowance)
    _thin_out(tree, styles.declared)
    shown, hidden = _texts(tree, styles)
    return Page(shown + surplus, hidden, _refreshes(tree) + _links(tree, styles), markup)


def _flat_text(source: str) -> str:
    """The text between the tags, whether or not styles hide it."""
    return unescape(_ANY_MARKUP.sub(" ", source))


def _drop_copies(tree: Document, limit: int) -> None:
    """A copy has the same position in the source as its original."""
    formatting = list(tree.iter_elements(_FORMATTING))
    if len(formatting) > limit:
        originals: dict[object, Element] = {}
        copies = [e for e in formatting if originals.setdefault(e.position, e) is not e]
        for copy in copies[limit:]:
            copy.unwrap()


def _thin_out(tree: Document, styled: Iterable[Element]) -> None:
    """Leaves fewer nodes for Python to visit, with the same words in the same styles."""
    for element in list(tree.iter_elements(_NEVER_SHOWN)):
        element.extract()
    # Taking elements out would bring text up, and `_is_too_deep` could no longer tell.
    if tree.root and not _REACHES_MAX_DEPTH(tree):
        for element in styled:  # An empty style attribute saves these from being stripped.
            if element.tag in _NEUTRAL:
                element.attrs.setdefault("style", "")
        tree.strip_tags(_UNSTYLED_NEUTRAL)
        tree.root.normalize()


def _texts(tree: Document, styles: Styles) -> tuple[str, str]:
    """What is shown and what is hidden. Elements with no text in them are seldom looked at."""
    shown: list[str] = []
    hidden: list[str] = []
    last: Node = tree
    last_block = None
    for node in cast("Iterable[Text]", NodeIterator(tree, NodeFilter.SHOW_TEXT)):
        if (text := node.data).isspace():
            continue
        own, block = styles.of(node.parent)
        if not own.is_readable and (own.look.is_gone or not _is_too_deep(node)):
            hidden.append(text)
            continue
        if block is not last_block or (
            not (text[:1].isspace() or shown[-1][-1:].isspace()) and _are_apart(last, node, styles)
        ):
            shown.append(" ")
        shown.append(text)
        last, last_block = node, block
    return "".join(shown), " ".join(hidden)


def _is_too_deep(text: Text) -> bool:
    return any(islice(text.ancestors, MAX_DEPTH, None))


def _are_apart(first: Node, second: Node, styles: Styles) -> bool:
    """Whether a space or a block stands between two texts."""
    for node in first.following:
        if node == second:
            break
        if type(node) is Element and styles.of(node)[0].parts_words:
            return True
        if type(node) is Text and node.data.isspace() and not styles.is_gone(node.parent):
            return True
    return False


def _refreshes(tree: Document) -> list[str]:
    """Where the page sends its reader by itself."""
    targets = [
        _REFRESH_DELAY.sub("", meta.attr("content") or "").strip("'\" ")
        for meta in tree.iter_elements("meta")
        if (meta.attr("http-equiv") or "").lower() == "refresh"
    ]
    return list(filter(None, targets))


def _links(tree: Document, styles: Styles) -> list[str]:
    """If not all will be kept, those that are not displayed give way to the others."""
    links = {
        element: link
        for element in tree.iter_elements(_LINK_ATTRIBUTES)
        if (link := element.attr(_LINK_ATTRIBUTES[element.tag]))
    }
    first: list[str] = []
    if len(links) > MAX_LINKS:
        displayed = islice(filterfalse(styles.is_gone, list(links)), MAX_LINKS)
        first = list(map(links.pop, displayed))
    return [*first, *links.values()]
