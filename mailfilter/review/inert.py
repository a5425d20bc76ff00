"""Text from mail, changed so that no mail client makes a link of it. Pure.

Clients find URLs, bare domains, addresses and telephone numbers in plain text and in HTML alike.
"""

import re
from typing import Final

from mailfilter.text import printable

PLAIN_ADDRESS: Final = re.compile(r"[\w+-]+(?:\.[\w+-]+)*@[\w-]+(?:\.[\w-]+)*", re.ASCII)

_DOT: Final = re.compile(
    r"(?P<decimal>(?<![\w.])\d+\.\d+(?!\w|\.\w))"
    r"|(?<=\S)[.\u2024\ufe52](?=\w)"
    # These end sentences in Chinese and Japanese, but also part the labels of a domain.
    r"|(?<=\S)[\u3002\uff0e\uff61](?=[A-Za-z])"
)
_AT: Final = re.compile(r"(?<=\S)[@\uff20\ufe6b](?=\S)")
_SCHEME: Final = re.compile(r"(?<=[A-Za-z]):(?=\S)")
# `//host` and `\\host` need no scheme.
_SLASHES: Final = re.compile(r"([/\\])(?=[/\\])")
_NUMBER: Final = re.compile(r"(?<!\w)\+?\d(?:[ ().\xb7/-]{0,2}\d){6,}")
_WORD_JOINER: Final = "\u2060"
_DIGITS_TO_DIAL: Final = 10


def inert(text: str) -> str:
    text = _DOT.sub(lambda found: found["decimal"] or "·", printable(text))
    text = _SLASHES.sub(r"\1 ", _SCHEME.sub(": ", _AT.sub(" at ", text)))
    return _NUMBER.sub(_undialled, text)


def inert_unless_plain(address: str) -> str:
    """A sender's address is shown as it is, so that it can be searched for and copied."""
    is_plain = PLAIN_ADDRESS.fullmatch(address) and not address.startswith(("www.", "ftp."))
    return address if is_plain else inert(address)


def _undialled(found: re.Match[str]) -> str:
    number = found[0]
    is_a_code = number.isdigit() and len(number) < _DIGITS_TO_DIAL
    return number if is_a_code else _WORD_JOINER.join(number)
