"""The `history` and `report` commands."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from mailfilter.cli import common, references
from mailfilter.filter import Entry, Search
from mailfilter.text import printable


@click.command()
@click.option(
    "--since", type=common.Time(), help="From this time on, such as 2h, today or 2027-01-31."
)
@click.option("--until", type=common.Time(), help="Before this time.")
@click.option("--sender", type=printable, metavar="TEXT", help="From addresses that contain this.")
@click.option(
    "--subject",
    type=printable,
    metavar="TEXT",
    help="Subjects that contain this, in any letter case.",
)
@click.option(
    "--verdict", type=click.Choice(["spam", "unsure", "ham"]), help="Only these verdicts."
)
@click.option(
    "--event", type=click.Choice(["verdict", "move", "lesson", "forget"]), help="Only these events."
)
@click.option("--last", type=click.IntRange(1, 2**62), metavar="N", help="Only the newest N.")
@common.json_option
@common.user_option
@common.config_option
def history(as_json: bool, **conditions: Any) -> None:
    """List what was judged, moved, learned and forgotten, oldest first.

    Without --user it shows every user's mail. The number at the start of a line is the entry, which
    `explain`, `train`, `forget` and `undo` take.

    \b
    Example:
      mailfilter history --since 2d --verdict unsure
    """
    with common.open_filter(needs_user=True) as filter_:
        entries = filter_.records.history(Search(common.named_user(), **conditions))
    users = sorted({entry.user for entry in entries})
    width = max(map(len, users)) if len(users) > 1 else 0
    if not as_json:
        whose = common.named_user() or references.some(users) or "any user"
        common.show(f"Mail of {whose}:" if entries else f"No such entries for {whose}.")
    line = _json_line if as_json else partial(_line, user_width=width)
    for start in range(0, len(entries), 1000):
        sys.stdout.write("".join(map(line, entries[start : start + 1000])))


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, allow_dash=True), help="The same as FILE."
)
@click.option(
    "--since", type=common.Time(), default="30d", show_default=True, help="Where the report starts."
)
@common.user_option
@common.config_option
def report(file: str | None, output: str | None, since: float) -> None:
    """Write one HTML page of verdicts, mistakes, and junked and unsure mail to look at.

    FILE is mailfilter-report.html by default, and - is standard output. The page loads nothing
    remote.

    \b
    Example:
      mailfilter report report.html --since 90d
    """
    from mailfilter.report import render

    with common.open_filter(needs_user=True) as filter_:
        user = references.whose(filter_)
        page = render(filter_, user, since)
    target = file or output or "mailfilter-report.html"
    if target == "-":
        sys.stdout.buffer.write(page.encode())
        return
    # It holds subjects and addresses.
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
        stream.write(page.encode())
    common.show(f"Wrote {Path(target).absolute()}", f"It shows the mail of {user}.")


def _json_line(entry: Entry) -> str:
    fields = entry._asdict() | {"time": common.iso_time(entry.time)}
    del fields["message"]
    return json.dumps(fields) + "\n"


def _line(entry: Entry, user_width: int) -> str:
    what = {
        "verdict": f"{entry.label} {entry.points or 0:.1f}",
        "move": f"to {entry.detail}",
    }.get(entry.event, f"{entry.label} ({entry.source})")
    rule = f" [{entry.detail}]" if entry.event == "verdict" and entry.detail else ""
    user = f"{entry.user:<{user_width}}  " if user_width else ""
    start = f"{entry.id:>6}  {common.local_time(entry.time)}  {user}{entry.event:<7} {what:<12}"
    return printable(f"{start} {references.about(entry)}{rule}") + "\n"
