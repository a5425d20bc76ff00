"""The `train` and `forget` commands."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from mailfilter.cli import common
from mailfilter.errors import InputError
from mailfilter.filter import Batch, Filter, Lesson, Selection, Source
from mailfilter.filter.lesson import label_named
from mailfilter.filter.unlabelled import ONLY_CATEGORIES
from mailfilter.message.files import Accept


@click.command()
@click.option("--spam", multiple=True, metavar="PATH", type=common.PATH, help="Spam. Repeatable.")
@click.option(
    "--ham", multiple=True, metavar="PATH", type=common.PATH, help="Wanted mail. Repeatable."
)
@click.option(
    "--category",
    multiple=True,
    type=(str, common.PATH),
    metavar="NAME PATH",
    help="Mail or text of a category.",
)
@click.option(
    "--categories",
    type=click.Path(exists=True, file_okay=False),
    help="A folder with a subfolder per category.",
)
@click.option(
    "--unlabelled",
    multiple=True,
    metavar="PATH",
    type=common.PATH,
    help="Mail whose categories are to be guessed.",
)
@common.user_option
@common.config_option
def train(
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    category: tuple[tuple[str, str], ...],
    categories: str | None,
    unlabelled: tuple[str, ...],
) -> None:
    """Teach messages. A new label replaces an old one, and a repeat changes nothing.

    PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input. Within a
    --ham folder, Junk, Trash, Sent and Drafts are left out.

    \b
    Example:
      mailfilter train --spam ~/Maildir/.Junk --ham ~/Maildir
    """
    named = [*category, *(common.category_folders(categories) if categories else ())]
    if not (spam or ham or named or unlabelled):
        raise click.UsageError("Give --spam, --ham, --category, --categories or --unlabelled.")
    if both := set(spam) & set(ham):
        raise InputError(f"{both.pop()} is given as both spam and ham")
    if unlabelled and (spam or ham) and not named:
        raise InputError(ONLY_CATEGORIES)
    named = [(label_named(name), path) for name, path in named]
    files = common.tagged_files("spam", spam, Accept.MAIL)
    # A spam folder may lie inside the ham folder, under any name.
    taken = {os.path.abspath(file[0]) for _, file in files}
    wanted = common.tagged_files("ham", ham, Accept.WANTED_MAIL)
    files += [(label, file) for label, file in wanted if os.path.abspath(file[0]) not in taken]
    files += [
        item for name, path in named for item in common.tagged_files(name, [path], Accept.ANY_TEXT)
    ]

    with common.open_filter() as filter_:
        kind = filter_.settings.model.kind
        reading = common.Reading(files, kind, for_teaching=True)
        if files or not unlabelled:
            _teach(filter_, reading)
            reading.finish()
        if unlabelled:
            _guess(filter_, unlabelled)


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=common.PATH)
@click.option(
    "--entry",
    multiple=True,
    type=click.IntRange(1, 2**62),
    help="An entry of `history`. Repeatable.",
)
@click.option(
    "--source",
    type=click.Choice([source.value for source in Source]),
    help="Every lesson of this source.",
)
@click.option(
    "--since", type=common.Time(), help="Every lesson from this time on, such as 2h or 2027-01-31."
)
@click.option("--until", type=common.Time(), help="Every lesson before this time.")
@common.user_option
@common.config_option
def forget(
    paths: tuple[str, ...],
    entry: tuple[int, ...],
    source: str | None,
    since: float | None,
    until: float | None,
) -> None:
    """Remove lessons, and erase the excerpts of their messages from the store.

    --source, --since and --until can be combined, and then all must hold.

    \b
    Examples:
      mailfilter forget message.eml
      mailfilter forget --source kept --since 3d
    """
    wanted = Selection(sources=[Source(source)] if source else None, since=since, until=until)
    if bool(paths or entry) == (wanted != Selection()):
        raise click.UsageError(
            "Give either messages (PATH, --entry) or conditions (--source, --since, --until)."
        )
    with common.open_filter() as filter_:
        files = common.tagged_files("", paths, Accept.ANY_TEXT)
        reading = common.Reading(files, filter_.settings.model.kind, for_teaching=True)
        forgotten = sum(
            filter_.forget_lessons(Selection(messages=[one.message]), one.user)
            for one in list(map(filter_.records.entry, entry))
        )
        if wanted != Selection():
            forgotten += filter_.forget_lessons(wanted, common.user())
        if paths:
            digests = (digest for batch, _, _ in reading for digest in batch.digests)
            forgotten += filter_.forget_messages(digests, common.user())
    common.show(f"Forgot {common.counted(forgotten, 'lesson')}.")
    if paths:
        reading.finish()


def _teach(filter_: Filter, reading: common.Reading) -> None:
    read: Counter[str] = Counter()

    def lessons() -> Iterator[tuple[Batch, list[Lesson]]]:
        with common.progress("Teaching", reading.expected) as advance:
            for batch, _, labels in reading:
                read.update(labels)
                advance(len(labels))
                yield batch, [Lesson(label) for label in labels]

    new = filter_.teach_many(lessons(), common.user())
    if read:
        summary = ", ".join(f"{count:,} {label}" for label, count in sorted(read.items()))
        common.show(
            f"Read {summary}: {common.counted(new, 'new lesson')}, {read.total() - new:,} known"
            " already."
        )


def _guess(filter_: Filter, paths: Sequence[str]) -> None:
    files = common.tagged_files("", paths, Accept.ANY_TEXT)
    reading = common.Reading(files, filter_.settings.model.kind, for_teaching=True)
    digests = (digest for batch, _, _ in reading for digest in batch.digests)
    learned = filter_.guess(digests, common.user())
    summary = ", ".join(f"{count:,} {label}" for label, count in learned.items())
    common.show(
        f"Of {common.counted(reading.messages, 'unlabelled message')}, learned {summary}.",
        "To take that back: mailfilter forget --source unlabelled",
    )
    reading.finish()
