"""The messages inside a forward or a SpamAssassin report.

For teaching only: if it were used in judging, spam could show the filter a decoy.
"""

import re
from collections.abc import Sequence
from typing import Final

from mailfilter.message.addresses import author
from mailfilter.message.body import read_body
from mailfilter.message.digest import Digest
from mailfilter.message.excerpt import collapsed
from mailfilter.message.framing import READ_LIMIT, normalise
from mailfilter.message.mime import MESSAGE, Part, read_mime
from mailfilter.message.parse import parse_all
from mailfilter.message.seal import is_review_mail

# Room for "This one got through, see below" and a name, but not for a letter.
MAX_NOTE_CHARS: Final = 120
MAX_SIGNATURE_CHARS: Final = 500

_ORIGINAL: Final = re.compile(
    rb"\n(--[^\n]{1,100})\nContent-Type: message/rfc822; x-spam-type=original\n(?:[^\n]+\n){0,9}\n"
)
# `message/`, `.eml` or `=2eeml`, all found by their m, which is quicker than three searches.
_SIGN_OF_A_MESSAGE: Final = re.compile(rb"m(?:essage/|l(?:(?<=\.eml)|(?<==2eeml)))")
_SIGNATURE: Final = re.compile(r"(?<!\S)--[ \xa0]?\s")
_AUTOMATIC_TYPES: Final = ("multipart/report", "multipart/digest", "message/delivery-status")
_BOUNCERS: Final = ("mailer-daemon", "postmaster")
_SIGNATURES: Final = ("pgp-signature", "pkcs7-signature", "pgp-keys", "vcard")


def taught_by(raw: bytes) -> list[Digest]:
    """The messages that this mail only forwards, or else itself.

    The first knows its forward, which may have been taught as a whole.
    """
    return taught_by_each([raw])[0]


def taught_by_each(raws: Sequence[bytes]) -> list[list[Digest]]:
    wholes = list(map(unwrap_report, raws))
    inside = list(map(_forwarded, wholes))
    taught = []
    for whole, forwarded in zip(parse_all(wholes), inside, strict=True):
        found = parse_all(forwarded)
        found[:1] = [found[0]._replace(wrapper=whole.identity) if found else whole]
        taught.append([one for one in found if not is_review_mail(one)])
    return taught


def unwrap_report(raw: bytes) -> bytes:
    """Takes off SpamAssassin's wrapper alone."""
    if b"x-spam-type=original" not in raw[:65536]:
        return raw
    report = normalise(raw)
    part = _ORIGINAL.search(report)
    return report[part.end() :].partition(b"\n" + part[1])[0] if part else raw


def _forwarded(raw: bytes) -> list[bytes]:
    if not _SIGN_OF_A_MESSAGE.search(raw[:READ_LIMIT].lower()):
        return []
    message = read_mime(raw, verbatim=True)
    attached = [part.content for part in message.leaves() if part.type == MESSAGE]
    if attached and all(map(bytes.strip, attached)) and _only_forwards(message):
        return [unwrap_report(original) for original in attached]
    return []


def _only_forwards(message: Part) -> bool:
    if _is_automatic(message) or any(map(_is_other_attachment, message.leaves())):
        return False
    note, *signature = _SIGNATURE.split(read_body(message).text, maxsplit=1)
    return (
        len(collapsed(note)) <= MAX_NOTE_CHARS
        and len(collapsed("".join(signature))) <= MAX_SIGNATURE_CHARS
        # A pitch fits in a note, with a harmless message attached to take the blame.
        and "://" not in note
    )


def _is_automatic(message: Part) -> bool:
    """A bounce, a report or a list's digest."""
    return (
        any(part.declared_type in _AUTOMATIC_TYPES for part in message.walk())
        or "<>" in (message.header("return-path").strip(), message.header("from").strip())
        or message.header("auto-submitted").strip().lower() not in ("", "no")
        or bool(message.header("x-failed-recipients"))
        or any(name in author(message.header("from")).address for name in _BOUNCERS)
    )


def _is_other_attachment(part: Part) -> bool:
    if part.type == MESSAGE or part.type.endswith(_SIGNATURES):
        return False
    is_logo = part.type.startswith("image/") and bool(part.header("content-id"))
    return not is_logo and (part.is_attachment or not part.type.startswith("text/"))
