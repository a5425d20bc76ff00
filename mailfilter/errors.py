"""Failures that a user can act on. Each message names the cause and, where known, the fix."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_NUMBERS: Final = re.compile(r"[\d.]+")


class MailfilterError(Exception):
    """Shown as one line, without a traceback."""


class ConfigError(MailfilterError):
    """The settings are wrong, or something that they name is."""


class StoreError(MailfilterError):
    """The store cannot be read or written. What it held is unchanged."""


class InputError(MailfilterError):
    """A file given as mail cannot be read as mail."""


class LabelError(InputError, ValueError):
    """A label cannot be taught."""


class ServerError(MailfilterError):
    """A mail server cannot be reached or cannot do what was asked."""


@contextmanager
def logging_failure(consequence: str) -> Iterator[None]:
    """For work whose failure must not stop the caller. Only a bug is logged with its traceback."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 - it is logged
        _log(consequence, error)


class LoggedOnce:
    """As `logging_failure`, for a loop: the same failure is not logged again and again."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence
        self.cause = ""
        """Why the last round failed. Empty if it did not."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Exception) and not is_same_cause(repr(error), self.cause):
            _log(self._consequence, error)
        self.cause = repr(error) if error else ""
        return isinstance(error, Exception)


def is_same_cause(one: str, other: str) -> bool:
    """Servers' replies differ by their timings and suggested waits."""
    return _NUMBERS.sub("", one) == _NUMBERS.sub("", other)


def _log(consequence: str, error: Exception) -> None:
    trace = None if isinstance(error, MailfilterError) else error
    logging.getLogger("mailfilter").error("%s: %s", consequence, error, exc_info=trace)
