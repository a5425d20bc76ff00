import pytest

from demo.mail import make
from mailfilter.imap.undo import undo
from tests.support.person import SEEN

FOLDERS = {"newsletter": "Newsletters", "receipt": "Receipts"}


@pytest.fixture
def sorting(rig):
    """Sorting is turned on for an account that has been running without it."""
    for kind, folder in FOLDERS.items():
        rig.client.create_folder(folder)
        for number in range(15):
            rig.receive(make(kind, number), folder, [SEEN], days_old=5)
    assert rig.places(rig.deliver(make("receipt", 99))) == ["INBOX"]
    rig.configure(sort_folders=list(FOLDERS.values()))
    return rig.sync()


def test_ham_is_filed_and_our_own_filing_is_not_the_user_s_word(sorting):
    places = {"newsletter": "Newsletters", "receipt": "Receipts", "ham": "INBOX", "spam": "Junk"}
    for kind, folder in places.items():
        raw = sorting.deliver(make(kind, 100))
        assert (sorting.places(raw), sorting.flags(raw, folder)) == ([folder], set())
        assert (sorting.lesson(raw), sorting.lesson(raw, "category")) == (None, None)


def test_mail_like_nothing_known_stays_in_the_inbox(sorting):
    odd = make("ham", 100, From="a@b.example", Subject="zebra", X_Mailer=None, body="quartz lagoon")
    assert sorting.places(sorting.deliver(odd)) == ["INBOX"]


def test_dragging_teaches_and_the_last_move_counts(sorting):
    raw = sorting.deliver(make("receipt", 100))
    sorting.move(raw, "Receipts", "INBOX")
    assert (sorting.places(raw), sorting.lesson(raw, "category")) == (["INBOX"], ("inbox", "user"))
    sorting.move(raw, "INBOX", "Newsletters")
    assert sorting.lesson(raw, "category") == ("Newsletters", "user")
    sorting.move(raw, "Newsletters", "Receipts")
    assert sorting.lesson(raw, "category") == ("Receipts", "user")


def test_the_next_mail_like_a_dragged_one_follows_it(sorting):
    sorting.move(sorting.deliver(make("sly", 1)), "INBOX", "Newsletters")
    assert sorting.places(sorting.deliver(make("sly", 2))) == ["Newsletters"]


def test_filed_mail_that_is_read_and_left_confirms_its_category(sorting):
    raw = sorting.deliver(make("receipt", 100))
    sorting.mark(raw, SEEN, folder="Receipts")
    assert sorting.wait(days=4).lesson(raw, "category") == ("Receipts", "kept")


def test_missing_sorting_folders_are_made(empty):
    empty.configure(sort_folders=["Lists/Birds"])
    assert "Lists/Birds" in empty.sync().folders()


@pytest.mark.parametrize("daemon_runs", [True, False])
def test_undo_returns_recent_moves_for_good_and_teaches_nothing(sorting, daemon_runs):
    rig = sorting
    earlier = rig.deliver(make("spam", 100))
    since = rig.clock()
    moved = [rig.deliver(make(kind, 101)) for kind in ("spam", "receipt")]
    users = rig.deliver(make("ham", 100))
    rig.move(users, "INBOX", "Junk")
    assert rig.wait(days=4).lesson(moved[0]) == ("spam", "kept")
    if not daemon_runs:
        rig.stop()
    assert undo(rig.filter, rig.account, since, dry_run=True).returned == 2
    assert rig.places(moved[0]) == ["Junk"]
    assert undo(rig.filter, rig.account, since).returned == 2
    rig.sync().wait(days=4)
    assert [rig.places(raw) for raw in (earlier, users, *moved)] == [["Junk"]] * 2 + [["INBOX"]] * 2
    assert [rig.lesson(raw, task) for raw in moved for task in ("spam", "category")] == [None] * 4
    assert undo(rig.filter, rig.account, since).returned == 0


def test_undo_removes_tags(rig):
    rig.configure(action="tag")
    spam = rig.deliver(make("spam", 100))
    assert undo(rig.filter, rig.account, 0).returned == 1
    assert rig.sync().flags(spam) == set()
