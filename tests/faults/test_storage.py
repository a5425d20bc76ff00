import json
import os
import resource
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.store.schema import FORMAT
from tests.support.hop import Client, Hop
from tests.support.person import Person
from tests.support.programs import PROJECT, account_table, free_port, program

SPAM = make("spam", 100)
NO_LIMIT = resource.RLIM_INFINITY


@pytest.fixture
def proxied(trained):
    with Hop() as hop:
        port = free_port()
        trained.proxy = f'[proxy]\nlisten = "smtp://127.0.0.1:{port}"\nnext_hop = "{hop.url}"\n'
        trained.configure(trained.proxy)

        def is_tagged(raw=SPAM):
            with Client(port) as client:
                assert client.submit(raw) == [250]
            return hop.deliveries[-1].message.startswith(b"X-Spam-")

        trained.is_tagged, trained.port = is_tagged, port
        yield trained


def spoil(site, fault):
    path = site.state / "mailfilter.db"
    if fault == "newer release":
        with closing(sqlite3.connect(path)) as store:
            store.execute(f"PRAGMA user_version = {FORMAT + 1}")
    else:
        with path.open("r+b") as store:
            store.seek(0 if fault == "not a database" else 4096)
            store.write(b"\xff" * 60_000)
    return path.read_bytes()


@pytest.mark.parametrize("fault", ["newer release", "not a database", "damaged"])
def test_with_an_unusable_store_mail_flows_the_cause_is_named_and_nothing_is_overwritten(
    proxied, fault
):
    before = spoil(proxied, fault)
    proxied.start()
    assert not proxied.is_tagged()
    proxied.stop()
    assert fault in proxied.log
    assert fault in proxied.run("train", "--spam", "-", stdin=SPAM, status=1).err
    assert fault in proxied.run("doctor", status=1).out
    assert (proxied.state / "mailfilter.db").read_bytes() == before


def test_a_read_only_folder(proxied):
    for path in (*proxied.state.iterdir(), proxied.state):
        path.chmod(0o500)
    # Root ignores permissions unless it gives that power up.
    powerless = [program("setpriv"), "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    proxied.launch(powerless)
    wait_for(lambda: "listening" in proxied.log)
    assert not proxied.is_tagged()
    assert "owner and permissions" in proxied.log
    for path in (proxied.state, *proxied.state.iterdir()):
        path.chmod(0o700)
    assert proxied.is_tagged()


def test_a_full_disk_stops_no_mail_and_the_daemon_catches_up_afterwards(proxied, dovecot):
    """A limit on file size makes each write fail as a full disk does, and needs no mount."""
    with Person(dovecot.port, dovecot.new_user()) as person:
        proxied.configure(proxied.proxy + account_table(dovecot.port, person.username))
        proxied.start()
        log = proxied.folder / "log"
        resource.prlimit(
            proxied.process.pid, resource.RLIMIT_FSIZE, (log.stat().st_size + 4000, NO_LIMIT)
        )
        assert proxied.is_tagged()
        person.receive(SPAM)
        assert "disk may be full" in proxied.wait_until("error")["accounts"]["home"]["detail"]
        assert person.places(SPAM) == ["INBOX"]
        resource.prlimit(proxied.process.pid, resource.RLIMIT_FSIZE, (NO_LIMIT, NO_LIMIT))
        wait_for(lambda: person.places(SPAM) == ["Junk"])
    assert proxied.is_tagged()
    assert proxied.held() == (40, 40)


def test_a_locked_store_only_delays_the_watcher(trained, dovecot):
    with Person(dovecot.port, dovecot.new_user()) as person:
        trained.configure(account_table(dovecot.port, person.username))
        trained.start()
        with closing(sqlite3.connect(trained.state / "mailfilter.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            person.receive(SPAM)
            assert "locked" in trained.wait_until("error")["accounts"]["home"]["detail"]
        wait_for(lambda: person.places(SPAM) == ["Junk"])


@pytest.mark.parametrize("damage", ["a flipped bit", "cut short", "its header", "missing"])
def test_a_damaged_snapshot_changes_no_score(trained, damage):
    trained.run(
        "train", "--spam", trained.write("spam", [make("spam", n) for n in range(200, 600)])
    )
    trained.run("forget", "-", stdin=make("ham", 1))
    before = trained.json("classify", "-", stdin=make("sly", 1))
    (path,) = trained.state.glob("snapshots/*")
    data = path.read_bytes()
    flipped = data[:999] + bytes([data[999] ^ 1]) + data[1000:]
    path.write_bytes({"a flipped bit": flipped, "cut short": data[:5000]}.get(damage, b"{" + data))
    if damage == "missing":
        path.unlink()
    result = trained.run("classify", "--json", "-", stdin=make("sly", 1))
    assert ([json.loads(result.out)], "damaged snapshot" in result.err) == (
        before,
        damage != "missing",
    )
    assert path.exists()


def test_two_processes_can_make_the_store_at_once(tmp_path):
    with closing(sqlite3.connect(tmp_path / "mailfilter.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.5, other.rollback)
        release.start()
        with Filter.open(tmp_path) as filter_:
            assert filter_.teach(SPAM, "spam")
        release.join()


def test_a_second_daemon_is_refused(proxied):
    proxied.start()
    assert "already running" in proxied.run("run", status=1).err
    assert proxied.status()["daemon"]["pid"] == proxied.process.pid


def test_train_beside_a_busy_daemon_disturbs_neither(proxied, scale):
    size = scale(2000, 30_000)
    mail = proxied.write("ham", [make("ham", 100 + number) for number in range(size)])
    proxied.start()
    with subprocess.Popen(proxied.command("train", "--ham", mail)) as train:
        while train.poll() is None:
            assert proxied.is_tagged()
    assert (train.returncode, proxied.held()) == (0, (40, 40 + size))
    proxied.stop()
    assert "untagged" not in proxied.log


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_released_format_opens_whole(site, version):
    """Each fixture was written by its release, and must never be written again."""
    site.state.mkdir()
    shutil.copy(PROJECT / f"tests/fixtures/format-{version}.db", site.state / "mailfilter.db")
    users = site.status()["users"]
    assert {name: (user["spam"], user["ham"]) for name, user in users.items()} == {
        "default": (26, 42),
        "ann": (1, 0),
    }
    assert users["default"]["categories"] == {"Receipts": 15, "inbox": 26}
    assert {event["event"] for event in site.json("history")} == {
        "verdict",
        "move",
        "lesson",
        "forget",
    }
    with Filter.open(site.state) as filter_:
        judged = [filter_.judge(make(kind, 500)) for kind in ("ham", "receipt", "sly")]
        assert [(one.verdict, one.category) for one in judged] == [
            ("ham", "inbox"),
            ("ham", "Receipts"),
            ("spam", None),
        ]
        assert filter_.judge(make("spam", 500, From="pen@pal.example")).verdict != "spam"
        assert filter_.forget(make("loud", 1))
        assert filter_._db.value("SELECT count(*) FROM tracked") == 68
        assert filter_._db.run("SELECT * FROM gaps") == [("home", "Junk", 1)] * (version >= 3)
