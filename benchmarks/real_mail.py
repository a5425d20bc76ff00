"""Real mail through the real daemon and real servers."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from benchmarks.accuracy import shuffled
from benchmarks.corpus import Corpus, all_mail, for_the_wire, installation, renamed, row
from benchmarks.toolkit import largest_lists
from demo.server import free_port, wait_for
from mailfilter.filter.batch import batched
from tests.support.dovecot import Dovecot
from tests.support.hop import Client, Hop, without_verdict
from tests.support.person import SEEN, Person
from tests.support.programs import account_table


def _deliver(site: Any, person: Any, group: Sequence[bytes], judged_before: int) -> list[str]:
    """Returns the folder that each message ends up in."""
    for raw in group:
        person.receive(raw)
    wait_for(lambda: len(site.json("history", "--event", "verdict")) == judged_before + len(group))
    time.sleep(0.3)
    return [person.places(raw)[0] for raw in group]


def on_dovecot(corpora: Sequence[Corpus]) -> None:
    """Seed with 300 of each label, deliver 1,000 others, and correct mistakes after every 20."""
    mail = [(label, renamed(raw, n)) for n, (label, raw) in enumerate(shuffled(corpora[0].mail, 0))]
    seeds = {
        label: [raw for other, raw in mail if other == label][:300] for label in ("ham", "spam")
    }
    used = {*seeds["ham"], *seeds["spam"]}
    arrivals = [message for message in mail if message[1] not in used][:1000]
    outcomes: Counter[tuple[str, str]] = Counter()
    with (
        Dovecot() as server,
        Person(server.port, server.new_user()) as person,
        installation(account_table(server.port, person.username)) as site,
    ):
        for ham, spam in zip(seeds["ham"], seeds["spam"], strict=True):
            person.receive(ham, "INBOX", [SEEN], days_old=5)
            person.receive(spam, "Junk", days_old=5)
        site.start()
        for group in batched(arrivals, 20):
            places = _deliver(site, person, [raw for _, raw in group], outcomes.total())
            for (label, raw), place in zip(group, places, strict=True):
                outcomes[label, place] += 1
                if place != (right := "Junk" if label == "spam" else "INBOX"):
                    person.drag(raw, place, right)
        mistakes = outcomes["ham", "Junk"] + outcomes["spam", "INBOX"]
        wait_for(lambda: site.status()["users"]["default"]["sources"].get("user", 0) == mistakes)
        row(*(f"{label} in {place}: {count}" for (label, place), count in sorted(outcomes.items())))
        row(
            f"{mistakes} corrections learned",
            f"{person.count('INBOX') + person.count('Junk')} messages held",
        )


def sorting(corpora: Sequence[Corpus]) -> None:
    """Four lists get a folder each, seeded with 20 messages. The fifth belongs in the inbox."""
    lists = [
        (name, renamed(raw, n))
        for n, (name, raw, _) in enumerate(shuffled(largest_lists(corpora[0]), 0))
    ]
    first, *folders = (name for name, _ in Counter(name for name, _ in lists).most_common())
    homes = {first: "INBOX"} | {name: name for name in folders}
    seeds = [
        entry for name in homes for entry in [entry for entry in lists if entry[0] == name][:20]
    ]
    arrivals = [entry for entry in lists if entry not in seeds][:600]
    outcomes: Counter[str] = Counter()
    with Dovecot() as server, Person(server.port, server.new_user()) as person:
        for folder in folders:
            person.client.create_folder(folder)
        for name, raw in seeds:
            person.receive(raw, homes[name], [SEEN], days_old=5)
        for raw in [raw for label, raw in corpora[0].mail if label == "spam"][-100:]:
            person.receive(for_the_wire(raw), "Junk", days_old=5)
        with installation(
            account_table(server.port, person.username, sort_folders=folders)
        ) as site:
            site.start()
            for group in batched(arrivals, 20):
                places = _deliver(site, person, [raw for _, raw in group], outcomes.total())
                for (name, raw), place in zip(group, places, strict=True):
                    outcomes[
                        "right"
                        if place == homes[name]
                        else "left in the inbox"
                        if place == "INBOX"
                        else "misfiled"
                    ] += 1
                    if place != homes[name]:
                        person.drag(raw, place, homes[name])
    row(*(f"{name}: {count}" for name, count in outcomes.most_common()))


def through_proxy(corpora: Sequence[Corpus]) -> None:
    """Every message must arrive as it was sent, but for verdict headers."""
    port = free_port()
    mail = all_mail(corpora)
    changed = 0
    with (
        Hop() as hop,
        installation(
            f'[proxy]\nlisten = "smtp://127.0.0.1:{port}"\nnext_hop = "{hop.url}"', mail[::10]
        ) as site,
    ):
        site.start()
        with Client(port) as client:
            for _, raw in mail:
                sent = for_the_wire(raw)
                assert client.submit(sent) == [250]
                arrived = hop.deliveries.pop().message
                assert arrived.startswith(b"X-Spam-")
                changed += without_verdict(arrived) != _without_forged_verdicts(sent)
    row(f"{len(mail):,} messages", f"{changed} changed")


def _without_forged_verdicts(raw: bytes) -> bytes:
    """Written apart from the product's own code, so that it can disagree."""
    head, blank, body = raw.partition(b"\r\n\r\n")
    kept, dropping = [], False
    for line in head.split(b"\r\n"):
        if not line.startswith((b" ", b"\t")):
            dropping = line.lower().startswith(
                (b"x-spam-flag:", b"x-spam-status:", b"x-spam-level:")
            )
        kept += [line] * (not dropping)
    return b"\r\n".join(kept) + blank + body


BENCHMARKS = {"on-dovecot": on_dovecot, "sorting": sorting, "through-proxy": through_proxy}
