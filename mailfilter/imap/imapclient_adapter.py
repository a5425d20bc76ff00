"""Every use of the private attributes of IMAPClient, and of the imaplib beneath it."""

import imaplib
import ssl
from collections.abc import Sequence
from typing import Any

from imapclient.exceptions import IMAPClientError
from imapclient.imap_utf7 import decode as decode_folder_name
from imapclient.response_parser import parse_response

# imaplib refuses a line over 1 MB, which a SEARCH of 150,000 messages exceeds.
imaplib._MAXLINE = 64 * 1024 * 1024  # type: ignore[attr-defined]


def stop_logging(client: Any) -> None:
    """At the level that IMAPClient sets, imaplib logs every line, secrets included."""
    client._imap.debug = 0


def untagged_responses(client: Any) -> dict[str, object]:
    """Where imaplib piles up what the server said unasked, until someone takes it."""
    responses: dict[str, object] = client._imap.untagged_responses
    return responses


def start_idle(client: Any) -> None:
    """IMAPClient's idle() raises when untagged data comes before the "+", as the RFC allows."""
    imap = client._imap
    tag = client._idle_tag = imap._command("IDLE")
    while imap._get_response() is not None:
        if imap.tagged_commands[tag]:
            raise IMAPClientError(f"the server refused IDLE: {imap.tagged_commands.pop(tag)}")


def has_unread_data(client: Any) -> bool:
    """Whether imaplib or TLS holds what the server sent. The socket would not show as readable."""
    imap, connection = client._imap, client.socket()
    if isinstance(connection, ssl.SSLSocket) and connection.pending():
        return True
    # From Python 3.14, imaplib keeps a buffer of its own.
    if hasattr(imap, "_readbuf"):
        return any(imap._readbuf)
    timeout = connection.gettimeout()
    connection.setblocking(False)
    try:
        return bool(imap.file.peek(1))
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return False
    finally:
        connection.settimeout(timeout)


def list_status(client: Any, items: Sequence[str]) -> dict[str, dict[bytes, int]]:
    """LIST with the STATUS of each folder (RFC 5819), which IMAPClient lacks."""
    imap = client._imap
    try:
        reply = imap._simple_command("LIST", '""', '"*"', f"RETURN (STATUS ({' '.join(items)}))")
    finally:
        imap.untagged_responses.pop("LIST", None)
        lines = imap.untagged_responses.pop("STATUS", [])
    client._checkok("list", *reply)
    parsed = parse_response(lines)
    return {
        str(name) if isinstance(name, int) else decode_folder_name(name): dict(
            zip(pairs[::2], pairs[1::2], strict=False)
        )
        for name, pairs in zip(parsed[::2], parsed[1::2], strict=False)
    }
