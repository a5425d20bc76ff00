import asyncio
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.settings import Endpoint, Proxy
from mailfilter.proxy import syntax
from mailfilter.proxy.next_hop import NextHop


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=3), max_size=25).map(b"".join)


def read(sent, size=1000):
    """The message, and what followed it."""
    reader, message = syntax.DataReader(), b""
    while reader.after is None:
        assert sent
        message, sent = message + reader.feed(sent[:size]), sent[size:]
    return message, reader.after + sent


@given(soup(b"\r", b"\n", b"\r\n", b".", b"a"))
def test_no_data_can_end_early_at_the_next_hop(data):
    sent = b"\r\n" + syntax.stuffed(read(data + b"\r\n.\r\n")[0])
    assert not re.search(rb"[\r\n]\.\r?\n|\r\.\r|(?<!\r)\n", sent)


@given(st.lists(soup(b".", b"a").filter(lambda line: not set(line) & {10, 13}), max_size=8))
def test_well_formed_data_passes_unchanged(lines):
    message = b"".join(line + b"\r\n" for line in lines)
    assert read(syntax.stuffed(message) + b".\r\nQUIT") == (message, b"QUIT")


@settings(max_examples=500)
@given(st.text("\r\n.a", max_size=14).map(str.encode), st.integers(1, 5))
def test_where_the_packets_end_makes_no_difference(data, size):
    message, after = read(data + b"\r\n.\r\n")
    assert read(data + b"\r\n.\r\n", size) == (message, after)
    chunks = (message[start : start + size] for start in range(0, len(message), size))
    assert b"".join(syntax.stuffed_chunks(chunks)) == syntax.stuffed(message)


@given(soup(b"<", b">", b'"', b"\\", b" ", b"\r", b"a@b", b"SIZE=1"))
def test_a_path_is_refused_or_is_one_line(argument):
    path = syntax.parse_path("TO:", "to:" + argument.decode(errors="surrogateescape"))
    assert path is None or not set(path.for_hop(["SIZE"])) & {"\r", "\n", "\0"}


@given(
    soup(b"250 ok\r\n", b"250-more\r\n", b"550 no\r\n", b"354 go\r\n", b"421 bye\r\n", b"25", b"\n")
)
def test_any_lmtp_replies_give_one_sound_reply_per_recipient(replies):
    async def answer(reader, writer):
        writer.write(b"220 hi\r\n250 hi\r\n354 go\r\n" + replies)
        writer.write_eof()
        await reader.read()
        writer.close()

    async def deliver():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            endpoint = Endpoint("lmtp", "127.0.0.1", server.sockets[0].getsockname()[1])
            hop = NextHop(Proxy(next_hop=endpoint), 5, "me", "our own greeting")
            await hop.connect()
            heard = await hop.data(iter([b"x\r\n"]), 3, None)
            hop.quit()
            return heard

    heard = asyncio.run(deliver())
    assert len(heard) == 3
    assert sum(reply.ok for reply in heard) <= len(re.findall(rb"(?m)^2\d\d(?: |\r?$)", replies))
    for reply in heard:
        assert re.fullmatch(rb"(?:\d{3}-[^\r\n]*\r\n)*[245]\d\d [^\r\n]*", reply.encode())
