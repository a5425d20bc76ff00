"""Choose the mail that its owner should look at, and give a reason for each. Pure."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Final, NamedTuple

from mailfilter.filter import Aside, Source
from mailfilter.filter.doubts import Case, Sender
from mailfilter.filter.kept import SURE_POINTS
from mailfilter.filter.rules import BY_OTHERS
from mailfilter.message.folders import Role

SUBJECT_CHARS: Final = 120
NAME_CHARS: Final = 40
ADDRESS_CHARS: Final = 70


class Kind(StrEnum):
    JUNKED = "junked"
    """By us or by the server."""
    SET_APART = "set apart"
    """In the unsure folder."""
    UNSURE = "unsure"
    """In the inbox."""
    LEFT = "left"
    """Spam in the inbox: tagged, only watched, or read before it could be moved."""


class Item(NamedTuple):
    entry: int
    """Its number in history."""
    time: float
    points: float
    name: str
    address: str
    subject: str
    reason: str


class Section(NamedTuple):
    kind: Kind
    items: list[Item]
    total: int
    """How many there are, with those that there was no room for."""
    folder: str
    """Where the first of them is, if that is known."""


class Figures(NamedTuple):
    judged: int
    caught: int
    filed: int
    """In Junk, by the server."""
    unsure: int
    missed: int
    wrongly_junked: int

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Figures":
        outcomes = [case.outcome for case in cases]
        return cls(
            len(outcomes),
            sum(one.caught for one in outcomes),
            sum(map(_is_by_server, cases)),
            sum(case.outcome.verdict == "unsure" and not _is_by_server(case) for case in cases),
            sum(one.missed for one in outcomes),
            sum(one.wrongly_junked for one in outcomes),
        )

    def in_words(self) -> list[tuple[int, str]]:
        names = (
            "messages judged",
            "spam caught",
            "junked by your provider",
            "unsure",
            "spam missed",
            "wrongly junked",
        )
        return list(zip(self, names, strict=True))


def choose(cases: Iterable[Case], most: int, sender_of: Callable[[Case], Sender]) -> list[Section]:
    """Up to `most` of each kind, those first that are likeliest to be in the wrong place."""
    by_kind: dict[Kind, list[Case]] = {kind: [] for kind in Kind}
    for case in cases:
        if kind := kind_of(case):
            by_kind[kind].append(case)
    sections = []
    for kind, found in by_kind.items():
        if ranked := sorted(found, key=lambda case: _rank(case, kind)):
            items = [_item(case, kind, sender_of(case)) for case in ranked[:most]]
            place = ranked[0].place
            sections.append(Section(kind, items, len(ranked), place.folder if place else ""))
    return sections


def kind_of(case: Case) -> Kind | None:
    """None for mail that is not in doubt, or that its owner has dealt with."""
    outcome = case.outcome
    if case.place:
        role = case.place.role
    else:
        role = Role.JUNK if outcome.junked or _is_by_server(case) else Role.INBOX
    # With neither, `forget` has erased it, or there is nothing to know it by.
    if case.lesson is Source.USER or not (outcome.sender or outcome.subject):
        return None
    if role is Role.JUNK:
        return Kind.JUNKED
    if role is Role.UNSURE:
        return Kind.SET_APART
    if role is not Role.INBOX or case.lesson or outcome.verdict == "ham":
        return None
    return Kind.UNSURE if outcome.verdict == "unsure" else Kind.LEFT


def _reason(case: Case, kind: Kind, sender: Sender) -> str:
    """Without a capital or a full stop."""
    outcome = case.outcome
    if kind is Kind.JUNKED and _is_by_server(case):
        if sender.protection:
            return f"your provider junked it, but {_as_clause(sender.protection)}"
        if sender.suspicion:
            return f"your provider junked it, and {_as_clause(sender.suspicion)}"
        if outcome.verdict == "spam":
            return "your provider junked it, and it reads like your spam"
        if case.ready and outcome.verdict == "ham":
            return "your provider junked it, but it reads like mail that you keep"
        return "your provider junked it, and mailfilter is unsure"
    if outcome.verdict == "spam" and case.rule:
        return _as_clause(case.rule)
    if sender.suspicion:
        return _as_clause(sender.suspicion)
    if kind in (Kind.JUNKED, Kind.LEFT):
        is_sure = outcome.points >= SURE_POINTS
        return (
            "it reads much like your spam" if is_sure else "a close call: it reads a bit like spam"
        )
    if not case.ready:
        return "there are too few lessons yet to tell"
    if sender.protection:
        return f"it reads a bit like spam, but {_as_clause(sender.protection)}"
    return "it reads partly like spam, and partly like mail that you keep"


def _as_clause(rule: str) -> str:
    """Some rules are worded without a subject."""
    if rule.startswith(("a ", "an ")):
        return f"it is {'from ' * ('sender' in rule)}{rule}"
    return f"it {rule}" if rule.startswith("calls ") else rule


def _is_by_server(case: Case) -> bool:
    return case.outcome.aside == Aside.FILED or bool(case.place and case.place.by_server)


def _rank(case: Case, kind: Kind) -> tuple[bool, float, float]:
    # Spam by a rule, such as the block list, is the user's own choice, whatever its score.
    by_rule = case.outcome.verdict == "spam" and case.rule not in (None, "", BY_OTHERS)
    sign = -1 if kind is Kind.UNSURE else 1
    # Points stop at the ends of their scale, and probabilities do not.
    return by_rule, sign * case.outcome.points, sign * case.probability


def _item(case: Case, kind: Kind, sender: Sender) -> Item:
    outcome, reason = case.outcome, _reason(case, kind, sender)
    return Item(
        outcome.id,
        outcome.time,
        outcome.points,
        name="" if sender.name.lower() == outcome.sender else _cut(sender.name, NAME_CHARS),
        # The end of an address says whose it is.
        address=_cut(outcome.sender[::-1], ADDRESS_CHARS)[::-1],
        subject=_cut(outcome.subject, SUBJECT_CHARS),
        reason=f"{reason[0].upper()}{reason[1:]}.",
    )


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
