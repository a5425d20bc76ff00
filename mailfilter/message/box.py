"""The rarer CSS properties, which move, clip, shrink or fade an element as a whole."""

import re
from typing import Final

from mailfilter.message.css import HARMLESS
from mailfilter.message.css_values import SCREEN_WIDTH, pixels, words

# Small print is 8 pixels or more. At 4, letters are specks.
MAX_UNREADABLE_PIXELS: Final = 4.0
OFF_SCREEN_PIXELS: Final = 500

_FUNCTION: Final = re.compile(r"(\w+)\(([^()]*)\)")
_SHIFTS: Final = ("text-indent", "margin-left", "margin-top")


class Box(dict[str, str]):
    """The value that holds for each such property of one element."""

    def declare(self, name: str, value: str) -> None:
        """Each declaration overrides those before it."""
        if value == HARMLESS:
            for undone in ("margin-top", "margin-left") if name == "margin" else (name,):
                self.pop(undone, None)
        elif name != "margin":
            self[name] = value
        elif sides := words(value):
            # Top, right, bottom and left, where a missing side is like the one across from it.
            # Only the top and the left move the element itself.
            self["margin-top"] = sides[0]
            self["margin-left"] = sides[3] if len(sides) > 3 else sides[:2][-1]

    def opacity(self) -> float:
        opacity = 1.0
        for name, numbers in self._functions("filter", own="opacity"):
            if name == "opacity":
                opacity *= min(1.0, max(0.0, numbers[0]))
        return opacity

    def scale(self) -> float:
        scale = self._pixels("zoom", whole=1) or 1.0
        for name, numbers in self._functions("transform", own="scale"):
            if name.startswith("scale"):
                scale *= min(map(abs, numbers))
        return scale

    def is_out_of_sight(self) -> bool:
        is_hidden = self.get("content-visibility") == "hidden"
        return is_hidden or self._is_off_screen() or self._is_clipped()

    def is_shut(self) -> bool:
        """Too low or too narrow for a letter, and what sticks out is not shown."""
        overflows = map(self.get, ("overflow", "overflow-x", "overflow-y"))
        if {"hidden", "clip", "auto", "scroll"}.isdisjoint(overflows):
            return False
        return any(
            max(size, self._pixels(f"min-{side}") or 0) <= MAX_UNREADABLE_PIXELS
            for side in ("height", "width")
            for size in map(self._pixels, (side, f"max-{side}"))
            if size is not None
        )

    def _is_off_screen(self) -> bool:
        if self.keys().isdisjoint(("transform", "position", *_SHIFTS)):
            return False
        names = [*_SHIFTS]
        shifts = [
            shift
            for name, numbers in self._functions("transform")
            if name.startswith("translate")
            for shift in numbers
        ]
        if self.get("position") in ("absolute", "fixed", "relative"):
            names += ["left", "top"]
            # To the right, it has the width of a large screen to cross first.
            shifts += [-(self._pixels("left") or 0) / 4, -abs(self._pixels("right") or 0) / 4]
        shifts += [pixels(word) or 0 for n in names if n in self for word in words(self[n])]
        return min(shifts, default=0) <= -OFF_SCREEN_PIXELS

    def _is_clipped(self) -> bool:
        for name, numbers in self._functions("clip") + self._functions("clip-path"):
            if name == "rect" and len(numbers) == 4:
                top, right, bottom, left = numbers
                return min(bottom - top, right - left) <= MAX_UNREADABLE_PIXELS
            if name in ("circle", "polygon"):
                return not any(numbers)
            if name == "inset" and "%" in self.get("clip-path", ""):
                return numbers[0] >= 0.5
        return False

    def _pixels(self, name: str, whole: float = SCREEN_WIDTH) -> float | None:
        return pixels(self[name], whole=whole) if name in self else None

    def _functions(self, name: str, own: str = "") -> list[tuple[str, list[float]]]:
        """The functions in a property that have numbers, with those numbers, where 100% is 1.

        `own` is a function that is a property of its own too, like `opacity`.
        """
        if name not in self and own not in self:
            return []
        calls = _FUNCTION.findall(f"{own}({self.get(own, '')}) {self.get(name, '')}")
        return [
            (function, numbers)
            for function, inside in calls
            if (numbers := [n for w in words(inside) if (n := pixels(w, whole=1)) is not None])
        ]
