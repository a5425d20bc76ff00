"""What the store knows about who sent a message."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Final, Literal, NamedTuple

from mailfilter.message.addresses import addresses_in
from mailfilter.message.digest import Digest
from mailfilter.message.domains import organisation
from mailfilter.store.database import Database

SEVERAL_HAM_LESSONS: Final = 3

_MESSAGE_ID: Final = re.compile(r"<[^<>\s]+>")
_UNSUBSCRIBE: Final = re.compile(r"(?i)\A\W*unsub|unsub\S*@|@unsub|[-+](?:leave|off)@")
# For a list that the user has written to but had no mail from.
_LIST_ADDRESS: Final = re.compile(
    r"@(?:lists?|mailman|vger)\.|@(?:googlegroups\.com|groups\.io|freelists\.org)$"
    r"|(?:^|-)(?:lists?|users|devel|discuss)@|-dev@"
)


class Standing(NamedTuple):
    """Of one message and its sender, with one user. Times are of the latest such lesson, or 0."""

    own_label: str = ""
    """What the user themselves said of this very message."""
    is_reply: bool = False
    """To a message that the user sent."""
    is_private_reply: bool = False
    """To one that did not go to a mailing list, where anyone can read its Message-ID."""
    written_to: bool = False
    organisation_junked: bool = False
    """Mail that was really from the sender's organisation is among the spam lessons."""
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


# Only wanted mail shows that an address is a list's, or spam could name any friend of the user.
_IS_PUBLIC: Final = """(
    EXISTS (SELECT 1 FROM public WHERE user = ?1 AND public.key = {0})
    OR EXISTS (SELECT 1 FROM messages CROSS JOIN lessons ON message = messages.id
        WHERE user = ?1 AND list_address = {0} AND list_address != '' AND label = 'ham'))"""
_SENDERS_COLUMNS: Final = ", ".join(
    f"ifnull({name}, {default!r})" for name, default in list(Standing()._asdict().items())[5:]
)
_STANDINGS: Final = f"""
    SELECT
        ifnull((SELECT label FROM messages CROSS JOIN lessons ON message = messages.id
            WHERE user = ?1 AND identity = json_extract(value, '$[0]') AND source = 'user'
            AND model = (SELECT id FROM models WHERE user = ?1 AND task = 'spam')), ''),
        EXISTS (SELECT 1 FROM json_each(mail.value, '$[2]') AS parent CROSS JOIN sent
            WHERE user = ?1 AND sent.key = parent.value),
        EXISTS (SELECT 1 FROM json_each(mail.value, '$[2]') AS parent CROSS JOIN sent
            WHERE user = ?1 AND sent.key = parent.value
            AND NOT EXISTS (SELECT 1 FROM public WHERE user = ?1 AND public.key = sent.key)
            AND NOT EXISTS (SELECT 1 FROM recipients WHERE user = ?1 AND message_id = sent.key
                AND {_IS_PUBLIC.format("recipients.address")})),
        EXISTS (SELECT 1 FROM sent WHERE user = ?1 AND sent.key = json_extract(value, '$[1]')
            AND NOT {_IS_PUBLIC.format("sent.key")}),
        EXISTS (SELECT 1 FROM senders INDEXED BY junked_organisations
            WHERE user = ?1 AND authenticated_spam AND organisation = json_extract(value, '$[3]')),
        {_SENDERS_COLUMNS}
    FROM json_each(?2) AS mail
    LEFT JOIN senders ON user = ?1 AND address = json_extract(value, '$[1]') ORDER BY mail.key
"""


def note_sent(db: Database, user: str, digests: Iterable[Digest]) -> None:
    for digest in digests:
        if _is_automatic(digest):
            continue
        ids = _MESSAGE_ID.findall(digest.message_id)
        addresses = addresses_in(
            ", ".join(v for n in ("to", "cc", "bcc") for v in digest.header(n))
        )
        # A request to be taken off a list is no sign of trust in it.
        keys = (
            []
            if _UNSUBSCRIBE.search(f"{digest.subject} {' '.join(addresses)}")
            else ids + addresses
        )
        db.run_many("INSERT OR IGNORE INTO sent VALUES (?, ?)", [(user, key) for key in keys])
        db.run_many(
            "INSERT OR IGNORE INTO recipients VALUES (?, ?, ?)",
            [(user, message_id, address) for message_id in ids for address in addresses],
        )
        db.run_many(
            "INSERT OR IGNORE INTO public VALUES (?, ?)",
            [(user, address) for address in addresses if _LIST_ADDRESS.search(address)],
        )


def note_received(db: Database, user: str, digest: Digest) -> None:
    """The user's own message may have come back through a mailing list."""
    if digest.list_address:
        own = "SELECT user, key FROM sent WHERE user = ? AND key = ?"
        db.run(f"INSERT OR IGNORE INTO public {own}", user, digest.message_id)


def known(db: Database, user: str) -> list[tuple[str, str, bool]]:
    """The organisation and name of each sender of ham, and whether they fit. Shortest first."""
    return db.run(
        "SELECT DISTINCT organisation, name, fits FROM senders"
        " WHERE user = ? AND ham AND name IS NOT NULL ORDER BY length(name)",
        user,
    )


def of_ham_after(db: Database, model: int, position: int) -> list[tuple[str, str, bool]]:
    """As `known`, for the ham lessons after that position."""
    return db.run(
        "SELECT organisation, name, fits FROM lessons CROSS JOIN messages ON id = message"
        " WHERE model = ? AND position > ? AND label = 'ham' AND sender != '' AND name IS NOT NULL",
        model,
        position,
    )


def guarded_ham(db: Database, user: str) -> int:
    """The authenticated ham lessons from senders who would be protected without that lesson."""
    query = "SELECT total(authenticated_ham) FROM senders WHERE user = ?"
    return int(db.value(f"{query} AND (fits OR authenticated_ham > ?)", user, SEVERAL_HAM_LESSONS))


def record_of(db: Database, user: str, owner: str) -> tuple[int, int]:
    """The ham and spam lessons from an organisation."""
    query = "SELECT total(ham), total(spam) FROM senders WHERE user = ? AND organisation = ?"
    ((ham, spam),) = db.run(query, user, owner)
    return int(ham), int(spam)


def standings(db: Database, user: str, digests: Sequence[Digest]) -> list[Standing]:
    mail = [
        (digest.identity, digest.sender, parents_of(digest), organisation(digest.sender_domain))
        for digest in digests
    ]
    return list(map(Standing._make, db.run(_STANDINGS, user, json.dumps(mail))))


def backing(db: Database, model: int, position: int) -> Literal[-1, 0, 1]:
    """Whether the record of a lesson's sender supports its label (1) or speaks against it (-1).

    Support is the user giving that label on several occasions, or several ham and no spam. Against
    it is mail that has had the other label more than twice as often, unless this may be a forgery.
    """
    found: Literal[-1, 0, 1] | None = db.value(
        "SELECT CASE WHEN said = label AND times_said > 1 THEN 1"
        " WHEN label = 'ham' AND ham > 1 AND NOT spam THEN 1"
        " WHEN authentication = 'fail' OR authenticated_ham AND authentication != 'pass' THEN 0"
        " WHEN iif(label = 'ham', spam > 2 * ham, ham > 2 * spam) THEN -1 END"
        " FROM lessons JOIN messages ON id = message JOIN senders USING (user)"
        " WHERE model = ? AND position = ? AND address = sender",
        model,
        position,
    )
    return found or 0


def parents_of(digest: Digest) -> list[str]:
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
