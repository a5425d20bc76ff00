"""Each test fails if a library changes a private attribute that its adapter relies on."""

import asyncio
import imaplib
import logging
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from aiosmtpd.smtp import SMTP
from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from mailfilter.imap import imapclient_adapter
from mailfilter.proxy.aiosmtpd_adapter import AdaptedSMTP
from mailfilter.proxy.asyncio_adapter import has_unread_data
from tests.support.programs import PROJECT


@contextmanager
def scripted_imap(**replies):
    """A client whose server answers each command as given, with TAG standing for its tag."""
    replies = {"CAPABILITY": "* CAPABILITY IMAP4rev1 IDLE\r\nTAG OK done", **replies}

    def serve():
        with listener.accept()[0] as peer, peer.makefile() as lines:
            peer.sendall(b"* PREAUTH hello\r\n")
            for words in map(str.split, lines):
                if words != ["DONE"]:
                    tag, *words = words
                reply = replies.get(words[0], "TAG OK done").replace("TAG", tag)
                peer.sendall(f"{reply}\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        client = IMAPClient(*listener.getsockname(), ssl=False, timeout=10)
        try:
            yield client
        finally:
            client.shutdown()


def test_imaplib_has_a_line_limit_of_its_own_for_us_to_raise():
    subprocess.run([sys.executable, "-c", "import imaplib; imaplib._MAXLINE"], check=True)
    assert imaplib._MAXLINE > 2_000_000
    with scripted_imap(NOOP=f"* OK {'x' * 2_000_000}\r\nTAG OK done") as client:
        client.noop()


def test_imaplib_stops_logging(caplog):
    caplog.set_level(logging.DEBUG)
    with scripted_imap() as client:
        client.noop()
        assert "NOOP" in caplog.text
        caplog.clear()
        imapclient_adapter.stop_logging(client)
        client.noop()
        assert "NOOP" not in caplog.text


def test_idle_keeps_news_that_comes_before_the_go_ahead_and_can_be_ended():
    with scripted_imap(IDLE="* 3 EXISTS\r\n+ idling", DONE="TAG OK ended") as client:
        assert client.has_capability("IDLE")
        imapclient_adapter.start_idle(client)
        assert imapclient_adapter.untagged_responses(client).pop("EXISTS") == [b"3"]
        assert "EXISTS" not in imapclient_adapter.untagged_responses(client)
        assert client.idle_done()[0] == b"ended"


@pytest.mark.parametrize("news", ["", "\r\n* 3 EXISTS"])
def test_imaplib_shows_what_it_has_read_ahead(news):
    with scripted_imap(IDLE=f"+ idling{news}", DONE="TAG OK ended") as client:
        assert client.has_capability("IDLE")
        imapclient_adapter.start_idle(client)
        assert imapclient_adapter.has_unread_data(client) == bool(news)
        assert (client.socket().gettimeout(), client.idle_done()[0]) == (10, b"ended")


def test_list_status_reads_every_form_of_a_folder_s_name():
    names = ["2026", '"Entw&APw-rfe"', '{3}\r\na"b']
    lines = "".join(f'* LIST () "/" {name}\r\n* STATUS {name} (UIDNEXT 7)\r\n' for name in names)
    with scripted_imap(LIST=f"{lines}TAG OK done") as client:
        found = imapclient_adapter.list_status(client, ["UIDNEXT"])
        assert found == {name: {b"UIDNEXT": 7} for name in ("2026", "Entwürfe", 'a"b')}
        assert not {"LIST", "STATUS"} & imapclient_adapter.untagged_responses(client).keys()


def test_a_refused_idle_raises():
    with (
        scripted_imap(IDLE="TAG NO not now") as client,
        pytest.raises(IMAPClientError, match="refused IDLE"),
    ):
        imapclient_adapter.start_idle(client)


def test_asyncio_shows_unread_data():
    async def check():
        reader = asyncio.StreamReader()
        reader.feed_data(b"220 go ahead\r\n250 forged\r\n")
        await reader.readline()
        assert has_unread_data(reader)
        await reader.readline()
        assert not has_unread_data(reader)

    asyncio.run(check())


class Recording(AdaptedSMTP):
    resets = 0
    left = 0.1

    def forget_transaction(self):
        self.resets += 1

    def idle_seconds_left(self):
        return self.left

    async def smtp_ECHO(self, _):
        await self.push(await self.reader.readexactly(3))


def test_aiosmtpd_resets_reads_and_times_out_through_the_adapter():
    async def check():
        ours, theirs = socket.socketpair()
        session = Recording(object(), hostname="test", timeout=0.01)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: session, ours)
        reader, writer = await asyncio.open_connection(sock=theirs)
        await reader.readline()
        await asyncio.sleep(0.05)
        before = session.resets
        writer.write(b"RSET\r\nECHO\r\nabc")
        assert (await reader.readline()).startswith(b"250")
        assert (await reader.readline(), session.resets) == (b"abc\r\n", before + 1)
        session.left = 0
        assert await reader.readline() == b"421 4.4.2 Idle for too long\r\n"
        writer.close()

    asyncio.run(asyncio.wait_for(check(), 10))


def test_only_the_adapter_names_aiosmtpd_s_private_attributes():
    """The linter cannot tell an inherited private attribute from a class's own."""

    def private_names(module):
        source = (PROJECT / "mailfilter/proxy" / module).read_text()
        return set(re.findall(r"(?:\.|def )(_[a-z]\w*)", source))

    async def library_s_names():
        return {*dir(SMTP(object(), hostname="test")), "_reader", "_writer"}

    theirs = asyncio.run(library_s_names())
    assert private_names("aiosmtpd_adapter.py") <= theirs
    assert private_names("protocol.py") & theirs == set()
