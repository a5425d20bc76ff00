"""Judge one message and pass it on.

Contract: there is no queue here. A recipient's reply is 250 only if the next hop's was. If judging
fails, the message goes on untagged, without any verdict headers that it came with.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, NamedTuple, TypeVar

from mailfilter.config.settings import Proxy
from mailfilter.filter import Filter, Judgement
from mailfilter.filter.judgement import SPAM_POINTS
from mailfilter.message.stamp import stamp
from mailfilter.proxy import syntax
from mailfilter.proxy.loop_detector import LoopDetector
from mailfilter.proxy.next_hop import NextHop
from mailfilter.proxy.syntax import Path, Reply

Result = TypeVar("Result")

LOOPING: Final = Reply.of(451, "4.4.6 Mail loop: this message keeps coming back to the spam filter")
REJECTED: Final = Reply.of(550, "5.7.1 Message rejected as spam")
LARGE_BYTES: Final = 100_000

log: Final = logging.getLogger(__name__)


class Transaction(NamedTuple):
    sender: Path
    forwarded: Sequence[str]
    recipients: list[Path]
    """Those that the next hop has accepted."""

    @property
    def is_queued(self) -> bool:
        """Postfix forwards a queue id only once it has taken responsibility for the message."""
        words = (word.upper() for word in self.forwarded)
        return any(word.startswith("IDENT=") and word != "IDENT=[UNAVAILABLE]" for word in words)


class Relay:
    def __init__(self, filter_: Filter, settings: Proxy) -> None:
        self._filter, self._settings = filter_, settings
        self._loops = LoopDetector()
        self._store_is_sound = False

    async def deliver(self, hop: NextHop, transaction: Transaction, data: bytes) -> list[Reply]:
        """A reply for each recipient. `hop` has the transaction open."""
        recipients = transaction.recipients
        if self._loops.is_looping(data, [recipient.address for recipient in recipients]):
            log.error(
                "proxy: deferring a message that is in a loop: the next hop must not filter again"
            )
            return [LOOPING] * len(recipients)
        may_be_slow = len(data) > LARGE_BYTES or not self._store_is_sound
        users = (self._filter.user_for(recipient.address) for recipient in recipients)
        may_be_slow = may_be_slow or not all(map(self._filter.is_at_hand, users))
        by_user, message, judgements, payload = await _run(
            partial(self._judge, data, recipients), may_be_slow
        )
        if not transaction.is_queued and all(map(self._deserves_rejection, judgements)):
            log.info("proxy: rejected as spam")
            return [REJECTED] * len(recipients)
        if len(by_user) == 1:
            return await hop.data(payload, len(recipients))

        # Each user's copy has its own verdict, so each needs a transaction of its own.
        replies: dict[int, Reply] = {}
        for indexes, judgement in zip(by_user.values(), judgements, strict=True):
            started = await hop.mail(transaction.sender, transaction.forwarded)
            for index in indexes:
                replies[index] = await hop.rcpt(recipients[index]) if started.ok else started
            if accepted := [index for index in indexes if replies[index].ok]:
                payload = await _run(partial(self._payload, message, judgement), may_be_slow)
                replies.update(zip(accepted, await hop.data(payload, len(accepted)), strict=True))
        return [replies[index] for index in range(len(recipients))]

    def _judge(
        self, data: bytes, recipients: Sequence[Path]
    ) -> tuple[dict[str, list[int]], bytes, list[Judgement | None], bytes]:
        """The recipients' indexes by user, the message, the verdicts, and the first user's copy."""
        by_user: dict[str, list[int]] = {}
        for index, recipient in enumerate(recipients):
            by_user.setdefault(self._filter.user_for(recipient.address), []).append(index)
        message = syntax.unstuffed(data)
        judgements = self._filter.screen(message, list(by_user), "proxy")
        # Opening a store that has failed can take seconds.
        self._store_is_sound = None not in judgements
        return by_user, message, judgements, self._payload(message, judgements[0])

    def _payload(self, message: bytes, judgement: Judgement | None) -> bytes:
        headers = judgement.headers() if judgement else []
        tag = self._settings.tag_subject and judgement is not None and judgement.verdict == "spam"
        return syntax.stuffed(stamp(message, headers, tag_subject=tag, newline="\r\n"))

    def _deserves_rejection(self, judgement: Judgement | None) -> bool:
        limit = self._settings.reject_score
        if limit is None or judgement is None or judgement.verdict != "spam":
            return False
        return judgement.ready and SPAM_POINTS + judgement.margin >= limit


async def _run(work: Callable[[], Result], may_be_slow: bool) -> Result:
    """Slow work would hold up the other clients. For the rest, a thread costs more than it does."""
    return await asyncio.to_thread(work) if may_be_slow else work()
