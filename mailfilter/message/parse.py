"""Bytes to a Digest.

Contract: `parse` accepts any bytes, in bounded time and memory. What lies past a limit is not
read, and what cannot be decoded is read as raw text and named in `defects`. Line ends, mbox
quoting, and headers that filters and mail stores add make no difference to the result.
"""

import hashlib
import re
from functools import lru_cache
from itertools import islice
from typing import Final

from fast_mail_parser import ParseError, PyLazyMail, parse_email

from mailfilter.message.digest import Digest
from mailfilter.message.html import MAX_LINKS, Page, read_html

MAX_HEADER_BYTES: Final = 64 * 1024
MAX_BODY_BYTES: Final = 256 * 1024
# A reader may stop here: the rest of a message never changes its Digest.
READ_LIMIT: Final = 384 * 1024
# The native parser recurses per level of nesting and overflows its stack on some thousands.
MAX_PARTS: Final = 100

HEADER_VALUE_CHARS: Final = 300
ADDRESS_LIST_CHARS: Final = 2000
HEADERS_CHARS: Final = 8000
HEADER_REPEATS: Final = 12
TEXT_START_CHARS: Final = 3000
TEXT_END_CHARS: Final = 1000
HIDDEN_CHARS: Final = 300
LINK_CHARS: Final = 100

_PREAMBLE: Final = re.compile(rb"(?:\xef\xbb\xbf)?\n*(?:>?From (?!\s*:)[^\n]*\n)?")
_QUOTED_FROM: Final = re.compile(rb"\n>+From ")
_CONTENT_TYPE: Final = re.compile(rb"content-type", re.I)
_LINK: Final = re.compile(r"://[^\s<>\"')\]]+")
_ADDRESS: Final = re.compile(r"[^\s<>,;:\"()@]{1,64}@[^\s<>,;:\"()@]+")
_SUBJECT_TAGS: Final = re.compile(
    r"(?:(?:\*+ ?spam ?\*+|[\[{(] ?spam\??[ \d.]*[\]})])\s*)*", re.I | re.A
)
_NOT_THE_SENDERS: Final = re.compile(
    # Other filters' verdicts, and ours.
    r"(?:x-)?(?:.*(?:spam|junk|bogo|virus|scanner|phish|crm114|razor|pyzor|dcc-|amavis|sieve)"
    r"|mailfilter|barracuda|proofpoint|forefront|ui-"
    r"|icl-|clx-|mimecast|ironport|vr-|vade|cmae|cnfs|sa-|policyd|greylist|ymailisg|me-vs"
    # What mail stores and clients add, which often tells the folder and so the label.
    r"|status$|uid|keywords$|imap|mozilla|gmail-|evolution|label$|tuid"
    r"|content-length$|lines$|kmail|getmail|offlineimap|folder|account-key|apple-mail-remote"
    r"|delivery-date$)"
)
# Signatures and ids never recur, and a list's headers say one thing ten times over. They are most
# of a modern header block, so they go before the parser spends time on them.
_NOISE: Final = re.compile(
    rb"\n(?i:arc-|dkim|domainkey|thread-index|autocrypt|face:|errors-to|mailing-list"
    rb"|list-(?:post|help|subscribe|archive)"
    rb"|x-(?:google-|gm-|ms-|microsoft-|received|forwarded-enc|original-date|provags|face"
    rb"|beenthere|mailman|mailing-list))[^\n]*(?:\n[ \t][^\n]*)*"
)
_ADDRESS_LISTS: Final = frozenset({"to", "cc", "bcc"})
_NO_PAGE: Final = Page("", "", [], 0, "")


def parse(raw: bytes) -> Digest:
    head, body = _split(raw)
    defects = []
    mail = _decode(head + b"\n\n" + body)
    if mail is None:
        defects.append("undecodable")
        mail = _decode(head + b"\n\n") or parse_email(b"", mode="lazy")
        plain, html = [body.decode(errors="replace")], []
    else:
        defects += sorted({warning.kind for warning in mail.warnings[:MAX_PARTS]})
        plain, html = mail.text_plain, mail.text_html
        if not (plain or html or mail.attachments):
            defects.append("no-parts")
            plain = [body.decode(errors="replace")]

    headers: dict[str, list[str]] = {}
    for name, values in mail.headers.items():
        if key := _header_key(name):
            headers[key] = headers[key] + values if key in headers else values

    def first(name: str) -> str:
        return " ".join(headers[name][0][:ADDRESS_LIST_CHARS].split()) if name in headers else ""

    subject = _SUBJECT_TAGS.sub("", first("subject"), count=1)
    addresses = _ADDRESS.findall(first("from").rpartition("<")[2])
    sender = addresses[0].lower()[:HEADER_VALUE_CHARS] if addresses else ""
    message_id = first("message-id")[:HEADER_VALUE_CHARS]
    identity = _identify(message_id, sender, first("date"), subject, (plain or html or [""])[0])
    authentication_results = first("authentication-results")
    headers.pop("subject", None)
    headers.pop("date", None)

    page = read_html(" ".join(html)) if html else _NO_PAGE
    text = page.text.strip()
    # Of two alternatives the reader sees the HTML, so the other is a place to hide padding.
    if not (text and b"multipart/alternative" in head + body[:8192]):
        text = " ".join([*plain, text])
    links = page.links or _LINK.findall(text)
    parts = ["text/plain"] * len(plain) + ["text/html"] * len(html)
    parts += [f"{part.mimetype[:80]} {part.filename[-80:]}" for part in mail.attachments]
    recipients = "".join(headers.get("to", []) + headers.get("cc", [])).count("@")
    fields = (
        identity,
        message_id,
        sender,
        subject[:HEADER_VALUE_CHARS],
        _header_lines(headers),
        _start_and_end(text),
        " ".join(page.hidden[: 4 * HIDDEN_CHARS].split())[:HIDDEN_CHARS],
        _lines([link.rpartition("://")[2][:LINK_CHARS] for link in links[:MAX_LINKS]]),
        _lines(parts[:MAX_PARTS]),
        page.markup,
        " ".join(defects),
        authentication_results,
        (
            f"size={len(body)} text={len(text)} links={page.link_count or len(links)}"
            f" recipients={recipients} hops={len(headers.get('received', ()))}"
        ),
    )
    return Digest._make([field.replace("\0", " ") for field in fields])


