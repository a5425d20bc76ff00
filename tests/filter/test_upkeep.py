"""Damage, erasure, snapshots, ageing, and models that come and go in memory."""

import os
import shutil
import sqlite3
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import patch

import pytest

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.config.settings import Model, Settings
from mailfilter.errors import StoreError
from mailfilter.filter import Lesson, Search, Source, Task, learner, models
from mailfilter.filter.loader import Loader, recipe_of
from mailfilter.message.parse import parse
from mailfilter.proxy.server import ProxyServer
from mailfilter.units import DAY
from tests.support.hop import Client, Hop
from tests.support.programs import free_port
from tests.support.rig import lesson_of, model_of
from tests.support.tables import same_tables

PROBE = make("sly", 100)
DAMAGES = {
    "garbage": "UPDATE digests SET packed = x'00ff00ff'",
    "cut short": "UPDATE digests SET packed = substr(packed, 1, 40)",
    "text": "UPDATE digests SET packed = CAST(x'ff00fe' AS TEXT)",
    "lost": "DELETE FROM digests",
}


@pytest.fixture(autouse=True)
def _frequent_snapshots(monkeypatch):
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 30)


@pytest.fixture
def state(taught_store, tmp_path):
    return shutil.copytree(taught_store, tmp_path / "state")


def damage(state, raw, how="garbage"):
    with closing(sqlite3.connect(state / "mailfilter.db")) as store, store:
        wanted = "message = (SELECT id FROM messages WHERE identity = ?)"
        assert store.execute(f"{DAMAGES[how]} WHERE {wanted}", [parse(raw).identity]).rowcount == 1


def assert_as_its_ledger(filter_):
    """Also as another process finds it, from the snapshot."""
    held = model_of(filter_)
    with Filter.open(filter_.settings.state_dir) as other:
        assert same_tables(model_of(other), held)
        list(other.maintenance.rebuild())
        assert model_of(other).lessons == held.lessons
        assert same_tables(model_of(other), held)


@pytest.mark.parametrize("has_snapshot", [True, False])
@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_excerpt_costs_one_lesson(state, caplog, how, has_snapshot):
    damage(state, make("spam", 0), how)
    if not has_snapshot:
        shutil.rmtree(state / "snapshots")
    with Filter.open(state) as filter_:
        for number in range(8):
            assert filter_.teach(make("receipt", number), ("ham", "spam")[number % 2])
        assert caplog.text.count("excerpt is damaged") == 1
        assert filter_.judge(make("spam", 100, From="rx@pills0.example")).score > 0
        assert filter_.explainer.marking_words("default", Task.SPAM, 3)["spam"]
        with pytest.raises(StoreError, match=r"damaged excerpts \(1 of default\).*rebuild"):
            filter_.maintenance.check()
        assert list(filter_.maintenance.rebuild()) == [("default", Task.SPAM, 57)]
        assert filter_.maintenance.check() == 57
        assert_as_its_ledger(filter_)


@pytest.mark.parametrize("how", ["garbage", "lost"])
@pytest.mark.parametrize("label", ["spam", "ham", None])
def test_a_damaged_lesson_can_be_taught_again_or_forgotten(state, how, label):
    raw = make("spam", 0)
    with Filter.open(state) as daemon, Filter.open(state) as command:
        daemon.judge(PROBE)
        damage(state, raw, how)
        assert command.teach(raw, label) if label else command.forget(raw)
        assert lesson_of(command, raw) == (label and (label, "user"))
        assert command.maintenance.check() == 49 + bool(label)
        assert_as_its_ledger(command)
        assert same_tables(model_of(daemon), model_of(command))


def test_a_rebuild_that_fails_leaves_the_snapshot_and_the_model(state):
    (path,) = state.glob("snapshots/*")
    saved = path.read_bytes()
    with Filter.open(state) as filter_:
        before = model_of(filter_)
        failing = patch.object(Loader, "advance", side_effect=StoreError("failing"))
        with failing, pytest.raises(StoreError):
            list(filter_.maintenance.rebuild())
        assert model_of(filter_) is before
    assert path.read_bytes() == saved


