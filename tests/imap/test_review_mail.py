"""The weekly digest, on a real server."""

import email
import email.policy
import re
import shutil

import pytest

from demo.mail import make
from mailfilter.filter.health import Failure
from mailfilter.imap.inspection import inspecting, recent_mail
from mailfilter.imap.review_mail import MOST_OF_A_KIND, ReviewPoster
from mailfilter.imap.session import Session
from mailfilter.report import render
from tests.support.doubtful import doubtful, write_to_doubtful_sender
from tests.support.person import FLAGGED, SEEN
from tests.support.rig import Rig


@pytest.fixture
def rig(dovecot, tmp_path):
    with Rig(dovecot, tmp_path, digest=True) as rig:
        write_to_doubtful_sender(rig)
        yield rig.seed().sync()


def digests(person, folder="INBOX"):
    return [raw for raw in person.contents(folder) if b"Subject: Your mail digest" in raw]


def text_of(raw):
    return (
        email.message_from_bytes(raw, policy=email.policy.default).get_body("plain").get_content()
    )


def listed(raw):
    return re.findall(r"(?m)^\* (?:Claim your cash )?(.*?)\r?$", text_of(raw))


def spam(number):
    return make("spam", number, Subject=f"Claim your cash Prize {number}")


def post(rig):
    return ReviewPoster(rig.filter, rig.account).post_now()


def test_it_comes_weekly_lists_each_message_once_and_only_when_there_is_something(rig):
    rig.deliver(spam(100))
    assert digests(rig.wait(days=6)) == []
    (first,) = digests(rig.wait(days=1.1))
    assert (listed(first), rig.flags(first)) == (["Prize 100"], set())
    rig.deliver(make("ham", 100))
    assert len(digests(rig.wait(days=7.1))) == 1
    rig.deliver(spam(101))
    assert len(digests(rig.wait(days=6))) == 1
    rig.deliver(spam(102))
    rig.configure(digest=True, name="renamed")
    assert sorted(listed(digests(rig.wait(days=30))[-1])) == ["Prize 101", "Prize 102"]
    assert len(digests(rig.sync())) == 2


def test_settings_without_it_get_none_unless_they_ask(rig):
    rig.configure()
    rig.deliver(spam(100))
    assert digests(rig.wait(days=8)) == []
    assert [post(rig), post(rig), len(digests(rig))] == [1, 0, 1]


def test_it_lists_what_is_still_in_doubt_with_the_likeliest_first(rig):
    rescued, deleted, forgotten, _ = [rig.deliver(spam(number)) for number in range(100, 104)]
    rig.deliver(make("ham", 100, Subject="Misfiled"), "Junk")
    rig.deliver(doubtful(104, Subject="Odd"))
    answered = rig.deliver(doubtful(105))
    rig.deliver(spam(106), flags=[SEEN])
    missed = rig.deliver(make("ham", 101))
    rig.mark(answered, FLAGGED)
    rig.drag(missed, "INBOX", "Junk")
    rig.drag(rescued, "Junk", "INBOX")
    rig.delete(deleted, "Junk")
    rig.sync().filter.forget(forgotten)
    assert post(rig) == 4
    (raw,) = digests(rig)
    assert listed(raw) == ["Misfiled", "Prize 103", "Odd", "Prize 106"]
    text = " ".join(text_of(raw).split())
    for words in (
        "Your provider junked it, but it reads like mail that you keep.",
        "but you have written to this sender.",
        "drag it from Junk to your inbox",
        "9 messages judged 3 spam caught 1 junked by your provider 2 unsure 1 spam missed"
        " 1 wrongly junked",
    ):
        assert words in text
    page = render(rig.filter, "default", 0)
    assert sorted(listed(raw), key=page.index) == listed(raw)
    assert not any(f"Prize {number}" in page for number in range(100, 103))
    assert rig.username in page


def test_a_long_list_is_cut_and_the_unsure_folder_is_named(rig):
    rig.configure(unsure_folder="Maybe")
    for number in range(MOST_OF_A_KIND + 2):
        rig.receive(spam(100 + number))
    rig.deliver(doubtful(200))
    post(rig)
    (raw,) = digests(rig)
    assert len(listed(raw)) == MOST_OF_A_KIND + 1
    assert "And 2 more" in text_of(raw)
    assert "in the folder Maybe" in text_of(raw)


def test_mail_that_the_proxy_judged_is_listed_when_it_has_arrived(rig):
    rig.filter.screen(spam(100), ["default"], "proxy")
    rig.filter.screen(spam(101), ["ann"], "proxy")
    rig.deliver(spam(102))
    post(rig)
    rig.deliver(spam(100), "Junk")
    post(rig)
    assert [listed(raw) for raw in digests(rig)] == [["Prize 102"], ["Prize 100"]]
    assert "provider junked it" not in text_of(digests(rig)[1])


