"""One message in several copies, by a second delivery or by the user's hand."""

import pytest

from demo.mail import make
from mailfilter.imap.session import Session
from tests.support.person import DELETED, FLAGGED

AGAIN = "from again.example by mx.example.test"


def drag_one(rig, raw, which, source, target):
    rig.client.move([rig.uids(raw, source)[which]], target)
    rig.sync()


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("folder", ["INBOX", "Junk"])
def test_either_of_two_deliveries_can_be_rescued(rig, folder, which):
    raw = rig.deliver(make("loud", 1), folder)
    rig.deliver(make("loud", 1, Received=AGAIN), folder)
    drag_one(rig, raw, which, "Junk", "INBOX")
    assert (rig.places(raw), rig.lesson(raw)) == (["INBOX", "Junk"], ("ham", "user"))


def test_either_of_two_deliveries_can_be_junked(rig):
    raw = rig.deliver(make("sly", 1))
    rig.deliver(make("sly", 1, Received=AGAIN))
    drag_one(rig, raw, 1, "INBOX", "Junk")
    assert rig.lesson(raw) == ("spam", "user")


def test_one_copy_s_arrival_never_excuses_deleting_another(rig, monkeypatch):
    first = rig.receive(make("spam", 100))
    rig.scanner.look()
    second = rig.receive(make("spam", 100, Received=AGAIN))
    with monkeypatch.context() as patched:
        # As in a backlog, the inbox is looked at again before Junk. Then the connection is lost.
        patched.setattr(Session, "move", lambda *_: pytest.fail("it must wait for the first"))
        rig.scanner._take_arrivals("INBOX")
    rig.stop()
    assert rig.sync().contents("Junk")[-2:] == [first, second]
    assert rig.lesson(first) is None


def test_the_very_same_bytes_long_after_junk_was_emptied_are_a_delivery(rig):
    raw = rig.deliver(make("spam", 100))
    rig.delete(raw, "Junk")
    rig.sync().wait(days=0.1).deliver(raw)
    assert (rig.places(raw), rig.lesson(raw)) == (["Junk"], ("spam", "kept"))


def test_refiling_an_older_copy_is_no_rescue(rig):
    raw = rig.receive(make("sly", 1), "Archive")
    rig.move(rig.deliver(raw), "INBOX", "Junk")
    rig.client.create_folder("Other")
    rig.wait(days=2).move(raw, "Archive", "Other")
    assert rig.lesson(raw) == ("spam", "user")


def test_a_client_s_undo_by_clearing_deleted_is_a_rescue(rig):
    raw = rig.deliver(make("ham", 100))
    rig.move(raw, "INBOX", "Junk", "copy without expunge")
    rig.client.remove_flags(rig.uids(raw, "INBOX", "DELETED"), [DELETED])
    rig.delete(raw, "Junk")
    assert rig.sync().lesson(raw) == ("ham", "user")


def test_reading_junk_beside_a_second_copy_is_no_rescue(rig):
    raw = rig.receive(make("spam", 100), "Archive")
    rig.deliver(raw)
    rig.mark(raw, FLAGGED, folder="Junk")
    assert rig.sync().lesson(raw) is None
