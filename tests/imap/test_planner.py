"""The pure planner, as tables of what was known, what was seen, and what should follow."""

import pytest

from mailfilter.filter import Lesson
from mailfilter.imap.plan import arrivals, changes, deliveries
from mailfilter.message.folders import Role
from mailfilter.tracking import (
    DELETED,
    DORMANT,
    ENDORSED,
    INBOX,
    SEEN,
    Copy,
    Evidence,
)
from mailfilter.units import DAY
from tests.support.planning import (
    ALL,
    ARCHIVE,
    AT,
    BILLS,
    EARLIER,
    JUNK,
    LONG_AGO,
    MOVING,
    NOW,
    PLAIN,
    QUEUED,
    REMOVING,
    ROLES,
    TAGGING,
    TRASH,
    WORK,
    known,
    mail,
    table,
)

SPAM, RESCUE = Lesson("spam"), Lesson("ham", rescue=True)
IN_BILLS, IN_INBOX = Lesson("bills"), Lesson("inbox")
TWO_IN_JUNK = (Copy(JUNK, 1, 0), Copy(JUNK, 9, 0))
STAYS, GONE = 0, None


def displaced(was_in, **fields):
    return known(was_in, **fields)._replace(folder="", copies=())


class Then:
    """What should follow. `fields` are of the tracked message."""

    def __init__(self, place, *lessons, judge=False, moved_to="", **fields):
        self.expected, self.fields = (place, lessons, judge, moved_to), fields

    def check(self, plan):
        message = plan.message
        assert (message.folder, plan.lessons, plan.judge, plan.moved_to) == self.expected
        assert message.role is (self.fields.get("role") or ROLES[message.folder])
        assert {name: getattr(message, name) for name in self.fields} == self.fields


AGAIN = mail(date=NOW, received="second delivery")
OLD = mail(date=LONG_AGO)

