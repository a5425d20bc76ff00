"""Whether text can be read, from what its element inherits and declares. In doubt, it can."""

import re
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from mailfilter.message.css import MAX_VALUE_CHARS, Declaration
from mailfilter.message.css_values import USUAL_FONT_SIZE, Colour, colour, pixels, words

# Small print is 8 pixels or more. At 4, letters are specks.
MAX_UNREADABLE_PIXELS: Final = 4.0
# By WCAG's ratio, #ddd on white is 1.36, and the palest usual footer, #ccc, is 1.61.
MIN_CONTRAST: Final = 1.5
# Red on green is as bright as its ground and still plain to see.
MIN_COLOUR_DISTANCE: Final = 0.19
OFF_SCREEN_PIXELS: Final = 500
MAX_VARIABLES: Final = 30
# The latest, which are the strongest. It bounds the work and the cache.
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
_FUNCTION: Final = re.compile(r"(\w+)\(([^()]*)\)")
_SHIFTS: Final = ("text-indent", "margin", "margin-left", "margin-top")
_IMPORTANCE: Final = attrgetter("is_important")


class Look(Struct, frozen=True, cache_hash=True, gc=False):
    ink: Colour = Colour(0, 0, 0)
    ground: Colour | None = Colour(1, 1, 1)
    """None over a picture, against which any colour may show."""
    font_size: float = USUAL_FONT_SIZE
    scale: float = 1.0
    opacity: float = 1.0
    has_outline: bool = False
    is_invisible: bool = False
    """Unlike being gone, an inner element can undo this."""
    is_gone: bool = False
    variables: tuple[tuple[str, str], ...] = ()


class Rendering(Struct, frozen=True, gc=False):
    look: Look
    is_readable: bool
    parts_words: bool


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
    box: dict[str, str] = {}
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
        elif name != "display" or _DISPLAY.fullmatch(value):
            box[name] = value
    if (display := box.pop("display", None)) is not None:
        is_block = "-" in display or not display.startswith(("inline", "none", "contents"))
    is_box = is_block or box.get("position") == "absolute"
    paint = ink if fill == "currentcolor" else colour(fill)
    ground = _over(paint, parent.ground) if paint else parent.ground
    look = replace(
        parent,
        ink=ink,
        ground=None if has_picture else ground,
        font_size=size,
        is_gone=parent.is_gone or display == "none",
        variables=variables[-MAX_VARIABLES:],
    )
    if box:
        look = _in_box(look, box, is_box)
    return Rendering(look, _is_readable(look), is_box and not look.is_gone)


def _in_box(look: Look, box: Mapping[str, str], is_box: bool) -> Look:
    """With the rarer properties, which move, clip or fade an element."""
    visibility, shadow = box.get("visibility"), box.get("text-shadow")
    return replace(
        look,
        scale=look.scale * _scale(box),
        opacity=look.opacity * _opacity(box),
        has_outline=look.has_outline if shadow is None else _casts_shadow(shadow, look.ink),
        is_invisible=visibility in ("hidden", "collapse")
        or (look.is_invisible and visibility != "visible"),
        is_gone=look.is_gone
        or box.get("content-visibility") == "hidden"
        or _is_off_screen(box)
        or _is_clipped(box)
        or (is_box and _is_shut(box)),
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


def _functions(value: str) -> list[tuple[str, list[float]]]:
    """Each with its numeric arguments, where 100% is 1."""
    return [
        (name, [size for word in words(inside) if (size := pixels(word, whole=1)) is not None])
        for name, inside in _FUNCTION.findall(value)
    ]


def _opacity(box: Mapping[str, str]) -> float:
    opacity = 1.0
    if "opacity" not in box and "filter" not in box:
        return opacity
    for name, numbers in _functions(f"opacity({box.get('opacity', '')}) {box.get('filter', '')}"):
        if name == "opacity" and numbers:
            opacity *= min(1.0, max(0.0, numbers[0]))
    return opacity


def _scale(box: Mapping[str, str]) -> float:
    if box.keys().isdisjoint(("zoom", "scale", "transform")):
        return 1.0
    scale = pixels(box.get("zoom", ""), whole=1) or 1.0
    for name, numbers in _functions(f"scale({box.get('scale', '')}) {box.get('transform', '')}"):
        if name.startswith("scale") and numbers:
            scale *= min(map(abs, numbers))
    return scale


def _is_shut(box: Mapping[str, str]) -> bool:
    overflows = {box.get(name) for name in ("overflow", "overflow-x", "overflow-y")}
    if not overflows & {"hidden", "clip", "auto", "scroll"}:
        return False
    sides = (pixels(box.get(name, "")) for name in ("height", "max-height", "width", "max-width"))
    return any(side is not None and side <= MAX_UNREADABLE_PIXELS for side in sides)


def _is_off_screen(box: Mapping[str, str]) -> bool:
    if box.keys().isdisjoint(("transform", "position", *_SHIFTS)):
        return False
    names = [*_SHIFTS]
    shifts = [
        shift
        for name, numbers in _functions(box.get("transform", ""))
        if name.startswith("translate")
        for shift in numbers
    ]
    if box.get("position") in ("absolute", "fixed", "relative"):
        names += ["left", "top"]
        # Far to the right is out of sight as well.
        shifts += [-(pixels(box.get(name, "")) or 0) / 4 for name in ("left", "right")]
        shifts.append((pixels(box.get("right", "")) or 0) / 4)
    shifts += [pixels(word) or 0 for name in names if name in box for word in words(box[name])]
    return min(shifts, default=0) <= -OFF_SCREEN_PIXELS


def _is_clipped(box: Mapping[str, str]) -> bool:
    if "clip" not in box and "clip-path" not in box:
        return False
    for name, numbers in _functions(f"{box.get('clip', '')} {box.get('clip-path', '')}"):
        if name == "rect" and len(numbers) == 4:
            top, right, bottom, left = numbers
            return min(bottom - top, right - left) <= MAX_UNREADABLE_PIXELS
        if name in ("circle", "polygon") and numbers:
            return not any(numbers)
        if name == "inset" and numbers and "%" in box.get("clip-path", ""):
            return numbers[0] >= 0.5
    return False


def _over(paint: Colour, ground: Colour | None) -> Colour | None:
    if paint.alpha == 1:
        return paint
    if ground is None:
        return None
    mix = zip(paint[:3], ground[:3], strict=True)
    return Colour(*(top * paint.alpha + bottom * (1 - paint.alpha) for top, bottom in mix))


def _is_readable(look: Look) -> bool:
    if look.is_gone or look.is_invisible or look.font_size * look.scale <= MAX_UNREADABLE_PIXELS:
        return False
    if look.has_outline or look.ground is None:
        # Lettering may be cut out of a picture, so even transparent ink may show.
        return look.opacity >= 0.1
    return _stands_out(look.ink, look.opacity, look.ground)


def _stands_out(ink: Colour, opacity: float, ground: Colour) -> bool:
    alpha = ink.alpha * opacity
    distance = (
        0.3 * abs(ink.red - ground.red)
        + 0.59 * abs(ink.green - ground.green)
        + 0.11 * abs(ink.blue - ground.blue)
    )
    if distance * alpha >= MIN_COLOUR_DISTANCE:
        return True
    seen = _over(ink._replace(alpha=alpha), ground) or ink
    darker, lighter = sorted((_luminance(seen), _luminance(ground)))
    return (lighter + 0.05) / (darker + 0.05) >= MIN_CONTRAST


@lru_cache(maxsize=1024)
def _luminance(shade: Colour) -> float:
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in shade[:3])
    return sum(w * c for w, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))
