"""A loopback relay that damages connections at a chosen point."""

import socket
import socketserver
import threading
import time
from contextlib import suppress

from tests.support.programs import free_port


class Relay(socketserver.ThreadingTCPServer):
    """It counts what clients send, and spoils the write with the number `fault_at`, once.

    cut: the server never gets it. cut-reply: the server acts on it, but the client never hears.
    stall: the same, and the connection stays open. split: from then on, replies come in pieces.
    """

    daemon_threads = allow_reuse_address = True

    def __init__(self, upstream):
        self.port, self.upstream = free_port(), upstream
        super().__init__(("127.0.0.1", self.port), _Connection)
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


class _Connection(socketserver.BaseRequestHandler):
    fault = None

    def handle(self):
        relay = self.server
        relay.connections += 1
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.upstream)) as server:
            for end in (server, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_replies, args=[server], daemon=True).start()
            while data := self.request.recv(1 << 16):
                if relay.writes == relay.fault_at:
                    self.fault = relay.fault
                relay.writes += 1
                if self.fault == "cut":
                    break
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def pass_replies(self, server):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and self.fault != "cut-reply":
                if self.fault == "split":
                    self.request.sendall(data[:3])
                    time.sleep(0.002)
                    data = data[3:]
                if self.fault != "stall":
                    self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
