"""The speed of the spamd port and the proxy."""

import random
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from typing import Final

import numpy as np

from benchmarks.corpus import Corpus, Labelled, all_mail, for_the_wire, installation, row, seconds
from benchmarks.peers import Rspamd
from demo.mail import make
from demo.server import free_port, is_listening, wait_for
from mailfilter.proxy.syntax import stuffed

MOST_MESSAGES: Final = 5000


def _ask_spamd(port: int, head: str, raw: bytes) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{head}\r\nContent-length: {len(raw)}\r\n\r\n".encode() + raw)
        assert connection.makefile("rb").read().startswith(b"SPAMD/1.1 0")


def shares(corpora: Sequence[Corpus], *percents: int) -> list[list[Labelled]]:
    """Of the corpora's mail, or of a sample if there is much. No message is in two of them."""
    mail = all_mail(corpora)
    mail = random.Random(0).sample(mail, min(len(mail), MOST_MESSAGES))
    ends = [len(mail) * percent // 100 for percent in accumulate(percents)]
    return [mail[start:end] for start, end in pairwise([0, *ends])]


def milliseconds(ask: Callable[[str, bytes], object], mail: Sequence[Labelled]) -> list[float]:
    """The median and the 99th percentile. A server's very first request is not among them."""
    ask("ham", make("ham", 0))
    times = [1e3 * seconds(partial(ask, *message)) for message in mail]
    return [float(value) for value in np.percentile(times, [50, 99])]


def compare(
    work: str, corpora: Sequence[Corpus], ours: Sequence[float], rspamds: Sequence[float]
) -> None:
    for name, mine, other in zip(("median", "99th percentile"), ours, rspamds, strict=True):
        cells = f"{mine:.2f} ms", f"Rspamd {other:.2f} ms", f"{other / mine:.1f}x"
        row(f"{work}, {_names(corpora)}, {name}", *cells)


def _names(corpora: Sequence[Corpus]) -> str:
    return " and ".join(corpus.name for corpus in corpora)


def spamd(corpora: Sequence[Corpus]) -> None:
    taught, judged = shares(corpora, 40, 60)
    port = free_port()

    def tell(label: str, raw: bytes) -> None:
        _ask_spamd(port, f"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: {label}", raw)

    def check(_: str, raw: bytes) -> None:
        _ask_spamd(port, "CHECK SPAMC/1.5", raw)

    with (
        installation(f'[spamd]\nlisten = "127.0.0.1:{port}"\nallow_tell = true') as site,
        Rspamd() as peer,
    ):
        site.start()
        ours = milliseconds(tell, taught)
        theirs = milliseconds(lambda label, raw: peer.teach(raw, label), taught)
        compare("spamd lesson", corpora, ours, theirs)
        ours = milliseconds(check, judged)
        theirs = milliseconds(lambda _, raw: peer.post("/checkv2", raw), judged)
        compare("spamd verdict", corpora, ours, theirs)
        with ThreadPoolExecutor(1) as pool:
            teaching, waits = pool.submit(milliseconds, tell, judged[: len(taught)]), []
            while not teaching.done():
                waits.append(seconds(partial(check, *taught[0])))
        row(f"the slowest of {len(waits):,} verdicts beside lessons", f"{1e3 * max(waits):.0f} ms")
        row(
            f"Rspamd with Redis, resident after {len(taught):,} lessons",
            f"{peer.resident_mb():.0f} MB",
        )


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
    taught, *parts = shares(corpora, 20, 40, 40)
    port = free_port()

    def rate(to: int, clients: int, messages: Sequence[bytes]) -> float:
        with ThreadPoolExecutor(clients) as pool:
            dealt = [messages[start::clients] for start in range(clients)]
            return len(messages) / seconds(lambda: list(pool.map(_send, [to] * clients, dealt)))

    with _sink() as sink:
        settings = (
            f'[proxy]\nlisten = "smtp://127.0.0.1:{port}"\nnext_hop = "smtp://127.0.0.1:{sink}"'
        )
        with installation(settings, taught) as site:
            site.start()
            _send(port, [make("ham", 0) + b".\r\n"])
            for clients, part in zip((1, 20), parts, strict=True):
                messages = [stuffed(for_the_wire(raw)) + b".\r\n" for _, raw in part]
                ours, bare = rate(port, clients, messages), rate(sink, clients, messages)
                row(
                    f"proxy, {_names(corpora)}, {clients} at once",
                    f"{ours:.0f} a second",
                    f"bare sink {bare:.0f}",
                    f"{ours / bare:.0%}",
                )


BENCHMARKS = {"spamd": spamd, "proxy": proxy}
