"""What it costs to serve every user of a real Postfix and Dovecot. It needs root."""

import argparse
import os
import random
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks import mailbox
from benchmarks.corpus import (
    Corpus,
    all_mail,
    for_the_wire,
    installation,
    renamed,
    row,
    seconds,
)
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.filter import Search
from mailfilter.imap.pool.visitor import LONGEST_WAIT
from tests.support.mail_server import MailServer
from tests.support.person import Person
from tests.support.postfix import Postfix
from tests.support.programs import account_table

FEW_USERS, MANY_USERS, LESSONS, RELOADS, MOVES = 40, 200, 500, 8, 20
SETUP_SECONDS = 3600


class _Mail:
    """Real mail. Each mailbox gets a sample of its own, as links to files that all share."""

    def __init__(self, corpora: Sequence[Corpus], server: Any) -> None:
        self._server, self._numbers = server, count()
        self._fresh = random.Random(0).sample(all_mail(corpora), 100)
        self._files: dict[str, list[Path]] = {"ham": [], "spam": []}
        folder = Path(tempfile.mkdtemp(dir=server.folder))
        for number, (label, raw) in enumerate(all_mail(corpora)):
            path = folder / f"1.{number}.benchmark,S={len(raw := for_the_wire(raw))}:2,S"
            path.write_bytes(raw)
            os.chown(path, server.owner.pw_uid, server.owner.pw_gid)
            os.utime(path, (mailbox.LAST_YEAR, mailbox.LAST_YEAR))
            self._files[label].append(path)

    def furnished_user(self, lessons: int) -> str:
        user: str = self._server.new_user()
        with Person(self._server.port, user) as person:
            person.select("INBOX")
            person.select("Junk")
        for folder, label, share in (("INBOX", "ham", 0.6), ("Junk", "spam", 0.4)):
            for path in random.Random(user).sample(self._files[label], round(share * lessons)):
                os.link(path, self._server.maildir(user, folder) / "cur" / path.name)
        return user

    def fresh(self) -> bytes:
        number = next(self._numbers)
        return renamed(self._fresh[number % len(self._fresh)][1], number)


def _private_memory(site: Any) -> str:
    lines = Path(f"/proc/{site.process.pid}/smaps_rollup").read_text().splitlines()
    return f"{sum(int(one.split()[1]) for one in lines if one.startswith('Private_')) / 977:.0f} MB"


def _processor_seconds(site: Any) -> float:
    """With that of threads that have ended."""
    fields = Path(f"/proc/{site.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _machine_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _counting_connections(port: int, counts: list[int]) -> Iterator[None]:
    done, established = threading.Event(), f":{port:04X} 01 "

    def count_them() -> None:
        while not done.wait(0.1):
            counts.append(Path("/proc/net/tcp").read_text().count(established))

    thread = threading.Thread(target=count_them)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _send_to_all(site: Any, postfix: Any, mail: _Mail, users: Sequence[str]) -> None:
    """Which uses every model, and makes each recipient a user."""
    with postfix.connect() as client:
        for user in users:
            client.sendmail("sender@example.org", user, mail.fresh())
    while postfix.queued():
        assert site.process.poll() is None, site.log
        time.sleep(0.5)
    wait_for(lambda: len(site.published()["accounts"]) == len(users), "users", SETUP_SECONDS)
    site.wait_until("watching", SETUP_SECONDS)


def _reload(site: Any, settings: str) -> None:
    before = site.log.count("reloaded the settings")
    site.configure(settings)
    site.process.send_signal(signal.SIGHUP)
    wait_for(lambda: site.log.count("reloaded the settings") > before, "the reload")


def _seconds_to_lessons(site: Any, server: Any, users: Sequence[str]) -> list[float]:
    """Of users who have been idle, so that each waits for their turn."""
    moved_at = {}
    for user in random.Random(0).sample(users, MOVES):
        # Old mail. The first UID is of the first delivery, which the daemon may have junked.
        server.doveadm("move", "-u", user, "Junk", "mailbox", "INBOX", "uid", "20")
        moved_at[user] = time.time()
    with Filter.open(site.state) as filter_:

        def learned_at() -> dict[str, float]:
            time.sleep(1)
            lessons = filter_.records.history(
                Search(event="lesson", since=min(moved_at.values()) - 5)
            )
            found = {one.user: one.time for one in lessons if one.source == "user"}
            return found if found.keys() == moved_at.keys() else {}

        return [at - moved_at[user] for user, at in wait_for(learned_at, "lessons", 300).items()]


def _few_users(site: Any, postfix: Any, mail: _Mail, users: Sequence[str], settings: str) -> None:
    _send_to_all(site, postfix, mail, users)
    row(f"{len(users)} users, just seeded: private memory", _private_memory(site))
    for number in range(RELOADS):
        _reload(site, f"{settings}[limits]\nconnections = {101 + number}")
        _send_to_all(site, postfix, mail, users)
    row(f"after {RELOADS} reloads, each with mail for all", _private_memory(site))
    row("disk", f"{sum(path.stat().st_size for path in site.state.rglob('*')) / 1e6:.0f} MB")


def _many_users(site: Any, server: Any, postfix: Any, mail: _Mail, users: Sequence[str]) -> None:
    counts: list[int] = []
    with _counting_connections(server.port, counts):
        _send_to_all(site, postfix, mail, users)
        row(f"{len(users)} users, just seeded: private memory", _private_memory(site))
        site.stop()
        listening = seconds(lambda: (site.launch(), wait_for(site.published)))
        watching = listening + seconds(lambda: site.wait_until("watching", SETUP_SECONDS))
        row("time to start", f"{listening:.1f} s", f"every user caught up after {watching:.1f} s")
        _send_to_all(site, postfix, mail, users)
        row("started again, with mail for all: private memory", _private_memory(site))
        time.sleep(LONGEST_WAIT)
    row("IMAP connections, at most", max(counts))
    ours, everyone, idle = _processor_seconds(site), _machine_seconds(), 2 * LONGEST_WAIT
    time.sleep(idle)
    row(
        "idle",
        f"{(_processor_seconds(site) - ours) / idle:.1%} of a core",
        f"the whole machine, Dovecot included, {(_machine_seconds() - everyone) / idle:.1%}",
    )
    waits = _seconds_to_lessons(site, server, users)
    row(f"from a move to its lesson, the longest of {MOVES}", f"{max(waits):.0f} s")


def whole_server(corpora: Sequence[Corpus], lessons: int = LESSONS) -> None:
    with MailServer(MANY_USERS + 1) as server, Postfix("lmtp", server) as postfix:
        mail, settings = _Mail(corpora, server), postfix.proxy_settings + server.table()
        with installation(account_table(server.port, mail.furnished_user(lessons))) as site:
            row(f"one account of {lessons} lessons: private memory", _private_memory(site.start()))
        with installation(settings) as site:
            site.start()
            users = [mail.furnished_user(lessons) for _ in range(FEW_USERS)]
            _few_users(site, postfix, mail, users, settings)
            users += [mail.furnished_user(lessons) for _ in range(MANY_USERS - FEW_USERS)]
            _many_users(site, server, postfix, mail, users)
            site.stop()
    if lessons == LESSONS:
        mailbox.disk_writes(corpora)


BENCHMARKS = {"whole-server": whole_server}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The same with fewer lessons for each user.")
    parser.add_argument("lessons", type=int)
    parser.add_argument("corpora", nargs="+", type=Path, metavar="CORPUS")
    arguments = parser.parse_args()
    whole_server([Corpus(folder) for folder in arguments.corpora], arguments.lessons)
