"""Moves and lessons are taken back together."""

import pytest

from demo.mail import make
from mailfilter.filter.corrections import Span
from mailfilter.imap.undo import undo


def take_back(rig, span, **options):
    taken = rig.filter.corrections.take_back(span, **options)
    moves = undo(
        rig.filter, rig.account, span.since, until=span.until, junked=taken.junked, **options
    )
    return len(taken.changes), moves.returned


def test_everything_is_as_it_was_and_stays_so(rig):
    earlier = rig.deliver(make("spam", 100))
    before, since = rig.ledger(), rig.clock()
    slips = [make("ham", 1), make("ham", 2), rig.deliver(make("receipt", 1))]
    for raw in slips:
        rig.drag(raw, "INBOX", "Junk")
    rig.move(make("spam", 1), "Junk", "INBOX")
    rig.filter.teach(make("spam", 2), "ham")
    rig.filter.teach(make("ham", 3), "talks")
    victim = rig.deliver(make("receipt", 1, Message_ID="<again@rail.example>"))
    assert rig.places(victim) == ["Junk"]

    during = rig.ledger()
    assert take_back(rig, Span("default", since), dry_run=True) == (6, 4)
    assert (rig.ledger(), rig.places(victim)) == (during, ["Junk"])
    assert take_back(rig, Span("default", since)) == (6, 4)
    assert rig.ledger() == before
    rig.sync().stop()
    assert rig.wait(days=1).ledger() == before
    assert [rig.places(raw) for raw in (earlier, victim, *slips)] == [["Junk"]] + [["INBOX"]] * 4
    assert take_back(rig, Span("default", since)) == (0, 0)
    assert [rig.wait(days=3).lesson(raw) for raw in (victim, slips[2])] == [None, None]

    rig.move(slips[0], "INBOX", "Junk")
    assert rig.lesson(slips[0]) == ("spam", "user")


@pytest.mark.parametrize("server", ["dovecot"], indirect=True)
def test_seeds_and_what_came_after_the_hour_stand(rig):
    slip, meant = make("ham", 1), make("ham", 2)
    for raw in (slip, meant):
        rig.move(raw, "INBOX", "Junk")
    until = rig.clock()
    rig.move(meant, "Junk", "INBOX")
    rig.move(meant, "INBOX", "Junk")
    later = rig.deliver(make("spam", 100))
    # The lessons are taken back at a first try, which finds the server down.
    span = Span("default", 0, until)
    assert len(rig.filter.corrections.take_back(span).changes) == 1
    assert take_back(rig, span) == (0, 1)
    assert [rig.sync().places(raw) for raw in (slip, meant, later)] == [["INBOX"]] + [["Junk"]] * 2
    assert (rig.lesson(slip), rig.lesson(meant)) == (("ham", "seed"), ("spam", "user"))
    assert rig.held() == (41, 39)
