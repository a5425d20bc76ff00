"""The lessons that a model holds, and what each of them adds to it."""

from bisect import bisect_left
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.features import FIELDS

Steps = NDArray[np.int32]

_ROW: Final = np.dtype(
    [
        ("key", "<i8"),
        ("column", "<i4"),
        ("guess", "?"),
        ("counted", "?"),
        ("margin", "<f4"),
        ("scores", "<f4", len(FIELDS)),
        ("visited", "<i8"),
        # The `visited` at which the lesson last changed the table.
        ("changed", "<i8"),
    ],
    align=True,
)


class Fit(NamedTuple):
    """What a model has made of one lesson."""

    counted: bool = True
    """If not, the lesson is set aside as a likely slip, and adds nothing."""
    margin: float = 0
    """Its score toward its own label, with itself left out of the model."""
    scores: bytes = bytes(_ROW["scores"].itemsize)
    """The same by field, and toward spam whatever its label."""
    visited: int = 0
    """When that was worked out, in a count of the model's visits to lessons."""
    steps: bytes = b""
    """What it adds to the corrective weight of each of its features, by label and field."""


class Roster:
    """`rows` and `steps` have an item for each lesson, in the order of their keys."""

    def __init__(self, width: int, size: int = 0) -> None:
        self._rows = np.zeros(size, _ROW)
        self._steps: Steps = np.zeros((size, width), np.int32)
        self._resize(size)

    def __len__(self) -> int:
        return len(self.rows)

    def __deepcopy__(self, memo: object) -> "Roster":
        """Copying the views and their arrays one by one would part them."""
        copy = Roster(self.steps.shape[1], len(self))
        copy.rows[:], copy.steps[:] = self.rows, self.steps
        return copy

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._steps.nbytes

    def find(self, key: int) -> int | None:
        # `searchsorted` would first copy the keys out of the rows.
        index = bisect_left(self._keys, key)
        return index if index < len(self) and self._keys[index] == key else None

    def append(self, key: int, column: int, *, guess: bool) -> int:
        """The key must be above all others. The lesson adds nothing yet. Returns its index."""
        index = len(self)
        if index == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros(index // 4 + 64, _ROW)])
            self._steps = np.pad(self._steps, ((0, len(self._rows) - index), (0, 0)))
        self._rows[index], self._steps[index] = (key, column, guess, False, 0, 0, 0, 0), 0
        self._resize(index + 1)
        return index

    def remove(self, index: int) -> None:
        # As plain bytes they are moved in place, which is many times quicker than row by row.
        for array in (self.rows, self.steps):
            later, width = array[index:].reshape(-1).view(np.uint8), array[index].nbytes
            later[: len(later) - width] = later[width:]
        self._resize(len(self) - 1)

    def widen(self, width: int) -> None:
        self._steps = np.pad(self._steps, ((0, 0), (0, width - self._steps.shape[1])))
        self._resize(len(self))

    def fit(self, index: int) -> Fit:
        _, _, _, counted, margin, scores, visited, _ = self.rows[index].item()
        steps = self.steps[index].tobytes().rstrip(b"\0")
        return Fit(counted, margin, scores.tobytes(), visited, steps)

    def _resize(self, size: int) -> None:
        self.rows, self.steps = self._rows[:size], self._steps[:size]
        self._keys = self.rows["key"]
