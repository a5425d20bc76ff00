import pytest
from msgspec.structs import replace

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.config.settings import Settings
from mailfilter.filter import Batch
from mailfilter.filter.near_copies import is_near_copy
from mailfilter.message.parse import parse, parse_unidentified
from tests.support.programs import account_table
from tests.support.rig import teach_basics


def test_spam_lessons_alone_junk_nothing_however_the_user_confirms_them():
    with Filter(Settings()) as filter_:
        for number in range(100):
            filter_.screen(make("spam", number), ["default"], "proxy")
            filter_.teach(make("spam", number), "spam")
        judged = filter_.judge(make("spam", 500))
        assert (judged.verdict, judged.ready) == ("unsure", False)


def test_a_near_copy_of_junked_mail_is_spam_until_its_sender_s_ham_is_kept_again():
    with Filter(Settings()) as filter_:
        filter_.teach(make("sly", 1), "spam")
        assert filter_.judge(make("sly", 2)).rule == "a near-copy of mail that you junked"
        filter_.teach(make("sly", 3), "ham")
        assert filter_.judge(make("sly", 2)).verdict != "spam"


@pytest.mark.parametrize("sender", ["ann@friends.example", "no address"])
def test_the_user_s_word_holds_though_identities_are_worked_out_only_as_needed(sender):
    slips = {"ham": make("spam", 900, From=sender), "spam": make("ham", 900, From=sender)}
    raws = [*slips.values(), make("ham", 901, From="new@strangers.example")]
    with Filter(Settings()) as filter_:
        teach_basics(filter_)
        for label, raw in slips.items():
            filter_.teach(raw, label)
        *parsed, (stranger, _) = parse_unidentified(raws)
        batch = Batch.unidentified([*parsed, (stranger, pytest.fail)], "adaptive")
        judged = filter_.judge_batch(batch, "default")
        assert [one.verdict for one in judged] == ["ham", "spam", "ham"]
        assert [one.rule for one in judged] == [filter_.judge(raw).rule for raw in raws]
        assert "you said" in judged[1].rule


def test_notes_under_one_long_footer_are_not_near_copies():
    footer = " ".join(f"footer{number}" for number in range(60))
    one, other = (
        parse(make("ham", 1, Subject="", body=f"{note} {footer}"))
        for note in ("Buy my pills now", "How do I build it")
    )
    assert not is_near_copy(one, other)
    assert is_near_copy(one._replace(subject="Offer 1"), other._replace(subject="Offer 2"))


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