# fmt: off
# What was known, whether its UID 1 is still there, a folder, what came to it, and what follows.
ARRIVALS = {
    "new mail in the inbox is judged":
        (None, GONE, INBOX, mail(), Then(INBOX, judge=True, open=True)),
    "old mail put in the inbox is not":
        (None, GONE, INBOX, OLD, Then(INBOX, open=False)),
    "new mail in Junk was filed by the server":
        (None, GONE, JUNK, mail(), Then(JUNK, judge=True, open=True, filed_in=JUNK)),
    "new mail in Junk that is read already will never teach":
        (None, GONE, JUNK, mail(SEEN), Then(JUNK, judge=True, open=False)),
    "old mail in the archive counts towards tidying":
        (None, GONE, ARCHIVE, OLD, Then(ARCHIVE, open=False, touched=NOW)),
    "answered and deleted before we saw it":
        (None, GONE, TRASH, mail(ENDORSED), Then(TRASH, evidence=Evidence.ANSWERED)),
    "old mail in Junk was put there by the user":
        (None, GONE, JUNK, OLD, Then(JUNK, SPAM)),
    "new mail in a sorting folder was filed by the server":
        (None, GONE, BILLS, mail(), Then(BILLS, open=True)),
    "old mail in a sorting folder was put there by the user":
        (None, GONE, BILLS, OLD, Then(BILLS, IN_BILLS)),
    "unknown mail in Trash will never teach":
        (None, GONE, TRASH, mail(), Then(TRASH, open=False)),
    "deleted mail is ignored":
        (None, GONE, INBOX, mail(DELETED), None),
    "deleted mail in Junk is remembered for its rescue":
        (None, GONE, JUNK, mail(DELETED), Then(JUNK, copies=())),
    "a known copy is no arrival":
        (known(INBOX), STAYS, INBOX, mail(uid=1), None),

    "moved to Junk":
        (known(INBOX), GONE, JUNK, mail(), Then(JUNK, SPAM, open=False)),
    "copied to Junk":
        (known(INBOX), STAYS, JUNK, mail(), Then(JUNK, SPAM)),
    "moved to Junk before we could tag it":
        (known(INBOX, TAGGING), STAYS, JUNK, mail(),
         Then(JUNK, SPAM, copies=(PLAIN, Copy(JUNK, 2, 0)))),
    "delivered again, to Junk":
        (known(INBOX), STAYS, JUNK, AGAIN, Then(JUNK, judge=True)),
    "a second copy in Junk":
        (known(JUNK), STAYS, JUNK, mail(), Then(JUNK)),

    "our move ends":
        (known(INBOX, MOVING, awaited=JUNK), GONE, JUNK, mail(),
         Then(JUNK, moved_to=JUNK, awaited="", moved=NOW, open=True)),
    "our move by COPY is half done":
        (known(INBOX, MOVING, awaited=JUNK), STAYS, JUNK, mail(),
         Then(JUNK, moved_to=JUNK, copies=(REMOVING, Copy(JUNK, 2, 0)))),
    "another delivery does not pass for our move":
        (known(INBOX, MOVING, awaited=JUNK), STAYS, JUNK, AGAIN,
         Then(INBOX, judge=True, awaited=JUNK)),
    "rescued before we saw our move end":
        (known(INBOX, MOVING, awaited=JUNK), GONE, INBOX, mail(),
         Then(INBOX, RESCUE, moved_to=JUNK)),
    "our undo ends":
        (known(JUNK, awaited=INBOX), GONE, INBOX, mail(),
         Then(INBOX, moved_to=INBOX, moved=0, open=False)),

    "rescued to the inbox":
        (known(JUNK), GONE, INBOX, mail(), Then(INBOX, RESCUE)),
    "rescued to another folder":
        (known(JUNK), GONE, WORK, mail(), Then(WORK, RESCUE)),
    "rescued to a sorting folder":
        (known(JUNK), GONE, BILLS, mail(), Then(BILLS, RESCUE, IN_BILLS)),
    "copied out of Junk":
        (known(JUNK), STAYS, INBOX, mail(), Then(JUNK, copied_out=NOW, open=False)),
    "copied out of Junk, where it had lain for months":
        (known(JUNK, Copy(JUNK, 1, DORMANT)), STAYS, WORK, mail(),
         Then(JUNK, copied_out=NOW, copies=(Copy(JUNK, 1, 0), Copy(WORK, 2, 0)))),
    "one of two copies leaves Junk":
        (known(JUNK, *TWO_IN_JUNK), GONE, INBOX, mail(), Then(JUNK, copied_out=NOW)),
    "one of two deliveries leaves Junk":
        (deliveries.noted(known(JUNK, *TWO_IN_JUNK), AGAIN.digest), GONE, INBOX, mail(),
         Then(INBOX, RESCUE)),
    "read in Junk and deleted":
        (known(JUNK), GONE, TRASH, mail(SEEN), Then(JUNK, open=False)),
    "uploaded with a new date is no rescue until the original goes":
        (known(JUNK), STAYS, INBOX, mail(date=NOW), Then(JUNK, copied_out=NOW)),
    "from Junk to Trash":
        (known(JUNK), GONE, TRASH, mail(), Then(JUNK, evidence=Evidence.DISCARDED)),
    "All Mail lists what is in Junk":
        (known(JUNK), STAYS, ALL, mail(), Then(JUNK)),
    "junked spam is delivered again":
        (known(JUNK), STAYS, INBOX, AGAIN, Then(JUNK, judge=True)),
    "spam that was deleted long ago comes back with the same Received":
        (known(JUNK, copies=(), evidence=Evidence.DISCARDED), GONE, INBOX, mail(date=NOW),
         Then(JUNK, judge=True)),

    "our move ends, and it has been opened since":
        (known(INBOX, MOVING, awaited=JUNK), GONE, JUNK, mail(SEEN),
         Then(JUNK, moved_to=JUNK, open=False)),
    "we have brought it back":
        (known(JUNK, awaited=INBOX, filed_in=JUNK), GONE, INBOX, mail(),
         Then(INBOX, moved_to=INBOX, moved=NOW, open=True, filed_in=JUNK)),
    "our undo of that ends":
        (known(INBOX, awaited=JUNK, filed_in=JUNK), GONE, JUNK, mail(),
         Then(JUNK, moved_to=JUNK, moved=0, open=False)),
    "junked after we brought it back":
        (known(INBOX, filed_in=JUNK, moved=EARLIER), GONE, JUNK, mail(),
         Then(JUNK, SPAM, moved=0, filed_in="")),

    "uploaded to a new server's Junk":
        (displaced(JUNK, moved=EARLIER), GONE, JUNK, mail(), Then(JUNK, moved=EARLIER)),
    "uploaded to a new server's inbox, with a new date":
        (displaced(INBOX), GONE, INBOX, mail(date=NOW), Then(INBOX)),
    "uploaded to a new server's sorting folder":
        (displaced(BILLS), GONE, BILLS, mail(), Then(BILLS)),
    "a copy of junk is uploaded first":
        (displaced(JUNK), GONE, WORK, mail(), Then("", role=Role.JUNK)),
    "deleted junk is rescued from a new server's Trash":
        (displaced(JUNK)._replace(copies=(Copy(TRASH, 1, 0),)), GONE, INBOX, mail(),
         Then(INBOX, RESCUE)),
    "junked on the new server before we saw it there":
        (displaced(INBOX), GONE, JUNK, mail(), Then(JUNK, SPAM)),
    "our move ended on the old server":
        (displaced(INBOX, awaited="Spam"), GONE, JUNK, mail(), Then(JUNK, awaited="")),
    "Junk was emptied and is uploaded again":
        (known(JUNK, copies=(), evidence=Evidence.DISCARDED, moved=EARLIER), GONE, JUNK, mail(),
         Then(JUNK, evidence=Evidence.NONE, moved=EARLIER)),

    "read and archived":
        (known(INBOX), GONE, ARCHIVE, mail(SEEN), Then(ARCHIVE, evidence=Evidence.KEPT)),
    "archived unread":
        (known(INBOX), GONE, ARCHIVE, mail(), Then(ARCHIVE, evidence=Evidence.NONE, touched=NOW)),
    "answered and deleted":
        (known(INBOX, evidence=Evidence.ANSWERED), GONE, TRASH, mail(SEEN),
         Then(TRASH, evidence=Evidence.ANSWERED)),
    "read and filed":
        (known(INBOX), GONE, WORK, mail(SEEN), Then(WORK, evidence=Evidence.KEPT)),
    "filed unread, as by a client's rule":
        (known(INBOX), GONE, WORK, mail(), Then(WORK, evidence=Evidence.NONE)),
    "read and deleted":
        (known(INBOX, evidence=Evidence.READ), GONE, TRASH, mail(SEEN),
         Then(TRASH, evidence=Evidence.NONE)),
    "deleted unread":
        (known(INBOX), GONE, TRASH, mail(), Then(TRASH, evidence=Evidence.NONE)),
    "sorted":
        (known(INBOX), GONE, BILLS, mail(), Then(BILLS, IN_BILLS)),
    "taken back from a sorting folder":
        (known(BILLS), GONE, INBOX, mail(), Then(INBOX, IN_INBOX)),
    "taken back from the archive":
        (known(ARCHIVE), GONE, INBOX, mail(), Then(INBOX)),
    "one delivery, seen in All Mail first":
        (known(ALL, since=NOW), STAYS, INBOX, mail(), Then(INBOX, judge=True)),
    "delivered to the inbox again":
        (known(INBOX), STAYS, INBOX, AGAIN, Then(INBOX, judge=True)),
}

