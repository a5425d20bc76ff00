"""Style sheets and style attributes, as far as they bear on whether text can be seen."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from functools import lru_cache
from inspect import unwrap
from typing import Any, Final, NamedTuple, TypeVar, cast

import tinycss2

from mailfilter.message.css_values import SCREEN_WIDTH, Token, pixels

Parsed = TypeVar("Parsed")

MAX_RULE_DEPTH: Final = 8
MAX_VALUE_CHARS: Final = 300
# Longer styles and sheets are not remembered, to bound the memory.
_CACHED_STYLE_CHARS: Final = 400
_CACHED_SHEET_CHARS: Final = 8000

_PROPERTIES: Final = (
    r"--[\w-]*|color|-webkit-text-fill-color|background(?:-color|-image)?|font(?:-size)?|display"
    r"|(?:content-)?visibility|opacity|filter|overflow(?:-[xy])?|position|left|top|right"
    r"|text-(?:indent|shadow)|clip(?:-path)?|transform|scale|zoom"
)
# These hide only with such values, and are everywhere with others.
_BOX_PROPERTIES: Final = r"(?:max-)?(?:height|width)|margin(?:-left|-top)?"
_RELEVANT: Final = re.compile(f"{_PROPERTIES}|{_BOX_PROPERTIES}")
# The library is slow, and most declarations are about something else. One that is this plain can
# be left out with no effect on how the rest is parsed.
_IRRELEVANT: Final = re.compile(
    rf"(?<=[;{{])\s*+(?:(?:max-)?(?:height|width)\s*+:\s*+(?:[1-9]\d|auto)|margin[a-z-]*+\s*+:(?![^;}}]*-)"
    rf"|(?!(?:{_PROPERTIES}|{_BOX_PROPERTIES})\s*+:)[a-z-]++\s*+:)"
    r"(?:[^;{}()\[\]\"'/\\]++|'[\w -]*+'|\"[\w -]*+\")*+(?:;|(?=\})|\Z)"
)
# So can a plain rule that cannot apply, which most of a newsletter's are.
_PLAIN: Final = (
    r"(?:[^{}()\[\]\"'/\\@]++|/(?!\*)|\([^{}()\[\]\"'\\*]*+\)"
    r"|'[\w -]*+'|\"[\w -]*+\"|\[[\w=^*-]*+\])*+"
)
_PLAIN_COMMENT: Final = re.compile(r"(?<=[;{}])(?:\s*+/\*[^*{};\"()\\]*+\*/)++")
_PLAIN_MEDIA: Final = re.compile(rf"@media([\w\s:(),.-]*+)\{{(?:{_PLAIN}\{{{_PLAIN}\}})*+\s*+\}}")
_PLAIN_RULE: Final = re.compile(
    rf"(?<=[{{}}])(\s*+@font-face\s*+|[\w\s.#,>+~*:-]*+)\{{({_PLAIN})\}}", re.A
)
_EMPTY_RULE: Final = re.compile(r"(?<=[{}])[\w\s.#,>+~*:-]*+\{\s*+\}")
_MAY_HOLD_SEMICOLON: Final = re.compile(r"[\"'\\{\[@]|/\*|\((?![^;()]*+\))")
# Spam draws pictures with thousands of stops, and all that matters is that it is a picture.
_DRAWING: Final = re.compile(r"gradient\([#\w\s,.%]{200,}+\)")
_LONG_NUMBER: Final = re.compile(r"([0-9]{100})[0-9]++")
_CLASS_OR_ID: Final = re.compile(r"[.#][\w-]+")
_MEDIA_FEATURE: Final = re.compile(r"\(\s*+([\w-]++)\s*+(:|[<>]=?)?([^()]*+)\)")
_COMBINATORS: Final = (">", "+", "~")


class Declaration(NamedTuple):
    name: str
    value: str
    is_important: bool = False


class Step(NamedTuple):
    combinator: str
    """How it stands to the step before: a space, >, + or ~."""
    compound: str


class Rule(NamedTuple):
    steps: tuple[Step, ...]
    specificity: tuple[int, int, int]
    declarations: tuple[Declaration, ...]


def read_style(style: str) -> tuple[Declaration, ...]:
    return _cached(_read_style, style)


def read_sheet(sheet: str, present: Set[str]) -> tuple[Rule, ...]:
    """The rules for a desktop's screen. `present` has the page's `.class` and `#id` names."""

    def if_it_may_apply(rule: re.Match[str]) -> str:
        needs = map(_CLASS_OR_ID.findall, rule[1].lower().split(","))
        return rule[0] if "@" not in rule[1] and any(present >= set(n) for n in needs) else ""

    sheet = _PLAIN_COMMENT.sub("", "{}" + sheet)
    sheet = _PLAIN_MEDIA.sub(lambda block: block[0] if holds_on_screen(block[1]) else "", sheet)
    sheet = _EMPTY_RULE.sub("", _IRRELEVANT.sub("", _PLAIN_RULE.sub(if_it_may_apply, sheet)))
    return _cached(_read_sheet, sheet, _CACHED_SHEET_CHARS)


def holds_on_screen(media: str) -> bool:
    return any(map(_query_holds, media.lower().split(",")))


def _cached(read: Callable[[str], Parsed], text: str, limit: int = _CACHED_STYLE_CHARS) -> Parsed:
    return read(text) if len(text) <= limit else cast(Parsed, unwrap(read)(text))


@lru_cache(maxsize=4096)
def _read_style(style: str) -> tuple[Declaration, ...]:
    style = _DRAWING.sub("gradient(white,black)", style.lower())
    rest = _IRRELEVANT.sub("", f";{style}").strip("; \t\n")
    # Single declarations recur far more than whole styles do.
    pieces = [rest] if _MAY_HOLD_SEMICOLON.search(rest) else filter(None, rest.split(";"))
    return tuple(found for piece in pieces for found in _cached(_read_piece, piece.strip()))


@lru_cache(maxsize=4096)
def _read_piece(style: str) -> tuple[Declaration, ...]:
    return _declarations(tinycss2.parse_blocks_contents(_tamed(style), skip_comments=True))


@lru_cache(maxsize=32)
def _read_sheet(sheet: str) -> tuple[Rule, ...]:
    nodes = tinycss2.parse_stylesheet(_tamed(sheet), skip_comments=True)
    return tuple(_rules(nodes, MAX_RULE_DEPTH))


def _tamed(css: str) -> str:
    """Python refuses to convert a number of thousands of digits."""
    return _LONG_NUMBER.sub(r"\1", css) if len(css) > _CACHED_STYLE_CHARS else css


def _rules(nodes: Sequence[Any], levels: int) -> Iterator[Rule]:
    for node in nodes:
        if node.type == "qualified-rule" and node.content:
            if declarations := _declarations(tinycss2.parse_blocks_contents(node.content)):
                yield from _selectors(node.prelude, declarations)
        elif node.type == "at-rule" and node.content and levels and _applies(node):
            yield from _rules(tinycss2.parse_rule_list(node.content), levels - 1)


def _applies(rule: Any) -> bool:
    condition = _text(rule.prelude)
    if rule.lower_at_keyword == "media":
        return holds_on_screen(condition)
    return rule.lower_at_keyword in ("supports", "layer") and not condition.startswith("not")


def _query_holds(query: str) -> bool:
    words = set(_MEDIA_FEATURE.sub(" ", query).split())
    holds = words <= {"not", "only", "and", "all", "screen"} and all(
        _feature_holds(*feature) for feature in _MEDIA_FEATURE.findall(query)
    )
    return holds != ("not" in words)


def _feature_holds(name: str, relation: str, value: str) -> bool:
    value = value.strip()
    if name.endswith(("width", "height")) and (size := pixels(value)) is not None:
        is_least = name.startswith("min-") or relation.startswith(">")
        return size <= SCREEN_WIDTH if is_least else size >= SCREEN_WIDTH
    return name == "color" or value in ("light", "landscape", "hover", "fine")


def _declarations(nodes: Sequence[Any]) -> tuple[Declaration, ...]:
    return tuple(
        Declaration(node.lower_name, _text(node.value).lower()[:MAX_VALUE_CHARS], node.important)
        for node in nodes
        if node.type == "declaration" and _RELEVANT.fullmatch(node.lower_name)
    )


def _selectors(prelude: Sequence[Token], declarations: tuple[Declaration, ...]) -> Iterator[Rule]:
    selectors: list[list[Token]] = [[]]
    for token in prelude:
        if token == ",":
            selectors.append([])
        else:
            selectors[-1].append(token)
    return (_rule(tokens, declarations) for tokens in selectors)


def _rule(tokens: Sequence[Token], declarations: tuple[Declaration, ...]) -> Rule:
    compounds: list[tuple[str, list[Token]]] = []
    ids = classes = types = 0
    combinator, previous = " ", ""
    for token in tokens:
        literal = token.value if token.type == "literal" else ""
        if token.type == "whitespace" or literal in _COMBINATORS:
            combinator = literal or combinator or " "
            continue
        if combinator:
            compounds.append((combinator, []))
        compounds[-1][1].append(token)
        ids += token.type == "hash"
        classes += literal in (".", ":") or token.type == "[] block"
        types += token.type == "ident" and not previous
        combinator, previous = "", literal
    steps = tuple(Step(combinator, _text(compound)) for combinator, compound in compounds)
    return Rule(steps, (ids, classes, types), declarations)


def _text(tokens: Sequence[Token]) -> str:
    try:
        return str(tinycss2.serialize(tokens)).strip()
    except RecursionError:
        return ""
