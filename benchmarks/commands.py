"""The speed of whole commands."""

import base64
import os
import shutil
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Final

from benchmarks.corpus import (
    Corpus,
    all_mail,
    installation,
    process_seconds,
    renamed,
    row,
    training_options,
)
from benchmarks.peers import Bogofilter
from demo.mail import make
from mailfilter import Filter
from mailfilter.filter.learner import SNAPSHOT_AFTER_CHANGES
from tests.support.hostile import HOSTILE

ROUNDS: Final = 3
# A smaller corpus is classified several times over, or else starting up would be most of the time.
ENOUGH_MESSAGES: Final = 2000


def _listing(*folders: Path) -> bytes:
    return "".join(f"{path}\n" for folder in folders for path in sorted(folder.iterdir())).encode()


def _compare(ours: dict[str, Callable[[], float]], theirs: Callable[[], float]) -> None:
    """A row for each of ours. They take turns, so that a slow spell of the machine hits all."""
    rounds = [[run() for run in (*ours.values(), theirs)] for _ in range(ROUNDS)]
    *medians, peer = map(statistics.median, zip(*rounds, strict=True))
    for work, median in zip(ours, medians, strict=True):
        row(work, f"{median:.2f} s", f"bogofilter {peer:.2f} s", f"{peer / median:.1f}x")


def _timed(command: Sequence[object], stdin: bytes = b"") -> Callable[[], float]:
    return lambda: process_seconds(command, stdin, repeats=1)


def _names(corpora: Sequence[Corpus]) -> str:
    return " and ".join(corpus.name for corpus in corpora)


def _teach_bogofilter(peer: Bogofilter, site: Any) -> float:
    flags = {"spam": "-s", "ham": "-n"}
    return sum(
        process_seconds(peer.command("-b", flag), _listing(site.folder / "mail" / label), 1)
        for label, flag in flags.items()
    )


@contextmanager
def _both_taught(corpora: Sequence[Corpus]) -> Iterator[tuple[Any, Bogofilter]]:
    """Each filter is taught every other message."""
    with installation() as site, Bogofilter() as peer:
        site.run("train", *training_options(site, all_mail(corpora)[::2]))
        _teach_bogofilter(peer, site)
        yield site, peer


def _compare_classify(
    site: Any, peer: Bogofilter, work: str, raws: Iterable[bytes], *, on_one_core_too: bool = False
) -> None:
    folder = site.write("Maildir/cur", raws)
    command = site.command("classify", folder.parent)
    ours = {f"classify, {work}": _timed(command)}
    if on_one_core_too:
        pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), *command]
        ours[f"classify, {work}, one core"] = _timed(pinned)
    _compare(ours, _timed(peer.command("-b", "-T"), _listing(folder)))
    shutil.rmtree(folder)


def train(corpora: Sequence[Corpus]) -> None:
    with installation() as site:
        command = site.command("train", *training_options(site, all_mail(corpora)))

        def ours() -> float:
            shutil.rmtree(site.state, ignore_errors=True)
            return process_seconds(command, repeats=1)

        def theirs() -> float:
            with Bogofilter() as peer:
                return _teach_bogofilter(peer, site)

        _compare({f"train, {_names(corpora)}": ours}, theirs)


