"""Bytes to a Digest.

Contract: `parse` accepts any bytes, in bounded time and memory. What lies past a limit is not
read, and what is malformed is read as a mail program would and named in `defects`. Line ends, mbox
quoting, and headers that filters and mail stores add make no difference to the result.
"""

from collections.abc import Callable, Sequence
from email.utils import parsedate_tz
from functools import partial
from typing import Final

from mailfilter.message.addresses import author
from mailfilter.message.body import read_body, shown_parts
from mailfilter.message.charsets import header_text
from mailfilter.message.digest import Digest
from mailfilter.message.excerpt import collapsed, excerpt
from mailfilter.message.headers import HEADER_VALUE_CHARS, header_lines
from mailfilter.message.identity import identify
from mailfilter.message.links import kept_links
from mailfilter.message.mime import Part, read_mime
from mailfilter.message.page import Page
from mailfilter.message.subjects import without_spam_tags
from mailfilter.message.trace import write_trace

MAX_PARTS: Final = 100
HIDDEN_CHARS: Final = 300
# Encoded words take several times the room of their text.
RAW_HEADER_CHARS: Final = 4000

Identify = Callable[[], str]


def parse(raw: bytes) -> Digest:
    message = read_mime(raw)
    return _digest(message, read_body(message))._replace(identity=identify(raw, message))


def parse_unidentified(raws: Sequence[bytes]) -> list[tuple[Digest, Identify]]:
    """Each digest without its identity, which most verdicts can do without, and how to get it."""
    messages = list(map(read_mime, raws))
    return [
        (digest, partial(identify, raw, message))
        for raw, message, digest in zip(raws, messages, digests_of(messages), strict=True)
    ]


def digests_of(messages: Sequence[Part]) -> list[Digest]:
    """They have no identities yet."""
    # Each step for all messages before the next, which keeps its code in the processor's cache.
    pages = list(map(read_body, messages))
    return list(map(_digest, messages, pages))


def _digest(message: Part, page: Page) -> Digest:
    charset = message.charset
    headers = message.topmost

    def first(name: str) -> str:
        return header_text(headers.get(name, "")[:RAW_HEADER_CHARS], charset)

    sender = author(headers.get("from", ""), charset)
    reply_to = author(headers["reply-to"], charset).address if "reply-to" in headers else ""
    text = collapsed(page.text.replace("\0", ""))
    digest = Digest(
        message_id=first("message-id")[:HEADER_VALUE_CHARS],
        sender=sender.address[-HEADER_VALUE_CHARS:],
        subject=without_spam_tags(first("subject"))[:HEADER_VALUE_CHARS],
        headers=header_lines(message, charset),
        text=excerpt(text),
        hidden=collapsed(page.hidden.lstrip()[: 4 * HIDDEN_CHARS])[:HIDDEN_CHARS],
        links=_lines(kept_links(page.links)),
        parts=_lines(_part_names(message)),
        markup=page.markup,
        defects=" ".join(_defects(message, sender.address)),
        authentication_results=" ".join(
            headers.get("authentication-results", "")[:RAW_HEADER_CHARS].split()
        ),
        measures=_measures(message, text, page),
        sender_name=sender.name[:HEADER_VALUE_CHARS],
        trace=write_trace(message.headers),
        reply_to=reply_to[-HEADER_VALUE_CHARS:],
    )
    return Digest._make([field.replace("\0", " ") for field in digest])


def _measures(message: Part, text: str, page: Page) -> str:
    recipients = hops = 0
    for name, value in message.headers:
        if name == "received":
            hops += 1
        elif name in ("to", "cc"):
            recipients += value.count("@")
    return (
        f"size={message.size} text={len(text)} links={len(page.links)}"
        f" recipients={recipients} hops={hops}"
    )


def _part_names(message: Part) -> list[str]:
    """Text that is not shown is left out, or spam could add a part just to look like ham."""
    parts = shown_parts(message)
    seen = set(map(id, parts))
    parts += [p for p in message.leaves() if id(p) not in seen and not p.type.startswith("text/")]
    return [f"{p.declared_type[:80]} {p.filename[-80:]}".rstrip() for p in parts[:MAX_PARTS]]


def _defects(message: Part, sender: str) -> list[str]:
    defects = {defect for part in message.walk() for defect in part.defects}
    if message.is_cut:
        defects.discard("CloseBoundaryNotFound")
    if not sender:
        defects.add("address-unparseable")
    if not parsedate_tz(message.header("date")[:HEADER_VALUE_CHARS]):
        defects.add("date-unparseable")
    return sorted(defects)


def _lines(lines: list[str]) -> str:
    """Join lines. Decoding can put a line break inside one, which would forge another."""
    return "\n".join([line.replace("\n", " ") for line in lines])
