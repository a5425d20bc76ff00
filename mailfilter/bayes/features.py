"""Digests to hashed features, grouped in fields that are weighed apart.

A *slot* is the number that a feature hashes to, and a *segment* is the slots of one field of one
message. The *opening* field is the subject and the start of the text, taken four bytes at a time.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.folding import fold
from mailfilter.bayes.hashing import Slots, hash_grams, hash_words, word_table
from mailfilter.bayes.sender import trait_lines
from mailfilter.message.digest import Digest

# Raise it with any change to which slots a Digest gives, or to how a model weighs them. Lessons
# are then fitted anew.
VERSION: Final = 3

FIELDS: Final = ("text", "headers", "subject", "opening", "sender")
TEXT, HEADERS, SUBJECT, OPENING, SENDER = range(5)
SEGMENTS: Final = len(FIELDS)

OPENING_BYTES: Final = 600
# Of a long text, only so much of its start and its end gives features.
START_CHARS: Final = 3000
END_CHARS: Final = 1000

_TEXT_WORDS: Final = word_table(b"$'")
# Host names stay whole. Queue ids, times and ports differ in every message, but keep their shape.
_HEADER_WORDS: Final = word_table(b".-", digits_alike=True)
_SUBJECT_WORDS: Final = word_table(b"$")
_TRAIT_WORDS: Final = word_table(b".-=")
_TABLES: Final = (_TEXT_WORDS, _HEADER_WORDS, _SUBJECT_WORDS, _TRAIT_WORDS)

# Keyed lines for the text, headers, subject and sender, and the bytes of the opening.
_Texts = tuple[tuple[bytes, bytes, bytes, bytes], bytes]


class Features(NamedTuple):
    """The slots of one or more messages. Segment i is `slots[bounds[i]:bounds[i + 1]]`."""

    slots: Slots
    bounds: NDArray[np.intp]
    segments: int
    """Per message."""

    @property
    def messages(self) -> int:
        return (len(self.bounds) - 1) // self.segments

    def message(self, index: int) -> "Features":
        bounds = self.bounds[index * self.segments : (index + 1) * self.segments + 1]
        return Features(self.slots[bounds[0] : bounds[-1]], bounds - bounds[0], self.segments)

    @classmethod
    def join(cls, each: Sequence["Features"]) -> "Features":
        if len(each) == 1:
            return each[0]
        sizes = np.diff([one.bounds for one in each])
        bounds = np.concatenate(([0], sizes.cumsum()))
        return cls(np.concatenate([one.slots for one in each]), bounds, each[0].segments)

    def segment(self, index: int) -> Slots:
        return self.slots[self.bounds[index] : self.bounds[index + 1]]

    def pack(self) -> bytes:
        """One message's features."""
        return np.concatenate([[self.segments], self.bounds, self.slots]).astype("<u4").tobytes()

    @classmethod
    def unpack(cls, packed: bytes) -> "Features":
        numbers = np.frombuffer(packed, "<u4")
        segments = int(numbers[0])
        return cls(numbers[segments + 2 :], numbers[1 : segments + 2].astype(np.intp), segments)


def field_features(digests: Sequence[Digest]) -> Features:
    """Per field, the set of words and word pairs, or of byte 4-grams. No segment is empty."""
    texts = [_texts(digest) for digest in digests]
    streams = [
        stream.translate(table)
        for lines, _ in texts
        for stream, table in zip(lines, _TABLES, strict=True)
    ]
    openings = [opening for _, opening in texts]
    words = hash_words(b"".join(streams))
    both = np.empty(2 * len(words.singles), np.uint32)
    both[::2], both[1::2] = words.singles, words.pairs
    firsts = 2 * words.starts.searchsorted([0, *accumulate(map(len, streams))])
    segments = [both[start:end] for start, end in pairwise(firsts.tolist())]
    grams = hash_grams(b"".join(openings))
    for number, (start, end) in enumerate(pairwise([0, *accumulate(map(len, openings))])):
        segments.insert(number * SEGMENTS + OPENING, grams[start:end])
    return _as_sets(segments)


def word_features(digests: Sequence[Digest]) -> Features:
    """Every word of the text and headers, repeats included, in one segment."""
    streams = [
        b"".join(map(bytes.translate, _texts(digest)[0][:-1], _TABLES)) for digest in digests
    ]
    words = hash_words(b"".join(streams))
    bounds = words.starts[~words.is_key].searchsorted([0, *accumulate(map(len, streams))])
    return Features(words.singles[~words.is_key], bounds, 1)


def feature_names(digest: Digest) -> dict[int, str]:
    """What a message's slots stand for. The opening's and the sender's are left out."""
    lines = _texts(digest)[0][:-1]
    names = {}
    source = b"".join(lines)
    words = hash_words(b"".join(map(bytes.translate, lines, _TABLES)))
    key = previous = ""
    for start, end, is_key, single, pair in zip(*(item.tolist() for item in words), strict=True):
        word = source[start:end].decode(errors="replace").lower()
        if is_key:
            key, previous = "" if word == "text" else f"{word}: ", "(first)"
            if word not in ("text", "headers", "subject", "author"):
                names[single] = f"(has {word})"
        else:
            names[single], names[pair] = key + word, f"{key}{previous} {word}"
            previous = word
    return names


def vocabulary(digests: Iterable[Digest]) -> tuple[list[str], Slots]:
    """The distinct words of the messages' texts, and their slots."""
    distinct: set[bytes] = set()
    for digest in digests:
        distinct.update(fold(digest.text).encode().translate(_TEXT_WORDS).split())
    words = sorted(distinct)
    slots = hash_words(b"\ntext " + b" ".join(words)).singles[1:]
    return [word.decode() for word in words], slots


def _as_sets(segments: list[Slots]) -> Features:
    """Each segment sorted, and without repeats."""
    # Many short sorts take a fifth of the time of one long one.
    for segment in segments:
        segment.sort()
    slots, bounds = np.concatenate(segments), np.array([0, *accumulate(map(len, segments))])
    is_first = np.empty(len(slots), np.bool_)
    np.not_equal(slots[1:], slots[:-1], out=is_first[1:])
    is_first[bounds[:-1]] = True
    kept = is_first.nonzero()[0]
    return Features(slots.take(kept), kept.searchsorted(bounds), SEGMENTS)


def _texts(digest: Digest) -> _Texts:
    text, subject = _as_read(digest.text), fold(digest.subject)
    extras = (
        ("link", digest.links),
        ("markup", digest.markup),
        ("part", digest.parts),
        ("hidden", fold(digest.hidden)),
        ("defect", digest.defects),
    )
    body = "".join([f"\n{key} " + value.replace("\n", " ") for key, value in extras if value])
    author = fold(digest.first_header("from"))
    reply_to = digest.first_header("reply-to")
    reply_to = reply_to and f"\nreplyto {reply_to}"
    lines = (
        f"\ntext {text}{body}".encode(),
        f"\nheaders\n{digest.headers}".encode(),
        f"\nsubject {subject}\nauthor {author}{reply_to}".encode(),
        trait_lines(digest).encode(),
    )
    return lines, _opening(subject, text)


def _as_read(text: str) -> str:
    is_long = len(text) > START_CHARS + END_CHARS
    return fold(text[:START_CHARS] + text[-END_CHARS:] if is_long else text)


def _opening(subject: str, text: str) -> bytes:
    # Folding set unspaced scripts' characters apart. The final spaces keep a message's last
    # 4-grams from running into the next message of the batch.
    opening = f"{subject} {text[:OPENING_BYTES]}".replace("  ", "").encode()[:OPENING_BYTES]
    return b"   " + opening + b"   "
