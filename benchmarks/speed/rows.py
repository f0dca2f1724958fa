"""The work that is measured, and the goal that each figure is held to."""

import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from . import peers
from .measure import URL, Cost, Job, measure, medians

OMK = str(Path(sys.executable).with_name("omk"))
RUN = [OMK, "run", "--fail-on=never"]
SUITE = {
    "dataset": "samples.jsonl",
    "providers": {"p": {"base_url": URL}},
    "assertions": [{"type": "contains", "value": "RIGHT"}],
    "run": {"concurrency": 64},
}
COLUMNS = {"old": {"column": "old"}, "new": {"column": "new"}}


class Line(NamedTuple):
    work: str
    cost: Cost
    figure: str = ""
    goal: str = ""
    met: bool | None = None


@dataclass
class Bench:
    folder: Path
    scale: float
    repeats: int
    with_peers: bool
    jobs: list[Job] = field(
        default_factory=list
    )  # for --keep. No peer is among them: none may run unconfined

    def size(self, samples: int) -> int:
        return max(1, round(samples * self.scale))

    def suite(self, name: str, samples: Iterable[dict[str, str]], **keys: Any) -> Job:
        folder = Path(tempfile.mkdtemp(prefix="suite-", dir=self.folder))
        (folder / "omk.yaml").write_text(json.dumps(SUITE | keys, indent=2))
        with (folder / "samples.jsonl").open("w") as file:
            file.writelines(json.dumps(sample) + "\n" for sample in samples)
        self.jobs.append(Job(name, folder, RUN))
        return self.jobs[-1]

    def quiz(self, samples: int, slots: int = 64, latency: float = 0) -> Job:
        """Two targets, one assertion and one judge: four calls a sample."""
        job = self.suite(
            f"omk, {4 * samples:,} calls",
            questions(samples),
            targets={
                "old": {"model": "p/quiz", "system": "accuracy=0.4"},
                "new": {"model": "p/quiz", "system": "accuracy=0.8"},
            },
            rubric="The answer is right.",
            judges=["p/judge"],
            run={"concurrency": slots},
        )
        job.calls, job.slots, job.latency = {"quiz": 2 * samples, "judge": 2 * samples}, slots, latency
        return job

    def beside(self, job: Job, **changes: Any) -> Job:
        self.jobs.append(replace(job, **changes))
        return self.jobs[-1]

    def bare(self, job: Job) -> Job:
        script = str(Path(__file__).with_name("bare.py"))
        command = [sys.executable, script, URL, str(job.slots), str(job.latency)]
        return self.beside(job, name=job.name.replace("omk", "Bare loop"), command=command)


def questions(count: int) -> Iterator[dict[str, str]]:
    return ({"id": f"q{n}", "input": f"Question {n}?"} for n in range(count))


def answered(count: int, padding: str = "") -> Iterator[dict[str, str]]:
    luck = random.Random(0)
    for sample in questions(count):
        difficulty = luck.random()
        yield sample | {
            name: f"{'RIGHT' if difficulty < accuracy else 'WRONG'} {name} {sample['id']}{padding}"
            for name, accuracy in (("old", 0.4), ("new", 0.8))
        }


def per_call(cost: Cost, job: Job) -> str:
    return f"{1000 * cost.cpu_s / sum(job.calls.values()):.2f} ms of CPU a call"


def job(bench: Bench) -> Iterator[Line]:
    omk = bench.quiz(bench.size(2500))
    bare = bench.bare(omk)
    ours, floor = medians([omk, bare], bench.repeats)
    ratio = ours.cpu_s / floor.cpu_s
    yield Line(bare.name, floor, per_call(floor, bare))
    yield Line(omk.name, ours, f"{per_call(ours, omk)}, {ratio:.2f}× the bare loop", "≤ 1.15×", ratio <= 1.15)
    for peer, goal in ((peers.promptfoo, 6), (peers.inspect, 15)) if bench.with_peers else ():
        peers.require_isolation()
        measure(peer(bench.quiz(2)))  # a first start costs more
        bench.jobs.pop()
        [theirs] = medians([other := peer(omk)], 1)
        cpu, wall = theirs.cpu_s / ours.cpu_s, theirs.wall_s / ours.wall_s
        figure = f"{per_call(theirs, omk)}, {cpu:.1f}× omk's CPU and {wall:.1f}× its wall time"
        yield Line(other.name, theirs, figure, f"≥ {goal}×", min(cpu, wall) >= goal)


def stream(bench: Bench) -> Iterator[Line]:
    samples, chunks = bench.size(2000), 50
    omk = bench.suite(
        f"omk, {2 * samples:,} calls streamed in {chunks} chunks",
        (each | {"input": f"RIGHT {each['input']}".ljust(4 * chunks, ".")} for each in questions(samples)),
        providers={"p": {"base_url": URL, "stream": True}},
        targets={name: {"model": "p/echo", "system": name} for name in COLUMNS},
    )
    omk.calls, omk.chunks = {"echo": 2 * samples}, chunks
    command = [sys.executable, str(Path(__file__).with_name("bare_stream.py")), URL, str(omk.slots)]
    bare = bench.beside(omk, name=omk.name.replace("omk", "Bare loop"), command=command)
    ours, floor = medians([omk, bare], bench.repeats)
    ratio = ours.cpu_s / floor.cpu_s
    yield Line(bare.name, floor, per_call(floor, bare))
    yield Line(omk.name, ours, f"{per_call(ours, omk)}, {ratio:.2f}× the bare loop", "≤ 1.5×", ratio <= 1.5)


