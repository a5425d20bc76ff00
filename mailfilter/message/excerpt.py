"""As much of a text as is kept."""

import re
from typing import Final

START_CHARS: Final = 4000
END_CHARS: Final = 3000
MAX_TEXT_CHARS: Final = START_CHARS + 1 + END_CHARS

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
    """All of it, or else its start and its end."""
    if len(text) <= MAX_TEXT_CHARS:
        return text
    return f"{text[:START_CHARS].rstrip()} {text[-END_CHARS:].lstrip()}"