def test_a_verdict_given_while_a_lesson_is_being_written_does_not_hide_that_lesson(tmp_path):
    with Filter.open(tmp_path) as filter_, ThreadPoolExecutor() as pool:
        filter_.teach(make("ham", 1), "ham")
        with filter_._db.writing():
            filter_.teach(make("sly", 1), "spam")
            pool.submit(filter_.screen, PROBE, ["default"], "proxy").result(30)
        assert filter_.judge(PROBE).rule == "a near-copy of mail that you junked"


def test_a_snapshot_that_another_recipe_has_made_useless_is_saved_again(state):
    with Filter(Settings(state, Model("multinomial"))) as other:
        assert other.teach(make("spam", 0), "ham")
    rebuilds = []
    for _ in range(2):
        counting = patch.object(
            Loader, "from_nothing", autospec=True, side_effect=Loader.from_nothing
        )
        with counting as calls, Filter.open(state) as filter_:
            filter_.judge(PROBE)
        rebuilds.append(calls.call_count)
    assert rebuilds == [1, 0]


def test_loading_one_user_s_model_holds_up_no_other_connection(state):
    loading, may_go_on, load = threading.Event(), threading.Event(), Loader.from_nothing

    def slowly(*arguments):
        loading.set()
        assert may_go_on.wait(30)
        return load(*arguments)

    def submit(recipient):
        with Client(port) as client:
            return client.submit(PROBE, [recipient])

    with Filter.open(state) as command:
        # With enough spam to need no advice.
        batch = command.prepare([parse(make("spam", number)) for number in range(100)])
        command.teach_many([(batch, [Lesson("spam")] * 100)], "default")
        command.teach(PROBE, "spam", "ann")
    with Hop() as hop, ThreadPoolExecutor() as pool, patch.object(Loader, "from_nothing", slowly):
        port = free_port()
        text = f'[proxy]\nlisten = "smtp://127.0.0.1:{port}"\nnext_hop = "{hop.url}"'
        settings = parse_settings(f'state_dir = "state"\n{text}', state.with_name("config.toml"))
        with Filter(settings) as daemon:
            proxy = ProxyServer(daemon, settings.proxy)
            proxy.start()
            try:
                assert submit("me@example.test") == [250]
                assert daemon.is_at_hand("default")
                waiting = pool.submit(submit, "ann@example.test")
                assert loading.wait(30)
                assert pool.submit(submit, "me@example.test").result(10) == [250]
            finally:
                may_go_on.set()
                assert waiting.result(30) == [250]
                proxy.stop()
                proxy.join(10)
        assert hop.deliveries[-1].message.startswith(b"X-Spam-Flag: YES")


@pytest.mark.parametrize("can_save", [True, False])
def test_forget_leaves_no_feature_of_the_message_on_disk(state, can_save):
    secret = make("receipt", 1, body="zebrafinch quokka")
    with Filter.open(state) as daemon, Filter.open(state) as command:
        daemon.teach(secret, "spam")
        daemon.teach(secret, "ham")
        list(daemon.maintenance.rebuild())
        (saved,) = state.glob("snapshots/*")
        for name in ("1.model", "1.multinomial-2"):
            shutil.copy(saved, saved.with_name(name))
        with patch("os.fsync", side_effect=None if can_save else OSError("the disk is full")):
            assert command.forget(secret)
        features = command.prepare([parse(secret)]).features
        assert features.slots[:20].tobytes() not in (state / "mailfilter.db").read_bytes()
        assert command._db.value("SELECT count(*) FROM removed_lessons") == 0
        assert list(state.glob("snapshots/*")) == [saved] * can_save
        with patch.object(Loader, "advance", return_value=True), Filter.open(state) as bare:
            in_snapshot = model_of(bare)
            bare._models._kept.clear()
        assert can_save == same_tables(in_snapshot, model_of(command))
        assert same_tables(model_of(daemon), model_of(command))


