"""What mail teaches by staying where it is, as tables."""

import pytest

from mailfilter.filter import Lesson, Source
from mailfilter.filter.kept import KEPT_HAM, KEPT_SPAM, Fate, Past, is_regular, lesson_from
from mailfilter.imap.plan import kept_mail
from mailfilter.store.sightings import Record
from mailfilter.tracking import INBOX, SEEN, Copy, Evidence
from mailfilter.units import DAY
from tests.support.planning import ARCHIVE, BILLS, JUNK, LAYOUT, NOW, TRASH, known, table

NONE, READ, KEPT, ANSWERED = Evidence.NONE, Evidence.READ, Evidence.KEPT, Evidence.ANSWERED
HAM, UNSURE = Past("ham", -3), Past("unsure", 4)
DOUBTFUL, SURE = Past("spam", 6.9), Past("spam", 7)


def today(verdict, past=None, *, ready=True, ham_lessons=100):
    return (past or Past())._replace(verdict_now=verdict, ready_now=ready, ham_lessons=ham_lessons)


def read(folder, evidence=READ, **fields):
    return known(folder, Copy(folder, 1, SEEN), evidence=evidence, **fields)


# fmt: off
FATES = {
    "our sure verdict": (Fate.LEFT_IN_JUNK, SURE, KEPT_SPAM),
    "our doubtful verdict": (Fate.LEFT_IN_JUNK, DOUBTFUL, None),
    "our verdict on a sender who is protected now":
        (Fate.LEFT_IN_JUNK, SURE._replace(protected=True), None),
    "our verdict, which the model has given up": (Fate.LEFT_IN_JUNK, today("ham", SURE), None),
    "the server agrees with our doubtful verdict": (Fate.FILED_IN_JUNK, DOUBTFUL, KEPT_SPAM),
    "the server settles our doubt": (Fate.FILED_IN_JUNK, UNSURE, KEPT_SPAM),
    "the server filed ham": (Fate.FILED_IN_JUNK, today("spam", HAM), None),
    "the server filed what a model, ready since, takes for ham":
        (Fate.FILED_IN_JUNK, today("ham"), None),
    "the server teaches a model that knows no spam":
        (Fate.FILED_IN_JUNK, today("ham", ready=False), KEPT_SPAM),
    "the server filed a protected sender's mail":
        (Fate.FILED_IN_JUNK, UNSURE._replace(protected=True), None),
    "read ham": (Fate.READ, HAM, KEPT_HAM),
    "read, and unsure": (Fate.READ, UNSURE, KEPT_HAM),
    "read, and never judged": (Fate.READ, Past(), KEPT_HAM),
    "read spam": (Fate.READ, DOUBTFUL, None),
    "endorsed spam": (Fate.ENDORSED, SURE, KEPT_HAM),
    "tidied ham": (Fate.TIDIED, HAM, KEPT_HAM),
    "tidied, and unsure": (Fate.TIDIED, today("ham", UNSURE), None),
    "tidied spam": (Fate.TIDIED, SURE, None),
    "tidied, never judged, and ham today": (Fate.TIDIED, today("ham"), KEPT_HAM),
    "tidied, never judged, and unsure today": (Fate.TIDIED, today("unsure"), None),
    "tidied, and doubted by a model that only lacks spam":
        (Fate.TIDIED, today("unsure", ready=False), None),
    "tidied before the model knows any ham":
        (Fate.TIDIED, today("unsure", ready=False, ham_lessons=0), KEPT_HAM),
    "a tidied near-copy of spam": (Fate.TIDIED, today("spam", ready=False, ham_lessons=0), None),
}

# The message and its past; then the lessons, and its evidence if it stays open.
SETTLED = {
    "we junked it": (known(JUNK), DOUBTFUL, [], None),
    "the server junked it": (known(JUNK, filed_in=JUNK), DOUBTFUL, [KEPT_SPAM], None),
    "its excerpt has gone": (read(INBOX), None, [], None),
    "read": (read(INBOX), UNSURE, [KEPT_HAM], None),
    "read spam may yet be answered": (read(INBOX), SURE, [], NONE),
    "marked unread again": (known(INBOX, evidence=READ), HAM, [], NONE),
    "read and expunged": (read(INBOX, copies=()), HAM, [], None),
    "archived": (read(ARCHIVE, KEPT), SURE, [KEPT_HAM], None),
    "archived and then deleted": (read(TRASH, KEPT), HAM, [], None),
    "deleted, as format 1 had it": (read(TRASH, Evidence.TRASHED), HAM, [], None),
    "answered and deleted": (read(TRASH, ANSWERED), SURE, [KEPT_HAM], None),
    "tidied ham": (read(ARCHIVE, KEPT, tidied=True), HAM, [KEPT_HAM], None),
    "tidied, and unsure": (read(ARCHIVE, KEPT, tidied=True), UNSURE, [], NONE),
    "read by itself before it was tidied":
        (read(ARCHIVE, KEPT, tidied=True, read_alone=True), UNSURE, [], READ),
    "read in a sorting folder":
        (read(BILLS), HAM, [KEPT_HAM, Lesson("bills", Source.KEPT)], None),
}
# fmt: on


@table(FATES)
def test_what_a_fate_teaches(row):
    fate, past, lesson = row
    assert lesson_from(fate, past) == lesson


@pytest.mark.parametrize(
    ("messages", "days", "barred", "regular"),
    [(3, 30, False, True), (2, 300, False, False), (50, 20, False, False), (9, 90, True, False)],
)
def test_who_is_a_regular_sender(messages, days, barred, regular):
    assert is_regular(Record(messages, days * DAY, barred)) is regular


@table(SETTLED)
def test_what_settled_mail_teaches(row):
    message, past, lessons, evidence = row
    plan = kept_mail.settled(message, past, LAYOUT)
    spam_lessons = [lesson for lesson in plan.lessons if lesson.label != "inbox"]
    assert spam_lessons == lessons
    assert (plan.message.evidence if plan.message.open else None) == evidence


@pytest.mark.parametrize(
    ("evidence", "others", "count", "tidied", "read_alone"),
    [
        (READ, INBOX, 49, False, True),
        (READ, INBOX, 50, True, False),
        (KEPT, ARCHIVE, 50, True, False),
        (KEPT, ARCHIVE, 49, False, False),
        (ANSWERED, ARCHIVE, 50, False, False),
        (READ, JUNK, 50, False, True),
        (READ, TRASH, 50, False, True),
    ],
)
def test_what_counts_as_tidying(evidence, others, count, tidied, read_alone):
    touched = [read(INBOX, evidence, touched=NOW), *[known(others, open=False)] * count]
    after = kept_mail.after_burst(touched)[0]
    assert (after.touched, after.tidied, after.read_alone) == (0, tidied, read_alone)
