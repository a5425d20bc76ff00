"""A server that says no. The replies are those that providers are reported to give."""

import itertools

import pytest
from imapclient.exceptions import IMAPClientError

from demo.mail import make
from demo.server import wait_for
from mailfilter.imap import watcher
from mailfilter.imap.observe import download
from mailfilter.imap.observe.fetcher import STRIKES
from mailfilter.imap.refusals import LoginRefused, ServerBusy, blames_credentials, is_refusal
from tests.support.person import SEEN
from tests.support.relay import THROTTLED, UNAVAILABLE, UNEXPLAINED, ImapRelay
from tests.support.rig import Rig
from tests.support.running import FAILURES, persevere, watching

REPLIES = [THROTTLED, UNAVAILABLE, UNEXPLAINED, "BAD Command Error. 10", "BYE Go away"]
SILENTLY_NOTHING = "OK FETCH completed."
GMAIL_S_LIMIT = "NO [ALERT] Too many simultaneous connections. (Failure)"


@pytest.fixture
def relay(dovecot):
    with ImapRelay(dovecot.port) as relay:
        yield relay


@pytest.fixture
def empty(dovecot, relay, tmp_path):
    with Rig(dovecot, tmp_path, port=relay.port) as rig:
        yield rig


def refusing(*names, reply):
    return lambda command: reply if command.name in names else None


def keeps_failing(rig):
    for _ in range(3 * STRIKES):
        rig.stop()
        with pytest.raises(FAILURES):
            rig.sync()
    rig.stop()


@pytest.mark.parametrize("reply", [*REPLIES, SILENTLY_NOTHING])
def test_no_mail_is_skipped_however_long_fetches_are_refused(rig, relay, reply, caplog):
    spam = [rig.receive(make("spam", number)) for number in (100, 101)]
    relay.answer = refusing("FETCH", reply=reply)
    keeps_failing(rig)
    relay.answer = refusing(reply=None)
    rig.sync()
    assert [rig.places(raw) for raw in spam] == [["Junk"]] * 2
    assert "skipping" not in caplog.text


@pytest.mark.parametrize("reply", [THROTTLED, UNEXPLAINED])
@pytest.mark.parametrize("names", ["FETCH", "SEARCH", "EXAMINE", "STATUS LIST"])
def test_seeding_that_is_refused_is_finished_after_a_restart(empty, relay, names, reply):
    empty.seed(5).receive(make("ham", 100), "Archive", [SEEN], days_old=10)
    relay.answer = refusing(*names.split(), reply=reply)
    keeps_failing(empty)
    relay.answer = refusing(reply=None)
    empty.configure(port=relay.port)
    assert empty.sync().held() == (5, 6)


def test_a_server_that_refuses_every_other_fetch_loses_no_mail(rig, relay):
    spam, turns = rig.receive(make("spam", 100)), itertools.cycle([UNEXPLAINED, None])
    relay.answer = lambda command: next(turns) if command.name == "FETCH" else None
    assert persevere(rig).places(spam) == ["Junk"]


@pytest.mark.parametrize(
    "reply",
    [
        UNEXPLAINED,
        "NO [UNAVAILABLE] UID FETCH Server error while fetching messages",
        "BYE Internal error occurred",
        SILENTLY_NOTHING,
    ],
)
def test_messages_that_keep_failing_while_others_do_not_are_logged_once_and_passed(
    rig, relay, reply, caplog
):
    *bad, spam = [rig.receive(make("spam", number)) for number in (100, 101, 102)]
    uids = {rig.uids(raw, "INBOX")[0] for raw in bad}
    relay.answer = lambda c: (
        reply if (c.name, c.folder) == ("FETCH", "INBOX") and uids & set(c.uids) else None
    )
    persevere(rig)
    assert [rig.places(raw) for raw in (*bad, spam)] == [["INBOX"], ["INBOX"], ["Junk"]]
    assert caplog.text.count("skipping UID") == 2


def test_the_only_message_of_a_folder_is_passed_too(empty, relay, caplog):
    empty.seed(5).receive(make("ham", 100), "Archive", [SEEN], days_old=10)
    relay.answer = lambda c: UNEXPLAINED if (c.name, c.folder) == ("FETCH", "Archive") else None
    assert persevere(empty).held() == (5, 5)
    assert caplog.text.count("skipping UID 1 in Archive") == 1


