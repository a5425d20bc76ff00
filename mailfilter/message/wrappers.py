"""The original message inside a SpamAssassin report."""

import re
from typing import Final

from mailfilter.message.parse import normalise

_ORIGINAL: Final = re.compile(
    rb"\n(--[^\n]{1,100})\nContent-Type: message/rfc822; x-spam-type=original\n(?:[^\n]+\n){0,9}\n"
)


def unwrap(raw: bytes) -> bytes:
    """For teaching only: if it were used in judging, spam could show the filter a decoy."""
    if b"x-spam-type=original" not in raw[:65536]:
        return raw
    report = normalise(raw)
    part = _ORIGINAL.search(report)
    return report[part.end() :].partition(b"\n" + part[1])[0] if part else raw
