"""Accuracy beside the peers, and under the conditions that a filter meets in use."""

import random
from collections.abc import Iterable, Sequence
from typing import Final, TypeVar

from benchmarks.corpus import Corpus, Labelled, row
from benchmarks.peers import Bogofilter, Peer, Rspamd, SpamAssassin
from mailfilter import Filter
from mailfilter.config.settings import DEFAULT_USER, Kind, Model, Settings
from mailfilter.evaluation.measures import spam_measures
from mailfilter.evaluation.replay import Result, User, replay
from mailfilter.filter import Batch, Judgement, Lesson
from mailfilter.filter.batch import KINDS, batched, spread_evenly
from mailfilter.filter.near_copies import is_answer, is_near_copy
from mailfilter.message.digest import Digest

Item = TypeVar("Item")
Examples = Sequence[tuple[str, Digest]]

DRAWS: Final = 10


def shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    return random.Random(seed).sample(items, len(items))


def run(examples: Examples, user: User = User(), kind: Kind = "adaptive") -> list[Result]:
    batches = ((label, Batch.of([digest], kind)) for label, digest in examples)
    return list(replay(batches, Settings(model=Model(kind)), user))


def summary(results: Sequence[Result]) -> str:
    found = spam_measures(results)
    return f"{found.roca_percent:.3f}; {found.ham_junked}, {found.spam_missed}"


def taught(examples: Examples) -> Filter:
    filter_ = Filter(Settings())
    filter_.teach_many((_lessons(filter_, group) for group in batched(examples)), DEFAULT_USER)
    return filter_


def teach(filter_: Filter, examples: Examples) -> None:
    """One at a time, as a user's drags come."""
    for example in examples:
        filter_.teach_batch(*_lessons(filter_, [example]), DEFAULT_USER)


def _lessons(filter_: Filter, examples: Examples) -> tuple[Batch, list[Lesson]]:
    batch = filter_.prepare([digest for _, digest in examples])
    return batch, [Lesson(label) for label, _ in examples]


def judge(filter_: Filter, digests: Sequence[Digest]) -> list[Judgement]:
    return [
        one
        for group in batched(digests)
        for one in filter_.judge_batch(filter_.prepare(group), DEFAULT_USER)
    ]


def junked(judgements: Sequence[Judgement]) -> float:
    return sum(judgement.verdict == "spam" for judgement in judgements) / max(len(judgements), 1)


def of_label(examples: Examples, label: str) -> list[Digest]:
    return [digest for other, digest in examples if other == label]


def _peer_replay(peer: Peer, mail: Iterable[Labelled], wrong: float = 0) -> list[Result]:
    """It gets the same labels wrong as `evaluate --wrong-labels` does."""
    chance = random.Random(0)
    results = []
    for label, raw in mail:
        results.append(Result(label, *peer.judge(raw), 0))
        peer.teach(raw, label if chance.random() >= wrong else "ham" if label == "spam" else "spam")
    return results


def in_order(corpora: Sequence[Corpus]) -> None:
    row("(1-ROCA)%; ham junked, spam missed", *(corpus.name for corpus in corpora))
    for kind in KINDS:
        row(kind, *(summary(run(corpus.mixed, kind=kind)) for corpus in corpora))
    row("in the index's order", *(summary(run(corpus.digests)) for corpus in corpora))
    users = {
        "3% wrong labels": User(wrong_labels=0.03),
        "every message, 20 late": User(delay=20),
        "corrections and kept mail": User("kept", 20),
        "and 30% of missed spam unreported": User("kept", 20, 0.3),
        "and Junk never opened": User("kept", 20, 0.3, opens_junk=False),
    }
    for name, user in users.items():
        row(name, *(summary(run(corpus.mixed, user)) for corpus in corpora))


def peers(corpora: Sequence[Corpus]) -> None:
    for kind, wrong in ((Bogofilter, 0), (Bogofilter, 0.03), (Rspamd, 0), (SpamAssassin, 0)):
        for corpus in corpora:
            with kind() as peer:
                results = _peer_replay(peer, spread_evenly(corpus.mail), wrong)
            row(kind.__name__, f"{wrong:.0%} wrong labels", corpus.name, summary(results))