def test_a_message_removed_during_its_fetch_is_no_failure(rig, relay):
    gone, spam = rig.receive(make("ham", 100)), rig.receive(make("spam", 100))

    def remove_it(command):
        if command.name == "FETCH" and len(command.uids) == 2:
            rig.delete(gone, "INBOX")
            return "NO Some of the requested messages no longer exist."
        return None

    relay.answer = remove_it
    assert rig.sync().places(spam) == ["Junk"]


def test_a_folder_that_opens_only_later_is_seeded_then(empty, relay, caplog):
    empty.client.create_folder("Spam")
    kept = empty.receive(make("ham", 100), "Archive", [SEEN], days_old=10)
    junked = empty.receive(make("spam", 100), "Spam", days_old=10)
    relay.answer = lambda c: (
        UNEXPLAINED if c.name == "EXAMINE" and c.folder in ("Archive", "Spam") else None
    )
    assert empty.seed(5).sync().sync().held() == (5, 5)
    assert caplog.text.count("leaving out Archive") == 1
    relay.answer = refusing(reply=None)
    empty.configure(port=relay.port)
    empty.sync()
    assert (empty.lesson(kept), empty.lesson(junked)) == (("ham", "seed"), ("spam", "seed"))


def test_seeding_ends_on_a_server_that_allows_only_a_few_fetches_at_a_time(
    empty, relay, monkeypatch, caplog
):
    monkeypatch.setattr(download, "MESSAGES_PER_FETCH", 5)
    monkeypatch.setattr(watcher, "FIRST_BUSY_RETRY", 0.01)
    waits = itertools.count(20)
    turns = itertools.cycle([False, False, True])
    relay.answer = lambda command: (
        f"BYE Request is throttled. Suggested Backoff Time: {next(waits)} milliseconds"
        if command.name == "FETCH" and next(turns)
        else None
    )
    with watching(empty.seed(20)) as running:
        wait_for(lambda: running.status.state == "watching")
    assert empty.held() == (20, 20)
    assert caplog.text.count("is busy") == 1


def test_the_watcher_waits_for_as_long_as_the_server_suggests(empty, relay, monkeypatch):
    delays, retry_delay = [], watcher.retry_delay
    monkeypatch.setattr(
        watcher, "retry_delay", lambda *given: delays.append(retry_delay(*given)) or delays[-1]
    )
    relay.answer = refusing("FETCH", reply=THROTTLED)
    with watching(empty.seed(1)) as running:
        wait_for(lambda: running.status.state == "error")
    assert (delays, len(relay.sent("FETCH"))) == ([299.91], 1)
    assert "is busy" in running.status.detail


@pytest.mark.parametrize(("allowed", "reply"), [(0, GMAIL_S_LIMIT), (2, "NO LOGIN failed.")])
def test_a_connection_limit_is_not_a_wrong_password(empty, relay, allowed, reply):
    relay.answer = lambda c: reply if c.name == "LOGIN" and relay.connections > allowed else None
    with pytest.raises(ServerBusy) as raised:
        empty.sync()
    assert "password" not in str(raised.value)
    assert reply[3:] in str(raised.value)
    assert watcher.retry_delay(raised.value, 0) == watcher.FIRST_BUSY_RETRY


def test_a_greeting_that_turns_us_away_is_not_a_wrong_address(empty, relay):
    relay.rewrite = lambda _: b"* BYE Too many connections from your IP\r\n"
    with pytest.raises(ServerBusy, match="takes no connection just now"):
        empty.sync()


@pytest.mark.parametrize(
    ("reply", "blamed"),
    [
        ("LOGIN failed.", True),
        ("[AUTHENTICATIONFAILED] Invalid credentials (Failure)", True),
        ("[ALERT] Too many login failures", True),
        ("Login fail. The password is incorrect, or system is busy", True),
        ("[UNAVAILABLE] Maximum number of connections from user+IP exceeded", False),
        ("[ALERT] Account exceeded command or bandwidth limits. (Failure)", False),
        ("User is authenticated but not connected.", False),
    ],
)
def test_which_refused_logins_are_put_down_to_the_password(reply, blamed):
    assert blames_credentials(IMAPClientError(reply)) == blamed


def test_a_folder_s_name_is_not_taken_for_the_server_s_words():
    assert is_refusal(IMAPClientError("[NONEXISTENT] Unknown Mailbox: Rate limits"))


def test_waits_are_capped_and_slowest_after_a_refused_login():
    errors = [
        OSError(),
        IMAPClientError(UNAVAILABLE),
        LoginRefused("no", "no"),
        IMAPClientError("Suggested Backoff Time: 99999999999 milliseconds"),
    ]
    assert [watcher.retry_delay(error, 1000) for error in errors] == [60, 300, 1800, 3600]
