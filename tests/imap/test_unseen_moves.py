"""Mail that was filed in one folder, and that the user moved before the daemon saw it there."""

import time
from collections import Counter
from contextlib import ExitStack

import pytest

from demo.mail import make
from mailfilter.imap.plan import unseen_moves
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.plan.unseen_moves import Signs
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.message.parse import parse
from mailfilter.units import DAY
from tests.support.doubtful import doubtful, write_to_doubtful_sender
from tests.support.mail_server import deliver
from tests.support.person import SEEN
from tests.support.rig import Rig, teach_basics

RESCUED = ("ham", "user")
HOUR = 1 / 24


@pytest.fixture
def rig(bare_dovecot, tmp_path):
    """Its server tells no SAVEDATE, which would be the real time and not the story's."""
    with Rig(bare_dovecot, tmp_path) as rig:
        yield rig.seed().sync()


def filed_on_our_tag(rig, raw):
    assert rig.filter.screen(raw, ["default"], "pipe")[0].verdict == "spam"
    return rig.receive(raw, "Junk")


def test_what_was_filed_on_our_tag_is_rescued_and_other_spam_is_still_moved(rig):
    rig.stop()
    wanted = filed_on_our_tag(rig, make("loud", 1))
    stays, spam = filed_on_our_tag(rig, make("spam", 100)), rig.receive(make("spam", 101))
    rig.drag(wanted, "Junk", "INBOX")
    rig.sync().stop()
    archived = filed_on_our_tag(rig, make("spam", 102))
    rig.drag(archived, "Junk", "Archive", "copy")
    rig.sync()
    assert [(rig.places(raw), rig.lesson(raw)) for raw in (wanted, archived, stays, spam)] == [
        (["INBOX"], RESCUED),
        (["Archive"], RESCUED),
        (["Junk"], None),
        (["Junk"], None),
    ]


def test_what_another_filter_filed_is_rescued_if_newer_mail_was_there_before_it(rig):
    wanted = rig.receive(make("loud", 1), "Junk", days_old=HOUR)
    spam = rig.receive(make("spam", 100))
    rig.drag(wanted, "Junk", "INBOX")
    rig.sync()
    assert (rig.places(wanted), rig.lesson(wanted)) == (["INBOX"], RESCUED)
    assert rig.places(spam) == ["Junk"]


def test_without_a_sign_it_stays_and_teaches_nothing_and_the_doubt_ends(rig):
    rig.drag(wanted := rig.receive(make("loud", 1), "Junk"), "Junk", "INBOX")
    assert (rig.sync().places(wanted), rig.lesson(wanted)) == (["INBOX"], None)
    assert "you may have put it in the inbox" in rig.events(event="verdict")[-1].detail
    rig.configure()
    assert rig.places(rig.deliver(make("spam", 100))) == ["Junk"]


def test_a_gap_outlives_a_crash_between_junk_and_the_inbox(rig):
    wanted, _ = (filed_on_our_tag(rig, make(kind, 100)) for kind in ("loud", "spam"))
    rig.drag(wanted, "Junk", "INBOX")
    rig.stop()
    rig.connect()._take_arrivals("Junk")
    rig.configure()
    assert (rig.sync().places(wanted), rig.lesson(wanted)) == (["INBOX"], RESCUED)


def test_spam_that_was_deleted_from_junk_unseen_makes_no_other_move_a_rescue(rig):
    rig.delete(rig.receive(make("spam", 100), "Junk"), "Junk")
    sorted_away = rig.receive(make("loud", 1), "Archive", days_old=HOUR)
    rig.receive(make("ham", 100))
    rig.drag(sorted_away, "Archive", "INBOX")
    assert (rig.sync().places(sorted_away), rig.users_lessons()) == (["INBOX"], 0)


def test_tagged_mail_that_nothing_files_is_no_rescue_when_the_user_junks_and_empties(rig):
    rig.drag(missed := rig.deliver(make("sly", 1)), "INBOX", "Junk")
    rig.delete(missed, "Junk")
    rig.filter.screen(tagged := make("spam", 100), ["default"], "proxy")
    assert rig.lesson(rig.deliver(tagged)) is None


def test_nor_is_it_when_we_never_saw_what_was_junked_and_emptied(rig):
    rig.stop()
    for raw in (junked := make("spam", 100), tagged := make("spam", 101)):
        rig.filter.screen(raw, ["default"], "pipe")
        rig.receive(raw)
    rig.drag(junked, "INBOX", "Junk")
    rig.delete(junked, "Junk")
    assert rig.sync().lesson(tagged) is None


