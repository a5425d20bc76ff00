"""Run a rig's daemon through a server's failures."""

from contextlib import contextmanager

from imapclient.exceptions import IMAPClientError

from mailfilter.errors import ServerError
from mailfilter.imap.watcher import Watcher

FAILURES = (IMAPClientError, OSError, ServerError)


def persevere(rig, step=None, tries=12):
    """Sync, or take another step, connecting again after each failure as the watcher does."""
    for _ in range(tries - 1):
        try:
            return (step or rig.sync)()
        except FAILURES:
            rig.stop()
    return (step or rig.sync)()


@contextmanager
def watching(rig):
    """The real watcher's thread, in place of the rig's own steps."""
    rig.stop()
    watcher = Watcher(rig.filter, rig.account)
    watcher.start()
    try:
        yield watcher
    finally:
        watcher.stop()
        watcher.join(10)
