"""The `explain` and `words` commands."""

import json

import click

from mailfilter.cli import common, references
from mailfilter.filter import Filter, Task
from mailfilter.filter.explain import Evidence
from mailfilter.filter.scale import Lacking
from mailfilter.message.digest import Digest
from mailfilter.message.files import Accept
from mailfilter.text import printable


@click.command()
@click.argument("message", required=False, type=common.PATH)
@references.entry_option
@click.option(
    "--top", default=8, show_default=True, type=click.IntRange(1), help="How many clues each way."
)
@common.json_option
@common.user_option
@common.config_option
def explain(message: str | None, entries: tuple[int, ...], top: int, as_json: bool) -> None:
    """Show the evidence behind a verdict, as the model stands now.

    MESSAGE is a file, - for standard input, an entry of `history`, or a Message-ID.

    \b
    Examples:
      mailfilter explain message.eml
      mailfilter explain 412
      mailfilter explain '<20270131.1402@example.org>'
    """
    if (message is None) == (not entries):
        raise click.UsageError("Give either MESSAGE or --entry.")
    paths, named = references.split([] if message is None else [message])
    with common.open_filter() as filter_:
        for one in references.resolve(filter_, [*named, *entries]):
            digest, entry = references.excerpt(filter_, one), one.entry
            if entry and entry.event == "verdict" and not as_json:
                then = f"{entry.label} ({entry.points:.1f} points)"
                common.show(f"Judged {then} at {common.local_time(entry.time)}. Now:", "")
            _explain(filter_, digest, one.mail.user, top, as_json=as_json)
        if paths:
            files = common.tagged_files("", paths, Accept.MAIL_OR_TEXT)
            reading = common.Reading(files, filter_.settings.model.kind, for_teaching=False)
            for batch, _, _ in reading:
                for digest in batch.digests:
                    _explain(filter_, digest, common.user(), top, as_json=as_json)
            reading.finish()


@click.command()
@click.option(
    "--top",
    default=20,
    show_default=True,
    type=click.IntRange(1),
    help="How many words for each label.",
)
@common.json_option
@common.user_option
@common.config_option
def words(top: int, as_json: bool) -> None:
    """List the words that most mark spam, ham and each category.

    \b
    Example:
      mailfilter words --top 10
    """
    with common.open_filter(needs_user=True) as filter_:
        user, marking = references.whose(filter_), filter_.explainer.marking_words
        found = [pair for task in Task for pair in marking(user, task, top).items()]
    if as_json:
        click.echo(
            json.dumps({label: [word._asdict() for word in marks] for label, marks in found})
        )
        return
    if not found:
        common.note("there are no lessons yet: see `mailfilter train --help`")
    for label, marks in found:
        common.show(f"{label:<26}{'here':>8}{'elsewhere':>11}")
        common.show(
            *(f"  {word.word[:24]:<24}{word.in_label:>8}{word.in_others:>11}" for word in marks), ""
        )


def _explain(filter_: Filter, digest: Digest, user: str, top: int, *, as_json: bool) -> None:
    found = filter_.explainer.explain(digest, user, top)
    judged = found.judgement
    missing = Lacking() if judged.ready else filter_.records.summary(user).scale.missing
    if as_json:
        category = (
            found.choice and found.category and found.choice._asdict() | _as_dict(found.category)
        )
        about = {
            "user": user,
            "missing": missing,
            "message_id": digest.message_id,
            "sender": digest.sender,
            "subject": digest.subject,
            "read": {
                "sender": digest.sender,
                "sender_name": digest.sender_name,
                "subject": digest.subject,
                "text": digest.text,
                "hidden": digest.hidden,
                "links": digest.links.splitlines(),
                "authentication": found.authentication,
            },
            "sender_notes": found.sender_notes,
        }
        click.echo(
            json.dumps(about | judged._asdict() | _as_dict(found.spam) | {"category": category})
        )
        return
    common.show(
        f"From:     {printable(digest.sender)} (authentication: {found.authentication})",
        f"Subject:  {printable(digest.subject)}",
        f"Text:     {_start_of(digest.text)}",
        *([f"Hidden:   {_start_of(digest.hidden)}"] if digest.hidden else []),
        *_model_lines(user, missing),
        f"Verdict:  {judged.verdict} (spam probability {judged.probability:.4f},"
        f" {judged.points:.1f} points)",
        *([f"Rule:     {judged.rule}, which overrides the score"] if judged.rule else []),
        f"Score:    {judged.score:+.3f}, where spam starts at {judged.threshold:+.3f}",
    )
    _print_evidence(found.spam, "For spam", "For ham")
    common.show("The sender:", *(f"  {printable(note)}" for note in found.sender_notes), "")
    if found.choice and found.category:
        doubt = "" if found.choice.confident else ", too unsure to file it"
        common.show(
            f"Category: {found.choice.category} (probability {found.choice.probability:.3f}{doubt})"
        )
        _print_evidence(found.category, f"For {found.choice.category}", "Against it")


def _model_lines(user: str, missing: Lacking) -> list[str]:
    if not missing:
        return [f"Model:    {user}"]
    return [
        f"Model:    {user}, which is not ready. It needs {missing.in_words()}.",
        "          Until then the score means little, and only a rule can junk a message.",
    ]


def _start_of(text: str) -> str:
    return printable(text[:200]) + "..." * (len(text) > 200)


def _print_evidence(found: Evidence, title_for: str, title_against: str) -> None:
    common.show(*(f"  {share:+8.3f}  {part}" for part, share in found.parts.items()), "")
    for title, clues in (
        (title_for, found.strongest_for),
        (title_against, found.strongest_against),
    ):
        if clues:
            common.show(
                f"{title}:",
                *(f"  {clue.weight:+8.4f}  {printable(clue.text[:70])}" for clue in clues),
                "",
            )


def _as_dict(found: Evidence) -> dict[str, object]:
    return {
        "parts": found.parts,
        "for": [clue._asdict() for clue in found.strongest_for],
        "against": [clue._asdict() for clue in found.strongest_against],
    }
