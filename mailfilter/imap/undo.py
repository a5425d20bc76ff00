"""Return mail that the daemon moved or tagged. It works beside the daemon or without it."""

import math
import time
from collections.abc import Collection
from contextlib import closing
from typing import Final, NamedTuple

from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.filter import Filter, Selection, Source
from mailfilter.imap.apply import Applier
from mailfilter.imap.plan import changes, intents
from mailfilter.imap.session import Session
from mailfilter.message.folders import Role
from mailfilter.tracking import Tracked
from mailfilter.units import DAY

REACH_SECONDS: Final = 30 * DAY


class Undone(NamedTuple):
    returned: int
    unconfirmed: int
    """Moves whose end the daemon has not seen yet, so their mail cannot be found."""


def undo(
    filter_: Filter,
    account: Account,
    since: float,
    *,
    until: float = math.inf,
    only: Collection[str] | None = None,
    junked: Collection[str] = (),
    dry_run: bool = False,
    patience: float = 0,
) -> Undone:
    """It teaches nothing: the user takes the moves back, without saying what each message is.

    `only` has the identities of the messages to return. `junked` has more, which the user moved to
    Junk and no longer wants there. It waits up to `patience` seconds for a running daemon to
    confirm the moves that it is making.
    """
    store = filter_.account_store(account)
    applier = Applier(store, account)
    since = max(since, store.clock() - REACH_SECONDS)

    def standing() -> list[Tracked]:
        ours = (one for one in store.mailbox.moved_since(since) if one.moved < until)
        return [
            *(one for one in ours if only is None or one.identity in only),
            *filter(_was_junked_by_the_user, store.mailbox.load(junked).values()),
        ]

    is_known, deadline = store.mailbox.find(), time.monotonic() + patience
    while (unconfirmed := store.mailbox.unconfirmed_moves()) and time.monotonic() < deadline:
        time.sleep(0.05)
    moved, folders = standing() if is_known else [], store.mailbox.folders()
    if not moved:
        return Undone(0, unconfirmed)

    with closing(Session(account)) as session:

        def open_folder(name: str) -> Session:
            if session.select(name, writable=True) != folders[name].validity:
                raise ServerError(f"{name} has been renumbered: run the daemon, then undo again")
            return session

        junk_folders = [name for name, folder in folders.items() if folder.role is Role.JUNK]
        places = {message.folder for message in moved} & folders.keys()
        marks = {
            name: open_folder(name).marks(
                [c.uid for m in moved for c in m.copies if c.folder == name]
            )
            for name in places
        }
        with store.unit_of_work():
            returning = [
                back
                for message in standing()
                if (back := intents.undone(changes.without_gone(message, marks), junk_folders))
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


def _was_junked_by_the_user(message: Tracked) -> bool:
    return message.role is Role.JUNK and not (message.moved or message.filed_in or message.awaited)
