"""New mail waits neither in a buffer nor for a look at other folders."""

import select
from contextlib import closing

import pytest

from demo.mail import make
from mailfilter.imap.session import Session
from tests.support.providers import hiding
from tests.support.relay import UNEXPLAINED, ImapRelay
from tests.support.rig import Rig

FOLDERS = [f"Projects/Año {number}" for number in range(30)]


@pytest.mark.parametrize("security", ["none", "tls", "starttls"])
def test_news_that_comes_with_the_go_ahead_for_idle_ends_the_wait(dovecot, tmp_path, security):
    port = dovecot.tls_port if security == "tls" else dovecot.port
    trust = {} if security == "none" else {"ca_file": str(dovecot.certificate)}
    with (
        Rig(dovecot, tmp_path, port=port, security=security, **trust) as rig,
        closing(Session(rig.account)) as session,
    ):
        session.select("INBOX")
        for number in range(5):
            session.uids_from(1)
            assert session.start_idle()
            session.end_idle()
            rig.receive(make("ham", number))
            assert not session.start_idle() or select.select([session], [], [], 10)[0]
            session.end_idle()
            assert session.has_news()


@pytest.fixture
def relay(dovecot):
    with ImapRelay(dovecot.port) as relay:
        yield relay


@pytest.fixture
def empty(dovecot, relay, tmp_path):
    with Rig(dovecot, tmp_path, port=relay.port) as rig:
        for folder in FOLDERS:
            rig.client.create_folder(folder)
        yield rig


def test_with_list_status_other_folders_cost_no_command_each(rig, relay):
    relay.commands.clear()
    junked = rig.deliver(make("loud", 1))
    asked = {command.arguments.split()[0] for command in relay.sent("STATUS")}
    assert asked == {'"Sent"', '"Junk"'}
    rig.move(junked, "Junk", FOLDERS[7])
    assert rig.lesson(junked) == ("ham", "user")


def test_a_refused_list_status_is_done_without(rig, relay):
    relay.answer = lambda command: UNEXPLAINED if "RETURN" in command.arguments else None
    junked = rig.deliver(make("loud", 1))
    rig.move(junked, "Junk", FOLDERS[7])
    assert rig.lesson(junked) == ("ham", "user")


def test_without_list_status_new_mail_is_taken_between_two_folders(empty, relay):
    relay.rewrite = hiding("LIST-STATUS")
    scanner = empty.seed().sync().scanner
    relay.commands.clear()
    survey = scanner.survey()
    while len(relay.sent("STATUS")) < 5:
        next(survey)
    spam = empty.receive(make("spam", 100))
    scanner.look()
    assert (empty.places(spam), len(relay.sent("STATUS")) < 10) == (["Junk"], True)
    list(survey)
    assert empty.sync().lesson(spam) is None


def test_mail_that_came_while_we_were_away_is_judged_before_other_folders_are_opened(rig, relay):
    rig.stop()
    spam = rig.receive(make("spam", 100))
    relay.commands.clear()
    while rig.connect().look():
        pass
    assert rig.places(spam) == ["Junk"]
    assert not [command for command in relay.commands if "Projects" in command.arguments]


def test_a_move_from_a_folder_that_was_renumbered_while_we_were_away(rig):
    junked = rig.deliver(make("ham", 100), "Archive")
    rig.stop()
    rig.drag(junked, "Archive", "Junk")
    rig.log_in()
    rig.server.renumber(rig.username, "Archive")
    assert rig.sync().lesson(junked) == ("spam", "user")
