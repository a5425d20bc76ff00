"""Connect to an IMAP server and log in.

Contract: a failure is LoginRefused, ServerBusy or another ServerError, and never holds the secret.
"""

import socket
import ssl
from contextlib import suppress
from typing import Any, Final

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from mailfilter import __version__
from mailfilter.config.credentials import tls_context
from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.imap import imapclient_adapter
from mailfilter.imap.refusals import (
    LoginRefused,
    ServerBusy,
    blames_credentials,
    ignoring_refusal,
    is_busy,
)
from mailfilter.text import printable

_NO_SUCH_USER: Final = (
    " (Dovecot fails like this for an unknown user. If logins have no domain, set strip_domain"
    " and domains in [server])"
)


class Unreachable(ServerError):
    """The failure came before the login, so it says nothing of the user."""


def logged_in(account: Account, secret: str, timeout: float) -> Any:
    """Returns an IMAPClient, a class that has no type annotations."""
    try:
        client = _connect(account, timeout)
    except (OSError, IMAPClientError) as error:
        raise _cannot_connect(account, error) from None
    try:
        _log_in(client, account, secret)
        _introduce(client)
    except BaseException:
        with suppress(OSError, ValueError):
            client.shutdown()
        raise
    return client


def _connect(account: Account, timeout: float) -> Any:
    context = None if account.security == "none" else tls_context(account.ca_file)
    client = IMAPClient(
        account.host,
        account.port,
        ssl=account.security == "tls",
        ssl_context=context,
        timeout=timeout,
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
    offers = client.has_capability
    try:
        if account.master_user:
            # RFC 4616's way to act for another user, which needs no separator set on the server.
            client.plain_login(account.master_user, secret, account.username)
        elif not account.oauth2_token_command:
            plain = not (account.username + secret).isascii() or offers("LOGINDISABLED")
            (client.plain_login if plain else client.login)(account.username, secret)
        elif offers("AUTH=OAUTHBEARER") and not offers("AUTH=XOAUTH2"):
            client.oauthbearer_login(account.username, secret)
        else:
            client.oauth2_login(account.username, secret)
    except LoginError as error:
        said = str(error).replace(secret, "***").removeprefix("b'").removesuffix("'")
        reply = printable(said)[:200]
        has_hung_up = isinstance(error.__context__, IMAPClientAbortError)
        if has_hung_up or not blames_credentials(error):
            may_be_unknown = account.master_user and (has_hung_up or "Internal error" in reply)
            hint = _NO_SUCH_USER if may_be_unknown else ""
            raise (ServerBusy if is_busy(error) else ServerError)(
                f"{account.host} could not log {account.username} in just now: {reply}{hint}"
            ) from None
        raise LoginRefused(
            f"{account.host} refused the login of {_advice(account)}", reply
        ) from None


def _advice(account: Account) -> str:
    if account.master_user:
        return (
            f"{account.master_user} for {account.username}: check master_user and its password,"
            " and that the user exists"
        )
    advice = f"{account.username}: check the username and"
    if account.oauth2_token_command:
        return f"{advice} token"
    return f"{advice} password (many providers need an app password)"


def _introduce(client: Any) -> None:
    """NetEase opens no folder for a client that has not said what it is (RFC 2971)."""
    with ignoring_refusal():
        if client.has_capability("ID"):
            client.id_({"name": "mailfilter", "version": __version__})


def _cannot_connect(account: Account, error: Exception) -> ServerError:
    if isinstance(error, IMAPClientError) and is_busy(error):
        return ServerBusy(f"{account.host} takes no connection just now: {printable(str(error))}")
    return Unreachable(_why_unreachable(account, error))


def _why_unreachable(account: Account, error: Exception) -> str:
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
