"""The `evaluate` command."""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Final, TextIO

import click
from msgspec.structs import replace

from mailfilter.cli import common
from mailfilter.config.settings import Kind
from mailfilter.errors import InputError, MailfilterError
from mailfilter.evaluation.daily_life import Life, live, split
from mailfilter.evaluation.measures import HAM_LOSS, category_measures, spam_measures
from mailfilter.evaluation.replay import (
    Example,
    Feedback,
    Result,
    User,
    read_index,
    replay,
    replay_categories,
)
from mailfilter.filter import LABELS, Batch
from mailfilter.filter.batch import KINDS, spread_evenly
from mailfilter.filter.file_batches import read_batches
from mailfilter.message.files import Accept, File

_PLOT_FORMATS: Final = (".png", ".svg", ".pdf")

_count_option = partial(click.option, default=0, type=click.IntRange(0), metavar="N")
_share_option = partial(click.option, default=0.0, type=click.FloatRange(0, 1), metavar="SHARE")
_paths_option = partial(click.option, multiple=True, type=common.PATH, metavar="PATH")


@click.command()
@click.argument(
    "corpus", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@_paths_option("--spam", help="Spam for a hold-out test, instead of CORPUS.")
@_paths_option("--ham", help="Ham for a hold-out test.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, True, True),
    help="The share to test on after teaching the rest.  [default: 0.3 with --spam]",
)
@click.option("--shuffle", is_flag=True, help="Replay in a random order.")
@click.option("--random-seed", default=0, show_default=True, help="For every random choice.")
@click.option("--kind", type=click.Choice(list(KINDS)), help="Instead of model.kind.")
@_count_option("--seeded", help="Teach the first N without scoring them.")
@click.option(
    "--feedback",
    default="all",
    show_default=True,
    type=click.Choice(["all", "corrections", "kept"]),
    help="Teach every message, only the user's corrections, or those and what the daemon would"
    " infer.",
)
@_count_option("--delay", help="Teach each message N messages late.")
@_share_option("--unreported", help="Of missed spam, that the user leaves in the inbox.")
@click.option("--junk-unopened", is_flag=True, help="The user never rescues anything.")
@_share_option("--wrong-labels", help="Of messages, that the user gets wrong.")
@click.option("--mix", is_flag=True, help="Spread each label evenly over the replay.")
@click.option(
    "--life", is_flag=True, help="Play a user's first weeks, with the daemon's own rules."
)
@_count_option(
    "--held-ham",
    default=500,
    show_default=True,
    help="With --life, the wanted mail that the account starts with.",
)
@_count_option("--held-spam", help="With --life, the spam that Junk starts with.")
@_count_option(
    "--arrivals",
    default=1000,
    show_default=True,
    type=click.IntRange(1),
    help="With --life, how many messages arrive.",
)
@click.option(
    "--scores",
    type=click.File("w", "utf-8", lazy=False),
    help="Write label, score and verdict for each message.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the ROC and learning curves (.png, .svg, .pdf).",
)
@common.json_option
@common.config_option
def evaluate(
    *,
    corpus: Path | None,
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    holdout: float | None,
    shuffle: bool,
    random_seed: int,
    kind: Kind | None,
    seeded: int,
    feedback: Feedback,
    delay: int,
    unreported: float,
    junk_unopened: bool,
    wrong_labels: float,
    mix: bool,
    life: bool,
    held_ham: int,
    held_spam: int,
    arrivals: int,
    scores: TextIO | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Measure accuracy on labelled mail, with a throwaway model.

    CORPUS is a folder with an `index` of `label path` lines in delivery order, or with a subfolder
    per label. Each message is scored and then taught. Labels other than spam and ham are
    categories.

    \b
    Examples:
      mailfilter evaluate corpus --scores scores.tsv
      mailfilter evaluate corpus --life --mix
      mailfilter evaluate --spam Junk.mbox --ham Inbox.mbox
    """
    if not (bool(spam) == bool(ham) == (corpus is None)):
        raise click.UsageError("Give either CORPUS, or both --spam and --ham.")
    if plot:
        _check_plot(plot)
    settings = common.settings()
    settings = replace(settings, model=replace(settings.model, kind=kind or settings.model.kind))
    chance = random.Random(random_seed)
    holdout = holdout or (None if corpus or life else 0.3)

    examples: Iterable[Example]
    if corpus and ((corpus / "index").exists() or not _has_label_folders(corpus)):
        index = read_index(corpus)
        if shuffle or holdout:
            chance.shuffle(index)
        index = spread_evenly(index) if mix else index
        labels, examples = [label for label, _ in index], _from_index(index, settings.model.kind)
    else:
        examples = _from_folders(corpus, spam, ham, settings.model.kind)
        chance.shuffle(examples)
        examples = spread_evenly(examples) if mix else examples
        labels = [label for label, _ in examples]
    user = User(feedback, delay, unreported, not junk_unopened, wrong_labels, seeded)
    if holdout:
        user = user._replace(feedback="none", seeded=round(len(labels) * (1 - holdout)))
    if len(labels) <= user.seeded:
        raise InputError("there are no messages left to score")
    categories = not set(labels) <= set(LABELS)
    if categories and user._replace(seeded=0) not in (User(), User("none")):
        raise click.UsageError("A user can be simulated only for spam and ham, not for categories.")
    if life and (categories or user != User()):
        raise click.UsageError("--life plays a user of its own, on spam and ham.")

    expected = len(labels) - user.seeded
    if life:
        held, coming = split(list(examples), Life(held_ham, held_spam, arrivals))
        playing, expected = live(held, coming, settings), len(coming)
    elif categories:
        playing = replay_categories(examples, settings, user)
    else:
        playing = replay(examples, settings, user, random_seed)
    results = []
    with common.progress("Replaying", expected) as advance:
        for result in playing:
            results.append(result)
            advance(1)
    if scores:
        scores.writelines(
            f"{result.label}\t{result.score!r}\t{result.verdict}\n" for result in results
        )
        scores.flush()
    (_print_categories if categories else _print_spam)(results, as_json=as_json)
    if plot:
        from mailfilter.evaluation.plot import plot as draw

        draw(results, plot, categories=categories)


def _check_plot(plot: Path) -> None:
    if plot.suffix.lower() not in _PLOT_FORMATS:
        raise click.UsageError(f"--plot must end in {', '.join(_PLOT_FORMATS)}.")
    if not find_spec("matplotlib"):
        raise MailfilterError(
            '--plot needs matplotlib: install mailfilter with its extra, as ".[plot]"'
        )


def _has_label_folders(corpus: Path) -> bool:
    return sum(path.is_dir() for path in corpus.iterdir()) > 1


def _from_index(index: Sequence[tuple[str, Path]], kind: Kind) -> Iterator[Example]:
    """Each line of an index is exactly one message, whatever the file holds."""
    files = [(label, File(str(path), Accept.ONE_OF_ANYTHING, named=True)) for label, path in index]
    for portion in read_batches(files, kind, for_teaching=False):
        for skipped in portion.skipped:
            raise InputError(f"cannot read {skipped.name}: {skipped.reason}")
        if portion.batch:
            yield from _examples(portion.batch, portion.tags)


def _from_folders(
    corpus: Path | None, spam: Sequence[str], ham: Sequence[str], kind: Kind
) -> list[Example]:
    files = common.tagged_files("spam", spam, Accept.MAIL)
    files += common.tagged_files("ham", ham, Accept.WANTED_MAIL)
    for name, path in common.category_folders(str(corpus)) if corpus else ():
        files += common.tagged_files(name, [path], Accept.ANY_TEXT)
    reading = common.Reading(files, kind, for_teaching=True)
    examples = [one for batch, _, labels in reading for one in _examples(batch, labels)]
    reading.finish()
    return examples


def _examples(batch: Batch, labels: Sequence[str]) -> list[Example]:
    return [(label, batch.message(number)) for number, label in enumerate(labels)]


def _print_spam(results: Sequence[Result], *, as_json: bool) -> None:
    found = spam_measures(results)
    if as_json:
        click.echo(json.dumps(found._asdict()))
        return
    common.show(
        f"Ham junked:   {found.ham_junked:,} of {found.ham:,}",
        f"Spam missed:  {found.spam_missed:,} of {found.spam:,}",
        f"Unsure:       {found.unsure:,} of {len(results):,}",
    )
    if found.roca_percent is not None:
        common.show(
            f"(1-ROCA)%:    {found.roca_percent:.4f}",
            f"Spam missed at {HAM_LOSS:.1%} ham loss: {found.missed_percent_at_ham_loss:.2f}%",
        )


def _print_categories(results: Sequence[Result], *, as_json: bool) -> None:
    found = category_measures(results)
    if as_json:
        click.echo(json.dumps(found._asdict()))
        return
    common.show(
        f"Error rate: {found.error_percent:.2f}% ({found.errors:,} of {found.messages:,})",
        *(
            f"  {label}: {errors:,} wrong of {total:,}"
            for label, (total, errors) in found.by_category.items()
        ),
    )
