import tempfile
from concurrent.futures import ThreadPoolExecutor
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
from mailfilter.filter import LABELS, Lesson, Search, Selection, Source, Task, learner
from mailfilter.message.parse import parse
from mailfilter.units import DAY
from tests.support.rig import lesson_of, model_of, teach_basics
from tests.support.tables import dense, same_tables


def table(filter_):
    return dense(model_of(filter_))


def teach(filter_, raw, label, source):
    return filter_.teach_batch(filter_.prepare([parse(raw)]), [Lesson(label, source)], "default")


@pytest.fixture
def filter_(tmp_path):
    with Filter.open(tmp_path / "state") as opened:
        yield opened


def test_lessons_are_idempotent_reversible_and_per_user(filter_):
    teach_basics(filter_, 5)
    before, raw = table(filter_)[:, :2].copy(), make("sly", 1)
    assert [filter_.teach(raw, label) for label in ("spam", "spam", "ham")] == [True, False, True]
    assert model_of(filter_).lessons == [6, 5]
    assert model_of(filter_, user="other").lessons == [0, 0]
    # This copy has a header that the stored excerpt lacks.
    filter_.teach(b"Received: later\r\n" + raw, "spam")
    assert [filter_.forget(raw), filter_.forget(raw)] == [True, False]
    assert np.array_equal(table(filter_)[:, :2], before)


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
                process.maintenance.load_and_save()
                process._models.save()
            elif action == "reopen":
                process._db.close()
                processes[who] = Filter(shared)
            elif action == "rebuild":
                list(process.maintenance.rebuild())
            elif action == "age":
                process.maintenance.trim()
            else:
                teach(process, raw, action, Source.KEPT)
        processes.append(Filter(shared))
        for task in ("spam", "category"):
            first, *others = (model_of(process, task) for process in processes)
            assert first.table.packed().arrays()[1][:, : len(first.labels)].min(initial=0) == 0
            for other in others:
                assert (other.labels, other.lessons) == (first.labels, first.lessons)
                assert same_tables(other, first)
        for process in processes:
            process._db.close()


def test_a_rollback_leaves_the_model_as_the_ledger_has_it(filter_):
    teach_basics(filter_, 3)
    before = table(filter_).copy()
    with pytest.raises(ZeroDivisionError), filter_._db.writing():
        filter_.teach(make("sly", 1), "spam") / 0
    assert np.array_equal(table(filter_), before)


def test_a_bulk_forget_gives_the_model_that_the_other_lessons_would_have(filter_):
    for number in range(60):
        teach(filter_, make("ham", 500 + number), "spam", Source.KEPT)
    teach_basics(filter_, 30)
    assert filter_.forget_lessons(Selection(sources=[Source.KEPT]), "default") == 60
    with Filter(Settings()) as fresh:
        teach_basics(fresh, 30)
        assert np.array_equal(table(filter_)[:, :2], table(fresh)[:, :2])
        for raw in (make(kind, 100) for kind in ("ham", "spam", "sly", "loud", "receipt")):
            assert filter_.judge(raw).score == pytest.approx(fresh.judge(raw).score, abs=0.1)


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
    filter_.maintenance.load_and_save()
    paths = [tmp_path / "state", *(tmp_path / "state").rglob("*")]
    assert len(paths) == 6
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_old_automatic_lessons_age_out_and_the_ledger_alone_still_gives_the_model(tmp_path):
    now, settings = 0, Settings(tmp_path / "old", Model(max_automatic_lessons=40))
    with Filter(settings, clock=lambda: now) as filter_:
        filter_.teach(make("ham", 999), "ham")
        teach(filter_, make("receipt", 1), "ham", Source.KEPT)
        for number in range(60):
            teach(filter_, make("ham", number), "ham", Source.KEPT)
            teach(filter_, make("spam", number), "spam", Source.SEED)
        filter_.screen(make("sly", 1), ["default"], "proxy")
        filter_._recorder.flush()
        now = 31 * DAY
        filter_.maintenance.trim()
        assert model_of(filter_).lessons == [39, 38]
        # The receipt is the oldest, but unlike the other ham it needed a correction.
        kept = [make("ham", 999), make("receipt", 1), make("ham", 59)]
        assert all(lesson_of(filter_, raw) for raw in kept)
        assert filter_._db.value("SELECT count(*) FROM digests") == 77

        aged = table(filter_).copy()
        filter_.maintenance.back_up(tmp_path / "backup")
        list(filter_.maintenance.rebuild())
        assert np.array_equal(table(filter_), aged)
        with Filter(Settings(tmp_path / "new")) as restored:
            restored.maintenance.restore(tmp_path / "backup")
            assert np.array_equal(table(restored), aged)

        now = 181 * DAY
        filter_.maintenance.trim()
        assert filter_.records.history(Search()) == []
        assert filter_._db.value("SELECT count(*) FROM messages") == 77


