"""Style sheets and style attributes, as far as they bear on whether text can be seen."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final

from msgspec import Struct

from mailfilter.message.css_values import SCREEN_WIDTH, pixels, words
from mailfilter.message.turbohtml_adapter import ParsedDeclaration, parse_declarations, parse_rules

MAX_RULE_DEPTH: Final = 8
MAX_VALUE_CHARS: Final = 300

_SIDES: Final = frozenset(("height", "max-height", "width", "max-width"))
_MARGINS: Final = frozenset(("margin", "margin-left", "margin-top"))
_PROPERTIES: Final = frozenset(
    "color -webkit-text-fill-color background background-color background-image font font-size"
    " display visibility content-visibility opacity filter overflow overflow-x overflow-y position"
    " left top right text-indent text-shadow clip clip-path transform scale zoom".split()
)
_ROOMY: Final = re.compile(r"[1-9]\d|auto")
# The library reads on where browsers end a string at a line break, and it looks for brackets and
# comments inside an unquoted url(). Such strings and addresses are replaced first, as are comments.
_STRETCH: Final = re.compile(
    r"""(?P<sound>(?: [^"'(\\/]++ | /(?!\*) | \\.? | (?<!(?i:url))\( | \((?=\s*+["')])
          | "(?:[^"\\\n]++|\\.)*+(?:"|\Z) | '(?:[^'\\\n]++|\\.)*+(?:'|\Z) )++)
      | /\*.*?(?:\*/|\Z) (?P<comment_in_compound>(?=[.\#:\[]))?
      | (?P<address> \((?:[^"'()\\]++|\\.)*+(?:\)|\Z) )
      | (?P<broken> ["'](?:[^\\\n]++|\\.)*+ | \((?:[^)\\]++|\\.)*+\)? )""",
    re.S | re.X,
)
_STAND_INS: Final = {None: " ", "comment_in_compound": "", "address": "(picture)", "broken": "?"}
_HTML_COMMENT_MARKS: Final = re.compile(r"\A(?:\s*+(?:<!--|-->))++")
# The library skips at-rules. One that applies becomes a rule that no sheet can contain, with the
# inner rules as its one value. A stray semicolon would end that value.
_GROUP: Final = re.compile(r"@((?i:media|supports|layer))\b([^{};@\[\]]*+)\{")
_GROUP_SELECTOR: Final = "\0"
_STRAY_SEMICOLON: Final = re.compile(r"\}\s*+;(?=[^;{}]*+\{)")
# Spam draws pictures with thousands of stops, and all that matters is that it is a picture.
_DRAWING: Final = re.compile(r"gradient\([#\w\s,.%]{200,}+\)")
_MEDIA_FEATURE: Final = re.compile(r"\(\s*+([\w-]++)\s*+(:|[<>]=?)?([^()]*+)\)")


class Declaration(Struct, frozen=True, cache_hash=True, gc=False):
    name: str
    value: str
    is_important: bool = False


def read_style(style: str) -> tuple[Declaration, ...]:
    return _relevant(parse_declarations(_mended(style)))


def read_sheet(sheet: str) -> Iterator[tuple[str, tuple[Declaration, ...]]]:
    """The selectors and declarations of each rule for a desktop's screen."""
    sheet = _STRAY_SEMICOLON.sub("}?", _HTML_COMMENT_MARKS.sub("", _mended(sheet)))
    return _rules(_GROUP.sub(_opened, sheet), MAX_RULE_DEPTH)


def holds_on_screen(media: str) -> bool:
    return any(_query_holds(query[:MAX_VALUE_CHARS]) for query in media.lower().split(","))


def _mended(css: str) -> str:
    if "\n" not in css and "(" not in css and "/*" not in css:
        return css
    return _STRETCH.sub(lambda found: found["sound"] or _STAND_INS[found.lastgroup], css)


def _opened(group: re.Match[str]) -> str:
    is_media, condition = group[1].lower() == "media", group[2].strip()
    applies = holds_on_screen(condition) if is_media else not condition.startswith("not")
    return _GROUP_SELECTOR + "{--rules:" if applies else group[0]


def _rules(sheet: str, levels: int) -> Iterator[tuple[str, tuple[Declaration, ...]]]:
    for prelude, block in parse_rules(sheet):
        selectors = _HTML_COMMENT_MARKS.sub("", prelude).strip()
        if selectors != _GROUP_SELECTOR:
            if declarations := _relevant(block):
                yield selectors, declarations
        elif block and levels:
            yield from _rules(block[0][1], levels - 1)


@lru_cache(maxsize=256)
def _query_holds(query: str) -> bool:
    keywords = set(_MEDIA_FEATURE.sub(" ", query).split())
    holds = keywords <= {"not", "only", "and", "all", "screen"} and all(
        _feature_holds(*feature) for feature in _MEDIA_FEATURE.findall(query)
    )
    return holds != ("not" in keywords)


def _feature_holds(name: str, relation: str, value: str) -> bool:
    value = value.strip()
    if name.endswith(("width", "height")) and (size := pixels(value)) is not None:
        is_least = name.startswith("min-") or relation.startswith(">")
        return size <= SCREEN_WIDTH if is_least else size >= SCREEN_WIDTH
    return name == "color" or value in ("light", "landscape", "hover", "fine")


def _relevant(block: Iterable[ParsedDeclaration]) -> tuple[Declaration, ...]:
    return tuple(
        [
            Declaration(name[:MAX_VALUE_CHARS].lower(), _plain(parsed[1]), parsed[2])
            for parsed in block
            if (name := parsed[0]) in _PROPERTIES
            # These hide only with such values, and are everywhere with others.
            or (name in _SIDES and not _ROOMY.match(parsed[1]))
            or (name in _MARGINS and "-" in parsed[1])
            or ("--" in name and name.startswith("--"))
        ]
    )


def _plain(value: str) -> str:
    value = value.lower()
    if len(value) > MAX_VALUE_CHARS:
        value = _DRAWING.sub("gradient(white,black)", value)[:MAX_VALUE_CHARS]
    return " ".join(words(value)).lower() if "\\" in value else value
