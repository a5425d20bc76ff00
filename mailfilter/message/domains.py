"""Who a domain belongs to, by the Public Suffix List."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_DOMAIN_CHARS: Final = 255
# The largest providers of mailboxes. Many have a domain in each country.
_OPEN_LABELS: Final = frozenset(
    "126 163 aol fastmail free gmail gmx googlemail hey hotmail icloud laposte libero live mac mail"
    " mailbox me msn naver orange outlook pm posteo proton protonmail qq seznam t-online tuta"
    " tutanota web wp yahoo yandex ymail zohomail".split()
)


def organisation(domain: str) -> str:
    """The part that was registered: `bank.co.uk` of `mail.bank.co.uk`. In lower case and ASCII.

    A name that has no such part, like `localhost` or an IP address, stands for itself.
    """
    return _organisation(domain[-MAX_DOMAIN_CHARS:])


def is_open_to_all(domain: str) -> bool:
    """Anyone can get an address there, so it does not speak for the domain's owner."""
    return domain.partition(".")[0] in _OPEN_LABELS and organisation(domain) == domain


def is_public_suffix(domain: str) -> bool:
    """Others register their domains under it, as under `co.uk`."""
    return "." in domain and organisation(f"a.{domain}") == f"a.{domain}"


def in_ascii(domain: str) -> str:
    """`xn--bcher-kva.example` of `bücher.example`."""
    return ".".join(map(_in_ascii, domain.split(".")))


def label_of(organisation: str) -> str:
    """The part that its owner chose, as a reader sees it: `bank` of `bank.co.uk`."""
    return _in_unicode(organisation.partition(".")[0])


@lru_cache(maxsize=4096)
def _organisation(domain: str) -> str:
    labels = domain.lower().strip(".").split(".")
    if len(labels) > 2 and not labels[-1].isdigit():
        name = ".".join(map(_in_unicode, labels)).lower()
        registered = _suffixes(name.rstrip(".").rpartition(".")[2]).privatesuffix(name)
        labels = labels[-1 - registered.count(".") :] if registered else labels
    return ".".join(map(_in_ascii, labels))


@lru_cache(maxsize=512)
def _suffixes(top_level: str) -> "PublicSuffixList":
    """The rules under one top-level domain. Loading all would slow a command for one message."""
    from publicsuffixlist import PublicSuffixList

    ending = f".{top_level}\n".encode(errors="replace")
    *starts, _ = _all_rules().split(ending)
    rules = [(start.rpartition(b"\n")[2] + ending).decode() for start in starts]
    # Encoding every rule would take most of the time to load them.
    return PublicSuffixList(rules, accept_encoded_idn=False)


@cache
def _all_rules() -> bytes:
    """One on a line."""
    from publicsuffixlist import PSLFILE

    return re.sub(rb"//.*", b"", Path(PSLFILE).read_bytes())


def _in_unicode(label: str) -> str:
    try:
        return label[4:].encode().decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label


def _in_ascii(label: str) -> str:
    return label if label.isascii() else f"xn--{label.encode('punycode').decode()}"
