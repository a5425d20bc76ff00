"""Every use of aiosmtpd's private attributes."""

import asyncio
from abc import ABC, abstractmethod

from aiosmtpd.smtp import SMTP


class AdaptedSMTP(SMTP, ABC):
    @abstractmethod
    def forget_transaction(self) -> None:
        """Called at the start, and for each greeting and RSET."""

    @abstractmethod
    def idle_seconds_left(self) -> float:
        """At zero or less, the client is hung up on."""

    @property
    def reader(self) -> asyncio.StreamReader:
        return self._reader

    def hang_up(self, reason: str) -> None:
        if self.transport and not self.transport.is_closing():
            self._writer.write(f"421 {reason}\r\n".encode())
            self._writer.transport.abort()

    def _set_post_data_state(self) -> None:
        self.forget_transaction()
        super()._set_post_data_state()  # type: ignore[no-untyped-call]

    def _reset_timeout(self, duration: float | None = None) -> None:
        # One timer that asks how long is left is cheaper than a new one at each command.
        if duration or self._timeout_handle is None:
            super()._reset_timeout(duration)

    def _timeout_cb(self) -> None:
        if (left := self.idle_seconds_left()) > 0:
            self._reset_timeout(max(left, 0.1))
        else:
            self.hang_up("4.4.2 Idle for too long")
