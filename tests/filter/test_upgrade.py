"""Stores that the first release wrote."""

import shutil

import pytest

from mailfilter import Filter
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
