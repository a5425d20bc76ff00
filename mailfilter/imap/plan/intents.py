"""Decide what we will do to a message on the server. Pure."""

from collections.abc import Sequence
from typing import Final

from mailfilter.filter import Judgement
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.plan.roles import Layout
from mailfilter.tracking import INBOX, Intent, Tracked

# The server has evidence that we lack, so a model that only leans towards ham does not overrule it.
SURELY_WANTED: Final = 0.01


def judged(
    message: Tracked, mail: Fetched, judgement: Judgement, action: str, layout: Layout
) -> Tracked:
    """Decide what to do with new mail in the inbox. Mail that the user has touched stays."""
    sorted_to = [
        name for name, category in layout.categories.items() if category == judgement.category
    ]
    if mail.marks or action == "watch":
        return message
    if judgement.verdict == "spam" and action == "tag":
        return with_intent(message, INBOX, mail.uid, Intent.TAG)
    # If an earlier copy is on its way, that one's arrival must not pass for this one's.
    move = Intent.MOVE_NEXT if message.awaited else Intent.MOVE
    if judgement.verdict == "spam" and layout.junk:
        return with_intent(message, INBOX, mail.uid, move, layout.junk)
    if goes_to_unsure(judgement, layout):
        return with_intent(message, INBOX, mail.uid, move, layout.unsure or "")
    if sorted_to and sorted_to != [INBOX]:
        return with_intent(message, INBOX, mail.uid, move, sorted_to[0])
    return message


def goes_to_unsure(judgement: Judgement, layout: Layout) -> bool:
    """A model that is not ready doubts everything, and would empty the inbox."""
    return bool(layout.unsure) and judgement.verdict == "unsure" and judgement.ready


def brought_back(
    message: Tracked, mail: Fetched, judgement: Judgement, *, protected: bool, may_be_forged: bool
) -> Tracked:
    """Decide whether mail that the server filed in Junk goes to the inbox."""
    sure = judgement.ready and judgement.verdict == "ham" and judgement.probability < SURELY_WANTED
    wanted = (protected or (sure and not may_be_forged)) and judgement.verdict != "spam"
    if wanted and message.filed_in and not mail.marks and len(message.copies) == 1:
        return with_intent(message, message.folder, mail.uid, Intent.MOVE, INBOX)
    return message


def undone(message: Tracked, junk_folders: Sequence[str]) -> Tracked | None:
    """Send it back to where it was before we moved it. None if it is not where we put it."""
    copy = next((copy for copy in message.copies if copy.folder == message.folder), None)
    if copy is None:
        return None
    if copy.folder != INBOX:
        intent, target = Intent.MOVE, INBOX
    elif message.filed_in and junk_folders:
        is_there = message.filed_in in junk_folders
        intent, target = Intent.MOVE, message.filed_in if is_there else junk_folders[0]
    else:
        intent, target = Intent.UNTAG, ""
    return with_intent(message, copy.folder, copy.uid, intent, target)._replace(moved=0)


def resumed(message: Tracked, action: str, layout: Layout) -> Tracked:
    """Ready an interrupted or refused intent for another try, or drop it if it is now unsafe."""
    for copy in message.copies:
        obsolete = copy.folder == INBOX and action == "watch"
        if copy.target and copy.target not in layout.roles:
            obsolete = True
        # An original is removed only while its copy is known to exist.
        if copy.intent is Intent.REMOVE and not message.has_copy_in(copy.target):
            obsolete = True
        if copy.intent and obsolete:
            message = with_intent(message, copy.folder, copy.uid, Intent.NONE)._replace(awaited="")
        elif copy.intent is Intent.MOVE:
            message = message._replace(awaited=copy.target)
        elif copy.intent is Intent.MOVE_NEXT and not message.awaited:
            message = with_intent(message, copy.folder, copy.uid, Intent.MOVE, copy.target)
    return message


def with_intent(
    message: Tracked, folder: str, uid: int, intent: Intent, target: str = ""
) -> Tracked:
    copies = tuple(
        copy._replace(intent=intent, target=target) if copy[:2] == (folder, uid) else copy
        for copy in message.copies
    )
    return message._replace(copies=copies, awaited=target or message.awaited)
