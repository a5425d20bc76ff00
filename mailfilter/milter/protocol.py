"""The milter protocol's packets, in versions 2 to 6. Pure.

A packet is a length, a letter and data. pymilter needs the C library, and the pure Python packages
either stopped at a first release or would put an event loop between each header and the next.
"""

import struct
from collections.abc import Iterator
from typing import Final, NamedTuple

# The largest that the protocol allows. Postfix sends a body in pieces of 64 KB.
MAX_PACKET_BYTES: Final = 1024 * 1024

ABORT: Final = b"A"
BODY: Final = b"B"
CONNECT: Final = b"C"
MACROS: Final = b"D"
END_OF_MESSAGE: Final = b"E"
HELO: Final = b"H"
NEW_CLIENT: Final = b"K"
HEADER: Final = b"L"
MAIL: Final = b"M"
END_OF_HEADERS: Final = b"N"
NEGOTIATE: Final = b"O"
QUIT: Final = b"Q"
RCPT: Final = b"R"
DATA: Final = b"T"
UNKNOWN: Final = b"U"

# Macros are the mail server's facts about a command, which it sends just before that.
_MACROS_BY_STAGE: Final = {
    0: "j {daemon_name} {client_port}",
    2: "{auth_authen}",
    3: "{rcpt_mailer} {rcpt_host}",
}
_MACRO_NAMES: Final = {word.strip("{}") for word in " ".join(_MACROS_BY_STAGE.values()).split()}
_MAX_TEXT_BYTES: Final = 320

_MAY_EDIT_HEADERS: Final = 1 << 0 | 1 << 4
_MAY_CHOOSE_MACROS: Final = 1 << 8
_NOT_SENT: Final = {END_OF_HEADERS: 1 << 6, UNKNOWN: 1 << 8, DATA: 1 << 9}
_NOT_ANSWERED: Final = {
    HEADER: 1 << 7,
    CONNECT: 1 << 12,
    HELO: 1 << 13,
    MAIL: 1 << 14,
    RCPT: 1 << 15,
    BODY: 1 << 19,
}


class ProtocolError(Exception):
    """The connection cannot go on."""


class Terms(NamedTuple):
    reply: bytes
    answered: frozenset[bytes]
    """The commands after which the mail server waits to hear CONTINUE."""


class Packets:
    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, received: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The letter and data of each packet that is now whole."""
        unread = self._unread
        unread += received
        while len(unread) >= 4:
            length = int.from_bytes(unread[:4])
            if not 0 < length <= MAX_PACKET_BYTES:
                raise ProtocolError("it does not speak the milter protocol")
            if len(unread) < 4 + length:
                return
            whole = bytes(unread[4 : 4 + length])
            del unread[: 4 + length]
            yield whole[:1], whole[1:]


def packet(letter: bytes, data: bytes = b"") -> bytes:
    return (len(data) + 1).to_bytes(4) + letter + data


CONTINUE: Final = packet(b"c")
ACCEPT: Final = packet(b"a")


def negotiate(offer: bytes) -> Terms:
    """Asks for one round trip a message, where the mail server can do that."""
    if len(offer) < 12:
        raise ProtocolError("its offer is cut short")
    version, actions, steps = struct.unpack_from(">III", offer)
    if version < 2 or actions & _MAY_EDIT_HEADERS != _MAY_EDIT_HEADERS:
        raise ProtocolError("it does not let a milter add and change headers")
    actions &= _MAY_EDIT_HEADERS | _MAY_CHOOSE_MACROS
    steps &= sum(_NOT_SENT.values()) | sum(_NOT_ANSWERED.values())
    data = struct.pack(">III", min(version, 6), actions, steps)
    if actions & _MAY_CHOOSE_MACROS:
        for stage, names in _MACROS_BY_STAGE.items():
            data += stage.to_bytes(4) + names.encode() + b"\0"
    answered = [command for command, flag in _NOT_ANSWERED.items() if not steps & flag]
    return Terms(packet(NEGOTIATE, data), frozenset([*answered, *_NOT_SENT]))


def first_text(data: bytes) -> str:
    return data[:_MAX_TEXT_BYTES].partition(b"\0")[0].decode(errors="replace")


def read_macros(data: bytes) -> dict[str, str]:
    """Those that we use, by their names without braces."""
    words = data[1:].split(b"\0", 200)
    names = (first_text(name).strip("{}") for name in words[::2])
    pairs = zip(names, words[1::2], strict=False)
    return {name: first_text(value) for name, value in pairs if name in _MACRO_NAMES}


def read_connect(data: bytes) -> tuple[str, str]:
    """The client's host name, and its IP address if it has one."""
    name, _, rest = data.partition(b"\0")
    address = first_text(rest[3:]) if rest.startswith((b"4", b"6")) else ""
    return first_text(name), address.removeprefix("IPv6:")


def read_address(data: bytes) -> str:
    """From the data of MAIL or RCPT."""
    return first_text(data).strip().removeprefix("<").removesuffix(">")


def read_header(data: bytes) -> tuple[bytes, bytes]:
    name, _, value = data.partition(b"\0")
    return name.strip(), value.removesuffix(b"\0")


def insert_header(name: str, value: str) -> bytes:
    """It goes above all the other headers."""
    return packet(b"i", bytes(4) + f"{name}\0{value}\0".encode())


def change_header(name: bytes, number: int, value: bytes) -> bytes:
    """`number` counts from 1 among the headers of that name. An empty value deletes it."""
    return packet(b"m", number.to_bytes(4) + name + b"\0" + value + b"\0")


def refusal(reply: str) -> bytes:
    return packet(b"y", reply.encode() + b"\0")
