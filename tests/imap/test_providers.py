"""Providers' habits, played by a relay in front of Dovecot, for the daemon and `doctor`."""

import pytest

from demo.mail import make
from demo.server import wait_for
from tests.support import providers
from tests.support.dovecot import Dovecot
from tests.support.person import SEEN, Person
from tests.support.programs import account_table
from tests.support.relay import THROTTLED, UNEXPLAINED, ImapRelay
from tests.support.rig import Rig, teach_basics
from tests.support.running import watching

PLAYS = [providers.proton_bridge, providers.netease]


@pytest.fixture
def site(site):
    """`doctor` objects to a password that others can read."""
    site.config.chmod(0o600)
    return site


@pytest.mark.parametrize("play", PLAYS)
def test_an_empty_account_is_watched_and_filtered(dovecot, tmp_path, play):
    with ImapRelay(dovecot.port, **play()) as relay, Rig(dovecot, tmp_path, port=relay.port) as rig:
        teach_basics(rig.filter)
        spam = rig.sync().deliver(make("loud", 1))
        assert rig.places(spam) == ["Junk"]
        rig.move(spam, "Junk", "Archive")
        assert rig.lesson(spam) == ("ham", "user")


def test_without_uidnext_old_mail_stays_and_one_in_one_out_is_noticed(dovecot, tmp_path):
    with (
        ImapRelay(dovecot.port, **providers.netease()) as relay,
        Rig(dovecot, tmp_path, port=relay.port) as rig,
    ):
        there_already, archived = rig.receive(make("spam", 100)), make("ham", 100)
        rig.receive(archived, "Archive")
        junked = rig.seed().sync().deliver(make("loud", 1))
        rig.delete(archived, "Archive")
        rig.move(junked, "Junk", "Archive")
        assert (rig.places(there_already), rig.lesson(junked)) == (["INBOX"], ("ham", "user"))


def test_a_server_that_offers_idle_and_refuses_it_is_polled(dovecot, tmp_path, monkeypatch):
    monkeypatch.setattr("mailfilter.imap.watcher.WAIT_WITHOUT_IDLE", 0.05)
    with (
        ImapRelay(dovecot.port, lambda c: UNEXPLAINED if c.name == "IDLE" else None) as relay,
        Rig(dovecot, tmp_path, port=relay.port) as rig,
        watching(rig.seed()),
    ):
        wait_for(lambda: len(relay.sent("IDLE")) == 2)
        spam = rig.receive(make("spam", 100))
        wait_for(lambda: rig.uids(spam, "Junk"))
        assert (relay.connections, len(relay.sent("IDLE"))) == (3, 2)


@pytest.mark.parametrize("play", PLAYS)
def test_doctor_passes_where_the_daemon_works(dovecot, site, play):
    with ImapRelay(dovecot.port, **play()) as relay:
        site.configure(account_table(relay.port, dovecot.new_user()))
        assert "ok    account" in site.run("doctor").out
        site.start().stop()


@pytest.mark.parametrize(
    ("name", "reply", "finding"),
    [
        ("STATUS", UNEXPLAINED, "refused a command"),
        ("SEARCH", UNEXPLAINED, "refused a command"),
        ("FETCH", UNEXPLAINED, "refused a command"),
        ("IDLE", THROTTLED, "is busy"),
    ],
)
def test_doctor_fails_where_the_daemon_would(dovecot, site, name, reply, finding):
    with (
        Person(dovecot.port, dovecot.new_user()) as person,
        ImapRelay(
            dovecot.port,
            lambda c: reply if c.name == name else None,
            providers.hiding("LIST-STATUS"),
        ) as relay,
    ):
        person.receive(make("ham", 1))
        site.configure(account_table(relay.port, person.username))
        assert f"FAIL  account home: 127.0.0.1 {finding}" in site.run("doctor", status=1).out


def test_doctor_passes_one_bad_message_as_the_daemon_does(dovecot, site):
    def answer(command):
        return UNEXPLAINED if command.name == "FETCH" and 2 in command.uids else None

    with (
        Person(dovecot.port, dovecot.new_user()) as person,
        ImapRelay(dovecot.port, answer) as relay,
    ):
        for number in (1, 2):
            person.receive(make("ham", number))
        site.configure(account_table(relay.port, person.username))
        assert "skipping UID 2 in INBOX" in site.run("doctor").err


def test_doctor_changes_neither_the_account_nor_the_store(site):
    with (
        Dovecot(namespace="separator = /") as server,
        Person(server.port, server.new_user()) as person,
        ImapRelay(server.port) as relay,
    ):
        for number in range(10):
            person.receive(make("ham", number), flags=[SEEN] * (number < 9))
        site.configure(account_table(relay.port, person.username, sort_folders=["Receipts"]))
        assert "the daemon will make one" in site.run("doctor").out
        assert not relay.sent("CREATE", "SUBSCRIBE", "STORE", "COPY", "MOVE", "EXPUNGE")
        assert (person.folders(), person.flags(make("ham", 9))) == (["INBOX"], set())
        assert "with 0 lessons" in site.run("doctor").out
        assert site.start().held() == (0, 9)
