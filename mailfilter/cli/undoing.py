"""The `undo` command."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

import click

from mailfilter.cli import common, references
from mailfilter.cli.references import Named
from mailfilter.config.settings import Account
from mailfilter.daemon.lock_and_status import running_daemon
from mailfilter.errors import ConfigError, InputError
from mailfilter.filter import Filter
from mailfilter.filter.corrections import Change, Span
from mailfilter.imap import undo as moves
from mailfilter.imap.watcher import ACCOUNT_FAILURES, cause_of
from mailfilter.units import DAY

# A running daemon confirms a move within a second or so of making it.
CONFIRM_SECONDS: Final = 3.0
MOST_ACCOUNTS_NAMED: Final = 10


@click.command()
@click.argument("messages", metavar="[ENTRY|MESSAGE-ID]...", nargs=-1)
@references.entry_option
@click.option("--since", type=common.Time(), help="Such as 2h, today or '2027-01-31 14:00'.")
@click.option("--until", type=common.Time(), help="With --since: only what came before this time.")
@click.option("--lessons", is_flag=True, help="Take back what was learned, too.")
@click.option("--account", "name", metavar="NAME", help="Only this account's moves.")
@click.option("--dry-run", is_flag=True, help="Only show what would be taken back.")
@common.user_option
@common.config_option
def undo(
    messages: tuple[str, ...],
    entries: tuple[int, ...],
    since: float | None,
    until: float | None,
    lessons: bool,
    name: str | None,
    dry_run: bool,
) -> None:
    """Take back the daemon's moves and tags, for some messages or since some time.

    That mail is not moved again, and nothing is learned from its return. With --lessons, each
    message also gets back the lesson that it had before, and what you moved to Junk returns to the
    inbox. It reaches back 30 days.

    \b
    Examples:
      mailfilter undo 412
      mailfilter undo --since 1h --lessons --dry-run
    """
    if bool(messages or entries) == (since is not None) or (until is not None and since is None):
        raise click.UsageError("Give either messages (ENTRY, MESSAGE-ID) or --since.")
    until = math.inf if until is None else until
    if since is not None and since >= min(until, time.time()):
        raise click.UsageError("--since must be in the past, and before --until.")
    with common.open_filter(needs_user=True) as filter_:
        named = references.resolve(filter_, [*messages, *entries])
        if len(users := {one.mail.user for one in named}) > 1:
            raise InputError("those entries are of different users: undo each user's on their own")
        if lessons and not named:
            users = {_sole_user(filter_, name)}
        accounts = references.accounts(filter_, name, users)
        reach = filter_.clock() - moves.REACH_SECONDS
        if since is None:
            spans = _lessons_of(filter_, named, reach, every=lessons)
        else:
            spans = [Span(user, max(since, reach), until) for user in users]
        if not (accounts or spans or lessons):
            raise ConfigError(
                "there is no such account in the settings, and so no move to undo. To take back"
                " lessons, add --lessons"
            )
        if since is not None and since < reach - DAY:
            common.note(f"undo reaches back only to {common.local_time(reach)}")
        # Lessons go first, or a running daemon would go on junking by them.
        junked = _take_back(filter_, spans, dry_run=dry_run) if spans or lessons else set()
        is_running = running_daemon(filter_.settings.state_folder) is not None
        undo_moves = partial(
            moves.undo,
            filter_,
            since=since or 0,
            until=until,
            only={one.mail.identity for one in named} if named else None,
            junked=junked,
            dry_run=dry_run,
            patience=CONFIRM_SECONDS * is_running,
        )
        succeeded = _return_mail(accounts, undo_moves, dry_run=dry_run)
        if since is not None and spans:
            _mention_blocks(filter_, spans[0])
    if not succeeded:
        raise SystemExit(1)


def _sole_user(filter_: Filter, name: str | None) -> str:
    """One user's bad hour must not cost the others their lessons."""
    if user := references.accounts(filter_, name)[0].user if name else common.named_user():
        return user
    if len(users := filter_.users.names()) > 1:
        raise InputError(f"say whose lessons to take back with --user: {references.some(users)}")
    return references.whose(filter_)


def _lessons_of(
    filter_: Filter, named: Sequence[Named], reach: float, *, every: bool
) -> list[Span]:
    """To undo an entry that is a lesson is to take it back, whatever the options."""
    exact = {one: Span.of(one.entry) for one in named if one.entry and one.entry.event == "lesson"}
    others = [one.mail.message for one in named if every and one not in exact]
    spans = [*exact.values(), *(filter_.corrections.latest_lessons(others) if others else ())]
    if old := [span for span in spans if span.since < reach]:
        raise InputError(
            f"the lesson of {common.local_time(old[0].since)} is too old to undo: use `forget`"
            " or `train`"
        )
    return sorted(spans, key=lambda span: -span.since)


def _take_back(filter_: Filter, spans: Sequence[Span], *, dry_run: bool) -> set[str]:
    """Returns the mail whose move to Junk no longer stands."""
    changes: list[Change] = []
    junked = set[str]()
    for span in spans:
        taken = filter_.corrections.take_back(span, dry_run=dry_run)
        changes += taken.changes
        junked |= taken.junked
    if dry_run:
        mentions = filter_.records.mentions(change.lesson.message for change in changes)
        for lesson, restored in changes:
            change = f"{lesson.label} ({lesson.source}) to {restored.label if restored else 'none'}"
            common.show(f"  {change:<22} {references.about(mentions[lesson.message])}")
    whose = f" of {spans[0].user}" if spans else ""
    count = common.counted(len(changes), "lesson") + whose
    earlier = f"{sum(bool(change.restored) for change in changes):,} that they had replaced"
    common.show(
        f"Would take back {count}, and restore {earlier}."
        if dry_run
        else f"Took back {count}, and restored {earlier}."
    )
    return junked


def _return_mail(
    accounts: Sequence[Account], undo_moves: Callable[[Account], moves.Undone], *, dry_run: bool
) -> bool:
    """False if any account failed."""
    succeeded, are_many = True, len(accounts) > MOST_ACCOUNTS_NAMED
    for account in accounts:
        try:
            undone = undo_moves(account)
        except ACCOUNT_FAILURES as error:
            common.note(f"{account.name}: {cause_of(error, account.host)}")
            succeeded = False
            continue
        if undone.returned or not are_many:
            verb = "would return" if dry_run else "returned"
            common.show(f"{account.name}: {verb} {common.counted(undone.returned, 'message')}.")
        if undone.unconfirmed:
            count = common.counted(undone.unconfirmed, "move")
            common.note(
                f"{account.name}: the daemon has yet to confirm {count}; undo again once it has"
            )
    if are_many:
        common.show(f"Of the {len(accounts):,} accounts, those not named had nothing to undo.")
    return succeeded


def _mention_blocks(filter_: Filter, span: Span) -> None:
    """`undo` leaves the block list alone, but an entry there may be the cause of the trouble."""
    listed = filter_.lists.entries(span.user, "block")
    if made := [one.entry for one in listed if one.time and span.since <= one.time < span.until]:
        common.show(
            f"Blocked in that time, and still blocked: {references.some(made)}."
            " `mailfilter block --remove` ends that."
        )
