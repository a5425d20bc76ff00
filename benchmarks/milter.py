"""The speed of a verdict from the milter."""

from collections.abc import Sequence

from benchmarks.corpus import Corpus, for_the_wire, installation
from benchmarks.delivery import compare, milliseconds, shares
from benchmarks.peers import Rspamd
from demo.server import free_port
from tests.support.milter_client import MilterClient, inserted


def _ask_milter(port: int, raw: bytes) -> None:
    """With a connection for each message, as most senders cause."""
    with MilterClient(port) as client:
        assert "X-Spam-Status" in inserted(client.submit(raw))


def milter(corpora: Sequence[Corpus]) -> None:
    taught, rest = shares(corpora, 40, 60)
    judged, port = [(label, for_the_wire(raw)) for label, raw in rest], free_port()
    with installation(f'[milter]\nlisten = "127.0.0.1:{port}"', taught) as site, Rspamd() as peer:
        site.start()
        for label, raw in taught:
            peer.teach(raw, label)
        ours = milliseconds(lambda _, raw: _ask_milter(port, raw), judged)
        theirs = milliseconds(lambda _, raw: peer.post("/checkv2", raw), judged)
    compare("milter verdict", corpora, ours, theirs)


BENCHMARKS = {"milter": milter}
