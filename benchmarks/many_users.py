"""What the models of many users cost a daemon: memory, disk, time to start, and idling."""

import random
import statistics
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Final

from benchmarks.corpus import Corpus, all_mail, installation, resident_mb, row, seconds
from benchmarks.delivery import _ask_spamd
from benchmarks.mailbox import _processor_seconds
from benchmarks.sharing import teach
from demo.server import free_port
from mailfilter import Filter

LESSONS: Final = 500
IDLE_SECONDS: Final = 30


def _ask(port: int, head: str, user: int, raw: bytes) -> None:
    _ask_spamd(port, f"{head}\r\nUser: user{user}", raw)


def _measure(site: Any, port: int, users: int, mail: Sequence[tuple[str, bytes]]) -> None:
    """Every user gets a lesson and then a verdict, in turns, which is the worst for memory."""
    start, chance, private = seconds(site.start), random.Random(0), []
    pid = site.process.pid
    for user in range(users):
        label, raw = chance.choice(mail)
        _ask(port, f"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: {label}", user, raw)
        private.append(resident_mb(pid, "RssAnon"))
    verdicts = []
    for user in range(users):
        verdicts.append(
            seconds(partial(_ask, port, "CHECK SPAMC/1.5", user, chance.choice(mail)[1]))
        )
        private.append(resident_mb(pid, "RssAnon"))
    time.sleep(IDLE_SECONDS / 2)
    before = _processor_seconds(pid)
    time.sleep(IDLE_SECONDS)
    idle = (_processor_seconds(pid) - before) / IDLE_SECONDS
    disk = sum(path.stat().st_size for path in Path(site.state).rglob("*")) / 1e6
    site.stop()
    cells = f"{max(private):.0f} MB", f"{disk:.0f} MB", f"{start:.1f} s", f"{idle:.2%}"
    row(users, *cells, f"{1e3 * statistics.median(verdicts):.1f} ms")


def many_users(corpora: Sequence[Corpus]) -> None:
    examples, port = [example for corpus in corpora for example in corpus.digests], free_port()
    row("Users", "Most private memory", "Disk", "Start", "Idle", "A verdict, median")
    with installation(f'[spamd]\nlisten = "127.0.0.1:{port}"\nallow_tell = true') as site:
        for first, users in ((0, 1), (1, 40), (40, 200)):
            with Filter.open(site.state) as filter_:
                for user in range(first, users):
                    teach(filter_, f"user{user}", random.Random(user).sample(examples, LESSONS))
                filter_.maintenance.load_and_save()
            _measure(site, port, users, all_mail(corpora))


BENCHMARKS = {"many-users": many_users}
