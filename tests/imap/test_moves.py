import pytest

from demo.mail import make
from mailfilter.filter import kept
from mailfilter.imap.observe import sample
from mailfilter.message.folders import Role
from tests.support.person import ANSWERED, FLAGGED, SEEN

WAYS = ["move", "copy", "copy without expunge", "append"]


@pytest.mark.parametrize("how", WAYS)
def test_junking_teaches_spam_and_the_next_near_copy_is_caught(rig, how):
    missed = rig.deliver(make("sly", 1))
    rig.move(missed, "INBOX", "Junk", how)
    assert rig.lesson(missed) == ("spam", "user")
    assert rig.places(rig.deliver(make("sly", 2))) == ["Junk"]


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("target", ["INBOX", "Archive"])
def test_a_rescue_teaches_ham_and_is_final(rig, how, target):
    junked = rig.deliver(make("loud", 1))
    rig.move(junked, "Junk", target, how)
    assert rig.lesson(junked) == ("ham", "user")
    rig.configure()
    assert rig.wait(days=4).places(junked) == [target]
    assert rig.places(rig.deliver(make("loud", 2, From="other@village-fete.example"))) == ["INBOX"]


def test_an_upload_is_a_rescue_once_the_original_goes(rig):
    junked = rig.deliver(make("loud", 1))
    rig.deliver(junked)
    assert (rig.places(junked), rig.lesson(junked)) == (["INBOX", "Junk"], None)
    rig.delete(junked, "Junk")
    assert rig.sync().lesson(junked) == ("ham", "user")


def test_a_rescue_into_a_folder_made_just_now(rig):
    junked = rig.deliver(make("loud", 1))
    rig.client.create_folder("Fete")
    rig.move(junked, "Junk", "Fete")
    assert rig.lesson(junked) == ("ham", "user")


def test_mail_from_any_folder_and_of_any_age_can_be_junked(empty):
    old = empty.receive(make("sly", 1), "Archive", days_old=400)
    rig = empty.sync()
    filed = rig.deliver(make("sly", 2), "Archive")
    for raw in (old, filed):
        rig.move(raw, "Archive", "Junk")
        assert rig.lesson(raw) == ("spam", "user")


def test_junk_that_is_older_than_the_seeds_can_be_rescued(empty, monkeypatch):
    monkeypatch.setitem(sample.NEWEST, Role.JUNK, 5)
    oldest = empty.receive(make("loud", 1), "Junk", days_old=200)
    rig = empty.seed(10).sync()
    assert rig.lesson(oldest) is None
    rig.wait(days=40).move(oldest, "Junk", "INBOX")
    assert rig.lesson(oldest) == ("ham", "user")


def test_deleting_from_junk_is_never_ham(rig):
    trashed, expunged = rig.deliver(make("spam", 100)), rig.deliver(make("spam", 101))
    rig.drag(trashed, "Junk", "Trash")
    rig.delete(expunged, "Junk")
    rig.sync()
    assert rig.lesson(trashed) == rig.lesson(expunged) == ("spam", "kept")
    rig.drag_all("Junk", "Trash")
    assert rig.wait(days=4).held() == (42, 40)


@pytest.mark.parametrize("flag", [SEEN, b"Unread"])
def test_deleting_from_the_inbox_teaches_nothing_by_itself(rig, flag):
    for number in range(5):
        raw = rig.deliver(make("receipt", number, From="orders@bookshop.example"))
        rig.mark(raw, flag)
        rig.sync().move(raw, "INBOX", "Trash")
    assert rig.wait(days=4).held() == (40, 40)


def test_only_the_last_move_counts(rig):
    raw = rig.deliver(make("ham", 100))
    for _ in range(3):
        rig.move(raw, "INBOX", "Junk")
        assert (rig.lesson(raw), rig.held()) == (("spam", "user"), (41, 40))
        rig.move(raw, "Junk", "INBOX")
        assert (rig.lesson(raw), rig.held()) == (("ham", "user"), (40, 41))


