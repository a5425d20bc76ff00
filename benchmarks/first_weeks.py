"""A user's first weeks, beside the peers, and wanted mail of a kind that no lesson has shown."""

from collections.abc import Iterator, Sequence
from typing import Final

from benchmarks.accuracy import judge, of_label, shuffled, summary, taught
from benchmarks.corpus import Corpus, Labelled, row
from benchmarks.peers import Bogofilter, Peer, Rspamd, SpamAssassin
from mailfilter.config.settings import Model, Settings
from mailfilter.evaluation.daily_life import MESSAGES_A_DAY, Life, live, split
from mailfilter.evaluation.replay import Result
from mailfilter.filter import Batch
from mailfilter.filter.batch import batched, spread_evenly
from mailfilter.message.parse import parse

SMALL_ARCHIVE: Final = Life(held_ham=50)


def _usual(corpus: Corpus) -> tuple[list[Labelled], Sequence[Labelled]]:
    """A small corpus starts with less, and keeps its order."""
    if len(corpus.mail) < Life().arrivals:
        return split(corpus.mail, SMALL_ARCHIVE)
    return split(spread_evenly(corpus.mail), Life())


def _ours(held: Sequence[Labelled], coming: Sequence[Labelled], model: Model) -> list[Result]:
    batches = (
        [(label, Batch.of([parse(raw)], model.kind)) for label, raw in mail]
        for mail in (held, coming)
    )
    return list(live(next(batches), next(batches), Settings(model=model)))


def _theirs(peer: Peer, held: Sequence[Labelled], coming: Sequence[Labelled]) -> Iterator[Result]:
    """It is handed every true label each evening, which favours it."""
    for label, raw in held:
        peer.teach(raw, label)
    for day in batched(coming, MESSAGES_A_DAY):
        yield from [Result(label, *peer.judge(raw), 0) for label, raw in day]
        for label, raw in day:
            peer.teach(raw, label)


def first_weeks(corpora: Sequence[Corpus]) -> None:
    row("(1-ROCA)%; ham junked, spam missed", *(corpus.name for corpus in corpora))
    for model in (Model(), Model(caution="low"), Model(caution="high")):
        row(f"caution {model.caution}", *(summary(_ours(*_usual(c), model)) for c in corpora))
    small = (split(spread_evenly(corpus.mail), SMALL_ARCHIVE) for corpus in corpora)
    row("mixed, from 50 ham", *(summary(_ours(*mail, Model())) for mail in small))


def first_weeks_of_peers(corpora: Sequence[Corpus]) -> None:
    for kind in (Bogofilter, Rspamd, SpamAssassin):
        for corpus in corpora:
            with kind() as peer:
                row(kind.__name__, corpus.name, summary(list(_theirs(peer, *_usual(corpus)))))


def unseen_ham(corpora: Sequence[Corpus]) -> None:
    """Teach the first corpus's ham and the second's spam, and judge the second's ham."""
    known, other = corpora
    ham, spam = shuffled(of_label(known.digests, "ham"), 0), of_label(other.digests, "spam")
    wanted = of_label(other.digests, "ham")
    for count in (100, 500, len(ham)):
        lessons = [("ham", one) for one in ham[:count]] + [("spam", one) for one in spam]
        with taught(spread_evenly(lessons)) as filter_:
            verdicts = [one.verdict for one in judge(filter_, wanted)]
        counts = (f"{verdicts.count(verdict)} {verdict}" for verdict in ("spam", "unsure", "ham"))
        row(f"{count} ham and {len(spam)} spam taught", *counts)


BENCHMARKS = {
    "first-weeks": first_weeks,
    "first-weeks-of-peers": first_weeks_of_peers,
    "unseen-ham": unseen_ham,
}
