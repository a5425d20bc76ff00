"""[server]: the real pool on a real Dovecot, with short waits."""

import logging
import math
import shutil
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest

from demo.mail import make
from demo.server import wait_for
from mailfilter.config.load import parse_settings
from mailfilter.filter import Filter, Search
from mailfilter.imap.observe.first_scan import FirstScan
from mailfilter.imap.pool import candidates, dispatcher, visitor
from mailfilter.imap.pool.master import Master
from mailfilter.imap.session import Session
from mailfilter.message.stamp import stamp
from mailfilter.store.database import Database
from tests.support.mail_server import MailServer, deliver
from tests.support.person import SEEN, Person
from tests.support.programs import account_table
from tests.support.rig import lesson_of, teach_basics


@pytest.fixture(scope="module")
def mail_server():
    with MailServer() as server:
        yield server


class Site:
    def __init__(self, server, folder, stack):
        self.server, self._folder, self._stack = server, folder, stack

    def open(self, more="", **keys):
        text = f'state_dir = "state"\n{self.server.table(**keys)}{more}'
        settings = parse_settings(text, self._folder / "config.toml")
        self.filter = self._stack.enter_context(Filter(settings))
        return self

    def start(self):
        self.pool = dispatcher.Pool(self.filter, self.filter.settings.server)
        self.pool.start()
        self._stack.callback(self.pool.join, 10)
        self._stack.callback(self.pool.stop)
        return self

    def person(self, old=0):
        person = self._stack.enter_context(Person(self.server.port, self.server.new_user()))
        for number in range(old):
            person.receive(make("ham", number), flags=[SEEN], days_old=10)
            person.receive(make("spam", number), "Junk", days_old=10)
        return person

    def deliver(self, raw, recipient):
        deliver(self.server.lmtp_port, raw, recipient)
        self.filter.enrol(recipient)
        return raw

    def states(self):
        return {one.account.name: one.status.state for one in self.pool.visitors}

    def enrolled(self, old=0):
        person = self.person(old)
        self.deliver(make("ham", 1000), person.username)
        wait_for(lambda: self.states().get(person.username) == "watching", "watching")
        return person

    def lesson(self, raw, person):
        return lesson_of(self.filter, raw, user=person.username)

    def visitor(self):
        """Of a new user, to be driven by the test."""
        person, server = self.person(old=1), self.filter.settings.server
        self.filter.users.add(person.username, person.username, None)
        account, master = server.account(person.username), Master(self.filter, server)
        one = visitor.Visitor(self.filter, account, master, lambda: None)
        one.visit()
        return person, one


@pytest.fixture
def site(mail_server, tmp_path, monkeypatch):
    monkeypatch.setattr(visitor, "LONGEST_WAIT", 0.2)
    # However slow the machine, a visit does all that there is to do.
    monkeypatch.setattr(visitor, "TURN_SECONDS", math.inf)
    monkeypatch.setattr(dispatcher, "SHORTEST_WAIT", 0.05)
    monkeypatch.setattr(dispatcher, "RELOAD_USERS_SECONDS", 0.1)
    with ExitStack() as stack:
        yield Site(mail_server, tmp_path, stack)


@contextmanager
def counting_connections(monkeypatch):
    """Yields a list that holds how many were open after each login."""
    open_now, counts = set(), []
    for name in ("__init__", "reconnect", "close"):
        real = getattr(Session, name)

        def counted(self, *arguments, name=name, real=real):
            if name == "close":
                open_now.discard(self)
            real(self, *arguments)
            if name != "close":
                open_now.add(self)
                counts.append(len(open_now))

        monkeypatch.setattr(Session, name, counted)
    yield counts


def test_a_recipient_is_seeded_and_their_moves_teach_them_alone(site):
    site.open().start()
    ann, bob = site.enrolled(old=5), site.enrolled()
    assert site.filter.users.lessons(ann.username) == {"spam": 5, "ham": 5}
    missed = ann.receive(make("sly", 1), days_old=3)
    ann.drag(missed, "INBOX", "Junk")
    ann.drag(make("spam", 1), "Junk", "Archive")
    wait_for(lambda: site.lesson(missed, ann) == ("spam", "user"), "the lesson")
    wait_for(lambda: site.lesson(make("spam", 1), ann) == ("ham", "user"), "the rescue")
    assert site.filter.users.lessons(bob.username) == {"spam": 0, "ham": 0}
    assert [account.name for account in site.filter.accounts()] == sorted(site.states())


