"""Stores that earlier releases wrote."""

import shutil
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from demo.mail import make
from mailfilter import Filter
from mailfilter.bayes import Adaptive, features
from mailfilter.filter import Batch, learner, maintenance
from mailfilter.filter.loader import recipe_of
from mailfilter.message.parse import parse_unidentified
from tests.support.firms import letter
from tests.support.first_release import REREAD, ROTA, alternatives
from tests.support.programs import PROJECT


@pytest.fixture(params=["in place", "restored"])
def upgraded(request, tmp_path):
    fixture = PROJECT / "tests/fixtures/format-1-reread.db"
    with Filter.open(tmp_path) as filter_:
        if request.param == "restored":
            filter_.maintenance.restore(shutil.copy(fixture, tmp_path / "backup"))
        else:
            shutil.copy(fixture, tmp_path / "mailfilter.db")
        yield filter_


def test_lessons_are_found_though_their_mail_is_now_read_differently(upgraded):
    batch = Batch.unidentified(parse_unidentified(REREAD), "adaptive")
    assert all("you said" in one.rule for one in upgraded.judge_batch(batch, "default"))
    for raw in REREAD:
        assert upgraded.judge(raw).verdict == "spam"
        assert not upgraded.teach(raw, "spam")
    assert upgraded.teach(REREAD[0], "ham")
    assert upgraded.records.summary("default").labels == {"ham": 1, "spam": len(REREAD) - 1}
    assert all(map(upgraded.forget, REREAD))
    assert not upgraded.records.summary("default").labels


def test_other_html_does_not_inherit_a_lesson(upgraded):
    upgraded.teach(ROTA, "ham")
    other = alternatives("<p>Claim your cash prize now, before midnight!</p>")
    assert "you said" not in (upgraded.judge(other).rule or "")
    assert upgraded.teach(other, "spam")
    assert [upgraded.judge(raw).verdict for raw in (ROTA, other)] == ["ham", "spam"]


def change(folder, script):
    with closing(sqlite3.connect(folder / "mailfilter.db")) as db:
        db.executescript(script)


def test_one_damaged_excerpt_does_not_stop_the_upgrade(tmp_path):
    shutil.copy(PROJECT / "tests/fixtures/format-1-reread.db", tmp_path / "mailfilter.db")
    change(tmp_path, "UPDATE digests SET packed = x'00' WHERE message = 1")
    with Filter.open(tmp_path) as filter_:
        assert filter_.records.summary("default").labels.total() >= len(REREAD) - 1


@pytest.mark.parametrize("sender", ["ann@friends.example", "new@strangers.example"])
def test_a_daemon_from_before_the_upgrade_can_go_on_teaching(upgraded, tmp_path, sender):
    upgraded.teach(letter(1, From="Ann <ann@friends.example>"), "ham")
    change(
        tmp_path,
        f"""INSERT INTO messages (id, user, identity, sender, subject, authentication, seen)
            VALUES (99, 'default', 'other', '{sender}', '', 'none', 1);
        INSERT INTO digests SELECT 99, packed FROM digests LIMIT 1;
        UPDATE models SET position = position + 1;
        INSERT INTO lessons SELECT id, position, 99, 'ham', 'user', 0, 1, x'' FROM models;""",
    )
    with Filter.open(tmp_path) as again:
        assert again.judge(letter(2, From="Bea <bea@elsewhere.example>")).verdict != "spam"
        assert again.records.summary("default").labels["ham"] == 2


@pytest.fixture
def outdated(taught_store, tmp_path, monkeypatch):
    """Its fits and its snapshot are of the features before today's."""
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 30)
    monkeypatch.setattr(features, "VERSION", features.VERSION + 1)
    return shutil.copytree(taught_store, tmp_path / "state")


def test_the_first_delivery_fits_the_lessons_for_all_that_follow(outdated):
    def deliver():
        with Filter.open(outdated) as filter_:
            return [filter_.screen(make(k, 100), ["default"], "pipe")[0] for k in ("ham", "spam")]

    first = deliver()
    assert [one.verdict for one in first] == ["ham", "spam"]
    with patch.object(Adaptive, "teach", side_effect=AssertionError):
        assert deliver() == first


def test_the_status_is_right_before_any_verdict(outdated):
    with Filter.open(outdated) as filter_:
        summary = filter_.records.summary("default")
        assert summary.scale.threshold == filter_.judge(make("ham", 100)).threshold
        assert (summary.junked.messages, summary.missed.messages) == (25, 25)


def test_outdated_fits_and_snapshots_are_removed(outdated):
    with Filter.open(outdated) as daemon:
        daemon.maintenance.trim()
        fits = daemon._db.run("SELECT recipe, count(*) FROM fits GROUP BY recipe")
    assert fits == [(recipe_of("adaptive"), 50)]
    assert [path.name for path in outdated.glob("snapshots/*")] == [f"1.{recipe_of('adaptive')}"]


def test_a_daemon_fits_many_users_in_several_rounds(outdated, monkeypatch):
    monkeypatch.setattr(maintenance, "LOADING_SECONDS", 0)
    with Filter.open(outdated) as command:
        command.teach(make("ham", 1), "ham", "ann")
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 1)
    with Filter.open(outdated) as daemon:
        for users in (["default"], ["default", "ann"]):
            daemon.maintenance.load_and_save()
            assert [one.user for one in daemon._models.in_memory()] == users
