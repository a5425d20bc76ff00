"""The ledger: each model's lessons, and the removals that other processes have yet to see."""

import json
import os
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Final, NamedTuple

from mailfilter.store.database import Database


class Task(StrEnum):
    SPAM = "spam"
    CATEGORY = "category"


class Source(StrEnum):
    USER = "user"
    KEPT = "kept"
    SEED = "seed"
    UNLABELLED = "unlabelled"


RANKS: Final = {Source.USER: 2, Source.KEPT: 1, Source.SEED: 1, Source.UNLABELLED: 0}


class Head(NamedTuple):
    """Where a model's ledger stands."""

    id: int
    recipe: str
    epoch: str
    labels: str
    """A JSON list, in the order of the model's columns."""
    position: int
    floor: int
    aged: int


class Row(NamedTuple):
    position: int
    message: int
    label: str
    source: Source
    rescue: bool
    time: float
    steps: bytes


class Removal(NamedTuple):
    position: int
    added_at: int
    label: str
    steps: bytes
    keeps_steps: bool
    features: bytes


class Tally(NamedTuple):
    label: str
    source: Source
    lessons: int
    newest: float


_ROW: Final = f"SELECT {', '.join(Row._fields)} FROM lessons"


def read_head(db: Database, user: str, task: Task) -> Head | None:
    row = db.run(
        f"SELECT {', '.join(Head._fields)} FROM models WHERE user = ? AND task = ?", user, task
    ).fetchone()
    return Head(*row) if row else None


def create_head(db: Database, user: str, task: Task, recipe: str, labels: Sequence[str]) -> Head:
    head = Head(0, recipe, new_epoch(), json.dumps(labels), 0, 0, 0)
    db.run("INSERT INTO models VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", user, task, *head[1:])
    return head._replace(id=db.value("SELECT last_insert_rowid()"))


def write_head(db: Database, head: Head) -> None:
    db.run(
        "UPDATE models SET recipe = ?, epoch = ?, labels = ?, position = ?, floor = ?, aged = ?"
        " WHERE id = ?",
        *head[1:],
        head.id,
    )


def new_epoch() -> str:
    return os.urandom(8).hex()


def models(db: Database) -> list[tuple[str, Task]]:
    return [
        (user, Task(task)) for user, task in db.run("SELECT user, task FROM models ORDER BY id")
    ]


def lesson_of(db: Database, model: int, message: int) -> Row | None:
    row = db.run(f"{_ROW} WHERE message = ? AND model = ?", message, model).fetchone()
    return Row(*row) if row else None


def select(db: Database, model: int, condition: str, *parameters: object) -> list[Row]:
    rows = db.run(f"{_ROW} WHERE model = ? AND {condition}", model, *parameters)
    return [Row(*row) for row in rows]


def count(db: Database, model: int, condition: str, *parameters: object) -> int:
    return int(
        db.value(
            f"SELECT count(*) FROM lessons WHERE model = ? AND {condition}", model, *parameters
        )
    )


def add(db: Database, model: int, row: Row) -> None:
    db.run("INSERT INTO lessons VALUES (?, ?, ?, ?, ?, ?, ?, ?)", model, *row)


def remove(db: Database, model: int, row: Row) -> None:
    db.run("DELETE FROM lessons WHERE model = ? AND position = ?", model, row.position)


def add_removal(db: Database, model: int, removal: Removal) -> None:
    db.run("INSERT INTO removals VALUES (?, ?, ?, ?, ?, ?, ?)", model, *removal)


def lessons_after(
    db: Database, model: int, position: int, limit: int
) -> list[tuple[int, str, Source, bytes, bytes]]:
    """The position, label, source, steps and packed Digest of each."""
    return db.run(
        "SELECT position, label, source, steps, packed FROM lessons JOIN digests USING (message)"
        " WHERE model = ? AND position > ? ORDER BY position LIMIT ?",
        model,
        position,
        limit,
    ).fetchall()


def removals_after(db: Database, model: int, position: int) -> Iterator[Removal]:
    rows = db.run(
        f"SELECT {', '.join(Removal._fields)} FROM removals WHERE model = ? AND position > ?",
        model,
        position,
    )
    return map(Removal._make, rows)


def raise_floor(db: Database, model: int, position: int) -> None:
    """Drop the removals that a snapshot at `position` covers."""
    newest = db.value(
        "SELECT max(position) FROM removals WHERE model = ? AND position <= ?", model, position
    )
    if newest:
        db.run("DELETE FROM removals WHERE model = ? AND position <= ?", model, position)
        db.run("UPDATE models SET floor = max(floor, ?) WHERE id = ?", newest, model)


def tally(db: Database, user: str, task: Task) -> list[Tally]:
    rows = db.utils.query(
        "SELECT label, source, count(*) AS lessons, max(time) AS newest FROM lessons"
        " WHERE model = (SELECT id FROM models WHERE user = ? AND task = ?) GROUP BY label, source",
        [user, task],
    )
    return [Tally(**row) for row in rows]


def guesses(db: Database, model: int) -> dict[str, int]:
    return dict(
        db.run(
            "SELECT label, count(*) FROM lessons INDEXED BY guessed_lessons"
            " WHERE model = ? AND source = 'unlabelled' GROUP BY label",
            model,
        )
    )


def users_labels(db: Database, user: str, task: Task, identities: Sequence[str]) -> dict[str, str]:
    """What the user themselves said of these messages."""
    return dict(
        db.run(
            "SELECT identity, label FROM json_each(?) CROSS JOIN messages CROSS JOIN lessons"
            " CROSS JOIN models WHERE messages.user = ? AND identity = value"
            " AND message = messages.id AND source = 'user' AND models.id = model AND task = ?",
            json.dumps(identities),
            user,
            task,
        )
    )
