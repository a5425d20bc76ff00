"""Three simulated years, at a tenth of a busy user's mail and of the limit on lessons."""

import os
import random
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from benchmarks.accuracy import judge, shuffled, summary
from benchmarks.corpus import Corpus, resident_mb, row
from mailfilter import Filter
from mailfilter.config.settings import DEFAULT_USER, Account, Model, Settings
from mailfilter.evaluation.replay import Result
from mailfilter.filter import Lesson, Source
from mailfilter.filter.batch import batched
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.tracking import Copy, Tracked
from mailfilter.units import DAY

MESSAGES_A_DAY: Final = 20
MODEL: Final = Model(max_automatic_lessons=1000)


def _drifted(digest: Digest, number: int, season: int) -> Digest:
    """Each season respells another tenth of the words, so that new features keep coming."""
    words = (
        f"{w}x{season}" if zlib.crc32(w.encode(), season) % 10 == 0 else w
        for w in digest.text.split()
    )
    return digest._replace(identity=f"{number:024x}", text=" ".join(words))


def longevity(corpora: Sequence[Corpus]) -> None:
    """Four fifths of the mail recur, drifting. The other fifth is never taught, and is the test."""
    mixed = shuffled([example for corpus in corpora for example in corpus.digests], 0)
    test, stream = mixed[: len(mixed) // 5], mixed[len(mixed) // 5 :]
    chance, day = random.Random(0), 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Filter(Settings(Path(folder), MODEL), clock=lambda: day * DAY) as filter_,
    ):
        store = filter_.account_store(Account("host", "user", "home", user=DEFAULT_USER))

        def report(when: str) -> None:
            judged = zip(test, judge(filter_, [digest for _, digest in test]), strict=True)
            results = [Result(label, one.score, one.verdict, 0) for (label, _), one in judged]
            size = sum(path.stat().st_size for path in Path(folder).rglob("*")) / 1e6
            lessons = filter_.records.summary(DEFAULT_USER).labels.total()
            row(
                when,
                f"{lessons:,} lessons",
                f"{size:.0f} MB",
                f"{resident_mb(os.getpid()):.0f} MB resident",
                summary(results),
            )

        for day in range(1, 3 * 365 + 1):
            today = [
                (label, _drifted(digest, MESSAGES_A_DAY * day + n, day // 45))
                for n, (label, digest) in enumerate(chance.sample(stream, MESSAGES_A_DAY))
            ]
            for group in batched(today):
                batch = filter_.prepare([digest for _, digest in group])
                with store.unit_of_work(durable=False):
                    judgements = store.judge_batch(batch)
                    wrong = [
                        (one.verdict == "spam") != (label == "spam")
                        for (label, _), one in zip(group, judgements, strict=True)
                    ]
                    lessons = [
                        Lesson(label, Source.USER if erred else Source.KEPT)
                        for (label, _), erred in zip(group, wrong, strict=True)
                    ]
                    filter_.teach_batch(batch, lessons, DEFAULT_USER, "home")
                    store.mailbox.save(
                        [_tracked(label, digest, filter_.clock()) for label, digest in group]
                    )
            with store.unit_of_work(durable=False):
                store.mailbox.expire(filter_.clock())
            if day % 5 == 0:
                filter_.maintenance.trim()
            if day in (90, 365, 730, 1095):
                report(f"day {day}")
        list(filter_.maintenance.rebuild())
        report("after a rebuild")


def _tracked(label: str, digest: Digest, now: float) -> Tracked:
    role = Role.JUNK if label == "spam" else Role.INBOX
    return Tracked(
        digest.identity,
        role,
        role,
        "0" * 8,
        now,
        now,
        copies=(Copy(role, int(digest.identity.partition(".")[0], 16), 0),),
    )


BENCHMARKS = {"longevity": longevity}