@pytest.mark.parametrize("kind", ["adaptive", "multinomial"])
def test_processes_with_other_recipes_share_lessons_and_never_redo_each_other_s_work(
    tmp_path, monkeypatch, kind
):
    with Filter(Settings(tmp_path)) as old, Filter(Settings(tmp_path, Model(kind))) as new:
        teach_basics(old)
        old.judge(make("ham", 100))
        with monkeypatch.context() as release:
            release.setattr(features, "VERSION", features.VERSION + 1)
            assert new.judge(make("spam", 100)).verdict == "spam"
        loaded = [model_of(old), model_of(new)]
        for number in range(100, 106):
            assert (old, new)[number % 2].teach(make("spam", number), "spam")
            assert [model_of(old), model_of(new)] == loaded
            assert [model.lessons for model in loaded] == [[40, number - 59]] * 2
        assert new.forget(make("spam", 100))
        assert model_of(old).lessons == [40, 45]


def test_a_changed_tokenizer_fits_the_lessons_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 1)
    with Filter(Settings(tmp_path)) as filter_:
        teach_basics(filter_)
    monkeypatch.setattr(features, "VERSION", features.VERSION + 1)
    monkeypatch.setattr(features, "fold", lambda text: text[::-1])
    with Filter(Settings(tmp_path)) as filter_, Filter(Settings()) as fresh:
        teach_basics(fresh)
        assert np.array_equal(table(filter_)[:, :2], table(fresh)[:, :2])
        assert [filter_.judge(make(kind, 100)).verdict for kind in LABELS] == list(LABELS)


def test_delivery_uses_the_model_in_memory_until_a_long_run_of_lessons_is_over(tmp_path):
    def screened():
        return daemon.screen(make("receipt", 900), ["default"], "proxy")[0]

    with Filter(Settings(tmp_path)) as daemon:
        teach_basics(daemon)
        before = screened()
        with Filter(Settings(tmp_path)) as command:
            many = [command.prepare([parse(make("receipt", n))]) for n in range(500)]
            command.teach_many([(batch, [Lesson("spam")]) for batch in many], "default")
            assert screened() == before
        assert screened().score > before.score + 0.5


def test_a_lesson_that_is_being_written_holds_up_no_verdict(filter_):
    teach_basics(filter_)
    with filter_._db.writing(), ThreadPoolExecutor() as pool:
        filter_.teach(make("sly", 1), "spam")
        screening = pool.submit(filter_.screen, make("spam", 100), ["default", "ann"], "proxy")
        assert [judged.verdict for judged in screening.result(30)] == ["spam", "unsure"]


@pytest.mark.parametrize("typed", ["Spam", "SPAM", " spam"])
def test_spam_in_any_spelling_is_no_category(filter_, typed):
    filter_.teach(make("spam", 1), typed)
    assert (lesson_of(filter_, make("spam", 1)), filter_.has_lessons("default", Task.CATEGORY)) == (
        ("spam", "user"),
        False,
    )
