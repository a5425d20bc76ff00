import pytest

from demo.mail import make
from mailfilter.imap.observe import sample
from mailfilter.message.parse import parse
from tests.support.person import ANSWERED, FLAGGED, SEEN

PASS = "mx.example.test; dmarc=pass header.from=bank.example"
FAIL = "mx.example.test; dmarc=fail header.from=bank.example"
BANK = "codes@bank.example"


def test_first_start_seeds_from_read_mail_and_junk_and_moves_nothing(empty):
    empty.seed()
    empty.client.create_folder("Projects")
    filed = empty.receive(make("ham", 100), "Projects", [SEEN], days_old=300)
    unread_spam = empty.receive(make("spam", 100))
    ignored = [
        empty.receive(make("ham", 101), "Trash", [SEEN]),
        empty.receive(make("ham", 102), "Sent", [SEEN]),
    ]
    empty.sync()
    assert empty.held() == (40, 41)
    assert empty.lesson(filed) == ("ham", "seed")
    assert [empty.lesson(raw) for raw in (unread_spam, *ignored)] == [None] * 3
    assert empty.places(unread_spam) == ["INBOX"]
    first = [event.label for event in empty.events(event="lesson")][:10]
    assert 4 <= first.count("spam") <= 6


def test_first_start_takes_no_protected_sender_s_mail_for_spam(empty):
    empty.receive(make("ham", 100, To=BANK), "Sent")
    misfiled = empty.receive(make("receipt", 1, From=BANK), "Junk")
    assert (empty.seed().sync().lesson(misfiled), empty.held()) == (None, (40, 40))


def test_spam_is_moved_with_its_bytes_flags_and_date(rig):
    spam = rig.receive(make("spam", 100), flags=[b"Work"], days_old=0.5)
    date = rig.fetch(spam, "INBOX", "INTERNALDATE")[b"INTERNALDATE"]
    ham = rig.deliver(make("ham", 100))
    assert (rig.places(spam), rig.places(ham)) == (["Junk"], ["INBOX"])
    moved = rig.fetch(spam, "Junk", "BODY.PEEK[]", "INTERNALDATE")
    assert (moved[b"BODY[]"], moved[b"INTERNALDATE"]) == (spam, date)
    assert (rig.flags(spam, "Junk"), rig.flags(ham)) == ({b"Work"}, set())
    assert [(event.label, event.detail) for event in rig.events(event="move")] == [("spam", "Junk")]


@pytest.mark.parametrize(("action", "flags"), [("tag", {b"$Junk"}), ("watch", set())])
def test_other_actions_leave_spam_in_the_inbox(rig, action, flags):
    rig.configure(action=action)
    spam = rig.deliver(make("spam", 100))
    assert (rig.places(spam), rig.flags(spam)) == (["INBOX"], flags)
    assert len(rig.events(verdict="spam")) == 1


def test_mail_that_was_judged_at_delivery_has_a_second_verdict_only_if_that_differs(rig):
    same, changed = make("spam", 100), make("sly", 1)
    for raw in (same, changed):
        rig.filter.screen(raw, ["default"], "proxy")
    rig.filter.teach(changed, "spam")
    assert [rig.places(rig.deliver(raw)) for raw in (same, changed)] == [["Junk"]] * 2
    assert [event.via for event in rig.events(event="verdict")] == ["proxy", "proxy", "home"]


def test_unsure_mail_stays_and_shows_in_history(rig):
    doubtful = rig.deliver(make("spam", 100, From="team@workshop.example", Subject="Shed key"))
    assert rig.places(doubtful) == ["INBOX"]
    assert len(rig.events(verdict="unsure")) == 1


def test_with_few_lessons_only_near_copies_from_the_same_domain_are_moved(empty):
    rig = empty.seed(4).sync()
    assert rig.places(rig.deliver(make("spam", 100))) == ["INBOX"]
    rig.move(rig.deliver(make("sly", 1)), "INBOX", "Junk")
    assert rig.places(rig.deliver(make("sly", 2))) == ["Junk"]
    assert rig.places(rig.deliver(make("sly", 3, From="desk@elsewhere.example"))) == ["INBOX"]
    assert rig.places(rig.deliver(make("ham", 100, From="desk@seminar-invites.example"))) == [
        "INBOX"
    ]


def test_tens_of_messages_are_enough(empty):
    rig = empty.seed(25).sync()
    assert rig.places(rig.deliver(make("spam", 100))) == ["Junk"]


def test_mail_that_came_while_the_daemon_was_down_is_judged(rig):
    rig.stop()
    spam = rig.receive(make("spam", 100))
    assert rig.wait(days=5).places(spam) == ["Junk"]


@pytest.mark.parametrize("flag", [SEEN, FLAGGED, ANSWERED])
def test_mail_that_the_user_has_touched_is_never_moved(rig, flag):
    assert rig.places(rig.deliver(make("spam", 100), flags=[flag])) == ["INBOX"]


