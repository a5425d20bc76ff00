"""The `classify` and `pipe` commands."""

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Final

import click

from mailfilter.cli import common
from mailfilter.text import printable

if TYPE_CHECKING:
    from mailfilter.filter import Batch, Filter

# Only history waits for the store, and the caller waits for us.
PIPE_LOCK_SECONDS: Final = 1.0


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=common.PATH)
@common.json_option
@common.user_option
@common.config_option
def classify(paths: tuple[str, ...], as_json: bool) -> None:
    """Print each message's verdict and spam probability. Teaches nothing.

    PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input. Once
    categories have been taught, the likeliest one is printed too.

    \b
    Example:
      mailfilter classify ~/Maildir/new
    """
    from mailfilter.filter import Task
    from mailfilter.filter.file_batches import use_batches
    from mailfilter.message.files import Accept

    user = common.user()
    with common.open_filter() as filter_:
        has_categories = filter_.has_lessons(user, Task.CATEGORY)
        if not (has_categories or filter_.has_lessons(user, Task.SPAM)):
            common.note(f"the model of {user} has no lessons yet: see `mailfilter train --help`")
        files = common.tagged_files(
            "", paths, Accept.ANY_TEXT if has_categories else Accept.MAIL_OR_TEXT
        )
        kind = filter_.settings.model.kind
        reading = common.Reading(files, kind, for_teaching=False)

        def lines(batch: "Batch", names: Sequence[str]) -> str:
            rows = _rows(filter_, batch, names, user, has_categories)
            return "".join([f"{json.dumps(row) if as_json else _line(row)}\n" for row in rows])

        portions = use_batches(files, kind, lines, partial(filter_.before_fork, user))
        for text, _, _ in reading.told(portions):
            sys.stdout.write(text)
    reading.finish()


def _rows(
    filter_: "Filter", batch: "Batch", names: Sequence[str], user: str, has_categories: bool
) -> list[dict[str, object]]:
    # Categories need the identities twice.
    batch = batch.identified() if has_categories else batch
    rows: list[dict[str, object]] = [
        {
            "path": name,
            "verdict": judged.verdict,
            "probability": judged.probability,
            "score": judged.score,
            "rule": judged.rule,
        }
        for name, judged in zip(names, filter_.judge_batch(batch, user), strict=True)
    ]
    choices = filter_.choose_categories(batch, user) if has_categories else ()
    for row, choice in zip(rows, choices, strict=False):
        row |= {"category": choice.category, "category_probability": choice.probability}
    return rows


def _line(row: Mapping[str, object]) -> str:
    category = f"\t{row['category']}" if "category" in row else ""
    return f"{printable(str(row['path']))}\t{row['verdict']}\t{row['probability']:.4f}{category}"


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@common.user_option
@common.config_option
def pipe() -> None:
    """Copy one message from standard input to output, with verdict headers.

    On any failure the message comes out unchanged, the cause goes to standard error, and the
    status is still 0.

    \b
    Example, for procmail:
      :0fw
      | mailfilter pipe
    """
    message = stamped = b""
    try:
        if extra := click.get_current_context().args:
            raise click.UsageError(f"pipe does not take {extra[0]}")
        settings = common.settings()
        message = stamped = sys.stdin.buffer.read(settings.limits.message_bytes + 1)
        if len(message) > settings.limits.message_bytes:
            raise click.UsageError("it is larger than limits.message_bytes")
        from mailfilter.filter import Filter
        from mailfilter.message.stamp import stamp

        with Filter(settings, lock_seconds=PIPE_LOCK_SECONDS) as filter_:
            common.check_user(filter_)
            if message and (judged := filter_.screen(message, [common.user()], "pipe")[0]):
                stamped = stamp(message, judged.headers())
    except Exception as error:  # noqa: BLE001 - whatever it is, the mail must come out
        common.note(f"passing the message on unchanged: {error}")
    sys.stdout.buffer.write(stamped)
    shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)
