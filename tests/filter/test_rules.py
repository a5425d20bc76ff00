"""The verdict's rules and the scale, as tables."""

import re
from statistics import NormalDist, mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.bayes.calibration import Calibration, Weighing, calibrate, field_weights
from mailfilter.config.settings import Model
from mailfilter.filter.impersonation import Impersonation
from mailfilter.filter.rules import Facts, SenderLists, decide, may_yield_to_own_label
from mailfilter.filter.scale import Lacking, Rate, Scale, scale_for
from mailfilter.message.authentication import Findings
from mailfilter.message.digest import Digest
from mailfilter.store.senders import Standing

READY = Scale(0.3, 0, 12)
HAM, UNSURE, SPAM = -1, 0.1, 1
ANN = "ann@shop.example"
FIRM = {"name": "Shop", "result": "pass"}


def facts(name="", result="none", lists=(), copies="", poses=False, checked=True, **standing):
    return Facts(
        Digest(sender=ANN, sender_name=name),
        Standing(**standing),
        SenderLists(**dict(lists)),
        Findings(result, is_checked=checked),
        Impersonation("poses") if poses else None,
        copied_label=copies,
    )


RULES = [
    (HAM, {}, "ham", None),
    (UNSURE, {}, "unsure", None),
    (SPAM, {}, "spam", None),
    (SPAM, {"own_label": "ham", "lists": {"block": [ANN]}}, "ham", "you said"),
    (HAM, {"own_label": "spam", "lists": {"allow": [ANN]}}, "spam", "you said"),
    (SPAM, {"lists": {"allow": ["shop.example"]}, "copies": "spam"}, "ham", "allow list"),
    (SPAM, {"lists": {"allow": [ANN]}, "result": "fail"}, "spam", None),
    (SPAM, {"lists": {"allow": [ANN], "own": [ANN]}}, "spam", None),
    (HAM, {"lists": {"block": [ANN]}, "written_to": True}, "spam", "block list"),
    (SPAM, {"copies": "ham"}, "ham", "near-copy"),
    (SPAM, {"copies": "ham", "result": "fail"}, "spam", None),
    (HAM, {"copies": "spam"}, "spam", "near-copy"),
    (HAM, {"copies": "spam", "written_to": True}, "unsure", "written to"),
    (HAM, {"said": "spam", "times_said": 3, "junked_at": 2, "ham_at": 1}, "spam", "keep junking"),
    (HAM, {"said": "spam", "times_said": 2, "junked_at": 2, "ham_at": 1}, "ham", None),
    (HAM, {"said": "spam", "times_said": 3, "junked_at": 2, "result": "pass"}, "ham", None),
    (SPAM, {"is_reply": True, "is_private_reply": True}, "unsure", "reply"),
    (SPAM, {"is_reply": True}, "spam", None),
    (SPAM, {"is_reply": True, "ham": 1}, "unsure", "reply"),
    (SPAM, {"written_to": True, "result": "fail"}, "spam", None),
    (SPAM, {"written_to": True, "junked_at": 1}, "spam", None),
    (SPAM, {"rescued_at": 2, "junked_at": 1}, "unsure", "rescued"),
    (SPAM, {"rescued_at": 1, "junked_at": 2}, "spam", None),
    (SPAM, {"authenticated_ham": 3, "result": "pass", "junked_at": 1}, "unsure", "you keep"),
    (SPAM, {"authenticated_ham": 3, "result": "pass", "authenticated_junked_at": 1}, "spam", None),
    (SPAM, {"authenticated_ham": 2, "result": "pass"}, "spam", None),
    (SPAM, FIRM, "unsure", "agree"),
    (SPAM, FIRM | {"organisation_junked": True}, "spam", None),
    (SPAM, FIRM | {"poses": True}, "spam", None),
    (HAM, {"poses": True}, "unsure", "poses"),
    (HAM, {"result": "fail", "ham": 1, "authenticated_ham": 1}, "unsure", "fails"),
    (HAM, {"result": "fail", "written_to": True}, "unsure", "fails"),
    (HAM, {"result": "fail", "ham": 9}, "ham", None),
    (HAM, {"ham": 3, "authenticated_ham": 3}, "unsure", "not authenticated"),
    (HAM, {"ham": 3, "authenticated_ham": 3, "checked": False}, "ham", None),
    (HAM, {"ham": 4, "authenticated_ham": 3}, "ham", None),
]


@pytest.mark.parametrize(("score", "known", "verdict", "rule"), RULES, ids=str)
def test_the_rules_in_their_order(score, known, verdict, rule):
    judged = decide(score, READY, facts(**known))
    assert judged.verdict == verdict
    assert rule in judged.rule if rule else judged.rule is None


@pytest.mark.parametrize("scale", [READY, READY._replace(missing=Lacking(spam=1))])
@pytest.mark.parametrize("label", ["ham", "spam"])
def test_a_message_is_looked_up_whenever_a_lesson_about_it_would_tell(scale, label):
    for score, known, *_ in RULES:
        unknown = known | {label: known.get(label, 1), "own_label": ""}
        judged = decide(score, scale, facts(**unknown))
        if judged != decide(score, scale, facts(**unknown | {"own_label": label})):
            assert may_yield_to_own_label(judged, facts(**unknown)), known