def classify(corpora: Sequence[Corpus]) -> None:
    work, raws = _names(corpora), [raw for _, raw in all_mail(corpora)]
    if (times := ENOUGH_MESSAGES // len(raws)) > 1:
        work += f" {times} times over"
        # With the line ends of a Maildir.
        raws = [renamed(raw, n).replace(b"\r\n", b"\n") for n, raw in enumerate(raws * times)]
    with _both_taught(corpora) as (site, peer):
        _compare_classify(site, peer, work, raws, on_one_core_too=True)


def newsletters(corpora: Sequence[Corpus]) -> None:
    with _both_taught(corpora) as (site, peer):
        _compare_classify(site, peer, "1,000 of 90 KB HTML", map(_newsletter, range(1000)))


def other_inputs(corpora: Sequence[Corpus]) -> None:
    raws = [raw for _, raw in all_mail(corpora)]
    with _both_taught(corpora) as (site, peer):
        _compare_classify(site, peer, "a tenth of the mail", raws[::10])
        _compare_classify(site, peer, "30 with 10 MB attached", map(_with_attachment, range(30)))
        mbox = site.folder / "mbox"
        separator = b"From sender Sat Jan  2 00:00:00 2027\n"
        mbox.write_bytes(
            b"".join(
                separator + raw.replace(b"\nFrom ", b"\n>From ") + b"\n"
                for raw in raws
                if not raw.startswith(b"From ")
            )
        )
        _compare(
            {"classify, mbox": _timed(site.command("classify", mbox))},
            _timed(peer.command("-M", "-T", "-I", str(mbox))),
        )


def one_message(corpora: Sequence[Corpus]) -> None:
    mail = [
        (label, renamed(raw, number))
        for number, (label, raw) in enumerate(islice(cycle(all_mail(corpora)), 20_500))
    ]
    with installation(taught=mail[:20_000]) as site:
        for tail in (0, SNAPSHOT_AFTER_CHANGES - 1):
            with Filter.open(site.state) as filter_:
                for label, raw in mail[20_000:][:tail]:
                    filter_.teach(raw, label)
            for command in (["classify", "-"], ["pipe"]):
                ours = process_seconds(site.command(*command), mail[-1][1], 21)
                floor = process_seconds([sys.executable, "-c", "import numpy"], repeats=21)
                work = f"{command[0]}, one message, {tail} lessons since the snapshot"
                row(
                    work,
                    f"{1e3 * ours:.0f} ms",
                    f"import numpy {1e3 * floor:.0f} ms",
                    f"{ours / floor:.1f}x its time",
                )


def other_commands(corpora: Sequence[Corpus]) -> None:
    times: dict[str, list[float]] = {}
    source = all_mail(corpora)
    for size in (1000, 50_000):
        picked = islice(cycle(source[:: max(len(source) // size, 1)]), size)
        mail = [(label, renamed(raw, number)) for number, (label, raw) in enumerate(picked)]
        with installation() as site:
            options = training_options(site, mail)
            files = sorted((site.folder / "mail").glob("*/*"), key=lambda path: hash(path.name))
            (site.folder / "index").write_text(
                "".join(f"{path.parent.name} {path}\n" for path in files)
            )

            def measure(*command: object, site: Any = site) -> None:
                times.setdefault(str(command[0]), []).append(
                    process_seconds(site.command(*command), repeats=1)
                )

            measure("train", *options)
            with Filter.open(site.state) as filter_:
                for _, raw in mail[::5]:
                    filter_.screen(raw, ["default"], "benchmark")
            for command in (
                ["evaluate", site.folder],
                ["explain", files[0]],
                ["words"],
                ["history"],
                ["status"],
                ["report", "-"],
                ["rebuild"],
                ["backup", site.folder / "backup"],
            ):
                measure(*command)
    for name, (small, large) in times.items():
        row(
            name,
            f"{small:.2f} s at 1,000 lessons",
            f"{large:.2f} s at 50,000",
            f"{large / small:.0f}x for 50x the work",
        )


def hostile(_: Sequence[Corpus]) -> None:
    with installation(taught=[(label, make(label, 1)) for label in ("ham", "spam")]) as site:
        times = {}
        for name, build in HOSTILE.items():
            (site.folder / "message").write_bytes(build())
            times[name] = process_seconds(site.command("classify", site.folder / "message"))
    for name in sorted(times, key=times.__getitem__)[-4:]:
        row(f"classify, {name}", f"{times[name]:.2f} s")


def _newsletter(number: int) -> bytes:
    sentences = make("newsletter", number).decode().partition("\r\n\r\n")[2].split("\r\n")
    cell = (
        '<tr><td style="padding:12px'
        ' 24px;font-family:Helvetica,Arial,sans-serif;font-size:15px;color:#333333"><a'
        ' href="https://click.letter.example/{0}/track?u=0123456789abcdef"><img'
        ' src="https://img.letter.example/{0}.png" width="120" alt=""></a><p'
        ' style="margin:0;line-height:22px"><b>Item {0}.</b> {1}</p></td></tr>\n'
    )
    rows = "".join(cell.format(item, sentences[item % 5]) for item in range(240))
    return make(
        "newsletter",
        number,
        Content_Type="text/html; charset=utf-8",
        body=f"<html><body><table>{rows}</table>",
    )


def _with_attachment(number: int) -> bytes:
    attachment = base64.encodebytes(os.urandom(7_500_000)).decode()
    body = (
        "--x\n\nThe scans.\n--x\nContent-Type: application/pdf\nContent-Transfer-Encoding:"
        f" base64\n\n{attachment}--x--\n"
    )
    return make("ham", number, Content_Type="multipart/mixed; boundary=x", body=body)


BENCHMARKS = {
    "classify": classify,
    "newsletters": newsletters,
    "other-inputs": other_inputs,
    "train": train,
    "hostile": hostile,
    "one-message": one_message,
    "other-commands": other_commands,
}
