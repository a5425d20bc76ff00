"""What people really do with their mail, and the little that most of it shows."""

import pytest

from demo.mail import make
from mailfilter.imap.observe import sample
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.session import Session
from mailfilter.message.folders import Role
from tests.support.person import ANSWERED, DELETED, SEEN

FAIL = "mx.example.test; dmarc=fail header.from=gazette.example"
KEPT_HAM = ("ham", "kept")


def newsletter(number, **headers):
    return make("newsletter", number, From="news@gazette.example", **headers)


def doubted(rig, number):
    """Unsure whatever its score: it is spam, from someone whom the user wrote to."""
    friend = f"friend{number}@home.example"
    rig.receive(make("ham", 900 + number, To=friend), "Sent")
    raw = rig.deliver(make("spam", number, From=friend))
    assert rig.events(event="verdict")[-1].label == "unsure"
    return raw


def outcomes(rig):
    return rig.filter.records.outcomes("default", 0)


@pytest.mark.parametrize("target", ["INBOX", "Archive"])
def test_a_copy_out_of_junk_is_no_rescue(rig, target):
    raw = rig.deliver(make("spam", 100))
    rig.wait(days=0.1).copy(raw, "Junk", target)
    assert rig.sync().wait(days=4).lesson(raw) is None
    rig.delete(raw, "Junk")
    assert (rig.sync().wait(days=4).lesson(raw), rig.places(raw)) == (None, [target])


@pytest.mark.parametrize("seeded", [True, False])
def test_old_junk_is_rescued_only_once_no_copy_is_left_there(empty, monkeypatch, seeded):
    monkeypatch.setitem(sample.NEWEST, Role.JUNK, 50 if seeded else 5)
    raw = empty.receive(make("loud", 1), "Junk", days_old=200)
    rig = empty.seed(10).sync().wait(days=40)
    rig.copy(raw, "Junk", "Archive")
    assert rig.sync().users_lessons() == 0
    rig.delete(raw, "Junk")
    assert rig.sync().lesson(raw) == ("ham", "user")


def test_archiving_unread_mail_teaches_nothing_until_it_is_read(rig):
    raw = rig.deliver(make("sly", 1))
    rig.move(raw, "INBOX", "Archive")
    assert rig.wait(days=4).lesson(raw) is None
    rig.mark(raw, SEEN, folder="Archive")
    assert rig.sync().lesson(raw) == KEPT_HAM


def test_mail_that_is_answered_and_deleted_at_once_is_ham(rig):
    raw = rig.deliver(make("ham", 100))
    rig.mark(raw, SEEN, ANSWERED)
    rig.move(raw, "INBOX", "Trash")
    assert rig.lesson(raw) == KEPT_HAM


@pytest.mark.parametrize("delivered_to", ["INBOX", "Junk"])
def test_mail_that_is_opened_in_junk_teaches_nothing(rig, delivered_to):
    left, expunged, trashed, flagged, ignored = (
        rig.deliver(make("spam", number), delivered_to) for number in range(100, 105)
    )
    for raw in (left, expunged):
        rig.mark(raw, SEEN, folder="Junk")
    rig.sync().delete(expunged, "Junk")
    rig.mark(trashed, SEEN, folder="Junk")
    rig.drag(trashed, "Junk", "Trash")
    rig.mark(flagged, SEEN, DELETED, folder="Junk")
    rig.sync().wait(days=4)
    assert [rig.lesson(raw) for raw in (left, expunged, trashed, flagged)] == [None] * 4
    assert rig.lesson(ignored) == ("spam", "kept")


def test_what_the_server_filed_is_judged_and_not_learned_if_it_seems_wanted(rig):
    rig.deliver(make("ham", 100, To="friend@home.example"), "Sent")
    wanted, protected, spam = (
        rig.deliver(raw, "Junk")
        for raw in (
            make("ham", 101),
            make("spam", 100, From="friend@home.example"),
            make("spam", 101),
        )
    )
    verdicts = rig.events(event="verdict")
    assert [event.label for event in verdicts] == ["ham", "unsure", "spam"]
    assert all("filed in Junk by the server" in event.detail for event in verdicts)
    rig.wait(days=4)
    assert [rig.lesson(raw) for raw in (wanted, protected, spam)] == [None, None, ("spam", "kept")]
    assert rig.places(wanted) == ["Junk"]
    rig.move(spam, "Junk", "INBOX")
    assert not any(outcome.caught or outcome.wrongly_junked for outcome in outcomes(rig))


def test_what_sieve_filed_for_the_proxy_is_our_own_verdict(rig):
    raw = make("spam", 100)
    rig.filter.screen(raw, ["default"], "proxy")
    rig.deliver(raw, "Junk")
    assert [event.via for event in rig.events(event="verdict")] == ["proxy"]
    assert [outcome.caught for outcome in outcomes(rig)] == [True]


