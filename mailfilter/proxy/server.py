"""The proxy's listener and event loop, in a thread of their own."""

import asyncio
import logging
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Final, cast

from mailfilter.config.settings import Proxy
from mailfilter.filter import Filter
from mailfilter.listening import BACKLOG, is_allowed, listen
from mailfilter.proxy.delivered import DeliveredCopies
from mailfilter.proxy.next_hop import GREETING, NextHop
from mailfilter.proxy.protocol import LmtpSession, SmtpSession
from mailfilter.proxy.relay import Relay

# Cutting a delivery short risks a duplicate, so it gets this long to finish.
DRAIN_SECONDS: Final = 5.0
BEAT_SECONDS: Final = 10.0

log: Final = logging.getLogger(__name__)
# aiosmtpd logs every command, and warns of every client's mistake.
logging.getLogger("mail.log").setLevel(logging.ERROR)


class ProxyServer:
    def __init__(self, filter_: Filter, settings: Proxy) -> None:
        self._filter, self._delivered = filter_, DeliveredCopies()
        self.reconfigure(settings)
        self._hostname = socket.gethostname()
        # By this, the proxy knows itself when it is its own next hop.
        self._ident = f"{GREETING} {os.urandom(6).hex()}"
        self._sessions: list[SmtpSession] = []
        self._stopping = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="proxy", daemon=True)
        self.last_beat = time.monotonic()

    def reconfigure(self, settings: Proxy) -> None:
        """New connections use these settings, bar the address, and the Filter's present limits."""
        self._settings, self._limits = settings, self._filter.settings.limits
        self._relay = Relay(self._filter, settings, self._delivered)

    def start(self) -> None:
        self._listener = listen(self._settings.listen, "proxy.listen")
        self._thread.start()
        log.info(
            "proxy: listening on %s, relaying to %s", self._settings.listen, self._settings.next_hop
        )

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)

    def join(self, seconds: float) -> None:
        self._thread.join(seconds + DRAIN_SECONDS)

    def admit(self, transport: asyncio.Transport) -> asyncio.Protocol | None:
        self._sessions = [session for session in self._sessions if session.transport]
        peer = transport.get_extra_info("peername")
        if not is_allowed(peer, self._settings.allowed_networks):
            log.warning("proxy: refused %s, which is not in proxy.allowed_networks", peer[0])
            transport.write(b"421 4.7.1 This address may not use the spam filter\r\n")
        elif len(self._sessions) >= self._limits.connections:
            transport.write(b"421 4.3.2 Too many connections, please retry\r\n")
        else:
            hop = NextHop(
                self._settings, self._limits.next_hop_seconds, self._hostname, self._ident
            )
            kind = LmtpSession if self._settings.listen.protocol == "lmtp" else SmtpSession
            self._sessions.append(kind(self._relay, hop, self._limits, self._hostname, self._ident))
            return self._sessions[-1]
        return None

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await self._loop.create_server(
            lambda: _Admission(self), sock=self._listener, backlog=BACKLOG
        )
        while not self._stopping.is_set():
            self.last_beat = time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), BEAT_SECONDS)
        server.close()
        deadline = time.monotonic() + DRAIN_SECONDS
        while waiting := [session for session in self._sessions if session.transport]:
            for session in waiting:
                if not session.delivering or time.monotonic() > deadline:
                    session.hang_up("4.3.2 Shutting down, please retry")
            await asyncio.sleep(0.02)


class _Admission(asyncio.Protocol):
    """Hands a connection to a session, or turns it away before one is made."""

    def __init__(self, server: ProxyServer) -> None:
        self._server = server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if session := self._server.admit(cast(asyncio.Transport, transport)):
            transport.set_protocol(session)
            session.connection_made(transport)
        else:
            transport.close()
