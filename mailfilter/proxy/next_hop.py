"""The connection to the next hop.

Contract: every method returns the hop's own replies. If the hop is down, silent or makes no sense,
the reply is 451 and the connection is closed. If only its acceptance was lost, the client's retry
makes a duplicate, which beats losing mail.

smtplib and aiosmtplib cannot do this job: neither reads LMTP's replies to DATA.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Final

from mailfilter.config.credentials import tls_context
from mailfilter.config.load import is_loopback
from mailfilter.config.settings import Proxy
from mailfilter.errors import MailfilterError, ServerError
from mailfilter.proxy.asyncio_adapter import has_unread_data
from mailfilter.proxy.syntax import Path, Reply, parse_reply_line
from mailfilter.text import printable

GREETING: Final = "ESMTP mailfilter"
GREETING_SECONDS: Final = 20.0
MAX_REPLY_LINES: Final = 100
UNAVAILABLE: Final = Reply.of(451, "4.4.0 The next hop is unavailable, please retry")

_FAILURES: Final = (OSError, EOFError, ValueError, MailfilterError)

log: Final = logging.getLogger(__name__)


class NextHop:
    def __init__(self, settings: Proxy, seconds: float, hostname: str, own_greeting: str) -> None:
        self._settings, self._seconds = settings, seconds
        self._hostname, self._own_greeting = hostname, own_greeting
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._in_transaction = self._has_announced = False
        self.extensions: dict[str, list[str]] = {}
        self.failure = ""

    @property
    def connected(self) -> bool:
        return self._streams is not None and not self._streams[0].at_eof()

    async def connect(self) -> bool:
        if self.connected:
            return True
        self.close()
        try:
            async with asyncio.timeout(min(self._seconds, GREETING_SECONDS)):
                await self._greet()
        except _FAILURES as error:
            self._fail(error)
        return self.connected

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None
        self._in_transaction = self._has_announced = False

    def quit(self) -> None:
        if self._streams and not self._in_transaction and not self._streams[1].is_closing():
            self._streams[1].write(b"QUIT\r\n")
            self._streams[1].close()
            self._streams = None
        self.close()

    async def mail(self, sender: Path, forwarded: Sequence[str]) -> Reply:
        """Start a transaction. `forwarded` is the client's XFORWARD attributes."""
        if self._in_transaction and not (await self._command("RSET")).ok:
            self.close()
        if not await self.connect():
            return UNAVAILABLE
        offered = self.extensions.get("XFORWARD", ())
        attributes = [word for word in forwarded if word.partition("=")[0].upper() in offered]
        # A command may be 512 bytes long. Mail is worth more than these, so a refusal is ignored.
        together = " ".join(attributes)
        for words in attributes if len(together) > 480 else [together] * bool(together):
            await self._command(f"XFORWARD {words}")
        reply = await self._command(f"MAIL FROM:{sender.for_hop(self.extensions)}")
        self._in_transaction = reply.ok
        return reply

    async def rcpt(self, recipient: Path) -> Reply:
        return await self._command(f"RCPT TO:{recipient.for_hop(self.extensions)}")

    def announce_data(self) -> None:
        """Say DATA, so that the hop gets ready meanwhile. Only `data` or `close` may follow."""
        if self._streams and not (self._has_announced or self._streams[1].is_closing()):
            self._streams[1].write(b"DATA\r\n")
            self._has_announced = True

    async def data(
        self, stuffed: Iterator[bytes], recipients: int, give_way: Callable[[], Awaitable[None]]
    ) -> list[Reply]:
        """A reply for each recipient that the hop accepted. It gives way between chunks."""
        self.announce_data()
        self._has_announced = False
        if self._streams is None:
            return [UNAVAILABLE] * recipients
        writer = self._streams[1]
        is_lmtp = self._settings.next_hop.protocol == "lmtp"
        replies: list[Reply] = []
        try:
            if (go_ahead := await self._read(go_ahead=True)).code != 354:
                return [UNAVAILABLE if go_ahead.code < 400 else go_ahead] * recipients
            # The final dot goes with the last chunk, so that most mail takes one write.
            held = next(stuffed, b"")
            for chunk in stuffed:
                writer.write(held)
                held = chunk
                async with asyncio.timeout(self._seconds):
                    await writer.drain()
                await give_way()
            writer.write(held + b".\r\n")
            while len(replies) < (recipients if is_lmtp else 1):
                replies.append(await self._read())
        except _FAILURES as error:
            self._fail(error)
            return replies + [UNAVAILABLE] * (recipients - len(replies))
        self._in_transaction = False
        return replies if is_lmtp else replies * recipients

    async def _greet(self) -> None:
        hop = self._settings.next_hop
        if hop.path:
            self._streams = await asyncio.open_unix_connection(hop.path)
        else:
            self._streams = await asyncio.open_connection(hop.host, hop.port)
        greeting = _expect(await self._read(), "the connection")
        if self._own_greeting in str(greeting):
            raise ServerError("it is this proxy itself, so mail would loop: change proxy.next_hop")
        await self._hello()
        if self._settings.ca_file or not (hop.path or is_loopback(hop.host)):
            if "STARTTLS" not in self.extensions:
                raise ServerError(
                    "it does not offer STARTTLS, and mail must not cross a network in the clear"
                )
            _expect(await self._ask("STARTTLS"), "STARTTLS")
            # Whatever follows the reply came in the clear, and must not pass for the hop's word.
            if has_unread_data(self._streams[0]):
                raise ServerError("data followed its reply to STARTTLS")
            context = tls_context(self._settings.ca_file)
            await self._streams[1].start_tls(context, server_hostname=hop.host or "localhost")
            await self._hello()

    async def _hello(self) -> None:
        verb = "LHLO" if self._settings.next_hop.protocol == "lmtp" else "EHLO"
        reply = _expect(await self._ask(f"{verb} {self._hostname}"), verb)
        lines = (line.decode(errors="replace").upper().split() for line in reply.lines[1:])
        self.extensions = {words[0]: words[1:] for words in lines if words}

    async def _command(self, line: str) -> Reply:
        if self._streams is None:
            return UNAVAILABLE
        try:
            return await self._ask(line)
        except _FAILURES as error:
            self._fail(error)
            return UNAVAILABLE

    async def _ask(self, line: str) -> Reply:
        assert self._streams is not None
        self._streams[1].write(line.encode(errors="surrogateescape") + b"\r\n")
        return await self._read()

    async def _read(self, *, go_ahead: bool = False) -> Reply:
        assert self._streams is not None
        lines: list[bytes] = []
        more = True
        async with asyncio.timeout(self._seconds):
            while more and len(lines) < MAX_REPLY_LINES:
                if not (line := await self._streams[0].readline()):
                    raise EOFError("it hung up")
                code, more, text = parse_reply_line(line)
                lines.append(text[:900])
        reply = Reply(code, tuple(lines))
        if more or code == 421 or (code // 100 == 3 and not go_ahead):
            raise ServerError(f"it said {reply}"[:200])
        return reply

    def _fail(self, error: Exception) -> None:
        self.close()
        self.failure = printable(
            "it does not answer" if isinstance(error, TimeoutError) else str(error)
        )
        log.warning(
            "proxy: deferring, since the next hop %s failed: %s",
            self._settings.next_hop,
            self.failure,
        )


def _expect(reply: Reply, what: str) -> Reply:
    if not reply.ok:
        raise ServerError(f"it refused {what}: {reply}")
    return reply
