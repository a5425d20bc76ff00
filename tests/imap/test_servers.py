import pytest
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from demo.mail import make
from mailfilter.errors import ConfigError
from mailfilter.imap.observe.mailbox import FoldersChanged
from mailfilter.imap.session import Session
from mailfilter.imap.undo import undo
from tests.support.dovecot import Dovecot, mailboxes
from tests.support.person import DELETED, SEEN
from tests.support.relay import THROTTLED, ImapRelay
from tests.support.rig import Rig
from tests.support.running import persevere


@pytest.fixture(scope="module")
def unflagged():
    """No special-use flags, and every folder under INBOX, as on Courier."""
    with Dovecot(namespace="separator = .\nprefix = INBOX.") as server:
        yield server


@pytest.mark.parametrize("name", ["INBOX.Spamverdacht", "INBOX.Junk", "INBOX.Courrier indésirable"])
def test_junk_is_found_by_name(unflagged, tmp_path, name):
    with Rig(unflagged, tmp_path) as rig:
        for folder in (name, "INBOX.Papierkorb"):
            rig.client.create_folder(folder)
        spam = rig.seed(junk=name).sync().deliver(make("spam", 100))
        assert rig.places(spam) == [name]
        rig.move(spam, name, "INBOX.Papierkorb")
        assert rig.lesson(spam) == ("spam", "kept")
        assert len(rig.folders()) == 3


def test_junk_is_created_only_when_there_is_none(unflagged, tmp_path):
    with Rig(unflagged, tmp_path) as rig:
        assert sorted(rig.sync().folders()) == ["INBOX", "INBOX.Junk"]
        assert [name for _, _, name in rig.client.list_sub_folders()] == ["INBOX.Junk"]


def test_a_junk_that_was_created_is_subscribed_though_the_first_try_is_throttled(
    unflagged, tmp_path
):
    replies = iter([THROTTLED])
    with (
        ImapRelay(unflagged.port) as relay,
        Rig(unflagged, tmp_path, port=relay.port) as rig,
    ):
        relay.answer = lambda command: next(replies, None) if command.name == "SUBSCRIBE" else None
        persevere(rig)
        assert [name for _, _, name in rig.client.list_sub_folders()] == ["INBOX.Junk"]


def test_junkmail_is_seeded_as_spam_and_never_as_ham(unflagged, tmp_path):
    with Rig(unflagged, tmp_path) as rig:
        rig.client.create_folder("INBOX.junkmail")
        read_spam = rig.receive(make("spam", 1), "INBOX.junkmail", [SEEN], days_old=10)
        assert rig.sync().lesson(read_spam) == ("spam", "seed")
        assert sorted(rig.folders()) == ["INBOX", "INBOX.junkmail"]


@pytest.mark.parametrize("trash", ["INBOX.Rubbish", "INBOX.Bin"])
def test_deleting_spam_into_an_unflagged_trash_is_no_rescue(unflagged, tmp_path, trash):
    with Rig(unflagged, tmp_path) as rig:
        for folder in ("INBOX.Junk", trash):
            rig.client.create_folder(folder)
        spam = rig.seed(junk="INBOX.Junk").sync().deliver(make("spam", 100))
        rig.move(spam, "INBOX.Junk", trash)
        assert rig.lesson(spam) == ("spam", "kept")


def test_calendars_contacts_tasks_and_sync_issues_are_never_opened(dovecot, tmp_path):
    folders = ["Calendar", "Calendar/Birthdays", "Contacts", "Tasks", "Sync Issues"]
    with Rig(dovecot, tmp_path) as rig, ImapRelay(dovecot.port) as relay:
        for number, folder in enumerate(folders):
            rig.client.create_folder(folder)
            rig.receive(make("ham", number), folder, [SEEN], days_old=10)
        rig.configure(port=relay.port)
        assert rig.sync().held() == (0, 0)
        assert {command.folder for command in relay.commands}.isdisjoint(folders)


