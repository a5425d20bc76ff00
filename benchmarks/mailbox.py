"""The speed and cost of watching accounts on Dovecot."""

import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

from benchmarks.corpus import (
    Corpus,
    all_mail,
    for_the_wire,
    installation,
    renamed,
    resident_mb,
    row,
    seconds,
)
from demo.mail import make
from demo.server import wait_for
from mailfilter.filter.batch import batched
from mailfilter.units import DAY
from tests.support.dovecot import Dovecot
from tests.support.person import FLAGGED, SEEN, Person
from tests.support.programs import account_table
from tests.support.rig import Rig

SAMPLES = 5
# Dovecot tells an idling client this long after a change.
NOTICE_SECONDS = 0.5
LAST_YEAR = time.time() - 365 * DAY


def _furnish(server: Any, corpora: Sequence[Corpus], inbox: int, junk: int = 1000) -> Any:
    """An account whose newest 1,000 messages in each folder are real mail."""
    person = Person(server.port, server.new_user())
    for folder, label, size in (("INBOX", "ham", inbox), ("Junk", "spam", junk)):
        person.select(folder)
        real = [for_the_wire(raw) for other, raw in all_mail(corpora) if other == label]
        server.fill(
            person.username,
            folder,
            (make(label, number) for number in range(size - 1000)),
            date=LAST_YEAR,
        )
        server.fill(person.username, folder, random.Random(0).sample(real, 1000), date=LAST_YEAR)
        person.select(folder)
    return person


def _stored(site: Any, query: str) -> int:
    with closing(sqlite3.connect(site.state / "mailfilter.db")) as store:
        return int(store.execute(query).fetchone()[0])


def _spin_until(condition: Callable[[], object]) -> float:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return time.perf_counter()


def _junk_changed(server: Any, person: Any) -> Callable[[], bool]:
    """Seen in the Maildir, so that looking does not load the server."""

    def stamps() -> list[int]:
        return [
            (server.maildir(person.username, "Junk") / part).stat().st_mtime_ns
            for part in ("cur", "new")
        ]

    before = stamps()
    return lambda: stamps() != before


def _after_notice(
    cause: Callable[[], object],
    done: Callable[[], Callable[[], object]],
    react: Callable[[], object] = lambda: None,
) -> float:
    """Milliseconds from Dovecot's IDLE notice until the condition that `done` makes holds."""
    while True:
        time.sleep(1.5)
        condition = done()
        cause()
        noticed = time.perf_counter() + NOTICE_SECONDS
        react()
        # Earlier than the notice means that the daemon was about to look anyway.
        if (took := _spin_until(condition) - noticed) > -0.05:
            return 1e3 * took


def _bare_latency(server: Any, person: Any, spam: Callable[[], None]) -> float:
    with Person(server.port, person.username) as watcher:
        first = watcher.client.select_folder("INBOX")[b"UIDNEXT"]
        watcher.client.idle()

        def react() -> None:
            watcher.client.idle_check(5)
            watcher.client.idle_done()
            watcher.client.fetch([first], ["BODY.PEEK[]"])
            watcher.client.move([first], "Junk")

        return _after_notice(spam, partial(_junk_changed, server, person), react)


def latency(corpora: Sequence[Corpus]) -> None:
    numbers = count(1_000_000)
    with Dovecot() as server:
        for size in (1000, 100_000):
            with (
                _furnish(server, corpora, size, size) as person,
                installation(account_table(server.port, person.username)) as site,
            ):

                def spam(person: Any = person) -> None:
                    person.receive(make("spam", next(numbers)))

                person.select("Trash")
                bare = [_bare_latency(server, person, spam) for _ in range(SAMPLES)]
                row(
                    f"first start, {size:,} in the inbox and in Junk",
                    f"{seconds(site.start):.1f} s",
                )
                site.run(
                    "train",
                    "--spam",
                    site.write("spam", [make("spam", number) for number in range(40)]),
                )
                _wait_for_index(site)
                moves = [
                    _after_notice(spam, partial(_junk_changed, server, person))
                    for _ in range(SAMPLES)
                ]
                lessons = [_lesson_latency(person, site) for _ in range(SAMPLES)]
                for work, times in (("in Junk", moves), ("learned", lessons)):
                    ours, floor = statistics.median(times), statistics.median(bare)
                    row(
                        f"IDLE notice to {work}, {size:,}",
                        f"{ours:.0f} ms",
                        f"bare {floor:.0f} ms",
                        f"{ours - floor:+.0f} ms",
                    )


def _wait_for_index(site: Any) -> None:
    wait_for(lambda: not _stored(site, "SELECT sum(to_index) FROM folders"), seconds=120)


def _lesson_latency(person: Any, site: Any) -> float:
    def junk_the_oldest() -> None:
        person.client.move(person.client.search("1"), "Junk")

    def learned() -> Callable[[], bool]:
        before = _stored(site, "SELECT position FROM models")
        return lambda: _stored(site, "SELECT position FROM models") > before

    person.select("INBOX")
    return _after_notice(junk_the_oldest, learned)


