"""What reading a part gives, and what it may cost."""

from collections.abc import Sequence
from typing import Final, NamedTuple

# Elements' styles are worked out in Python, and each selector is tested on all of them.
MAX_TAGS: Final = 5000
# How many elements may be tested against selectors. Newsletters take some tens of thousands.
MAX_MATCHING: Final = 5_000_000


class Page(NamedTuple):
    """The fields are those of a Digest, before they are cut short."""

    text: str
    hidden: str = ""
    links: Sequence[str] = ()
    markup: str = ""


class Allowance:
    """What is left for one message, which all its parts share."""

    def __init__(self) -> None:
        self.tags = MAX_TAGS
        self.matching = MAX_MATCHING
