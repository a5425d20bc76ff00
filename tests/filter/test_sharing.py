"""The model that a server's users share."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.settings import Account, Model, Proxy, Settings
from mailfilter.filter import Lesson, Search, Selection, Task, advice
from mailfilter.filter.advice import Vote, counted, is_carried
from mailfilter.filter.batch import batched
from mailfilter.message.parse import parse

BY_OTHERS = "others on this server junk mail like it"
WANTED = ["ham", "newsletter", "receipt"]


def teach(filter_, user, label_by_kind, start=600, count=40):
    mail = [(make(k, start + n), label) for n in range(count) for k, label in label_by_kind.items()]
    batches = (
        (filter_.prepare([parse(raw) for raw, _ in group]), [Lesson(label) for _, label in group])
        for group in batched(mail)
    )
    filter_.teach_many(batches, user)


def junked(filter_, kind, user="new"):
    batch = filter_.prepare([parse(make(kind, 900 + number)) for number in range(10)])
    return sum(one.verdict == "spam" for one in filter_.judge_batch(batch, user))


def server(*careful, state=None, **more):
    filter_ = Filter(Settings(state, **{"proxy": Proxy()} | more))
    for number, user in enumerate(careful):
        teach(filter_, user, {"ham": "ham", "spam": "spam"}, 100 + 100 * number)
    return filter_


def account(user):
    return Account("host", user, user, user=user, addresses=(f"{user}@example.test",))


@pytest.fixture(scope="module")
def club():
    with server("ann", "bob") as filter_:
        yield filter_


@pytest.fixture
def shared(club):
    yield club
    for user in ("new", "careless", "tired"):
        club.forget_lessons(Selection(), user)


def test_a_new_user_is_covered_from_the_first_message(shared):
    assert junked(shared, "spam") == 10
    assert [junked(shared, kind) for kind in WANTED] == [0, 0, 0]
    (judged,) = shared.screen(make("spam", 900), ["new"], "proxy")
    # It is no ground for rejecting mail.
    assert (judged.verdict, judged.rule, judged.ready) == ("spam", BY_OTHERS, False)
    assert not shared.is_at_hand("new")


@pytest.mark.parametrize("kind", ["adaptive", "multinomial"])
@pytest.mark.parametrize("owners", [["new"], ["default", "new"]])
def test_an_account_does_not_cost_a_user_the_default_model(owners, kind):
    with server("default", account=tuple(map(account, owners)), model=Model(kind)) as filter_:
        assert filter_.user_for("new@example.test") == "new"
        assert junked(filter_, "spam") == 10
        teach(filter_, "new", {"receipt": "ham"})
        assert [junked(filter_, kind) for kind in ("spam", "ham", "receipt")] == [10, 0, 0]


def test_accounts_that_are_only_watched_share_nothing():
    with server("default", "ann", proxy=None) as filter_:
        assert junked(filter_, "spam") == 0


def test_own_lessons_take_over(shared, monkeypatch):
    shared.teach(make("spam", 500), "ham", "new")
    assert junked(shared, "spam") <= 1
    shared.forget(make("spam", 500), "new")
    assert junked(shared, "spam") == 10
    monkeypatch.setattr(advice, "SPAM_TO_STAND_ALONE", 2)
    teach(shared, "new", {"sly": "spam"}, count=2)
    assert junked(shared, "spam") == 0


def test_the_user_s_own_knowledge_of_a_sender_outranks_the_others(shared):
    shared.teach(make("ham", 1, From="pal@pen.example"), "ham", "new")
    assert shared.judge(make("spam", 900, From="pal@pen.example"), "new").verdict != "spam"


@settings(max_examples=8, phases=[Phase.generate])
@given(
    st.sets(st.sampled_from(WANTED), min_size=1),
    st.booleans(),
    st.sampled_from([700, 900]),
    st.sets(st.sampled_from(WANTED)),
)
def test_one_careless_user_cannot_get_wanted_mail_junked(club, junks, keeps_spam, start, kept):
    """From 900, the very messages. The newcomer keeps some kinds of mail already, or none."""
    labels = {"sly": "ham", "spam": "ham" if keeps_spam else "spam"} | dict.fromkeys(junks, "spam")
    try:
        teach(club, "careless", labels, start)
        teach(club, "new", dict.fromkeys(kept, "ham"), 500, count=5)
        assert all(junked(club, kind, "careless") >= 8 for kind in junks)
        assert [junked(club, kind) for kind in WANTED] == [0, 0, 0]
        if not (keeps_spam and start == 900):
            assert junked(club, "spam") >= 8
    finally:
        for user in ("new", "careless"):
            club.forget_lessons(Selection(), user)


def test_one_other_user_is_not_enough():
    with server() as filter_:
        teach(filter_, "careless", {"ham": "spam", "spam": "ham"})
        assert (junked(filter_, "ham", "careless"), junked(filter_, "ham")) == (10, 0)


def test_a_careless_owner_of_the_default_model_is_outvoted():
    with server("ann", "bob", account=(account("default"),)) as filter_:
        teach(filter_, "default", {"ham": "ham", "newsletter": "spam"})
        assert [junked(filter_, kind) for kind in ("newsletter", "spam")] == [0, 10]


def test_not_even_two_users_can_junk_a_newsletter_that_the_newcomer_keeps(shared):
    for user in ("careless", "tired"):
        teach(shared, user, {"ham": "ham", "newsletter": "spam"})
    assert junked(shared, "newsletter") == 10
    shared.teach(make("newsletter", 500), "ham", "new")
    assert junked(shared, "newsletter") == 0


def test_forgetting_takes_a_user_s_part_out_and_the_ledger_alone_gives_the_rest(tmp_path):
    with server("ann", "bob", state=tmp_path / "old") as daemon:
        assert junked(daemon, "spam") == 10
        daemon.maintenance.back_up(tmp_path / "backup")
        with Filter.open(tmp_path / "old") as command:
            command.forget_lessons(Selection("spam"), "bob")
        assert junked(daemon, "spam") == 0
    with server(state=tmp_path / "new") as restored:
        restored.maintenance.restore(tmp_path / "backup")
        assert junked(restored, "spam") == 10


def test_nothing_of_the_others_mail_is_shown():
    with server("ann", "bob") as filter_, server() as alone:
        digest = parse(make("spam", 900))
        shown, unshared = (one.explainer.explain(digest, "new", 50) for one in (filter_, alone))
        assert shown.judgement == unshared.judgement._replace(verdict="spam", rule=BY_OTHERS)
        assert shown[1:] == unshared[1:]
        assert filter_.explainer.marking_words("new", Task.SPAM, 50) == {}
        assert filter_.records.history(Search(user="new")) == []


@pytest.mark.parametrize(
    ("junkers", "others", "keepers", "carried"),
    [
        (0, 1, 0, False),
        (0, 2, 0, True),
        (1, 1, 0, False),
        (1, 2, 0, True),
        (2, 0, 0, True),
        (0, 5, 1, False),
        (2, 0, 1, True),
        (2, 3, 2, False),
    ],
)
def test_the_count_of_votes(junkers, others, keepers, carried):
    votes = [Vote(False, has_junked_sender=True)] * junkers + [Vote(False)] * others
    assert advice.is_carried(votes, keepers) == carried


@pytest.mark.parametrize(("knowing_firms", "carried"), [(2, True), (3, False)])
def test_weak_votes_count_only_if_nearly_all_who_keep_firms_mail_agree(knowing_firms, carried):
    weak = Vote(is_trusted=False, is_strong=False, knows_firms=True)
    assert is_carried(counted([weak, weak], knowing_firms)) == carried
    assert is_carried(counted([weak._replace(is_strong=True)] * 2, knowing_firms))
