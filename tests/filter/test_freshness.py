"""What a process keeps in memory never gives another verdict than a new process would."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from mailfilter import Filter
from mailfilter.filter import Lesson, Task
from mailfilter.filter.acquaintance import believed_servers
from mailfilter.filter.learner import Learner
from mailfilter.message.parse import parse
from tests.support.firms import letter, notice, phish

SHOP = notice(1, "Kestrel Books", "kestrel.example")
IMITATION = notice(2, "Kestrel Books", "parcels.example")


@pytest.fixture
def daemon(tmp_path):
    with Filter.open(tmp_path) as filter_:
        batch = filter_.prepare([parse(letter(number)) for number in range(100)])
        filter_.teach_many([(batch, [Lesson("ham")] * 100)], "default")
        yield filter_


@pytest.fixture(params=["the same process", "another process"])
def teacher(request, daemon, tmp_path):
    with Filter.open(tmp_path) as command:
        yield daemon if request.param == "the same process" else command


def sees_imitation(filter_):
    notes = filter_.explainer.explain(parse(IMITATION), "default", 0).sender_notes
    return any("calls itself Kestrel Books" in note for note in notes)


@pytest.mark.parametrize("ending", ["forget", "junk"])
def test_one_lesson_makes_a_sender_known_and_its_end_unknown(daemon, teacher, ending):
    assert not sees_imitation(daemon)
    teacher.teach(SHOP, "ham")
    assert sees_imitation(daemon)
    assert teacher.forget(SHOP) if ending == "forget" else teacher.teach(SHOP, "spam")
    assert not sees_imitation(daemon)


def test_a_known_organisation_s_own_name_is_known_at_once(daemon, teacher):
    teacher.teach(notice(3, "Ida Lund", "kestrel.example"), "ham")
    assert not sees_imitation(daemon)
    teacher.teach(SHOP, "ham")
    assert sees_imitation(daemon)


def test_a_lesson_that_is_rolled_back_makes_nobody_known(daemon):
    def teach_and_fail():
        daemon.teach(SHOP, "ham")
        assert sees_imitation(daemon)
        raise KeyError

    with pytest.raises(KeyError), daemon._db.writing():
        teach_and_fail()
    daemon.teach(phish(1), "spam")
    assert not sees_imitation(daemon)


def test_a_verdict_given_before_a_lesson_is_committed_does_not_hide_its_sender(daemon):
    with daemon._db.writing(), ThreadPoolExecutor() as pool:
        daemon.teach(SHOP, "ham")
        assert pool.submit(daemon.judge, IMITATION).result(30).verdict != "spam"
    assert sees_imitation(daemon)


def test_a_server_is_believed_only_while_lessons_show_it(daemon, teacher):
    def believed():
        servers = believed_servers(daemon.settings, daemon._models.of("default"))
        return {server.receiver for server in servers}

    moved = [letter(n, Received="from a.example by mx.moved.test id 1") for n in range(200, 204)]
    for raw in moved:
        teacher.teach(raw, "ham")
    daemon.reconfigure(daemon.settings)
    assert len(believed()) == 2
    teacher.forget(moved[0])
    assert len(believed()) == 1


def test_a_verdict_can_be_given_in_the_middle_of_the_first_spam_lesson(daemon):
    judged, rehearse = [], Learner._rehearse

    def judge_meanwhile(learner, most):
        rehearse(learner, most)
        judged.append(pool.submit(daemon.judge, letter(200)).result(30))

    assert daemon.has_lessons("default", Task.SPAM)
    with ThreadPoolExecutor() as pool, patch.object(Learner, "_rehearse", judge_meanwhile):
        daemon.teach(phish(1), "spam")
    assert [one.ready for one in judged] == [False]
