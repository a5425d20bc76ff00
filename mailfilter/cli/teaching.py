"""The `train` and `forget` commands."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import click

from mailfilter.cli import common, references
from mailfilter.cli.references import Named
from mailfilter.config.settings import DEFAULT_USER
from mailfilter.errors import InputError
from mailfilter.filter import Batch, Filter, Lesson, Selection, Source, Task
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
    --ham folder, Junk, Trash, Sent and Drafts are left out. An entry of `history` or a Message-ID
    will do for a PATH that has a label.

    \b
    Examples:
      mailfilter train --spam ~/Maildir/.Junk --ham ~/Maildir
      mailfilter train --ham 412 --spam '<20270131.1402@example.org>'
    """
    named = [*category, *(common.category_folders(categories) if categories else ())]
    if not (spam or ham or named or unlabelled):
        raise click.UsageError("Give --spam, --ham, --category, --categories or --unlabelled.")
    if both := set(spam) & set(ham):
        raise InputError(f"{both.pop()} is given as both spam and ham")
    if unlabelled and (spam or ham) and not named:
        raise InputError(ONLY_CATEGORIES)
    given = [*(("spam", one) for one in spam), *(("ham", one) for one in ham), *named]
    cited = set(references.split(text for _, text in given)[1])
    named = [(label_named(name), path) for name, path in named if path not in cited]
    spam, ham = (tuple(path for path in paths if path not in cited) for paths in (spam, ham))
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
        # Without these, a new store is made while the first files are being read.
        if citations := [(label_named(name), one) for name, one in given if one in cited]:
            _teach_cited(filter_, citations)
        if files or not (unlabelled or cited):
            _teach(filter_, reading)
            reading.finish()
        if unlabelled:
            _guess(filter_, unlabelled)


@click.command()
@click.argument("messages", metavar="[MESSAGE]...", nargs=-1, type=common.PATH)
@references.entry_option
@click.option(
    "--source",
    type=click.Choice([source.value for source in Source]),
    help="Every lesson of this source.",
)
@click.option(
    "--since", type=common.Time(), help="Every lesson from this time on, such as 2h or 2027-01-31."
)
@click.option("--until", type=common.Time(), help="Every lesson before this time.")
@click.option("--dry-run", is_flag=True, help="Only list the lessons that would go.")
@common.user_option
@common.config_option
def forget(
    messages: tuple[str, ...],
    entries: tuple[int, ...],
    source: str | None,
    since: float | None,
    until: float | None,
    dry_run: bool,
) -> None:
    """Remove lessons, and erase the excerpts of their messages from the store.

    MESSAGE is a PATH as for `train`, an entry of `history`, or a Message-ID. --source, --since and
    --until can be combined, and then all must hold.

    \b
    Examples:
      mailfilter forget message.eml 412
      mailfilter forget --source kept --since 3d --dry-run
    """
    wanted = Selection(sources=[Source(source)] if source else None, since=since, until=until)
    if bool(messages or entries) == (wanted != Selection()):
        raise click.UsageError(
            "Give either messages (MESSAGE, --entry) or conditions (--source, --since, --until)."
        )
    paths, cited = references.split(messages)
    with common.open_filter(needs_user=True) as filter_:
        by_user = defaultdict[str, list[int]](list)
        for one in references.resolve(filter_, [*cited, *entries]):
            by_user[one.mail.user].append(one.mail.message)
        files = common.tagged_files("", paths, Accept.ANY_TEXT)
        reading = common.Reading(files, filter_.settings.model.kind, for_teaching=True)
        if paths:
            digests = (digest for batch, _, _ in reading for digest in batch.digests)
            by_user[common.user()] += filter_.corrections.find(digests, common.user())
        selections = {user: Selection(messages=numbers) for user, numbers in by_user.items()}
        untaught = sum(_count_untaught(filter_, one, user) for user, one in selections.items())
        count = sum(
            _list_lessons(filter_, one, user) if dry_run else filter_.forget_lessons(one, user)
            for user, one in (selections or {common.user(): wanted}).items()
        )
    common.show(f"{'Would forget' if dry_run else 'Forgot'} {common.counted(count, 'lesson')}.")
    if untaught:
        erased = f"the stored text of {common.counted(untaught, 'message')} with no lesson"
        common.show(f"{'Would erase' if dry_run else 'Erased'} {erased}.")
    if paths:
        reading.finish()


def _count_untaught(filter_: Filter, named: Selection, user: str) -> int:
    """The messages that have an excerpt to lose, and no lesson."""
    taught = {row.message for row in filter_.corrections.lessons(named, user)}
    others = filter_.records.mentions(set(named.messages or ()) - taught).values()
    return sum(filter_.records.excerpt(one) is not None for one in others)


def _list_lessons(filter_: Filter, wanted: Selection, user: str) -> int:
    rows = filter_.corrections.lessons(wanted, user)
    mentions = filter_.records.mentions(row.message for row in rows)
    for row in rows:
        lesson = f"{common.local_time(row.time)}  {row.label} ({row.source})"
        common.show(f"  {lesson:<33} {references.about(mentions[row.message])}")
    return len(rows)


def _teach_cited(filter_: Filter, cited: Sequence[tuple[str, str]]) -> None:
    """Each is a label and a reference. Nothing is taught unless all of them can be."""
    lessons: dict[tuple[int, Task], tuple[Named, Lesson]] = {}
    found = references.resolve(filter_, [text for _, text in cited])
    for (label, text), one in zip(cited, found, strict=True):
        lesson = Lesson(label)
        _, first = lessons.setdefault((one.mail.message, lesson.task), (one, lesson))
        if first != lesson:
            raise InputError(f"{text} is given as both {first.label} and {label}")
    ready = [
        (one.mail, references.excerpt(filter_, one), lesson) for one, lesson in lessons.values()
    ]
    for mail, digest, lesson in ready:
        is_new = filter_.teach_batch(filter_.prepare([digest]), [lesson], mail.user)
        verb = "Taught" if is_new else "Known already"
        common.show(f"{verb} as {lesson.label} for {mail.user}: {references.about(mail)}")


def _teach(filter_: Filter, reading: common.Reading) -> None:
    read: Counter[str] = Counter()

    def lessons() -> Iterator[tuple[Batch, list[Lesson]]]:
        with common.progress("Teaching", reading.expected) as advance:
            for batch, _, labels in reading:
                read.update(labels)
                advance(len(labels))
                yield batch, [Lesson(label) for label in labels]

    if filter_.settings.server and not common.named_user():
        common.note(f"without --user this teaches {DEFAULT_USER}, which only advises new users")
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
