"""Trouble or work in another folder does not hold up the inbox."""

from demo.mail import make
from mailfilter.imap.observe import first_scan, mailbox
from tests.support.person import SEEN
from tests.support.relay import UNEXPLAINED, ImapRelay
from tests.support.rig import Rig
from tests.support.running import persevere


def test_a_folder_that_refuses_every_search_is_left_out_until_it_stops(dovecot, tmp_path, caplog):
    def refuse(command):
        return UNEXPLAINED if (command.name, command.folder) == ("SEARCH", "Archive") else None

    with ImapRelay(dovecot.port, refuse) as relay, Rig(dovecot, tmp_path, port=relay.port) as rig:
        kept = rig.receive(make("ham", 100), "Archive", [SEEN], days_old=10)
        assert rig.seed(25).sync().held() == (25, 25)
        assert caplog.text.count("leaving out Archive") == 1
        relay.answer = lambda _: None
        assert rig.sync().lesson(kept) == ("ham", "seed")

        relay.answer = refuse
        rig.receive(make("ham", 101), "Archive")
        assert persevere(rig, tries=2).places(rig.deliver(make("spam", 100))) == ["Junk"]


def test_new_mail_is_moved_while_a_large_new_folder_is_read(dovecot, tmp_path, monkeypatch):
    monkeypatch.setattr(mailbox, "NEW_FOLDER_MESSAGES", 5)
    with Rig(dovecot, tmp_path) as rig:
        rig.seed(25).sync().stop()
        monkeypatch.setattr(first_scan, "MESSAGES_PER_STEP", 2)
        rig.client.create_folder("Imported")
        for number in range(100, 108):
            rig.receive(make("ham", number), "Imported", [SEEN], days_old=10)
        scanner = rig.connect()
        store, survey = rig.filter.account_store(rig.account), scanner.survey()
        while not store.mailbox.copies_in("Imported"):
            next(survey)
        spam = rig.receive(make("spam", 100))
        while scanner.look() or scanner.mailbox.inbox.has_news():
            pass
        assert (rig.places(spam), len(store.mailbox.copies_in("Imported"))) == (["Junk"], 2)
        list(survey)
        assert (len(store.mailbox.copies_in("Imported")), rig.sync().users_lessons()) == (8, 0)
