"""No order of lessons, and no few slips, may tip the model."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demo.mail import make
from mailfilter import Filter
from mailfilter.bayes import Adaptive
from mailfilter.config.settings import Settings
from mailfilter.filter import Batch, Lesson, Source
from mailfilter.filter.batch import batched
from mailfilter.filter.near_copies import is_near_copy
from mailfilter.message.digest import Digest
from mailfilter.message.parse import parse
from tests.support.rig import model_of, teach_basics

SEEDS = st.integers(0, 10**6)
LABELS = st.sampled_from(["ham", "spam"])
LESSONS, TESTED = 120, 1000


@cache
def mail(label, number):
    """Most words and headers are common to all mail, which is what lets a run tip a model."""
    chance = random.Random(f"{label}{number}")

    def words(count):
        topics = chance.choices(["common", label, "ham", "spam"], [75, 15, 5, 5], k=count)
        return " ".join(f"{topic}{int(chance.paretovariate(0.4))}" for topic in topics)

    sender = f"{words(1)}@{label}{chance.randrange(400)}.example"
    headers = f"from {sender}\nreceived by mx.example.test {words(6)}\nx-mailer {words(3)}"
    return Digest(f"{label}.{number}", "", sender, words(6), headers, words(80))


@cache
def unseen(label):
    digests = [mail(label, -1 - number) for number in range(TESTED)]
    return [Batch.of(group, "adaptive") for group in batched(digests, 100)]


def some(label, seed, count=LESSONS, start=0):
    return [(label, mail(label, seed + start + number)) for number in range(count)]


def mixed(seed):
    return random.Random(seed).sample(some("ham", seed) + some("spam", seed), 2 * LESSONS)


def mistakes(at_once, one_by_one=()):
    """Ham junked and spam missed."""
    with Filter(Settings()) as filter_:

        def taught(lessons):
            return filter_.prepare([d for _, d in lessons]), [Lesson(label) for label, _ in lessons]

        filter_.teach_many(map(taught, batched(at_once)), "default")
        for lesson in one_by_one:
            filter_.teach_batch(*taught([lesson]), "default")
        junked, caught = (
            sum(
                j.verdict == "spam"
                for b in unseen(label)
                for j in filter_.judge_batch(b, "default")
            )
            for label in ("ham", "spam")
        )
    return junked, TESTED - caught


def assert_within_bounds(found, seed):
    junked, missed = mistakes(mixed(seed))
    assert missed < TESTED / 4, "a model that catches nothing is steady too"
    assert found[0] <= junked + 3
    assert found[1] <= missed + TESTED / 10


@settings(max_examples=4)
@given(SEEDS, st.permutations(["ham", "spam"]), st.booleans())
def test_one_label_after_the_other(seed, labels, at_once):
    first, second = (some(label, seed) for label in labels)
    assert_within_bounds(mistakes(first + second) if at_once else mistakes(first, second), seed)


@settings(max_examples=4)
@given(SEEDS, LABELS)
def test_200_more_of_one_label(seed, label):
    assert_within_bounds(mistakes(mixed(seed), some(label, seed, 200, LESSONS)), seed)


@settings(max_examples=6)
@given(SEEDS, st.permutations(["ham", "spam"]))
def test_10_slips_in_a_row(seed, labels):
    true, said = labels
    slips = [(said, digest) for _, digest in some(true, seed, 10, LESSONS)]
    assert_within_bounds(mistakes(mixed(seed), slips), seed)


@settings(max_examples=3)
@given(SEEDS)
def test_categories_in_runs(seed):
    def errors(lessons):
        model = Adaptive(bits=18)
        for label, digest in lessons:
            model.learn(model.extract([digest]), label)
        return sum(
            int(
                (
                    np.take(model.labels, model.scores(unseen(label)[0].features).argmax(1))
                    != label
                ).sum()
            )
            for label in names
        )

    names = ["bills", "news", "trips"]
    in_runs = [lesson for name in names for lesson in some(name, seed, 40)]
    assert errors(in_runs) <= errors(random.Random(seed).sample(in_runs, len(in_runs))) + 9 < 60


def test_giving_many_lessons_the_other_label_at_once_is_as_good_as_teaching_them_rightly():
    other = {"ham": "spam", "spam": "ham"}
    wrong = [(other[label], digest) for label, digest in mixed(0)]
    assert_within_bounds(mistakes(wrong + mixed(0)), 0)


def test_more_disagreement_than_slips_can_explain_wins():
    with Filter(Settings()) as filter_:
        teach_basics(filter_, 25)
        for number in range(100, 300):
            filter_.teach(make("ham", number, From=f"a@list{number}.example"), "spam")
        assert filter_.judge(make("ham", 999, From="a@list999.example")).score > 0


@pytest.fixture
def doubting(monkeypatch):
    """A filter with lessons enough to set either label aside."""
    monkeypatch.setattr("mailfilter.bayes.slips.HAM_TO_DOUBT_HAM", 40)
    with Filter(Settings()) as filter_:
        teach_basics(filter_)
        yield filter_


@pytest.mark.parametrize("sender", ["same@first.example", "other@second.example"])
@pytest.mark.parametrize(("kind", "said"), [("ham", "spam"), ("spam", "ham")])
def test_a_lesson_that_is_set_aside_still_decides_its_near_copies(doubting, kind, said, sender):
    doubting.teach(make(kind, 100, From="same@first.example"), said)
    assert model_of(doubting).lessons == [40, 40]
    copy = make(kind, 100, From=sender, Message_ID="<copy@x.example>") + b"PS one more line\r\n"
    assert [doubting.judge(raw).verdict for raw in (copy, make(kind, 101))] == [said, kind]


@pytest.mark.parametrize("sender", ["Second <shop@second.example>", "new@known.example"])
def test_a_firm_s_own_mail_is_no_copy_of_the_imitation_that_was_junked(doubting, sender):
    doubting.teach(make("ham", 99, From="old@known.example"), "ham")
    doubting.teach(make("ham", 100, From="Second <shop@first.example>"), "spam")
    assert doubting.judge(make("ham", 100, From=sender)).verdict == "ham"


@pytest.mark.parametrize(
    ("sender", "parent", "verdict"),
    [
        ("ann@club.example", "<older@club.example>", "spam"),
        ("ann@club.example", "<junked@club.example>", "ham"),
        ("bob@club.example", "<older@club.example>", "ham"),
    ],
)
def test_an_answer_is_no_copy_of_what_it_quotes(doubting, sender, parent, verdict):
    doubting.teach(make("ham", 99, From="ann@club.example"), "ham")
    junked = make("ham", 100, From="ann@club.example", Message_ID="<junked@club.example>")
    doubting.teach(junked, "spam")
    assert doubting.judge(make("ham", 100, From=sender, In_Reply_To=parent)).verdict == verdict


@pytest.mark.parametrize(("earlier_slips", "verdict"), [(0, "spam"), (3, "ham")])
def test_after_several_slips_a_kept_sender_s_mail_must_be_more_alike(
    doubting, earlier_slips, verdict
):
    for number in range(3):
        doubting.teach(make("ham", 90 + number, From="bot@club.example"), "ham")
    for number in range(earlier_slips):
        doubting.teach(make("ham", 80 + number, From=f"a@slip{number}.example"), "spam")
    junked = make("ham", 100, From="bot@club.example")
    doubting.teach(junked, "spam")
    words = len(parse(junked).text.split())
    alike = junked + " ".join(f"q{number}" for number in range(words * 2 // 5)).encode()
    assert is_near_copy(parse(alike), parse(junked))
    assert doubting.judge(alike).verdict == verdict


def test_with_little_ham_no_ham_lesson_is_set_aside():
    with Filter(Settings()) as filter_:
        teach_basics(filter_)
        filter_.teach(make("spam", 100), "ham")
        assert model_of(filter_).lessons == [41, 40]


def test_two_ham_lessons_from_one_sender_are_no_slips(doubting):
    seeds = [parse(make("spam", number, From="odd@letter.example")) for number in (100, 101)]
    doubting.teach_batch(doubting.prepare(seeds), [Lesson("ham", Source.SEED)] * 2, "default")
    assert model_of(doubting).lessons[0] > 40


def test_spam_that_looks_like_ham_is_learned_while_most_spam_does(monkeypatch):
    monkeypatch.setattr("mailfilter.bayes.slips.SPAM_SCORE_TO_DOUBT_SPAM", 2)
    with Filter(Settings()) as filter_:
        teach_basics(filter_)
        filter_.teach(make("ham", 100, From="new@first.example"), "spam")
        assert model_of(filter_).lessons == [40, 41]


def test_junking_a_kept_sender_again_and_again_is_no_slip():
    with Filter(Settings()) as filter_:
        teach_basics(filter_)
        issues = [make("newsletter", n, From="editor@birds.example") for n in range(60)]
        for raw in issues[:50]:
            filter_.teach(raw, "ham")
        for raw in issues[50:53]:
            filter_.screen(raw, ["default"], "proxy")
            filter_.teach(raw, "spam")
        assert model_of(filter_).lessons[1] > 40
        assert {filter_.judge(raw).verdict for raw in issues[53:]} == {"spam"}
        assert filter_.judge(make("ham", 100)).verdict == "ham"
