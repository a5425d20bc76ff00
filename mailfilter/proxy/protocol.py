"""One client's SMTP or LMTP session, on aiosmtpd.

MAIL, RCPT and DATA are ours. aiosmtpd's own refuse DSN parameters and long lines, change letter
case, and give an LMTP client too few replies, all of which would bounce mail.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable
from itertools import takewhile
from typing import Any, Final, TypeVar

from aiosmtpd.lmtp import LMTP

from mailfilter.config.settings import Limits
from mailfilter.errors import StoreError
from mailfilter.in_flight import Spool
from mailfilter.message.framing import READ_LIMIT
from mailfilter.proxy import syntax
from mailfilter.proxy.aiosmtpd_adapter import AdaptedSMTP
from mailfilter.proxy.next_hop import UNAVAILABLE, NextHop
from mailfilter.proxy.relay import Relay, Transaction
from mailfilter.proxy.syntax import Reply

Result = TypeVar("Result")
Replies = AsyncIterator[dict[int, Reply]]

MAX_RECIPIENTS: Final = 1000
MAX_COMMAND_BYTES: Final = 4096
XFORWARD_NAMES: Final = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")

_TOO_LARGE: Final = Reply.of(552, "5.3.4 The message is larger than the size limit")
_NO_ROOM: Final = Reply.of(452, "4.3.1 The spam filter has no room for this message, please retry")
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
    # It also sets how much is read ahead from each client.
    line_length_limit = 32 * 1024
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
        self._heard_at = self.loop.time()
        self._waiting_on_hop = False
        self.delivering = False

    async def capabilities(self) -> Reply:
        """Our reply to EHLO. It offers DSN only if the next hop does, and no larger SIZE."""
        self._hop_was_down = not await self._on_hop(self._hop.connect())
        offered = self._hop.extensions.get("SIZE", ())
        sizes = [int(word) for word in offered if word.isdecimal() and int(word)]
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
        else:
            adding = self._relay.add_recipient(self._hop, self._transaction, recipient)
            reply = await self._on_hop(adding)
        await self.push(reply.encode())

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if transaction is None or not transaction.recipients:
            await self.push("503 5.5.1 Need an accepted recipient first")
            return
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        with self._relay.new_spool() as message:
            refusal = await self._read_data(message)
            self.forget_transaction()
            self.delivering = True
            if refusal:
                await self._push_all([refusal] * self._replies_due(transaction))
            else:
                await self._deliver(transaction, message)
        self.delivering = False

    def forget_transaction(self) -> None:
        self._transaction, self._forwarded = None, {}

    def idle_seconds_left(self) -> float:
        idle = 0 if self._waiting_on_hop else self.loop.time() - self._heard_at
        return self._limits.idle_seconds - idle

    def data_received(self, data: bytes) -> None:
        self._heard_at = self.loop.time()
        super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._hop.quit()
        super().connection_lost(error)

    def _replies_due(self, transaction: Transaction) -> int:
        return 1

    async def _replies(self, transaction: Transaction, message: Spool) -> Replies:
        yield {0: await self._relay.deliver_all(self._hop, transaction, message)}

    async def _read_data(self, message: Spool) -> Reply | None:
        """Up to the final dot line. Returns a refusal if it was read and dropped."""
        data, refusal = syntax.DataReader(), None
        while data.after is None:
            if data.size > READ_LIMIT:
                await self._relay.give_way()
            refusal = await self._read_chunk(data, message, refusal)
        return refusal

    async def _read_chunk(
        self, data: syntax.DataReader, message: Spool, refusal: Reply | None
    ) -> Reply | None:
        """A function of its own, so that a client holds no chunk while it waits for the next."""
        if self.reader.at_eof():
            raise ConnectionResetError
        text = data.feed(await self.reader.read(1 << 30))
        # The reader is empty, so commands pipelined after the message go back in order.
        if data.after:
            self.reader.feed_data(data.after)
        if data.size > self._limits.message_bytes:
            return _TOO_LARGE
        return refusal or await _spool(text, message)

    async def _deliver(self, transaction: Transaction, message: Spool) -> None:
        """Each reply goes out once known. A client that gave up would send every copy again."""
        known: dict[int, Reply] = {}
        sent, due = 0, self._replies_due(transaction)
        coming = self._replies(transaction, message)
        try:
            while replies := await self._on_hop(anext(coming, None)):
                known |= replies
                ready = [known[index] for index in takewhile(known.__contains__, range(sent, due))]
                sent += len(ready)
                await self._push_all(ready)
        except ConnectionError:
            raise
        except Exception:
            log.exception("proxy: deferring after an internal error")
            self._hop.close()
            await self._push_all([known.get(index, _INTERNAL_ERROR) for index in range(sent, due)])

    async def _push_all(self, replies: list[Reply]) -> None:
        if replies:
            await self.push(b"\r\n".join(reply.encode() for reply in replies))

    async def _on_hop(self, work: Awaitable[Result]) -> Result:
        """The client is not idle while it waits for us."""
        self._waiting_on_hop = True
        try:
            return await work
        finally:
            self._waiting_on_hop, self._heard_at = False, self.loop.time()


class LmtpSession(SmtpSession, LMTP):
    def _replies_due(self, transaction: Transaction) -> int:
        return len(transaction.recipients)

    def _replies(self, transaction: Transaction, message: Spool) -> Replies:
        return self._relay.deliver(self._hop, transaction, message)


async def _spool(text: bytes, message: Spool) -> Reply | None:
    """Returns a refusal if there is no room."""
    try:
        if message.size + len(text) <= READ_LIMIT:
            message.write(text)
        else:
            # It may go to a disk, for which the other clients must not wait.
            await asyncio.to_thread(message.write, text)
    except StoreError as error:
        log.error("proxy: deferring: %s", error)
        return _NO_ROOM
    return None
