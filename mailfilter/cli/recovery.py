"""The `undo`, `rebuild`, `backup` and `restore` commands."""

from pathlib import Path

import click

from mailfilter.cli import common
from mailfilter.errors import ConfigError, MailfilterError


@click.command()
@click.option(
    "--since", required=True, type=common.Time(), help="Such as 2h, today or '2027-01-31 14:00'."
)
@click.option("--account", "name", metavar="NAME", help="Only this account.")
@click.option("--dry-run", is_flag=True, help="Only count what would be returned.")
@common.user_option
@common.config_option
def undo(since: float, name: str | None, dry_run: bool) -> None:
    """Return to the inbox what the daemon has moved, and untag what it has tagged.

    What it brought back from Junk returns there. That mail is not moved again. Nothing is learned
    from it: drag a message out of Junk to teach. It reaches back 30 days.

    \b
    Example:
      mailfilter undo --since 2h
    """
    from imapclient.exceptions import IMAPClientError

    from mailfilter.imap.undo import undo as undo_moves

    failed = False
    with common.open_filter() as filter_:
        accounts = [
            a
            for a in filter_.accounts()
            if name in (None, a.name) and common.named_user() in (None, a.user)
        ]
        if not accounts:
            raise ConfigError("the settings have no such account")
        for account in accounts:
            try:
                undone = undo_moves(filter_, account, since, dry_run=dry_run)
            except (MailfilterError, IMAPClientError, OSError) as error:
                common.note(f"{account.name}: {error}")
                failed = True
                continue
            verb = "would return" if dry_run else "returned"
            common.show(f"{account.name}: {verb} {common.counted(undone.returned, 'message')}.")
            if undone.unconfirmed:
                moves = common.counted(undone.unconfirmed, "move")
                common.note(
                    f"{account.name}: the daemon has yet to confirm {moves}; undo again once it has"
                )
    if failed:
        raise SystemExit(1)


@click.command()
@common.user_option
@common.config_option
def rebuild() -> None:
    """Build the models afresh from the lessons held. Safe while the daemon runs.

    \b
    Example:
      mailfilter rebuild
    """
    with common.open_filter() as filter_:
        models = list(filter_.maintenance.rebuild(common.named_user()))
    for user, task, lessons in models:
        common.show(f"Rebuilt the {task} model of {user} from {common.counted(lessons, 'lesson')}.")
    if not models:
        common.note("there are no lessons to build from")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@common.config_option
def backup(file: Path) -> None:
    """Copy every user's lessons and history to a new file. Safe while the daemon runs.

    The file holds excerpts of private mail.

    \b
    Example:
      mailfilter backup mailfilter-2027-01-31.db
    """
    with common.open_filter() as filter_:
        filter_.maintenance.back_up(file)
    common.show(f"Wrote {file}")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@common.config_option
def restore(file: Path) -> None:
    """Replace the store with a backup. Stop the daemon first.

    The store that was there is set aside, not deleted.

    \b
    Example:
      mailfilter restore mailfilter-2027-01-31.db
    """
    with common.open_filter() as filter_:
        aside = filter_.maintenance.restore(file)
    common.show(
        f"Restored {file}.", *([f"The store that was there is now {aside}"] if aside else [])
    )