def test_spam_that_was_read_first_is_not_caught_and_history_says_why(rig):
    rig.deliver(make("spam", 100))
    rig.deliver(make("spam", 101), flags=[SEEN])
    assert [outcome.caught for outcome in outcomes(rig)] == [True, False]
    assert "already read" in rig.events(verdict="spam")[-1].detail


def test_spam_that_is_read_before_our_move_is_not_caught(rig, monkeypatch):
    raw = rig.receive(make("spam", 100))
    with monkeypatch.context() as patched:
        patched.setattr(Session, "move", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            rig.sync()
    rig.stop()
    rig.mark(raw, SEEN)
    assert rig.sync().places(raw) == ["INBOX"]
    assert [outcome.caught for outcome in outcomes(rig)] == [False]


def test_unsure_mail_that_is_read_and_left_is_ham(rig):
    raw = doubted(rig, 100)
    rig.mark(raw, SEEN)
    assert rig.sync().wait(days=4).lesson(raw) == KEPT_HAM


@pytest.mark.parametrize("archive", [False, True])
@pytest.mark.parametrize(("count", "lesson"), [(50, KEPT_HAM), (51, None)])
def test_tidying_teaches_only_what_was_taken_for_ham(rig, archive, count, lesson):
    unsure = doubted(rig, 100)
    for number in range(count - 1):
        rig.receive(make("ham", 100 + number))
    rig.sync().select("INBOX")
    uids = rig.client.search("UNSEEN")
    for half in (uids[:25], uids[25:]):
        rig.client.add_flags(half, [SEEN])
        if archive:
            rig.client.move(half, "Archive")
        rig.scanner.look()
        list(rig.scanner.survey())
    assert rig.sync().wait(days=4).lesson(unsure) == lesson
    assert rig.held() == (40, 40 + count - (lesson is None))


def test_mail_that_has_taught_already_counts_towards_tidying(rig):
    unsure = [doubted(rig, number) for number in range(100, 111)]
    rig.select("INBOX")
    rig.client.add_flags(rig.client.search(), [SEEN])
    rig.drag_all("INBOX", "Archive")
    rig.sync().wait(days=4)
    assert [rig.lesson(raw) for raw in unsure] == [None] * 11


def test_unsure_mail_that_was_read_by_itself_is_not_lost_to_tidying(rig):
    raw = doubted(rig, 100)
    rig.mark(raw, SEEN)
    for number in range(15):
        rig.receive(make("ham", 100 + number))
    rig.sync().drag_all("INBOX", "Archive")
    assert rig.sync().lesson(raw) is None
    assert rig.wait(days=4).lesson(raw) == KEPT_HAM


def test_a_user_who_only_ever_tidies_can_start_a_model(empty):
    rig = empty.sync()
    for number in range(60):
        rig.receive(make("ham", number))
    rig.sync().select("INBOX")
    rig.client.add_flags(rig.client.search(), [SEEN])
    rig.drag_all("INBOX", "Archive")
    assert rig.sync().held() == (0, 60)


class TestRegularSenders:
    @pytest.mark.parametrize("folder", ["INBOX", "Archive", "Trash"])
    def test_their_mail_is_seeded_wherever_it_is(self, empty, folder):
        def history(sender, ages, **headers):
            mails = [make("newsletter", age, From=sender, **headers) for age in ages]
            return [
                empty.receive(raw, folder, days_old=age)
                for raw, age in zip(mails, ages, strict=True)
            ]

        regular = history("news@gazette.example", [45, 30, 10])
        others = [
            *history("twice@a.example", [90, 10]),
            *history("lately@b.example", [20, 15, 10, 5]),
            *history("junked@c.example", [45, 30, 10]),
            *history("forged@gazette.example", [45, 30]),
            *history("forged@gazette.example", [10], Authentication_Results=FAIL),
            *history(empty.username, [45, 30, 10]),
        ]
        empty.receive(make("spam", 1, From="junked@c.example"), "Junk", days_old=20)
        empty.sync().wait(days=4)
        assert [empty.lesson(raw) for raw in regular] == [("ham", "seed")] * 3
        assert {empty.lesson(raw) for raw in others} == {None}

    def test_a_busy_folder_is_sampled_far_enough_back(self, empty, monkeypatch):
        monkeypatch.setitem(sample.NEWEST, Role.TRASH, 2)
        mails = [empty.receive(newsletter(age), "Trash", days_old=age) for age in range(40, 4, -5)]
        assert empty.sync().lesson(mails[-1]) == ("ham", "seed")

    @pytest.mark.parametrize("habit", ["ignore", "trash", "expunge"])
    def test_their_mail_is_ham_whatever_the_user_does_with_it(self, empty, habit):
        rig, mails = empty.sync(), []
        for number in range(4):
            assert rig.wait(days=10).held() == (0, 0)
            mails.append(rig.deliver(newsletter(number)))
            if habit == "trash":
                rig.move(mails[-1], "INBOX", "Trash")
            elif habit == "expunge":
                rig.delete(mails[-1], "INBOX")
        assert rig.wait(days=2.9).held() == (0, 0)
        assert rig.wait(days=0.2).held() == (0, 4)
        assert rig.lesson(mails[-1]) == KEPT_HAM

    def test_the_mail_of_before_the_first_start_counts(self, empty):
        for age in (35, 20):
            empty.receive(newsletter(age), "Trash", days_old=age)
        raw = empty.sync().deliver(newsletter(1))
        assert empty.wait(days=4).lesson(raw) == KEPT_HAM

    def test_imported_mail_counts(self, rig):
        mails = [rig.deliver(newsletter(age), "Trash", days_old=age) for age in (50, 30, 10)]
        assert [rig.lesson(raw) for raw in mails] == [KEPT_HAM] * 3

    def test_junking_ends_it_until_that_mail_is_rescued(self, empty):
        first, *_ = [empty.receive(newsletter(age), days_old=age) for age in (50, 30, 10)]
        empty.sync().move(first, "INBOX", "Junk")
        raw = empty.deliver(newsletter(1, body="Another matter", Subject="Zebras"), "Archive")
        assert empty.wait(days=4).lesson(raw) is None
        empty.move(first, "Junk", "INBOX")
        empty.deliver(newsletter(2))
        assert empty.wait(days=4).lesson(raw) == KEPT_HAM

    def test_spam_that_is_only_watched_never_becomes_regular(self, rig):
        rig.configure(action="watch")
        for number in range(100, 104):
            rig.wait(days=12).deliver(make("spam", number, From="rx@pills.example"))
        assert rig.wait(days=4).held() == (40, 40)

    def test_a_forgotten_lesson_does_not_come_back(self, rig):
        mails = [rig.deliver(newsletter(age), days_old=age) for age in (50, 30, 10)]
        assert rig.filter.forget(mails[0])
        rig.deliver(newsletter(1))
        assert rig.wait(days=4).lesson(mails[0]) is None


class TestBulkMoves:
    @pytest.fixture
    def rig(self, empty):
        """Its inbox has seeds, a rescue, a kept lesson, and mail with no lesson."""
        rig = empty.seed(60).sync()
        rig.move(rig.deliver(make("loud", 1), "Junk"), "Junk", "INBOX")
        rig.deliver(make("ham", 100), flags=[ANSWERED])
        for number in range(3):
            rig.deliver(make("receipt", number), days_old=9)
        rig.select("INBOX")
        rig.client.add_flags(rig.client.search(), [b"Mine"])
        return rig.wait(days=1)

    def shift(self, rig, source, target, how, at_a_time):
        rig.select(source)
        uids = rig.client.search("UNDELETED KEYWORD Mine")
        for start in range(0, len(uids), at_a_time):
            some = uids[start : start + at_a_time]
            if how == "move":
                rig.client.move(some, target)
            else:
                rig.client.copy(some, target)
                rig.scanner.look()
                rig.client.add_flags(some, [DELETED])
            rig.connect().look()
        rig.sync()

    @pytest.mark.parametrize(("how", "at_a_time"), [("move", 100), ("move", 7), ("copy", 100)])
    def test_into_junk_and_back_changes_nothing(self, rig, how, at_a_time):
        before = rig.ledger()
        for _ in range(2):
            self.shift(rig, "INBOX", "Junk", how, at_a_time)
            assert rig.users_lessons() == 65
            rig.configure()
            self.shift(rig.wait(days=1), "Junk", "INBOX", how, at_a_time)
            assert rig.ledger() == before
        spam, ham = rig.deliver(make("spam", 100)), rig.deliver(make("ham", 101))
        assert (rig.places(spam), rig.places(ham)) == (["Junk"], ["INBOX"])

    def test_nor_if_most_of_it_is_back_before_we_can_read_it(self, rig, monkeypatch):
        before, download = rig.ledger(), Downloader.download

        def overtaken(downloader, session, uids, **options):
            monkeypatch.undo()
            mails = download(downloader, session, uids[:10], **options)
            rig.drag_all("Junk", "INBOX", "KEYWORD Mine")
            return mails

        rig.drag_all("INBOX", "Junk")
        monkeypatch.setattr(Downloader, "download", overtaken)
        assert rig.sync().ledger() == before
        assert len(rig.events(event="forget")) == 10

    def test_one_that_comes_back_out_of_many_is_a_rescue(self, rig):
        self.shift(rig, "INBOX", "Junk", "move", 100)
        rig.move(make("ham", 1), "Junk", "INBOX")
        assert (rig.lesson(make("ham", 1)), rig.users_lessons()) == (("ham", "user"), 65)

    def test_what_the_user_taught_meanwhile_stays(self, rig):
        self.shift(rig, "INBOX", "Junk", "move", 100)
        rig.filter.teach(make("ham", 1), "ham")
        self.shift(rig, "Junk", "INBOX", "move", 100)
        assert (rig.lesson(make("ham", 1)), rig.users_lessons()) == (("ham", "user"), 2)

    def test_emptying_the_server_s_junk_into_the_inbox_is_a_rescue(self, rig):
        rig.drag_all("Junk", "INBOX")
        assert rig.sync().held() == (0, 122)
