"""The listener for GET /metrics. prometheus-client's own has no Unix socket and no allowed list."""

import logging
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Final

from prometheus_client import MetricsHandler

from mailfilter.config import settings
from mailfilter.daemon.health import HealthThread
from mailfilter.daemon.metrics import Metrics
from mailfilter.filter import Filter
from mailfilter.listening import is_allowed, listen

# A few scrapers and checks at once. More must not take the threads and files that mail needs.
MAX_CONNECTIONS: Final = 16
IDLE_SECONDS: Final = 10.0

log: Final = logging.getLogger(__name__)


class MetricsServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(
        self, filter_: Filter, table: settings.Metrics, health: Callable[[], HealthThread | None]
    ) -> None:
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.socket.close()
        self._table, self._metrics = table, Metrics(filter_, health)
        self.registry = self._metrics.registry
        # By whether the peer is allowed, so that strangers cannot crowd out a scraper.
        self._free = {allowed: threading.Semaphore(MAX_CONNECTIONS) for allowed in (True, False)}
        self._thread = threading.Thread(target=self.serve_forever, name="metrics", daemon=True)

    @property
    def last_beat(self) -> float:
        """Mail does not depend on it, so it never makes the watchdog restart the daemon."""
        return time.monotonic()

    def start(self) -> None:
        self.socket = listen(self._table.listen, "metrics.listen")
        self._metrics.start_counting()
        self._thread.start()
        log.info("metrics: listening on %s", self._table.listen)

    def reconfigure(self, table: settings.Metrics) -> None:
        """With the same address."""
        self._table = table

    def stop(self) -> None:
        threading.Thread(target=self.shutdown, daemon=True).start()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)
        self.server_close()

    def allows(self, peer: object) -> bool:
        return is_allowed(peer, self._table.allowed_networks)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._free[self.allows(client_address)].acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._free[self.allows(client_address)].release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            log.exception("metrics: internal error")


class _Handler(MetricsHandler):
    server: MetricsServer
    timeout = IDLE_SECONDS

    def do_GET(self) -> None:  # noqa: N802 - http.server finds it by name
        if self._is_accepted():
            self.registry = self.server.registry
            super().do_GET()

    def do_HEAD(self) -> None:  # noqa: N802
        if self._is_accepted():
            self.send_response(HTTPStatus.OK)
            self.end_headers()

    def _is_accepted(self) -> bool:
        if not self.server.allows(self.client_address):
            self.send_error(HTTPStatus.FORBIDDEN, explain="See metrics.allowed_networks")
        elif self.path.partition("?")[0] != "/metrics":
            self.send_error(HTTPStatus.NOT_FOUND, explain="The metrics are at /metrics")
        else:
            return True
        return False