def addresses_in(value: str) -> list[str]:
    return _ADDRESS.findall(value.lower())


def normalise(raw: bytes) -> bytes:
    """The readable start of a message, with LF line ends and no byte-order mark or mbox line."""
    data = raw[:READ_LIMIT]
    if b"\r" in data:
        data = data.replace(b"\r", b"" if b"\n" in data else b"\n")
    preamble = _PREAMBLE.match(data)
    return data[preamble.end() :] if preamble else data


def _split(raw: bytes) -> tuple[bytes, bytes]:
    head, _, body = normalise(raw).partition(b"\n\n")
    if b">From " in body:
        body = _QUOTED_FROM.sub(b"\nFrom ", body)
    # Headers that were added on top leave a byte-order mark in the middle.
    head = head.replace(b"\xef\xbb\xbf", b"", 1) if b"\xef" in head else head
    head = _whole_lines(_NOISE.sub(b"", b"\n" + head), MAX_HEADER_BYTES)
    body = _whole_lines(body, MAX_BODY_BYTES)
    # Each level of nesting needs a boundary line and a Content-Type. The first is quick to count.
    if body.count(b"\n--") > MAX_PARTS:
        surplus = next(islice(_CONTENT_TYPE.finditer(body), MAX_PARTS, None), None)
        body = body[: surplus.start()] if surplus else body
    return head.strip(), body.rstrip()


def _whole_lines(data: bytes, limit: int) -> bytes:
    """Cut between lines where there are any, so that base64 still decodes."""
    return data if len(data) <= limit else data[: data.rfind(b"\n", limit // 2, limit) + 1 or limit]


def _decode(data: bytes) -> PyLazyMail | None:
    try:
        return parse_email(data, mode="lazy")
    except ParseError:
        return None


@lru_cache(maxsize=1024)
def _header_key(name: str) -> str:
    """The name in lower case, or nothing for a header that must not be a feature."""
    key = name.strip().lower()[:60]
    unwanted = _NOT_THE_SENDERS.match(key) or len(key.split()) != 1
    return "" if unwanted else key


def _header_lines(headers: dict[str, list[str]]) -> str:
    lines = [
        f"{name} {value[: ADDRESS_LIST_CHARS if name in _ADDRESS_LISTS else HEADER_VALUE_CHARS]}"
        for name, values in headers.items()
        for value in values[:HEADER_REPEATS]
    ]
    return _lines(lines)[:HEADERS_CHARS]


def _lines(lines: list[str]) -> str:
    """Join lines. Decoding can put a line break inside one, which would forge another."""
    text = "\n".join(lines)
    if text.count("\n") >= len(lines):
        return "\n".join(line.replace("\n", " ") for line in lines)
    return text


def _start_and_end(text: str) -> str:
    """With white space collapsed. That is slow, so it is done to no more text than is needed."""
    for slack in (1.3, 4):
        head, tail = int(slack * TEXT_START_CHARS), int(slack * TEXT_END_CHARS)
        if len(text) <= head + tail:
            break
        start, end = " ".join(text[:head].split()), " ".join(text[-tail:].split())
        if len(start) >= TEXT_START_CHARS and len(end) >= TEXT_END_CHARS:
            return start[:TEXT_START_CHARS] + end[-TEXT_END_CHARS:]
    text = " ".join(text.split())
    is_short = len(text) <= TEXT_START_CHARS + TEXT_END_CHARS
    return text if is_short else text[:TEXT_START_CHARS] + text[-TEXT_END_CHARS:]


def _identify(message_id: str, sender: str, date: str, subject: str, first_text: str) -> str:
    """Identity, version 1. Frozen: stores find lessons by it, so a change needs a migration."""
    start = first_text[:3000].encode().translate(None, b" \t\r\n")[:1024]
    envelope = "\0".join((message_id, sender, date, subject, "")).replace(" ", "")
    return hashlib.blake2b(
        envelope.encode() + start, digest_size=12, person=b"identity-1"
    ).hexdigest()
