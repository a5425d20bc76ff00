"""Which mail is shown for review, in what order, and why."""

import pytest

from mailfilter.filter import Aside, Outcome, Source
from mailfilter.filter.doubts import Case, Place, Sender
from mailfilter.message.folders import Role
from mailfilter.review.choice import Kind, choose, kind_of

JUNK, INBOX, UNSURE = (Place("f", Role(role), 0, False) for role in ("junk", "inbox", "unsure"))
FILED, GONE = JUNK._replace(by_server=True), JUNK._replace(role=None)


def case(verdict, place, points=6.0, aside=None, **more):
    outcome = Outcome(1, 0, verdict, points, None, "a@b.example", "subject", aside)
    return Case(outcome, place=place, **more)


@pytest.mark.parametrize(
    ("one", "kind"),
    [
        (case("spam", JUNK, lesson=Source.KEPT), Kind.JUNKED),
        (case("spam", JUNK, lesson=Source.USER), None),
        (case("spam", GONE), None),
        (case("spam", INBOX), Kind.LEFT),
        (case("ham", FILED), Kind.JUNKED),
        (case("ham", INBOX), None),
        (case("unsure", UNSURE), Kind.SET_APART),
        (case("unsure", INBOX, lesson=Source.KEPT), None),
        (case("unsure", INBOX._replace(role=Role.ARCHIVE)), None),
        # With no account, only the verdict tells where it went.
        (case("spam", None), Kind.JUNKED),
        (case("ham", None, aside=Aside.FILED), Kind.JUNKED),
        (case("unsure", None), Kind.UNSURE),
    ],
)
def test_what_is_in_doubt(one, kind):
    assert kind_of(one) is kind


def test_the_likeliest_to_be_in_the_wrong_place_come_first():
    blocked = case("spam", JUNK, 5.0, rule="the sender is on your block list")
    junked = [blocked, case("spam", JUNK, 9.9), case("spam", JUNK, 5.5), case("ham", FILED, -2.0)]
    unsure = [case("unsure", place, points) for place in (INBOX, UNSURE) for points in (3.0, 4.0)]
    sections = choose(unsure + junked, 3, lambda _: Sender())
    assert [([item.points for item in one.items], one.total) for one in sections] == [
        ([-2.0, 5.5, 9.9], 4),
        ([3.0, 4.0], 2),
        ([4.0, 3.0], 2),
    ]


@pytest.mark.parametrize(
    ("one", "sender", "reason"),
    [
        (case("spam", JUNK, 5.5), Sender(), "A close call: it reads a bit like spam."),
        (case("spam", JUNK, 9.0), Sender(), "It reads much like your spam."),
        (
            case("spam", JUNK, rule="a near-copy of mail that you junked"),
            Sender(),
            "It is a near-copy of mail that you junked.",
        ),
        (case("spam", JUNK), Sender(suspicion="calls itself Acme"), "It calls itself Acme."),
        (
            case("ham", FILED),
            Sender(protection="an authenticated sender whose mail you keep"),
            "Your provider junked it, but it is from an authenticated sender whose mail you keep.",
        ),
        (
            case("ham", FILED, ready=False),
            Sender(),
            "Your provider junked it, and mailfilter is unsure.",
        ),
        (case("unsure", INBOX, ready=False), Sender(), "There are too few lessons yet to tell."),
    ],
)
def test_one_plain_reason(one, sender, reason):
    assert choose([one], 1, lambda _: sender)[0].items[0].reason == reason
