"""`bring_back_from_junk`: wanted mail that the server filed in Junk."""

import pytest

from demo.mail import make
from mailfilter.imap.session import Session
from mailfilter.imap.undo import undo
from tests.support.person import SEEN

FRIEND = "friend@home.example"
FAIL = "mx.example.test; dmarc=fail header.from=home.example"


@pytest.fixture
def rig(empty):
    empty.configure(bring_back_from_junk=True)
    return empty.seed().sync()


def test_wanted_mail_comes_back_unread_and_teaches_nothing(rig):
    rig.receive(make("ham", 100, To=FRIEND), "Sent")
    mails = [make("spam", 100, From=FRIEND), make("ham", 101)]
    for raw in mails:
        rig.deliver(raw, "Junk")
    rig.wait(days=4)
    assert [(rig.places(raw), rig.flags(raw), rig.lesson(raw)) for raw in mails] == [
        (["INBOX"], set(), None)
    ] * 2
    assert [event.detail for event in rig.events(event="move")] == ["INBOX"] * 2
    assert len(rig.events(event="verdict")) == 2


def test_spam_forgeries_and_opened_mail_stay(rig):
    mails = [
        rig.deliver(make("spam", 100), "Junk"),
        rig.deliver(make("ham", 100, From=FRIEND, Authentication_Results=FAIL), "Junk"),
        rig.deliver(make("ham", 101), "Junk", [SEEN]),
    ]
    assert [rig.places(raw) for raw in mails] == [["Junk"]] * 3


@pytest.mark.parametrize("settings", [{}, {"bring_back_from_junk": True, "action": "watch"}])
def test_it_is_off_by_default_and_when_only_watching(rig, settings):
    rig.configure(**settings)
    assert rig.places(rig.deliver(make("ham", 100), "Junk")) == ["Junk"]


def test_what_the_user_junked_stays(rig):
    seen, brought_back = rig.deliver(make("ham", 100)), rig.deliver(make("ham", 101), "Junk")
    for raw in (seen, brought_back):
        rig.move(raw, "INBOX", "Junk")
        assert (rig.places(raw), rig.lesson(raw)) == (["Junk"], ("spam", "user"))
    assert undo(rig.filter, rig.account, 0).returned == 0


@pytest.mark.parametrize("more_mail", [False, True])
def test_so_does_what_the_user_junked_before_we_saw_it(rig, more_mail):
    rig.stop()
    raw = rig.receive(make("ham", 100))
    rig.drag(raw, "INBOX", "Junk")
    if more_mail:
        rig.receive(make("ham", 101))
    assert rig.sync().places(raw) == ["Junk"]
    assert rig.places(rig.deliver(make("ham", 102), "Junk")) == ["INBOX"]


def test_undo_returns_it_to_junk_for_good(rig):
    raw = rig.deliver(make("ham", 100), "Junk")
    assert undo(rig.filter, rig.account, 0) == (1, 0)
    assert undo(rig.filter, rig.account, 0) == (0, 0)
    assert (rig.sync().wait(days=4).places(raw), rig.lesson(raw)) == (["Junk"], None)
    assert undo(rig.filter, rig.account, 0) == (0, 0)


@pytest.mark.parametrize("moved", [False, True])
def test_a_crash_around_the_move_makes_no_rescue_and_no_copy(rig, monkeypatch, moved):
    raw, move = rig.receive(make("ham", 100), "Junk"), Session.move
    with monkeypatch.context() as patched:
        patched.setattr(Session, "move", lambda *arguments: (moved and move(*arguments), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            rig.sync()
    rig.stop()
    assert (rig.sync().places(raw), rig.lesson(raw)) == (["INBOX"], None)
