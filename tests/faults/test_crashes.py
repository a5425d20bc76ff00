"""SIGKILL at random moments. With --full there are 200 kills, and 20 more under Postfix."""

import random
import socket
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.filter.loader import recipe_of
from tests.support.person import Person, message_id
from tests.support.postfix import Postfix
from tests.support.programs import account_table, free_port
from tests.support.rig import lesson_of, model_of
from tests.support.tables import same_tables


def assert_sound(site):
    """The store opens, and its model counts each lesson of the ledger exactly once."""
    with Filter.open(site.state) as filter_:
        filter_.maintenance.check()
        loaded = model_of(filter_)
        # Without its snapshot, the model is summed up from the ledger.
        with tempfile.TemporaryDirectory() as folder:
            filter_.maintenance.back_up(Path(folder, "mailfilter.db"))
            with Filter.open(folder) as copy:
                assert model_of(copy).lessons == loaded.lessons
                assert same_tables(model_of(copy), loaded)


def test_kills_while_seeding_moving_sorting_and_learning(server, site, scale):
    chance = random.Random(0)
    with Person(server.port, server.new_user()) as person:
        person.client.create_folder("Receipts")
        for folder, kind in (("INBOX", "ham"), ("Junk", "spam"), ("Receipts", "receipt")):
            person.select(folder)
            server.fill(person.username, folder, (make(kind, n) for n in range(300)), date=1e9)
        site.configure(account_table(server.port, person.username, sort_folders=["Receipts"]))

        def run_and_kill(state, longest):
            site.launch()
            wait_for(
                lambda: (
                    (status := site.published()) and status["accounts"]["home"]["state"] in state
                )
            )
            time.sleep(chance.uniform(0, longest))
            site.kill()

        for _ in range(scale(2, 10)):
            run_and_kill(("seeding", "catching up", "watching"), 0.25)
        site.start().kill()
        rounds, said = scale(6, 50), {}
        for turn in range(rounds):
            for number in range(1000 + 30 * turn, 1030 + 30 * turn):
                person.receive(make("spam", number))
                person.receive(make("receipt", number))
            dragged = make("ham", turn)
            person.drag(dragged, "INBOX", "Junk")
            said[dragged] = "spam"
            run_and_kill(("catching up", "watching"), 0.08)
        site.start()
        wait_for(
            lambda: (
                person.count("Receipts") == 300 + 30 * rounds
                and person.count("INBOX") == 300 - rounds
            )
        )
        site.stop()
        held = Counter(raw for folder in person.folders() for raw in person.contents(folder))
    assert (len(held), set(held.values())) == (900 + 60 * rounds, {1})
    users = [event for event in site.json("history") if event["source"] == "user"]
    assert sorted(event["message_id"] for event in users) == sorted(map(message_id, said))
    assert_sound(site)


def test_kills_lose_no_acknowledged_lesson(site, scale):
    chance, port, acknowledged = random.Random(0), free_port(), []
    site.configure(f'[spamd]\nlisten = "127.0.0.1:{port}"\nallow_tell = true')
    for _ in range(scale(3, 30)):
        site.start()
        killer = threading.Timer(chance.uniform(0, 0.2), site.process.kill)
        with suppress(OSError):
            while True:
                raw = make("spam", len(acknowledged))
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    head = (
                        "TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: spam\r\nContent-length:"
                        f" {len(raw)}\r\n\r\n"
                    )
                    connection.sendall(head.encode() + raw)
                    if b"EX_OK" not in connection.recv(100):
                        break
                acknowledged.append(raw)
                if not killer.ident:
                    killer.start()
        site.kill()
    with Filter.open(site.state) as filter_:
        assert {lesson_of(filter_, raw) for raw in acknowledged} == {("spam", "user")}
    assert site.held()[0] - len(acknowledged) in (0, 1)
    assert_sound(site)


def test_kills_during_train_and_its_snapshot(site, scale):
    chance, caught_saving = random.Random(0), 0
    mail = site.write("mail", [make("sly", number) for number in range(600)])
    draft = site.state / f"snapshots/1.{recipe_of('adaptive')}.new"
    # A kill can come too late for the snapshot, so there are more until one has not.
    for turn in range(100):
        if caught_saving and turn >= scale(6, 50):
            break
        # Changing every label makes each run remove as well as add.
        with subprocess.Popen(
            site.command("train", f"--{('spam', 'ham')[turn % 2]}", mail), stdout=subprocess.DEVNULL
        ) as train:
            if turn % 3 == 0:
                time.sleep(chance.uniform(0.1, 0.5))
            else:
                with suppress(FileNotFoundError):
                    draft.unlink()
                while train.poll() is None and not draft.exists():
                    time.sleep(0.001)
                time.sleep(chance.uniform(0, 0.01))
            train.kill()
        caught_saving += draft.exists()
        assert_sound(site)
    assert caught_saving
    site.run("train", "--spam", mail)
    assert site.held() == (600, 0)


def test_kills_while_postfix_sends_lose_and_bounce_nothing(root, dovecot, trained, scale):
    chance, user, total = random.Random(0), dovecot.new_user(), scale(200, 2000)
    kills = scale(4, 20)
    with Postfix("after-queue", dovecot) as postfix, Person(dovecot.port, user) as person:
        trained.configure(postfix.proxy_settings)
        mail = [make(("ham", "spam")[number % 2], 100 + number) for number in range(total)]
        for turn in range(kills):
            trained.start()
            postfix.flush()
            killer = threading.Timer(chance.uniform(0.05, 0.3), trained.kill)
            killer.start()
            *early, late = mail[turn::kills]
            with postfix.connect() as client:
                for raw in early:
                    client.sendmail("sender@example.org", user, raw)
                killer.join()
                client.sendmail("sender@example.org", user, late)
        wait_for(lambda: "status=deferred" in postfix.log, "mail to be deferred")
        trained.start()

        def drained():
            postfix.flush()
            time.sleep(1)
            return not postfix.queued()

        wait_for(drained, "the queue to empty", 200)
        held = Counter(
            message_id(raw) for folder in ("INBOX", "Junk") for raw in person.contents(folder)
        )
        assert held.keys() == set(map(message_id, mail))
        assert "status=bounced" not in postfix.log
    print(f"\n{total} messages, {kills} kills, {held.total() - total} duplicates")
