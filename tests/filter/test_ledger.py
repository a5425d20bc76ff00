import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demo.mail import make
from mailfilter import Filter
from mailfilter.bayes import features
from mailfilter.config.settings import Model, Settings
from mailfilter.filter import Lesson, learner, upkeep
from mailfilter.message.parse import parse
from mailfilter.store import history
from mailfilter.store.ledger import Source
from mailfilter.units import DAY
from tests.support.rig import lesson_of, teach_basics


def table(filter_):
    return filter_.learner("default").model.table


def teach(filter_, raw, label, source):
    return filter_.teach_batch(filter_.prepare([parse(raw)]), [Lesson(label, source)], "default")


@pytest.fixture
def filter_(tmp_path):
    with Filter.open(tmp_path / "state") as opened:
        yield opened


def test_lessons_are_idempotent_reversible_and_per_user(filter_):
    teach_basics(filter_, 5)
    before, raw = table(filter_).copy(), make("sly", 1)
    assert [filter_.teach(raw, label) for label in ("spam", "spam", "ham")] == [True, False, True]
    assert filter_.learner("default").model.lessons == [6, 5]
    assert filter_.learner("other").model.lessons == [0, 0]
    # This copy has a header that the stored excerpt lacks.
    filter_.teach(b"Received: later\r\n" + raw, "spam")
    assert [filter_.forget(raw), filter_.forget(raw)] == [True, False]
    assert np.array_equal(table(filter_), before)


def test_sources_have_ranks(filter_):
    raw = make("ham", 1)
    steps = [
        ("spam", Source.UNLABELLED, ("spam", "unlabelled")),
        ("ham", Source.SEED, ("ham", "seed")),
        ("spam", Source.UNLABELLED, ("ham", "seed")),
        ("spam", Source.KEPT, ("spam", "kept")),
        ("spam", Source.USER, ("spam", "user")),
        ("ham", Source.KEPT, ("spam", "user")),
    ]
    for label, source, held in steps:
        teach(filter_, raw, label, source)
        assert lesson_of(filter_, raw) == held


_ACTIONS = ["spam", "ham", "Bills", "forget", "snapshot", "reopen", "rebuild", "age"]


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from(_ACTIONS), st.integers(0, 1), st.integers(0, 4)),
        min_size=8,
        max_size=25,
    )
)
def test_processes_that_share_a_store_always_hold_the_same_model(actions):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(learner, "SNAPSHOT_AFTER_CHANGES", 2),
    ):
        shared = Settings(Path(folder), Model(max_automatic_lessons=1))
        processes = [Filter(shared), Filter(shared)]
        for action, who, number in actions:
            process, raw = processes[who], make("sly", number)
            if action == "forget":
                process.forget(raw)
            elif action == "snapshot":
                upkeep.save_snapshots(process)
            elif action == "reopen":
                process.db.close()
                processes[who] = Filter(shared)
            elif action == "rebuild":
                process.learner("default").rebuild()
            elif action == "age":
                upkeep.trim(process)
            else:
                teach(process, raw, action, Source.KEPT)
        processes.append(Filter(shared))
        for task in ("spam", "category"):
            first, *others = (
                process.learner("default", learner.Task(task)).model for process in processes
            )
            assert first.table[:, : len(first.labels)].min(initial=0) == 0
            for other in others:
                assert (other.labels, other.lessons) == (first.labels, first.lessons)
                assert np.array_equal(other.table, first.table)
        for process in processes:
            process.db.close()


def test_a_rollback_leaves_the_model_as_the_ledger_has_it(filter_):
    teach_basics(filter_, 3)
    before = table(filter_).copy()
    with pytest.raises(ZeroDivisionError), filter_.db.writing():
        filter_.teach(make("sly", 1), "spam") / 0
    assert np.array_equal(table(filter_), before)


def test_a_bulk_forget_gives_the_model_that_the_other_lessons_would_have(filter_):
    for number in range(60):
        teach(filter_, make("ham", 500 + number), "spam", Source.KEPT)
    teach_basics(filter_, 10)
    assert filter_.forget_where("default", "source = 'kept'") == 60
    with Filter(Settings()) as fresh:
        teach_basics(fresh, 10)
        assert np.array_equal(table(filter_), table(fresh))


def test_forget_erases_the_excerpt_from_every_file(filter_, tmp_path):
    raw = make("ham", 1, Subject="zebrafinch", From="quokka@x.example")
    with Filter.open(tmp_path / "state") as daemon:
        daemon.screen(raw, ["default"], "proxy")
        daemon.teach(raw, "ham")

        def traces():
            stored = b"".join(
                path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()
            )
            return [trace in stored for trace in (b"zebrafinch", b"quokka", parse(raw).pack())]

        assert traces() == [True] * 3
        filter_.forget(raw)
        assert traces() == [False] * 3


def test_the_store_is_private(filter_, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 1)
    teach_basics(filter_, 1)
    upkeep.save_snapshots(filter_)
    paths = [tmp_path / "state", *(tmp_path / "state").rglob("*")]
    assert len(paths) == 6
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_old_automatic_lessons_age_out_by_their_counts_alone(tmp_path):
    now = 0
    with Filter(Settings(tmp_path, Model(max_automatic_lessons=40)), clock=lambda: now) as filter_:
        filter_.teach(make("ham", 999), "ham")
        for number in range(60):
            teach(filter_, make("ham", number), "ham", Source.KEPT)
            teach(filter_, make("spam", number), "spam", Source.SEED)
        filter_.screen(make("sly", 1), ["default"], "proxy")
        weights = table(filter_)[:, 2].copy()
        now = 31 * DAY
        upkeep.trim(filter_)
        assert filter_.learner("default").model.lessons == [39, 38]
        assert np.array_equal(table(filter_)[:, 2], weights)
        assert [lesson_of(filter_, make("ham", n)) for n in (999, 0, 59)] == [
            ("ham", "user"),
            None,
            ("ham", "kept"),
        ]
        assert filter_.db.value("SELECT count(*) FROM digests") == 77
        for _ in ("before", "after a rebuild"):
            assert [filter_.judge(make(kind, 100)).verdict for kind in ("ham", "spam")] == [
                "ham",
                "spam",
            ]
            filter_.learner("default").rebuild()
        now = 181 * DAY
        upkeep.trim(filter_)
        assert (
            list(history.entries(filter_.db)),
            filter_.db.value("SELECT count(*) FROM messages"),
        ) == ([], 77)


def test_a_changed_tokenizer_or_kind_rebuilds_the_model_by_itself(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 1)
    with Filter(Settings(tmp_path)) as filter_:
        teach_basics(filter_)
    monkeypatch.setattr(features, "VERSION", 2)
    monkeypatch.setattr(features, "fold", lambda text: text[::-1])
    for kind in ("adaptive", "multinomial"):
        with (
            Filter(Settings(tmp_path, Model(kind))) as filter_,
            Filter(Settings(None, Model(kind))) as fresh,
        ):
            teach_basics(fresh)
            assert np.array_equal(table(filter_), table(fresh))
    assert caplog.text.count("rebuilding") == 2