def test_with_too_few_lessons_only_near_copies_are_junked():
    unready = READY._replace(missing=Lacking(spam=1))
    judged = [decide(SPAM, unready, facts(copies=copies)) for copies in ("", "spam")]
    assert [(one.verdict, one.rule[:11]) for one in judged] == [
        ("unsure", "too few les"),
        ("spam", "a near-copy"),
    ]


@given(st.floats(-500, 500), st.sampled_from(RULES))
def test_headers_always_agree_with_the_verdict(score, row):
    judged = decide(score, READY, facts(**row[1]))
    headers = "\n".join(judged.headers())
    answer, points, stars = re.search(
        r"Status: (Yes|No), score=(\S+) required=5.0.*\n.*Level: (\**)", headers
    ).groups()
    is_spam = judged.verdict == "spam"
    assert is_spam == (answer == "Yes") == (float(points) >= 5) == ("X-Spam-Flag: YES" in headers)
    assert float(points) < 10
    assert len(stars) == max(int(float(points)), 0)
    assert 0 <= judged.probability <= 1


def threshold(
    ham=1000, spread=0.2, caution="normal", slips=0, odd=0, guarded=0, seed=0, aside=0, spam=0.4
):
    """`spread` is that of the ham's scores, and `spam` that of the spam's."""
    chance = np.random.default_rng(seed)
    scores = np.sort([*chance.normal(-0.9, spread, ham), *[0.35] * odd, *[1.0] * slips])
    lessons = Calibration(Weighing(np.ones(1)), scores, np.sort(chance.normal(0.9, spam, 300)))
    # The model sets most slips aside.
    held = {"ham": len(scores) + 2 * slips, "spam": 300 + aside}
    return scale_for(Model(caution=caution), held, lessons, guarded).threshold


@pytest.mark.parametrize("ham", [50, 300, 2000])
@pytest.mark.parametrize("spread", [0.1, 0.25, 0.35])
def test_the_threshold_junks_at_most_one_in_a_thousand_of_the_user_s_ham(ham, spread):
    below = NormalDist(-0.9, spread).cdf
    assert mean(1 - below(threshold(ham, spread, seed=seed)) for seed in range(100)) < 0.001


def test_the_threshold_follows_the_ham_and_the_setting_but_not_slips():
    assert threshold(spread=0.45) > threshold() + 0.2
    assert threshold(ham=25) > threshold() + 0.3
    assert threshold(caution="low") < threshold() < threshold(caution="high")
    assert threshold(slips=10) == pytest.approx(threshold(), abs=0.01)


@pytest.mark.parametrize("ham", [3000, 20_000])
def test_a_rare_kind_of_ham_is_spared_once_it_is_plainly_over_one_in_a_thousand(ham):
    assert threshold(ham, odd=ham // 400) >= 0.35 > 0.2 > threshold(ham, odd=ham // 1000)


def test_too_little_ham_to_show_every_kind_raises_the_threshold_unless_rules_guard_such_mail():
    assert threshold(100) - 0.2 > threshold(400) > threshold(1000) + 0.05
    assert threshold(200, guarded=120) < threshold(200) - 0.2
    assert threshold(200, slips=3) == pytest.approx(threshold(200), abs=0.05)


def test_the_threshold_rises_where_no_spam_lesson_is_lost_by_it_up_to_a_limit():
    assert threshold() + 0.2 < threshold(spam=0.05) < 0.5


def test_spam_lessons_that_are_set_aside_make_it_more_careful_up_to_a_limit():
    assert threshold() < threshold(aside=10) < threshold(aside=100) == threshold(aside=300)


@pytest.mark.parametrize(("others_of_ham", "is_caught"), [(-1, True), (1, False)])
def test_padding_is_seen_through_only_by_fields_that_tell_the_user_s_ham(others_of_ham, is_caught):
    def message(words, others):
        return np.array([[words, others, others, words, others]], np.float32)

    weighing = calibrate(message(-1, others_of_ham), message(1, 1)).weighing
    assert (weighing.total(message(-1, 1))[0] > 0.5) == is_caught


def test_no_field_outvotes_the_rest():
    assert Weighing(np.full(5, 0.2)).total(np.array([[-1, -1, -1, -1, 9]], np.float32))[0] < 0


def test_a_field_that_says_little_counts_little():
    chance = np.random.default_rng(0)
    ham, spam = (chance.normal([side, 0], 0.5, (500, 2)).astype(np.float32) for side in (-1, 1))
    assert field_weights(ham, spam) == pytest.approx([1, 0], abs=0.06)
    assert field_weights(ham, spam[:2]) == pytest.approx([0.5, 0.5], abs=0.06)


@pytest.mark.parametrize(
    ("counts", "bounds"), [((0, 100), (0, 0.037)), ((5, 50), (0.043, 0.214)), ((0, 0), (0, 1))]
)
def test_no_mistakes_among_a_few_is_no_promise(counts, bounds):
    assert Rate.of(*counts)[2:] == pytest.approx(bounds, abs=0.001)
