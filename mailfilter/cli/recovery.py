"""The `rebuild`, `backup` and `restore` commands."""

import shlex
from pathlib import Path

import click

from mailfilter.cli import common


@click.command()
@common.user_option
@common.config_option
def rebuild() -> None:
    """Build the models afresh from the lessons held. Safe while the daemon runs.

    \b
    Example:
      mailfilter rebuild
    """
    with common.open_filter(needs_user=True) as filter_:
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

    The store that was there is set aside in the state folder, with its excerpts of mail.

    \b
    Example:
      mailfilter restore mailfilter-2027-01-31.db
    """
    if common.named_user():
        raise click.UsageError("restore replaces every user's lessons, so it takes no --user.")
    with common.open_filter() as filter_:
        aside = filter_.maintenance.restore(file)
    common.show(f"Restored {file}.")
    if aside:
        # Its write-ahead log goes with it.
        files = sorted(str(path) for path in aside.parent.glob(f"{aside.name}*"))
        common.show(
            f"The store that was there has been set aside as {aside}",
            "It still holds excerpts of mail, and nothing ever expires or erases them there.",
            f"Once you no longer need it: rm {shlex.join(files)}",
        )
