"""Every use of the private attributes of IMAPClient, and of the imaplib beneath it."""

import imaplib
from typing import Any

from imapclient.exceptions import IMAPClientError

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