def test_a_setting_overrides_the_flag(rig):
    rig.client.create_folder("Quarantine")
    rig.configure(junk_folder="Quarantine")
    assert rig.places(rig.sync().deliver(make("spam", 100))) == ["Quarantine"]
    rig.configure(junk_folder="Quarantene")
    with pytest.raises(ConfigError, match="junk_folder is 'Quarantene'"):
        rig.sync()


def test_other_clients_deleted_mail_survives_a_move(rig):
    doomed = rig.deliver(make("ham", 100))
    rig.mark(doomed, DELETED)
    assert rig.places(rig.deliver(make("spam", 100))) == ["Junk"]
    assert rig.uids(doomed, "INBOX", "DELETED")


def test_without_move_only_our_own_original_is_expunged(tmp_path):
    with Dovecot("IMAP4rev1 UIDPLUS") as server, Rig(server, tmp_path) as rig:
        doomed = rig.seed().sync().deliver(make("ham", 100), flags=[DELETED])
        spam = rig.deliver(make("spam", 100))
        assert (rig.places(spam), rig.uids(spam, "INBOX", "ALL")) == (["Junk"], [])
        assert rig.uids(doomed, "INBOX", "DELETED")


def test_tagging_without_keywords_is_an_error(empty, monkeypatch):
    # Dovecot always has keywords. Exchange answers SELECT like this.
    select = Session.select

    def without_keywords(session, *arguments, **options):
        validity = select(session, *arguments, **options)
        session._selection[b"PERMANENTFLAGS"] = (SEEN, DELETED)
        return validity

    monkeypatch.setattr(Session, "select", without_keywords)
    empty.configure(action="tag")
    with pytest.raises(ConfigError, match="cannot store keywords"):
        empty.sync()


def test_new_uidvalidity_causes_no_lesson_and_no_move(rig):
    rescued, junked = rig.deliver(make("loud", 1)), rig.deliver(make("spam", 100))
    rig.move(rescued, "Junk", "INBOX")
    rig.configure(action="watch")
    imported = rig.deliver(make("spam", 101), days_old=0.5)
    rig.configure()
    rig.sync()
    before, validity = len(rig.events()), rig.scanner.mailbox.folders["INBOX"].validity
    rig.stop()
    rig.log_in()
    for folder in ("INBOX", "Junk"):
        rig.server.renumber(rig.username, folder)
    rig.sync()
    assert rig.scanner.mailbox.folders["INBOX"].validity != validity
    assert (len(rig.events()), rig.places(imported)) == (before, ["INBOX"])
    rig.move(junked, "Junk", "INBOX")
    assert rig.lesson(junked) == ("ham", "user")


def test_mail_that_came_around_a_uidvalidity_change_is_still_judged(rig):
    rig.stop()
    spam = rig.receive(make("spam", 100))
    rig.log_in()
    rig.server.renumber(rig.username, "INBOX")
    assert rig.sync().places(spam) == ["Junk"]


def test_renaming_junk_rescues_nothing(rig):
    rig.deliver(make("spam", 100))
    rig.select("INBOX")
    rig.client.rename_folder("Junk", "Old stuff")
    with pytest.raises((FoldersChanged, IMAPClientAbortError)):
        rig.sync()
    rig.stop()
    assert rig.sync().wait(days=4).held() == (40, 40)
    assert rig.places(rig.deliver(make("spam", 101))) == ["Junk"]


def test_our_move_into_a_junk_that_was_just_replaced_is_recorded(rig):
    rig.select("INBOX")
    rig.client.rename_folder("Junk", "Old stuff")
    rig.client.create_folder("Junk")
    spam = rig.receive(make("spam", 100))
    rig.scanner.mailbox.inbox.poll()
    rig.scanner.look()
    assert rig.places(spam) == ["Junk"]
    rig.stop()
    assert (len(rig.sync().events(event="move")), rig.lesson(spam)) == (1, None)
    assert undo(rig.filter, rig.account, since=0).returned == 1


def test_messages_are_told_apart_without_a_unique_message_id(rig):
    rescued = rig.deliver(make("ham", 100, Message_ID="<same@x>"), "Junk")
    rig.move(rescued, "Junk", "INBOX")
    rig.deliver(make("spam", 100, Message_ID="<same@x>"))
    for number in (101, 102):
        rig.deliver(make("spam", number, Message_ID=None))
    assert (rig.count("INBOX"), rig.count("Junk"), rig.held()) == (41, 43, (40, 41))


