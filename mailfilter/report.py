"""The report page. It has no script and loads nothing, and all text from mail is escaped."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from html import escape
from typing import Final

from mailfilter.filter.verdict import SPAM_POINTS
from mailfilter.store.history import Outcome
from mailfilter.text import printable

SECOND_LOOKS: Final = 25
MAX_COLUMNS: Final = 60

_LOWEST, _HIGHEST = -10, 10
_STYLE: Final = """
:root { color-scheme: light dark; --line: #8885; --soft: #888 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 0 auto; padding: 1rem }
h1 { margin-bottom: 0 } h2 { margin: 2rem 0 .3rem; font-size: 1.15rem }
p, .axis, small { color: var(--soft) } p { margin: .2rem 0 .8rem }
.totals { display: grid; grid-template-columns: repeat(auto-fit, minmax(8rem, 1fr)); gap: .6rem }
.totals div { border: 1px solid var(--line); border-radius: .4rem; padding: .5rem .8rem }
.totals b { display: block; font-size: 1.6rem }
.chart { display: flex; height: 9rem; border-block: 1px solid var(--line); position: relative }
.column { flex: 1; display: flex; flex-direction: column-reverse; padding: 0 .5px }
.axis { display: flex; justify-content: space-between; font-size: .8rem }
.key i { display: inline-block; width: .7rem; height: .7rem; margin: 0 .3rem 0 .7rem }
.mark { position: absolute; inset-block: 0; border-left: 2px dashed var(--soft); font-size: .8rem;
        padding-left: .2rem }
.ham { background: #3b82c4 } .unsure, .missed { background: #e6a817 }
.spam, .junked { background: #cf4a3c }
table { width: 100%; border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .35rem .6rem .35rem 0;
         border-bottom: 1px solid var(--line); white-space: nowrap }
td:last-child { white-space: normal; overflow-wrap: anywhere; width: 100% }
td small { display: block }
"""


def render(
    outcomes: Sequence[Outcome], user: str, since: float, now: float, unsure_points: float
) -> str:
    last = date.fromtimestamp(now)
    first = min(
        [last - timedelta(days=6), *(date.fromtimestamp(outcome.time) for outcome in outcomes[:1])]
    )
    totals = {
        "judged": len(outcomes),
        "caught": sum(outcome.caught for outcome in outcomes),
        "missed": sum(outcome.missed for outcome in outcomes),
        "wrongly junked": sum(outcome.wrongly_junked for outcome in outcomes),
    }
    verdicts = [(outcome.time, outcome.verdict) for outcome in outcomes]
    mistakes = [
        (o.time, "missed" if o.missed else "junked")
        for o in outcomes
        if o.missed or o.wrongly_junked
    ]
    kinds = {"ham": "ham", "unsure": "unsure", "spam": "spam"}
    tiles = "".join(f"<div><b>{count:,}</b>{name}</div>" for name, count in totals.items())
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>mailfilter report</title><style>{_STYLE}</style>
<h1>mailfilter report</h1>
<p>Model {_text(user)}, {date.fromtimestamp(max(since, 0))} to {last}</p>
<div class="totals">{tiles}</div>
<h2>Verdicts over time</h2>
{_timeline(verdicts, kinds, first, last)}
<h2>Mistakes that you corrected</h2>
{_timeline(mistakes, {"missed": "spam missed", "junked": "wrongly junked"}, first, last)}
<h2>Scores</h2>
{_histogram(outcomes, kinds, unsure_points)}
<h2>Junked mail worth a second look</h2>
{_second_looks(outcomes)}
</html>
"""


def _timeline(
    events: Sequence[tuple[float, str]], kinds: Mapping[str, str], first: date, last: date
) -> str:
    days = (last - first).days + 1
    step = math.ceil(days / MAX_COLUMNS)
    counts = Counter(
        ((date.fromtimestamp(time) - first).days // step, kind) for time, kind in events
    )
    names = [str(first + timedelta(days=start)) for start in range(0, days, step)]
    return _chart(
        names, counts, kinds, "a day" if step == 1 else f"in {step} days", [str(first), str(last)]
    )


def _histogram(outcomes: Sequence[Outcome], kinds: Mapping[str, str], unsure_points: float) -> str:
    counts = Counter(
        (math.floor(2 * (outcome.points - _LOWEST)), outcome.verdict) for outcome in outcomes
    )
    names = [f"{half / 2} points" for half in range(2 * _LOWEST, 2 * _HIGHEST)]
    marks = "".join(
        '<span class="mark"'
        f' style="left:{100 * (max(points, _LOWEST) - _LOWEST) / (_HIGHEST - _LOWEST):.1f}%;'
        f'padding-top:{row * 1.2}rem">{name}</span>'
        for row, (name, points) in enumerate((("spam", SPAM_POINTS), ("unsure", unsure_points)))
    )
    return _chart(names, counts, kinds, "in half a point", ["-10", "-5", "0", "5", "10"], marks)


def _chart(
    names: Sequence[str],
    counts: Counter[tuple[int, str]],
    kinds: Mapping[str, str],
    unit: str,
    axis: Sequence[str],
    marks: str = "",
) -> str:
    if not counts:
        return "<p>None in this time.</p>"
    tallest = max(1, *(sum(counts[column, kind] for kind in kinds) for column in range(len(names))))
    columns = []
    for column, name in enumerate(names):
        present = {kind: counts[column, kind] for kind in kinds if counts[column, kind]}
        title = ", ".join([name, *(f"{count} {kinds[kind]}" for kind, count in present.items())])
        bars = (
            f'<i class="{kind}" style="height:{100 * count / tallest:.2f}%"></i>'
            for kind, count in present.items()
        )
        columns.append(f'<div class="column" title="{title}">{"".join(bars)}</div>')
    key = "".join(f'<i class="{kind}"></i>{name}' for kind, name in kinds.items())
    return (
        f'<p class="key">Up to {tallest:,} {unit}.{key}</p><div'
        f' class="chart">{"".join(columns)}{marks}</div><div'
        f' class="axis">{"".join(f"<span>{label}</span>" for label in axis)}</div>'
    )


def _second_looks(outcomes: Sequence[Outcome]) -> str:
    unconfirmed = [
        outcome for outcome in outcomes if outcome.verdict == "spam" and not outcome.correction
    ]
    rows = "".join(
        f"<tr><td>{outcome.points:.1f}</td><td>{outcome.id}</td>"
        f"<td>{_text(outcome.subject or '(no subject)')}"
        f"<small>{_text(outcome.sender)}, {date.fromtimestamp(outcome.time)}</small></td></tr>"
        for outcome in sorted(unconfirmed, key=lambda outcome: (outcome.points, -outcome.time))[
            :SECOND_LOOKS
        ]
    )
    if not rows:
        return "<p>None in this time.</p>"
    return (
        "<p>Lowest scores first. Drag any that you want out of Junk."
        " <code>mailfilter explain --entry N</code> shows why it went there.</p>"
        f"<table><tr><th>Score</th><th>Entry</th><th>Message</th></tr>{rows}</table>"
    )


def _text(text: str) -> str:
    return f"<bdi>{escape(printable(text))}</bdi>"
