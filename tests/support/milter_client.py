"""The mail server's side of the milter protocol, for what Postfix cannot be told to send."""

import re
import socket
import struct

# What Postfix offers: a version, actions and steps.
OFFER = (6, 0x1FF, 0x1FFFFF)
_NO_REPLY = {b"L": 7, b"C": 12, b"H": 13, b"M": 14, b"R": 15, b"B": 19}
_HEADER = re.compile(rb"([^:\n]*): ?(.*(?:\n[ \t].*)*)\n")


class MilterClient:
    def __init__(self, address, offer=OFFER):
        if isinstance(address, int):
            self.socket = socket.create_connection(("127.0.0.1", address), 120)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(str(address))
        self._replies, self._unsent = self.socket.makefile("rb"), b""
        self._write(b"O", struct.pack(">III", *offer))
        _, terms = self.read()
        self.is_served = bool(terms)
        if terms:
            self.version, _, self._steps = struct.unpack_from(">III", terms)
            self.tell(b"D", b"Cj\0mx.example.test\0")
            self.tell(b"C", b"out.example\0004\x10\x00192.0.2.7\0")
            self.tell(b"H", b"out.example\0")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.socket.close()

    def read(self):
        """A letter and data, both empty once the milter has hung up."""
        try:
            self.flush()
            whole = self._replies.read(int.from_bytes(self._replies.read(4)))
        except ConnectionError:
            whole = b""
        return whole[:1], whole[1:]

    def flush(self):
        unsent, self._unsent = self._unsent, b""
        self.socket.sendall(unsent)

    def tell(self, letter, data=b""):
        self._write(letter, data)
        if letter in _NO_REPLY and not self._steps >> _NO_REPLY[letter] & 1:
            assert self.read() == (b"c", b"")

    def begin(self, raw, recipients=("me@example.test",)):
        head, _, body = raw.partition(b"\r\n\r\n")
        self.tell(b"M", b"<sender@example.org>\0")
        for recipient in recipients:
            self.tell(b"R", f"<{recipient}>\0".encode())
        for name, value in _HEADER.findall(head.replace(b"\r\n", b"\n") + b"\n"):
            self.tell(b"L", b"%s\0%s\0" % (name, value))
        self.send_body(body)

    def send_body(self, body):
        for start in range(0, len(body), 65535):
            self.tell(b"B", body[start : start + 65535])

    def finish(self):
        """The edits, and last the decision."""
        self.tell(b"E")
        replies = [self.read()]
        while replies[-1][0] in (b"i", b"m"):
            replies.append(self.read())
        return replies

    def submit(self, raw, recipients=("me@example.test",)):
        self.begin(raw, recipients)
        return self.finish()

    def _write(self, letter, data):
        self._unsent += (len(data) + 1).to_bytes(4) + letter + data
        if len(self._unsent) > 60_000:
            self.flush()


def inserted(replies):
    """The headers that an accepted message gets, from the top."""
    assert replies[-1] == (b"a", b"")
    fields = (data[4:-1].decode().split("\0") for letter, data in replies if letter == b"i")
    return dict(reversed(list(fields)))
