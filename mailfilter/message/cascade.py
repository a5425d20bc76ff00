"""Which declarations of a page's style sheets hold for which of its elements."""

import re
from contextlib import suppress
from typing import Final

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from mailfilter.message.css import Declaration, Rule, Step, holds_on_screen, read_sheet
from mailfilter.message.page import Allowance

MAX_COMPOUND_CHARS: Final = 200
# What a step in Python, and a call of the library, cost in elements that the library tests.
_STEP_COST: Final = 15
_CALL_COST: Final = 300
# The library's time for a combinator or a search inside parentheses has no bound.
_SIMPLE: Final = r"(?:[\w.#:*-]|\[[^\[\]\\]*+\])++"
_TAME: Final = re.compile(
    rf"[^(]*+|(?:{_SIMPLE}|(?<!(?i:has))\((?:[\dn+\s-]++|{_SIMPLE}(?:, ?{_SIMPLE})*+)\))++"
)


def sheet_declarations(
    tree: LexborHTMLParser, tags: int, allowance: Allowance, renamed: re.Pattern[str] | None
) -> dict[int, list[Declaration]]:
    """By element, weakest first. Tags that match `renamed` have a hyphen after their name."""
    sheets = [s.text() for s in tree.tags("style") if holds_on_screen(s.attrs.get("media") or "")]
    if not sheets:
        return {}
    present = _classes_and_ids(tree)
    rules = [rule for sheet in sheets for rule in read_sheet(sheet, present)]
    matcher = _Matcher(tree, tags, allowance, renamed)
    found: dict[int, list[Declaration]] = {}
    for rule in sorted(rules, key=lambda rule: rule.specificity):
        for element in matcher.elements(rule):
            found.setdefault(element, []).extend(rule.declarations)
    return found


def _classes_and_ids(tree: LexborHTMLParser) -> set[str]:
    classes = " ".join({node.attrs.get("class") or "" for node in tree.css("[class]")})
    ids = {f"#{node.id}".lower() for node in tree.css("[id]")}
    return ids | {f".{name}" for name in classes.lower().split()}


class _Matcher:
    """The library matches each compound. Combinators are followed here, where it can be stopped."""

    def __init__(
        self,
        tree: LexborHTMLParser,
        tags: int,
        allowance: Allowance,
        renamed: re.Pattern[str] | None,
    ) -> None:
        self._tree, self._tags, self._allowance, self._renamed = tree, tags, allowance, renamed
        self._compounds: dict[str, list[LexborNode]] = {}

    def elements(self, rule: Rule) -> set[int]:
        found: set[int] = set()
        for step in rule.steps:
            nodes = self._compound(step.compound)
            if not self._spend(len(nodes) * len(rule.declarations) * _STEP_COST):
                return set()
            found = {n.mem_id for n in nodes if not found or self._follows(n, step, found)}
            if not found:
                break
        return found

    def _compound(self, compound: str) -> list[LexborNode]:
        if compound not in self._compounds:
            self._compounds[compound] = []
            cost = self._tags * (
                1 + compound.count("[") + compound.lower().count("-of-") * self._tags
            )
            cost += _CALL_COST + compound.lower().count("nth-") * self._tags**2
            is_tame = len(compound) <= MAX_COMPOUND_CHARS and _TAME.fullmatch(compound)
            if is_tame and self._spend(cost):
                query = self._renamed.sub(r"\g<0>-", compound) if self._renamed else compound
                with suppress(SelectolaxError, UnicodeError):  # an escape can name a surrogate
                    self._compounds[compound] = self._tree.css(query)
        return self._compounds[compound]

    def _follows(self, node: LexborNode, step: Step, earlier: set[int]) -> bool:
        other: LexborNode | None = node
        while other is not None and self._spend(_STEP_COST):
            other = other.parent if step.combinator in " >" else other.prev
            if other is not None and other.is_element_node:
                if other.mem_id in earlier:
                    return True
                if step.combinator in ">+":
                    break
        return False

    def _spend(self, cost: int) -> bool:
        if cost > self._allowance.matching:
            return False
        self._allowance.matching -= cost
        return True