def rate(bench: Bench) -> Iterator[Line]:
    omk = bench.quiz(bench.size(5000), slots=256, latency=0.5)
    ideal_s = sum(omk.calls.values()) * omk.latency / omk.slots
    jobs = [bench.bare(omk), omk]
    for one, cost in zip(jobs, medians(jobs, 1), strict=True):
        whole, busy = ideal_s / cost.wall_s, ideal_s / cost.busy_s
        figure = f"{whole:.1%} of the ideal rate; {busy:.1%} while the provider is busy"
        line = Line(f"{one.name} of 0.5 s, 256 at once", cost, figure)
        yield line._replace(goal="≥ 85%", met=whole >= 0.85) if one is omk else line


def growth(bench: Bench) -> Iterator[Line]:
    sizes = bench.size(5000), bench.size(50_000)
    jobs = [bench.suite(f"{size:,} samples, 2 columns", answered(size), targets=COLUMNS) for size in sizes]
    few, many = medians(jobs, bench.repeats)
    ratio = many.cpu_s / few.cpu_s
    yield Line(jobs[0].name, few)
    yield Line(
        jobs[1].name, many, f"{ratio:.1f}× the CPU", "≤ 12×, ≤ 300 MB", ratio <= 12 and many.peak_mb <= 300
    )


def large(bench: Bench) -> Iterator[Line]:
    samples = bench.size(1000)
    padding = " " + random.Random(0).randbytes(80_000).hex(" ", 2)
    name = f"{2 * samples:,} outputs of 200 KB"
    # The model echoes its prompt, so each request is as large as its reply.
    echoes = {key: {"model": "p/echo", "prompt": key + " RIGHT {{ input }}" + padding} for key in COLUMNS}
    model = bench.suite(f"{name}, from a model", questions(samples), targets=echoes)
    model.calls = {"echo": 2 * samples}
    jobs = [model, bench.suite(f"{name}, from columns", answered(samples, padding), targets=COLUMNS)]
    for one, cost in zip(jobs, medians(jobs, 1), strict=True):
        yield Line(one.name, cost, f"{cost.peak_mb:.0f} MB", "≤ 250 MB", cost.peak_mb <= 250)


def start(bench: Bench) -> Iterator[Line]:
    imports = Job(
        '`python -c "import trio, httpx"`', bench.folder, [sys.executable, "-c", "import trio, httpx"]
    )
    omk = bench.beside(imports, name="`omk --help`", command=[OMK, "--help"])
    floor, ours = medians([imports, omk], 5 * bench.repeats)
    ratio = ours.wall_s / floor.wall_s
    yield Line(imports.name, floor)
    yield Line(omk.name, ours, f"{ratio:.2f}× the wall time", "≤ 1×", ratio <= 1)


def resume(bench: Bench) -> Iterator[Line]:
    live = bench.quiz(bench.size(2500))
    again = [
        bench.beside(live, name="Resume of that run", command=[OMK, "resume", "--fail-on=never"], calls={}),
        bench.beside(live, name="Replay of that run", command=[*RUN, "--replay=latest"], calls={}),
    ]
    first, *later = medians([live, *again], bench.repeats)
    yield Line(f"{live.name}, live", first)
    for one, cost in zip(again, later, strict=True):
        ratio = cost.cpu_s / first.cpu_s
        yield Line(one.name, cost, f"{ratio:.2f}× the live run's CPU", "≤ 0.5×", ratio <= 0.5)


def cached(bench: Bench) -> Iterator[Line]:
    samples = bench.size(1000)
    live = bench.quiz(samples)
    live.command = [*RUN, "--set=cache=1d", "--fresh"]
    again = bench.beside(
        live, name=f"omk, {samples:,} rows from the cache", command=live.command[:-1], calls={}
    )
    first, ours = medians([live, again], bench.repeats)
    ratio = ours.cpu_s / first.cpu_s
    yield Line(f"omk, {samples:,} rows, live", first)
    yield Line(again.name, ours, f"{ratio:.2f}× the live run's CPU", "≤ 0.5×", ratio <= 0.5)
    if bench.with_peers:
        peers.require_isolation()
        other = peers.promptfoo(live)
        other.command.remove("--no-cache")
        # This fills its cache. Its judge is not shown the question, so only two of those requests differ.
        measure(replace(other, calls={"quiz": 2 * samples, "judge": 2}))
        [theirs] = medians([replace(other, calls={})], bench.repeats)
        cpu, wall = theirs.cpu_s / ours.cpu_s, theirs.wall_s / ours.wall_s
        figure = f"{cpu:.1f}× omk's CPU and {wall:.1f}× its wall time"
        yield Line(again.name.replace("omk", "promptfoo"), theirs, figure, "> 1×", min(cpu, wall) > 1)


ROWS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    row.__name__: row for row in (job, stream, rate, growth, large, start, resume, cached)
}
