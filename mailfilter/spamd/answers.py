"""Answer spamd requests. If judging fails, the answer is "not spam", so that mail is delivered."""

import logging
from collections.abc import Iterator
from itertools import chain
from typing import Final

from mailfilter.config.settings import DEFAULT_USER
from mailfilter.errors import StoreError
from mailfilter.filter import LABELS, Filter, Judgement
from mailfilter.filter.judgement import SPAM_POINTS
from mailfilter.in_flight import turn_to_judge
from mailfilter.message.stamp import header_block, stamped
from mailfilter.spamd.protocol import REWRITING_VERBS, Refusal, Request, verdict_head

log: Final = logging.getLogger(__name__)


def answer(filter_: Filter, request: Request, *, allow_tell: bool) -> Iterator[bytes]:
    """The reply, in chunks."""
    if request.verb == "PING":
        return iter([b"SPAMD/1.5 0 PONG\r\n"])
    start = request.message.start()
    if request.verb == "TELL":
        if not allow_tell:
            raise Refusal("EX_NOPERM", "TELL needs spamd.allow_tell = true")
        with turn_to_judge(start):
            return iter([_tell(filter_, request, start)])
    with turn_to_judge(start):
        (judgement,) = filter_.screen(start, [_user(filter_, request)], "spamd")
    filter_.enrol(request.headers.get("user", ""))
    head = verdict_head(
        request,
        spam=judgement is not None and judgement.verdict == "spam",
        points=judgement.points if judgement else 0,
        required=SPAM_POINTS,
        length=sum(map(len, _body(request, start, judgement))),
    )
    body = _body(request, start, judgement)
    return chain([head + next(body)], body)


def _user(filter_: Filter, request: Request) -> str:
    return filter_.user_for(request.headers.get("user", DEFAULT_USER))


def _body(request: Request, start: bytes, judgement: Judgement | None) -> Iterator[bytes]:
    if request.verb not in REWRITING_VERBS:
        return iter([_report(request, judgement)])
    chunks = stamped(start, request.message.rest(), judgement.headers() if judgement else [])
    return header_block(chunks) if request.verb == "HEADERS" else chunks


def _report(request: Request, judgement: Judgement | None) -> bytes:
    if request.verb == "CHECK":
        return b""
    if judgement is None or (request.verb == "REPORT_IFSPAM" and judgement.verdict != "spam"):
        return b""
    if request.verb == "SYMBOLS":
        return judgement.symbol.encode()
    rule = f" ({judgement.rule})" if judgement.rule else ""
    chance = f"spam probability {judgement.probability:.3f}"
    return f"mailfilter: {judgement.verdict}{rule}, {chance}\n".encode()


def _tell(filter_: Filter, request: Request, start: bytes) -> bytes:
    label = request.headers.get("message-class", "").lower()
    sets, removes = ("local" in request.headers.get(name, "") for name in ("set", "remove"))
    if sets == removes or (sets and label not in LABELS):
        raise Refusal("EX_PROTOCOL", "TELL needs Set: local with a Message-class, or Remove: local")
    try:
        user = _user(filter_, request)
        if sets:
            done = "DidSet: local\r\n" * filter_.teach(start, label, user, via="spamd")
        else:
            done = "DidRemove: local\r\n" * filter_.forget(start, user)
    except StoreError as error:
        log.error("spamd: cannot learn: %s", error)
        raise Refusal("EX_TEMPFAIL", "The store is unavailable") from None
    return f"SPAMD/1.1 0 EX_OK\r\n{done}\r\n".encode()
