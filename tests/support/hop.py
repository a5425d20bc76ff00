"""A next hop that records each byte and fails to order, which no real server can be told to do."""

import smtplib
import socket
import socketserver
import threading
from typing import NamedTuple

from tests.support.programs import free_port

EXTENSIONS = ("8BITMIME", "SMTPUTF8", "DSN", "SIZE 0", "XFORWARD NAME ADDR HELO IDENT")


class Delivery(NamedTuple):
    recipients: list[bytes]
    message: bytes


class Hop(socketserver.ThreadingTCPServer):
    """`replies` maps a command's start, or "." and a recipient, to a reply. None is silence."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, protocol="smtp", extensions=EXTENSIONS):
        self.port = free_port()
        super().__init__(("127.0.0.1", self.port), _Session)
        self.protocol, self.extensions = protocol, extensions
        self.url = f"{protocol}://127.0.0.1:{self.port}"
        self.commands, self.deliveries, self.replies = [], [], {}
        self.silence = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """The proxy may hang up at any moment."""

    def reply_to(self, command, usual=b"250 2.0.0 Ok"):
        return next(
            (reply for start, reply in self.replies.items() if command.startswith(start)), usual
        )


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def say(self, reply):
        if reply is None:
            self.server.silence.set()
        else:
            self.wfile.write(reply + b"\r\n")

    def handle(self):
        hop, recipients = self.server, []
        self.say(hop.reply_to(b"CONNECT", b"220 hop"))
        for line in self.rfile:
            command = line.removesuffix(b"\r\n")
            hop.commands.append(command)
            usual = b"354 Go" if command == b"DATA" else b"250 2.0.0 Ok"
            if command.startswith((b"EHLO", b"LHLO")):
                usual = (
                    "".join(f"250-{word}\r\n" for word in ("hop", *hop.extensions)).encode()
                    + b"250 HELP"
                )
            reply = hop.reply_to(command, usual)
            self.say(reply)
            if command.startswith(b"MAIL"):
                recipients = []
            elif command.startswith(b"RCPT") and reply == usual:
                recipients.append(command.split(b"<")[1].split(b">")[0])
            elif reply == b"354 Go":
                lines = []
                # As the laxest server would, it takes a dot after a bare LF for the end too.
                while (line := self.rfile.readline()) not in (b".\r\n", b".\n", b""):
                    lines.append(line.removeprefix(b"."))
                if line:
                    hop.deliveries.append(Delivery(recipients, b"".join(lines)))
                for recipient in recipients if hop.protocol == "lmtp" else recipients[:1]:
                    self.say(hop.reply_to(b"." + recipient))


class Client(smtplib.SMTP):
    """Sends exactly the bytes that it is given, and reads LMTP's replies."""

    def __init__(self, address, protocol="smtp"):
        super().__init__(local_hostname="client.example", timeout=30)
        self.protocol, self.command_encoding = protocol, "utf-8"
        self.ehlo_msg = "lhlo" if protocol == "lmtp" else "ehlo"
        if isinstance(address, int):
            self.sock = socket.create_connection(("127.0.0.1", address), 30)
        else:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.connect(str(address))
        self.greeting = self.getreply()
        if self.greeting[0] == 220:
            self.ehlo()

    def __exit__(self, *_):
        self.close()

    def code(self, command):
        self.send(command.encode() + b"\r\n")
        return self.getreply()[0]

    def submit(self, raw, recipients=("me@example.test",), *, stuffed=False):
        """The codes after DATA."""
        assert self.code("MAIL FROM:<sender@example.org>") == 250
        assert [self.code(f"RCPT TO:<{to}>") for to in recipients] == [250] * len(recipients)
        assert self.code("DATA") == 354
        data = raw if stuffed else (b"\r\n" + raw).replace(b"\r\n.", b"\r\n..")[2:]
        self.send(data + b".\r\n")
        return [self.getreply()[0] for _ in (recipients if self.protocol == "lmtp" else [1])]


def without_verdict(raw):
    """What follows the verdict headers on top."""
    while raw.startswith((b"X-Spam-Flag: ", b"X-Spam-Status: ", b"X-Spam-Level: ")):
        raw = raw.partition(b"\n")[2]
    return raw
