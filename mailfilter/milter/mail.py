"""What a milter hears of a message, and that message as the mailbox will hold it. Pure."""

import ipaddress
import re
from collections import Counter
from collections.abc import Mapping
from typing import Final, NamedTuple

from mailfilter.message.framing import READ_LIMIT
from mailfilter.message.stamp import VERDICT_NAMES
from mailfilter.message.trace import BY_MILTER

MAX_RECIPIENTS: Final = 1000

_ODD_IN_HOST: Final = re.compile(r"[^\w.:\[\]-]", re.A)
_DKIM_RESULT: Final = re.compile(rb";\s*dkim\s*=", re.I)
_TAG: Final = re.compile(rb"[ \t\r\n]*+([A-Za-z]\w*+)[ \t\r\n]*+=([ -~\t\r\n]*+)")
_REQUIRED_TAGS: Final = (b"v", b"a", b"b", b"bh", b"d", b"h", b"s")
_TIME: Final = re.compile(rb"\d{1,12}")
_OUTWARD_TRANSPORTS: Final = ("smtp", "esmtp")


class Client(NamedTuple):
    """Who is giving mail to the mail server."""

    name: str = ""
    address: str = ""
    macros: Mapping[str, str] = {}
    helo: str = ""

    @property
    def submits(self) -> bool:
        """It is on a port for the server's own users, or is the sendmail command."""
        is_command = self.macros.get("client_port") == "0" and self.address in ("127.0.0.1", "::1")
        return is_command or self.macros.get("daemon_name") == "ORIGINATING"

    def received_line(self) -> str:
        helo, name, address, server = (
            _ODD_IN_HOST.sub("?", word) or "unknown"
            for word in (self.helo, self.name, self.address, self.macros.get("j", ""))
        )
        return f"Received: from {helo} ({name} [{address}])\n\tby {server} {BY_MILTER}\n"


class Mail:
    """Only the start is kept, since no more is judged and the mail server has the whole."""

    def __init__(self, client: Client, sender: str, macros: Mapping[str, str]) -> None:
        self._client, self._sender = client, " ".join(sender.split())
        self._start = bytearray()
        self._has_body = self._is_signed = self._has_broken_signature = False
        self._results_end = self._dkim_results_end = 0
        self.is_outgoing = client.submits or bool(macros.get("auth_authen"))
        self.recipients: list[str] = []
        """Up to one more than MAX_RECIPIENTS."""
        self.forged: Counter[bytes] = Counter()
        """How many of each verdict header it came with."""
        self.subject: bytes | None = None

    @property
    def size(self) -> int:
        return len(self._start)

    def add_recipient(self, address: str, macros: Mapping[str, str]) -> None:
        # A program on the server or its network needs no login to send mail out.
        if macros.get("rcpt_mailer") in _OUTWARD_TRANSPORTS and _is_local(self._client.address):
            next_hop = macros.get("rcpt_host", "").removeprefix("[").partition("]")[0]
            self.is_outgoing |= not _is_local(next_hop)
        if len(self.recipients) <= MAX_RECIPIENTS:
            self.recipients.append(address)

    def add_header(self, name: bytes, value: bytes) -> None:
        key, is_leading = name.lower(), len(self._start) == self._results_end
        if key in VERDICT_NAMES:
            self.forged[key] += 1
        elif key == b"subject" and self.subject is None:
            self.subject = value
        elif key == b"dkim-signature":
            self._is_signed = True
            self._has_broken_signature |= not _is_well_formed(value)
        self._keep(b"%s: %s\n" % (name, value))
        if is_leading and key == b"authentication-results":
            self._results_end = len(self._start)
            if not self._dkim_results_end and _DKIM_RESULT.search(value):
                self._dkim_results_end = self._results_end

    def add_body(self, chunk: bytes) -> None:
        self._keep(chunk if self._has_body else b"\n" + chunk)
        self._has_body = True

    def as_delivered(self) -> bytes:
        """With the two headers that a milter is not shown, but that lessons from a mailbox have.

        The server's Received line divides its own results from those that a sender wrote. OpenDKIM
        reports on all mail whose signatures it can read, and later milters write above it, so the
        line belongs below that report. On other mail, the topmost result may be the sender's.
        """
        is_reported_on = self._is_signed and not self._has_broken_signature
        border = self._dkim_results_end if is_reported_on else 0
        return b"".join(
            (
                f"Return-Path: <{self._sender}>\n".encode(),
                self._start[:border],
                self._client.received_line().encode(),
                self._start[border:],
            )
        )

    def _keep(self, data: bytes) -> None:
        self._start += data[: READ_LIMIT - len(self._start)]


def _is_well_formed(signature: bytes) -> bool:
    """By RFC 6376, 3.2 and 3.5. Whether it verifies is another matter."""
    tags = {}
    for text in signature.rstrip(b" \t\r\n").removesuffix(b";").split(b";"):
        if not (tag := _TAG.fullmatch(text)) or tag[1] in tags:
            return False
        tags[tag[1]] = tag[2].strip()
    times = (tags[name] for name in (b"t", b"x") if name in tags)
    return all(map(tags.get, _REQUIRED_TAGS)) and all(map(_TIME.fullmatch, times))


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost"
