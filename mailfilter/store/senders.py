"""What the store knows about who sent a message."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from mailfilter.message.addresses import addresses_in
from mailfilter.message.digest import Digest
from mailfilter.store.database import Database

_MESSAGE_ID: Final = re.compile(r"<[^<>\s]+>")


class Standing(NamedTuple):
    """Of one message and its sender, with one user. Times are of the latest such lesson, or 0."""

    own_label: str = ""
    """What the user themselves said of this very message."""
    is_reply: bool = False
    """To a message that the user sent."""
    written_to: bool = False
    ham: int = 0
    spam: int = 0
    authenticated_ham: int = 0
    ham_at: float = 0
    rescued_at: float = 0
    junked_at: float = 0
    """Leaving out mail that failed authentication."""
    authenticated_junked_at: float = 0
    said: str = ""
    """The label of the latest lesson about the sender."""
    times_said: int = 0
    """On how many occasions in a row the user has given that label. One could be a slip."""


_STANDINGS: Final = f"""
    SELECT
        (SELECT label FROM messages CROSS JOIN lessons ON message = messages.id
            WHERE user = ?1 AND identity = json_extract(value, '$[0]') AND source = 'user'
            AND model = (SELECT id FROM models WHERE user = ?1 AND task = 'spam')),
        EXISTS (SELECT 1 FROM json_each(mail.value, '$[2]') AS parent CROSS JOIN sent
            WHERE user = ?1 AND sent.key = parent.value),
        EXISTS (SELECT 1 FROM sent WHERE user = ?1 AND sent.key = json_extract(value, '$[1]')),
        {", ".join(Standing._fields[3:])}
    FROM json_each(?2) AS mail
    LEFT JOIN senders ON user = ?1 AND address = json_extract(value, '$[1]') ORDER BY mail.key
"""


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


def standings(db: Database, user: str, digests: Sequence[Digest]) -> list[Standing]:
    mail = [(digest.identity, digest.sender, _parents(digest)) for digest in digests]
    return [
        Standing._make([value or default for value, default in zip(row, Standing(), strict=True)])
        for row in db.run(_STANDINGS, user, json.dumps(mail))
    ]


def is_repeated(db: Database, model: int, position: int) -> bool:
    """Whether the user has said what a lesson says about its sender on several occasions."""
    return bool(
        db.run(
            "SELECT 1 FROM lessons JOIN messages ON id = message JOIN senders USING (user) WHERE"
            " model = ? AND position = ? AND address = sender AND said = label AND times_said > 1",
            model,
            position,
        )
    )


def _parents(digest: Digest) -> list[str]:
    return _MESSAGE_ID.findall(
        f"{digest.first_header('in-reply-to')} {digest.first_header('references')}"
    )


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
