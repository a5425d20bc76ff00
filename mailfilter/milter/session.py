"""One connection from the mail server: its commands in, replies and whole messages out. Pure."""

from mailfilter.milter import protocol
from mailfilter.milter.mail import Client, Mail
from mailfilter.milter.protocol import ProtocolError, Terms


class Session:
    def __init__(self) -> None:
        self._terms: Terms | None = None
        self._macros: dict[str, str] = {}
        self._client = Client()
        self._mail: Mail | None = None

    @property
    def has_begun(self) -> bool:
        return self._terms is not None

    @property
    def received(self) -> int:
        """How many bytes are kept of the message that is coming."""
        return self._mail.size if self._mail else 0

    def hear(self, command: bytes, data: bytes) -> bytes | Mail:
        """The reply, which is often empty, or else a whole message that awaits its verdict."""
        if command == protocol.NEGOTIATE:
            self._terms = protocol.negotiate(data)
            return self._terms.reply
        if self._terms is None:
            raise ProtocolError("it does not speak the milter protocol")
        match command:
            case protocol.HEADER:
                self._current().add_header(*protocol.read_header(data))
            case protocol.MACROS:
                self._macros |= protocol.read_macros(data)
            case protocol.BODY:
                self._current().add_body(data)
            case protocol.CONNECT:
                self._client = Client(*protocol.read_connect(data), self._take_macros())
            case protocol.HELO:
                self._client = self._client._replace(helo=protocol.first_text(data))
            case protocol.MAIL:
                self._mail = Mail(self._client, protocol.read_address(data), self._take_macros())
            case protocol.RCPT:
                self._current().add_recipient(protocol.read_address(data), self._take_macros())
            case protocol.END_OF_MESSAGE:
                mail, self._mail, self._macros = self._current(), None, {}
                mail.add_body(data)
                return mail
            case protocol.ABORT:
                self._mail, self._macros = None, {}
            case protocol.NEW_CLIENT:
                self._mail, self._macros, self._client = None, {}, Client()
            case _ if command not in self._terms.answered:
                raise ProtocolError(f"it sent the unknown command {command!r}")
        return protocol.CONTINUE if command in self._terms.answered else b""

    def _current(self) -> Mail:
        self._mail = self._mail or Mail(self._client, "", {})
        return self._mail

    def _take_macros(self) -> dict[str, str]:
        macros, self._macros = self._macros, {}
        return macros
