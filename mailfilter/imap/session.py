"""One IMAP connection, with only the commands that are safe on someone's only copy of their mail.

Contract: nothing here sets \\Seen, changes a message, or expunges a message that it did not just
copy. Failures are IMAPClientError (the server said no), or its subclass IMAPClientAbortError or
OSError (the connection is unusable).
"""

import socket
import ssl
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Final

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from mailfilter.config.credentials import read_secret, tls_context
from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.imap import imapclient_adapter
from mailfilter.imap.plan.roles import Listed
from mailfilter.message.framing import READ_LIMIT
from mailfilter.text import printable
from mailfilter.tracking import DELETED, ENDORSED, INBOX, SEEN

SILENCE_SECONDS: Final = 45.0
JUNK_KEYWORD: Final = "$Junk"

# `Junk`, `NonJunk` and `$NotJunk` are missing on purpose: mail clients set those by themselves.
_MARKS: Final = {
    b"\\seen": SEEN,
    b"\\answered": ENDORSED,
    b"\\flagged": ENDORSED,
    b"\\deleted": DELETED,
}
_TRY_LATER: Final = ("[UNAVAILABLE]", "[LIMIT]", "[INUSE]", "[THROTTLED]")


class LoginRefused(ServerError):
    """Trying again soon could lock the account."""


def is_refusal(error: Exception) -> bool:
    """The server turned down this one command for good, and the connection is fine."""
    lasting = not any(code in str(error) for code in _TRY_LATER)
    return (
        isinstance(error, IMAPClientError)
        and not isinstance(error, IMAPClientAbortError)
        and lasting
    )


class Session:
    def __init__(
        self, account: Account, secret: str | None = None, beat: Callable[[], None] = lambda: None
    ) -> None:
        """`beat` is called as work goes on, to show that the thread is not stuck."""
        self._beat = beat
        self._changed = False
        self.selected: str | None = None
        self._writable = False
        self._selection: dict[bytes, Any] = {}
        secret = secret or read_secret(account)
        try:
            self._client = _connect(account)
        except (OSError, IMAPClientError) as error:
            raise ServerError(_cannot_connect(account, error)) from None
        try:
            _log_in(self._client, account, secret)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Hang up. LOGOUT would wait on a server that may be silent."""
        with suppress(OSError, ValueError):
            self._client.shutdown()

    def fileno(self) -> int:
        return int(self._client.socket().fileno())

    def can(self, capability: str) -> bool:
        return bool(self._client.has_capability(capability))

    def list_folders(self) -> list[Listed]:
        """The user's own. Mail in shared folders is not theirs to learn from."""
        foreign = tuple(
            prefix for group in self._namespaces[1:] for prefix, _ in group or () if prefix
        )
        return [
            Listed(
                name,
                frozenset(flag.decode().lower() for flag in flags),
                (delimiter or b"").decode(),
            )
            for flags, delimiter, name in self._client.list_folders()
            if not name.startswith(foreign)
        ]

    def create(self, name: str) -> None:
        personal = self._namespaces[0]
        prefix, delimiter = personal[0] if personal else ("", "/")
        path = prefix + name.removeprefix(prefix).replace("/", delimiter or "/")
        self._client.create_folder(path)
        with suppress(IMAPClientError):
            self._client.subscribe_folder(path)

    def status(self, folder: str) -> dict[bytes, int]:
        """It differs whenever the folder's mail does, flags aside on servers without CONDSTORE."""
        self._beat()
        items = ["UIDVALIDITY", "UIDNEXT", "MESSAGES", "UNSEEN"] + ["HIGHESTMODSEQ"] * self.can(
            "CONDSTORE"
        )
        return dict(self._client.folder_status(folder, items))

    def select(self, folder: str, *, writable: bool = False) -> int:
        """Returns the folder's UIDVALIDITY."""
        if self.selected != folder or writable > self._writable:
            self._beat()
            self.selected = None
            self._selection = self._client.select_folder(folder, readonly=not writable)
            self.selected, self._writable = folder, writable
        return int(self._selection[b"UIDVALIDITY"])

    def release(self) -> None:
        """Leave the folder, since STATUS may be stale for a selected one. CLOSE would expunge."""
        if self.selected not in (None, INBOX):
            if self.can("UNSELECT"):
                self._client.unselect_folder()
                self.selected = None
            else:
                self.select(INBOX)
        self.take_changes()

    def stores_keywords(self) -> bool:
        permanent = [flag.lower() for flag in self._selection.get(b"PERMANENTFLAGS", [b"\\*"])]
        return b"\\*" in permanent or JUNK_KEYWORD.lower().encode() in permanent

    def search(self, criteria: str) -> list[int]:
        self._beat()
        return sorted(self._client.search(criteria.split()))

    def uids_from(self, first: int) -> list[int]:
        # Dovecot leaves out a message that it has not yet told us of. And n:* always
        # includes the last message, even when its UID is less than n.
        if self._untagged.pop("EXISTS", None) is None:
            self._client.noop()
            self._untagged.pop("EXISTS", None)
        return [uid for uid in self.search(f"UID {first}:*") if uid >= first]

    def marks(self, uids: Collection[int]) -> dict[int, int | None]:
        """None for a message that is gone. SEARCH is many times quicker to parse than FETCH."""
        if not uids:
            return {}
        # Mail that someone else expunged is still found until the server may tell us so.
        self._client.noop()
        span = (
            f"UID {','.join(map(str, uids))}"
            if len(uids) <= 200
            else f"UID {min(uids)}:{max(uids)}"
        )
        present = set(self.search(f"{span} UNDELETED"))
        seen = set(self.search(f"{span} SEEN")) if present else set()
        endorsed = set(self.search(f"{span} OR ANSWERED FLAGGED")) if present else set()
        return {
            uid: SEEN * (uid in seen) | ENDORSED * (uid in endorsed) if uid in present else None
            for uid in uids
        }

    def fetch(
        self, uids: Sequence[int], *, headers_only: bool = False
    ) -> dict[int, tuple[int, float, bytes | None]]:
        """By UID, the marks, INTERNALDATE and start of each message that still exists."""
        self._beat()
        self._note_changes()
        body = f"BODY.PEEK[{'HEADER' if headers_only else ''}]<0.{READ_LIMIT}>"
        return {
            uid: (
                sum(
                    {
                        _MARKS.get(flag.lower(), 0)
                        for flag in data.get(b"FLAGS", ())
                        if isinstance(flag, bytes)
                    }
                ),
                data[b"INTERNALDATE"].timestamp(),
                next((value for key, value in data.items() if key.startswith(b"BODY[")), None),
            )
            for uid, data in self._client.fetch(list(uids), ["FLAGS", "INTERNALDATE", body]).items()
            if data.get(b"INTERNALDATE")
        }

    def move(self, uids: Sequence[int], target: str) -> None:
        self._beat()
        if self.can("MOVE"):
            self._client.move(uids, target)
        else:
            self._client.copy(uids, target)
            try:
                self.remove(uids)
            except IMAPClientError as error:
                # Not a refusal of the move: half of it is done, and must be recognised as ours.
                raise IMAPClientAbortError(f"cannot remove copied mail: {error}") from None

    def remove(self, uids: Sequence[int]) -> None:
        """For originals whose copies exist. Without UIDPLUS they stay, flagged \\Deleted."""
        self._client.add_flags(uids, [b"\\Deleted"], silent=True)
        if self.can("UIDPLUS"):
            self._client.uid_expunge(uids)

    def tag(self, uids: Sequence[int], *, junk: bool) -> None:
        store = self._client.add_flags if junk else self._client.remove_flags
        store(uids, [JUNK_KEYWORD], silent=True)

    def start_idle(self) -> bool:
        """Returns whether to wait for `fileno()` to be readable, rather than end it at once."""
        imapclient_adapter.start_idle(self._client)
        return not self.has_news()

    def poll(self) -> None:
        """Let the server tell its news."""
        self._beat()
        self._client.noop()

    def has_news(self) -> bool:
        """The server tells of each change once, perhaps in passing, and IDLE does not repeat it."""
        self._note_changes()
        return self._changed or "EXISTS" in self._untagged

    def end_idle(self) -> None:
        self._client.idle_done()

    def take_changes(self) -> bool:
        """Whether the server has told of removed mail or changed flags since the last call."""
        self._note_changes()
        changed, self._changed = self._changed, False
        return changed

    @cached_property
    def _namespaces(self) -> Any:
        """Own, other users' and shared. Each is None or pairs of prefix and delimiter."""
        return self._client.namespace() if self.can("NAMESPACE") else [None]

    @property
    def _untagged(self) -> dict[str, object]:
        return imapclient_adapter.untagged_responses(self._client)

    def _note_changes(self) -> None:
        self._changed |= "EXPUNGE" in self._untagged or "FETCH" in self._untagged
        for name in self._untagged.keys() - {"BYE", "EXISTS", "CAPABILITY"}:
            del self._untagged[name]


