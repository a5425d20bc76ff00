"""Undo transfer encodings as mail programs do: whatever is there, and never an error."""

import binascii
import re
import string
from typing import Final, cast

MAX_FOOTER_LINES: Final = 40

_CAPITALS: Final = string.ascii_uppercase.encode()
_SMALL_LETTERS: Final = string.ascii_lowercase.encode()
_PADDED_SOFT_BREAK: Final = re.compile(rb"=[ \t]++\n")


def decoded(data: bytes, encoding: str) -> bytes:
    """`encoding` is the Content-Transfer-Encoding, in lower case."""
    if encoding == "base64":
        return from_base64(data)
    if encoding == "quoted-printable":
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=\n", data))
    return _from_uuencode(data, encoding) if "uue" in encoding else data


def from_base64(data: bytes) -> bytes:
    """Stray characters are passed over (RFC 2045, 6.8), and padding may be anywhere or nowhere."""
    footer = _footer_start(data)
    return b"".join([*map(_from_unpadded, filter(None, data[:footer].split(b"="))), data[footer:]])


def _from_unpadded(run: bytes) -> bytes:
    try:
        return binascii.a2b_base64(run + b"==")
    except binascii.Error:
        # The last character stands alone, and is less than a byte.
        return binascii.a2b_base64(run + b"A==")[:-1]


def _from_uuencode(data: bytes, encoding: str) -> bytes:
    from email.message import Message  # slow to import, and this encoding has all but died out

    holder = Message()
    holder["content-transfer-encoding"] = encoding
    holder.set_payload(data.decode("latin-1"))
    return cast(bytes, holder.get_payload(decode=True))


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
