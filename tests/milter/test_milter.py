import socket
import sqlite3
from contextlib import ExitStack, closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.config.settings import Milter
from mailfilter.errors import ConfigError
from mailfilter.filter import Judgement, judging
from mailfilter.filter.judgement import mildest
from mailfilter.milter import protocol
from mailfilter.milter.mail import Mail
from mailfilter.milter.server import MilterServer
from mailfilter.milter.session import Session
from tests.support.milter_client import MilterClient, inserted
from tests.support.programs import free_port
from tests.support.rig import teach_basics

HAM, SPAM = make("ham", 100), make("spam", 100)
ACCEPTED = (b"a", b"")


class Bench:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack

    def start(self, more="", path=None):
        self.address = path or free_port()
        listen = path or f"127.0.0.1:{self.address}"
        text = f'state_dir = "s"\n[milter]\nlisten = "{listen}"\n{more}'
        settings = parse_settings(text, self.folder / "config.toml")
        self.filter = self._stack.enter_context(Filter(settings, lock_seconds=0.1))
        teach_basics(self.filter)
        self.server = MilterServer(self.filter, settings.milter)
        self.server.start()
        self._stack.callback(self.server.join, 5)
        self._stack.callback(self.server.stop)
        return self.client()

    def client(self, **options):
        return self._stack.enter_context(MilterClient(self.address, **options))


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield Bench(tmp_path, stack)


def test_old_and_new_versions_are_served_and_one_message_leaves_nothing_to_the_next(bench):
    new = bench.start(path=bench.folder / "socket")
    old = bench.client(offer=(2, 0x3F, 0x7F))
    assert (new.version, old.version) == (6, 2)
    for client in (new, old):
        assert list(inserted(client.submit(SPAM))) == [
            "X-Spam-Flag",
            "X-Spam-Status",
            "X-Spam-Level",
        ]
        client.tell(b"D", b"M{auth_authen}\0ann\0")
        client.begin(b"X-Spam-Flag: YES\r\n" + SPAM)
        client.tell(b"A")
        replies = client.submit(HAM)
        assert (len(replies), inserted(replies)["X-Spam-Status"][:3]) == (3, "No,")


@pytest.mark.parametrize("failing", [(judging, "judge"), (Filter, "user_for")])
def test_when_judging_fails_mail_is_accepted_without_its_forgeries(
    bench, failing, monkeypatch, caplog
):
    client = bench.start("reject_score = 8")
    monkeypatch.setattr(*failing, lambda *_, **__: 1 / 0)
    assert client.submit(b"X-SPAM-flag: YES\r\n" + SPAM) == [
        (b"m", b"\0\0\0\1x-spam-flag\0\0"),
        ACCEPTED,
    ]
    assert "delivering untagged" in caplog.text


def test_with_a_locked_store_mail_is_still_tagged(bench):
    client = bench.start()
    with closing(sqlite3.connect(bench.filter._db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "X-Spam-Flag" in inserted(client.submit(SPAM))


def test_a_shared_copy_gets_the_mildest_verdict_and_only_a_category_that_all_agree_on():
    def judged(verdict, margin, category=None):
        return Judgement(verdict, 0.5, 0, 0, margin, True, None, category)

    spam, unsure, bills = judged("spam", 3), judged("unsure", -9), judged("ham", -2, "Bills")
    assert mildest([spam, judged("spam", 1)]) == judged("spam", 1)
    assert mildest([spam, unsure]) == unsure
    assert mildest([unsure, bills]) == judged("ham", -2)
    assert mildest([bills, bills]) == bills
    assert mildest([spam, None]) is mildest([]) is None


def test_the_limits_on_forged_headers_and_recipients(bench):
    client, forged = bench.start(), b"X-Spam-Level: *\r\n"
    assert len(client.submit(forged * 100 + HAM)) == 103
    ((letter, reply),) = client.submit(forged * 101 + HAM)
    assert (letter, reply[:3]) == (b"y", b"550")
    assert "X-Spam-Flag" in inserted(client.submit(SPAM, ["a@x"] * 1000))
    assert client.submit(SPAM, ["a@x"] * 1001) == [ACCEPTED]


def test_a_sender_may_be_slow_but_connections_are_limited_and_end_at_a_stop(bench, caplog):
    def served():
        """A busy machine may take longer than idle_seconds to say hello."""
        return wait_for(lambda: (client := bench.client()).is_served and client)

    first = bench.start("[limits]\nconnections = 2\nidle_seconds = 0.2\nmessage_bytes = 1000")
    slow = first if first.is_served else served()
    slow.begin(SPAM + SPAM[-300:] * 5000)
    slow.flush()
    with bare_connection(bench.address) as silent:
        assert silent.recv(1) == b""
    second = served()
    assert not bench.client().is_served
    assert "limits.connections" in caplog.text
    assert "X-Spam-Status" in inserted(slow.finish())
    bench.server.stop()
    assert second.read() == (b"", b"")


def bare_connection(port):
    return socket.create_connection(("127.0.0.1", port), 10)


def test_new_settings_reach_a_connection_that_is_already_open(bench):
    client = bench.start()
    subject = [b"[SPAM] " in data for _, data in client.submit(SPAM)]
    bench.server.reconfigure(Milter(tag_subject=True))
    assert (any(subject), b"Subject\0[SPAM] " in client.submit(SPAM)[0][1]) == (False, True)


def test_only_allowed_networks_and_only_milter_clients_are_served(bench, caplog):
    assert not bench.start('allowed_networks = ["192.0.2.0/24"]').is_served
    assert bench.start('allowed_networks = ["127.0.0.0/8"]').is_served
    assert not bench.client(offer=(6, 0, 0)).is_served
    with bare_connection(bench.address) as mistaken:
        mistaken.sendall(b"EHLO client.example\r\n")
        assert mistaken.recv(1) == b""
    for cause in ("milter.allowed_networks", "add and change headers", "does not speak"):
        assert cause in caplog.text


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ('listen = "0.0.0.0:7831"', "milter.allowed_networks must say"),
        ('listen = "smtp://127.0.0.1:7831"', "milter.listen must look like"),
        ("reject_score = 5", "milter.reject_score must be at least"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(setting, advice):
    with pytest.raises(ConfigError, match=advice):
        parse_settings(f"[milter]\n{setting}", None)


_DATA = st.lists(st.sampled_from([b"\0", b"4", b"<", b"j", b"\n"]) | st.binary(max_size=4))


@given(st.lists(st.tuples(st.sampled_from("ABCDEHKLMNORTU?"), _DATA)), st.integers(1, 50))
def test_any_packets_are_answered_or_end_the_connection(commands, size):
    sent = [(b"O", b"\0\0\0\6" + b"\xff" * 8)]
    sent += [(letter.encode(), b"".join(data)) for letter, data in commands]
    stream, packets = b"".join(protocol.packet(*one) for one in sent), protocol.Packets()
    heard = [one for at in range(0, len(stream), size) for one in packets.feed(stream[at:][:size])]
    assert heard == sent
    session = Session()
    with suppress(protocol.ProtocolError):
        for command, data in heard:
            if isinstance(reply := session.hear(command, data), Mail):
                assert reply.as_delivered().split(b"\n")[1].startswith(b"Received: from ")
