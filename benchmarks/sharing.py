"""A new user's first 200 messages, alone and with the model that a server's users share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from benchmarks.corpus import Corpus, row
from benchmarks.dealing import Mail, mailboxes
from mailfilter import Filter
from mailfilter.config.settings import Account, Proxy, Settings
from mailfilter.evaluation.daily_life import MESSAGES_A_DAY
from mailfilter.filter import Lesson, Selection, Source
from mailfilter.filter.batch import batched
from mailfilter.filter.kept import Fate, Past, lesson_from

ARRIVALS: Final = 200
HELD_HAM: Final = 150
CARELESS: Final = "careless@example.test"
OTHER_LABEL: Final = {"ham": "spam", "spam": "ham"}


def teach(filter_: Filter, user: str, mail: Mail, source: Source = Source.USER) -> None:
    batches = (
        (filter_.prepare([d for _, d in group]), [Lesson(label, source) for label, _ in group])
        for group in batched(mail)
    )
    filter_.teach_many(batches, user)


def _first_weeks(filter_: Filter, user: str, mail: Mail, *, seeded: bool) -> Counter[str]:
    """Each evening the user corrects the mistakes, and the rest teaches as in the daemon."""
    ham = [number for number, (label, _) in enumerate(mail) if label == "ham"]
    held = ham[: min(HELD_HAM, len(ham) // 2)] if seeded else []
    teach(filter_, user, [mail[number] for number in held], Source.SEED)
    store = filter_.account_store(Account("host", user, user, user=user))
    counts = Counter[str]()
    for day in batched(mail[max(held, default=-1) + 1 :][:ARRIVALS], MESSAGES_A_DAY):
        judged = store.judge([digest for _, digest in day])
        pasts = store.pasts([digest.identity for _, digest in day])
        lessons = []
        for (label, digest), one in zip(day, judged, strict=True):
            is_wrong = (one.verdict == "spam") != (label == "spam")
            counts.update({label: 1, f"wrong {label}": is_wrong})
            counts["by others"] += is_wrong and "others" in (one.rule or "")
            fate = Fate.LEFT_IN_JUNK if label == "spam" else Fate.ENDORSED
            kept = lesson_from(fate, pasts.get(digest.identity, Past()))
            if lesson := Lesson(label, rescue=label == "ham") if is_wrong else kept:
                lessons.append((digest, lesson))
        with store.unit_of_work(durable=False):
            store.teach(lessons)
    return counts


def _in_turn(
    newcomers: Mapping[str, Mail], others: Mapping[str, Mail], *, careless: bool = False
) -> Iterator[str]:
    """Spam missed and ham junked: from an empty mailbox, and from one that holds wanted mail."""
    totals = {False: Counter[str](), True: Counter[str]()}
    with Filter(Settings(proxy=Proxy())) as filter_:
        for user, mail in others.items():
            teach(filter_, user, mail)
        for user, mail in newcomers.items():
            # The worst case: they mislabel the very messages that the newcomer is to get, and the
            # senders' records do not give that away.
            wrong = [(OTHER_LABEL[label], d._replace(sender=f"x{d.sender}")) for label, d in mail]
            teach(filter_, CARELESS, wrong * careless)
            for seeded, total in totals.items():
                filter_.forget_lessons(Selection(), user)
                total.update(_first_weeks(filter_, user, mail, seeded=seeded))
            for leaving in (user, CARELESS):
                filter_.forget_lessons(Selection(), leaving)
            teach(filter_, user, others.get(user, []))
    for one in totals.values():
        spam, ham = (f"{one[f'wrong {label}']} of {one[label]}" for label in ("spam", "ham"))
        yield f"{spam}, {ham} ({one['by others']} on advice)"


def sharing(corpora: Sequence[Corpus]) -> None:
    """Each user in turn is the newcomer."""
    users = {corpus.name: mailboxes(corpus.name, corpus.digests) for corpus in corpora}
    row("Newcomers", "The other users", "Empty mailbox", "Holds wanted mail")
    for name, alike in users.items():
        foreign = {u: mail for other in users if other != name for u, mail in users[other].items()}
        who = f"{len(alike)} of {name}"
        row(who, "none", *_in_turn(alike, {}))
        row(who, "the same corpus", *_in_turn(alike, alike))
        row(who, "those, and a careless one", *_in_turn(alike, alike, careless=True))
        row(who, "all corpora", *_in_turn(alike, alike | foreign))
        row(who, "only other corpora", *_in_turn(alike, foreign))


BENCHMARKS = {"sharing": sharing}
