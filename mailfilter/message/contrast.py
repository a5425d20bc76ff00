"""Whether one colour can be seen on another."""

from functools import lru_cache
from typing import Final

from mailfilter.message.css_values import Colour

# By WCAG's ratio, #ddd on white is 1.36, and the palest usual footer, #ccc, is 1.61.
MIN_CONTRAST: Final = 1.5
# Red on green is as bright as its ground and still plain to see.
MIN_COLOUR_DISTANCE: Final = 0.19


def painted_over(paint: Colour, ground: Colour | None) -> Colour | None:
    """None stands for a picture, which shows through any paint that is not opaque."""
    if paint.alpha == 1:
        return paint
    if ground is None:
        return None
    mix = zip(paint[:3], ground[:3], strict=True)
    return Colour(*(top * paint.alpha + bottom * (1 - paint.alpha) for top, bottom in mix))


@lru_cache(maxsize=1024)
def stands_out(ink: Colour, opacity: float, ground: Colour) -> bool:
    alpha = ink.alpha * opacity
    distance = (
        0.3 * abs(ink.red - ground.red)
        + 0.59 * abs(ink.green - ground.green)
        + 0.11 * abs(ink.blue - ground.blue)
    )
    if distance * alpha >= MIN_COLOUR_DISTANCE:
        return True
    seen = painted_over(ink._replace(alpha=alpha), ground) or ink
    darker, lighter = sorted((_luminance(seen), _luminance(ground)))
    return (lighter + 0.05) / (darker + 0.05) >= MIN_CONTRAST


def _luminance(shade: Colour) -> float:
    """As WCAG 2 defines it."""
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in shade[:3])
    return sum(w * c for w, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))
