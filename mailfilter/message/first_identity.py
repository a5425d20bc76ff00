"""The identity that release 0.1 gave a message, by which its stores know their lessons.

Frozen, with its own limits and its own parser: for the same bytes it must give the same result for
ever, misreadings included. So it shares nothing with the code that reads mail.
"""

import hashlib
import re
from itertools import islice
from typing import Final

from fast_mail_parser import ParseError, PyLazyMail, parse_email

_READ_LIMIT: Final = 384 * 1024
_HEADER_BYTES: Final = 64 * 1024
_BODY_BYTES: Final = 256 * 1024
# The parser recurses per level of nesting and overflows its stack on some thousands.
_PARTS: Final = 100

_PREAMBLE: Final = re.compile(rb"(?:\xef\xbb\xbf)?\n*(?:>?From (?!\s*:)[^\n]*\n)?")
_HEAD_END: Final = re.compile(rb"\n\n")
_QUOTED_FROM: Final = re.compile(rb"\n>>*+From ")
_DASHED_LINE: Final = re.compile(rb"\n--")
_CONTENT_TYPE: Final = re.compile(rb"content-type", re.I)
_ADDRESS: Final = re.compile(r"[^\s<>,;:\"()@]{1,64}@[^\s<>,;:\"()@]+")
_SUBJECT_TAGS: Final = re.compile(
    r"(?:(?:\*+ ?spam ?\*+|[\[{(] ?spam\??[ \d.]*[\]})])\s*)*", re.I | re.A
)
_NOISE: Final = re.compile(
    rb"\n(?i:arc-|dkim|domainkey|thread-index|autocrypt|face:|errors-to|mailing-list"
    rb"|list-(?:post|help|subscribe|archive)"
    rb"|x-(?:google-|gm-|ms-|microsoft-|received|forwarded-enc|original-date|provags|face"
    rb"|beenthere|mailman|mailing-list))[^\n]*(?:\n[ \t][^\n]*)*"
)
_VALUE: Final = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"
# The headers that count, without those between them, which the parser would spend most of its time
# on. All stays from the first malformed line on, since the parser may take that for the body.
_COUNTED: Final = re.compile(
    rb"(?:\n(?!(?i:message-id|from|date|subject|content-))[!-9;-~]++:%b)*+"
    rb"((?:\A|\n)[!-9;-~]++:%b|(?s:.*))" % (_VALUE, _VALUE)
)


def first_identity(raw: bytes) -> str:
    head, body = _split(raw)
    mail = _decode(head + b"\n\n" + body)
    texts = (mail.text_plain or mail.text_html) if mail else []
    if not texts:
        texts = ["" if mail and mail.attachments else body.decode(errors="replace")]
    mail = mail or _decode(head + b"\n\n") or parse_email(b"", mode="lazy")
    headers = {name.strip().lower(): values for name, values in reversed(mail.headers.items())}
    message_id, author, date, subject = (
        " ".join(headers[name][0][:2000].split()) if name in headers else ""
        for name in ("message-id", "from", "date", "subject")
    )
    address = _ADDRESS.search(author.rpartition("<")[2])
    sender = address[0].lower()[:300] if address else ""
    subject = _SUBJECT_TAGS.sub("", subject, count=1)
    envelope = "\0".join((message_id[:300], sender, date, subject, "")).replace(" ", "")
    start = texts[0][:3000].encode().translate(None, b" \t\r\n")[:1024]
    return hashlib.blake2b(
        envelope.encode() + start, digest_size=12, person=b"identity-1"
    ).hexdigest()


def _split(raw: bytes) -> tuple[bytes, bytes]:
    data = raw[:_READ_LIMIT]
    if b"\r" in data:
        data = data.replace(b"\r", b"" if b"\n" in data else b"\n")
    preamble = _PREAMBLE.match(data)
    head, body, *_ = *_HEAD_END.split(data[preamble.end() if preamble else 0 :], 1), b""
    body = _QUOTED_FROM.sub(b"\nFrom ", body)
    head = head if head.isascii() else head.replace(b"\xef\xbb\xbf", b"", 1)
    head = _whole_lines(_NOISE.sub(b"", b"\n" + head), _HEADER_BYTES)
    body = _whole_lines(body, _BODY_BYTES)
    if next(islice(_DASHED_LINE.finditer(body), _PARTS, None), None):
        surplus = next(islice(_CONTENT_TYPE.finditer(body), _PARTS, None), None)
        body = body[: surplus.start()] if surplus else body
    return b"".join(_COUNTED.findall(head.strip())), body.rstrip()


def _whole_lines(data: bytes, limit: int) -> bytes:
    return data if len(data) <= limit else data[: data.rfind(b"\n", limit // 2, limit) + 1 or limit]


def _decode(data: bytes) -> PyLazyMail | None:
    try:
        return parse_email(data, mode="lazy")
    except ParseError:
        return None
