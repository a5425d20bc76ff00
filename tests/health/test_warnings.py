import numpy as np
import pytest

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.daemon.health import HealthThread
from mailfilter.imap.watcher import Status
from mailfilter.store import history
from mailfilter.store.history import Event
from mailfilter.units import DAY
from tests.support.programs import account_table


class Life:
    """A store in memory whose history is written directly, a day at a time."""

    def __init__(self, settings="", seed=0):
        self.now, self.chance = 1e9, np.random.default_rng(seed)
        settings = parse_settings(settings, None)
        self.filter = Filter(type(settings)(account=settings.account), clock=lambda: self.now)

    def days(self, count, ham, spam, source=None):
        labels = ["ham"] * int(ham * count) + ["spam"] * int(spam * count)
        times = self.now + self.chance.random(len(labels)) * count * DAY
        events = [
            Event(time, "default", "verdict", 1, label, source)
            for time, label in zip(times.tolist(), labels, strict=True)
        ]
        with self.filter._db.writing():
            history.record(self.filter._db, events)
        self.now += count * DAY
        return self

    def symptoms(self):
        return list(self.filter.health.symptoms("default"))


@pytest.mark.parametrize(
    ("usual", "recent", "warns"),
    [
        ((20, 40, 10), (1, 10, 40), True),
        ((20, 40, 0), (1, 15, 25), True),
        ((20, 40, 60), (1, 0, 100), True),
        pytest.param((20, 3, 0.5), (6, 0, 3.5), True, id="quiet, and all is junked"),
        pytest.param((20, 3, 0.5), (1, 0, 3), False, id="quiet"),
        pytest.param((20, 100, 20), (1, 0, 24), False, id="Sunday"),
        pytest.param((20, 40, 10), (1, 160, 40), False, id="a busy day"),
        pytest.param((3, 40, 0), (1, 10, 40), False, id="new"),
        pytest.param((0, 0, 0), (1, 0, 500), False, id="the first day"),
    ],
)
def test_a_jump_in_the_share_junked(usual, recent, warns):
    assert Life().days(*usual).days(*recent).symptoms() == ["junk_jump"] * warns


def test_a_jump_is_told_in_figures_to_its_own_user_and_passes():
    life = Life().days(20, 40, 10).days(1, 10, 40)
    assert "from 20% to 80%: 40 of 50 messages" in life.filter.health.warnings("default")[0]
    assert life.filter.health.warnings("ann") == life.days(1, 40, 10).symptoms() == []


def test_neither_a_model_s_becoming_ready_nor_the_server_s_filing_is_a_jump():
    assert Life().days(20, 40, 10).days(1, 40, 200, "filed").symptoms() == []
    life = Life().days(20, 50, 0)
    for number in range(20):
        for label in ("ham", "spam"):
            life.filter.teach(make(label, number), label)
    assert life.days(1, 10, 40).symptoms() == []


@pytest.mark.parametrize(("ham", "spam"), [(2, 1), (5, 15), (40, 5), (60, 60)])
def test_a_steady_year_with_weekends_raises_no_alarm(ham, spam):
    life = Life(seed=ham)
    for day in range(365):
        life.days(1, life.chance.poisson(ham * (day % 7 < 5)), life.chance.poisson(spam))
        assert "junk_jump" not in life.symptoms(), day


def test_a_model_that_has_long_learned_no_ham():
    assert Life().days(90, 0.5, 5).symptoms() == []
    life = Life().days(29, 10, 1)
    assert life.symptoms() == []
    life.days(2, 10, 1).filter.teach(make("spam", 1), "spam")
    assert life.symptoms() == ["no_ham"]
    life.filter.teach(make("ham", 1), "ham")
    assert life.days(29, 10, 1).symptoms() == []
    assert life.days(2, 10, 1).symptoms() == ["no_ham"]


def test_a_login_that_keeps_failing_outlasts_a_restart_and_ends_with_a_success():
    life = Life("".join(account_table(1, name, name=name, user=name) for name in ("ann", "bo")))
    statuses = dict.fromkeys(("ann", "bo"), Status("watching"))
    thread = HealthThread(life.filter, lambda: statuses)

    def warnings(seconds, *status):
        statuses["ann"] = Status(*status)
        life.now += seconds
        thread.look()
        assert life.filter.health.warnings("bo") == []
        return life.filter.health.warnings("ann")

    assert warnings(0, "watching") == warnings(1, "error", "refused in 1 s") == []
    (warning,) = warnings(600, "error", "refused in 2 s")
    assert warning.startswith("The account ann has not worked since 2001-09-0")
    assert warning.endswith(": refused in 1 s.")
    thread = HealthThread(life.filter, lambda: statuses)
    assert warnings(5, "connecting") == [warning]
    assert thread.worked_at == {"ann": 1e9, "bo": life.now}
    assert warnings(5, "catching up") == []
    assert warnings(5, "watching", "cannot move mail") == []
    assert "cannot move mail" in warnings(600, "watching", "cannot move mail")[0]
