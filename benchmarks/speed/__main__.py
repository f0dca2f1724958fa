"""What does omk cost in CPU, time and memory? Prints one Markdown table.

make bench
make bench ARGS='job --no-peers --repeats 1 --keep'
"""

import argparse
import os
import platform
import re
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from . import peers
from .measure import measure
from .rows import ROWS, Bench, Line


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each short row, for a median")
    parser.add_argument("--scale", type=float, default=1, help="share of the samples; goals hold only at 1")
    parser.add_argument("--keep", action="store_true", help="keep the suites and print their commands")
    parser.add_argument("--no-peers", action="store_true", help="leave promptfoo and Inspect out")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {min(unknown)}; choose from {', '.join(ROWS)}")
    if options.repeats < 1 or not options.scale > 0:
        parser.error("--repeats and --scale must be above 0")
    options.rows = options.rows or list(ROWS)
    return options


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory_gb:.0f} GB, "
        f"{platform.system()}; load {os.getloadavg()[0]:.1f} at the start."
    )


def table(lines: list[Line], judged: bool) -> str:
    text = ["| Work | CPU s | Wall s | Peak MB | Figure | Goal | Met |", "|---|--:|--:|--:|---|---|---|"]
    for work, cost, figure, goal, met in lines:
        mark = "" if met is None else "scaled" if not judged else "yes" if met else "**no**"
        figures = f"{cost.cpu_s:.2f} | {cost.wall_s:.2f} | {cost.peak_mb:.0f}"
        text.append(f"| {work} | {figures} | {figure} | {goal} | {mark} |")
    return "\n".join(text)


def main() -> None:
    options = parse()
    with_peers = bool({"job", "cached"} & {*options.rows}) and not options.no_peers
    if with_peers and not options.isolated:
        peers.isolate()
    hardware = machine()
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in ("omk", "trio", "httpx")]
    versions += peers.versions() if with_peers else []
    bench = Bench(Path(tempfile.mkdtemp(prefix="omk-bench-")), options.scale, options.repeats, with_peers)
    lines: list[Line] = []
    try:
        measure(bench.quiz(2))  # compiles the bytecode, which no row should pay for
        bench.jobs.clear()
        for name in options.rows:
            lines += ROWS[name](bench)
    finally:  # a row that fails does not lose those before it
        if lines:
            print(f"{table(lines, options.scale == 1)}\n\n{hardware} {', '.join(versions)}.")
        if options.keep:
            for job in bench.jobs:
                print(f"\n# {job.name}\n{job.recipe()}", file=sys.stderr)
        else:
            shutil.rmtree(bench.folder)


main()
