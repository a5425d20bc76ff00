"""Decide what we will do to a message on the server. Pure."""

from mailfilter.filter import Judgement
from mailfilter.imap.roles import Layout
from mailfilter.imap.state import INBOX, Errand, Fetched, Tracked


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
        return with_errand(message, INBOX, mail.uid, Errand.TAG)
    # If an earlier copy is on its way, that one's arrival must not pass for this one's.
    move = Errand.MOVE_NEXT if message.awaited else Errand.MOVE
    if judgement.verdict == "spam" and layout.junk:
        return with_errand(message, INBOX, mail.uid, move, layout.junk)
    if sorted_to and sorted_to != [INBOX]:
        return with_errand(message, INBOX, mail.uid, move, sorted_to[0])
    return message


def resumed(message: Tracked, action: str, layout: Layout) -> Tracked:
    """Ready an interrupted or refused errand for another try, or drop it if it is now unsafe."""
    for copy in message.copies:
        obsolete = copy.folder == INBOX and action == "watch"
        if copy.target and copy.target not in layout.roles:
            obsolete = True
        # An original is removed only while its copy is known to exist.
        if copy.errand is Errand.REMOVE and not message.has_copy_in(copy.target):
            obsolete = True
        if copy.errand and obsolete:
            message = with_errand(message, copy.folder, copy.uid, Errand.NONE)._replace(awaited="")
        elif copy.errand is Errand.MOVE:
            message = message._replace(awaited=copy.target)
        elif copy.errand is Errand.MOVE_NEXT and not message.awaited:
            message = with_errand(message, copy.folder, copy.uid, Errand.MOVE, copy.target)
    return message


def with_errand(
    message: Tracked, folder: str, uid: int, errand: Errand, target: str = ""
) -> Tracked:
    copies = tuple(
        copy._replace(errand=errand, target=target) if copy[:2] == (folder, uid) else copy
        for copy in message.copies
    )
    return message._replace(copies=copies, awaited=target or message.awaited)