def few_lessons(corpora: Sequence[Corpus]) -> None:
    for corpus in corpora:
        for ham, spam in ((25, 25), (50, 5), (100, 100), (500, 10), (300, 300)):
            if ham >= len(of_label(corpus.digests, "ham")):
                continue
            rates = []
            for seed in range(DRAWS):
                hams, spams = (
                    shuffled(of_label(corpus.digests, label), seed) for label in ("ham", "spam")
                )
                lessons = [("ham", d) for d in hams[:ham]] + [("spam", d) for d in spams[:spam]]
                with taught(shuffled(lessons, seed)) as filter_:
                    rates.append(
                        (
                            junked(judge(filter_, hams[ham:][:1000])),
                            junked(judge(filter_, spams[spam:][:300])),
                        )
                    )
            lost, caught = (sum(column) / DRAWS for column in zip(*rates, strict=True))
            row(
                corpus.name,
                f"{ham} ham, {spam} spam",
                f"ham junked {lost:.3%}",
                f"spam caught {caught:.0%}",
            )


def calibration(corpora: Sequence[Corpus]) -> None:
    bands = [(0, 0.01), (0.01, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1.1)]
    for corpus in corpora:
        results = run(corpus.mixed)[100:]
        groups = [[r for r in results if low <= r.probability < high] for low, high in bands]
        cells = (
            f"{sum(r.probability for r in group) / len(group):.1%} /"
            f" {sum(r.label == 'spam' for r in group) / len(group):.1%}"
            for group in groups
            if group
        )
        row(corpus.name, *cells)


def near_copies(corpora: Sequence[Corpus]) -> None:
    """Of real pairs of near-copies, the first is corrected and then the second is judged.

    Mistakes are rare, above all junked ham, so many small models each give a few. And when a
    model is right about a pair, a user who disagrees with it is the hardest case of all.
    """
    for corpus in corpora:
        by_subject: dict[str, list[tuple[str, Digest]]] = {}
        for label, digest in corpus.digests:
            by_subject.setdefault(digest.subject[:12], []).append((label, digest))
        pairs = [
            (label, first, second)
            for group in by_subject.values()
            for (label, first), (other, second) in zip(group[::2], group[1::2], strict=False)
            if label == other
            and first.identity != second.identity
            and is_near_copy(first, second)
            # An answer that quotes a message is like it too, but is another message.
            and not (is_answer(first, second) or is_answer(second, first))
        ]
        flips: dict[str, list[bool]] = {}
        for start in range(0, len(corpus.digests) - 600, 400):
            window = corpus.mixed[start : start + 600]
            known = {digest.identity for _, digest in window}
            with taught(window) as filter_:
                fresh = [
                    pair
                    for pair in shuffled(pairs, start)
                    if not known & {pair[1].identity, pair[2].identity}
                ]
                for label, first, second in fresh[:40]:
                    before = [
                        judgement.verdict == "spam" for judgement in judge(filter_, [first, second])
                    ]
                    if before[0] != before[1] or not judge(filter_, [first])[0].ready:
                        continue
                    said = "ham" if before[0] else "spam"
                    teach(filter_, [(said, first)])
                    case = (
                        f"to {said},"
                        f" {'a real mistake' if said == label else 'against the true label'}"
                    )
                    flips.setdefault(case, []).append(
                        (judge(filter_, [second])[0].verdict == "spam") != before[1]
                    )
                    filter_.forget_messages([first], DEFAULT_USER)
        for case, outcomes in sorted(flips.items()):
            row(
                corpus.name,
                case,
                f"{sum(outcomes)} of {len(outcomes)}",
                f"{sum(outcomes) / len(outcomes):.0%}",
            )


BENCHMARKS = {
    "accuracy": in_order,
    "peers": peers,
    "few-lessons": few_lessons,
    "calibration": calibration,
    "near-copies": near_copies,
}
