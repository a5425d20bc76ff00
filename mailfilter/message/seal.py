"""Recognise the weekly digest that we put in an inbox, and nothing that imitates it.

Ours has no Received line, and every server that delivers mail must add one (RFC 5321, 4.4), so no
sender can produce it. Its Message-ID also holds a hash of what it says, so its headers on other
contents are not it either. No secret is needed, and so none is lost with a store.
"""

import hashlib
from typing import Final

from mailfilter.message.digest import Digest

NEVER_LEARNED: Final = "it is mailfilter's own digest, which is never learned"

_ID_END: Final = "@digest.mailfilter.invalid>"


def sealed_message_id(mail: Digest, unique: str) -> str:
    return f"<{unique}.{_seal(mail)}{_ID_END}"


def is_review_mail(mail: Digest) -> bool:
    return (
        mail.message_id.endswith(_ID_END)
        and not mail.measure("hops")
        and mail.message_id.endswith(f".{_seal(mail)}{_ID_END}")
    )


def _seal(mail: Digest) -> str:
    """Of what a reader sees rather than of the bytes, which some servers and clients rebuild."""
    shown = "\0".join((mail.sender, mail.subject, mail.text, mail.links, mail.parts))
    return hashlib.sha256("".join(shown.split()).encode()).hexdigest()[:20]
