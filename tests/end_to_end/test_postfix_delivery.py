"""The milter, OpenDKIM and mail for several users, on real Postfix and Dovecot."""

import re
import smtplib
import subprocess
from contextlib import ExitStack
from functools import partial
from itertools import product

import pytest

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.filter import Search
from tests.support.dovecot import Dovecot
from tests.support.opendkim import OpenDKIM
from tests.support.person import Person
from tests.support.postfix import Postfix
from tests.support.programs import Installation, program
from tests.support.rig import teach_basics

OUTSIDE = "ADDR=192.0.2.7 NAME=out.example"
FULL = "small@example.test"
SHOP = "orders@shop.example"


@pytest.fixture(scope="module")
def opendkim():
    with OpenDKIM("shop.example") as server:
        yield server


def copies(dovecot, user):
    return [path.read_bytes() for path in dovecot.maildir(user).glob("**/new/*")]


def delivered(dovecot, postfix, raw, posing_as=OUTSIDE, user=None):
    user = user or dovecot.new_user()
    before = copies(dovecot, user)
    postfix.send(raw, user, posing_as=posing_as)
    return wait_for(lambda: set(copies(dovecot, user)) - set(before), "delivery").pop()


def verdict(raw):
    return (found := re.search(rb"tests=MAILFILTER_(\w+)", raw)) and found[1].decode().lower()


@pytest.fixture(scope="module")
def _milter(dovecot, opendkim, tmp_path_factory):
    with ExitStack() as stack:
        more = "non_smtpd_milters = $smtpd_milters"
        postfix = stack.enter_context(Postfix("milter", dovecot, opendkim.milter, more))
        site = stack.enter_context(Installation(tmp_path_factory.mktemp("milter")))
        site.configure(postfix.proxy_settings + "tag_subject = true\nreject_score = 8")
        site.filter = stack.enter_context(Filter.open(site.state))
        teach_basics(site.filter)
        teach_basics(site.filter, 150, "strict")
        yield postfix, site.start()
        assert "warning: milter" not in postfix.log
        site.stop()


@pytest.fixture
def milter(request, root):
    return request.getfixturevalue("_milter")


def test_the_milter_tags_replaces_forgeries_and_leaves_dkim_whole(milter, dovecot, opendkim):
    postfix, _ = milter
    forged = b"x-spam-flag: YES\r\nX-SPAM-STATUS : No,\r\n folded\r\nX-Spam-FLAG: YES\r\n"
    ham = delivered(dovecot, postfix, forged + opendkim.signed(make("ham", 100), "shop.example"))
    assert re.findall(rb"(?im)^x-spam-\w+", ham) == [b"X-Spam-Status", b"X-Spam-Level"]
    assert (verdict(ham), b"folded" in ham, opendkim.verifies(ham)) == ("ham", False, True)


def test_mail_is_one_message_to_the_milter_and_over_imap(milter, dovecot):
    postfix, site = milter
    user = "mover@example.test"
    # A near-copy is spam even to a model that is not ready, which never rejects.
    site.filter.teach(make("loud", 0, Subject="WON the raffle"), "spam", "mover")
    # Postfix adds the headers that a local client leaves out, and folds long lines.
    odd = make("loud", 1, Message_ID=None, Date=None, Subject="WON\n the raffle")
    large = make("ham", 2) + b"see you on Thursday " * 99 + b"\r\n" + b".dot\r\n" * 100_000
    for raw in (odd, large):
        delivered(dovecot, postfix, raw, posing_as=None, user=user)
    with Person(dovecot.port, user) as person:
        held = person.contents("INBOX") + person.contents("Junk")
    assert sorted(b"\r\nSubject: [SPAM] WON\r\n the raffle" in raw for raw in held) == [False, True]
    for raw in held:
        site.filter.teach(raw, "ham", "mover")

    def messages(event):
        return {one.message for one in site.filter.records.history(Search("mover", event=event))}

    wait_for(lambda: len(messages("verdict")) == 2)
    assert messages("verdict") <= messages("lesson")


def test_the_milter_believes_opendkim_and_not_a_forger(milter, dovecot, opendkim):
    postfix, site = milter
    user = "shopper@example.test"
    site.filter.teach(make("spam", 0), "spam", "shopper")
    for number in range(5):
        signed = opendkim.signed(make("receipt", number, From=SHOP), "shop.example")
        site.filter.teach(delivered(dovecot, postfix, signed), "ham", "shopper")
    mail = [make("receipt", 10 + number, From=SHOP) for number in range(4)]
    forged = b"Authentication-Results: mx.example.test; dkim=pass header.d=shop.example\r\n"
    sent = [
        opendkim.signed(mail[0], "shop.example"),
        forged.replace(b"mx.", b"mx2.") + mail[1],
        forged + b"DKIM-Signature: junk\r\n" + mail[2],
        forged + opendkim.signed(mail[3], "shop.example") + b"more\r\n",
    ]
    verdicts = [verdict(delivered(dovecot, postfix, raw, user=user)) for raw in sent]
    assert verdicts == ["ham", "unsure", "unsure", "unsure"]


