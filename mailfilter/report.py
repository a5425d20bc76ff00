"""The report page. It has no script and loads nothing, and all text from mail is escaped."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from functools import partial
from typing import Final

from mailfilter.filter import Filter
from mailfilter.filter.judgement import SPAM_POINTS
from mailfilter.review.choice import Figures, choose
from mailfilter.review.templates import template
from mailfilter.review.wording import wording

MOST_OF_A_KIND: Final = 25
MAX_COLUMNS: Final = 60

_LOWEST, _HIGHEST = -10, 10


def render(filter_: Filter, user: str, since: float) -> str:
    cases = filter_.doubts.cases(user, since)
    outcomes = [case.outcome for case in cases]
    sections = choose(cases, MOST_OF_A_KIND, partial(filter_.doubts.sender_of, user=user))
    unsure_points = filter_.records.summary(user).scale.unsure_points
    addresses = [one for account in filter_.settings.accounts_of(user) for one in account.addresses]
    last = date.fromtimestamp(filter_.clock())
    first = min([last - timedelta(days=6), *(date.fromtimestamp(o.time) for o in outcomes[:1])])
    days = (last - first).days + 1
    step = math.ceil(days / MAX_COLUMNS)
    periods = [str(first + timedelta(days=start)) for start in range(0, days, step)]
    dated = [((date.fromtimestamp(o.time) - first).days // step, o) for o in outcomes]
    missed = [(period, "missed") for period, o in dated if o.missed]
    junked = [(period, "junked") for period, o in dated if o.wrongly_junked]
    return template("report.html").render(
        user=user,
        addresses=[address for address in dict.fromkeys(addresses) if address != user],
        since=max(since, 0),
        first=first,
        last=last,
        step=step,
        figures=Figures.of(cases).in_words(),
        verdicts=_columns(periods, ((period, o.verdict) for period, o in dated)),
        mistakes=_columns(periods, missed + junked),
        scores=_columns(
            [f"{half / 2} points" for half in range(2 * _LOWEST, 2 * _HIGHEST)],
            ((math.floor(2 * (o.points - _LOWEST)), o.verdict) for o in outcomes),
        ),
        score_axis=range(_LOWEST, _HIGHEST + 1, 5),
        marks=[
            (name, 100 * (max(points, _LOWEST) - _LOWEST) / (_HIGHEST - _LOWEST))
            for name, points in (("spam", SPAM_POINTS), ("unsure", unsure_points))
        ],
        sections=[(wording(section), section.items) for section in sections],
    )


def _columns(
    names: Sequence[str], events: Iterable[tuple[int, str]]
) -> list[tuple[str, Counter[str]]]:
    """Each column's name and counts by kind, from each event's column number and kind."""
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for column, kind in events:
        counts[column][kind] += 1
    return [(name, counts[column]) for column, name in enumerate(names)]
