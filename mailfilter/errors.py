"""Failures that a user can act on. Each message names the cause and, where known, the fix."""


class MailfilterError(Exception):
    """Shown as one line, without a traceback."""


class ConfigError(MailfilterError):
    """The settings are wrong, or something that they name is."""


class StoreError(MailfilterError):
    """The store cannot be read or written. What it held is unchanged."""


class InputError(MailfilterError):
    """A file given as mail cannot be read as mail."""


class ServerError(MailfilterError):
    """A mail server cannot be reached or cannot do what was asked."""
