"""The daemon's Prometheus metrics. docs/monitoring.md describes each.

Contract: every label's value is one of our own words, or an account's `metrics_label`. A scrape
reads only the history that is new since the last one, and works while the store does not.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Final, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from mailfilter.config.settings import DEFAULT_USER
from mailfilter.daemon.health import HealthThread, metrics_label, works
from mailfilter.errors import StoreError
from mailfilter.filter import LABELS, Filter, Source
from mailfilter.filter.health import Symptom
from mailfilter.filter.judgement import Verdict
from mailfilter.filter.recorder import Judged

STATES: Final = ("connecting", "seeding", "catching up", "watching", "error")
VERDICTS: Final = get_args(Verdict)
# A verdict that came by none of these came by an account, whose name may be an address.
LISTENERS: Final = ("proxy", "spamd", "milter")
BUCKETS: Final = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
# Warnings cost some queries for each user and change slowly, so they are cached this long.
WARNINGS_SECONDS: Final = 60.0


class Metrics(Collector):
    def __init__(self, filter_: Filter, health: Callable[[], HealthThread | None]) -> None:
        """`health` gives the thread of the moment, since a reload replaces it."""
        self._filter, self._health = filter_, health
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        # First, since collecting it brings the counters of lessons up to date.
        self.registry.register(self)
        ProcessCollector("mailfilter", registry=self.registry)
        self._verdicts = self._counter(
            "verdicts", "Messages judged.", via=("imap", *LISTENERS), verdict=VERDICTS
        )
        self._lessons = self._counter(
            "lessons", "Lessons learned.", label=(*LABELS, "category"), source=Source
        )
        self._corrections = self._counter(
            "corrections",
            "Verdicts that a user corrected.",
            kind=("missed", "wrongly_junked", "unsure_wanted"),
        )
        self._seconds = Histogram(
            "mailfilter_verdict_seconds",
            "Time to a verdict.",
            ["via"],
            buckets=BUCKETS,
            registry=self.registry,
        )
        self._reading = threading.Lock()
        self._entry: int | None = None
        self._symptoms: list[Symptom] = []
        self._symptoms_at = -math.inf
        self._read_store(symptoms=False)

    def start_counting(self) -> None:
        """Count verdicts from now on, in place of any earlier instance."""
        self._filter.activity.observe_verdicts(self._count_verdict)

    def collect(self) -> Iterator[Metric]:
        with self._reading:
            is_readable = self._read_store(symptoms=True)
        yield _gauge("store_up", "Whether the store can be read.", [((), is_readable)])
        size = self._filter.activity.store_bytes()
        yield _gauge("store_bytes", "The size of the state folder.", [((), size)])
        users = [((symptom,), self._symptoms.count(symptom)) for symptom in Symptom]
        yield _gauge("health_warnings", "Users who have this warning.", users, "kind")
        if health := self._health():
            yield from self._accounts(health)

    def _accounts(self, health: HealthThread) -> Iterator[Metric]:
        accounts = [
            (metrics_label(name), status, health.worked_at.get(name, 0))
            for name, status in health.statuses().items()
        ]
        yield _gauge(
            "account_state",
            "1 for the state that the account is in.",
            [
                ((label, state), state == status.state)
                for label, status, _ in accounts
                for state in dict.fromkeys((*STATES, status.state))
            ],
            "account",
            "state",
        )
        yield _gauge(
            "account_up",
            "Whether the account works.",
            [((label,), works(status.state, status.detail)) for label, status, _ in accounts],
            "account",
        )
        yield _gauge(
            "account_last_success_timestamp_seconds",
            "When the account was last seen to work, or 0.",
            [((label,), worked_at) for label, _, worked_at in accounts],
            "account",
        )

    def _count_verdict(self, judged: Judged) -> None:
        via = judged.via if judged.via in LISTENERS else "imap"
        self._verdicts.labels(via, judged.judgement.verdict).inc()
        self._seconds.labels(via).observe(judged.seconds)

    def _read_store(self, *, symptoms: bool) -> bool:
        """Lessons are counted from history, since commands beside the daemon teach too."""
        filter_ = self._filter
        try:
            taught, self._entry = filter_.activity.lessons_after(self._entry)
            for label, source, verdict, lessons in taught:
                # A category is named by the user, perhaps with an address.
                self._lessons.labels(label if label in LABELS else "category", source).inc(lessons)
                if source == Source.USER and (kind := _correction(verdict, label)):
                    self._corrections.labels(kind).inc(lessons)
            if symptoms and time.monotonic() - self._symptoms_at >= WARNINGS_SECONDS:
                users = {*filter_.users.names(), DEFAULT_USER}
                self._symptoms = [one for user in users for one in filter_.health.symptoms(user)]
                self._symptoms_at = time.monotonic()
        except StoreError:
            return False
        return True

    def _counter(self, name: str, meaning: str, **labels: Iterable[str]) -> Counter:
        """Every series starts at 0, or Prometheus would miss its first rise."""
        counter = Counter(f"mailfilter_{name}", meaning, labels, registry=self.registry)
        for values in product(*labels.values()):
            counter.labels(*values)
        return counter


def _correction(verdict: str | None, label: str) -> str | None:
    if verdict is None or verdict == label or label not in LABELS:
        return None
    return (
        "missed" if label == "spam" else "wrongly_junked" if verdict == "spam" else "unsure_wanted"
    )


def _gauge(
    name: str, meaning: str, samples: Iterable[tuple[tuple[str, ...], float]], *labels: str
) -> Metric:
    family = GaugeMetricFamily(f"mailfilter_{name}", meaning, labels=labels)
    for values, value in samples:
        family.add_metric(values, float(value))
    return family
