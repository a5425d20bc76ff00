"""Labelled mail on disk, and what the benchmarks share."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from mailfilter.evaluation.replay import read_index
from mailfilter.filter.batch import spread_evenly
from mailfilter.message.digest import Digest
from mailfilter.message.parse import parse
from tests.support.programs import Installation

Labelled = tuple[str, bytes]


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.index = read_index(folder)

    @cached_property
    def mail(self) -> list[Labelled]:
        return [(label, path.read_bytes()) for label, path in self.index]

    @cached_property
    def digests(self) -> list[tuple[str, Digest]]:
        return [(label, parse(raw)) for label, raw in self.mail]

    @cached_property
    def mixed(self) -> list[tuple[str, Digest]]:
        """A corpus's labels are often of different times, as no mailbox's are."""
        return spread_evenly(self.digests)


def all_mail(corpora: Sequence[Corpus]) -> list[Labelled]:
    return [message for corpus in corpora for message in corpus.mail]


def for_the_wire(raw: bytes) -> bytes:
    """With CRLF line ends and no mbox line."""
    raw = raw.partition(b"\n")[2] if raw.startswith((b"From ", b"\xef\xbb\xbfFrom ")) else raw
    return raw.replace(b"\r\n", b"\n").removesuffix(b"\n").replace(b"\n", b"\r\n") + b"\r\n"


def renamed(raw: bytes, number: int) -> bytes:
    """The same mail as another message."""
    return b"Message-ID: <copy.%d@benchmark.example>\r\n" % number + for_the_wire(raw)


@contextmanager
def installation(settings: str = "", taught: Sequence[Labelled] = ()) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder, Installation(folder, settings) as site:
        if taught:
            site.run("train", *training_options(site, taught))
            shutil.rmtree(site.folder / "mail")
        yield site
        assert not (site.process and "untagged" in site.log), site.log


def training_options(site: Any, mail: Sequence[Labelled]) -> list[str]:
    folders = {
        label: site.write(f"mail/{label}", (raw for other, raw in mail if other == label))
        for label in ("spam", "ham")
    }
    return [f"--{label}={folder}" for label, folder in folders.items()]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process_seconds(command: Sequence[object], stdin: bytes = b"", repeats: int = 3) -> float:
    """The median time of a whole process."""
    # An installed package has its bytecode cached.
    environment = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    }

    def run() -> None:
        result = subprocess.run(
            list(map(str, command)), input=stdin, stdout=subprocess.DEVNULL, env=environment
        )
        # bogofilter's status is its verdict.
        assert result.returncode <= (2 if "bogofilter" in command else 0), command

    return statistics.median(seconds(run) for _ in range(repeats))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def resident_mb(pid: int, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
