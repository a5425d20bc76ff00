"""From a score to a verdict. Pure decisions; docs/accuracy.md gives the reasons for the numbers."""

import math
from collections.abc import Collection, Sequence, Set
from typing import Final, Literal, NamedTuple

import numpy as np

from mailfilter.bayes.features import OPENING, TEXT, field_features
from mailfilter.bayes.model import Floats, softmax
from mailfilter.config.settings import Kind, without_tag
from mailfilter.message.digest import Digest
from mailfilter.store.senders import Standing

Verdict = Literal["ham", "unsure", "spam"]

LABELS: Final = ("ham", "spam")
LESSONS_TO_BE_READY: Final = {"ham": 20, "spam": 10}
SEVERAL_HAM_LESSONS: Final = 3
NEAR_COPY_OVERLAP: Final = 0.6
SAME_TEXT_OVERLAP: Final = 0.9

# A mailbox that gets almost nothing but spam would never collect the ham to be ready. When the
# user has confirmed that of its latest mail, the plainest spam is junked all the same.
FLOOD_WINDOW: Final = 20
FLOOD_SPAM: Final = 18
FLOOD_THRESHOLD: Final = 1.0

# SpamAssassin's scale. Users' old rules discard mail that scores 10 or more.
SPAM_POINTS: Final = 5.0
SURE_POINTS: Final = 7.0
MAX_POINTS: Final = 9.9

CATEGORY_LESSONS: Final = 5
CATEGORY_CONFIDENCE: Final = 0.95
_CATEGORY_SLOPE: Final = 4.0


class Scale(NamedTuple):
    """How to read a model's scores."""

    threshold: float
    even: float
    """The score at which spam and ham are equally likely."""
    slope: float
    """Log-odds per unit of score."""

    def probability(self, score: float) -> float:
        return 1 / (1 + math.exp(min(self.slope * (self.even - score), 700)))


class Judgement(NamedTuple):
    verdict: Verdict
    probability: float
    """That the message is spam, by the model alone."""
    score: float
    threshold: float
    """The score from which the model says spam."""
    margin: float
    """The score's distance above the threshold, in log-odds."""
    ready: bool
    rule: str | None = None
    """Why the verdict is not the one that the score gives."""
    category: str | None = None
    """For ham, where it belongs, if the model is confident."""

    @property
    def points(self) -> float:
        """On SpamAssassin's scale, on the verdict's side of 5.0."""
        points = math.floor(10 * (SPAM_POINTS + self.margin)) / 10
        if self.verdict == "spam":
            return min(max(points, SPAM_POINTS), MAX_POINTS)
        return max(min(points, SPAM_POINTS - 0.1), -MAX_POINTS)

    def headers(self) -> list[str]:
        points = self.points
        answer = "Yes" if self.verdict == "spam" else "No"
        headers = [
            f"X-Spam-Status: {answer}, score={points:.1f} required={SPAM_POINTS:.1f}"
            f" tests={self.symbol} probability={self.probability:.3f}",
            f"X-Spam-Level: {'*' * int(points)}",
        ]
        if self.verdict == "spam":
            headers.insert(0, "X-Spam-Flag: YES")
        if self.category:
            headers.append(f"X-Mailfilter-Category: {_header_text(self.category)}")
        return headers

    @property
    def symbol(self) -> str:
        return f"MAILFILTER_{self.verdict.upper()}"


def scale_for(kind: Kind, ham: int, spam: int) -> Scale:
    if kind != "adaptive":
        return Scale(threshold=math.log(999), even=0, slope=1)
    # Scores lean toward the label with more lessons. The threshold follows them, though only
    # so far down, and starts high while there is little ham to recognise.
    lean = max(math.log((spam + 20) / (ham + 20)), -2)
    threshold = 0.71 + 0.12 * lean + 11 / (ham + 10)
    # The probability takes the lessons' mix of labels for that of the mail to come.
    even = 0.05 + 0.08 * math.log((spam + 3) / (ham + 3)) if ham or spam else 0
    return Scale(threshold, even, slope=6.5)


def lessons_missing(ham: int, spam: int) -> dict[str, int]:
    needed = {"ham": LESSONS_TO_BE_READY["ham"] - ham, "spam": LESSONS_TO_BE_READY["spam"] - spam}
    return {label: count for label, count in needed.items() if count > 0}


