"""What we decide to do to a message on the server, as tables."""

from mailfilter.filter import Judgement
from mailfilter.imap.plan import intents
from mailfilter.tracking import (
    INBOX,
    SEEN,
    Copy,
    Intent,
)
from tests.support.planning import (
    BILLS,
    JUNK,
    LAYOUT,
    MOVING,
    PLAIN,
    QUEUED,
    REMOVING,
    TAGGING,
    TRASH,
    known,
    mail,
    table,
)

# fmt: off
# What was awaited, the marks, verdict, category and action; then the copy, and what is awaited.
JUDGEMENTS = {
    "spam is moved": ("", 0, "spam", None, "move", MOVING, JUNK),
    "spam is tagged": ("", 0, "spam", None, "tag", TAGGING, ""),
    "spam is only watched": ("", 0, "spam", None, "watch", PLAIN, ""),
    "spam that the user has touched stays": ("", SEEN, "spam", None, "move", PLAIN, ""),
    "a second copy waits for the first": (JUNK, 0, "spam", None, "move", QUEUED, JUNK),
    "spam is not sorted": ("", 0, "spam", "bills", "move", MOVING, JUNK),
    "ham stays": ("", 0, "ham", None, "move", PLAIN, ""),
    "unsure mail stays": ("", 0, "unsure", None, "move", PLAIN, ""),
    "ham is sorted": ("", 0, "ham", "bills", "move", MOVING._replace(target=BILLS), BILLS),
    "ham is not sorted when only watched": ("", 0, "ham", "bills", "watch", PLAIN, ""),
    "the inbox's category stays": ("", 0, "ham", "inbox", "move", PLAIN, ""),
    "a category without a folder stays": ("", 0, "ham", "travel", "move", PLAIN, ""),
}

# What was known and the action; then the first copy, and what is awaited.
RETRIES = {
    "a refused move is awaited again": (known(INBOX, MOVING), "move", MOVING, JUNK),
    "the action is now watch": (known(INBOX, MOVING, awaited=JUNK), "watch", PLAIN, ""),
    "the target has gone":
        (known(INBOX, MOVING._replace(target="Gone"), awaited="Gone"), "move", PLAIN, ""),
    "an original whose copy exists is removed":
        (known(JUNK, REMOVING, Copy(JUNK, 2, 0)), "move", REMOVING, ""),
    "an original whose copy has gone is kept": (known(JUNK, REMOVING), "move", PLAIN, ""),
    "a second copy still waits": (known(INBOX, QUEUED, awaited=JUNK), "move", QUEUED, JUNK),
    "a second copy's turn has come": (known(INBOX, QUEUED), "move", MOVING, JUNK),
    "a tag is tried again": (known(INBOX, TAGGING), "tag", TAGGING, ""),
}

# The marks, verdict, probability, whether the model is ready, the sender protected and the mail
# perhaps forged; then whether it is brought back.
FILED = {
    "the model is sure": (0, "ham", 0.001, True, False, False, True),
    "the model only leans": (0, "ham", 0.2, True, False, False, False),
    "the model is not ready": (0, "ham", 0.001, False, False, False, False),
    "it may be forged": (0, "ham", 0.001, True, False, True, False),
    "the sender is protected": (0, "unsure", 0.999, False, True, False, True),
    "the user has called it spam": (0, "spam", 0.001, True, True, False, False),
    "the user has opened it": (SEEN, "ham", 0.001, True, True, False, False),
}

# What was known; then what `undo` means to do, and the target.
UNDOINGS = {
    "junked": (known(JUNK), (Intent.MOVE, INBOX)),
    "tagged": (known(INBOX), (Intent.UNTAG, "")),
    "brought back": (known(INBOX, filed_in="Bulk"), (Intent.MOVE, "Bulk")),
    "brought back from a folder that has gone": (known(INBOX, filed_in="Old"), (Intent.MOVE, JUNK)),
    "deleted since": (known(JUNK, Copy(TRASH, 1, 0)), None),
}
# fmt: on


@table(JUDGEMENTS)
def test_what_we_do_with_judged_mail(row):
    awaited, marks, verdict, category, action, *expected = row
    judgement = Judgement(verdict, 0.5, 0, 0, 0, ready=True, category=category)
    before = known(INBOX, awaited=awaited)
    after = intents.judged(before, mail(marks, uid=1), judgement, action, LAYOUT)
    assert [*after.copies, after.awaited] == expected


@table(RETRIES)
def test_an_unfinished_intent(row):
    before, action, *expected = row
    after = intents.resumed(before, action, LAYOUT)
    assert [after.copies[0], after.awaited] == expected


@table(FILED)
def test_what_is_brought_back(row):
    marks, verdict, probability, ready, protected, may_be_forged, expected = row
    after = intents.brought_back(
        known(JUNK, filed_in=JUNK),
        mail(marks, uid=1),
        Judgement(verdict, probability, 0, 0, 0, ready),
        protected=protected,
        may_be_forged=may_be_forged,
    )
    assert after.awaited == (INBOX if expected else "")


@table(UNDOINGS)
def test_what_undo_does(row):
    before, expected = row
    after = intents.undone(before, [JUNK, "Bulk"])
    assert (after and after.copies[0][3:]) == expected
