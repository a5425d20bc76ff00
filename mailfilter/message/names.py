"""Whether a name and a domain go together, and whether one domain imitates another. Pure."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import Final, Literal

from mailfilter.message.domains import label_of, organisation

NameFit = Literal["none", "fits", "partly", "other"]

MAX_NAME_WORDS: Final = 12
MAX_DOMAIN_PARTS: Final = 6
# A shorter label is one letter away from many honest ones.
MIN_IMITATED_CHARS: Final = 5

_WORD: Final = re.compile(r"[^\W_]+")
_ACCENT_OR_APOSTROPHE: Final = re.compile("[\u0300-\u036f'\u2019]")
# What firms add to a name that was taken as a domain. Phishing adds "secure" and "verify".
_AFFIXES: Final = "app co email get go hq inc mail my the try use".split()
_BEFORE_THE_NAME: Final = frozenset("the team your my".split())
_BEFORE_THE_FIRM: Final = frozenset("at from via von de chez".split())
_CONFUSED: Final = str.maketrans("01i5аеорсухіјѕ", "ollsaeopcyxljs")


def _words(name: str) -> list[str]:
    plain = _ACCENT_OR_APOSTROPHE.sub("", unicodedata.normalize("NFKD", name))
    return _WORD.findall(plain.casefold())[:MAX_NAME_WORDS]


# The features, the rules and the store each ask about a message.
@lru_cache(maxsize=128)
def name_fit(name: str, owner: str) -> NameFit:
    """How a sender's name goes with the domain `owner`.

    It fits if the domain's label is the firm's initials, or is made of the name's words, with the
    firm's first word among them: `Blue Fern Books` fits `getbluefern.example`.
    """
    words, label = _words(name), "".join(_words(label_of(owner)))
    if not words:
        return "none"
    starts = [next((n for n, word in enumerate(words) if word not in _BEFORE_THE_NAME), 0)]
    starts += [n + 1 for n, word in enumerate(words[:-1]) if word in _BEFORE_THE_FIRM]
    for start in starts:
        if words[start] in label and _is_made_of(label, [*words, *_AFFIXES]):
            return "fits"
        if len(label) > 2 and "".join(word[0] for word in words[start:]).startswith(label):
            return "fits"
    shares_a_word = any(len(word) > 3 and (word in label or label in word) for word in words)
    return "partly" if shares_a_word else "other"


@lru_cache(maxsize=8192)
def skeleton(label: str) -> str:
    """The same for labels that a reader would take for one another."""
    return "".join(_words(label)).translate(_CONFUSED).replace("rn", "m").replace("vv", "w")


def labels_in(name: str) -> list[str]:
    """The `skeleton` of each label that a name could stand for: its words, and runs of them."""
    words = list(map(skeleton, _words(name)))
    runs = ["".join(words[start : start + n]) for n in (3, 2, 1) for start in range(len(words))]
    return [run for run in runs if len(run) > 2]


class Labels:
    """The `skeleton` of each known domain's label, indexed for finding look-alikes."""

    def __init__(self, skeletons: Collection[str]) -> None:
        self._skeletons = skeletons
        self._long = [label for label in skeletons if len(label) >= MIN_IMITATED_CHARS]
        # One slip leaves an end as it was, so only those that share an end need comparing.
        self._by_end: dict[str, list[int]] = {}
        for index, label in enumerate(self._long):
            for end in _ends(label):
                self._by_end.setdefault(end, []).append(index)

    def imitated_by(self, domain: str) -> list[str]:
        """Those that stand in the domain, or that its label is close to."""
        *parts, _ = map(label_of, domain.split(".")[-MAX_DOMAIN_PARTS:])
        pieces = [skeleton(piece) for part in parts for piece in part.split("-")]
        own = label_of(organisation(domain))
        whole, *own_pieces = map(skeleton, [own, *own.split("-")])
        own_parts = {whole, *own_pieces}
        near = {n for part in own_parts for end in _ends(part) for n in self._by_end.get(end, ())}
        return [piece for piece in pieces if len(piece) > 2 and piece in self._skeletons] + [
            label
            for label in map(self._long.__getitem__, sorted(near))
            if whole.startswith(label)
            or whole.endswith(label)
            or any(_is_one_slip_from(part, label) for part in own_parts)
        ]


def _ends(label: str) -> tuple[str, str]:
    return f"{label[:2]}-", f"-{label[-2:]}"


def _is_made_of(label: str, words: list[str]) -> bool:
    reached = {0}
    for end in range(len(label)):
        if end in reached:
            reached.update(end + len(word) for word in words if label.startswith(word, end))
    return len(label) in reached


def _is_one_slip_from(one: str, other: str) -> bool:
    """A letter added, dropped or changed, or two swapped."""
    if abs(len(one) - len(other)) > 1:
        return False
    at = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
    one, other = one[at:], other[at:]
    swapped = one[1:2] + one[:1] + one[2:]
    return one[1:] in (other[1:], other) or other[1:] == one or swapped == other
