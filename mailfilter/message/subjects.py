"""A subject without the verdicts that filters write into it."""

import re
from typing import Final

_VERDICT: Final = (
    r"(?:(?:possible|probable|probably|suspected|likely|maybe) )?(?:spam|junk)(?:verdacht)?"
    r"\??+(?:[ :=]*+\(?[\d./]++\)?)?"
)
_TAG: Final = rf"(?:\*++ ?{_VERDICT} ?\*++|[\[{{(]\**+ ?{_VERDICT} ?\**+[\]}})]|spam:)\s*+"
# Re:, Fwd:, AW:, Re[2]: and their kin in any language, or a list's [name].
_PREFIX: Final = r"(?:\w{1,12}+\.?(?:\[\d++\]|\(\d++\)|\^\d++)? ?[:：]|\[[^\[\]]{1,40}+\])\s*+"
# Slow to compile, and few subjects need it.
_LEADING: Final = f"(?i){_TAG}|({_PREFIX})"


def without_spam_tags(subject: str) -> str:
    lower = subject.lower()
    if "spam" not in lower and "junk" not in lower:
        return subject
    kept, position = "", 0
    while leading := re.compile(_LEADING).match(subject, position):
        kept, position = kept + (leading[1] or ""), leading.end()
    return (kept + subject[position:]).rstrip()