@pytest.mark.parametrize(("action", "place"), [("move", "Junk"), ("watch", "INBOX")])
def test_the_server_s_settings_hold_for_each_user(site, action, place):
    site.open(action=action, sort_folders=["Receipts"]).start()
    ann = site.enrolled()
    teach_basics(site.filter, user=ann.username)
    spam = site.deliver(make("spam", 100), ann.username)
    wait_for(lambda: site.filter.records.history(Search(event="verdict")), "the verdict")
    wait_for(lambda: ann.places(spam) == [place], place)
    assert "Receipts" in ann.folders()


def test_mail_that_comes_and_is_dragged_to_junk_between_two_visits_is_a_lesson(site):
    ann, one = site.open().visitor()
    dragged = ann.receive(make("sly", 1))
    ann.drag(dragged, "INBOX", "Junk")
    one.visit()
    assert site.lesson(dragged, ann) == ("spam", "user")

    # But not what was filed there, though other mail has left the inbox unseen before or with it.
    ann.delete(ann.receive(make("ham", 50)), "INBOX")
    one.visit()
    filed = ann.receive(make("sly", 2), "Junk")
    one.visit()
    teach_basics(site.filter, user=ann.username)
    site.filter.screen(make("spam", 100), [ann.username], "proxy")
    tagged = ann.receive(make("spam", 100), "Junk")
    ann.delete(ann.receive(make("ham", 51)), "INBOX")
    ann.drag(beside := ann.receive(make("sly", 3)), "INBOX", "Junk")
    one.visit()
    lessons = [site.lesson(raw, ann) for raw in (filed, tagged, beside)]
    assert lessons == [None, None, ("spam", "user")]


def test_a_verdict_that_is_still_being_written_is_waited_for(site, monkeypatch):
    """Otherwise spam that was filed on our own tag would pass for the user's move."""
    ann, one = site.open().visitor()
    teach_basics(site.filter, user=ann.username)
    half_written, is_awaited, writing = threading.Event(), threading.Event(), Database.writing

    @contextmanager
    def commit_only_when_awaited(self, **options):
        is_history = threading.current_thread().name == "history"
        if not is_history:
            is_awaited.set()
        with writing(self, **options):
            yield
            if is_history:
                half_written.set()
                is_awaited.wait(30)

    monkeypatch.setattr(Database, "writing", commit_only_when_awaited)
    site.filter.screen(tagged := make("spam", 100), [ann.username], "proxy")
    assert half_written.wait(30)
    ann.receive(tagged, "Junk")
    ann.delete(ann.receive(make("ham", 51)), "INBOX")
    one.visit()
    assert site.lesson(tagged, ann) is None
    assert len(site.filter.records.history(Search(event="verdict"))) == 1


@pytest.mark.parametrize("target", ["INBOX", "Archive"])
def test_mail_that_sieve_files_and_is_rescued_between_two_visits_is_a_lesson(site, target):
    ann, one = site.open().visitor()
    teach_basics(site.filter, user=ann.username)
    (judgement,) = site.filter.screen(wanted := make("loud", 1), [ann.username], "proxy")
    site.deliver(stamp(wanted, judgement.headers()), ann.username)
    ann.drag(wanted, "Junk", target)
    one.visit()
    assert (ann.places(wanted), site.lesson(wanted, ann)) == ([target], ("ham", "user"))
    spam = site.deliver(make("spam", 100), ann.username)
    one.visit()
    assert ann.places(spam) == ["Junk"]


def test_a_quiet_mailbox_is_not_opened_and_a_long_backlog_takes_turns(site, monkeypatch):
    ann, one = site.open().visitor()
    one.visit()
    with monkeypatch.context() as patch:
        patch.setattr(Session, "select", None)
        assert (one.visit() > 0, one.status.state) == (True, "watching")
    monkeypatch.setattr(visitor, "TURN_SECONDS", 0)
    monkeypatch.setattr("mailfilter.imap.observe.intake.MESSAGES_PER_STEP", 2)
    for number in range(6):
        ann.receive(make("spam", 100 + number), "Junk", days_old=9)
    assert (one.visit(), site.filter.users.lessons(ann.username)["spam"]) == (0, 3)
    wait_for(lambda: one.visit(), "the last turn")
    assert site.filter.users.lessons(ann.username)["spam"] == 7


def test_forms_of_an_address_and_aliases_of_a_mailbox_are_one_user(site):
    site.open().start()
    ann = site.enrolled()
    tagged, alias = ann.username.upper().replace("@", "+shop@"), f"alias-{ann.username}"
    site.filter.enrol(tagged)
    site.deliver(make("ham", 1), alias)
    wait_for(lambda: len(site.filter.users.enrolled()) == 2, "the alias")
    assert {site.filter.user_for(one) for one in (tagged, alias)} == {ann.username}
    assert site.filter.users.names() == [ann.username]


