"""What a server means when it says no. Pure.

Few servers use the response codes of RFC 5530, so their words are read too. No wording proves that
a message or folder is beyond reach for good: only its failing while others succeed does.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from mailfilter.errors import ServerError

# A server that asks for more than this is asked again sooner.
LONGEST_BACKOFF: Final = 3600.0

# These replies may quote a folder's name, which must not be read as the server's own words.
_EXPLAINED: Final = re.compile(r"\[(NOPERM|NONEXISTENT|TRYCREATE|CANNOT|ALREADYEXISTS)\]", re.I)
_THROTTLED: Final = re.compile(
    r"\[THROTTLED\]|\[LIMIT\]|is throttled|backoff time|rate limit|bandwidth limit"
    r"|(too many|maximum number of) (\w+ ){0,2}(connections|sessions|requests|commands)"
    r"|connection limit",
    re.I,
)
_UNAVAILABLE: Final = re.compile(
    r"\[UNAVAILABLE\]|\[INUSE\]|(server|service|temporarily) unavailable|(server|system|is) busy"
    r"|try (again )?later|temporary (\w+ )?(error|failure|problem)|authenticated but not connected",
    re.I,
)
_BAD_CREDENTIALS: Final = re.compile(r"\[AUTHENTICATIONFAILED\]|password|credentials", re.I)
_BACKOFF: Final = re.compile(r"backoff time: (\d{1,12}) milliseconds", re.I)


class LoginRefused(ServerError):
    """Trying again soon could lock the account."""

    def __init__(self, advice: str, reply: str) -> None:
        super().__init__(f"{advice}. It said: {reply}")
        self.reply = reply


class ServerBusy(ServerError):
    """Nothing is wrong with the settings, and waiting will help."""


def is_throttling(error: Exception) -> bool:
    """The server wants less of us, whatever we ask for."""
    return bool(_THROTTLED.search(str(error))) and not _EXPLAINED.search(str(error))


def is_busy(error: Exception) -> bool:
    """The server says that it may do later what it will not do now."""
    unavailable = bool(_UNAVAILABLE.search(str(error))) and not _EXPLAINED.search(str(error))
    return isinstance(error, ServerBusy) or unavailable or is_throttling(error)


def is_hang_up(error: Exception) -> bool:
    return isinstance(error, IMAPClientAbortError | OSError)


def stops_everything(error: Exception) -> bool:
    """No other folder or message would fare better, so nothing may be skipped for it."""
    return is_hang_up(error) or is_throttling(error)


def is_refusal(error: Exception) -> bool:
    """The server turned down this one command, the connection is fine, and others may be sent."""
    return isinstance(error, IMAPClientError) and not is_hang_up(error) and not is_busy(error)


@contextmanager
def ignoring_refusal() -> Iterator[None]:
    """For a command that we can do without."""
    try:
        yield
    except IMAPClientError as error:
        if not is_refusal(error):
            raise


def blames_credentials(error: Exception) -> bool:
    """Whether a login failed for its password. Most servers say so with a bare NO."""
    return not is_busy(error) or bool(_BAD_CREDENTIALS.search(str(error)))


def suggested_wait(error: Exception) -> float:
    """In seconds, or 0 if the server names none."""
    found = _BACKOFF.search(str(error))
    return min(int(found[1]) / 1000, LONGEST_BACKOFF) if found else 0


def describe_failure(error: Exception, host: str) -> str:
    """One line for the user, from an IMAPClientError or an OSError."""
    if isinstance(error, TimeoutError):
        return f"{host} stopped answering"
    if isinstance(error, IMAPClientError) and is_busy(error):
        return f"{host} is busy, and asks us to wait: {error}"
    if is_hang_up(error):
        return f"the connection to {host} failed: {error}"
    return f"{host} refused a command: {error}"