def backlog(corpora: Sequence[Corpus]) -> None:
    waiting = [
        renamed(raw, number)
        for number, (_, raw) in enumerate(random.Random(1).sample(all_mail(corpora), 5000))
    ]
    with (
        Dovecot() as server,
        _furnish(server, corpora, 1000) as person,
        installation(account_table(server.port, person.username)) as site,
    ):
        site.start().stop()

        def deliver() -> list[int]:
            server.fill(person.username, "INBOX", waiting, seen=False)
            person.select("INBOX")
            return list(person.client.search("UNSEEN"))

        def catch_up() -> None:
            site.launch()
            done = (
                "SELECT (SELECT count(*) FROM events WHERE event = 'verdict') = 5000 AND NOT"
                " (SELECT count(*) FROM copies WHERE errand != '')"
            )
            wait_for(lambda: _stored(site, done))

        deliver()
        ours = seconds(catch_up)
        site.stop()
        share = 5000 // _stored(
            site, "SELECT count(*) FROM events WHERE event = 'verdict' AND label = 'spam'"
        )
        person.drag_all("INBOX", "Trash", "UNSEEN")
        uids = deliver()

        def bare() -> None:
            for group in batched(uids, 200):
                person.client.fetch(group, ["BODY.PEEK[]"])
                person.client.move(group[::share], "Junk")

        floor = seconds(bare)
        row(
            "5,000 waiting at start-up",
            f"{ours:.2f} s",
            f"bare {floor:.2f} s",
            f"{ours / floor:.1f}x its time",
        )


def mass_junking(corpora: Sequence[Corpus]) -> None:
    with (
        Dovecot() as server,
        _furnish(server, corpora, 100_000) as person,
        installation(account_table(server.port, person.username)) as site,
    ):
        site.start().run(
            "train", "--spam", site.write("spam", [make("spam", number) for number in range(40)])
        )
        started = time.perf_counter()
        person.drag_all("INBOX", "Junk", "1:5000")
        person.receive(make("spam", 1_000_000))
        judged = seconds(
            lambda: wait_for(
                lambda: _stored(site, "SELECT count(*) FROM events WHERE event = 'verdict'")
            )
        )
        wait_for(
            lambda: _stored(site, "SELECT count(*) FROM lessons WHERE source = 'user'") == 5040,
            seconds=120,
        )
        row(
            "5,000 of 100,000 dragged to Junk",
            f"learned in {time.perf_counter() - started:.1f} s",
            f"new mail judged in {judged:.1f} s",
        )


def _processor_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def footprint(corpora: Sequence[Corpus]) -> None:
    with Dovecot() as server:
        users = []
        for _ in range(20):
            with _furnish(server, corpora, 1000) as person:
                users.append(person.username)

        def accounts(number: int, models: int) -> str:
            return "".join(
                account_table(server.port, user, name=f"a{n}", user=f"u{n % models}")
                for n, user in enumerate(users[:number])
            )

        resident = []
        for number in (1, 3):
            with installation(accounts(number, number)) as site:
                resident.append(resident_mb(site.start().process.pid))
        row(
            "resident, one account, just seeded",
            f"{resident[0]:.0f} MB",
            f"{(resident[1] - resident[0]) / 2:.0f} MB more per user",
        )
        with installation(accounts(20, 2)) as site:
            site.launch()
            site.wait_until("watching", 300)
            time.sleep(2)
            before = _processor_seconds(site.process.pid)
            time.sleep(80)
            row(
                "idle, 20 accounts",
                f"{(_processor_seconds(site.process.pid) - before) / 80:.2%} of a core",
            )


def disk_writes(corpora: Sequence[Corpus]) -> None:
    """Bytes handed to the kernel, on simulated days in which every message becomes a lesson."""

    def written() -> int:
        return int(Path("/proc/self/io").read_text().split()[3])

    mail = enumerate(cycle(random.Random(1).sample(all_mail(corpora), 2000)))
    with (
        Dovecot() as server,
        tempfile.TemporaryDirectory() as folder,
        _furnish(server, corpora, 1000) as person,
        Rig(server, Path(folder), person.username) as rig,
    ):
        rig.configure("[model]\nmax_automatic_lessons = 1000", settle_days=1)
        rig.sync()
        totals = []
        for _ in range(7):
            totals.append(written())
            for turn in range(200):
                number, (_, raw) = next(mail)
                rig.deliver(renamed(raw, number))
                rig.select("INBOX")
                rig.client.add_flags(
                    rig.client.search("UNSEEN"), [SEEN, FLAGGED][: 1 + (turn % 20 == 0)]
                )
                rig.wait(1 / 200)
                maintenance = rig.filter.maintenance
                (maintenance.load_and_save if turn % 50 else maintenance.trim)()
        row("disk writes, 200 messages a day", f"{(written() - totals[1]) / 6e6:.0f} MB a day")


BENCHMARKS = {
    "latency": latency,
    "backlog": backlog,
    "mass-junking": mass_junking,
    "footprint": footprint,
    "disk-writes": disk_writes,
}
