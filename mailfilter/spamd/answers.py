"""Answer spamd requests. If judging fails, the answer is "not spam", so that mail is delivered."""

import logging
from typing import Final

from mailfilter.config.settings import DEFAULT_USER
from mailfilter.errors import StoreError
from mailfilter.filter import LABELS, Filter, Judgement
from mailfilter.filter.judgement import SPAM_POINTS
from mailfilter.message.stamp import header_block, stamp
from mailfilter.spamd.protocol import Refusal, Request, verdict_reply

log: Final = logging.getLogger(__name__)


def answer(filter_: Filter, request: Request, *, allow_tell: bool) -> bytes:
    if request.verb == "PING":
        return b"SPAMD/1.5 0 PONG\r\n"
    if request.verb == "TELL":
        if not allow_tell:
            raise Refusal("EX_NOPERM", "TELL needs spamd.allow_tell = true")
        return _tell(filter_, request)
    (judgement,) = filter_.screen(request.message, [_user(filter_, request)], "spamd")
    filter_.enrol(request.headers.get("user", ""))
    return verdict_reply(
        request,
        spam=judgement is not None and judgement.verdict == "spam",
        points=judgement.points if judgement else 0,
        required=SPAM_POINTS,
        body=_body(request, judgement),
    )


def _user(filter_: Filter, request: Request) -> str:
    return filter_.user_for(request.headers.get("user", DEFAULT_USER))


def _body(request: Request, judgement: Judgement | None) -> bytes | None:
    if request.verb == "CHECK":
        return None
    if request.verb in ("PROCESS", "HEADERS"):
        message = request.message if request.verb == "PROCESS" else header_block(request.message)
        return stamp(message, judgement.headers() if judgement else [])
    if judgement is None or (request.verb == "REPORT_IFSPAM" and judgement.verdict != "spam"):
        return b""
    if request.verb == "SYMBOLS":
        return judgement.symbol.encode()
    rule = f" ({judgement.rule})" if judgement.rule else ""
    chance = f"spam probability {judgement.probability:.3f}"
    return f"mailfilter: {judgement.verdict}{rule}, {chance}\n".encode()


def _tell(filter_: Filter, request: Request) -> bytes:
    label = request.headers.get("message-class", "").lower()
    sets, removes = ("local" in request.headers.get(name, "") for name in ("set", "remove"))
    if sets == removes or (sets and label not in LABELS):
        raise Refusal("EX_PROTOCOL", "TELL needs Set: local with a Message-class, or Remove: local")
    try:
        user = _user(filter_, request)
        if sets:
            done = "DidSet: local\r\n" * filter_.teach(request.message, label, user, via="spamd")
        else:
            done = "DidRemove: local\r\n" * filter_.forget(request.message, user)
    except StoreError as error:
        log.error("spamd: cannot learn: %s", error)
        raise Refusal("EX_TEMPFAIL", "The store is unavailable") from None
    return f"SPAMD/1.1 0 EX_OK\r\n{done}\r\n".encode()