def test_an_alias_that_gets_a_mailbox_of_its_own_becomes_a_user(site):
    site.open()
    ann, bob = site.person(old=1).username, site.person().username
    site.filter.users.add(ann, ann, None)
    site.filter.users.add(bob, ann, None)
    site.start().deliver(make("ham", 1), bob)
    wait_for(lambda: site.states() == {ann: "watching", bob: "watching"}, "the new user")


def test_a_mailbox_that_was_given_a_new_name_makes_a_user(site):
    ann = site.open().person(old=1).username
    master = Master(site.filter, site.filter.settings.server)
    with closing(Session(master._server.account(ann), master.secret())) as session:
        site.filter.users.add("gone@example.test", "gone@example.test", session.mailbox_id())
    assert (master.admit(ann), site.filter.user_for(ann)) == (True, ann)


def test_a_copy_of_a_mailbox_is_another_user_s(site):
    site.open().start()
    ann, bob = site.enrolled(), site.server.new_user()
    homes = [site.server.maildir(user).parent for user in (ann.username, bob)]
    subprocess.run(["cp", "-a", *homes], check=True)
    for user in (ann.username, bob):
        site.deliver(make("ham", 1), user)
    wait_for(lambda: bob in site.filter.users.enrolled(), "the copy")
    assert site.filter.user_for(bob) == bob


def test_logins_without_a_domain_serve_only_the_named_domains(site):
    site.open(strip_domain=True, domains=["Example.test"]).start()
    deliver(site.server.lmtp_port, make("ham", 1), "system1")
    for recipient in ("system1@elsewhere.test", "System1"):
        site.filter.enrol(recipient)
    wait_for(lambda: site.states() == {"system1@example.test": "watching"}, "the user")
    assert site.filter.user_for("system1@elsewhere.test") == "default"


def test_a_recipient_with_an_account_is_left_to_it(site):
    ann = site.person()
    site.open(account_table(site.server.port, ann.username, user="ann")).start()
    site.deliver(make("ham", 1), ann.username)
    bob = site.enrolled()
    assert site.filter.users.names() == ["ann", bob.username]
    assert site.filter.user_for(ann.username) == "ann"


def test_an_alias_of_an_account_s_mailbox_gets_no_second_watcher(site):
    ann = site.person(old=2)
    site.open(account_table(site.server.port, ann.username, user="ann")).start()
    alias = f"alias-{ann.username}"
    site.deliver(make("ham", 1000), alias)
    wait_for(lambda: site.filter.user_for(alias) == "ann", "the alias")
    assert [account.user for account in site.filter.accounts()] == ["ann"]
    assert site.filter.users.last_visited() is None


def test_an_alias_that_is_given_to_another_user_becomes_theirs(site):
    ann, bob = site.open().person(old=2), site.person(old=3)
    master, alias = Master(site.filter, site.filter.settings.server), f"alias-{bob.username}"
    for person in (ann, bob):
        master.admit(person.username)
    site.filter.users.add(alias, ann.username, None)
    master.admit(alias)
    assert site.filter.user_for(alias) == bob.username


def test_a_bare_login_does_not_claim_its_namesake_in_another_domain(site):
    site.open(account_table(1, "ann", user="ann", addresses=["ann@home.example"]))
    assert site.filter.user_for("ann@club.example") == "ann@club.example"


def test_mail_that_a_rule_files_in_junk_is_no_move_because_other_mail_was_archived(site):
    person, one = site.open().visitor()
    person.drag(person.receive(make("ham", 50)), "INBOX", "Archive")
    filed = person.receive(make("ham", 51), "Junk")
    one.visit()
    assert site.filter.records.history(Search(event="verdict"))[-1].message_id.startswith("<ham.51")
    assert site.lesson(filed, person) is None


def test_a_user_who_came_after_a_backup_is_seeded_again_after_its_restore(site, tmp_path):
    site.open().visitor()
    site.filter.maintenance.back_up(tmp_path / "backup")
    person, _ = site.visitor()
    site.filter.close()
    site.open().filter.maintenance.restore(tmp_path / "backup")
    site.start().deliver(make("ham", 1000), person.username)
    wait_for(lambda: site.filter.users.lessons(person.username) == {"spam": 1, "ham": 1}, "seeds")


