"""Whether the order of lessons, a run of one label, a few slips or age can tip the model."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.accuracy import Examples, judge, of_label, shuffled, taught, teach
from benchmarks.corpus import Corpus, row
from mailfilter import Filter
from mailfilter.config.settings import DEFAULT_USER, Model, Settings
from mailfilter.filter import Lesson, Source
from mailfilter.filter.batch import batched, spread_evenly

SLIPS: Final = 10


class Split(NamedTuple):
    """One label's mail."""

    lessons: Examples
    more: Examples
    test: Examples


def _split(examples: Examples, label: str, lessons: int, test: int) -> Split:
    """A small corpus gives two fifths to the lessons, one to further lessons, and two to test."""
    mail = [(label, digest) for digest in of_label(examples, label)]
    first, more = min(lessons, 2 * len(mail) // 5), min(200, len(mail) // 5)
    return Split(mail[:first], mail[first : first + more], mail[first + more :][:test])


def _mistakes(filter_: Filter, ham: Split, spam: Split) -> str:
    junked, caught = (
        [one.verdict for one in judge(filter_, [digest for _, digest in part.test])].count("spam")
        for part in (ham, spam)
    )
    return f"{junked}, {len(spam.test) - caught}"


def _aged(lessons: Examples, ham: Split, spam: Split) -> Iterator[tuple[str, str]]:
    model = Model(max_automatic_lessons=len(ham.lessons) // 2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Filter(Settings(folder / "old", model)) as filter_:
            for group in batched(lessons):
                batch = filter_.prepare([digest for _, digest in group])
                kept = [Lesson(label, Source.KEPT) for label, _ in group]
                filter_.teach_batch(batch, kept, DEFAULT_USER)
                filter_.maintenance.trim()
            yield "aged to half of the ham", _mistakes(filter_, ham, spam)
            filter_.maintenance.back_up(folder / "backup")
        with Filter(Settings(folder / "new", model)) as filter_:
            filter_.maintenance.restore(folder / "backup")
            yield "then backup and restore", _mistakes(filter_, ham, spam)
            list(filter_.maintenance.rebuild())
            yield "then rebuild", _mistakes(filter_, ham, spam)


def _cases(examples: Examples) -> Iterator[tuple[str, str]]:
    ham, spam = _split(examples, "ham", 600, 1000), _split(examples, "spam", 300, 500)
    lessons = spread_evenly([*ham.lessons, *spam.lessons])
    yield "ham and spam tested", f"{len(ham.test)}, {len(spam.test)}"
    cases: dict[str, tuple[Examples, Examples]] = {
        "mixed": (lessons, []),
        "mixed, one at a time": ([], lessons),
        "spam first": ([*spam.lessons, *ham.lessons], []),
        "ham first": ([*ham.lessons, *spam.lessons], []),
        "spam, then ham one at a time": (spam.lessons, ham.lessons),
        "ham, then spam one at a time": (ham.lessons, spam.lessons),
        "200 more ham": (lessons, ham.more),
        "200 more spam": (lessons, spam.more),
        "10 ham called spam": (lessons, [("spam", digest) for _, digest in ham.more[:SLIPS]]),
        "10 spam called ham": (lessons, [("ham", digest) for _, digest in spam.more[:SLIPS]]),
    }
    for name, (at_once, one_by_one) in cases.items():
        with taught(at_once) as filter_:
            teach(filter_, one_by_one)
            yield name, _mistakes(filter_, ham, spam)
    yield from _aged(lessons, ham, spam)


def steadiness(corpora: Sequence[Corpus]) -> None:
    draws = {
        f"{corpus.name}, {order}": examples
        for corpus in corpora
        for order, examples in (
            ("in order", corpus.digests),
            ("shuffled", shuffled(corpus.digests, 0)),
        )
    }
    row("ham junked, spam missed", *draws)
    for cells in zip(*map(_cases, draws.values()), strict=True):
        row(cells[0][0], *(figures for _, figures in cells))


BENCHMARKS = {"steadiness": steadiness}
