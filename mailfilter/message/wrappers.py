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
from mailfilter.message.framing import normalise
from mailfilter.message.identity import identify
from mailfilter.message.mime import MESSAGE, Part, read_mime
from mailfilter.message.parse import digests_of, parse
from mailfilter.message.seal import is_review_mail

# Room for "This one got through, see below" and a name, but not for a letter.
MAX_NOTE_CHARS: Final = 120
MAX_SIGNATURE_CHARS: Final = 500

_ORIGINAL: Final = re.compile(
    rb"\n(--[^\n]{1,100})\nContent-Type: message/rfc822; x-spam-type=original\n(?:[^\n]+\n){0,9}\n"
)
_SIGNATURE_LINE: Final = re.compile(r"(?<!\S)--[ \xa0]?\s")
_AUTOMATIC_TYPES: Final = ("multipart/report", "multipart/digest", "message/delivery-status")
_BOUNCERS: Final = ("mailer-daemon", "postmaster")
# Mail programs attach these to whatever their user sends.
_USUAL_ATTACHMENTS: Final = ("pgp-signature", "pkcs7-signature", "pgp-keys", "vcard")
# A saved web page has the form of a message, but is no forwarded mail.
_WEB_ARCHIVES: Final = (".mht", ".mhtml")


def taught_by(raw: bytes) -> list[Digest]:
    """The messages that this mail only forwards, or else itself.

    The first has the forward's identity as its `wrapper`, since that may be a lesson already.
    """
    return taught_by_each([raw])[0]


def taught_by_each(raws: Sequence[bytes]) -> list[list[Digest]]:
    wholes = list(map(unwrap_report, raws))
    messages = list(map(read_mime, wholes))
    taught = []
    for raw, message, digest in zip(wholes, messages, digests_of(messages), strict=True):
        identity = identify(raw, message)
        if any(map(_is_attached_mail, message.walk())) and (forwarded := _forwarded(raw)):
            found = list(map(parse, forwarded))
            found[0] = found[0]._replace(wrapper=identity)
        else:
            found = [digest._replace(identity=identity)]
        taught.append([one for one in found if not is_review_mail(one)])
    return taught


def unwrap_report(raw: bytes) -> bytes:
    """The original inside a SpamAssassin report. Any other mail, forwards too, stays as it is."""
    if b"x-spam-type=original" not in raw[:65536]:
        return raw
    report = normalise(raw)
    part = _ORIGINAL.search(report)
    return report[part.end() :].partition(b"\n" + part[1])[0] if part else raw


def _forwarded(raw: bytes) -> list[bytes]:
    message = read_mime(raw, verbatim=True)
    attached = [part.content for part in message.leaves() if _is_attached_mail(part)]
    if attached and all(map(bytes.strip, attached)) and _only_forwards(message):
        return [unwrap_report(original) for original in attached]
    return []


def _only_forwards(message: Part) -> bool:
    if _is_automatic(message) or any(map(_is_other_attachment, message.leaves())):
        return False
    note, *signature = _SIGNATURE_LINE.split(read_body(message).text, maxsplit=1)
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


def _is_attached_mail(part: Part) -> bool:
    return part.type == MESSAGE and not part.filename.lower().endswith(_WEB_ARCHIVES)


def _is_other_attachment(part: Part) -> bool:
    if _is_attached_mail(part) or part.type.endswith(_USUAL_ATTACHMENTS):
        return False
    is_logo = part.type.startswith("image/") and bool(part.header("content-id"))
    return not is_logo and (part.is_attachment or not part.type.startswith("text/"))