@pytest.mark.parametrize("how", WAYS)
def test_moves_made_while_the_daemon_was_down(rig, how):
    missed, junked = rig.deliver(make("sly", 1)), rig.deliver(make("loud", 1))
    rig.stop()
    rig.drag(missed, "INBOX", "Junk", how)
    rig.drag(junked, "Junk", "INBOX", how)
    rig.sync()
    assert (rig.lesson(missed), rig.lesson(junked)) == (("spam", "user"), ("ham", "user"))
    assert rig.places(junked) == ["INBOX"]


def test_a_rescue_before_the_daemon_has_seen_its_own_move(rig):
    junked = rig.receive(make("loud", 1))
    rig.scanner.look()
    rig.stop()
    rig.move(junked, "Junk", "INBOX")
    assert (rig.places(junked), rig.lesson(junked)) == (["INBOX"], ("ham", "user"))


def test_mail_that_stays_in_junk_is_spam_after_the_settling_time(rig):
    ours, sieves = rig.deliver(make("spam", 100)), rig.deliver(make("spam", 101), "Junk")
    assert (rig.wait(days=2.9).lesson(ours), rig.lesson(sieves)) == (None, None)
    assert rig.wait(days=0.2).lesson(ours) == rig.lesson(sieves) == ("spam", "kept")


def test_junk_does_not_teach_of_protected_senders_or_our_doubtful_verdicts(rig, monkeypatch):
    rig.deliver(make("ham", 100, To="friend@home.example"), "Sent")
    protected = rig.deliver(make("ham", 101, From="friend@home.example"), "Junk")
    doubtful = rig.deliver(make("spam", 100))
    assert rig.places(doubtful) == ["Junk"]
    monkeypatch.setattr(kept, "SURE_POINTS", rig.events(event="verdict")[-1].points + 0.1)
    assert (rig.wait(days=4).lesson(protected), rig.lesson(doubtful)) == (None, None)


@pytest.mark.parametrize("deed", [ANSWERED, FLAGGED, "Archive"])
def test_answering_flagging_or_archiving_is_ham_whatever_the_verdict(rig, deed):
    rig.configure(action="watch")
    raw = rig.deliver(make("loud", 1))
    assert rig.events(verdict="spam")
    if deed == "Archive":
        rig.mark(raw, SEEN)
        rig.drag(raw, "INBOX", deed)
    else:
        rig.mark(raw, deed)
    assert rig.sync().lesson(raw) == ("ham", "kept")


def test_read_mail_is_ham_after_the_settling_time_unless_it_was_judged_spam(rig):
    rig.configure(action="watch")
    unsure = make("spam", 101, From="team@workshop.example", Subject="Shed key")
    read, unread, spam, _ = map(
        rig.deliver, (make("ham", 100), make("ham", 101), make("spam", 100), unsure)
    )
    filed = rig.deliver(make("ham", 102), "Archive")
    rig.mark(filed, SEEN, folder="Archive")
    for raw in (read, spam, unsure):
        rig.mark(raw, SEEN)
    assert rig.wait(days=2.9).lesson(read) is None
    assert rig.wait(days=0.2).lesson(read) == rig.lesson(filed) == ("ham", "kept")
    assert [rig.lesson(raw) for raw in (unread, spam, unsure)] == [None, None, ("ham", "kept")]


def test_an_unready_model_s_doubt_does_not_stop_it_learning(empty):
    raw = empty.sync().deliver(make("ham", 1))
    assert empty.events(verdict="unsure")
    empty.mark(raw, SEEN)
    assert empty.wait(days=4).lesson(raw) == ("ham", "kept")


def test_keywords_that_clients_set_are_not_the_user_s_word(rig):
    ham = rig.deliver(make("ham", 100))
    rig.mark(ham, b"Junk", b"$Junk")
    spam = rig.deliver(make("spam", 100), flags=[b"NonJunk", b"$NotJunk"])
    rig.mark(spam, b"NonJunk", folder="Junk")
    assert (rig.sync().lesson(ham), rig.lesson(spam), rig.places(spam)) == (None, None, ["Junk"])


def test_inference_never_overrides_the_user(rig):
    raw = rig.deliver(make("ham", 100))
    rig.filter.teach(raw, "spam")
    rig.mark(raw, FLAGGED)
    assert rig.sync().lesson(raw) == ("spam", "user")
