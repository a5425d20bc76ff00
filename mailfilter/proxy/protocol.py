"""One client's SMTP or LMTP session, on aiosmtpd.

MAIL, RCPT and DATA are ours. aiosmtpd's own refuse DSN parameters and long lines, change letter
case, and give an LMTP client too few replies, all of which would bounce mail.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable
from typing import Any, Final, TypeVar

from aiosmtpd.lmtp import LMTP

from mailfilter.config.settings import Limits
from mailfilter.proxy import syntax
from mailfilter.proxy.aiosmtpd_adapter import AdaptedSMTP
from mailfilter.proxy.next_hop import UNAVAILABLE, NextHop
from mailfilter.proxy.relay import Relay, Transaction
from mailfilter.proxy.syntax import END_OF_DATA, Reply

Result = TypeVar("Result")

MAX_RECIPIENTS: Final = 1000
MAX_COMMAND_BYTES: Final = 4096
XFORWARD_NAMES: Final = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")

_TOO_LARGE: Final = Reply.of(552, "5.3.4 The message is larger than the size limit")
_INTERNAL_ERROR: Final = Reply.of(451, "4.3.0 The spam filter failed, please retry")

log: Final = logging.getLogger(__name__)


class _Hooks:
    async def handle_EHLO(
        self, server: "SmtpSession", session: Any, _: Any, client: str, __: list[str]
    ) -> list[bytes]:
        session.host_name = client
        return [(await server.capabilities()).encode()]

    async def handle_exception(self, error: Exception) -> bytes:
        # aiosmtpd would answer 500, and Postfix would bounce the mail.
        log.error("proxy: deferring after an internal error", exc_info=error)
        return _INTERNAL_ERROR.encode()


class SmtpSession(AdaptedSMTP):
    line_length_limit = 256 * 1024
    command_size_limit = MAX_COMMAND_BYTES
    command_size_limits = defaultdict(lambda: MAX_COMMAND_BYTES)  # noqa: RUF012

    def __init__(
        self, relay: Relay, hop: NextHop, limits: Limits, hostname: str, ident: str
    ) -> None:
        super().__init__(
            _Hooks(),
            enable_SMTPUTF8=True,
            hostname=hostname,
            ident=ident,
            timeout=limits.idle_seconds,
            loop=asyncio.get_running_loop(),
        )
        self._relay, self._hop, self._limits = relay, hop, limits
        self._transaction: Transaction | None = None
        self._forwarded: dict[str, str] = {}
        self._hop_was_down = False
        self._heard_at = time.monotonic()
        self._waiting_on_hop = False
        self.delivering = False

    async def capabilities(self) -> Reply:
        """What the next hop lacks and we cannot make up for is left to the client."""
        self._hop_was_down = not await self._on_hop(self._hop.connect())
        sizes = [
            int(word)
            for word in self._hop.extensions.get("SIZE", ())
            if word.isdecimal() and int(word)
        ]
        lines = [
            self.hostname,
            "PIPELINING",
            f"SIZE {min([self._limits.message_bytes, *sizes])}",
            "8BITMIME",
            "SMTPUTF8",
            f"XFORWARD {' '.join(XFORWARD_NAMES)}",
            *["DSN"] * ("DSN" in self._hop.extensions),
        ]
        return Reply(250, tuple(line.encode() for line in lines))

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        attributes = {word.partition("=")[0].upper(): word for word in (arg or "").split()}
        if self._transaction:
            await self.push("503 5.5.1 XFORWARD must come before MAIL")
        elif not arg or syntax.has_control(arg) or attributes.keys() - XFORWARD_NAMES:
            await self.push("501 5.5.4 Syntax: XFORWARD name=value ...")
        else:
            self._forwarded |= attributes
            await self.push("250 2.0.0 Ok")

    async def smtp_MAIL(self, arg: str | None) -> None:
        if await self.check_helo_needed():
            return
        sender = syntax.parse_path("FROM:", arg)
        size = (sender and sender.parameter("SIZE")) or ""
        if sender is None:
            reply = Reply.of(501, "5.5.4 Syntax: MAIL FROM:<address>")
        elif self._transaction:
            reply = Reply.of(503, "5.5.1 Nested MAIL command")
        elif size.isdecimal() and int(size) > self._limits.message_bytes:
            reply = _TOO_LARGE
        elif self._hop_was_down:
            # The client has waited for it once already.
            reply, self._hop_was_down = UNAVAILABLE, False
        else:
            forwarded = list(self._forwarded.values())
            reply = await self._on_hop(self._hop.mail(sender, forwarded))
            self._transaction = Transaction(sender, forwarded, []) if reply.ok else None
        await self.push(reply.encode())

    async def smtp_RCPT(self, arg: str | None) -> None:
        recipient = syntax.parse_path("TO:", arg)
        if self._transaction is None:
            reply = Reply.of(503, "5.5.1 Need MAIL first")
        elif recipient is None or not recipient.address:
            reply = Reply.of(501, "5.5.4 Syntax: RCPT TO:<address>")
        elif len(self._transaction.recipients) >= MAX_RECIPIENTS:
            reply = Reply.of(452, "4.5.3 Too many recipients")
        elif (reply := await self._on_hop(self._hop.rcpt(recipient))).ok:
            self._transaction.recipients.append(recipient)
        await self.push(reply.encode())

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if transaction is None or not transaction.recipients:
            await self.push("503 5.5.1 Need an accepted recipient first")
            return
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        data = await self._read_data()
        self.forget_transaction()
        replies = [_TOO_LARGE] * len(transaction.recipients)
        self.delivering = True
        try:
            if data is not None:
                replies = await self._on_hop(self._relay.deliver(self._hop, transaction, data))
        except Exception:
            log.exception("proxy: deferring after an internal error")
            self._hop.close()
            replies = [_INTERNAL_ERROR] * len(replies)
        await self.push(b"\r\n".join(reply.encode() for reply in self._data_replies(replies)))
        self.delivering = False

    def forget_transaction(self) -> None:
        self._transaction, self._forwarded = None, {}

    def idle_seconds_left(self) -> float:
        idle = 0 if self._waiting_on_hop else time.monotonic() - self._heard_at
        return self._limits.idle_seconds - idle

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._hop.quit()
        super().connection_lost(error)

    def _data_replies(self, replies: list[Reply]) -> list[Reply]:
        return [syntax.one_reply(replies)]

    async def _read_data(self) -> bytes | None:
        """Up to the final dot line. None if it is too large, and so was read and dropped."""
        received, size = bytearray(b"\r\n"), 0
        while True:
            if not (chunk := await self.reader.read(1 << 30)):
                raise ConnectionResetError
            searched = max(len(received) - len(END_OF_DATA), 0)
            received += chunk
            size += len(chunk)
            if (end := received.find(END_OF_DATA, searched)) >= 0:
                break
            if size > self._limits.message_bytes + len(END_OF_DATA):
                del received[: -len(END_OF_DATA)]
        # The reader is empty, so commands that were pipelined after the message go back in order.
        if pipelined := bytes(received[end + len(END_OF_DATA) :]):
            self.reader.feed_data(pipelined)
        if size - len(pipelined) - len(b".\r\n") > self._limits.message_bytes:
            return None
        return bytes(memoryview(received)[2 : end + 2])

    async def _on_hop(self, work: Awaitable[Result]) -> Result:
        """The client is not idle while it waits for us."""
        self._waiting_on_hop = True
        try:
            return await work
        finally:
            self._waiting_on_hop, self._heard_at = False, time.monotonic()


class LmtpSession(SmtpSession, LMTP):
    def _data_replies(self, replies: list[Reply]) -> list[Reply]:
        return replies
