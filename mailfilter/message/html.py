"""HTML to what a reader sees, what is hidden from them, and where it links."""

import re
from itertools import islice
from typing import Final, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

# Tree building is quadratic in the depth of nesting, which the number of tags bounds.
MAX_TAGS: Final = 5000
# The HTML standard copies every unclosed formatting tag into each new paragraph, which can take
# memory of the number of tags times the length. Past this, they are read as plain spans.
MAX_TAGS_TIMES_LENGTH: Final = 10_000_000
MAX_LINKS: Final = 40
MAX_HIDING_RULES: Final = 20
MAX_SUSPECTS: Final = 400
MARKUP_TAGS: Final = 60
# White lettering on a button or banner is short. Padding is not.
MIN_CAMOUFLAGED_CHARS: Final = 200

_BLOCK_TAG: Final = re.compile(
    r"<(?=/?+(?ai:br|p|div|t[dhr]|li|h[1-6r]|table|center|blockquote|option|pre|img)\b)"
)
_FORMATTING: Final = r"(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])"
_FORMATTING_START: Final = re.compile(f"<(?ai:{_FORMATTING})")
_FORMATTING_END: Final = re.compile(f"</(?ai:{_FORMATTING})")
_START_TAG: Final = re.compile(r"<([a-z][^<>]{0,60})")
_GONE: Final = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|opacity\s*:\s*0(?:\.0\d*)?(?![.\d])"
    r"|(?:left|top|text-indent)\s*:\s*-\d{4}"
)
_COLLAPSED: Final = re.compile(r"(?<!line-)(?:height|width)\s*:\s*[01](?:px)?(?![.\w%])")
_TINY: Final = re.compile(r"font-size\s*:\s*(?:0(?![.\d])|[012](?:\.\d+)?p[xt])")
_WHITE: Final = r"(?:white|#?f[c-f]f[c-f]f[c-f]|#fff|rgb\(255,\s*255,\s*255\))(?!\w)"
_PALE: Final = re.compile(rf"(?<!-)color\s*:\s*(?:{_WHITE}|transparent)")
_BACKDROP: Final = re.compile(rf"background(?:-color|-image)?\s*:\s*+(?!{_WHITE})")
_CONDITIONAL_RULES: Final = re.compile(r"@media[^{}@]*+\{(?:[^{}]*+\{[^{}]*+\})*")
_SIMPLE_SELECTOR: Final = re.compile(r"[a-z]*[.#][a-zA-Z_][\w-]*", re.A)


class Page(NamedTuple):
    text: str
    hidden: str
    links: list[str]
    """The first few."""
    link_count: int
    markup: str


def read_html(source: str) -> Page:
    tags = source.count("<")
    if tags > MAX_TAGS:
        source = "<".join(source.split("<", MAX_TAGS)[:MAX_TAGS])
    markup = " ".join(_START_TAG.findall(source[:4000].lower())[:MARKUP_TAGS])
    if tags * len(source) > MAX_TAGS_TIMES_LENGTH:
        source = _FORMATTING_END.sub("</span", _FORMATTING_START.sub("<span", source))
    # Block tags part words. Inline ones, as in "pi<b>ll</b>s", do not.
    tree = LexborHTMLParser(_BLOCK_TAG.sub(" <", source))
    linking = tree.css("a[href],span[href],img[src],form[action]")
    attributes = (node.attrs for node in linking[:MAX_LINKS])
    links = [
        found.get("href") or found.get("src") or found.get("action") or "" for found in attributes
    ]
    selectors = _hiding_selectors(" ".join(node.text() for node in tree.tags("style")))
    tree.strip_tags(["script", "style", "title", "template"])
    hidden = []
    for node in _hidden_nodes(tree, selectors):
        hidden.append(node.text())
        node.decompose(recursive=False)
    return Page(
        tree.body.text() if tree.body else "", " ".join(hidden), links, len(linking), markup
    )


def _hiding_selectors(sheet: str) -> list[str]:
    """Class and id selectors that hide text on every screen."""
    selectors: list[str] = []
    for rule in _CONDITIONAL_RULES.sub("", sheet).split("}"):
        names, _, style = rule.rpartition("{")
        if _GONE.search(style.lower()) or _TINY.search(style.lower()):
            selectors += filter(_SIMPLE_SELECTOR.fullmatch, map(str.strip, names.split(",")))
    return selectors[:MAX_HIDING_RULES]


def _hidden_nodes(tree: LexborHTMLParser, selectors: list[str]) -> list[LexborNode]:
    """Innermost first, so that no node is used after its parent has been removed."""
    nodes = tree.css(",".join(["[style],[hidden],[color]", *selectors]))
    # Generated mail repeats a few styles hundreds of times, so each is looked at once.
    styles = [node.attrs.get("style") for node in nodes]
    suspect = {style for style in set(styles) if not style or _concealment(style.lower())}
    by_rule = {node.mem_id for node in tree.css(",".join(["[hidden]", *selectors]))}
    found = {}
    suspects = (
        node
        for node, style in zip(nodes, styles, strict=True)
        if style in suspect or (by_rule and node.mem_id in by_rule)
    )
    for node in islice(suspects, MAX_SUSPECTS):
        concealment = "gone" if node.mem_id in by_rule else _concealment(_style(node))
        if concealment and node.tag not in ("html", "body") and _is_unreadable(node, concealment):
            found[node.mem_id] = node
    return list(reversed(found.values()))


def _style(node: LexborNode) -> str:
    attributes = node.attributes
    style = attributes.get("style") or ""
    if "color" in attributes:
        style += f";color:{attributes['color']}"
    if "bgcolor" in attributes:
        style += f";background:{attributes['bgcolor']}"
    return style.lower()


def _concealment(style: str) -> str:
    if _GONE.search(style) or ("hidden" in style and _COLLAPSED.search(style)):
        return "gone"
    if _TINY.search(style):
        return "tiny"
    return "pale" if _PALE.search(style) else ""


def _is_unreadable(node: LexborNode, concealment: str) -> bool:
    if concealment == "gone":
        return True
    if concealment == "tiny":
        # Layouts set a zero size on a cell and a real one on what the cell holds.
        return all(child.css_first("[style*=font]") is None for child in node.iter())
    if len(node.text()) < MIN_CAMOUFLAGED_CHARS:
        return False
    holder: LexborNode | None = node
    while holder is not None and holder.is_element_node:
        if _BACKDROP.search(_style(holder)):
            return False
        holder = holder.parent
    return True
