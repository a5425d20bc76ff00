"""Undo base64 and quoted-printable as mail programs do: whatever is there, and never an error."""

import binascii
import re
import string
from typing import Final

MAX_FOOTER_LINES: Final = 40

_CAPITALS: Final = string.ascii_uppercase.encode()
_SMALL_LETTERS: Final = string.ascii_lowercase.encode()
_STRAY: Final = bytes(set(range(256)) - set(_CAPITALS + _SMALL_LETTERS + b"0123456789+/="))
_PADDED_SOFT_BREAK: Final = re.compile(rb"=[ \t]++\n")


def from_quoted_printable(data: bytes) -> bytes:
    if b"= " in data or b"=\t" in data:
        data = _PADDED_SOFT_BREAK.sub(b"=\n", data)
    return binascii.a2b_qp(data)


def from_base64(data: bytes) -> bytes:
    """Stray characters are passed over (RFC 2045, 6.8), and padding may be anywhere or nowhere."""
    footer = _footer_start(data)
    runs = data[:footer].translate(None, _STRAY).split(b"=")
    # One character alone is less than a byte.
    whole = (run[:-1] if len(run) % 4 == 1 else run for run in runs if run)
    return b"".join([*(binascii.a2b_base64(run + b"==") for run in whole), data[footer:]])


def _footer_start(data: bytes) -> int:
    """Where the plain text begins that a list or a gateway has set below the encoded text."""
    start = end = len(data)
    for _ in range(MAX_FOOTER_LINES):
        above = data.rfind(b"\n", 0, end)
        line = data[above + 1 : end]
        capitals = len(line) - len(line.translate(None, _CAPITALS))
        small = len(line) - len(line.translate(None, _SMALL_LETTERS))
        # Half the letters of base64 are capitals.
        if 3 * capitals > small:
            break
        if not line.strip(b" \t-_*") or line.lstrip().startswith(b"--"):
            start = max(above, 0)
        if above < 0:
            return 0 if b" " in data.strip() else start
        end = above
    return start
