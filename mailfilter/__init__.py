"""A spam filter for IMAP accounts and mail servers. docs/api.md describes this package's API."""

from typing import TYPE_CHECKING

from mailfilter.errors import MailfilterError

if TYPE_CHECKING:
    from mailfilter.filter import Filter, Judgement

__version__ = "0.2.0"
__all__ = ["Filter", "Judgement", "MailfilterError", "__version__"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that the command can set NumPy up before it loads.
    if name in ("Filter", "Judgement"):
        import mailfilter.filter

        return getattr(mailfilter.filter, name)
    raise AttributeError(f"module 'mailfilter' has no attribute {name!r}")
