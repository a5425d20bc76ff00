"""What a mail program shows of a calendar invitation (RFC 5545)."""

import re
from typing import Final

from mailfilter.message.charsets import to_text

_FOLD: Final = re.compile(rb"\r?\n[ \t]")
_SHOWN: Final = re.compile(
    r"^(?:summary|description|location|comment|url|attach(?=[^\n]{0,200}:http)|x-alt-desc)"
    r"(?:;(?:[^\n\":]++|\"[^\n\"]*+\")*+)?:(.*)",
    re.I | re.M,
)
_ESCAPE: Final = re.compile(r"\\([nN,;\\])")


def invitation_texts(content: bytes, charset: str) -> list[str]:
    # Lines are folded by bytes, even in the middle of a character.
    values = _SHOWN.findall(to_text(_FOLD.sub(b"", content), charset))
    return [
        _ESCAPE.sub(lambda found: "\n" if found[1] in "nN" else found[1], value)
        for value in dict.fromkeys(values)
    ]
