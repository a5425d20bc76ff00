"""Style sheets and style attributes, as far as they bear on whether text can be seen."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final, TypeAlias

from msgspec import Struct

from mailfilter.message.css_values import SCREEN_WIDTH, pixels, words
from mailfilter.message.turbohtml_adapter import ParsedDeclaration, parse_declarations, parse_rules

MAX_RULE_DEPTH: Final = 8
MAX_VALUE_CHARS: Final = 300
# It stands for any size or margin that hides nothing, and so can only undo one that does. Those are
# everywhere, and as one value they let more elements be worked out as one.
HARMLESS: Final = "(harmless)"

_SIZES: Final = ("height", "max-height", "width", "max-width")
_MARGINS: Final = ("margin", "margin-left", "margin-top")
_PROPERTIES: Final = frozenset(
    "color -webkit-text-fill-color background background-color background-image font font-size"
    " display visibility content-visibility opacity filter overflow overflow-x overflow-y position"
    " left top right text-indent text-shadow clip clip-path transform scale zoom min-height"
    " min-width".split()
).union(_SIZES, _MARGINS)
_IS_HARMLESS: Final = {
    **dict.fromkeys(_SIZES, re.compile(r"[1-9]\d|[5-9]px|[a-z-]++\Z").match),
    **dict.fromkeys(_MARGINS, re.compile("[^-]*+").fullmatch),
}
# The library reads on where browsers end a string at a line break, and it looks for brackets and
# comments inside an unquoted url(). Such strings and addresses are replaced first, as are comments.
_STRETCH: Final = re.compile(
    r"""(?P<sound>(?: [^"'(\\/]++ | /(?!\*) | \\.? | (?<!(?<![\w-])(?i:url))\( | \((?=\s*+["')])
          | "(?:[^"\\\n]++|\\.)*+(?:"|\Z) | '(?:[^'\\\n]++|\\.)*+(?:'|\Z) )++)
      | (?P<comment_before_name> (?<=[.:]) (?:/\*(?>.*?\*/))++ (?!\d) )
      | /\*.*?(?:\*/|\Z) (?P<comment_in_compound>(?=[.\#:\[]))?
      | (?P<address> \((?:[^"'()\\]++|\\.)*+(?:\)|\Z) )
      | (?P<broken> ["'](?:[^\\\n]++|\\.)*+ | \((?:[^)\\]++|\\.)*+\)? )""",
    re.S | re.X,
)
_STAND_INS: Final = {
    None: " ",
    "comment_before_name": "",
    "comment_in_compound": "",
    "address": "(picture)",
    "broken": "?",
}
_HTML_COMMENT_MARKS: Final = re.compile(r"\A(?:\s*+(?:<!--|-->))++")
# The library skips at-rules. So one that applies is rewritten from `@media screen{RULES}` to
# `\0{rules:{}RULES}`, which the library hands back as a rule whose one value holds the inner rules.
_AT_RULE: Final = re.compile(r"@((?i:media|supports|layer|[a-z]*+\\)[^{};@\[\]]*+)\{")
_GROUP: Final = re.compile(r"(media|supports|layer)(?![\w-])\s*+(.*)", re.S)
_GROUP_SELECTOR: Final = "\0"
# What may follow a block in place of a rule. The library needs a semicolon before a declaration,
# and would end a group's value at any other.
_PHRASE: Final = r"""(?:[^;{}"']++|"[^"{}]*+"|'[^'{}]*+')*+"""
_AFTER_BLOCK: Final = re.compile(
    rf"""\}} (?! [^;{{}}]*+\{{ | \s*+\}} ) (?:\s*+@{_PHRASE};)*+
    (?: (?P<declaration> (?= [\s;]*+ [\w-]++ \s*+ : {_PHRASE} [;}}] ))
      | (?P<stray> (?:{_PHRASE};)++ )? (?= {_PHRASE}\{{ ) )""",
    re.X,
)
_MENDED_ENDS: Final = {None: "}", "declaration": "};", "stray": "}@skipped "}
# A variable's value goes on after a block, so no semicolon may be put there.
_BLOCK_IN_VARIABLE: Final = re.compile(r"[;{}]\s*+--[^;{}]*+\{")
# Spam draws pictures with thousands of stops, and all that matters is that it is a picture.
_DRAWING: Final = re.compile(r"gradient\([#\w\s,.%]{200,}+\)")
_MEDIA_FEATURE: Final = re.compile(r"\(\s*+([\w-]++)\s*+(:|[<>]=?)?([^()]*+)\)")


class Declaration(Struct, frozen=True, cache_hash=True, gc=False):
    name: str
    value: str
    is_important: bool = False


# Its selectors and its declarations.
Rule: TypeAlias = tuple[str, tuple[Declaration, ...]]


def read_style(style: str) -> tuple[Declaration, ...]:
    """Of an element's `style` attribute."""
    return _relevant(parse_declarations(_mended(style)))


def read_sheet(sheet: str) -> Iterator[Rule]:
    """The rules that hold on a desktop's screen."""
    sheet = _AT_RULE.sub(_opened, _HTML_COMMENT_MARKS.sub("", _mended(sheet)))
    if "--" not in sheet or not _BLOCK_IN_VARIABLE.search(sheet):
        sheet = _AFTER_BLOCK.sub(lambda end: _MENDED_ENDS[end.lastgroup], sheet)
    return _rules(sheet, MAX_RULE_DEPTH)


def worth_matching(rules: list[Rule]) -> list[Rule]:
    """Without those that are all `HARMLESS`, where no other rule leaves them anything to undo."""
    names = {one.name for _, block in rules for one in block if one.value != HARMLESS}
    if not names.isdisjoint(_MARGINS):
        names.update(_MARGINS)
    # An important one may also undo the element's own style.
    return [rule for rule in rules if any(one.name in names or one.is_important for one in rule[1])]


def holds_on_screen(media: str) -> bool:
    queries = [query.strip()[:MAX_VALUE_CHARS] for query in media.lower().split(",")]
    return queries == [""] or any(map(_query_holds, filter(None, queries)))


def _mended(css: str) -> str:
    if "\n" not in css and "l(" not in css and "L(" not in css and "/*" not in css:
        return css
    return _STRETCH.sub(lambda found: found["sound"] or _STAND_INS[found.lastgroup], css)


def _opened(at_rule: re.Match[str]) -> str:
    group = _GROUP.match(_plain(at_rule[1]) if "\\" in at_rule[1] else at_rule[1].lower())
    applies = group and (
        holds_on_screen(group[2]) if group[1] == "media" else not group[2].startswith("not")
    )
    return _GROUP_SELECTOR + "{rules:{}" if applies else at_rule[0]


def _rules(sheet: str, levels: int) -> Iterator[Rule]:
    for selectors, block in parse_rules(sheet):
        if "--" in selectors and levels == MAX_RULE_DEPTH:
            selectors = _HTML_COMMENT_MARKS.sub("", selectors).strip()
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
    declarations = []
    for parsed in block:
        if (name := parsed[0]) in _PROPERTIES:
            value = parsed[1]
            value = (
                HARMLESS if name in _IS_HARMLESS and _IS_HARMLESS[name](value) else _plain(value)
            )
            declarations.append(Declaration(name, value, parsed[2]))
        elif "--" in name and name.startswith("--"):
            declarations.append(
                Declaration(name[:MAX_VALUE_CHARS].lower(), _plain(parsed[1]), parsed[2])
            )
    return tuple(declarations)


def _plain(value: str) -> str:
    """In lower case, of bounded length, and without escapes."""
    value = value.lower()
    if len(value) > MAX_VALUE_CHARS:
        value = _DRAWING.sub("gradient(white,black)", value)[:MAX_VALUE_CHARS]
    return " ".join(words(value)).lower() if "\\" in value else value