def test_a_message_that_cannot_be_read_is_logged_once_and_the_rest_carry_on(rig, caplog):
    rig.receive(make("ham", 100, body="unreadable"))
    spam = rig.receive(make("spam", 100))
    rig.select("INBOX")
    for path in rig.server.maildir(rig.username).glob("[cn]*/*"):
        if b"unreadable" in path.read_bytes():
            path.chmod(0)
    persevere(rig)
    assert rig.uids(spam, "Junk")
    assert caplog.text.count("skipping UID") == 1


def test_a_folder_that_cannot_be_opened_stops_nothing(empty, monkeypatch):
    select = Session.select

    def refusing(session, folder, **options):
        if folder == "Archive":
            raise IMAPClientError("select failed: [NOPERM] Permission denied")
        return select(session, folder, **options)

    monkeypatch.setattr(Session, "select", refusing)
    assert empty.places(empty.seed().sync().deliver(make("spam", 100))) == ["Junk"]


def test_a_rescue_to_a_new_folder_counts_though_another_was_deleted(rig):
    rig.client.create_folder("Old")
    junked = rig.deliver(make("loud", 1))
    rig.stop()
    rig.client.delete_folder("Old")
    rig.client.create_folder("New")
    rig.move(junked, "Junk", "New")
    assert rig.lesson(junked) == ("ham", "user")


def test_a_quiet_mailbox_costs_no_downloads(rig, monkeypatch):
    rig.deliver(make("ham", 100))
    fetches = []
    monkeypatch.setattr(Session, "fetch", lambda *arguments, **_: fetches.append(arguments) or {})
    rig.wait(days=1).configure()
    rig.sync()
    assert fetches == []


class TestGmail:
    """Dovecot with Gmail's folders. The test plays Gmail's part, keeping All Mail in step."""

    ALL, SPAM, BIN = "[Gmail]/All Mail", "[Gmail]/Spam", "[Gmail]/Bin"

    @pytest.fixture
    def gmail(self, tmp_path):
        folders = "separator = /\n" + mailboxes(All=self.ALL, Junk=self.SPAM, Trash=self.BIN)
        with Dovecot(namespace=folders) as server, Rig(server, tmp_path) as rig:
            rig.client.create_folder("Label")
            rig.seed(junk=self.SPAM).select("INBOX")
            for folder in (self.ALL, "Label"):
                rig.client.copy(rig.client.search(), folder)
            yield rig.sync()

    def arrive(self, gmail, raw):
        gmail.receive(raw, self.ALL)
        list(gmail.scanner.survey())
        gmail.receive(raw)
        gmail.scanner.look()
        if gmail.uids(raw, self.SPAM):
            gmail.delete(raw, self.ALL)
        gmail.sync()
        return raw

    def test_labels_are_one_message_and_archiving_is_ham(self, gmail):
        assert gmail.held() == (40, 40)
        raw = self.arrive(gmail, make("ham", 100))
        gmail.deliver(raw, "Label")
        assert gmail.lesson(raw) is None
        gmail.delete(raw, "Label")
        gmail.mark(raw, SEEN, folder=self.ALL)
        gmail.delete(raw, "INBOX")
        assert gmail.sync().lesson(raw) == ("ham", "kept")

    def test_deleting_is_not_archiving(self, gmail):
        raw = self.arrive(gmail, make("ham", 100))
        gmail.delete(raw, self.ALL)
        gmail.move(raw, "INBOX", self.BIN)
        assert gmail.wait(days=4).lesson(raw) is None

    def test_leaving_spam_for_all_mail_is_a_rescue(self, gmail):
        raw = self.arrive(gmail, make("loud", 1))
        assert (gmail.places(raw), gmail.lesson(raw)) == ([self.SPAM], None)
        gmail.move(raw, self.SPAM, self.ALL)
        assert gmail.lesson(raw) == ("ham", "user")