def _connect(account: Account) -> Any:
    context = None if account.security == "none" else tls_context(account.ca_file)
    client = IMAPClient(
        account.host,
        account.port,
        ssl=account.security == "tls",
        ssl_context=context,
        timeout=SILENCE_SECONDS,
    )
    # IMAPClient sends a SEARCH in two writes, and the second would wait 40 ms for an ACK.
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.normalise_times = False
    imapclient_adapter.stop_logging(client)
    if account.security == "starttls":
        try:
            client.starttls(context)
        except BaseException:
            with suppress(OSError):
                client.shutdown()
            raise
    return client


def _log_in(client: Any, account: Account, secret: str) -> None:
    try:
        if not account.oauth2_token_command:
            plain = not (account.username + secret).isascii() or client.has_capability(
                "LOGINDISABLED"
            )
            (client.plain_login if plain else client.login)(account.username, secret)
        elif client.has_capability("AUTH=OAUTHBEARER") and not client.has_capability(
            "AUTH=XOAUTH2"
        ):
            client.oauthbearer_login(account.username, secret)
        else:
            client.oauth2_login(account.username, secret)
    except LoginError as error:
        reply = printable(str(error).replace(secret, "***").removeprefix("b'").removesuffix("'"))[
            :200
        ]
        if isinstance(error.__context__, IMAPClientAbortError) or not is_refusal(error):
            raise ServerError(
                f"{account.host} could not log {account.username} in just now: {reply}"
            ) from None
        what = (
            "token"
            if account.oauth2_token_command
            else "password (many providers need an app password)"
        )
        raise LoginRefused(
            f"{account.host} refused the login of {account.username}: check the username and"
            f" {what}. It said: {reply}"
        ) from None


def _cannot_connect(account: Account, error: Exception) -> str:
    server = f"{account.host} port {account.port}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"the certificate of {server} is not trusted ({error.verify_message}): check host, or"
            " for a private certificate set ca_file"
        )
    if isinstance(error, ssl.SSLError) and "WRONG_VERSION" in str(error):
        return f'{server} does not speak TLS at once: use port 993, or security = "starttls"'
    cause = getattr(error, "strerror", None) or error
    return f"cannot connect to {server} ({printable(str(cause))}): check host, port and security"
