"""Recipients who are not users yet, and in what order to look for their mailboxes. Pure.

A next hop may accept anything: outgoing mail, aliases, or a flood of made-up names. So all here is
bounded, and those most likely to be real go first.
"""

from collections.abc import Collection
from typing import Final, NamedTuple

MAX_CANDIDATES: Final = 2000
# Behind a queue, the mail reaches the mailbox some time after it has passed us.
RETRY_SECONDS: Final = (2.0, 60.0)
REST_SECONDS: Final = 600.0


class _Candidate(NamedTuple):
    messages: int
    tries: int
    due: float


class Candidates:
    def __init__(self) -> None:
        self._waiting: dict[str, _Candidate] = {}
        """Those that had mail last come last."""
        self._resting_until: dict[str, float] = {}

    def waiting(self) -> list[str]:
        return list(self._waiting)

    def note_mail(self, address: str, now: float) -> None:
        if now >= self._resting_until.get(address, now):
            before = self._waiting.pop(address, None)
            self._waiting[address] = _Candidate(before.messages + 1 if before else 1, 0, now)
            if len(self._waiting) > MAX_CANDIDATES:
                once = (other for other, one in self._waiting.items() if one.messages == 1)
                del self._waiting[next(once, next(iter(self._waiting)))]

    def likeliest(self, now: float, users_domains: Collection[str]) -> str | None:
        def likelihood(address: str) -> tuple[bool, int, int]:
            one = self._waiting[address]
            return address.partition("@")[2] in users_domains, -one.tries, one.messages

        due = [address for address, one in reversed(self._waiting.items()) if one.due <= now]
        return max(due, key=likelihood, default=None)

    def next_due(self) -> float:
        return min((one.due for one in self._waiting.values()), default=float("inf"))

    def admit(self, address: str) -> None:
        self._waiting.pop(address, None)

    def put_off(self, address: str, now: float) -> None:
        if one := self._waiting.get(address):
            if one.tries < len(RETRY_SECONDS):
                due = now + RETRY_SECONDS[one.tries]
                self._waiting[address] = one._replace(tries=one.tries + 1, due=due)
            else:
                del self._waiting[address]

    def refuse(self, address: str, now: float) -> None:
        """More mail for it does not bring another try for a while."""
        self._waiting.pop(address, None)
        self._resting_until.pop(address, None)
        self._resting_until[address] = now + REST_SECONDS
        if len(self._resting_until) > MAX_CANDIDATES:
            del self._resting_until[next(iter(self._resting_until))]
