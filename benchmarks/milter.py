"""The speed of a verdict from the milter."""

import random
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks.corpus import Corpus, all_mail, for_the_wire, installation, row, seconds
from benchmarks.peers import Rspamd
from demo.server import free_port
from tests.support.milter_client import MilterClient, inserted


def _ask_milter(port: int, raw: bytes) -> None:
    """With a connection for each message, as most senders cause."""
    with MilterClient(port) as client:
        assert "X-Spam-Status" in inserted(client.submit(raw))


def milter(corpora: Sequence[Corpus]) -> None:
    mail = all_mail(corpora)
    mail = random.Random(0).sample(mail, min(len(mail), 4000))
    taught, judged = mail[::2], [for_the_wire(raw) for _, raw in mail[1::2]]
    port = free_port()

    def milliseconds(ask: Callable[[bytes], object]) -> list[float]:
        times = [1e3 * seconds(partial(ask, raw)) for raw in judged]
        return [float(value) for value in np.percentile(times, [50, 99])]

    with installation(f'[milter]\nlisten = "127.0.0.1:{port}"', taught) as site, Rspamd() as peer:
        site.start()
        for label, raw in taught:
            peer.teach(raw, label)
        ours = milliseconds(partial(_ask_milter, port))
        theirs = milliseconds(partial(peer.post, "/checkv2"))
    for name, mine, other in zip(("median", "99th percentile"), ours, theirs, strict=True):
        row(
            f"milter verdict, {name}",
            f"{mine:.2f} ms",
            f"Rspamd {other:.2f} ms",
            f"{other / mine:.1f}x",
        )


BENCHMARKS = {"milter": milter}
