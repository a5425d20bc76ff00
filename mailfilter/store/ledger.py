"""The ledger: each model's lessons, what has been made of them, and the latest removals."""

import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import Final, NamedTuple

from mailfilter.store.database import Database, conditions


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
    epoch: str
    """It tells this ledger from one with the same id in another store."""
    labels: str
    """A JSON list, in the order of the model's columns."""
    position: int
    """It grows by one for each lesson that is added, removed or given other weights."""


NO_HEAD: Final = Head(0, "", "[]", 0)
"""For a user without a ledger. No lesson has its id."""


class Row(NamedTuple):
    position: int
    message: int
    label: str
    source: Source
    rescue: bool
    time: float


class Selection(NamedTuple):
    """The lessons for which all that is given holds."""

    label: str | None = None
    other_than_label: str | None = None
    sources: Collection[Source] | None = None
    messages: Collection[int] | None = None
    since: float | None = None
    until: float | None = None


class Example(NamedTuple):
    """A lesson that the user gave, with what is needed to look for copies of it."""

    message: int
    label: str
    time: float
    sender: str
    subject: str
    authentication: str
    is_set_aside: bool


class Tally(NamedTuple):
    label: str
    source: Source
    lessons: int
    newest: float


StoredFit = tuple[bool, float, bytes, int, bytes]


class Revision(NamedTuple):
    """A lesson that is new, or has a new fit."""

    position: int
    label: str
    source: Source
    fit: StoredFit | None


def read_head(db: Database, user: str, task: Task) -> Head | None:
    query = "SELECT id, epoch, labels, position FROM models WHERE user = ? AND task = ?"
    return next(map(Head._make, db.run(query, user, task)), None)


def create_head(db: Database, user: str, task: Task, labels: Sequence[str]) -> None:
    db.run(
        "INSERT INTO models VALUES (NULL, ?, ?, '', ?, ?, 0, 0, 0)",
        user,
        task,
        os.urandom(8).hex(),
        json.dumps(labels),
    )


def write_head(db: Database, head: Head) -> None:
    db.run("UPDATE models SET labels = ?, position = ? WHERE id = ?", *head[2:], head.id)


def heads(db: Database) -> dict[tuple[str, Task], Head]:
    rows = db.run(f"SELECT user, task, {', '.join(Head._fields)} FROM models ORDER BY id")
    return {(row[0], Task(row[1])): Head._make(row[2:]) for row in rows}


def has_others(db: Database, user: str) -> bool:
    return bool(db.value("SELECT 1 FROM models WHERE user != ? LIMIT 1", user))


def overfull(db: Database, most: int) -> list[tuple[str, Task]]:
    """The models with more lessons of one label than that, leaving out the user's own."""
    rows = db.run(
        "SELECT DISTINCT user, task FROM models JOIN lessons ON model = id"
        " WHERE models.position > ?1 AND source != 'user' GROUP BY id, label HAVING count(*) > ?1",
        most,
    )
    return [(user, Task(task)) for user, task in rows]


def user_named(db: Database, name: str) -> str | None:
    """The user of that name who has a spam model, in another letter case if need be."""
    found: str | None = db.value(
        "SELECT user FROM models WHERE task = 'spam' AND user = ?1 COLLATE NOCASE"
        " ORDER BY user != ?1",
        name,
    )
    return found


def select(db: Database, model: int, wanted: Selection) -> list[Row]:
    """Oldest first."""
    among = "IN (SELECT value FROM json_each(?))"
    where, values = conditions(
        {
            "label = ?": wanted.label,
            "label != ?": wanted.other_than_label,
            f"source {among}": _listed(wanted.sources),
            f"message {among}": _listed(wanted.messages),
            "time >= ?": wanted.since,
            "time < ?": wanted.until,
        }
    )
    # The plus makes SQLite go by the messages, not through all of the model's lessons.
    of_model = "model = ?" if wanted.messages is None else "+model = ?"
    query = f"SELECT {', '.join(Row._fields)} FROM lessons WHERE {of_model} AND {where}"
    return sorted(map(Row._make, db.run(query, model, *values)))


def count(db: Database, model: int) -> int:
    return int(db.value("SELECT count(*) FROM lessons WHERE model = ?", model))


def labels(db: Database, model: int) -> dict[str, int]:
    """How many lessons each has, leaving out guesses."""
    query = "SELECT label, count(*) FROM lessons WHERE model = ? AND source != 'unlabelled'"
    return dict(db.run(f"{query} GROUP BY label", model))


def add(db: Database, model: int, row: Row) -> None:
    db.run("INSERT INTO lessons VALUES (?, ?, ?, ?, ?, ?, ?, x'')", model, *row)


def remove(db: Database, head: Head, lesson: int, recipe: str, features: bytes | None) -> None:
    """Its features stay until a snapshot is past it, so that other processes can subtract them.

    Without features, those processes sum up their models afresh.
    """
    for table in ("lessons", "fits"):
        db.run(f"DELETE FROM {table} WHERE model = ? AND position = ?", head.id, lesson)
    if features:
        removal = (head.id, head.position, lesson, recipe, features)
        db.run("INSERT INTO removed_lessons VALUES (?, ?, ?, ?, ?)", *removal)


def removals_after(db: Database, model: int, recipe: str, position: int) -> list[tuple[int, bytes]]:
    """The position and features of each lesson that was held then and has been removed since."""
    return db.run(
        "SELECT lesson, features FROM removed_lessons"
        " WHERE model = ?1 AND recipe = ?2 AND position > ?3 AND lesson <= ?3",
        model,
        recipe,
        position,
    )


