import asyncio
import base64
import socket
import sqlite3
import ssl
import subprocess
from contextlib import closing

import dkim
import pytest
from aiosmtpd.controller import Controller

from demo.mail import make
from demo.server import wait_for
from mailfilter import in_flight
from mailfilter.filter import Search, judging
from mailfilter.listening import is_allowed
from tests.support.dovecot import make_certificate
from tests.support.hop import without_verdict
from tests.support.programs import free_port
from tests.support.proxy import PROTOCOLS, TWO_USERS
from tests.support.rig import lesson_of, teach_basics

FORGED = b"x-spam-flag: YES\r\nX-SPAM-STATUS : No,\r\n folded\r\nX-Mailfilter-Category: Bills\r\n"


@PROTOCOLS
@pytest.mark.parametrize("hop_protocol", ["smtp", "lmtp"])
def test_verdict_goes_on_top_forgeries_go_and_the_rest_is_unchanged(bench, protocol, hop_protocol):
    client = bench.start(protocol, hop_protocol)
    awkward = (
        b".dot\r\n.\r\n..\r\n" + b"long" * 100_000 + b"\r\n\xe9\x00\rcr\r\nX-Spam-Flag: YES\r\n"
    )
    ham, spam = make("ham", 100) + awkward, make("spam", 100)
    assert client.submit(FORGED + ham) == [250]
    assert bench.last.startswith(b"X-Spam-Status: No, score=")
    assert without_verdict(bench.last) == ham
    assert client.submit(spam) == [250]
    assert bench.last.startswith(b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=")
    assert without_verdict(bench.last) == spam
    assert client.submit(b"") == [250]


def test_tagged_mail_is_one_message_to_the_model(bench):
    client = bench.start(more="tag_subject = true")
    spam = make("spam", 100)
    client.submit(make("ham", 100))
    assert b"[SPAM]" not in bench.last
    client.submit(spam)
    assert b"\r\nSubject: [SPAM] " in bench.last
    assert bench.filter.judge(bench.last) == bench.filter.judge(spam)
    bench.filter.teach(bench.last, "ham")
    assert lesson_of(bench.filter, spam) == ("ham", "user")


def test_the_category_is_named_for_sieve(bench):
    client = bench.start()
    for number in range(10):
        bench.filter.teach(make("receipt", number), "Reçus")
        bench.filter.teach(make("receipt", number), "ham")
        bench.filter.teach(make("ham", number), "inbox")
    client.submit(make("receipt", 100))
    assert b"\r\nX-Mailfilter-Category: =?utf-8?b?UmXDp3Vz?=\r\n" in bench.last


def test_dkim_still_verifies(bench):
    def openssl(*arguments, key=None):
        return subprocess.run(
            ["openssl", *arguments], input=key, capture_output=True, check=True
        ).stdout

    key = openssl("genrsa", "-traditional", "1024")
    record = b"v=DKIM1; p=" + base64.b64encode(
        openssl("rsa", "-pubout", "-outform", "DER", key=key)
    )
    raw = make("spam", 100) + b".leading dot\r\ntrailing space \r\n"
    signature = dkim.sign(raw, b"s", b"example.org", key, canonicalize=(b"simple", b"simple"))
    bench.start().submit(signature + raw)
    assert bench.last.startswith(b"X-Spam-Flag")
    assert dkim.verify(bench.last, dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(bench.last + b"x\r\n", dnsfunc=lambda *_, **__: record)


def test_the_envelope_is_carried_as_written(bench):
    client = bench.start()
    commands = [
        "XFORWARD NAME=[UNAVAILABLE] ADDR=192.0.2.1",
        "MAIL FROM:<> BODY=8BITMIME SMTPUTF8 SIZE=99 RET=HDRS ENVID=MixedCase",
        "RCPT TO:<Zoë@example.test> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;Zoe@example.test",
        'RCPT TO:<"odd >name"@example.test> NOTIFY=NEVER',
    ]
    assert client.has_extn("dsn")
    assert [client.code(command) for command in ["XFORWARD PORT=25", *commands]] == [250] * 5
    assert [command.decode() for command in bench.hop.commands[1:]] == commands


def test_what_the_hop_lacks_is_left_out(bench):
    client = bench.start(extensions=["8BITMIME"])
    assert (client.has_extn("smtputf8"), client.has_extn("dsn")) == (True, False)
    client.code("XFORWARD ADDR=192.0.2.1")
    client.code("MAIL FROM:<a@b> BODY=8BITMIME SMTPUTF8 SIZE=9 RET=FULL AUTH=<>")
    assert bench.hop.commands[1:] == [b"MAIL FROM:<a@b> BODY=8BITMIME"]


@pytest.mark.parametrize(
    "end", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r.\r", b"\r.\r\n", b"\r\n..\r"]
)
def test_bare_line_ends_cannot_smuggle_a_message(bench, end):
    client = bench.start()
    smuggled = b"MAIL FROM:<evil@x>\r\nRCPT TO:<victim@x>\r\nDATA\r\nhello\r\n"
    assert client.submit(b"Subject: x\r\n\r\nfirst" + end + smuggled, stuffed=True) == [250]
    assert len(bench.hop.deliveries) == 1
    assert bench.last.endswith(smuggled)
    assert b"\r.\r" not in bench.last
    assert client.code("MAIL FROM:<a@b>\rRCPT TO:<victim@x>") == 501


def test_pipelined_commands_after_a_message_are_not_lost(bench):
    client = bench.start()
    client.send(b"MAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nDATA\r\nSubject: x\r\n\r\nx\r\n.\r\n" * 2)
    assert [client.getreply()[0] for _ in range(8)] == [250, 250, 354, 250] * 2


def test_the_client_hears_the_hop_s_replies(bench):
    client = bench.start("lmtp", "lmtp")
    bench.hop.replies = {
        b"RCPT TO:<nobody": b"550 5.1.1 Who?",
        b".full": b"452 Full",
        b".gone": b"550 Gone",
    }
    client.code("MAIL FROM:<a@b>")
    assert client.docmd("RCPT TO:<nobody@x>") == (550, b"5.1.1 Who?")
    assert (client.code("DATA"), client.code("RSET")) == (503, 250)
    assert client.submit(make("ham", 100), ["fine@x", "full@x", "gone@x"]) == [250, 452, 550]
    assert client.submit(make("ham", 101), ["gone@x"]) == [550]


@PROTOCOLS
@pytest.mark.parametrize("reply", [None, b"421 Bye", b"nonsense", b"354 Again?"])
def test_a_hop_that_is_silent_or_senseless_gives_451(bench, protocol, reply):
    client = bench.start(protocol, more="[limits]\nidle_seconds = 1e6")
    bench.hop.replies = {b".": reply}
    with bench.outwaiting(bench.hop.silence):
        assert set(client.submit(make("ham", 100), ["a@x", "b@x"])) == {451}
    bench.hop.replies = {}
    assert set(client.submit(make("ham", 100))) == {250}


def test_a_refusal_of_data_is_passed_on_and_the_connection_stays_in_step(bench):
    client = bench.start()
    bench.hop.replies = {b"DATA": b"452 4.3.1 No room"}
    assert client.submit(make("ham", 100)) == [452]
    bench.hop.replies = {}
    assert (client.submit(make("ham", 101)), len(bench.hop.deliveries)) == ([250], 1)


def test_the_log_says_whose_mail_it_was(bench, caplog):
    client = bench.start(more=TWO_USERS)
    caplog.set_level("INFO", "mailfilter")
    client.submit(make("ham", 100), ["ann@example.test", "bob@example.test"])
    wait_for(lambda: "proxy for bob: unsure" in caplog.text)
    assert caplog.text.count("proxy for ann: unsure") == 1


def test_a_hop_that_is_down_or_refuses_to_talk_gives_451(bench):
    assert bench.start(next_hop=f"smtp://127.0.0.1:{free_port()}").code("MAIL FROM:<a@b>") == 451
    bench.start()
    bench.hop.replies = {b"CONNECT": b"554 Go away"}
    assert bench.client().code("MAIL FROM:<a@b>") == 451


def test_when_judging_fails_mail_is_delivered_untagged(bench, monkeypatch, caplog):
    client = bench.start()
    monkeypatch.setattr(judging, "judge", lambda *_, **__: 1 / 0)
    assert client.submit(FORGED + make("spam", 100)) == [250]
    assert bench.last == make("spam", 100)
    assert "delivering untagged" in caplog.text


def test_a_locked_store_delays_only_history(bench, caplog):
    client = bench.start()
    with closing(sqlite3.connect(bench.filter._db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        for number in range(3):
            assert client.submit(make("spam", 100 + number)) == [250]
            assert bench.last.startswith(b"X-Spam-Flag")
            wait_for(lambda: "history has to wait" in caplog.text)
    wait_for(lambda: len(bench.filter.records.history(Search(event="verdict"))) == 3)


def test_a_model_that_only_train_made_judges_its_user_s_mail(bench):
    client = bench.start()
    for number in range(40):
        bench.filter.teach(make("spam", number), "ham", "ann")
    for recipient, is_flagged in (("Ann+shop@example.test", False), ("bob@example.test", True)):
        assert client.submit(make("spam", 100), [recipient]) == [250]
        assert bench.last.startswith(b"X-Spam-Flag") == is_flagged


def test_large_mail_passes_whole_while_a_stalled_client_holds_all_the_memory(bench, monkeypatch):
    monkeypatch.setattr(in_flight, "shared", allowance := in_flight.Allowance(1_000_000))
    client, stalled = bench.start("lmtp", "lmtp", more=TWO_USERS), bench.client()
    stalled.send(b"MAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nDATA\r\n" + b"x" * 3_000_000)
    wait_for(lambda: allowance.left < 600_000)
    padding = b"X-Padding: 1\r\n" * 50_000
    rest = make("ham", 100) + b"".join(b".%d\r\n" % number for number in range(200_000))
    recipients = ["ann@example.test", "bob@example.test"]
    assert client.submit(padding + FORGED + rest, recipients) == [250, 250]
    assert [without_verdict(raw) == padding + rest for _, raw in bench.hop.deliveries] == [True] * 2
    stalled.close()
    wait_for(lambda: allowance.left == 1_000_000)


@PROTOCOLS
def test_with_no_room_in_memory_or_on_disk_only_large_mail_is_deferred(
    bench, protocol, monkeypatch, caplog
):
    monkeypatch.setattr(in_flight, "shared", in_flight.Allowance(0))
    monkeypatch.setattr(in_flight.tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    client = bench.start(protocol)
    assert set(client.submit(b"line\r\n" * 200_000, ["a@x", "b@x"])) == {452}
    assert "No space left" in caplog.text
    assert client.submit(make("ham", 100)) == [250]
    assert len(bench.hop.deliveries) == 1


def test_rejection_is_opt_in_has_its_own_threshold_and_never_bounces(bench):
    for setting in ("", "reject_score = 20"):
        assert bench.start(more=setting).submit(make("spam", 1000)) == [250]
        assert bench.last.startswith(b"X-Spam-Flag")
    client = bench.start(more="reject_score = 8")
    teach_basics(bench.filter, 300)
    assert client.submit(make("spam", 1000)) == [550]
    client.code("XFORWARD IDENT=4F2A1")
    assert client.submit(make("spam", 1000)) == [250]
    assert len(bench.hop.deliveries) == 1


def test_a_loop_back_to_itself_is_detected(bench, caplog):
    port = free_port()
    assert (
        bench.start(listen=port, next_hop=f"smtp://localhost:{port}").code("MAIL FROM:<a@b>") == 451
    )
    assert "would loop" in caplog.text


def test_a_loop_through_other_servers_is_deferred_but_a_retry_is_not(bench):
    client, raw = bench.start(), make("ham", 100)
    assert [client.submit(raw) for _ in range(8)] == [[250]] * 8
    codes = [client.submit(b"Received: again\r\n" * hops + raw)[0] for hops in range(1, 6)]
    assert codes == [250, 250, 250, 451, 451]


@PROTOCOLS
def test_the_size_limit(bench, protocol):
    client = bench.start(protocol, more="[limits]\nmessage_bytes = 1000")
    assert client.code("MAIL FROM:<a@b> SIZE=1001") == 552
    assert set(client.submit(b"x" * 999 + b"\r\n", ["a@x", "b@x"])) == {552}
    assert set(client.submit(b"x" * 3_000_000 + b"\r\n")) == {552}
    assert client.submit(b"x" * 998 + b"\r\n") == [250]
    assert len(bench.hop.deliveries) == 1


def test_the_connection_and_idle_limits_and_a_slow_client(bench):
    slow = bench.start(more="[limits]\nconnections = 2")
    slow.send(b"MAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nDATA\r\nSubject: never finis")
    assert bench.client().submit(make("ham", 100)) == [250]
    assert bench.client().greeting[0] == 421
    assert [slow.getreply()[0] for _ in range(3)] == [250, 250, 354]
    bench.pass_time(bench.filter.settings.limits.idle_seconds + 1)
    assert slow.getreply()[0] == 421
    assert len(bench.hop.deliveries) == 1


def test_only_allowed_networks_may_connect(bench):
    assert bench.start(more='allowed_networks = ["192.0.2.0/24"]').greeting[0] == 421
    assert bench.start(more='allowed_networks = ["127.0.0.0/8"]').greeting[0] == 220
    assert not is_allowed(("::1", 25, 0, 0), ["127.0.0.0/8"])


def test_unix_sockets_on_both_sides_and_dovecot_refuses_at_rcpt(bench, dovecot):
    stale = dovecot.folder / "proxy.sock"
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(str(stale))
    client = bench.start("lmtp", listen=str(stale), next_hop=f"lmtp://{dovecot.lmtp_socket}")
    user = dovecot.new_user()
    assert client.submit(make("ham", 100), [user, dovecot.new_user()]) == [250, 250]
    assert b"X-Spam-Status: No" in next(dovecot.maildir(user).glob("new/*")).read_bytes()
    assert (client.code("MAIL FROM:<a@b> SMTPUTF8"), client.code("RCPT TO:<no such@@>")) == (
        250,
        501,
    )


def test_starttls_to_the_next_hop_is_required_and_verified(bench, tmp_path, caplog):
    class Sink:
        async def handle_DATA(self, server, session, envelope):
            await asyncio.sleep(0)
            return "250 Ok" if session.ssl else "550 In the clear"

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(make_certificate(tmp_path), tmp_path / "key.pem")
    (tmp_path / "other").mkdir()
    hop = Controller(Sink(), "127.0.0.1", free_port(), tls_context=context)
    hop.start()
    url = f"smtp://127.0.0.1:{hop.port}"
    try:
        assert bench.start(next_hop=url, more='ca_file = "cert.pem"').submit(make("ham", 100)) == [
            250
        ]
        untrusted = f'ca_file = "{make_certificate(tmp_path / "other")}"'
        assert bench.start(next_hop=url, more=untrusted).code("MAIL FROM:<a@b>") == 451
    finally:
        hop.stop()
    assert bench.start(more='ca_file = "cert.pem"').code("MAIL FROM:<a@b>") == 451
    assert "certificate verify failed" in caplog.text
    assert "does not offer STARTTLS" in caplog.text
