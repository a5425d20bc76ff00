"""The speed of commands, the digest and the metrics, by the size of the store."""

import random
import statistics
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from typing import Any, Final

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
from mailfilter.filter import Batch, Lesson
from mailfilter.message.parse import parse
from tests.support.mail_server import MailServer
from tests.support.programs import free_port
from tests.support.scraping import scrape

# Users, and lessons for each.
SIZES: Final = ((1, 1000), (1, 50_000), (200, 100))
LESSONS_PER_ARRIVAL: Final = 10
DIFFERENT_MESSAGES: Final = 2000
GROUP: Final = 25
SETUP_SECONDS: Final = 1800

_OF_ALL_USERS: Final = ("status --check", "status", "users", "doctor", "digest")
_OF_ONE_USER: Final = (
    "allow club.example",
    "block shop.example",
    "history --subject meeting",
    "explain <lesson.7@benchmark.example>",
    "train --spam <lesson.7@benchmark.example>",
    "undo <lesson.7@benchmark.example> --lessons",
    "forget --since 1d --dry-run",
    "undo --since 1d",
    "undo --since 1d --lessons",
)

Taught = tuple[Batch, list[Lesson]]


def _lessons(filter_: Filter, mail: Sequence[Labelled]) -> Iterator[Taught]:
    """Without end. Each message is read once, and comes again and again as another."""
    read = cycle((label, parse(raw)) for label, raw in mail)
    for first in count(0, GROUP):
        labels, digests = zip(*islice(read, GROUP), strict=True)
        others = [
            one._replace(identity=f"{n:032x}", message_id=f"<lesson.{n}@benchmark.example>")
            for n, one in enumerate(digests, first)
        ]
        yield filter_.prepare(others), list(map(Lesson, labels))


def _fill(site: Any, server: Any, mail: Sequence[Labelled], users: list[str], lessons: int) -> None:
    """Then the daemon finds new mail in each inbox, so that there are verdicts and moves."""
    with Filter.open(config=site.config) as filter_:
        taught = _lessons(filter_, mail)
        for user in users:
            filter_.users.add(user, user, None)
            filter_.teach_many(islice(taught, lessons // GROUP), user)
    site.launch()
    site.wait_until("watching", SETUP_SECONDS)
    site.stop()
    arriving = (renamed(raw, number) for number, (_, raw) in enumerate(cycle(mail)))
    for user in users:
        server.fill(user, "INBOX", islice(arriving, lessons // LESSONS_PER_ARRIVAL), seen=False)
    site.launch()
    site.wait_until("watching", SETUP_SECONDS)


def measure(mail: Sequence[Labelled], users: int, lessons: int) -> dict[str, float]:
    port = free_port()
    with (
        MailServer(users) as server,
        installation(f'[metrics]\nlisten = "127.0.0.1:{port}"\n{server.table()}') as site,
    ):
        names = [server.new_user() for _ in range(users)]
        _fill(site, server, mail, names, lessons)
        times = {
            "the first scrape of a minute": seconds(lambda: scrape(port)),
            "another scrape": statistics.median(seconds(lambda: scrape(port)) for _ in range(9)),
        }
        commands = {command: command.split() for command in _OF_ALL_USERS}
        commands["backup"] = ["backup", site.folder / "backup"]
        commands["report"] = ["report", "--output", site.folder / "page.html", "--user", names[0]]
        commands |= {command: [*command.split(), "--user", names[0]] for command in _OF_ONE_USER}
        commands["users remove"] = ["users", "remove", "--yes", names[-1]]
        for name, words in commands.items():
            times[name] = process_seconds(site.command(*words), repeats=1)
    return times


def operating(corpora: Sequence[Corpus]) -> None:
    mail = all_mail(corpora)
    mail = random.Random(0).sample(mail, min(len(mail), DIFFERENT_MESSAGES))
    first, *others = [measure(mail, *size) for size in SIZES]
    row("", *(f"{users} x {lessons:,} lessons" for users, lessons in SIZES))
    for work, least in first.items():
        cells = (f"{1e3 * times[work]:,.0f} ms, {times[work] / least:.1f}x" for times in others)
        row(work, f"{1e3 * least:,.0f} ms", *cells)


BENCHMARKS = {"operating": operating}
