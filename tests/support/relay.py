"""Loopback relays that damage connections at a chosen point, or answer in the server's place."""

import re
import socket
import socketserver
import threading
import time
from contextlib import suppress
from typing import NamedTuple

THROTTLED = "NO Request is throttled. Suggested Backoff Time: 299910 milliseconds"
UNAVAILABLE = "NO Server Unavailable. 15"
UNEXPLAINED = "NO Command failed."
REFUSALS = {"throttle": THROTTLED, "unavailable": UNAVAILABLE, "refuse": UNEXPLAINED}


class Relay(socketserver.ThreadingTCPServer):
    """It counts what clients send, and spoils the write with the number `fault_at`, once.

    cut: the server never gets it. cut-reply: the server acts on it, but the client never hears.
    stall: the same, and the connection stays open. split: from then on, replies come in pieces.
    """

    daemon_threads = allow_reuse_address = True

    def __init__(self, upstream, connection=None):
        super().__init__(("127.0.0.1", 0), connection or _Connection)
        self.port, self.upstream = self.server_address[1], upstream
        self.silence = threading.Event()
        self.arm(None, None)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def arm(self, fault, fault_at):
        self.fault, self.fault_at, self.writes, self.connections = fault, fault_at, 0, 0

    @property
    def has_struck(self):
        return self.writes > self.fault_at


class Command(NamedTuple):
    name: str
    """Without the UID before it."""
    arguments: str
    folder: str
    """The one that the connection has selected, or is selecting."""
    earlier: frozenset
    """The names of the connection's commands so far."""

    @property
    def uids(self):
        return [int(uid) for uid in self.arguments.split()[0].split(",")]


class ImapRelay(Relay):
    """It counts commands, and refuses `burst` of them from `fault_at` on, as REFUSALS has it.

    `answer(command)` may return a reply to give in the server's place, and one that starts with BYE
    hangs up. `rewrite(line)` changes what the server says.
    """

    def __init__(self, upstream, answer=lambda _: None, rewrite=lambda line: line, round_trip=0):
        self.answer, self.rewrite, self.round_trip = answer, rewrite, round_trip
        self.commands = []
        super().__init__(upstream, _ImapConnection)

    def arm(self, fault, fault_at, burst=2):
        super().arm(fault, fault_at)
        self.burst = burst

    def reply_to(self, command):
        self.commands.append(command)
        self.writes += 1
        if self.fault and 0 < self.writes - self.fault_at <= self.burst:
            return REFUSALS[self.fault]
        return self.answer(command)

    def sent(self, *names):
        return [command for command in self.commands if command.name in names]


class _Connection(socketserver.BaseRequestHandler):
    fault = None

    def handle(self):
        relay = self.server
        relay.connections += 1
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.upstream)) as server:
            for end in (server, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_replies, args=[server], daemon=True).start()
            self.pass_requests(server)
            server.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, server):
        relay = self.server
        while data := self.request.recv(1 << 16):
            if relay.writes == relay.fault_at:
                self.fault = relay.fault
            relay.writes += 1
            if self.fault == "cut":
                break
            server.sendall(data)

    def pass_replies(self, server):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and self.fault != "cut-reply":
                if self.fault == "split":
                    self.request.sendall(data[:3])
                    time.sleep(0.002)
                    data = data[3:]
                if self.fault == "stall":
                    self.server.silence.set()
                else:
                    self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)


class _ImapConnection(_Connection):
    def pass_requests(self, server):
        relay, folder, earlier = self.server, "", frozenset()
        with self.request.makefile("rb") as lines:
            for line in lines:
                time.sleep(relay.round_trip)
                reply = None
                if parts := re.fullmatch(r"(\S+) (?:UID )?(\w+) ?(.*)\r\n", line.decode()):
                    tag, name, arguments = parts.groups()
                    if name in ("SELECT", "EXAMINE"):
                        folder = arguments.strip('"')
                    reply = relay.reply_to(Command(name, arguments, folder, earlier))
                    earlier |= {name}
                if not reply:
                    server.sendall(line)
                elif reply.startswith("BYE"):
                    self.request.sendall(f"* {reply}\r\n".encode())
                    return
                else:
                    self.request.sendall(f"{tag} {reply}\r\n".encode())

    def pass_replies(self, server):
        """Lines that came together leave together."""
        unfinished = b""
        with suppress(OSError):
            while data := server.recv(1 << 16):
                *lines, unfinished = (unfinished + data).split(b"\n")
                self.request.sendall(b"".join(self.server.rewrite(line + b"\n") for line in lines))
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