def test_purging_the_junk_that_we_have_seen_spares_no_spam(rig):
    rig.deliver(make("spam", 100))
    rig.deliver(make("spam", 101), "Junk")
    rig.stop()
    rig.drag_all("Junk", "Trash")
    spam = rig.receive(make("spam", 102))
    assert (rig.sync().places(spam), rig.users_lessons()) == (["Junk"], 0)


def test_a_server_that_skips_uids_spares_no_spam_and_shows_no_rescue(bare_dovecot, tmp_path):
    def file_after_a_gap(raw, **options):
        rig.delete(rig.receive(make("sly", 1), "Junk"), "Junk")
        rig.receive(raw, "Junk", **options)

    with Rig(bare_dovecot, tmp_path) as rig:
        for number in range(40):
            rig.receive(make("ham", number), flags=[SEEN], days_old=10)
            file_after_a_gap(make("spam", number), days_old=10)
        rig.sync().stop()
        file_after_a_gap(make("spam", 100))
        file_after_a_gap(make("spam", 101))
        rig.filter.screen(tagged := make("spam", 102), ["default"], "pipe")
        spam = [rig.receive(tagged), rig.receive(make("spam", 103))]
        rig.sync()
        assert ([rig.places(raw) for raw in spam], rig.users_lessons()) == ([["Junk"]] * 2, 0)

        wanted = rig.receive(make("loud", 1), "Junk", days_old=HOUR)
        rig.receive(make("ham", 100))
        rig.drag(wanted, "Junk", "INBOX")
        assert rig.sync().places(wanted) == ["INBOX"]


def test_the_gap_of_our_own_move_that_is_taken_back_at_once_spares_no_spam(rig):
    wanted = rig.receive(make("loud", 1))
    rig.scanner.look()
    rig.drag(wanted, "Junk", "INBOX")
    for number in (100, 101):
        spam = rig.receive(make("spam", number))
        rig.scanner.look()
        assert rig.places(spam) == ["Junk"]


def test_mail_that_is_taken_unseen_from_another_folder_is_not_moved_back(rig):
    rig.configure(unsure_folder="Unsure")
    write_to_doubtful_sender(rig)
    rig.sync().drag(taken := rig.receive(doubtful(101), "Unsure"), "Unsure", "INBOX")
    rig.sync()
    dragged = rig.receive(make("loud", 1), "Archive", days_old=HOUR)
    spam = rig.receive(make("spam", 100))
    rig.drag(dragged, "Archive", "INBOX")
    rig.sync()
    assert [rig.places(raw) for raw in (taken, dragged, spam)] == [["INBOX"], ["INBOX"], ["Junk"]]


def test_mail_that_we_passed_as_wanted_was_not_in_junk_unless_the_server_has_rules(rig):
    def passed_and_since_known_for_spam(kind):
        raw = make(kind, 1)
        assert rig.filter.screen(raw, ["default"], "pipe")[0].verdict != "spam"
        rig.filter.lists.add("default", "block", [parse(raw).sender])
        return raw

    rig.delete(rig.receive(make("spam", 100), "Junk"), "Junk")
    delivered = rig.receive(passed_and_since_known_for_spam("sly"))
    assert rig.sync().places(delivered) == ["Junk"]

    taken_back = rig.receive(passed_and_since_known_for_spam("receipt"))
    rig.drag(taken_back, "INBOX", "Junk")
    rig.drag(taken_back, "Junk", "INBOX")
    assert rig.sync().places(taken_back) == ["INBOX"]

    rig.deliver(make("spam", 101), "Junk")
    filed = rig.receive(passed_and_since_known_for_spam("newsletter"), "Junk")
    rig.drag(filed, "Junk", "INBOX")
    assert rig.sync().places(filed) == ["INBOX"]


def test_a_gap_spares_only_the_mail_of_the_time_between_its_neighbours(rig):
    def an_hour_later(number, folder="INBOX"):
        rig.now += HOUR * DAY
        return rig.receive(make("spam", number), folder)

    rig.stop()
    before, _ = an_hour_later(100), an_hour_later(101, "Junk")
    rig.drag(wanted := an_hour_later(102, "Junk"), "Junk", "INBOX")
    beside, _, after = an_hour_later(103), an_hour_later(104, "Junk"), an_hour_later(105)
    rig.sync()
    places = [rig.places(raw) for raw in (before, wanted, beside, after)]
    assert (places, rig.users_lessons()) == ([["Junk"], ["INBOX"], ["INBOX"], ["Junk"]], 0)


def test_what_was_junked_while_we_were_away_counts_for_the_mail_that_came_then(rig):
    missed = rig.deliver(make("sly", 1))
    rig.stop()
    rig.drag(missed, "INBOX", "Junk")
    near_copy = rig.receive(make("sly", 2))
    assert rig.sync().places(near_copy) == ["Junk"]


