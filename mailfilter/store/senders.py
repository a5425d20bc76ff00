"""What the store knows about who sent a message."""

import json
import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from mailfilter.message.addresses import addresses_in
from mailfilter.message.digest import Digest
from mailfilter.store.database import Database

LATELY_JUNKED: Final = 50
LATELY_JUNKED_PER_DOMAIN: Final = 10

_MESSAGE_ID: Final = re.compile(r"<[^<>\s]+>")
_STANDING: Final = """
    SELECT
        EXISTS (SELECT 1 FROM sent WHERE user = ?1 AND key IN (SELECT value FROM json_each(?3))),
        EXISTS (SELECT 1 FROM sent WHERE user = ?1 AND key = ?2),
        count(*),
        count(*) FILTER (WHERE label = 'ham' AND authentication = 'pass'),
        max(time) FILTER (WHERE rescue),
        max(time) FILTER (WHERE label = 'spam' AND source = 'user' AND authentication != 'fail'),
        max(time) FILTER (WHERE label = 'spam' AND source = 'user' AND authentication = 'pass'),
        max(time) FILTER (WHERE label = 'ham')
    FROM messages LEFT JOIN lessons ON message = messages.id AND source != 'unlabelled'
        AND model = (SELECT id FROM models WHERE user = ?1 AND task = 'spam')
    WHERE user = ?1 AND sender = ?2 AND sender != ''
"""


class Standing(NamedTuple):
    is_reply: bool = False
    """To a message that the user sent."""
    written_to: bool = False
    seen: int = 0
    authenticated_ham: int = 0
    rescued_at: float = 0
    junked_at: float = 0
    """Leaving out mail that failed DMARC."""
    authenticated_junked_at: float = 0
    ham_at: float = 0


class Junked(NamedTuple):
    message: int
    subject: str
    time: float


def note_sent(db: Database, user: str, digests: Iterable[Digest]) -> None:
    keys = [
        key
        for digest in digests
        if not _is_automatic(digest)
        for key in (
            *_MESSAGE_ID.findall(digest.message_id),
            *addresses_in(
                ",".join(digest.header("to") + digest.header("cc") + digest.header("bcc"))
            ),
        )
    ]
    db.run_many("INSERT OR IGNORE INTO sent VALUES (?, ?)", [(user, key) for key in keys])


def standing(db: Database, user: str, digest: Digest) -> Standing:
    parents = _MESSAGE_ID.findall(
        " ".join(digest.header("in-reply-to") + digest.header("references"))
    )
    row = db.run(_STANDING, user, digest.sender, json.dumps(parents)).fetchone()
    return Standing._make(value or 0 for value in row)


def lately_junked(db: Database, model: int) -> dict[str, list[Junked]]:
    """By sender's domain, what the user last called spam, bar forgeries."""
    junked: dict[str, list[Junked]] = {}
    for sender, *about in db.run(
        "SELECT sender, message, subject, time FROM lessons INDEXED BY junked_lessons JOIN messages"
        " ON messages.id = message WHERE model = ? AND label = 'spam' AND source = 'user' AND"
        " sender != '' AND authentication != 'fail' ORDER BY position DESC LIMIT ?",
        model,
        LATELY_JUNKED,
    ):
        from_domain = junked.setdefault(sender.rpartition("@")[2], [])
        if len(from_domain) < LATELY_JUNKED_PER_DOMAIN:
            from_domain.append(Junked(*about))
    return junked


def _is_automatic(digest: Digest) -> bool:
    """Vacation replies and receipts answer spam too."""
    return (
        any(not value.lower().startswith("no") for value in digest.header("auto-submitted"))
        or any(
            value.lower() in ("bulk", "junk", "auto_reply") for value in digest.header("precedence")
        )
        or any(digest.header(name) for name in ("x-autoreply", "x-autorespond"))
        or "disposition-notification" in digest.parts
    )
