"""The unsure folder."""

import pytest

from demo.mail import make
from mailfilter.errors import ConfigError
from mailfilter.filter import Lesson
from mailfilter.imap.plan import arrivals, changes
from mailfilter.imap.session import Session
from mailfilter.imap.undo import undo
from mailfilter.message.folders import Role
from mailfilter.tracking import INBOX, Copy
from tests.support import planning
from tests.support.doubtful import doubtful, write_to_doubtful_sender
from tests.support.person import FLAGGED, SEEN
from tests.support.rig import Rig

HAM, SPAM = ("ham", "user"), ("spam", "user")
UNSURE = {"unsure_folder": "Unsure"}

on_both_servers = pytest.mark.parametrize("server", ["dovecot", "bare_dovecot"], indirect=True)


@pytest.fixture
def server(request):
    return request.getfixturevalue(getattr(request, "param", "dovecot"))


@pytest.fixture
def rig(server, tmp_path):
    with Rig(server, tmp_path, **UNSURE) as rig:
        write_to_doubtful_sender(rig)
        yield rig.seed().sync()


def set_apart(rig, count):
    mail = [rig.receive(doubtful(100 + number)) for number in range(count)]
    assert rig.sync().count("Unsure") == count
    return mail


@on_both_servers
def test_unsure_mail_goes_there_and_our_move_teaches_nothing(rig):
    read = rig.receive(doubtful(99), flags=[SEEN])
    mail = [rig.deliver(raw) for raw in (doubtful(100), make("ham", 100), make("spam", 101))]
    assert [rig.places(raw) for raw in (read, *mail)] == [[INBOX], ["Unsure"], [INBOX], ["Junk"]]
    assert (rig.flags(mail[0], "Unsure"), rig.wait(days=4).lesson(mail[0])) == (set(), None)
    assert ("unsure", "Unsure") in [(move.label, move.detail) for move in rig.events(event="move")]
    assert "already read" in rig.events(verdict="unsure")[0].detail
    assert "Unsure" in [name for _, _, name in rig.client.list_sub_folders()]


@on_both_servers
@pytest.mark.parametrize("daemon_runs", [True, False])
def test_dragging_it_out_teaches_however_the_client_moves(rig, daemon_runs):
    ways = ("move", "copy", "copy without expunge", "append")
    moves = [(to, how) for to in (INBOX, "Archive", "Junk", "Trash") for how in ways]
    mail = set_apart(rig, len(moves))
    if not daemon_runs:
        rig.stop()
    for raw, (to, how) in zip(mail, moves, strict=True):
        rig.drag(raw, "Unsure", to, how)
    rig.sync()
    assert [rig.places(raw) for raw in mail] == [[to] for to, _ in moves]
    assert [rig.lesson(raw) for raw in mail] == [HAM] * 8 + [SPAM] * 4 + [None] * 4


def test_a_copy_teaches_only_if_the_original_soon_goes(rig):
    moved, copied = set_apart(rig, 2)
    for raw in (moved, copied):
        rig.copy(raw, "Unsure", INBOX)
    assert (rig.sync().lesson(moved), rig.places(moved)) == (None, [INBOX, "Unsure"])
    rig.delete(moved, "Unsure")
    rig.sync().wait(days=0.1).delete(copied, "Unsure")
    assert (rig.sync().lesson(moved), rig.lesson(copied)) == (HAM, None)


def test_reading_leaving_and_deleting_teach_nothing_but_flagging_does(rig):
    read, left, deleted, flagged = mail = set_apart(rig, 4)
    for raw in (read, deleted):
        rig.mark(raw, SEEN, folder="Unsure")
    rig.mark(flagged, FLAGGED, folder="Unsure")
    rig.sync().delete(deleted, "Unsure")
    rig.sync().wait(days=4)
    assert [rig.lesson(raw) for raw in mail] == [None, None, None, ("ham", "kept")]
    rig.wait(days=40).move(left, "Unsure", INBOX)
    rig.copy(read, "Unsure", INBOX)
    assert (rig.sync().lesson(left), rig.lesson(read)) == (HAM, None)


def test_mail_that_the_user_puts_there_is_not_taken_for_kept(rig):
    raw = rig.deliver(make("ham", 100), flags=[SEEN])
    rig.move(raw, INBOX, "Unsure")
    assert rig.wait(days=4).lesson(raw) is None


def test_a_copy_that_sieve_made_is_not_the_user_s_move(rig):
    raw = doubtful(100)
    rig.receive(raw, "Archive")
    rig.receive(make("ham", 100), "Trash")
    rig.receive(raw)
    # The mail comes in the middle of a survey, which knows of the copy but not of our move.
    for _ in rig.scanner.survey():
        if rig.scanner.mailbox.statuses["Archive"][b"MESSAGES"]:
            rig.scanner.look()
    assert rig.sync().places(raw) == ["Archive", "Unsure"]
    rig.delete(raw, "Unsure")
    assert rig.sync().lesson(raw) is None


