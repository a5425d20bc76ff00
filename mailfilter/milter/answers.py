"""Judge a message, and tell the mail server what to do with it.

Contract: if judging fails, the message is accepted untagged, without any verdict headers that it
came with. So is outgoing mail, which is not judged. Mail is never deferred or discarded.
"""

import logging
from collections.abc import Iterator
from typing import Final

from mailfilter.config.settings import DEFAULT_USER, Milter
from mailfilter.errors import logging_failure
from mailfilter.filter import Filter, Judgement
from mailfilter.filter.judgement import deserves_rejection, mildest
from mailfilter.in_flight import turn_to_judge
from mailfilter.message.stamp import tagged_subject
from mailfilter.milter import protocol
from mailfilter.milter.mail import MAX_RECIPIENTS, Mail

# Postfix reads through the headers again for each one that it deletes.
MAX_FORGED_HEADERS: Final = 100
REJECTED: Final = protocol.refusal("550 5.7.1 Message rejected as spam")
TOO_MANY_FORGED: Final = protocol.refusal(
    f"550 5.6.0 The message has more than {MAX_FORGED_HEADERS} spam verdict headers"
)

log: Final = logging.getLogger(__name__)


def answer(filter_: Filter, settings: Milter, mail: Mail) -> bytes:
    if mail.forged.total() > MAX_FORGED_HEADERS:
        log.warning("milter: refused a message with %d verdict headers", mail.forged.total())
        return TOO_MANY_FORGED
    users: list[str] = []
    judgements: list[Judgement | None] = []
    if len(mail.recipients) > MAX_RECIPIENTS:
        log.warning("milter: delivering untagged: more than %d recipients", MAX_RECIPIENTS)
    elif not mail.is_outgoing:
        with logging_failure("milter: delivering untagged"):
            users = list(dict.fromkeys(map(filter_.user_for, mail.recipients))) or [DEFAULT_USER]
            judgements = _judge(filter_, mail, users)
    if deserves_rejection(judgements, settings.reject_score):
        log.info("milter for %s: rejected as spam", ", ".join(users))
        return REJECTED
    for recipient in mail.recipients if judgements else ():
        filter_.enrol(recipient)
    return b"".join(_edits(mail, mildest(judgements), settings.tag_subject)) + protocol.ACCEPT


def _judge(filter_: Filter, mail: Mail, users: list[str]) -> list[Judgement | None]:
    message = mail.as_delivered()
    with turn_to_judge(message):
        return filter_.screen(message, users, "milter")


def _edits(mail: Mail, judgement: Judgement | None, tag_subject: bool) -> Iterator[bytes]:
    for name, count in mail.forged.items():
        # From the last, since a deletion may renumber those below it.
        for number in range(count, 0, -1):
            yield protocol.change_header(name, number, b"")
    if judgement is None:
        return
    if tag_subject and judgement.verdict == "spam" and mail.subject is not None:
        yield protocol.change_header(b"Subject", 1, tagged_subject(mail.subject))
    for field in reversed(judgement.fields()):
        yield protocol.insert_header(*field)