def test_a_namesake_whom_a_user_wrote_to_does_not_get_a_mailbox_that_ignores_domains(tmp_path):
    with MailServer(takes_any_name=True) as server, ExitStack() as stack:
        site = Site(server, tmp_path, stack).open()
        master = Master(site.filter, site.filter.settings.server)
        deliver(server.lmtp_port, make("ham", 1, To="bob@else.test"), "bob@example.test")
        assert (master.admit("bob@else.test"), master.admit("bob@example.test")) == (False, True)
        assert site.filter.users.enrolled() == {"bob@example.test": "bob@example.test"}


def test_a_user_s_outgoing_mail_goes_with_them(site):
    ann, bob = (site.open().visitor()[0].username, site.visitor()[0].username)
    site.filter.screen(make("ham", 7, From=ann), ["far@else.test", bob], "proxy")
    site.filter.users.remove(ann)
    assert [one.user for one in site.filter.records.history(Search(event="verdict"))] == [bob]


def test_made_up_recipients_become_no_users_and_keep_no_real_one_waiting(site, caplog):
    caplog.set_level(logging.INFO)
    site.open().start()
    first = site.enrolled()
    for number in range(3 * candidates.MAX_CANDIDATES):
        site.filter.enrol(f"made-up{number}@{'example.test' if number % 2 else 'far.test'}")
    wait_for(lambda: "is not a user" in caplog.text, "a refusal")
    second = site.enrolled()
    assert site.filter.users.names() == sorted([first.username, second.username])
    assert site.pool.status.state == "watching"


def test_a_mailbox_that_never_had_mail_makes_no_user(tmp_path):
    with MailServer(takes_any_name=True) as server, ExitStack() as stack:
        site = Site(server, tmp_path, stack).open()
        master = Master(site.filter, site.filter.settings.server)
        assert not master.admit("outgoing@far.test")
        deliver(server.lmtp_port, make("ham", 1), "local@example.test")
        assert master.admit("local@example.test")
        assert site.filter.users.names() == ["local@example.test"]


def test_a_wrong_master_password_shows_and_stays_secret(site, caplog):
    site.open(password="hunter2").start().deliver(make("ham", 1), site.server.new_user())
    wait_for(lambda: site.pool.status.state == "error", "the refusal")
    assert "check master_user and its password" in site.pool.status.detail
    assert "hunter2" not in caplog.text + site.pool.status.detail


def test_huge_and_broken_mailboxes_hold_no_one_up_and_connections_stay_few(site, monkeypatch):
    monkeypatch.setattr(visitor, "QUICK_SEEDING", 3)
    released, take, stuck = threading.Event(), FirstScan.take, set()

    def slow_take(self):
        if (name := self._mailbox._account.name) in huge:
            stuck.add(name)
            released.wait()
        take(self)

    monkeypatch.setattr(FirstScan, "take", slow_take)
    huge = [site.person(old=2).username for _ in range(dispatcher.VISITS + 1)]
    site.open()
    for user in (*huge, "deleted@example.test"):
        site.filter.users.add(user, user, None)
    with counting_connections(monkeypatch) as counts:
        try:
            site.start()
            wait_for(lambda: len(stuck) == dispatcher.SLOW_VISITS, "the slow ones")
            others = [site.enrolled(old=1) for _ in range(6)]
            others[0].drag(make("ham", 0), "INBOX", "Junk")
            wait_for(lambda: site.lesson(make("ham", 0), others[0]) == ("spam", "user"), "a lesson")
            assert len(stuck) == dispatcher.SLOW_VISITS
        finally:
            released.set()
        wait_for(lambda: list(site.states().values()).count("watching") == 13, "the rest")
    assert site.states()["deleted@example.test"] == "error"
    assert dispatcher.SLOW_VISITS < max(counts) <= dispatcher.VISITS + 2


def test_a_visit_under_way_does_not_write_a_removed_user_back(site):
    ann, one = site.open().visitor()
    ann.drag(make("ham", 0), "INBOX", "Junk")
    with Filter(site.filter.settings) as command:
        command.users.remove(ann.username)
    one.visit()
    assert (one.is_removed, site.filter.users.is_known(ann.username)) == (True, False)


def test_a_replaced_junk_folder_is_found_again(site):
    ann, one = site.open().visitor()
    shutil.rmtree(site.server.maildir(ann.username, "Junk"))
    site.server.renumber(ann.username, "INBOX")
    ann.log_in()
    wait_for(lambda: one.visit() and one.status.state == "watching", "watching")
    ann.drag(make("ham", 0), "INBOX", "Junk")
    one.visit()
    assert site.lesson(make("ham", 0), ann) == ("spam", "user")
