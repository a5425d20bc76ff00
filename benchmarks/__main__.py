"""Run a benchmark. A corpus is a folder with an `index` of `label path` lines."""

import argparse
from pathlib import Path

from benchmarks import (
    ablation,
    accuracy,
    commands,
    delivery,
    disguises,
    longevity,
    mailbox,
    many_users,
    real_mail,
    sharing,
    steadiness,
    toolkit,
)
from benchmarks.corpus import Corpus

SPEED = commands.BENCHMARKS | delivery.BENCHMARKS | mailbox.BENCHMARKS
OTHERS = (
    accuracy.BENCHMARKS
    | ablation.BENCHMARKS
    | steadiness.BENCHMARKS
    | disguises.BENCHMARKS
    | toolkit.BENCHMARKS
    | real_mail.BENCHMARKS
    | longevity.BENCHMARKS
    | sharing.BENCHMARKS
    | many_users.BENCHMARKS
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "name", choices=["speed", *SPEED, *OTHERS], help=f"speed runs {', '.join(SPEED)}"
)
parser.add_argument("corpora", nargs="+", type=Path, metavar="CORPUS")
arguments = parser.parse_args()
corpora = [Corpus(folder) for folder in arguments.corpora]
for benchmark in (
    SPEED.values() if arguments.name == "speed" else [(SPEED | OTHERS)[arguments.name]]
):
    benchmark(corpora)
