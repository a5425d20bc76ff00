"""As much of a text as is kept."""

import re
from typing import Final

START_CHARS: Final = 4000
END_CHARS: Final = 3000
MAX_TEXT_CHARS: Final = START_CHARS + 1 + END_CHARS

# All that `str.isspace` knows, besides the space itself.
_BLANKS: Final = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_SPACES: Final = re.compile("   *+")  # A longer fixed start is found sooner.
# A few characters of no width join or part letters. A run of them is padding.
_NO_WIDTH: Final = "\xad\u034f\u200b-\u200f\u2060-\u2064\u2800\u3164\ufeff"
_PADDING: Final = re.compile(f"[{_NO_WIDTH}][{_NO_WIDTH} ]{{3,}}+")


def collapsed(text: str) -> str:
    """With one space for each stretch of blank space, and none at the ends."""
    # On a long text this is quicker than `split`, which makes a string of each word.
    for blank in _BLANKS:
        text = text.replace(blank, " ")
    if not text.isascii():
        text = _PADDING.sub(lambda run: " " if " " in run[0] else "", text)
    return _SPACES.sub(" ", text).strip()


def excerpt(text: str) -> str:
    """All of it, or else its start and its end."""
    if len(text) <= MAX_TEXT_CHARS:
        return text
    return f"{text[:START_CHARS].rstrip()} {text[-END_CHARS:].lstrip()}"
