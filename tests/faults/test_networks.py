import itertools
import time
from contextlib import ExitStack

import pytest

from demo.mail import make
from demo.server import wait_for
from mailfilter.imap import session, watcher
from tests.support.dovecot import Dovecot
from tests.support.hop import Client
from tests.support.person import SEEN, Person
from tests.support.proxy import Bench
from tests.support.relay import REFUSALS, ImapRelay, Relay
from tests.support.rig import Rig, teach_basics
from tests.support.running import persevere

FAULTS = ["cut", "cut-reply", "stall", "split"]


@pytest.mark.parametrize("fault", [*FAULTS, *REFUSALS])
def test_a_fault_at_each_imap_command(empty, fault, scale, monkeypatch):
    """Each round has a spam to move, a receipt to sort, a drag to Junk and a rescue."""
    monkeypatch.setattr(session, "SILENCE_SECONDS", 0.4 if fault == "stall" else 45)
    rig = empty.seed(60)
    rig.client.create_folder("Receipts")
    for number in range(15):
        rig.receive(make("receipt", number), "Receipts", [SEEN], days_old=5)

    def sync():
        return persevere(rig)

    with (ImapRelay if fault in REFUSALS else Relay)(rig.server.port) as relay:
        rig.configure(port=relay.port, sort_folders=["Receipts"])
        sync()
        step = scale({"cut-reply": 3, "stall": 23}.get(fault, 11), 1)
        for at in itertools.count(0, step):
            relay.arm(None, None)
            missed = rig.receive(make("sly", at, From=f"a@sly{at}.example"), flags=[SEEN])
            filed = rig.receive(make("ham", 100 + at), "Junk")
            sync().stop()
            spam, receipt = (
                rig.receive(make("spam", 100 + at)),
                rig.receive(make("receipt", 100 + at)),
            )
            rig.drag(missed, "INBOX", "Junk")
            rig.drag(filed, "Junk", "Archive")
            relay.arm(fault, at)
            sync()
            mail = (spam, receipt, missed, filed)
            assert [rig.places(raw) for raw in mail] == [
                ["Junk"],
                ["Receipts"],
                ["Junk"],
                ["Archive"],
            ], at
            assert [rig.lesson(raw) for raw in mail] == [
                None,
                None,
                ("spam", "user"),
                ("ham", "user"),
            ], at
            assert rig.lesson(receipt, "category") is None
            if not relay.has_struck:
                break
    assert at > 40


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_each_next_hop_command(dovecot, tmp_path, fault):
    user = dovecot.new_user()
    with (
        Relay(dovecot.lmtp_port) as relay,
        Person(dovecot.port, user) as person,
        ExitStack() as stack,
    ):
        bench, hop = Bench(tmp_path, stack), f"lmtp://127.0.0.1:{relay.port}"
        bench.start(next_hop=hop, more="[limits]\nidle_seconds = 1e6")

        def send(raw):
            with bench.outwaiting(relay.silence), Client(bench.address) as client:
                for command in (
                    "MAIL FROM:<a@b.example>",
                    f"RCPT TO:<{user}>",
                    "DATA",
                    raw.decode() + ".",
                ):
                    if (code := client.code(command)) >= 400:
                        break
                return code

        for at in range(5):
            raw = make("ham", 100 + at)
            relay.arm(fault, at)
            first = send(raw)
            assert first == (250 if fault == "split" else 451)
            relay.arm(None, None)
            assert first == 250 or send(raw) == 250
            lost_acceptance = at == 4 and fault in ("cut-reply", "stall")
            assert person.places(raw) == ["INBOX"] * (1 + lost_acceptance)


def test_the_watcher_outlasts_restarts_silence_and_folder_changes_without_spinning(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(session, "SILENCE_SECONDS", 1)
    numbers = itertools.count(100)
    with Dovecot() as server, Relay(server.port) as relay, Rig(server, tmp_path) as rig:
        rig.configure(port=relay.port)
        teach_basics(rig.filter)
        running = watcher.Watcher(rig.filter, rig.account)
        running.start()

        def filters():
            moves = len(rig.events(event="move"))
            spam = rig.receive(make("spam", next(numbers)))
            wait_for(lambda: len(rig.events(event="move")) > moves, "the move")
            assert rig.uids(spam, "Junk")
            wait_for(lambda: running.status.state == "watching")
            rig.select("Trash")

        try:
            wait_for(lambda: running.status.state == "watching")
            relay.arm(None, None)
            stopped_at = time.monotonic()
            server.stop()
            wait_for(lambda: relay.connections >= 2, "tries to reconnect")
            assert running.status.state == "error"
            assert relay.connections <= 1 + (time.monotonic() - stopped_at) / watcher.FIRST_RETRY
            server.renumber(rig.username, "INBOX")
            server.start()
            rig.log_in()
            filters()
            relay.arm("stall", 0)
            filters()
            rig.client.rename_folder("Junk", "Old")
            filters()
            rig.client.delete_folder("Old")
            rig.client.delete_folder("Junk")
            rig.log_in()
            filters()
            assert rig.held() == (40, 40)
        finally:
            running.stop()
            running.join(10)


def test_over_quota_mail_stays_put_until_there_is_room(tmp_path):
    # Dovecot 2.3 lets a MOVE through at any quota, so this needs a server that must COPY.
    with Dovecot("IMAP4rev1 UIDPLUS") as server, Rig(server, tmp_path, "small@example.test") as rig:
        rig.seed().sync()
        spam, dragged = rig.receive(make("spam", 100)), rig.receive(make("spam", 101))
        rig.select("Trash")
        server.fill(rig.username, "Trash", [make("ham", 1)] * 1000, date=1e9)
        server.doveadm("quota", "recalc", "-u", rig.username)
        rig.stop()
        rig.sync()
        assert (rig.places(spam), "OVERQUOTA" in rig.scanner.applier.trouble) == (["INBOX"], True)
        rig.delete(make("ham", 1), "Trash")
        rig.drag(dragged, "INBOX", "Junk")
        rig.sync()
        assert (rig.places(spam), rig.scanner.applier.trouble) == (["Junk"], "")
        assert (rig.lesson(spam), rig.lesson(dragged)) == (None, ("spam", "user"))
