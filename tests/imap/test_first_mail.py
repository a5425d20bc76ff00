"""The mail that makes someone a user of [server] comes before their mailbox has been read."""

import math

import pytest

from demo.mail import make
from mailfilter.config.load import parse_settings
from mailfilter.filter import Filter, Search
from mailfilter.imap.observe.first_scan import FirstScan
from mailfilter.imap.pool import visitor
from mailfilter.imap.pool.master import Master
from mailfilter.message.stamp import stamp
from tests.support.mail_server import MailServer, deliver
from tests.support.person import SEEN, Person
from tests.support.rig import lesson_of


@pytest.fixture(scope="module")
def mail_server():
    with MailServer() as server:
        yield server


class Newcomer(Person):
    def __init__(self, server, filter_):
        super().__init__(server.port, server.new_user())
        self._server, self.filter = server, filter_
        for number in range(40):
            self.receive(make("ham", number), flags=[SEEN], days_old=10)
            self.receive(make("spam", number), "Junk", days_old=10)

    def send(self, raw):
        (judgement,) = self.filter.screen(raw, [self.username], "proxy")
        assert not judgement.ready
        deliver(self._server.lmtp_port, stamp(raw, judgement.headers()), self.username)
        return raw

    def visit(self):
        master = Master(self.filter, server := self.filter.settings.server)
        assert master.admit(self.username)
        visitor.Visitor(self.filter, server.account(self.username), master, lambda: None).visit()


@pytest.fixture
def ann(mail_server, tmp_path, monkeypatch):
    monkeypatch.setattr(visitor, "TURN_SECONDS", math.inf)
    settings = parse_settings(f'state_dir = "state"\n{mail_server.table()}', tmp_path / "config")
    with Filter(settings) as filter_, Newcomer(mail_server, filter_) as person:
        yield person


def test_it_is_judged_again_after_seeding_but_what_was_there_or_is_read_stays(ann):
    old, just_before = ann.receive(make("spam", 100), days_old=0.1), ann.receive(make("spam", 101))
    ann.filter.screen(old, [ann.username], "spamd")
    first, wanted, read, second = map(
        ann.send, [make("spam", 102), make("ham", 100), make("spam", 53), make("spam", 104)]
    )
    ann.mark(read, SEEN)
    ann.visit()
    assert [ann.places(raw) for raw in (first, second)] == [["Junk"]] * 2
    assert [ann.places(raw) for raw in (old, just_before, wanted, read)] == [["INBOX"]] * 4
    assert ann.flags(first, "Junk") == ann.flags(wanted) == set()
    assert len(ann.filter.records.history(Search(event="move"))) == 2
    assert sum(one.caught for one in ann.filter.records.outcomes(ann.username, 0)) == 2

    ann.drag(first, "Junk", "INBOX")
    ann.visit()
    assert lesson_of(ann.filter, first, user=ann.username) == ("ham", "user")
    outcomes = ann.filter.records.outcomes(ann.username, 0)
    assert sum(one.wrongly_junked for one in outcomes) == 1


@pytest.mark.parametrize("while_seeding", [False, True])
def test_it_stays_if_the_user_took_it_to_junk_and_back(ann, monkeypatch, while_seeding):
    wanted, take = ann.send(make("loud", 1)), FirstScan.take

    def there_and_back(first_scan=None):
        monkeypatch.setattr(FirstScan, "take", take)
        ann.drag(wanted, "INBOX", "Junk")
        ann.drag(wanted, "Junk", "INBOX")
        return first_scan and take(first_scan)

    if while_seeding:
        monkeypatch.setattr(FirstScan, "take", there_and_back)
    else:
        there_and_back()
    ann.visit()
    assert ann.filter.judge(make("loud", 2), ann.username).verdict == "spam"
    assert ann.places(wanted) == ["INBOX"]


def test_it_is_still_judged_after_a_first_visit_that_was_cut_short(ann, monkeypatch):
    spam = ann.send(make("spam", 100))
    with monkeypatch.context() as patch:
        patch.setattr(FirstScan, "_teach", lambda *_: 1 / 0)
        ann.visit()
    assert ann.places(spam) == ["INBOX"]
    ann.visit()
    assert ann.places(spam) == ["Junk"]
