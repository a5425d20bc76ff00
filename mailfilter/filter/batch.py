"""Messages made ready for a model. It needs no store, so other threads and processes can do it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeVar

from mailfilter.bayes import Adaptive, Bernoulli, Multinomial
from mailfilter.bayes.features import Features
from mailfilter.bayes.model import CountModel
from mailfilter.config.settings import Kind
from mailfilter.message.digest import Digest
from mailfilter.message.parse import Identify
from mailfilter.store.messages import Origin

Item = TypeVar("Item")

KINDS: Final[dict[Kind, type[CountModel]]] = {
    "adaptive": Adaptive,
    "bernoulli": Bernoulli,
    "multinomial": Multinomial,
}
# Large enough to spread NumPy's cost per call, small enough for its arrays to stay in the cache.
BATCH_SIZE: Final = 32


class Batch(NamedTuple):
    digests: Sequence[Digest]
    features: Features
    packed: Sequence[bytes] = ()
    origins: Sequence[Origin] = ()
    """These two are what a lesson stores of each message, if that work has been done ahead."""
    identifiers: Sequence[Identify] = ()
    """If there are any, the digests have no identities yet, and the batch can only be judged."""

    @classmethod
    def of(cls, digests: Sequence[Digest], kind: Kind) -> "Batch":
        return cls(digests, KINDS[kind].extract(digests))

    @classmethod
    def to_teach(cls, digests: Sequence[Digest], kind: Kind) -> "Batch":
        packed, origins = [digest.pack() for digest in digests], list(map(Origin.of, digests))
        return cls.of(digests, kind)._replace(packed=packed, origins=origins)

    @classmethod
    def unidentified(cls, parsed: Sequence[tuple[Digest, Identify]], kind: Kind) -> "Batch":
        digests, identifiers = zip(*parsed, strict=True)
        return cls.of(digests, kind)._replace(identifiers=identifiers)

    def identified(self) -> "Batch":
        pairs = zip(self.digests, self.identifiers, strict=False)
        digests = [digest._replace(identity=identify()) for digest, identify in pairs]
        return self._replace(digests=digests or self.digests, identifiers=())

    def message(self, index: int) -> "Batch":
        one, features = slice(index, index + 1), self.features.message(index)
        return Batch(
            self.digests[one], features, self.packed[one], self.origins[one], self.identifiers[one]
        )


def batched(items: Sequence[Item], size: int = BATCH_SIZE) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def spread_evenly(labelled: Sequence[tuple[str, Item]]) -> list[tuple[str, Item]]:
    """Each label's items in their order, with the labels mixed as in a mailbox."""
    totals, placed = Counter(label for label, _ in labelled), Counter[str]()
    places: list[tuple[float, str, int]] = []
    for label, _ in labelled:
        places.append(((placed[label] + 0.5) / totals[label], label, len(places)))
        placed[label] += 1
    return [labelled[index] for _, _, index in sorted(places)]