def by_score(score: float, scale: Scale, *, ready: bool) -> Judgement:
    probability = scale.probability(score)
    margin = scale.slope * (score - scale.threshold)
    verdict: Verdict = "spam" if margin >= 0 else "unsure" if probability >= 0.5 else "ham"
    judgement = Judgement(verdict, probability, score, scale.threshold, margin, ready)
    if verdict == "spam" and not ready:
        return overruled(judgement, "unsure", "too few lessons to judge safely")
    return judgement


def overruled(judgement: Judgement, verdict: Verdict, rule: str) -> Judgement:
    return (
        judgement
        if verdict == judgement.verdict
        else judgement._replace(verdict=verdict, rule=rule)
    )


def may_be_forged(digest: Digest, own_addresses: Collection[str]) -> bool:
    return digest.authentication == "fail" or without_tag(digest.sender) in own_addresses


def listed(
    digest: Digest, allow: Collection[str], block: Collection[str], own_addresses: Collection[str]
) -> Literal["ham", "spam"] | None:
    """The most specific entry decides: the address, then its domain, then each parent domain."""
    levels = digest.sender_domain.split(".")
    domains = (".".join(levels[start:]) for start in range(len(levels)))
    for name in (digest.sender, without_tag(digest.sender), *domains):
        if name in allow:
            return None if may_be_forged(digest, own_addresses) else "ham"
        if name in block:
            return "spam"
    return None


def protection(digest: Digest, standing: Standing, own_addresses: Collection[str]) -> str | None:
    """Why this message is at worst unsure, if it is."""
    if may_be_forged(digest, own_addresses):
        return None
    # Where real mail from the address passes DMARC, mail that does not pass is a forgery.
    junked_at = (
        standing.authenticated_junked_at if standing.authenticated_ham else standing.junked_at
    )
    if junked_at > standing.rescued_at:
        return None
    if standing.is_reply:
        return "a reply to your own message"
    if standing.written_to:
        return "you have written to this sender"
    if standing.rescued_at:
        return "you rescued mail from this sender"
    if digest.authentication == "pass" and standing.authenticated_ham >= SEVERAL_HAM_LESSONS:
        return "an authenticated sender whose mail you keep"
    return None


def may_teach_itself(verdict: str | None, points: float | None) -> bool:
    """Whether mail left in Junk counts as spam. Many users never look, so a doubtful verdict of
    our own would only confirm itself."""
    return verdict != "spam" or (points or 0) >= SURE_POINTS


def is_near_copy(digest: Digest, others: Sequence[Digest]) -> bool:
    features = field_features([digest, *others])

    def fields_overlap(other: int, field: int) -> float:
        mine, theirs = (features.message(index).segment(field) for index in (0, other))
        return _overlap(set(mine.tolist()), set(theirs.tolist()))

    for number, other in enumerate(others, 1):
        # Two short notes under one long footer are alike too, but not in their subjects.
        needed = (
            NEAR_COPY_OVERLAP
            if subjects_match(digest.subject, other.subject)
            else SAME_TEXT_OVERLAP
        )
        if (
            fields_overlap(number, TEXT) >= needed
            and fields_overlap(number, OPENING) >= NEAR_COPY_OVERLAP
        ):
            return True
    return False


def subjects_match(one: str, other: str) -> bool:
    return _overlap(set(one.lower().split()), set(other.lower().split())) >= 1 / 3


def _overlap(some: Set[object], others: Set[object]) -> float:
    return len(some & others) / max(len(some | others), 1)


class Choice(NamedTuple):
    """The likeliest category."""

    category: str
    probability: float
    confident: bool


def choose(kind: Kind, labels: Sequence[str], lessons: Sequence[int], scores: Floats) -> Choice:
    taught = np.array(lessons) > 0
    slope = _CATEGORY_SLOPE if kind == "adaptive" else 1
    probabilities = softmax(np.where(taught, scores * slope, -np.inf))
    best = int(probabilities.argmax())
    known = (
        sum(count >= CATEGORY_LESSONS for count in lessons) >= 2
        and lessons[best] >= CATEGORY_LESSONS
    )
    # An adaptive score below zero means "not this one", even when the others fit still worse.
    fits = kind != "adaptive" or scores[best] > 0
    probability = float(probabilities[best])
    return Choice(
        labels[best], probability, bool(known and fits and probability >= CATEGORY_CONFIDENCE)
    )


def _header_text(text: str) -> str:
    if text.isascii():
        return text
    from email.header import Header

    return Header(text, "utf-8", maxlinelen=0).encode()
