"""The `name=value` pairs of Content-Type and Content-Disposition, however sloppily joined."""

import re
from email.utils import decode_params, unquote
from typing import Final

from mailfilter.message.charsets import to_text

# A quoted string, or the place of a forgotten semicolon, or a comment after a value.
_LOOSE_JOINT: Final = re.compile(
    r"(\"[^\"]*+\")|(?<![;=\s])\s++(?:\([^()]*+\)|(?=(?i:boundary|charset|name)\s*=)|(?<=\n[ \t]))"
)
# A quote that is never closed reaches to the end.
_PARAMETER: Final = re.compile(r'(?:[^;"\\]++|\\"?|"(?:[^"\\]++|\\"?)*+"?)++')


def read_parameters(text: str) -> dict[str, str]:
    """Names are in lower case. Values have a character for each byte, like headers."""
    if "=" not in text:
        return {}
    parameters: dict[str, str] = {}
    # Those that come in pieces or name a charset (RFC 2231). The library passes over the first.
    pieces = [("", "")]
    for parameter in _PARAMETER.findall(_LOOSE_JOINT.sub(lambda found: found[1] or ";", text)):
        name, _, value = parameter.partition("=")
        name, value = name.strip().lower(), value.strip()
        if "*" in name:
            pieces.append((name, value))
        else:
            parameters.setdefault(name, _bare(value))
    if len(pieces) == 1:
        return parameters
    try:
        joined = decode_params(pieces)[1:]
    except (TypeError, ValueError):  # The pieces contradict one another.
        return {}
    for name, whole in joined:
        parameters.setdefault(name, _bare(_in_utf_8(*whole) if isinstance(whole, tuple) else whole))
    return parameters


def _in_utf_8(label: str | None, _language: str | None, data: str) -> str:
    text = to_text(unquote(data).encode("latin-1", "replace"), label or "")
    return text.encode().decode("latin-1")


def _bare(value: str) -> str:
    return unquote(value).strip('"').rstrip(" \t")
