"""Replay labelled mail through the daemon's own Filter, with a simulated user."""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final, Literal, NamedTuple

from msgspec.structs import replace

from mailfilter.config.settings import DEFAULT_USER, Account, Settings
from mailfilter.errors import InputError
from mailfilter.filter import AccountStore, Batch, Filter, Lesson, Source
from mailfilter.filter.kept import Fate, Past, lesson_from

Feedback = Literal["all", "corrections", "kept", "none"]
Example = tuple[str, Batch]
"""A true label, and a batch of one message."""

ACCOUNT: Final = Account("", "", "evaluate", user=DEFAULT_USER)


class User(NamedTuple):
    feedback: Feedback = "all"
    """`kept` is `corrections` plus what the daemon infers from mail that stays where it is."""
    delay: int = 0
    """How many more messages come before each is taught."""
    unreported: float = 0
    """The share of missed spam that is read and left in the inbox."""
    opens_junk: bool = True
    wrong_labels: float = 0
    seeded: int = 0
    """The first so many messages are taught without being scored."""


class Result(NamedTuple):
    label: str
    score: float
    verdict: str
    probability: float


def read_index(corpus: Path) -> list[tuple[str, Path]]:
    index = corpus / "index"
    try:
        lines = index.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(
            f"cannot read {index}: {error.strerror}. A corpus lists `label path` lines there"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{index} is not UTF-8 text: save it again as UTF-8") from None
    entries = []
    for number, line in enumerate(lines, 1):
        match line.split(maxsplit=1):
            case [label, path]:
                label = label.lower() if label.lower() in ("spam", "ham") else label
                entries.append((label, corpus / path.strip()))
            case [_]:
                raise InputError(
                    f"{index}, line {number}: expected a label and a path, such as `ham data/1`"
                )
    return entries


def replay(
    examples: Iterable[Example], settings: Settings, user: User, seed: int = 0
) -> Iterator[Result]:
    """Score each message, and then teach what the user would."""
    chance = random.Random(seed)
    pending: deque[tuple[Batch, Lesson | Fate | None]] = deque()
    with Filter(replace(settings, state_dir=None)) as filter_:
        store = filter_.account_store(ACCOUNT)
        for number, (label, batch) in enumerate(examples):
            opposite = "ham" if label == "spam" else "spam"
            believed = opposite if chance.random() < user.wrong_labels else label
            if number < user.seeded:
                filter_.teach_batch(batch, [Lesson(believed, Source.SEED)], DEFAULT_USER)
                continue
            (judged,) = store.judge_batch(batch)
            yield Result(label, judged.score, judged.verdict, judged.probability)
            pending.append((batch, _reaction(user, believed, judged.verdict == "spam", chance)))
            if len(pending) > user.delay:
                due, lesson = pending.popleft()
                if isinstance(lesson, Fate):
                    lesson = inferred_lesson(store, due, lesson)
                if lesson:
                    filter_.teach_batch(due, [lesson], DEFAULT_USER)


def replay_categories(
    examples: Iterable[Example], settings: Settings, user: User
) -> Iterator[Result]:
    """The verdict is the likeliest category, and the score is its probability."""
    with Filter(replace(settings, state_dir=None)) as filter_:
        for number, (label, batch) in enumerate(examples):
            if number >= user.seeded:
                choices = filter_.choose_categories(batch, DEFAULT_USER)
                category, probability, _ = choices[0] if choices else ("unsure", 0.0, False)
                yield Result(label, probability, category, probability)
            if number < user.seeded or user.feedback != "none":
                filter_.teach_batch(batch, [Lesson(label, is_category=True)], DEFAULT_USER)


def inferred_lesson(store: AccountStore, message: Batch, fate: Fate) -> Lesson | None:
    """What the daemon would learn from a message that the user does not correct."""
    identity = message.digests[0].identity
    return lesson_from(fate, store.pasts([identity]).get(identity, Past()))


def _reaction(
    user: User, believed: str, junked: bool, chance: random.Random
) -> Lesson | Fate | None:
    """What the user teaches, or else what becomes of the message."""
    if user.feedback == "none":
        return None
    if junked and not user.opens_junk:
        believed = "spam"
    elif (
        not junked and believed == "spam" and user.unreported and chance.random() < user.unreported
    ):
        believed = "ham"
    if user.feedback == "all" or junked != (believed == "spam"):
        return Lesson(believed, rescue=junked and believed == "ham")
    if user.feedback == "corrections":
        return None
    return Fate.LEFT_IN_JUNK if junked else Fate.READ
