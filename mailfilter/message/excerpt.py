"""As much of a text as is kept."""

import re
from typing import Final

MAX_TEXT_CHARS: Final = 16_000
START_CHARS: Final = 4000
END_CHARS: Final = 3000
STRETCHES: Final = 9

# One or two of these join letters. A run of them is blank space.
_INVISIBLE_RUN: Final = re.compile(
    "[\xad\u034f\u200b-\u200f\u2060-\u2064\u2800\u3164\ufeff]"
    "[\xad\u034f\u200b-\u200f\u2060-\u2064\u2800\u3164\ufeff\\s]{3,}+"
)


def collapsed(text: str) -> str:
    """With one space for each stretch of blank space."""
    if not text.isascii():
        text = _INVISIBLE_RUN.sub(lambda run: " " * (run[0].split() != [run[0]]), text)
    return " ".join(text.split())


def excerpt(text: str) -> str:
    """All of it, or else its start, its end and evenly spaced stretches between."""
    if len(text) <= MAX_TEXT_CHARS:
        return text
    length = (MAX_TEXT_CHARS - START_CHARS - END_CHARS - 1) // STRETCHES - 1
    step = (len(text) - START_CHARS - END_CHARS) // STRETCHES
    starts = (START_CHARS + step * number + (step - length) // 2 for number in range(STRETCHES))
    stretches = (text[start : start + length].strip() for start in starts)
    return " ".join([text[:START_CHARS].rstrip(), *stretches, text[-END_CHARS:].lstrip()])
