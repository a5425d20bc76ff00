"""Renames, new servers, restored backups, slow clocks and first starts that are cut short."""

import shutil

import pytest

from demo.mail import make
from mailfilter.filter import AccountStore
from mailfilter.imap.observe import sample
from mailfilter.imap.session import Session
from mailfilter.imap.undo import undo
from mailfilter.message.folders import Role
from tests.support.person import SEEN


@pytest.fixture
def lived(empty):
    """An account with a past: `ours` is our move, and no other mail may move or teach."""
    rig = empty
    rig.receive(make("spam", 100), days_old=0.2)
    rig.seed(30).sync()
    rig.ours = rig.deliver(make("spam", 101))
    rig.deliver(make("spam", 102), flags=[SEEN])
    rig.deliver(make("ham", 100), "Junk")
    rig.copy(make("spam", 1), "Junk", "Archive")
    return rig.wait(days=0.1)


def assert_undisturbed(rig, before, counts):
    rig.sync()
    assert rig.ledger() == before
    assert (rig.count("INBOX"), rig.count("Junk")) == counts
    assert undo(rig.filter, rig.account, 0).returned == 1
    assert rig.sync().places(rig.ours) == ["INBOX"]
    assert rig.users_lessons() == 0
    assert rig.places(rig.deliver(make("spam", 103))) == ["Junk"]
    rig.move(make("spam", 2), "Junk", "INBOX")
    rig.move(make("ham", 2), "INBOX", "Junk")
    assert rig.users_lessons() == 2


def test_a_renamed_account_carries_on(lived):
    before = lived.ledger()
    lived.configure(name="private")
    assert undo(lived.filter, lived.account, 0, dry_run=True).returned == 1
    assert_undisturbed(lived, before, (32, 32))


def test_mail_that_comes_during_a_rename_is_judged(rig):
    rig.configure(name="private")
    assert rig.places(rig.deliver(make("spam", 100))) == ["Junk"]


@pytest.mark.parametrize("name", ["home", "new"])
@pytest.mark.parametrize("keep_dates", [True, False])
@pytest.mark.parametrize("daemon_runs", [True, False])
def test_an_upload_to_a_new_server(lived, name, keep_dates, daemon_runs):
    before = lived.ledger()
    everything = sorted(lived.change_server(name=name), key=lambda mail: mail[0])
    for start in range(0, len(everything), 20):
        if daemon_runs:
            lived.sync()
        lived.upload(everything[start : start + 20], keep_dates)
    assert_undisturbed(lived, before, (32, 32))


def test_an_upload_to_a_new_server_of_the_same_name(lived):
    before, everything = lived.ledger(), lived.download_all()
    lived.stop()
    for folder in lived.folders():
        lived.select(folder)
        lived.client.delete_messages(lived.client.search())
        lived.client.expunge()
    lived.log_in()
    for folder in ("INBOX", "Junk"):
        lived.server.renumber(lived.username, folder)
    lived.sync().upload(everything)
    assert_undisturbed(lived, before, (32, 32))


def test_mail_that_we_never_knew_is_not_moved_for_coming_with_an_upload(rig):
    everything = rig.change_server()
    unknown = rig.sync().receive(make("spam", 100))
    rig.upload(everything, keep_dates=False)
    rig.receive(make("spam", 101), "Junk", days_old=50)
    assert (rig.sync().places(unknown), rig.users_lessons()) == (["INBOX"], 0)


def test_an_upload_into_an_account_that_we_only_knew_empty(empty):
    empty.sync()
    for number in range(70):
        empty.receive(make("spam", number), "Junk", days_old=20)
        if number % 10 == 0:
            empty.scanner.look()
    assert empty.sync().users_lessons() == 0


def test_much_old_mail_from_a_folder_can_be_junked_at_once(empty, monkeypatch):
    monkeypatch.setattr(sample, "UNREAD_ACROSS_OTHER_FOLDERS", 1)
    for number in range(70):
        empty.receive(make("spam", number), "Archive", days_old=20)
    empty.sync().drag_all("Archive", "Junk")
    assert empty.sync().users_lessons() == 70


def test_older_junk_on_a_new_server_can_be_rescued(rig, monkeypatch):
    monkeypatch.setitem(sample.NEWEST, Role.JUNK, 5)
    rig.upload(rig.change_server())
    rig.sync().move(make("spam", 0), "Junk", "INBOX")
    assert rig.lesson(make("spam", 0)) == ("ham", "user")


@pytest.mark.parametrize("store_is", ["kept", "lost", "damaged"])
def test_a_restore_judges_what_came_since_and_takes_no_move_for_the_user_s(rig, store_is):
    undone = rig.deliver(make("spam", 100))
    rig.filter.maintenance.back_up(rig.folder / "backup")
    undo(rig.filter, rig.account, 0)
    rescued = rig.wait(days=1).deliver(make("spam", 101))
    junked = rig.wait(days=1).deliver(make("spam", 102))
    rig.deliver(make("ham", 100))
    rig.move(rescued, "Junk", "INBOX")
    rig.wait(days=2).configure()
    unseen = rig.receive(make("spam", 103))
    rig.filter.close()
    if store_is != "kept":
        shutil.rmtree(rig.folder / "state")
    if store_is == "damaged":
        (rig.folder / "state").mkdir()
        (rig.folder / "state/mailfilter.db").write_bytes(b"rubbish" * 1000)
    rig.configure()
    rig.filter.maintenance.restore(rig.folder / "backup")
    rig.configure()
    rig.wait(days=2)
    places = [rig.places(raw) for raw in (undone, rescued, junked, unseen)]
    assert places == [["INBOX"], ["INBOX"], ["Junk"], ["Junk"]]
    assert rig.users_lessons() == 0


def test_a_server_whose_clock_is_two_days_behind(rig):
    for number in (100, 102):
        spam = rig.deliver(make("spam", number), days_old=2)
        rig.deliver(make("spam", number + 1), "Junk", days_old=2)
        assert (rig.places(spam), rig.users_lessons()) == (["Junk"], 0)
        rig.wait(days=0.5).configure()
    assert len(rig.events(event="verdict")) == 4


def test_mail_of_two_days_ago_is_an_import_if_the_server_has_newer(rig):
    rig.deliver(make("ham", 100))
    assert rig.places(rig.deliver(make("spam", 100), days_old=2)) == ["INBOX"]


@pytest.mark.parametrize("step", [(Session, "fetch"), (AccountStore, "teach")])
def test_seeding_that_is_cut_short_is_finished_and_what_came_meanwhile_is_new(
    empty, monkeypatch, step
):
    empty.seed()
    with monkeypatch.context() as patched:
        patched.setattr(*step, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            empty.sync()
    empty.stop()
    spam = empty.receive(make("spam", 100))
    empty.receive(make("spam", 101), "Junk")
    empty.wait(days=5)
    assert (empty.held(), empty.places(spam), empty.users_lessons()) == ((40, 40), ["Junk"], 0)
