"""The report page. It has no script and loads nothing, and all text from mail is escaped."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from importlib.resources import files
from typing import Final

from jinja2 import Environment, StrictUndefined, Template

from mailfilter.filter import Outcome
from mailfilter.filter.judgement import SPAM_POINTS
from mailfilter.text import printable

SECOND_LOOKS: Final = 25
MAX_COLUMNS: Final = 60

_LOWEST, _HIGHEST = -10, 10


def render(
    outcomes: Sequence[Outcome], user: str, since: float, now: float, unsure_points: float
) -> str:
    last = date.fromtimestamp(now)
    first = min([last - timedelta(days=6), *(date.fromtimestamp(o.time) for o in outcomes[:1])])
    days = (last - first).days + 1
    step = math.ceil(days / MAX_COLUMNS)
    periods = [str(first + timedelta(days=start)) for start in range(0, days, step)]
    dated = [((date.fromtimestamp(o.time) - first).days // step, o) for o in outcomes]
    missed = [(period, "missed") for period, o in dated if o.missed]
    junked = [(period, "junked") for period, o in dated if o.wrongly_junked]
    unconfirmed = [o for o in outcomes if o.junked and not o.correction]
    return _template().render(
        user=user,
        since=max(since, 0),
        first=first,
        last=last,
        step=step,
        totals={
            "judged": len(outcomes),
            "caught": sum(o.caught for o in outcomes),
            "missed": len(missed),
            "wrongly junked": len(junked),
        },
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
        second_looks=sorted(unconfirmed, key=lambda o: (o.points, -o.time))[:SECOND_LOOKS],
    )


def _columns(
    names: Sequence[str], events: Iterable[tuple[int, str]]
) -> list[tuple[str, Counter[str]]]:
    """Each column's name and counts by kind, from each event's column number and kind."""
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for column, kind in events:
        counts[column][kind] += 1
    return [(name, counts[column]) for column, name in enumerate(names)]


def _template() -> Template:
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters.update(
        printable=printable, date=date.fromtimestamp, thousands="{:,}".format, total=Counter.total
    )
    return jinja.from_string((files("mailfilter") / "report.html.jinja").read_text("utf-8"))
