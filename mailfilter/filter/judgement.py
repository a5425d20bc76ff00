"""A verdict, and the headers that carry it."""

import math
from typing import Final, Literal, NamedTuple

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


def _header_text(text: str) -> str:
    if text.isascii():
        return text
    from email.header import Header

    return Header(text, "utf-8", maxlinelen=0).encode()
