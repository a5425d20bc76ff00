"""The speed of corrections, health checks and metrics, by the size of the store."""

import statistics
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from benchmarks.corpus import (
    Corpus,
    Labelled,
    all_mail,
    installation,
    process_seconds,
    renamed,
    row,
    seconds,
)
from mailfilter import Filter
from mailfilter.filter import Lesson
from mailfilter.filter.batch import batched
from mailfilter.message.parse import parse
from tests.support.programs import free_port
from tests.support.scraping import scrape

# Users, and lessons for each.
SIZES = ((1, 1000), (1, 50_000), (200, 250))


def _fill(site: Any, source: Sequence[Labelled], users: Sequence[str], lessons: int) -> None:
    """Each user also gets a verdict for every fifth lesson."""
    mail = enumerate(cycle(source[:: max(len(source) // lessons, 1)]))
    for user in users:
        own = [(label, renamed(raw, number)) for number, (label, raw) in islice(mail, lessons)]
        with Filter.open(site.state) as filter_:
            batches = (
                (
                    filter_.prepare([parse(raw) for _, raw in group]),
                    [Lesson(label) for label, _ in group],
                )
                for group in batched(own)
            )
            filter_.teach_many(batches, user)
            for _, raw in own[::5]:
                filter_.screen(raw, [user], "spamd")


def measure(source: Sequence[Labelled], users: int, lessons: int) -> dict[str, float]:
    names, port = [f"user{number}@example.test" for number in range(users)], free_port()
    listeners = {"metrics": port, "spamd": free_port()}
    tables = "".join(f'[{key}]\nlisten = "127.0.0.1:{one}"\n' for key, one in listeners.items())
    with installation(tables) as site:
        _fill(site, source, names, lessons)
        site.start()
        times = {
            "the first scrape of a minute": seconds(lambda: scrape(port)),
            "another scrape": statistics.median(seconds(lambda: scrape(port)) for _ in range(9)),
        }
        for command in ("status --check", "status"):
            times[command] = process_seconds(site.command(*command.split()))
        for command in (
            "block shop.example",
            "history --subject meeting",
            "explain <copy.7@benchmark.example>",
            "train --spam <copy.7@benchmark.example>",
            "undo <copy.7@benchmark.example> --lessons",
            "forget --since 1d --dry-run",
            "undo --since 1d --lessons",
        ):
            words = [*command.split(), "--user", names[0]]
            times[command] = process_seconds(site.command(*words), repeats=1)
    return times


def operating(corpora: Sequence[Corpus]) -> None:
    columns = [measure(all_mail(corpora), *size) for size in SIZES]
    row("", *(f"{users} x {lessons:,} lessons" for users, lessons in SIZES))
    for work in columns[0]:
        row(work, *(f"{1e3 * times[work]:,.0f} ms" for times in columns))


BENCHMARKS = {"operating": operating}
