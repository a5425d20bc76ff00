"""Whether text can be read, from what its element inherits and declares. In doubt, it can."""

import re
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from mailfilter.message.box import MAX_UNREADABLE_PIXELS, Box
from mailfilter.message.contrast import painted_over, stands_out
from mailfilter.message.css import MAX_VALUE_CHARS, Declaration
from mailfilter.message.css_values import USUAL_FONT_SIZE, Colour, colour, pixels, words

MAX_VARIABLES: Final = 30
# Of more for one element, only the strongest count. That bounds the work and the cache.
MAX_DECLARATIONS: Final = 40

_FONT_SIZES: Final = {
    "xx-small": "9px",
    "x-small": "10px",
    "small": "13px",
    "medium": "16px",
    "large": "18px",
    "x-large": "24px",
    "xx-large": "32px",
    "xxx-large": "48px",
    "initial": "16px",
    "smaller": "0.83em",
    "larger": "1.2em",
    "inherit": "1em",
    "unset": "1em",
}
_DISPLAY: Final = re.compile(
    r"none|contents|initial|inherit|unset|revert|list-item"
    r"|(?:-\w+-)?(?:inline|block|flex|grid|table|flow|box|ruby)[a-z -]*"
)
_VARIABLE: Final = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,((?:[^()]|\([^()]*\))*))?\)")
_IMPORTANCE: Final = attrgetter("is_important")


class Look(Struct, frozen=True, cache_hash=True, gc=False):
    """What an element hands down to those inside it."""

    ink: Colour = Colour(0, 0, 0)
    """The colour of its text."""
    ground: Colour | None = Colour(1, 1, 1)
    """The colour behind its text, or None for a picture, against which any colour may show."""
    font_size: float = USUAL_FONT_SIZE
    scale: float = 1.0
    opacity: float = 1.0
    has_outline: bool = False
    is_invisible: bool = False
    """By `visibility`, which an inner element can undo."""
    is_gone: bool = False
    """Not displayed, clipped away or off the screen, and so is everything inside it."""
    variables: tuple[tuple[str, str], ...] = ()


class Rendering(Struct, frozen=True, gc=False):
    look: Look
    is_readable: bool
    parts_words: bool
    """It is a block, so the texts before and after its start are not one word."""


def render(parent: Look, is_block: bool, declarations: tuple[Declaration, ...]) -> Rendering:
    """`declarations` are in the cascade's order, weakest first."""
    if len(declarations) > MAX_DECLARATIONS:
        # Repeating one property must not push out another.
        last = {item.name: item for item in sorted(declarations, key=_IMPORTANCE)}
        variables_first = sorted(last.values(), key=lambda item: not item.name.startswith("--"))
        declarations = tuple(variables_first[-MAX_DECLARATIONS:])
    return _render(parent, is_block, declarations)


@lru_cache(maxsize=2048)
def _render(parent: Look, is_block: bool, declarations: tuple[Declaration, ...]) -> Rendering:
    in_order = sorted(declarations, key=_IMPORTANCE)
    variables = parent.variables
    if own := [(item.name, item.value) for item in in_order if item.name[:2] == "--"]:
        variables = tuple(dict([*variables, *own]).items())
    ink, size, fill, has_picture = parent.ink, parent.font_size, "", False
    display, box = "", Box()
    for item in in_order:
        name, value = item.name, item.value
        if "var(" in value:
            value = _substitute(value, dict(variables))
        if name in ("color", "-webkit-text-fill-color"):
            ink = parent.ink if value in ("inherit", "unset") else colour(value) or ink
        elif name in ("font", "font-size"):
            size = _font_size(value, parent.font_size, size)
        elif name == "background-color":
            fill = value if _is_fill(value) else fill
        elif name in ("background", "background-image"):
            new_fill, has_picture = _background(value)
            fill = new_fill or ("" if name == "background" and value == "none" else fill)
        elif name == "display":
            display = value if _DISPLAY.fullmatch(value) else display
        else:
            box.declare(name, value)
    if display:
        is_block = "-" in display or not display.startswith(("inline", "none", "contents"))
    is_box = is_block or box.get("position") == "absolute"
    paint = fill and (ink if fill == "currentcolor" else colour(fill))
    ground = painted_over(paint, parent.ground) if paint else parent.ground
    look = replace(
        parent,
        ink=ink,
        ground=None if has_picture else ground,
        font_size=size,
        is_gone=parent.is_gone or display == "none",
        variables=variables[-MAX_VARIABLES:],
    )
    if box and not look.is_gone:
        look = _in_box(look, box, is_box)
    return Rendering(look, _is_readable(look), is_box and not look.is_gone)


def _in_box(look: Look, box: Box, has_size: bool) -> Look:
    """Without `has_size` the element is inline, and a width or a height does nothing to it."""
    visibility, shadow = box.get("visibility"), box.get("text-shadow")
    return replace(
        look,
        scale=look.scale * box.scale(),
        opacity=look.opacity * box.opacity(),
        has_outline=look.has_outline if shadow is None else _casts_shadow(shadow, look.ink),
        is_invisible=visibility in ("hidden", "collapse")
        or (look.is_invisible and visibility != "visible"),
        is_gone=box.is_out_of_sight() or (has_size and box.is_shut()),
    )


def _substitute(value: str, variables: Mapping[str, str]) -> str:
    for _ in range(3):
        if "var(" not in value:
            break
        value = _VARIABLE.sub(lambda found: variables.get(found[1], found[2] or ""), value)
        value = value.strip()[:MAX_VALUE_CHARS]
    return value


@lru_cache(maxsize=1024)
def _font_size(value: str, inherited: float, otherwise: float) -> float:
    """Of `font-size`, or of `font`, where the size comes after the weight."""
    for word in words(value):
        size = pixels(_FONT_SIZES.get(word, word), inherited, inherited)
        if size is not None and size >= 0 and not (word.isdigit() and size >= 100):
            return size
    return otherwise


@lru_cache(maxsize=1024)
def _background(value: str) -> tuple[str, bool]:
    """The colour that it names, and whether a picture lies over that."""
    fill, has_picture = "", False
    for word in words(value):
        if "gradient(" in word:
            stops = [stop for stop in words(word.partition("(")[2][:-1]) if colour(stop)]
            is_flat = len(set(map(colour, stops))) == 1
            fill, has_picture = stops[0] if is_flat else fill, has_picture or not is_flat
        elif word.startswith(("url(", "image-set(")):
            has_picture = has_picture or bool(word.partition("(")[2].strip("\"') "))
        elif _is_fill(word):
            fill = word
    return fill, has_picture


def _is_fill(word: str) -> bool:
    return word == "currentcolor" or (word != "initial" and colour(word) is not None)


def _casts_shadow(value: str, ink: Colour) -> bool:
    return any(shade and shade.alpha and shade != ink for shade in map(colour, words(value)))


def _is_readable(look: Look) -> bool:
    if look.is_gone or look.is_invisible or look.font_size * look.scale <= MAX_UNREADABLE_PIXELS:
        return False
    if look.has_outline or look.ground is None:
        # Lettering may be cut out of a picture, so even transparent ink may show.
        return look.opacity >= 0.1
    return stands_out(look.ink, look.opacity, look.ground)