def test_snapshots_that_nothing_can_use_are_removed(state):
    (saved,) = state.glob("snapshots/*")
    other, unused = recipe_of("multinomial"), recipe_of("bernoulli")
    for name in ("1.model", "1.adaptive-1", f"1.{unused}", f"1.{other}", "7.adaptive-2"):
        shutil.copy(saved, saved.with_name(name))
    os.utime(saved.with_name(f"1.{unused}"), (0, 0))
    with Filter.open(state) as filter_:
        filter_.maintenance.trim()
    assert set(state.glob("snapshots/*")) == {saved, saved.with_name(f"1.{other}")}


def test_a_model_whose_ledger_is_gone_is_dropped(state):
    with Filter.open(state) as daemon:
        assert daemon.judge(PROBE).ready
        with closing(sqlite3.connect(state / "mailfilter.db")) as store:
            store.executescript("DELETE FROM lessons; DELETE FROM fits; DELETE FROM models")
        assert not daemon.judge(PROBE).ready
        daemon.teach(PROBE, "spam")
        assert model_of(daemon).lessons == [0, 1]


@pytest.fixture
def cramped(state, monkeypatch):
    monkeypatch.setattr(models, "MEMORY_BYTES", 4_000_000)
    monkeypatch.setattr(models, "FEWEST_KEPT", 2)
    with Filter.open(state) as filter_:
        yield filter_


def crowd(filter_):
    for number in range(5):
        filter_.teach(make("ham", number), "ham", f"user{number}")
        filter_.judge(PROBE, f"user{number}")


def test_a_model_that_has_made_room_is_freed_and_comes_back_the_same(cramped):
    cramped.teach(make("loud", 1), "ham")
    before, model = cramped.judge(PROBE), weakref.ref(model_of(cramped))
    crowd(cramped)
    assert model() is None
    assert sum(one.nbytes for one in cramped._models.in_memory()) <= models.MEMORY_BYTES
    assert not cramped.is_at_hand("default")
    assert cramped.screen(PROBE, ["default"], "proxy") == [before]
    assert cramped.is_at_hand("default")


def test_making_room_in_the_middle_of_a_change_loses_nothing(cramped):
    def teach_around_a_crowd(first):
        cramped.teach(make("loud", first), "ham")
        crowd(cramped)
        return cramped.teach(make("loud", first + 1), "ham")

    with cramped._db.writing():
        teach_around_a_crowd(1)
    with pytest.raises(ZeroDivisionError), cramped._db.writing():
        teach_around_a_crowd(3) / 0
    assert len(model_of(cramped).roster) == 52
    assert_as_its_ledger(cramped)


def test_maintenance_loads_only_the_models_that_need_it(state):
    with Filter.open(state) as daemon:
        daemon.maintenance.trim()
        assert daemon._models.in_memory() == []
        (saved,) = state.glob("snapshots/*")
        saved.unlink()
    with Filter.open(state) as daemon:
        daemon.maintenance.load_and_save()
        assert saved.exists()


def test_a_store_that_only_delivers_ages_and_does_that_once_a_day(state):
    def deliver(day):
        with Filter(
            Settings(state, Model(max_automatic_lessons=4)), clock=lambda: day * DAY
        ) as one:
            one.screen(make("sly", int(day * 10)), ["default"], "pipe")
        with Filter.open(state) as one:
            verdicts = [entry for entry in one.records.history(Search()) if entry.via == "pipe"]
            return len(verdicts), one.records.summary("default").sources["kept"]

    with Filter.open(state) as filter_:
        batch = filter_.prepare([parse(make("receipt", number)) for number in range(10)])
        filter_.teach_batch(batch, [Lesson("ham", Source.KEPT)] * 10, "default")
    days = [0, 179.9, 180.5, 181]
    assert [deliver(day) for day in days] == [(1, 3), (2, 3), (3, 3), (3, 3)]