def drop_removals(db: Database, model: int, up_to: int) -> None:
    db.run("DELETE FROM removed_lessons WHERE model = ? AND position <= ?", model, up_to)


def save_fits(db: Database, head: Head, recipe: str, fits: Iterable[tuple[int, StoredFit]]) -> None:
    db.run_many(
        "INSERT OR REPLACE INTO fits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(head.id, position, recipe, head.position, *fit) for position, fit in fits],
    )


def lacks_fits(db: Database, model: int, recipe: str) -> bool:
    fits = db.value("SELECT count(*) FROM fits WHERE model = ? AND recipe = ?", model, recipe)
    return bool(fits < count(db, model))


def drop_fits(db: Database, recipes: Collection[str]) -> None:
    db.run("DELETE FROM fits WHERE recipe IN (SELECT value FROM json_each(?))", _listed(recipes))


def changes_after(db: Database, model: int, recipe: str, position: int) -> list[Revision]:
    columns = "position, label, source, counted, margin, scores, visited, fits.steps"
    rows = db.run(
        f"SELECT {columns} FROM fits CROSS JOIN lessons USING (model, position)"
        " WHERE model = ?1 AND recipe = ?2 AND revised > ?3 AND position <= ?3"
        f" UNION ALL SELECT {columns} FROM lessons LEFT JOIN"
        " (SELECT * FROM fits WHERE recipe = ?2) AS fits USING (model, position)"
        " WHERE model = ?1 AND position > ?3 ORDER BY position",
        model,
        recipe,
        position,
    )
    return [Revision(row[0], row[1], row[2], None if row[3] is None else row[3:]) for row in rows]


def scores(db: Database, model: int, recipe: str, label: str, *, counted: bool) -> bytes:
    """The packed scores of a label's lessons: those that are `counted`, or those set aside."""
    rows = db.run(
        "SELECT scores FROM fits CROSS JOIN lessons USING (model, position) WHERE model = ?"
        " AND recipe = ? AND label = ? AND counted = ? AND source != 'unlabelled'",
        model,
        recipe,
        label,
        counted,
    )
    return b"".join([scores for (scores,) in rows])


def excerpts(db: Database, model: int, positions: Sequence[int]) -> dict[int, bytes]:
    """The lessons' packed Digests."""
    return dict(
        db.run(
            "SELECT position, CAST(packed AS BLOB) FROM json_each(?) CROSS JOIN lessons"
            " CROSS JOIN digests USING (message) WHERE model = ? AND position = value",
            json.dumps(positions),
            model,
        )
    )


def newest_ham(db: Database, model: int, most: int) -> list[bytes]:
    """Packed Digests."""
    rows = db.run(
        "SELECT CAST(packed AS BLOB) FROM lessons CROSS JOIN digests USING (message)"
        " WHERE model = ? AND label = 'ham' ORDER BY position DESC LIMIT ?",
        model,
        most,
    )
    return [packed for (packed,) in rows]


def examples(db: Database, model: int, most_spam: int, set_aside: Sequence[int]) -> list[Example]:
    """The user's last spam lessons and those set aside, newest first. Forgeries are left out."""
    rows = db.run(
        "SELECT message, label, time, sender, subject, authentication,"
        " position IN (SELECT value FROM json_each(?3))"
        " FROM lessons JOIN messages ON id = message WHERE model = ?1"
        " AND source = 'user' AND sender != '' AND authentication != 'fail'"
        " AND position IN (SELECT value FROM json_each(?3) UNION ALL SELECT * FROM ("
        " SELECT position FROM lessons INDEXED BY junked_lessons WHERE model = ?1"
        " AND label = 'spam' AND source = 'user' ORDER BY position DESC LIMIT ?2"
        ")) ORDER BY position DESC",
        model,
        most_spam,
        json.dumps(set_aside),
    )
    return list(map(Example._make, rows))


def claims(db: Database, model: int, label: str, after: int, most: int) -> list[str]:
    """Which server each of a label's lessons says authenticated it, newest first."""
    rows = db.run(
        "SELECT ifnull(claim, '?') FROM lessons CROSS JOIN messages ON id = message"
        " WHERE model = ? AND label = ? AND position > ? ORDER BY position DESC LIMIT ?",
        model,
        label,
        after,
        most,
    )
    # Lessons from format 1 have none. Most are the same, and they stay in memory.
    return [sys.intern(claim) for (claim,) in rows]


def tally(db: Database, user: str, task: Task) -> list[Tally]:
    rows = db.utils.query(
        "SELECT label, source, count(*) AS lessons, max(time) AS newest FROM lessons"
        " WHERE model = (SELECT id FROM models WHERE user = ? AND task = ?) GROUP BY label, source",
        [user, task],
    )
    return [Tally(**row) for row in rows]


def users_categories(db: Database, user: str, identities: Sequence[str]) -> dict[str, str]:
    """Where the user themselves filed these messages."""
    return dict(
        db.run(
            "SELECT identity, label FROM json_each(?2) CROSS JOIN messages CROSS JOIN lessons"
            " WHERE user = ?1 AND identity = value AND message = messages.id AND source = 'user'"
            " AND model = (SELECT id FROM models WHERE user = ?1 AND task = 'category')",
            user,
            json.dumps(identities),
        )
    )


def _listed(items: Collection[object] | None) -> str | None:
    return None if items is None else json.dumps(list(items))