def test_mail_that_was_dragged_to_junk_says_nothing_of_when_a_gap_was_made(rig):
    rig.stop()
    dragged = rig.receive(make("spam", 100))
    rig.now += HOUR * DAY
    rig.drag(wanted := rig.receive(make("loud", 1), "Junk"), "Junk", "INBOX")
    rig.drag(dragged, "INBOX", "Junk")
    assert rig.sync().places(wanted) == ["INBOX"]


def test_dovecot_s_save_date_tells_a_rescue_from_a_delivery_and_from_a_renaming(dovecot, tmp_path):
    """Four stories, which share the wait that makes a date late."""
    with ExitStack() as stack:
        rigs = [stack.enter_context(Rig(dovecot, tmp_path / name)) for name in "abcd"]
        rescuing, delivered_to, never_fetched, not_by_dovecot = rigs
        for rig in rigs:
            rig.now = time.time() - 60
            teach_basics(rig.filter)
            if rig is not never_fetched:
                rig.receive(make("ham", 100))
            rig.sync().stop()
            rig.select("Trash")
        wanted, spam = make("loud", 1, X_Spam_Flag="YES"), make("spam", 101)
        deliver(dovecot.lmtp_port, wanted, rescuing.username)
        for rig in (delivered_to, never_fetched):
            deliver(dovecot.lmtp_port, spam, rig.username)
        dovecot.drop(not_by_dovecot.username, spam)
        time.sleep(unseen_moves.SAVING_SECONDS)
        rescuing.drag(wanted, "Junk", "INBOX")
        for rig in rigs[1:]:
            rig.delete(rig.receive(make("spam", 100), "Junk"), "Junk")
            rig.mark(spam, b"NonJunk")
        found = [
            (rig.wait(days=HOUR).places(raw), rig.lesson(raw))
            for rig, raw in zip(rigs, (wanted, spam, spam, spam), strict=True)
        ]
    assert found == [(["INBOX"], RESCUED), (["Junk"], None), (["INBOX"], None), (["INBOX"], None)]


PLAIN, TAGGED, LATE = Signs(), Signs(tagged=True), Signs(saved_late=True)
OVERTAKEN, DELIVERED = Signs(overtaken=True), Signs(delivered_here=True)


@pytest.mark.parametrize(
    ("signs", "gaps", "returned", "rescued", "doubted"),
    [
        ([TAGGED, LATE, OVERTAKEN], {}, 0, [], []),
        ([TAGGED, PLAIN], {"junk": 1}, 0, [0], []),
        ([TAGGED, PLAIN, DELIVERED], {"junk": 2}, 0, [0], [1]),
        ([TAGGED, TAGGED], {"junk": 1}, 0, [], [0, 1]),
        ([TAGGED], {"junk": 1}, 1, [], []),
        ([TAGGED], {"junk": 1, "inbox": 1}, 0, [], [0]),
        ([TAGGED._replace(saved_late=True)], {"junk": 1, "inbox": 1}, 0, [0], []),
        ([LATE], {"junk": 1}, 0, [0], []),
        ([LATE, OVERTAKEN], {"junk": 9}, 0, [1], [0]),
        ([OVERTAKEN, PLAIN], {"archive": 1}, 0, [], [0]),
        ([TAGGED] * 51, {"junk": 51}, 0, [], range(51)),
    ],
)
def test_what_gaps_and_signs_show(signs, gaps, returned, rescued, doubted):
    by_role = Counter({Role(role): count for role, count in gaps.items()})
    found = unseen_moves.findings(dict(enumerate(signs)), by_role, returned)
    assert found[:2] == (set(rescued), set(doubted))


@pytest.mark.parametrize(
    ("uids", "skips"),
    [
        (range(1, 30, 3), True),
        (range(1, 27, 3), False),
        ([uid for uid in range(1, 60) if uid % 4], False),
        ([*range(1, 900, 3), *range(900, 950)], False),
    ],
)
def test_only_many_scattered_uids_show_that_a_server_skips(uids, skips):
    assert unseen_moves.skips_uids(uids) is skips


def test_a_save_date_clears_only_mail_that_has_waited_unless_we_are_watching():
    mails = [Fetched(uid, 0, date, Digest("tagged"), date) for uid, date in enumerate((1, DAY))]
    assert unseen_moves.signs_on(mails, {"tagged"}, DAY + 1) == {0: DELIVERED, 1: TAGGED}
    assert unseen_moves.signs_on(mails, {"tagged"}, DAY + 1, watching=True)[1] == DELIVERED
