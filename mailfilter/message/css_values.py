"""CSS lengths and colours as numbers. What is not understood gives None."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeAlias

import tinycss2
from tinycss2 import color4

Token: TypeAlias = Any

SCREEN_WIDTH: Final = 1000.0
USUAL_FONT_SIZE: Final = 16.0

_PIXELS: Final = {
    "px": 1,
    "pt": 4 / 3,
    "pc": 16,
    "in": 96,
    "cm": 37.8,
    "mm": 3.78,
    "q": 0.945,
    **dict.fromkeys(("vw", "vh", "vi", "vb", "vmin", "vmax", "dvw", "dvh"), SCREEN_WIDTH / 100),
    "rem": USUAL_FONT_SIZE,
    "rlh": USUAL_FONT_SIZE,
    "rex": 8,
    "rch": 8,
}
_EMS: Final = {"em": 1, "ex": 0.5, "ch": 0.5, "cap": 0.7, "ic": 1, "lh": 1.2}
_SYSTEM_COLOURS: Final = {
    **dict.fromkeys(("canvas", "window", "field"), "white"),
    **dict.fromkeys(("canvastext", "windowtext", "fieldtext", "initial"), "black"),
}
_HEX: Final = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})")
_NOT_HEX: Final = re.compile(r"[^0-9a-f]")


class Colour(NamedTuple):
    """Each from 0 to 1."""

    red: float
    green: float
    blue: float
    alpha: float = 1.0


@lru_cache(maxsize=1024)
def words(value: str) -> tuple[str, ...]:
    """The parts of a value, with each function whole."""
    return tuple(token.serialize() for token in _tokens(value))


@lru_cache(maxsize=1024)
def pixels(value: str, em: float = USUAL_FONT_SIZE, whole: float = SCREEN_WIDTH) -> float | None:
    """`whole` is what 100% stands for."""
    size = _sum(_tokens(value), em, whole)
    return size if math.isfinite(size) else None


@lru_cache(maxsize=1024)
def colour(value: str) -> Colour | None:
    value = _SYSTEM_COLOURS.get(value, value)
    # Mail often leaves out the #, which the library would refuse.
    if found := _HEX.fullmatch(value):
        digits = found[1] if len(found[1]) == 6 else "".join([2 * digit for digit in found[1]])
        return Colour(*[channel / 255 for channel in bytes.fromhex(digits)])
    tokens = _tokens(value)
    try:
        parsed = color4.parse_color(tokens[0]) if len(tokens) == 1 else None
        if not isinstance(parsed, color4.Color):
            return None
        if parsed.space.endswith(("lab", "lch")):
            # The library cannot convert these. Lightness is enough to judge contrast by.
            lightness = (parsed.coordinates[0] or 0) / (1 if "ok" in parsed.space else 100)
            channels = [lightness] * 3
        else:
            in_rgb = parsed.to("srgb") if parsed.space in ("hsl", "hwb") else parsed
            channels = [channel or 0 for channel in in_rgb.coordinates]
        return Colour._make([min(1.0, max(0.0, channel)) for channel in [*channels, parsed.alpha]])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None  # The library raises all of these on functions with the wrong arguments.


def attribute_colour(value: str) -> str:
    """An HTML colour attribute as CSS. By the HTML standard, any text is some colour."""
    value = value.strip().lower()[:128]
    if not value or colour(value):
        return value
    digits = _NOT_HEX.sub("0", value.removeprefix("#"))
    third = math.ceil(len(digits) / 3) or 1
    digits = digits.ljust(3 * third, "0")
    return "#" + "".join(digits[n * third : (n + 1) * third][:2].rjust(2, "0") for n in range(3))


@lru_cache(maxsize=256)
def _tokens(value: str) -> Sequence[Token]:
    # Brackets are what nests, and the library writes them out by recursion.
    if sum(map(value.count, "([{")) > 30:
        return []
    return [t for t in tinycss2.parse_component_value_list(value, True) if t.type != "whitespace"]


def _sum(tokens: Sequence[Token], em: float, whole: float) -> float:
    """Of terms and operators in turn, as in calc(). Not a number if it is anything else."""
    if len(tokens) % 2 == 0:
        return math.nan
    terms = [_term(tokens[0], em, whole)]
    for operator, token in zip(tokens[1::2], tokens[2::2], strict=True):
        term = _term(token, em, whole)
        if operator == "*":
            terms[-1] *= term
        elif operator == "/":
            terms[-1] /= term or math.nan
        else:
            terms.append(term if operator == "+" else -term if operator == "-" else math.nan)
    return sum(terms)


def _term(token: Token, em: float, whole: float) -> float:
    if token.type == "number":
        return float(token.value)
    if token.type == "percentage":
        return float(token.value) * whole / 100
    if token.type == "dimension":
        unit = token.lower_unit
        return float(token.value) * (_PIXELS.get(unit) or _EMS.get(unit, math.nan) * em)
    if token.type not in ("function", "() block"):
        return math.nan
    arguments: list[list[Token]] = [[]]
    for inner in token.arguments if token.type == "function" else token.content:
        if inner == ",":
            arguments.append([])
        elif inner.type != "whitespace":
            arguments[-1].append(inner)
    sizes = sorted(_sum(argument, em, whole) for argument in arguments)
    choices = {"calc": 0, "min": 0, "max": -1, "clamp": len(sizes) // 2}
    name = token.lower_name if token.type == "function" else "calc"
    return sizes[choices[name]] if name in choices else math.nan