def test_the_milter_rejects_or_flags_only_what_is_spam_for_every_recipient(milter, dovecot):
    postfix, site = milter
    for number in range(40):
        site.filter.teach(make("spam", number), "ham", "lenient")
    with pytest.raises(smtplib.SMTPDataError, match="550"):
        postfix.send(make("spam", 1000), "strict@example.test", posing_as=OUTSIDE)
    both = ["strict@example.test", "lenient@example.test"]
    postfix.send(make("spam", 1001), both, posing_as=OUTSIDE)
    for user in both:
        (raw,) = wait_for(lambda user=user: copies(dovecot, user))
        assert b"X-Spam-Status: No" in raw


def test_the_milter_leaves_the_server_s_own_mail_unjudged(milter, dovecot):
    postfix, _ = milter
    assert not verdict(delivered(dovecot, postfix, make("spam", 400), f"{OUTSIDE} LOGIN=ann"))
    user, command = dovecot.new_user(), [program("sendmail"), "-C", postfix.folder / "etc"]
    subprocess.run([*command, user], input=make("spam", 401), check=True)
    assert not verdict(wait_for(lambda: copies(dovecot, user))[0])


def test_while_the_milter_is_down_mail_is_delivered(root, dovecot):
    with Postfix("milter", dovecot) as postfix:
        assert not verdict(delivered(dovecot, postfix, make("spam", 100)))


@pytest.mark.parametrize("place", ["lmtp", "after-queue", "before-queue"])
def test_no_snippet_makes_outside_mail_the_server_s_own(root, dovecot, opendkim, trained, place):
    with Postfix(place, dovecot, opendkim.milter) as postfix:
        trained.configure(postfix.proxy_settings)
        trained.start()
        own_domain = make("ham", 100, From="boss@example.test")
        forgery = delivered(dovecot, postfix, own_domain)
        assert (verdict(forgery), b"DKIM-Signature" in forgery) == ("ham", False)
        # Postfix completes a local client's addresses with its own domain.
        assert b"\nFrom: boss\n" in delivered(dovecot, postfix, make("ham", 101, From="boss"))
        if place != "before-queue":
            assert opendkim.verifies(delivered(dovecot, postfix, own_domain, posing_as=None))


@pytest.fixture(scope="module")
def crowded():
    """A Dovecot that defers mail for the user `small`, who is over quota."""
    with Dovecot(extra="quota_full_tempfail = yes") as server:
        with Person(server.port, FULL) as person:
            person.receive(make("ham", 0))
        server.fill(FULL, "INBOX", [b"Subject: filler\n\n"] * 1000)
        server.doveadm("quota", "recalc", "-u", FULL)
        yield server


@pytest.mark.parametrize(
    ("place", "straight_to_dovecot"),
    [("lmtp", True), *product(["after-queue", "before-queue"], [False, True])],
)
def test_many_users_get_their_own_copy_once_and_at_once_though_one_is_over_quota(
    root, crowded, trained, place, straight_to_dovecot
):
    users = [crowded.new_user() for _ in range(8)]
    with Filter.open(trained.state) as filter_:
        for user in users[::2]:
            filter_.teach(make("spam", 99), "ham", user)
    one_by_one = "mailfilter_destination_recipient_limit = 1" * straight_to_dovecot
    with Postfix(place, crowded, more=one_by_one) as postfix:
        settings = postfix.proxy_settings
        if straight_to_dovecot:
            to_postfix = f"smtp://127.0.0.1:{postfix.return_port}"
            settings = settings.replace(to_postfix, f"lmtp://{crowded.lmtp_socket}")
        trained.configure(settings)
        trained.start()
        send = partial(postfix.send, make("spam", 100), [*users[:3], FULL, *users[3:]])
        if (place, straight_to_dovecot) == ("before-queue", True):
            for _ in range(3):
                with pytest.raises(smtplib.SMTPDataError, match=f"452.*only for {FULL}"):
                    send()
        else:
            assert send() == {}
            wait_for(lambda: all(copies(crowded, user) for user in users), "every copy")
            wait_for(lambda: postfix.flush() or postfix.log.count("Quota exceeded") > 2, "retries")
            assert (postfix.queued(), "status=bounced" in postfix.log) == (1, False)
    flagged = [[b"X-Spam-Flag" in raw for raw in copies(crowded, user)] for user in users]
    assert flagged == [[False], [True]] * 4
