"""Run a benchmark. A corpus is a folder with an `index` of `label path` lines."""

import argparse
from pathlib import Path

from benchmarks import (
    ablation,
    accuracy,
    commands,
    delivery,
    disguises,
    first_weeks,
    in_flight,
    longevity,
    mailbox,
    many_users,
    milter,
    operating,
    real_mail,
    sharing,
    steadiness,
    toolkit,
    whole_server,
)
from benchmarks.corpus import Corpus

SPEED = commands.BENCHMARKS | delivery.BENCHMARKS | milter.BENCHMARKS | mailbox.BENCHMARKS
OTHERS = (
    accuracy.BENCHMARKS
    | first_weeks.BENCHMARKS
    | ablation.BENCHMARKS
    | steadiness.BENCHMARKS
    | disguises.BENCHMARKS
    | toolkit.BENCHMARKS
    | real_mail.BENCHMARKS
    | in_flight.BENCHMARKS
    | longevity.BENCHMARKS
    | operating.BENCHMARKS
    | whole_server.BENCHMARKS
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
