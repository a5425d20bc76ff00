"""Addresses, domains and Message-IDs, as people copy them out of mail programs and browsers."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Final
from urllib.parse import unquote

from mailfilter.errors import InputError
from mailfilter.message.addresses import MAX_LIST_CHARS, addresses_in
from mailfilter.message.domains import in_ascii, is_public_suffix

_HEADER_NAME: Final = re.compile(r"\A(?:from|sender|reply-to|to|cc|message-id)\s*:\s*", re.I)
_MAILTO: Final = re.compile(r"mailto:([^\s<>\]?]+)(?:\?[^\s<>\]]*)?", re.I)
_URL: Final = re.compile(r"https?://(?:www\.)?([^\s/?#:<>@]+)(?:[/?#:][^\s<>@]*)?(?![^\s<>])", re.I)
_NAMED_ADDRESS: Final = re.compile(r"<\s*[^<>@*\s]+@[^<>\s]+\s*>")
# An address never starts or ends with one of these, and a sentence or a table puts them around it.
_AROUND: Final = "\"'`“”‘’«»<>()[]:"
_WILDCARD: Final = re.compile(r"\A(?:\*?@)?(?:\*?\.|\*)?")
_DOMAIN: Final = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63})*", re.ASCII)
_LOCAL_PART: Final = re.compile(r"[^\s@<>*,:]+")
_BRACKETED: Final = re.compile(r"<([^<>]*)>")


def list_entries(pasted: str) -> list[str]:
    """The addresses and domains in a text, each in its `listed_form`."""
    if len(pasted) > MAX_LIST_CHARS:
        raise InputError(f"an argument can hold at most {MAX_LIST_CHARS:,} characters of addresses")
    found = [_entry(word) for line in _visible(pasted).splitlines() for word in _words(line)]
    if not found:
        raise _neither(pasted)
    return list(dict.fromkeys(found))


def listed_form(entry: str) -> str:
    """Mail can spell a domain such as bücher.example in two ways, which are one entry."""
    if entry.isascii():
        return entry
    local, at, domain = entry.rpartition("@")
    return local + at + in_ascii(unicodedata.normalize("NFKC", domain))


def bare_message_id(text: str) -> str:
    """Without its brackets, the header's name, or a comment."""
    bracketed = _BRACKETED.search(text)
    return "".join(_visible(bracketed[1] if bracketed else _HEADER_NAME.sub("", text)).split())


def _visible(text: str) -> str:
    """Copying from a page or a mail program brings zero-width and direction marks along."""
    return text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")


def _words(line: str) -> Iterator[str]:
    text = _MAILTO.sub(lambda link: unquote(link[1]), _HEADER_NAME.sub("", line.strip()))
    if _NAMED_ADDRESS.search(text):
        named, bracket, rest = text.rpartition(">")
        named, text = (named + bracket, rest) if re.match(r"\s*[,;]", rest) else (text, "")
        # Only a real parser knows a name from an address. Outlook puts ; between them.
        yield from addresses_in(re.sub(r">\s*;", ">,", named)) or [named]
    for part in re.split("[,;]", _URL.sub(r"\1", text)):
        # Beside an address, other words are its name, as in `Ann Lee (ann@example.org)`.
        yield from [word for word in part.split() if "@" in word] or part.split()


def _entry(word: str) -> str:
    bare = word.lower().lstrip(_AROUND).rstrip(f"{_AROUND}.")
    entry = listed_form(_WILDCARD.sub("", bare))
    local, at, domain = entry.rpartition("@")
    # A lone word is more likely a slip than a whole top-level domain, unless it is written `.xyz`.
    is_meant = _LOCAL_PART.fullmatch(local) if at else "." in bare or "@" in bare
    is_pattern = at and bare.startswith(("*", "@"))
    if is_pattern or not (is_meant and _DOMAIN.fullmatch(domain) and entry.isprintable()):
        raise _neither(word)
    if not at and is_public_suffix(domain) and not bare.startswith((".", "*")):
        raise InputError(
            f"many unrelated domains end in {domain}. Give one of them, or .{domain} for them all"
        )
    return entry


def _neither(text: str) -> InputError:
    return InputError(
        f"{text!r} is neither an address nor a domain, such as ann@example.org or example.org"
    )
