"""Judge one message and pass it on.

Contract: there is no queue here. A recipient's reply is 250 only if the next hop's was. If judging
fails, the message goes on untagged, without any verdict headers that it came with.

One recipient's refusal never gives another a copy at each retry.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Container, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Final, NamedTuple, TypeVar

from mailfilter.config.settings import Proxy
from mailfilter.filter import Filter, Judgement
from mailfilter.filter.judgement import deserves_rejection
from mailfilter.in_flight import LARGE_AT_ONCE, LARGE_BYTES, Spool, turn_to_judge
from mailfilter.message.stamp import stamped
from mailfilter.proxy.delivered import DeliveredCopies, fingerprint
from mailfilter.proxy.loop_detector import LoopDetector
from mailfilter.proxy.next_hop import NextHop
from mailfilter.proxy.syntax import Path, Reply, one_reply, stuffed_chunks

Result = TypeVar("Result")

LOOPING: Final = Reply.of(451, "4.4.6 Mail loop: this message keeps coming back to the spam filter")
REJECTED: Final = Reply.of(550, "5.7.1 Message rejected as spam")
ALREADY_DELIVERED: Final = Reply.of(250, "2.0.0 Delivered at an earlier try")
# The code for too many recipients, after which a client sends to the rest anew (RFC 5321, 4.5.3.1).
SEND_SEPARATELY: Final = Reply.of(452, "4.5.3 Too many recipients: send to this one separately")

log: Final = logging.getLogger(__name__)


class Recipient(NamedTuple):
    path: Path
    user: str


class Transaction(NamedTuple):
    sender: Path
    forwarded: Sequence[str]
    recipients: list[Recipient]
    """Those that the next hop has accepted."""

    @property
    def is_queued(self) -> bool:
        """Postfix forwards a queue id only once it has taken responsibility for the message."""
        words = (word.upper() for word in self.forwarded)
        return any(word.startswith("IDENT=") and word != "IDENT=[UNAVAILABLE]" for word in words)

    @property
    def is_before_queue(self) -> bool:
        return bool(self.forwarded) and not self.is_queued


class Relay:
    def __init__(self, filter_: Filter, settings: Proxy, delivered: DeliveredCopies) -> None:
        self._filter, self._settings, self._delivered = filter_, settings, delivered
        self._loops = LoopDetector()
        self._store_is_sound = False
        # If large messages waited in the loop's few threads, they would leave none for the others.
        self._large_in_turn = asyncio.Semaphore(LARGE_AT_ONCE)
        self._chunks_in_turn = asyncio.Lock()

    def new_spool(self) -> Spool:
        return Spool(self._filter.settings.state_dir)

    async def give_way(self) -> None:
        """Between large chunks. The loop takes one a round, so other clients hardly wait."""
        async with self._chunks_in_turn:
            await asyncio.sleep(0)

    async def add_recipient(self, hop: NextHop, transaction: Transaction, path: Path) -> Reply:
        # Mailboxes refuse one by one, and SMTP can say so only if each has a transaction. But with
        # speed_adjust, Postfix defers the whole message for good when one recipient is deferred.
        protocols = self._settings.listen.protocol, self._settings.next_hop.protocol
        may_defer = transaction.recipients and not transaction.is_before_queue
        if protocols == ("smtp", "lmtp") and may_defer:
            return SEND_SEPARATELY
        if (reply := await hop.rcpt(path)).ok:
            lookup = partial(self._filter.user_for, path.address)
            user = await _run(lookup, may_be_slow=not self._store_is_sound)
            transaction.recipients.append(Recipient(path, user))
        return reply

    async def deliver_all(self, hop: NextHop, transaction: Transaction, message: Spool) -> Reply:
        """Returns SMTP's one reply. Those who got their copy at an earlier try get no other."""
        addresses = [recipient.path.address for recipient in transaction.recipients]
        key = b""
        if len(addresses) > 1 or self._delivered.has_any():
            hashing = partial(
                fingerprint, transaction.sender.address, message.start(), message.rest()
            )
            key = await _run(hashing, may_be_slow=message.size > LARGE_BYTES)
        done = {i for i, address in enumerate(addresses) if self._delivered.has(key, address)}
        replies = dict.fromkeys(done, ALREADY_DELIVERED)
        async for heard in self.deliver(hop, transaction, message, done):
            replies |= heard
            for index in heard:
                if key and heard[index].ok:
                    self._delivered.add(key, addresses[index])
        reply = one_reply([(addresses[index], replies[index]) for index in sorted(replies)])
        if reply.code // 100 != 4:
            for address in addresses:
                self._delivered.forget(key, address)
        return reply

    async def deliver(
        self, hop: NextHop, transaction: Transaction, message: Spool, done: Container[int] = ()
    ) -> AsyncIterator[dict[int, Reply]]:
        """Replies by recipient's index, as they become known. `hop` has the transaction open."""
        recipients, start = transaction.recipients, message.start()
        waiting = [index for index in range(len(recipients)) if index not in done]
        if self._loops.is_looping(start, [recipient.path.address for recipient in recipients]):
            log.error(
                "proxy: deferring a message that is in a loop: the next hop must not filter again"
            )
            yield dict.fromkeys(waiting, LOOPING)
            return
        by_user: dict[str, list[int]] = {}
        for index in waiting:
            by_user.setdefault(recipients[index].user, []).append(index)
        reject_score = None if transaction.is_queued else self._settings.reject_score
        if reject_score is None and len(by_user) == 1 and len(waiting) == len(recipients):
            hop.announce_data()
        is_large = len(start) > LARGE_BYTES
        async with self._large_in_turn if is_large else nullcontext():
            may_be_slow = is_large or len(by_user) > 1 or not self._store_is_sound
            may_be_slow = may_be_slow or not all(map(self._filter.is_at_hand, by_user))
            judgements = await _run(partial(self._judge, start, list(by_user)), may_be_slow)
        if deserves_rejection(judgements, reject_score):
            log.info("proxy for %s: rejected as spam", ", ".join(by_user))
            yield dict.fromkeys(waiting, REJECTED)
            return
        for indexes, judgement in zip(by_user.values(), judgements, strict=True):
            # Each user's copy has its own verdict, so each needs a transaction of its own.
            is_for_all = len(indexes) == len(recipients)
            replies = {} if is_for_all else await _reopened(hop, transaction, indexes)
            if accepted := [index for index in indexes if index not in replies]:
                copy = self._copy(start, message, judgement)
                heard = await hop.data(copy, len(accepted), self.give_way)
                replies.update(zip(accepted, heard, strict=True))
            for index, reply in replies.items():
                if reply.ok:
                    self._filter.enrol(recipients[index].path.address)
            yield replies

    def _judge(self, start: bytes, users: Sequence[str]) -> list[Judgement | None]:
        with turn_to_judge(start):
            judgements = self._filter.screen(start, users, "proxy")
        # Opening a store that has failed can take seconds.
        self._store_is_sound = None not in judgements
        return judgements

    def _copy(self, start: bytes, message: Spool, judgement: Judgement | None) -> Iterator[bytes]:
        headers = judgement.headers() if judgement else []
        tag = self._settings.tag_subject and judgement is not None and judgement.verdict == "spam"
        return stuffed_chunks(
            stamped(start, message.rest(), headers, tag_subject=tag, newline="\r\n")
        )


async def _reopened(hop: NextHop, transaction: Transaction, indexes: list[int]) -> dict[int, Reply]:
    """Start the transaction again for only these recipients. Returns any refusals."""
    started = await hop.mail(transaction.sender, transaction.forwarded)
    replies = {
        index: await hop.rcpt(transaction.recipients[index].path) if started.ok else started
        for index in indexes
    }
    return {index: reply for index, reply in replies.items() if not reply.ok}


async def _run(work: Callable[[], Result], may_be_slow: bool) -> Result:
    """Slow work would hold up the other clients. Quick work costs less than a thread."""
    return await asyncio.to_thread(work) if may_be_slow else work()
