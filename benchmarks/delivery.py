"""The speed of the spamd port and the proxy."""

import random
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from benchmarks.corpus import Corpus, all_mail, for_the_wire, installation, row, seconds
from benchmarks.peers import Rspamd
from demo.server import free_port, is_listening, wait_for
from mailfilter.proxy.syntax import stuffed


def _ask_spamd(port: int, head: str, raw: bytes) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{head}\r\nContent-length: {len(raw)}\r\n\r\n".encode() + raw)
        assert connection.makefile("rb").read().startswith(b"SPAMD/1.1 0")


def spamd(corpora: Sequence[Corpus]) -> None:
    mail = random.Random(0).sample(all_mail(corpora), 5000)
    port = free_port()

    def milliseconds(ask: Callable[[str, bytes], object], start: int, end: int) -> list[float]:
        times = [1e3 * seconds(partial(ask, *message)) for message in mail[start:end]]
        return [float(value) for value in np.percentile(times, [50, 99])]

    with (
        installation(f'[spamd]\nlisten = "127.0.0.1:{port}"\nallow_tell = true') as site,
        Rspamd() as peer,
    ):
        site.start()
        tell = "TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: "
        lessons = [
            milliseconds(lambda label, raw: _ask_spamd(port, tell + label, raw), 0, 2000),
            milliseconds(lambda label, raw: peer.teach(raw, label), 0, 2000),
        ]
        verdicts = [
            milliseconds(lambda _, raw: _ask_spamd(port, "CHECK SPAMC/1.5", raw), 2000, 5000),
            milliseconds(lambda _, raw: peer.post("/checkv2", raw), 2000, 5000),
        ]
        with ThreadPoolExecutor(1) as pool:
            teaching = pool.submit(
                milliseconds, lambda label, raw: _ask_spamd(port, tell + label, raw), 2000, 4000
            )
            waits = []
            while not teaching.done():
                waits.append(seconds(partial(_ask_spamd, port, "CHECK SPAMC/1.5", mail[0][1])))
        row(f"the slowest of {len(waits):,} verdicts beside lessons", f"{1e3 * max(waits):.0f} ms")
        for work, (ours, theirs) in (("verdict", verdicts), ("lesson", lessons)):
            for name, mine, other in zip(("median", "99th percentile"), ours, theirs, strict=True):
                row(
                    f"spamd {work}, {name}",
                    f"{mine:.2f} ms",
                    f"Rspamd {other:.2f} ms",
                    f"{other / mine:.1f}x",
                )
        row("Rspamd with Redis, resident after 2,000 lessons", f"{peer.resident_mb():.0f} MB")


@contextmanager
def _sink() -> Iterator[int]:
    port = free_port()
    program = "from aiosmtpd import main, smtp; smtp.SMTP.line_length_limit = 1 << 20; main.main()"
    command = [
        sys.executable,
        "-c",
        program,
        "-n",
        "-l",
        f"127.0.0.1:{port}",
        "-c",
        "aiosmtpd.handlers.Sink",
    ]
    with subprocess.Popen(command) as process:
        wait_for(lambda: is_listening(port))
        yield port
        process.kill()


def _send(port: int, messages: Sequence[bytes]) -> None:
    with (
        socket.create_connection(("127.0.0.1", port)) as connection,
        connection.makefile("rb") as replies,
    ):

        def say(data: bytes) -> None:
            connection.sendall(data)
            while (line := replies.readline())[3:4] == b"-":
                pass
            assert line[:1] in (b"2", b"3"), line

        say(b"")
        say(b"EHLO client\r\n")
        for message in messages:
            for data in (
                b"MAIL FROM:<a@example.org>\r\n",
                b"RCPT TO:<b@example.org>\r\n",
                b"DATA\r\n",
                message,
            ):
                say(data)


def proxy(corpora: Sequence[Corpus]) -> None:
    mail = random.Random(0).sample(all_mail(corpora), 5000)
    port = free_port()

    def rate(to: int, clients: int, messages: Sequence[bytes]) -> float:
        with ThreadPoolExecutor(clients) as pool:
            shares = [messages[start::clients] for start in range(clients)]
            return len(messages) / seconds(lambda: list(pool.map(_send, [to] * clients, shares)))

    with _sink() as sink:
        settings = (
            f'[proxy]\nlisten = "smtp://127.0.0.1:{port}"\nnext_hop = "smtp://127.0.0.1:{sink}"'
        )
        with installation(settings, mail[:1000]) as site:
            site.start()
            for clients, part in ((1, mail[1000:3000]), (20, mail[3000:])):
                messages = [stuffed(for_the_wire(raw)) + b".\r\n" for _, raw in part]
                ours, bare = rate(port, clients, messages), rate(sink, clients, messages)
                row(
                    f"proxy, {clients} at once",
                    f"{ours:.0f} a second",
                    f"bare sink {bare:.0f}",
                    f"{ours / bare:.0%}",
                )


BENCHMARKS = {"spamd": spamd, "proxy": proxy}