def test_it_is_never_judged_or_learned(rig):
    for number in range(100, 104):
        rig.deliver(spam(number))
        post(rig)
    before = rig.ledger(), rig.events()
    junked, rescued, archived, read = mail = digests(rig.sync())
    rig.move(junked, "INBOX", "Junk", "append")
    rig.move(rescued, "INBOX", "Junk")
    rig.move(rescued, "Junk", "INBOX")
    rig.mark(archived, SEEN, FLAGGED)
    rig.move(archived, "INBOX", "Archive")
    rig.mark(read, SEEN)
    assert not rig.filter.teach(read, "spam")
    assert (rig.sync().ledger(), rig.events()) == before
    assert [rig.wait(days=4).lesson(raw) for raw in mail] == [None] * 4

    everything = rig.change_server()
    shutil.rmtree(rig.folder / "state")
    rig.upload(everything)
    assert rig.sync().held() == (44, 40)
    with inspecting(rig.account) as (session, layout):
        assert len(recent_mail(session, layout, rig.account)) == 44 + 40


def test_an_imitation_gains_nothing(rig):
    rig.deliver(spam(100))
    post(rig)
    (real,) = digests(rig.sync())
    head = real.partition(b"\r\nMIME-Version")[0]
    other_body = head + b"\r\nX-Mailer" + spam(101).partition(b"\r\nX-Mailer")[2]
    delivered = b"Received: from deals.example by mx.example.test\r\n" + real
    wrapped = make(
        "spam",
        102,
        Content_Type="multipart/mixed; boundary=b",
        body=f"--b\nContent-Type: message/rfc822; x-spam-type=original\nX: y\n\n"
        f"{real.decode().replace(chr(13), '')}\n--b--\n",
    )
    rig.delete(real, "INBOX")
    for raw in (other_body, delivered, wrapped):
        verdicts = len(rig.events(event="verdict"))
        (place,) = rig.places(rig.deliver(raw))
        assert len(rig.events(event="verdict")) == verdicts + 1
        rig.move(raw, place, "Archive")
        rig.move(raw, "Archive", "Junk")
        assert rig.lesson(raw) == ("spam", "user")
        rig.delete(raw, "Junk")


@pytest.mark.parametrize("fate", ["lost", "INBOX", "Trash"])
def test_a_crash_neither_sends_it_twice_nor_loses_the_week(rig, monkeypatch, fate):
    append = Session.append

    def crash(session, raw):
        if fate != "lost":
            append(session, raw)
        raise SystemExit

    rig.deliver(spam(100))
    with monkeypatch.context() as patched:
        patched.setattr(Session, "append", crash)
        with pytest.raises(SystemExit):
            rig.wait(days=7.1)
    if fate == "Trash":
        rig.drag(*digests(rig), "INBOX", "Trash")
    rig.configure(digest=True)
    rig.sync().wait(days=0.1).wait(days=8)
    assert [listed(raw) for raw in digests(rig) + digests(rig, "Trash")] == [["Prize 100"]]


def test_a_refusal_stops_nothing_and_it_is_tried_again(rig, monkeypatch, caplog):
    rig.deliver(spam(100))
    with monkeypatch.context() as patched:
        patched.setattr(Session, "append", lambda self, raw: self._client.append("Nowhere", raw))
        assert rig.wait(days=7.1).places(rig.deliver(spam(101))) == ["Junk"]
    assert caplog.text.count("the server refused the digest") == 1
    (raw,) = digests(rig.wait(days=0.1))
    assert sorted(listed(raw)) == ["Prize 100", "Prize 101"]


def test_a_restore_does_not_bring_it_again(rig):
    rig.deliver(spam(100))
    rig.filter.maintenance.back_up(rig.folder / "backup.db")
    (raw,) = digests(rig.wait(days=7.1))
    rig.move(raw, "INBOX", "Junk")
    rig.configure(digest=True)
    rig.filter.maintenance.restore(rig.folder / "backup.db")
    assert (digests(rig.wait(days=4)), rig.lesson(raw)) == ([], None)


def test_it_mentions_a_login_that_keeps_failing(rig):
    rig.deliver(spam(100))
    account, since = rig.account, rig.filter.clock() - 3600
    rig.filter.health.record_failures([Failure(account.name, account.user, since, "refused", 0)])
    post(rig)
    assert "has not worked since" in text_of(digests(rig)[0])
