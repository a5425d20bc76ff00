"""Failures that a user can act on. Each message names the cause and, where known, the fix."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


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
    except Exception as error:
        is_bug = not isinstance(error, MailfilterError)
        logging.getLogger("mailfilter").error("%s: %s", consequence, error, exc_info=is_bug)
