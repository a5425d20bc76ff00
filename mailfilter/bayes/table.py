"""A row of integers for each of millions of slots, in memory that follows the rows in use.

Slots come in blocks of 16. A block has a bit for each of its slots that has a row, and its rows lie
together in order, so counting bits finds a row with no search. A block that gains a row moves to
the end of the array. The gaps that this leaves are closed when the array is full.
"""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.hashing import SLOT_BITS, Slots

Rows = NDArray[np.int32]
Places = NDArray[np.intp]

_BLOCK_BITS: Final = 4
_LAST: Final = (1 << _BLOCK_BITS) - 1
_SPARE_ROWS: Final = 4096


class Table:
    """A slot without a row reads as zeros. With fewer `bits`, neighbouring slots share a row."""

    def __init__(self, columns: int, bits: int = SLOT_BITS, rows: int = 0) -> None:
        """With `rows`, there is room for that many, to fill through `arrays` before `restore`."""
        self.bits, self._unused_bits = bits, np.uint32(SLOT_BITS - bits)
        # A block's first slot has the highest bit.
        self._masks = np.zeros(1 << (bits - _BLOCK_BITS), np.uint16)
        self._ends = np.zeros(len(self._masks), np.int32)
        self._allocate(columns, rows)

    @property
    def nbytes(self) -> int:
        return self._masks.nbytes + self._ends.nbytes + self._rows[: self._end].nbytes

    def read(self, slots: Slots) -> Rows:
        return self.take(self._find(self.coarse(slots)))

    def coarse(self, slots: Slots) -> Slots:
        """The same number for slots that share a row."""
        return slots >> self._unused_bits if self._unused_bits else slots

    def places(self, slots: Slots) -> Places:
        """For `take` and `put`, until the next call. Slots that have no row get one."""
        slots = self.coarse(slots)
        if np.count_nonzero(places := self._find(slots)) == len(slots):
            return places
        self._insert(slots[places == 0])
        return self._find(slots)

    def reserve(self, slots: Slots) -> None:
        """Make rows ahead, which is several times faster for many messages than for each alone."""
        slots = self.coarse(slots)
        if len(missing := slots[self._find(slots) == 0]):
            self._insert(missing)

    def take(self, places: Places) -> Rows:
        """Laid out column by column, which is quicker both to gather and to reckon with."""
        width = self._rows.shape[1]
        cells, firsts = self._rows.ravel(), places * width
        columns = np.empty((width, len(places)), np.int32)
        for number, column in enumerate(columns):
            cells[number:].take(firsts, out=column, mode="wrap")
        return columns.T

    def put(self, places: Places, rows: Rows) -> None:
        # Whole rows as single items, which NumPy copies several times faster.
        whole = f"V{self._rows.strides[0]}"
        self._rows.view(whole).put(places, np.ascontiguousarray(rows).view(whole))

    def add(self, places: Places, rows: Rows, sizes: NDArray[np.intp]) -> None:
        """Each row at the next `sizes` places. A place that is repeated gets only its last."""
        changed = np.flatnonzero(rows.any(axis=0))
        cells, chosen = self._rows.ravel(), places * self._rows.shape[1] + changed[:, None]
        cells[chosen] = cells.take(chosen, mode="wrap") + rows.T[changed].repeat(sizes, axis=1)

    def add_columns(self, before: Sequence[int]) -> None:
        """Of zeros, each in front of the column with that index."""
        old = np.insert(self._rows[: self._end], before, 0, axis=1)
        self._allocate(old.shape[1], len(old) - 1)
        self._rows[: self._end] = old

    def packed(self) -> "Table":
        """A copy without gaps, and with no trace of the slots whose rows are back at zero."""
        places = _runs(self._ends, self._masks)
        is_used = np.zeros(self._end, np.bool_)
        for column in self._rows[: self._end].T:
            is_used |= column != 0
        masks, is_used = self._masks, is_used.take(places)
        if not is_used.all():
            has_row = _unpacked(masks)
            has_row[has_row.nonzero()[0][~is_used]] = False
            masks, places = np.packbits(has_row).view(">u2"), places[is_used]
        copy = Table(self._rows.shape[1], self.bits, len(places))
        copy._masks[:] = masks
        self._rows.take(places, axis=0, out=copy._rows[1 : copy._end], mode="clip")
        copy.restore()
        return copy

    def arrays(self) -> tuple[NDArray[np.uint16], Rows]:
        """All that a table holds, if it has not changed since it was made or `packed`."""
        return self._masks, self._rows[1 : self._end]

    def restore(self) -> None:
        np.bitwise_count(self._masks).cumsum(dtype=np.int32, out=self._ends)
        self._ends += 1

    def _allocate(self, columns: int, rows: int, spare: int = 0) -> None:
        # Straight from the kernel, the room to grow takes no memory until it is written to, and
        # goes back when it is freed. Row 0 is for absent slots.
        shape = 2 * (rows + spare) + _SPARE_ROWS, columns
        memory = mmap.mmap(-1, 4 * shape[0] * max(columns, 1), mmap.MAP_PRIVATE)
        # Rows are read at random, which takes a third less time in large pages. Only those that
        # are about to be filled get them, so they cost no memory.
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE, 0, 4 * (1 + rows + spare) * columns)
        self._rows: Rows = np.ndarray(shape, np.int32, memory)
        self._end = 1 + rows

    def _find(self, slots: Slots) -> Places:
        blocks = np.right_shift(slots, _BLOCK_BITS, dtype=np.intp)
        from_here = self._masks.take(blocks)
        from_here <<= slots.astype(np.uint16) & _LAST
        places = self._ends.take(blocks)
        places -= np.bitwise_count(from_here)
        places *= from_here >> _LAST
        return np.asarray(places, np.intp)

    def _insert(self, slots: Slots) -> None:
        """None has a row, and some may be repeated."""
        slots.sort()
        blocks = slots >> _BLOCK_BITS
        firsts = np.concatenate(([True], blocks[1:] != blocks[:-1])).nonzero()[0]
        blocks = blocks.take(firsts).astype(np.intp)
        old = self._masks.take(blocks)
        new = old | np.bitwise_or.reduceat(1 << _LAST >> (slots & _LAST), firsts).astype(np.uint16)
        ends = np.bitwise_count(new).cumsum(dtype=np.int32)
        if self._end + ends[-1] > len(self._rows):
            self._close_gaps(int(ends[-1]))
        start, self._end = self._end, self._end + int(ends[-1])
        self._rows[start : self._end] = 0
        if len(moved := _runs(self._ends.take(blocks), old)):
            is_old = _unpacked(old).compress(_unpacked(new))
            self.put(start + is_old.nonzero()[0], self._rows.take(moved, axis=0))
        self._masks[blocks], self._ends[blocks] = new, start + ends

    def _close_gaps(self, spare: int) -> None:
        rows, places = self._rows, _runs(self._ends, self._masks)
        self._allocate(rows.shape[1], len(places), spare)
        rows.take(places, axis=0, out=self._rows[1 : self._end], mode="clip")
        self.restore()


def _runs(ends: NDArray[np.int32], masks: NDArray[np.uint16]) -> Places:
    """The places of all the rows of these blocks."""
    counts = np.bitwise_count(masks).astype(np.intp)
    places = (ends - counts.cumsum()).repeat(counts)
    places += np.arange(len(places))
    return np.asarray(places)


def _unpacked(masks: NDArray[np.uint16]) -> NDArray[np.bool_]:
    return np.unpackbits(masks.astype(">u2").view(np.uint8)).view(np.bool_)
