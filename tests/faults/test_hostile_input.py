"""Each message must be judged in bounded memory. `benchmarks hostile` times the same ones."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.hop import Client, Hop, without_verdict
from tests.support.hostile import HOSTILE
from tests.support.programs import free_port, program


@pytest.mark.parametrize("name", HOSTILE)
def test_it_is_judged_within_300_mb(trained, name):
    path = trained.folder / "hostile.eml"
    path.write_bytes(HOSTILE[name]())
    with subprocess.Popen(
        [program("time"), "-f%M", *trained.command("explain", path)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        output, kilobytes = process.communicate()
    assert (process.returncode, b"Verdict:" in output, b"\x1b" in output) == (0, True, False)
    assert int(kilobytes) < 300_000


def test_none_takes_the_daemon_down(trained):
    port = free_port()
    with Hop() as hop:
        trained.configure(f'[proxy]\nlisten = "smtp://127.0.0.1:{port}"\nnext_hop = "{hop.url}"')
        trained.start()
        with Client(port) as client:
            for name, build in HOSTILE.items():
                raw = build().replace(b"\n", b"\r\n") + b"\r\n"
                assert client.submit(raw) == [250], name
                delivered = hop.deliveries.pop().message
                assert delivered.startswith(b"X-Spam-"), name
                assert without_verdict(delivered) == raw, name
    status = (Path("/proc") / str(trained.process.pid) / "status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 300_000
    trained.stop()