def test_mail_that_the_proxy_judged_and_sieve_filed_there_teaches_too(rig):
    raw = doubtful(100)
    (judgement,) = rig.filter.screen(raw, ["default"], "proxy")
    stamped = "".join(f"{line}\r\n" for line in judgement.headers()).encode() + raw
    rig.move(rig.deliver(stamped, "Unsure"), "Unsure", INBOX)
    assert (rig.places(raw), rig.lesson(raw)) == ([INBOX], HAM)


def test_what_is_there_at_the_first_start_is_no_seed_but_can_teach(dovecot, tmp_path):
    with Rig(dovecot, tmp_path, **UNSURE) as rig:
        rig.client.create_folder("Unsure")
        raw = rig.receive(make("sly", 1), "Unsure", [SEEN], days_old=10)
        assert rig.sync().held() == (0, 0)
        rig.move(raw, "Unsure", INBOX)
        assert rig.lesson(raw) == HAM


def test_a_model_that_is_not_ready_sets_nothing_apart(dovecot, tmp_path):
    with Rig(dovecot, tmp_path, **UNSURE) as rig:
        assert rig.seed(5).sync().places(rig.deliver(make("spam", 100))) == [INBOX]
        assert [event.label for event in rig.events(event="verdict")] == ["unsure"]


@on_both_servers
def test_undo_returns_it_for_good_and_teaches_nothing(rig):
    (raw,) = set_apart(rig, 1)
    assert undo(rig.filter, rig.account, 0).returned == 1
    assert (rig.sync().wait(days=4).places(raw), rig.lesson(raw)) == ([INBOX], None)


@pytest.mark.parametrize(("action", "place"), [("tag", "Unsure"), ("watch", INBOX)])
def test_other_actions(rig, action, place):
    rig.configure(action=action, **UNSURE)
    raw = rig.deliver(doubtful(100))
    assert (rig.places(raw), rig.flags(raw, place)) == ([place], set())


def test_a_folder_that_is_renamed_or_deleted_is_made_again_and_teaches_nothing(rig):
    (earlier,) = set_apart(rig, 1)
    rig.select(INBOX)
    rig.client.rename_folder("Unsure", "Old")
    later = rig.deliver(doubtful(200))
    assert (rig.places(earlier), rig.places(later)) == (["Old"], ["Unsure"])
    rig.stop()
    rig.select(INBOX)
    rig.client.delete_folder("Unsure")
    assert rig.places(rig.deliver(doubtful(201))) == ["Unsure"]
    assert rig.users_lessons() == 0


@on_both_servers
@pytest.mark.parametrize("is_moved", [False, True])
def test_a_crash_during_the_move_neither_doubles_it_nor_teaches(rig, monkeypatch, is_moved):
    def crash(session, uids, target):
        if is_moved:
            session._client.copy(uids, target)
        raise SystemExit

    with monkeypatch.context() as patched:
        patched.setattr(Session, "move", crash)
        with pytest.raises(SystemExit):
            rig.deliver(doubtful(100))
    rig.configure(**UNSURE)
    assert (rig.sync().places(doubtful(100)), rig.users_lessons()) == (["Unsure"], 0)


@pytest.mark.parametrize("name", ["inbox", "Junk", "Spam", "Trash", "Archive", "Bills"])
def test_a_folder_with_another_use_is_refused(dovecot, tmp_path, name):
    with Rig(dovecot, tmp_path, unsure_folder=name, sort_folders=["Bills"]) as rig:
        with pytest.raises(ConfigError, match=f"unsure_folder is '{name}'"):
            rig.sync()
        assert sorted(rig.folders()) == ["Archive", INBOX, "Junk", "Sent", "Trash"]


def test_on_gmail_losing_the_label_is_no_lesson_but_gaining_another_is():
    layout = planning.LAYOUT._replace(roles=planning.ROLES | {"Unsure": Role.UNSURE})
    at = planning.AT._replace(layout=layout)
    copies = (Copy(planning.ALL, 1, 0), Copy("Unsure", 1, 0))
    labelled = planning.known(INBOX, *copies)._replace(folder="Unsure", role=Role.UNSURE)
    bare = changes.changed(labelled, "Unsure", {1: None}, at)
    filed = arrivals.arrived(bare.message, planning.BILLS, planning.mail(), {}, at)
    assert (bare.lessons, filed.lessons) == ((), (changes.USERS_HAM, Lesson("bills")))
