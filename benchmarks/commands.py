"""The speed of whole commands."""

import base64
import os
import shutil
import statistics
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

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


def _listing(*folders: Path) -> bytes:
    return "".join(f"{path}\n" for folder in folders for path in sorted(folder.iterdir())).encode()


def _compare(work: str, ours: float, theirs: float) -> None:
    row(work, f"{ours:.2f} s", f"bogofilter {theirs:.2f} s", f"{theirs / ours:.1f}x")


def _teach_bogofilter(peer: Bogofilter, site: Any) -> float:
    flags = {"spam": "-s", "ham": "-n"}
    return sum(
        process_seconds(peer.command("-b", flag), _listing(site.folder / "mail" / label), 1)
        for label, flag in flags.items()
    )


def train(corpora: Sequence[Corpus]) -> None:
    with installation() as site:
        options = training_options(site, all_mail(corpora))
        ours, theirs = [], []
        for _ in range(3):
            shutil.rmtree(site.state, ignore_errors=True)
            ours.append(process_seconds(site.command("train", *options), repeats=1))
            with Bogofilter() as peer:
                theirs.append(_teach_bogofilter(peer, site))
        _compare("train", statistics.median(ours), statistics.median(theirs))


def classify(corpora: Sequence[Corpus]) -> None:
    """Each filter is taught every other message first."""
    mail = all_mail(corpora)
    raws = [raw for _, raw in mail]
    with installation() as site, Bogofilter() as peer:
        site.run("train", *training_options(site, mail[::2]))
        _teach_bogofilter(peer, site)

        def compare(work: str, folder: Path, *prefix: str) -> None:
            ours = process_seconds([*prefix, *site.command("classify", folder)])
            files = folder / "cur" if (folder / "cur").is_dir() else folder
            _compare(
                work, ours, process_seconds([*prefix, *peer.command("-b", "-T")], _listing(files))
            )

        maildir = site.write("Maildir/cur", raws).parent
        compare("classify, Maildir", maildir)
        compare("classify, one core", maildir, "taskset", "-c", str(min(os.sched_getaffinity(0))))
        compare("classify, a tenth of it", site.write("tenth", raws[::10]))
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
            "classify, mbox",
            process_seconds(site.command("classify", mbox)),
            process_seconds(peer.command("-M", "-T", "-I", str(mbox))),
        )
        compare("classify, 1,000 of 90 KB HTML", site.write("html", map(_newsletter, range(1000))))
        compare(
            "classify, 30 with 10 MB attached",
            site.write("large", map(_with_attachment, range(30))),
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
    "train": train,
    "hostile": hostile,
    "one-message": one_message,
    "other-commands": other_commands,
}