def test_old_or_filed_mail_is_never_moved(empty):
    archived = empty.receive(make("spam", 100), "Archive", days_old=30)
    rig = empty.seed().sync()
    rig.move(archived, "Archive", "INBOX")
    imported = rig.deliver(make("spam", 101), days_old=4)
    filed = rig.deliver(make("spam", 102), "Archive")
    assert [rig.places(raw) for raw in (archived, imported, filed)] == [
        ["INBOX"],
        ["INBOX"],
        ["Archive"],
    ]
    rig.move(filed, "Archive", "INBOX")
    assert rig.places(filed) == ["INBOX"]


def test_the_date_header_is_not_trusted(rig):
    assert rig.places(rig.deliver(make("spam", 100, Date="Mon, 1 Jan 1990 00:00:00 +0000"))) == [
        "Junk"
    ]


def test_recent_mail_beyond_the_first_scan_is_not_taken_for_a_delivery(empty, monkeypatch):
    monkeypatch.setattr(sample, "NEWEST_RECENT", 2)
    recent = [empty.receive(make("sly", number), "Archive", days_old=0.1) for number in range(5)]
    empty.sync().move(recent[0], "Archive", "Junk")
    assert empty.lesson(recent[0]) == ("spam", "user")


def test_replies_and_correspondents_are_protected_but_sent_mail_is_not_ham(rig):
    sent = rig.deliver(
        make("ham", 100, From=rig.username, To=f"A Bank <{BANK}>", Message_ID="<mine@x>"),
        "Sent",
        [SEEN],
    )
    rig.deliver(make("ham", 101, To="away@x.example", Auto_Submitted="auto-replied"), "Sent")
    assert rig.places(rig.deliver(make("spam", 100, From=BANK))) == ["INBOX"]
    assert rig.places(rig.deliver(make("spam", 101, In_Reply_To="<mine@x>"))) == ["INBOX"]
    assert rig.places(rig.deliver(make("spam", 102, From="away@x.example"))) == ["Junk"]
    assert rig.wait(days=4).lesson(sent) is None


def test_a_reply_that_comes_before_any_survey_is_protected(rig):
    rig.receive(make("ham", 100, To=BANK), "Sent")
    reply = rig.receive(make("spam", 100, From=BANK))
    rig.scanner.look()
    assert rig.places(reply) == ["INBOX"]


def test_forgeries_are_not_protected(rig):
    rig.deliver(make("ham", 100, To=f"{BANK}, {rig.username}"), "Sent")
    assert rig.places(rig.deliver(make("spam", 100, From=rig.username))) == ["Junk"]
    forged = make("spam", 101, From=BANK, Authentication_Results=PASS)
    assert rig.places(rig.deliver(f"Authentication-Results: {FAIL}\r\n".encode() + forged)) == [
        "Junk"
    ]


def test_an_authenticated_sender_with_several_ham_lessons_is_protected(empty):
    for number in range(100, 103):
        empty.receive(make("ham", number, From=BANK, Authentication_Results=PASS), flags=[SEEN])
    rig = empty.seed(80).sync()
    assert rig.places(rig.deliver(make("spam", 100, From=BANK, Authentication_Results=PASS))) == [
        "INBOX"
    ]
    assert rig.events(event="verdict")[-1].detail == "an authenticated sender whose mail you keep"
    assert rig.places(rig.deliver(make("spam", 101, From=BANK))) == ["Junk"]


def test_junking_ends_protection_until_a_rescue_but_junking_a_forgery_does_not(rig):
    rig.deliver(make("ham", 100, To=BANK), "Sent")
    rig.move(rig.deliver(make("sly", 1, From=BANK, Authentication_Results=FAIL)), "INBOX", "Junk")
    protected = rig.deliver(make("spam", 100, From=BANK))
    assert rig.places(protected) == ["INBOX"]
    rig.move(protected, "INBOX", "Junk")
    junked = rig.deliver(make("spam", 101, From=BANK))
    assert rig.places(junked) == ["Junk"]
    rig.move(junked, "Junk", "INBOX")
    assert rig.filter.account_store(rig.account).is_protected(parse(make("spam", 102, From=BANK)))


def test_the_same_spam_delivered_again_is_no_rescue(rig):
    spam = rig.deliver(make("spam", 100))
    rig.deliver(make("spam", 100, Received="from again.example by mx.example.test"))
    assert (rig.places(spam), rig.lesson(spam)) == (["Junk", "Junk"], None)
    rig.delete(spam, "Junk")
    rig.sync().deliver(make("spam", 100, Received="from thrice.example by mx.example.test"))
    assert (rig.places(spam), rig.lesson(spam)) == (["Junk"], ("spam", "kept"))


def test_a_copy_that_sieve_keeps_elsewhere_is_no_rescue(rig):
    spam = rig.receive(make("spam", 100), "Archive")
    rig.deliver(spam)
    assert (rig.places(spam), rig.lesson(spam)) == (["Archive", "Junk"], None)
    rig.delete(spam, "Junk")
    assert rig.sync().lesson(spam) == ("spam", "kept")
