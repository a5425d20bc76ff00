"""Memory while 100 clients each send 40 MB at once, beside some that have stalled."""

import random
import socket
import socketserver
import statistics
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from typing import Any, Final

from benchmarks.corpus import Corpus, all_mail, installation, resident_mb, row, seconds
from demo.mail import make
from demo.server import free_port
from tests.support.hop import Client
from tests.support.milter_client import MilterClient, inserted

CLIENTS: Final = 100
STALLED: Final = 10
MEGABYTES: Final = 40

_LINE: Final = b"<p>The <b>minutes</b> of the meeting, as <a href='/a'>agreed</a> by all.</p>\r\n"
_BLOCK: Final = _LINE * (1_000_000 // len(_LINE) + 1)

Pause = Callable[[], object]
Send = Callable[[int, bytes, int, Pause], bool]


def _checksum(chunks: Iterable[bytes]) -> tuple[int, int]:
    """The size and CRC of what follows the verdict headers."""
    size = crc = 0
    for chunk in chunks:
        while not size and chunk.startswith(b"X-Spam-"):
            chunk = chunk.partition(b"\n")[2]
        size, crc = size + len(chunk), zlib.crc32(chunk, crc)
    return size, crc


class _Sink(socketserver.StreamRequestHandler):
    """A next hop that keeps nothing, and answers DATA with a checksum."""

    def handle(self) -> None:
        self.wfile.write(b"220 sink\r\n")
        for line in self.rfile:
            if line == b"DATA\r\n":
                self.wfile.write(b"354 Go\r\n")
                self.wfile.write(b"250 %d %d\r\n" % _checksum(self._data()))
            elif line != b"QUIT\r\n":
                self.wfile.write(b"250 Ok\r\n")

    def _data(self) -> Iterator[bytes]:
        held = b""
        while not held.endswith(b"\r\n.\r\n") and (more := self.rfile.read1(1 << 20)):
            yield held[:-5]
            held = held[-5:] + more
        yield held[:-3]


@contextmanager
def _sink() -> Iterator[int]:
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Sink) as server:
        server.daemon_threads = True
        server.socket.listen(256)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def _by_proxy(port: int, head: bytes, blocks: int, pause: Pause) -> bool:
    with Client(port) as client:
        client.sock.settimeout(600)
        for command in ("MAIL FROM:<a@example.org>", "RCPT TO:<b@example.org>", "DATA"):
            assert client.code(command) < 400
        for chunk in (message := [head, *[_BLOCK] * blocks]):
            client.send(chunk)
        pause()
        client.send(b".\r\n")
        return bool(client.getreply() == (250, b"%d %d" % _checksum(message)))


def _by_spamd(port: int, head: bytes, blocks: int, pause: Pause) -> bool:
    message = [head, *[_BLOCK] * blocks, _LINE]
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as reply:
        client.sendall(b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % sum(map(len, message)))
        for chunk in message[:-1]:
            client.sendall(chunk)
        pause()
        client.sendall(message[-1])
        while reply.readline().strip():
            pass
        return _checksum(iter(partial(reply.read, 1 << 20), b"")) == _checksum(message)


def _by_milter(port: int, head: bytes, blocks: int, pause: Pause) -> bool:
    with MilterClient(port) as client:
        client.begin(head)
        for _ in range(blocks):
            client.send_body(_BLOCK)
        pause()
        return "X-Spam-Status" in inserted(client.finish())


def _small_seconds(by: Send, port: int) -> float:
    return seconds(partial(by, port, make("ham", 1), 0, lambda: None))


def _measure(site: Any, routes: Sequence[tuple[Send, int]], apart: Executor) -> tuple[object, ...]:
    """No client ends its message until all have sent theirs, which is the worst case."""
    all_sent, released = threading.Barrier(CLIENTS + STALLED, timeout=600), threading.Event()

    def send(number: int, blocks: int, pause: Pause) -> bool:
        by, port = routes[number % len(routes)]
        return by(port, make("newsletter", number, Content_Type="text/html"), blocks, pause)

    def stall() -> None:
        all_sent.wait()
        released.wait()

    started = time.monotonic()
    waits: list[float] = []
    with ThreadPoolExecutor(CLIENTS + STALLED) as pool:
        try:
            stalled = [pool.submit(send, n, MEGABYTES, stall) for n in range(STALLED)]
            large = [pool.submit(send, n, MEGABYTES, all_sent.wait) for n in range(CLIENTS)]
            while not all(future.done() for future in large):
                route = routes[len(waits) % len(routes)]
                waits.append(apart.submit(_small_seconds, *route).result())
                time.sleep(0.2)
        finally:
            released.set()
    whole = sum(future.result() for future in large + stalled)
    return (
        f"{resident_mb(site.process.pid, 'VmHWM'):.0f} MB",
        f"{whole} of {CLIENTS + STALLED}",
        f"{time.monotonic() - started:.0f} s",
        f"{statistics.median(waits):.2f} s, {max(waits):.1f} s",
    )


def in_flight(corpora: Sequence[Corpus]) -> None:
    ways: dict[str, Send] = {"proxy": _by_proxy, "spamd": _by_spamd, "milter": _by_milter}
    ports = {name: free_port() for name in ways}
    taught = random.Random(0).sample(all_mail(corpora), 300)
    row("", "peak resident", "passed whole", "all took", "small mail meanwhile: median, worst")
    # Small mail is timed in a process of its own, where it does not wait for the senders' GIL.
    with ProcessPoolExecutor(1, get_context("forkserver")) as apart, _sink() as sink:
        settings = f"""
            proxy.listen = "smtp://127.0.0.1:{ports["proxy"]}"
            proxy.next_hop = "smtp://127.0.0.1:{sink}"
            spamd.listen = "127.0.0.1:{ports["spamd"]}"
            milter.listen = "127.0.0.1:{ports["milter"]}"
            limits.connections = {CLIENTS + 2 * STALLED}
        """
        with installation(settings, taught) as site:
            for names in (*([name] for name in ways), list(ways)):
                site.start()
                routes = [(ways[name], ports[name]) for name in names]
                row(", ".join(names), *_measure(site, routes, apart))
                site.stop()


BENCHMARKS = {"in-flight": in_flight}