# What was known, a folder, the marks that its UID 1 has now, and what follows.
CHANGES = {
    "read":
        (known(INBOX), INBOX, SEEN, Then(INBOX, evidence=Evidence.READ, touched=NOW)),
    "answered or flagged":
        (known(INBOX), INBOX, ENDORSED, Then(INBOX, evidence=Evidence.ANSWERED)),
    "read, after it has taught":
        (known(INBOX, open=False), INBOX, SEEN, Then(INBOX, evidence=Evidence.NONE, touched=NOW)),
    "seen to be read just after it was archived":
        (known(ALL, inbox_uid=7, touched=NOW - 1), ALL, SEEN, Then(ALL, evidence=Evidence.KEPT)),
    "read long after it was archived":
        (known(ALL, inbox_uid=7), ALL, SEEN, Then(ALL, evidence=Evidence.READ)),
    "vanished from the inbox":
        (known(INBOX), INBOX, GONE, Then(INBOX, copies=(), evidence=Evidence.NONE)),
    "the same UID vanished from another folder":
        (known(INBOX), WORK, GONE, Then(INBOX, copies=(PLAIN,))),
    "read before we could move it":
        (known(INBOX, MOVING, awaited=JUNK), INBOX, SEEN,
         Then(INBOX, awaited="", copies=(Copy(INBOX, 1, SEEN),))),
    "read while an earlier copy is on its way":
        (known(INBOX, QUEUED, awaited=JUNK), INBOX, SEEN,
         Then(INBOX, awaited=JUNK, copies=(Copy(INBOX, 1, SEEN),))),
    "the original of a copy in a sorting folder goes":
        (known(INBOX, PLAIN, Copy(BILLS, 2, 0)), INBOX, GONE, Then(BILLS, IN_BILLS)),
    "read in Junk":
        (known(JUNK), JUNK, SEEN, Then(JUNK, evidence=Evidence.NONE, open=False)),
    "deleted from Junk":
        (known(JUNK), JUNK, GONE, Then(JUNK, evidence=Evidence.DISCARDED)),
    "leaving Junk by our undo":
        (known(JUNK, awaited=INBOX), JUNK, GONE, Then(JUNK, evidence=Evidence.NONE)),
    "deleted from Junk just after being copied out":
        (known(JUNK, Copy(JUNK, 1, 0), PLAIN, copied_out=NOW - 5), JUNK, GONE, Then(INBOX, RESCUE)),
    "deleted from Junk long after being copied out":
        (known(JUNK, Copy(JUNK, 1, 0), PLAIN, copied_out=EARLIER), JUNK, GONE,
         Then(JUNK, evidence=Evidence.DISCARDED)),
    "a client undoes its move by undeleting the original":
        (changes.undeleted(known(JUNK, inbox_uid=1), 0, AT), JUNK, GONE, Then(INBOX, RESCUE)),
}

