import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.config.settings import Settings
from mailfilter.filter import verdict
from mailfilter.message.parse import parse
from tests.support.programs import account_table
from tests.support.rig import teach_basics


@given(
    st.floats(-500, 500),
    st.integers(0, 10**6),
    st.integers(0, 10**6),
    st.sampled_from([None, "ham", "unsure", "spam"]),
    st.sampled_from(["adaptive", "multinomial"]),
)
def test_headers_always_agree_with_the_verdict(score, ham, spam, overruled, kind):
    judged = verdict.by_score(score, verdict.scale_for(kind, ham, spam), ready=True)
    judged = verdict.overruled(judged, overruled, "a rule") if overruled else judged
    headers = "\n".join(judged.headers())
    answer, points, stars = re.search(
        r"Status: (Yes|No), score=(\S+) required=5.0.*\n.*Level: (\**)", headers
    ).groups()
    is_spam = judged.verdict == "spam"
    assert is_spam == (answer == "Yes") == (float(points) >= 5) == ("X-Spam-Flag: YES" in headers)
    assert float(points) < 10
    assert len(stars) == max(int(float(points)), 0)
    assert 0 <= judged.probability <= 1


def test_the_threshold_is_higher_with_little_ham_or_much_spam():
    thresholds = [
        verdict.scale_for("adaptive", *counts).threshold
        for counts in [(1000, 20), (1000, 1000), (25, 25), (20, 1000)]
    ]
    assert thresholds == sorted(thresholds)


def test_spam_lessons_alone_junk_nothing_until_the_user_confirms_a_flood():
    with Filter(Settings()) as filter_:
        for number in range(100):
            filter_.teach(make("spam", number), "spam")
        judged = filter_.judge(make("spam", 500))
        assert judged.verdict == "unsure"
        for number in range(100, 120):
            filter_.screen(make("spam", number), ["default"], "proxy")
            filter_.teach(make("spam", number), "spam")
        assert [filter_.judge(make(kind, 500)).verdict for kind in ("spam", "ham")] == [
            "spam",
            "unsure",
        ]
        for number in range(3):
            filter_.screen(make("ham", number), ["default"], "proxy")
        assert filter_.judge(make("spam", 500)).verdict == "unsure"


def test_a_near_copy_of_junked_mail_is_spam_until_its_sender_s_ham_is_kept_again():
    with Filter(Settings()) as filter_:
        filter_.teach(make("sly", 1), "spam")
        assert filter_.judge(make("sly", 2)).rule == "a near-copy of mail that you junked"
        filter_.teach(make("sly", 3), "ham")
        assert filter_.judge(make("sly", 2)).verdict != "spam"


def test_notes_under_one_long_footer_are_not_near_copies():
    footer = " ".join(f"footer{number}" for number in range(60))
    one, other = (
        parse(make("ham", 1, Subject="", body=f"{note} {footer}"))
        for note in ("Buy my pills now", "How do I build it")
    )
    assert not verdict.is_near_copy(one, [other])
    assert verdict.is_near_copy(
        one._replace(subject="Offer 1"), [other._replace(subject="Offer 2")]
    )


@pytest.mark.parametrize(
    ("kind", "sender", "results", "expected"),
    [
        ("spam", "a@friends.example", None, "ham"),
        ("spam", "A+tag@mail.Friends.example", None, "ham"),
        ("spam", "a@notfriends.example", None, "spam"),
        ("spam", "a@friends.example", "mx; dmarc=fail", "spam"),
        ("spam", "me@friends.example", None, "spam"),
        ("ham", "pest@friends.example", None, "spam"),
        ("ham", "a@pests.example", None, "spam"),
        ("spam", "kind@pests.example", None, "ham"),
    ],
)
def test_allow_and_block_lists(kind, sender, results, expected):
    lists = (
        '[senders]\nallow = ["friends.example"]\nblock = ["Pest@friends.example",'
        ' "@pests.example"]\n'
    )
    settings = parse_settings(
        lists + account_table(1, "me@friends.example", allow=["kind@pests.example"]), None
    )
    with Filter(replace(settings, state_dir=None)) as filter_:
        teach_basics(filter_, 80)
        raw = make(kind, 100, From=sender, Authentication_Results=results)
        assert filter_.judge(raw).verdict == expected
        opposite = "ham" if expected == "spam" else "spam"
        filter_.teach(raw, opposite)
        assert filter_.judge(raw).verdict == opposite
