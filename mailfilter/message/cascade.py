"""Which declarations of a page's style sheets hold for which of its elements."""

import re
from contextlib import suppress
from operator import itemgetter
from typing import Final, cast

from turbohtml import Document, Element, SelectorSyntaxError, XPath
from turbohtml.convert import css_specificity

from mailfilter.message.css import Declaration, holds_on_screen, read_sheet, worth_matching
from mailfilter.message.css_values import words
from mailfilter.message.page import Allowance

MAX_COMPOUND_CHARS: Final = 200
# Matching is paid for from the `Allowance`, in units of one element tested by the library. These
# are the costs of a step in Python and of a call of the library.
_STEP_COST: Final = 15
_CALL_COST: Final = 300
# A test also reads each element's attributes, which may be as long as the page.
_CHARS_PER_TEST: Final = 50

# In escapes and brackets, a comma or a space parts nothing.
_ENCLOSED: Final = r"\\[0-9a-fA-F]{1,6}\s?|\\.|\[[^\]]*+\]?|\((?:[^()]++|\([^)]*+\)?)*+\)?"
_SELECTOR: Final = re.compile(rf"(?:[^,(\[\\]++|{_ENCLOSED})++")
_STEP: Final = re.compile(rf"(?:([>+~])\s*+)?((?:[^\s>+~(\[\\]++|{_ENCLOSED})++)", re.A)
_FIRST_CLASS: Final = re.compile(r"[\w\s#>*]*+\.([\w-]++)(?![^\s.:>])", re.A)
_SIMPLE: Final = (
    r"[\w.#*|-]|[^\0-~]|\\[0-9a-f]{1,6}\s?|\\.|\[[^\[\]]*+\]|:(?:root|empty|(?:any-)?link|visited"
    r"|hover|active|focus|checked|(?:first|last|only|nth|nth-last)-(?:child|of-type))(?![\w\\-])"
    r"(?:\((?:[\dn+\s-]++|odd|even)\))?"
)
_TAME: Final = re.compile(
    rf"(?:{_SIMPLE}|:(?:not|is|where)\(\s*+(?:{_SIMPLE}|\s*+,\s*+)++\s*+\))++", re.A | re.I
)
_COUNT: Final = XPath("count(//*)")
_CLASSES: Final = XPath("//@class")
_AXES: Final = {
    "": XPath("$found/descendant::*"),
    ">": XPath("$found/*"),
    "+": XPath("$found/following-sibling::*[1]"),
    "~": XPath("$found/following-sibling::*"),
}


def sheet_declarations(
    tree: Document, chars: int, allowance: Allowance
) -> dict[Element, tuple[Declaration, ...]]:
    """By element, weakest first. `chars` is the length of the page's source."""
    sheets = (s.text for s in tree.iter_elements("style") if holds_on_screen(s.attr("media") or ""))
    rules = worth_matching([rule for sheet in sheets for rule in read_sheet(sheet)])
    if not rules:
        return {}
    matcher = _Matcher(tree, chars, allowance)
    matches = []
    for selectors, declarations in rules:
        listed = _SELECTOR.findall(selectors)
        if ",".join(filter(str.strip, listed)) != selectors:
            continue  # Browsers drop the whole rule if one selector is missing.
        for selector in listed:
            if elements := matcher.elements(selector, len(declarations)):
                with suppress(SelectorSyntaxError):
                    matches.append((css_specificity(selector), elements, declarations))
    found: dict[Element, list[Declaration]] = {}
    for _, elements, declarations in sorted(matches, key=itemgetter(0)):
        for element in elements:
            found.setdefault(element, []).extend(declarations)
    return {element: tuple(declarations) for element, declarations in found.items()}


def _is_tame(compound: str) -> bool:
    """The library can test it on an element without searching around that element."""
    if len(compound) > MAX_COMPOUND_CHARS:
        return False
    # A pseudo-class may be written with escapes.
    return bool(_TAME.fullmatch("".join(words(compound)) if "\\" in compound else compound))


class _Matcher:
    """Finds a selector's elements, or none once the allowance is spent.

    The cost of a whole selector cannot be foreseen, so the library gets one compound at a time:
    `p.note` and then `a` of `p.note > a`.
    """

    def __init__(self, tree: Document, chars: int, allowance: Allowance) -> None:
        self._tree, self._allowance = tree, allowance
        self._test_cost = int(cast(float, _COUNT(tree))) + chars // _CHARS_PER_TEST
        self._compounds: dict[str, list[Element]] = {}
        # Most of a newsletter's rules are for classes that it does not use.
        classes = set(cast(list[str], _CLASSES(tree)))
        self._classes = set(" ".join(classes).lower().split())

    def elements(self, selector: str, declarations: int) -> list[Element]:
        found: list[Element] = []
        if (start := _FIRST_CLASS.match(selector)) and start[1].lower() not in self._classes:
            return found
        for combinator, compound in _STEP.findall(selector):
            elements = self._compound(compound)
            if not self._spend(len(elements) * declarations * _STEP_COST):
                return []
            if found and elements:
                elements = self._related(elements, combinator, found)
            if not (found := elements):
                break
        return found

    def _compound(self, compound: str) -> list[Element]:
        if compound not in self._compounds:
            self._compounds[compound] = []
            tests = sum(map(compound.count, ".#[:,")) or 1
            if self._spend(_CALL_COST + tests * self._test_cost) and _is_tame(compound):
                with suppress(SelectorSyntaxError):
                    self._compounds[compound] = self._tree.select(compound)
        return self._compounds[compound]

    def _related(
        self, elements: list[Element], combinator: str, to: list[Element]
    ) -> list[Element]:
        if not self._spend(_CALL_COST + self._test_cost):
            return []
        reached = cast(list[Element], _AXES[combinator](self._tree, found=to))
        return list(set(elements).intersection(reached))

    def _spend(self, cost: int) -> bool:
        if cost > self._allowance.matching:
            return False
        self._allowance.matching -= cost
        return True
