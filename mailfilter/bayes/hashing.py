"""Hash the words of many messages at once, with no Python loop per word.

The input is lines of words. A line's first word is its key, such as a header's name. It is mixed
into the hash of every other word of the line, so "bank" in From is not "bank" in the text.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

SLOT_BITS: Final = 22
SLOTS: Final = 1 << SLOT_BITS

Slots = NDArray[np.uint32]

_SPACE: Final = ord(" ")
_NEWLINE: Final = ord("\n")
_PADDING: Final = b" " * 8
# Any large odd numbers would do. A multiplication moves every input bit into the top bits.
_SPREAD: Final = np.uint64(0x9E3779B97F4A7C15)
_SCATTER: Final = np.uint64(0xC2B2AE3D27D4EB4F)
_SPREAD_32: Final = np.uint32(0x9E3779B1)
_FIRST_BYTES: Final = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Words(NamedTuple):
    """Arrays with an item per word."""

    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    is_key: NDArray[np.bool_]
    singles: Slots
    pairs: Slots
    """Of each word with the one before it. For a key, the same as its single."""


def word_table(also: bytes, *, digits_alike: bool = False) -> bytes:
    """A `bytes.translate` table that lowers letters and blanks whatever is not part of a word."""
    table = bytearray(b" " * 128 + bytes(range(128, 256)))
    for byte in b"abcdefghijklmnopqrstuvwxyz0123456789\n" + also:
        table[byte] = byte
    table[ord("A") : ord("Z") + 1] = table[ord("a") : ord("z") + 1]
    if digits_alike:
        table[ord("0") : ord("9") + 1] = b"0" * 10
    return bytes(table)


def hash_words(lines: bytes) -> Words:
    """`lines` has been through a `word_table`, and starts with a newline and a key."""
    buffer = lines + _PADDING
    characters = np.frombuffer(buffer, np.uint8)
    in_word = characters > _SPACE
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0]
    before = edges[::2]
    starts, ends = before + 1, edges[1::2] + 1
    lengths = ends - starts

    # A word is known by its first and last eight bytes and its length.
    eights = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=(1,))
    used = _FIRST_BYTES.take(lengths, mode="clip")
    hashes = _mix((eights[starts] & used) + lengths.view(np.uint64) * _SCATTER)
    hashes += eights[np.maximum(starts, ends - 8)] & used
    hashes = _mix(hashes)

    is_key = characters.take(before) == _NEWLINE
    keys = is_key.nonzero()[0]
    line_lengths = np.concatenate((keys[1:], [len(hashes)])) - keys
    singles = (hashes + (hashes.take(keys) * _SCATTER).repeat(line_lengths)) * _SPREAD
    pairs = singles.copy()
    pairs[1:] += hashes[:-1] * _SCATTER
    pairs *= _SPREAD
    pairs[keys] = singles.take(keys)
    return Words(starts, ends, is_key, _slots(singles), _slots(pairs))


def hash_grams(data: bytes) -> Slots:
    """The slot of the four bytes that start at each position."""
    fours = np.ndarray(len(data), "<u4", data + _PADDING, strides=(1,))
    hashes: Slots = fours * _SPREAD_32
    hashes >>= 32 - SLOT_BITS
    return hashes


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values *= _SPREAD
    values ^= values >> 32
    return values


def _slots(hashes: NDArray[np.uint64]) -> Slots:
    return (hashes >> (64 - SLOT_BITS)).astype(np.uint32)
