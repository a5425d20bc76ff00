import io
import re
import socket
import subprocess
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.in_flight import Spool
from mailfilter.spamd.protocol import VERBS, Refusal, read_request
from tests.support.hop import without_verdict
from tests.support.programs import free_port, program
from tests.support.rig import teach_basics

HAM, SPAM = make("ham", 100), make("spam", 100)


@pytest.fixture
def start(trained):
    def start(more=""):
        trained.port = free_port()
        trained.configure(f'[spamd]\nlisten = "127.0.0.1:{trained.port}"\n{more}')
        return trained.start()

    return start


def spamc(site, raw, *flags):
    command = [program("spamc"), "-x", "-d", "127.0.0.1", "-p", str(site.port), *flags]
    result = subprocess.run(command, input=raw, capture_output=True, timeout=30)
    return result.returncode, result.stdout


def ask(site, request):
    with socket.create_connection(("127.0.0.1", site.port), 10) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def test_the_real_spamc_passes_for_each_verb(start):
    site = start()
    assert spamc(site, b"", "-K")[0] == 0
    assert (spamc(site, HAM, "-c")[0], spamc(site, SPAM, "-c")[0]) == (0, 1)
    assert re.fullmatch(rb"[5-9]\.\d/5\.0\n", spamc(site, SPAM, "-c")[1])
    assert spamc(site, SPAM, "-y")[1].strip() == b"MAILFILTER_SPAM"
    assert b"mailfilter: ham" in spamc(site, HAM, "-R")[1]
    assert b"mailfilter: spam" in spamc(site, SPAM, "-r")[1]
    assert spamc(site, HAM, "-r") == (0, b"")
    for flags in ([], ["--headers"]):
        for raw in (SPAM, SPAM.replace(b"\r\n", b"\n")):
            status, output = spamc(site, b"X-Spam-Status: No\n" + raw, *flags)
            assert (status, without_verdict(output)) == (0, raw)
            assert output.startswith(b"X-Spam-Flag: YES")
        padding = b"X-Padding: 1\r\n" * 50_000
        large = padding + SPAM + b"more\r\n" * 200_000
        sent = padding + b"X-Spam-Flag: forged\r\n" + large[len(padding) :]
        status, output = spamc(site, sent, "-s", "9000000", *flags)
        assert (status, without_verdict(output) == large) == (0, True)
    site.stop()


def test_tell_needs_allow_tell(start):
    site = start()
    assert spamc(site, SPAM, "-L", "ham")[0] != 0
    assert site.held() == (40, 40)
    site.stop()
    start("allow_tell = true")
    assert b"successfully" in spamc(site, SPAM, "-L", "ham")[1]
    assert b"already" in spamc(site, SPAM, "-L", "ham")[1]
    assert (site.held(), spamc(site, SPAM, "-c")[0]) == ((40, 41), 0)
    assert b"successfully" in spamc(site, SPAM, "-L", "forget")[1]
    assert site.held() == (40, 40)


def test_an_unknown_user_gets_the_default_model_and_makes_none(start):
    site = start("allow_tell = true")
    with Filter.open(site.state) as filter_:
        teach_basics(filter_, 1, "ann")
    assert [spamc(site, SPAM, "-c", "-u", user)[0] for user in ("ann", "stranger", "../x")] == [
        0,
        1,
        1,
    ]
    spamc(site, SPAM, "-L", "spam", "-u", "stranger")
    assert {name: user["spam"] for name, user in site.status()["users"].items()} == {
        "default": 41,
        "ann": 1,
    }


def test_exim_s_request_gets_the_verdict_straight_after_the_status(start):
    reply = ask(
        start(),
        b"REPORT SPAMC/1.2\r\nUser: nobody\r\nContent-length: %d\r\n\r\n%s" % (len(SPAM), SPAM),
    )
    assert re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; \d\.\d / 5\.0\r\n\r\nmailfilter", reply)


def test_limits_get_a_refusal_and_a_slow_client_holds_up_nobody(start):
    site = start("[limits]\nmessage_bytes = 2000\nconnections = 2\nidle_seconds = 2")
    address = ("127.0.0.1", site.port)
    with socket.create_connection(address, 10) as slow:
        assert spamc(site, SPAM, "-c")[0] == 1
        # A connection counts for a moment after its client has the answer.
        too_large = b"CHECK SPAMC/1.5\r\nContent-length: 2001\r\n\r\n"
        wait_for(lambda: b"larger than 2000" in ask(site, too_large))
        with socket.create_connection(address), socket.create_connection(address):
            wait_for(lambda: b"Too many connections" in ask(site, b"PING SPAMC/1.5\r\n\r\n"))
        assert b"Idle for too long" in slow.recv(100)


def test_only_allowed_networks_are_served(start):
    assert b"EX_NOPERM" in ask(
        start('allowed_networks = ["192.0.2.0/24"]'), b"PING SPAMC/1.5\r\n\r\n"
    )


def message_in(request, max_bytes):
    with Spool(None) as spool:
        assert read_request(io.BytesIO(request), max_bytes, spool).verb in VERBS
        return spool.start() + b"".join(spool.rest())


def test_compressed_mail_is_read_and_a_bomb_is_refused():
    request, large = b"PROCESS SPAMC/1.5\r\nCompress: zlib\r\n\r\n", SPAM * 3000
    assert message_in(request + zlib.compress(large), len(large)) == large
    with pytest.raises(Refusal, match="larger"):
        message_in(request + zlib.compress(b"\0" * 10_000_000), 100_000)
    with pytest.raises(Refusal, match="Bad compressed"):
        message_in(request + zlib.compress(SPAM)[:-9], 100_000)


_PIECES = [
    b"\r\n",
    b"\n",
    b"Content-length: ",
    b"5",
    b"-1",
    b"9" * 20,
    b"Compress: zlib",
    b":",
    b"\xc2\xb2",
]


@given(
    st.sampled_from([b"", *(f"{verb} SPAMC/1.5\r\n".encode() for verb in VERBS)]),
    st.lists(st.sampled_from(_PIECES) | st.binary(max_size=8), max_size=15),
)
def test_any_request_is_read_or_refused(first, rest):
    try:
        message = message_in(first + b"".join(rest), 20)
    except Refusal as refusal:
        reply = refusal.reply
    else:
        assert len(message) <= 20
        return
    assert re.fullmatch(rb"SPAMD/1\.0 \d\d EX_[^\r\n]+\r\n", reply)
