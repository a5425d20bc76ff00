"""A verdict, and the headers that carry it."""

import math
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, get_args

Verdict = Literal["ham", "unsure", "spam"]

# SpamAssassin's scale. Users' old rules discard mail that scores 10 or more.
SPAM_POINTS: Final = 5.0
MAX_POINTS: Final = 9.9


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

    def fields(self) -> list[tuple[str, str]]:
        """The verdict headers, as names and values."""
        points = self.points
        answer = "Yes" if self.verdict == "spam" else "No"
        status = (
            f"{answer}, score={points:.1f} required={SPAM_POINTS:.1f}"
            f" tests={self.symbol} probability={self.probability:.3f}"
        )
        fields = [("X-Spam-Status", status), ("X-Spam-Level", "*" * int(points))]
        if self.verdict == "spam":
            fields.insert(0, ("X-Spam-Flag", "YES"))
        if self.category:
            fields.append(("X-Mailfilter-Category", _header_text(self.category)))
        return fields

    def headers(self) -> list[str]:
        return [f"{name}: {value}" for name, value in self.fields()]

    @property
    def symbol(self) -> str:
        return f"MAILFILTER_{self.verdict.upper()}"


def mildest(judgements: Sequence[Judgement | None]) -> Judgement | None:
    """For a copy that users share. It is spam, or of a category, only if it is so for all."""
    given = [judgement for judgement in judgements if judgement is not None]
    if not given or len(given) < len(judgements):
        return None
    lowest = min(given, key=lambda one: (get_args(Verdict).index(one.verdict), one.points))
    is_agreed = all(judgement.category == lowest.category for judgement in given)
    return lowest if is_agreed else lowest._replace(category=None)


def deserves_rejection(judgements: Sequence[Judgement | None], score: float | None) -> bool:
    """Only if it is spam of that score for every user. With no score, never."""
    return score is not None and all(
        one is not None
        and one.verdict == "spam"
        and one.ready
        and SPAM_POINTS + one.margin >= score
        for one in judgements or [None]
    )


def _header_text(text: str) -> str:
    if text.isascii():
        return text
    from email.header import Header

    return Header(text, "utf-8", maxlinelen=0).encode()
