"""Play a user's first weeks through the daemon's own rules.

The account starts with some wanted mail, and perhaps some spam in Junk. Each day mail arrives, and
each evening the user archives what they want, drags missed spam to Junk and rescues junked ham.
"""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeVar

from msgspec.structs import replace

from mailfilter.config.settings import DEFAULT_USER, Settings
from mailfilter.errors import InputError
from mailfilter.evaluation.replay import ACCOUNT, Example, Result, inferred_lesson
from mailfilter.filter import Filter, Lesson, Source
from mailfilter.filter.batch import batched
from mailfilter.filter.kept import Fate

MESSAGES_A_DAY: Final = 25

Mail = TypeVar("Mail")


class Life(NamedTuple):
    held_ham: int = 500
    """The account starts with the first so many wanted messages."""
    held_spam: int = 0
    """And with the newest so many spam of the same stretch in Junk."""
    arrivals: int = 1000


def split(
    examples: Sequence[tuple[str, Mail]], life: Life
) -> tuple[list[tuple[str, Mail]], Sequence[tuple[str, Mail]]]:
    """The mail that is already there, and the mail to come."""
    ham = [number for number, (label, _) in enumerate(examples) if label == "ham"]
    if len(ham) < life.held_ham or (life.held_ham and ham[life.held_ham - 1] + 1 == len(examples)):
        raise InputError(f"there is no mail after {life.held_ham} ham: lower --held-ham")
    start = ham[life.held_ham - 1] + 1 if life.held_ham else 0
    junk = [number for number in reversed(range(start)) if examples[number][0] == "spam"]
    held = sorted(ham[: life.held_ham] + junk[: life.held_spam])
    return [examples[number] for number in held], examples[start:][: life.arrivals]


def live(
    held: Sequence[Example], coming: Sequence[Example], settings: Settings
) -> Iterator[Result]:
    with Filter(replace(settings, state_dir=None)) as filter_:
        store = filter_.account_store(ACCOUNT)
        seeds = ((batch, [Lesson(label, Source.SEED)]) for label, batch in held)
        filter_.teach_many(seeds, DEFAULT_USER)
        for day in batched(coming, MESSAGES_A_DAY):
            wrong, right = list[Example](), list[Example]()
            for label, batch in day:
                (judged,) = store.judge_batch(batch)
                is_right = (judged.verdict == "spam") == (label == "spam")
                (right if is_right else wrong).append((label, batch))
                yield Result(label, judged.score, judged.verdict, judged.probability)
            # Drags teach at once, and what merely stays where it is teaches afterwards.
            for label, batch in wrong:
                filter_.teach_batch(batch, [Lesson(label, rescue=label == "ham")], DEFAULT_USER)
            for label, batch in right:
                fate = Fate.LEFT_IN_JUNK if label == "spam" else Fate.ENDORSED
                if lesson := inferred_lesson(store, batch, fate):
                    filter_.teach_batch(batch, [lesson], DEFAULT_USER)
