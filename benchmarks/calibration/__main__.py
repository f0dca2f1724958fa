"""How often does the default rule ship what it should not, and find what it should?

Simulated readings go through the real analysis and the real policy. Every draw is seeded. This prints a
Markdown table for each study, and exits 1 if a target is missed by more than simulation error.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.calibration import coverage, pipeline, planning, ratings, sequential, side_by_side, verdicts
from benchmarks.calibration.rows import Row, print_table

SIMULATED: dict[str, Callable[[float], Iterable[Row]]] = {
    "verdicts": verdicts.study,
    "coverage": coverage.study,
    "sequential": sequential.study,
    "planning": planning.study,
    "human-ratings": ratings.study,
    "side-by-side": side_by_side.study,
}
RECORDED: dict[str, tuple[Callable[[Path, float], Iterable[Row]], str]] = {
    "gsm8k": (sequential.gsm8k, "which GSM8K answers each system got right"),
    "hanna": (ratings.hanna, "HANNA's ratings by people and by ChatGPT"),
    "llmbar": (side_by_side.llmbar, "LLMBar's recorded winners, in both orders"),
}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs in each row")
    parser.add_argument("--only", nargs="+", choices=[*SIMULATED, *RECORDED], help="the studies to run")
    for name, (_, content) in RECORDED.items():
        parser.add_argument(f"--{name}", type=Path, metavar="CSV", help=content)
    options = parser.parse_args()
    if not 0 < options.scale <= 1000:
        parser.error(f"--scale is {options.scale:g}; give a number above 0, and at most 1000")
    for name, (_, content) in RECORDED.items():
        path = getattr(options, name)
        if (path or name in (options.only or ())) and not (path and path.is_file()):
            parser.error(f"--{name} must name a CSV file of {content}")
    return options


def main() -> int:
    options = read_options()
    studies = {name: study(options.scale) for name, study in SIMULATED.items()}
    for name, (study, _) in RECORDED.items():
        if path := getattr(options, name):
            studies[name] = study(path, options.scale)
    rows: list[Row] = []
    with pipeline.remembered_statistics():
        for name in options.only or studies:
            rows += print_table(name, studies[name])
    if pipeline.AGREES:
        rows += print_table("all of the above", [pipeline.disagreements()])
    missed = [row.what for row in rows if row.status == "MISSED"]
    print("", *(f"Missed: {what}" for what in missed), sep="\n")
    print(f"{len(missed)} of {sum(bool(row.target) for row in rows)} targets missed", end="; ")
    print(f"{time.process_time():.0f} s of CPU")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
