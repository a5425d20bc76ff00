"""How long new spam stays in the inbox. It needs no corpus: `python -m benchmarks.waiting`."""

import os
import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Final

from benchmarks.corpus import installation, row
from demo.mail import make
from tests.support.dovecot import Dovecot
from tests.support.person import SEEN, Person
from tests.support.programs import account_table
from tests.support.providers import hiding
from tests.support.relay import ImapRelay

LONGEST_GAP: Final = 3.0
ACCOUNTS: Final = 10
DELIVERIES: Final = 500
FOLDERS: Final = 500
DELIVERIES_WITH_FOLDERS: Final = 40
ROUND_TRIP: Final = 0.03
# Longer than a missed notice costs.
PATIENCE: Final = 120.0


def _furnished(server: Any) -> Any:
    person = Person(server.port, server.new_user())
    for number in range(40):
        person.receive(make("ham", number), flags=[SEEN], days_old=10)
        person.receive(make("spam", number), "Junk", days_old=10)
    return person


def _waits(server: Any, person: Any, count: int) -> list[float]:
    """From the start of each delivery until the message is in Junk's Maildir."""
    junk = server.maildir(person.username, "Junk")

    def junked() -> int:
        # In this order, a file on its way from new to cur is never counted twice.
        return len(os.listdir(junk / "cur")) + len(os.listdir(junk / "new"))

    gaps, before = random.Random(person.username), junked()
    delivered: list[float] = []
    waits: list[float] = []
    due = time.monotonic()
    while len(waits) < count:
        if len(delivered) < count and time.monotonic() >= due:
            delivered.append(time.monotonic())
            person.receive(make("spam", 100 + len(delivered)))
            due = time.monotonic() + gaps.uniform(0, LONGEST_GAP)
        # Mail is moved in the order in which it came.
        waits += [time.monotonic() - at for at in delivered[len(waits) : junked() - before]]
        if time.monotonic() > due + PATIENCE:
            raise TimeoutError("a message was never moved")
        time.sleep(0.01)
    return waits


def _report(case: str, waits: Sequence[float], limit: float) -> bool:
    median, longest = statistics.median(waits), max(waits)
    row(case, len(waits), f"{median:.2f} s", f"{longest:.2f} s", f"{limit:.0f} s")
    return longest <= limit


def random_gaps() -> bool:
    with Dovecot() as server:
        people = [_furnished(server) for _ in range(ACCOUNTS)]
        tls = {"port": server.tls_port, "security": "tls", "ca_file": str(server.certificate)}
        tables = (
            account_table(
                username=person.username,
                name=f"account{number}",
                user=f"user{number}",
                **(tls if number % 2 else {"port": server.port}),
            )
            for number, person in enumerate(people)
        )
        with installation("".join(tables)) as site, ThreadPoolExecutor(ACCOUNTS) as pool:
            site.start()
            each = pool.map(lambda person: _waits(server, person, DELIVERIES // ACCOUNTS), people)
            waits = [wait for some in each for wait in some]
    return _report(f"{ACCOUNTS} accounts, half of them on TLS", waits, 2)


def many_folders(*, list_status: bool) -> bool:
    with Dovecot() as server, _furnished(server) as person, ImapRelay(server.port) as relay:
        if not list_status:
            relay.rewrite = hiding("LIST-STATUS")
        for number in range(FOLDERS):
            person.client.create_folder(f"Folder {number}")
            person.receive(make("ham", 100 + number), f"Folder {number}", [SEEN], days_old=10)
        with installation(account_table(relay.port, person.username)) as site:
            site.start()
            relay.round_trip = ROUND_TRIP
            waits = _waits(server, person, DELIVERIES_WITH_FOLDERS)
    case = f"{FOLDERS} folders at {ROUND_TRIP * 1000:.0f} ms"
    return _report(f"{case}, {'with' if list_status else 'without'} LIST-STATUS", waits, 3)


if __name__ == "__main__":
    row("Case", "Deliveries", "Median wait", "Longest", "Limit")
    met = [random_gaps(), many_folders(list_status=True), many_folders(list_status=False)]
    raise SystemExit(not all(met))