# What was known, a folder, mail that was in it all along, and what follows.
RECOGNITIONS = {
    "unread in the inbox": (None, INBOX, mail(), Then(INBOX, open=True)),
    "read in the inbox": (None, INBOX, mail(SEEN), Then(INBOX, open=False)),
    "in Junk": (None, JUNK, mail(), Then(JUNK, open=False)),
    "in Junk and the inbox": (known(INBOX), JUNK, mail(), Then(JUNK, open=False)),
    "in the inbox and another folder": (known(INBOX), WORK, mail(), Then(INBOX, open=True)),
    "in a renamed folder": (known(ARCHIVE, copies=()), WORK, mail(), Then(WORK, open=True)),
    "in Trash": (known(JUNK, copies=()), TRASH, mail(), Then(JUNK)),
}
# fmt: on


@table(ARRIVALS)
def test_an_arrival(row):
    before, original, folder, seen, then = row
    present = {before.folder or TRASH: {1: original}} if before else {}
    plan = arrivals.arrived(before, folder, seen, present, AT)
    if then is None:
        assert plan is None
    else:
        then.check(plan)


@table(CHANGES)
def test_a_change_to_a_known_copy(row):
    before, folder, marks, then = row
    then.check(changes.changed(before, folder, {1: marks}, AT))


@table(RECOGNITIONS)
def test_mail_that_was_there_already(row):
    before, folder, seen, then = row
    then.check(changes.Plan(changes.recognised(before, folder, seen, AT)))


@pytest.mark.parametrize(
    ("date", "unindexed_until", "new"),
    [(AT.last_scan - DAY, 0, True), (AT.last_scan - DAY - 1, 0, False), (EARLIER, EARLIER, False)],
)
def test_what_counts_as_new(date, unindexed_until, new):
    assert changes.is_new(mail(date=date), AT._replace(unindexed_until=unindexed_until)) is new


@pytest.mark.parametrize(
    ("age", "newest_age", "new"),
    [(2, 2.1, True), (2, 2.01, True), (2, 0.5, False), (3.5, 9, False)],
)
def test_a_slow_clock_shows_in_that_there_is_no_newer_mail(age, newest_age, new):
    at = AT._replace(newest_date=NOW - newest_age * DAY)
    assert changes.is_new(mail(date=NOW - age * DAY), at) is new


@pytest.mark.parametrize("folder", [JUNK, BILLS])
def test_old_mail_that_comes_with_an_upload_teaches_nothing(folder):
    Then(folder).check(arrivals.arrived(None, folder, OLD, {}, AT._replace(uploading=True)))
