"""Return mail that the daemon moved or tagged. It works beside the daemon or without it."""

from contextlib import closing
from typing import NamedTuple

from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.filter import Filter, Selection, Source
from mailfilter.imap.apply import Applier
from mailfilter.imap.plan import changes, intents
from mailfilter.imap.session import Session
from mailfilter.tracking import INBOX, Intent, Tracked


class Undone(NamedTuple):
    returned: int
    unconfirmed: int
    """Moves whose end the daemon has not seen yet, so their mail cannot be found."""


def undo(filter_: Filter, account: Account, since: float, *, dry_run: bool = False) -> Undone:
    """It teaches nothing: the user takes the moves back, without saying what each message is."""
    store = filter_.account_store(account)
    applier = Applier(store, account)
    moved = store.mailbox.moved_since(since) if store.mailbox.is_known() else []
    folders, unconfirmed = store.mailbox.folders(), store.mailbox.unconfirmed_moves()
    if not moved:
        return Undone(0, unconfirmed)

    with closing(Session(account)) as session:

        def open_folder(name: str) -> Session:
            if session.select(name, writable=True) != folders[name].validity:
                raise ServerError(f"{name} has been renumbered: run the daemon, then undo again")
            return session

        places = {message.folder for message in moved} & folders.keys()
        marks = {
            name: open_folder(name).marks(
                [c.uid for m in moved for c in m.copies if c.folder == name]
            )
            for name in places
        }
        with store.unit_of_work():
            current = store.mailbox.moved_since(since)
            returning = [
                back for m in current if (back := _returning(changes.without_gone(m, marks)))
            ]
            if dry_run:
                return Undone(len(returning), unconfirmed)
            store.mailbox.save(returning)
        returned = applier.carry_out(returning, open_folder)
    if applier.trouble:
        raise ServerError(f"{applier.trouble}; the daemon will keep trying")

    # What was learned only from its staying where we put it no longer holds.
    ids = store.message_ids([message.identity for message in returning]).values()
    inferred = Selection(other_than_label="ham", sources=[Source.KEPT], messages=ids)
    filter_.forget_lessons(inferred, account.user)
    return Undone(returned, unconfirmed)


def _returning(message: Tracked) -> Tracked | None:
    for copy in message.copies:
        if copy.folder == message.folder:
            intent = (Intent.UNTAG, "") if copy.folder == INBOX else (Intent.MOVE, INBOX)
            return intents.with_intent(message, copy.folder, copy.uid, *intent)._replace(moved=0)
    return None
