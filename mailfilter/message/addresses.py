"""Mail addresses out of From, To and the like, by Python's RFC 5322 parser."""

import email.utils
import re
from functools import lru_cache
from itertools import zip_longest
from typing import Any, Final, NamedTuple

from mailfilter.message.charsets import ENCODED_WORD, decode_words, unencoded_text

MAX_LIST_CHARS: Final = 8000

# Newer Pythons by default refuse a whole list for one fault, where mail programs show the rest.
_LENIENT: Final[dict[str, Any]] = (
    {"strict": False} if getattr(email.utils, "supports_strict_parsing", False) else {}
)
_ADDRESS: Final = re.compile(r"(?:\"[^\"]*+\"|[^\s<>\"@]++)@[^\s<>\"@?]++")
# Sloppy encoders leave these bare inside an encoded word, where the parser would act on them.
_SPECIALS_QUOTED: Final = str.maketrans({char: f"={ord(char):02X}" for char in '<>@,;:()[]"\\'})


class Mailbox(NamedTuple):
    name: str
    address: str
    """In lower case."""


def mailboxes(value: str) -> list[Mailbox]:
    """What stands in a comment, in quotes or in an encoded word is never an address."""
    value = ENCODED_WORD.sub(
        lambda word: word[0].translate(_SPECIALS_QUOTED), value[:MAX_LIST_CHARS]
    )
    try:
        parsed = email.utils.getaddresses([value], **_LENIENT)
    except RecursionError:  # comments or groups inside one another
        return []
    found: list[Mailbox] = []
    names: list[str] = []
    for (name, address), (_, following) in zip_longest(parsed, parsed[1:], fillvalue=("", "")):
        if _ADDRESS.fullmatch(address) and not _is_name_of(address, following, value):
            whole_name = " ".join(filter(None, [*names, name]))
            found.append(Mailbox(whole_name, address.lower().rstrip(".")))
            names = []
        else:
            # The parser splits an unquoted name at a comma or a bracket.
            names += [name, address]
    return found


def addresses_in(value: str) -> list[str]:
    return [mailbox.address for mailbox in mailboxes(value)]


def author(value: str, charset: str = "") -> Mailbox:
    """The first mailbox of a From header as it was sent. With no address, all of it is the name."""
    return _author(" ".join(unencoded_text(value[:MAX_LIST_CHARS], charset).split()))


# Much of a mailbox is from a few senders, and the parser takes a call for each character.
@lru_cache(maxsize=128)
def _author(text: str) -> Mailbox:
    name, address = next(iter(mailboxes(text)), Mailbox(text, ""))
    return Mailbox(decode_words(name), address)


def _is_name_of(address: str, following: str, value: str) -> bool:
    """It is only the name of the next, as in `info@bank.example <x@evil.example>`."""
    if not following:
        return False
    between = value.partition(address)[2].partition(following)[0].rstrip()
    return between.endswith("<") and "," not in between and ">" not in between
