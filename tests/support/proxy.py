"""A proxy in this process, with a next hop that tests control."""

import threading
import time
from contextlib import contextmanager

import pytest

from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.proxy.server import ProxyServer
from tests.support.hop import Client, Hop
from tests.support.programs import account_table, free_port
from tests.support.rig import teach_basics

PROTOCOLS = pytest.mark.parametrize("protocol", ["smtp", "lmtp"])
TWO_USERS = account_table(1, "ann@example.test", name="a", user="ann") + account_table(
    1, "bob@example.test", name="b", user="bob"
)


class Bench:
    def __init__(self, folder, stack):
        self.folder, self._stack, self._skipped = folder, stack, 0

    def start(
        self, protocol="smtp", hop_protocol="smtp", more="", next_hop=None, listen=None, **hop
    ):
        self.hop = self._stack.enter_context(Hop(hop_protocol, **hop))
        self.address, self.protocol = listen or free_port(), protocol
        where = listen if isinstance(listen, str) else f"127.0.0.1:{self.address}"
        text = (
            f'state_dir = "s"\n[proxy]\nlisten = "{protocol}://{where}"\nnext_hop ='
            f' "{next_hop or self.hop.url}"\n'
        )
        settings = parse_settings(text + more, self.folder / "config.toml")
        self.filter = self._stack.enter_context(Filter(settings, lock_seconds=0.1))
        teach_basics(self.filter)
        server = ProxyServer(self.filter, settings.proxy)
        self._loop = server._loop
        self._loop.time = lambda: time.monotonic() + self._skipped
        server.start()
        self._stack.callback(server.join, 5)
        self._stack.callback(server.stop)
        return self.client()

    def pass_time(self, seconds):
        """For the proxy's time limits. Short real ones would also strike a busy machine."""
        self._skipped += seconds
        self._loop.call_soon_threadsafe(lambda: None)

    @contextmanager
    def outwaiting(self, silence):
        """Once the event `silence` is set, each wait for the next hop is soon over."""
        done = threading.Event()

        def hurry():
            while not done.wait(0.02):
                if silence.is_set():
                    self.pass_time(self.filter.settings.limits.next_hop_seconds)

        (thread := threading.Thread(target=hurry)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            silence.clear()

    def client(self):
        return self._stack.enter_context(Client(self.address, self.protocol))

    @property
    def last(self):
        return self.hop.deliveries[-1].message
