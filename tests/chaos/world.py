"""A scripted world for the real Core: virtual time, ports that misbehave on cue, and a store in memory."""

import itertools
import math
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec
import trio

from omk_policy.release import Choices, Gates
from omk_runtime.analysis.analyser import Stored
from omk_runtime.core.answers import StoredAnswers
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.ports import Call, Failure, Reply, Server, Spend, Usage
from omk_runtime.core.records import Answer, Attempt, Delivery
from omk_runtime.core.scheduler import Work
from omk_runtime.core.settings import Limits, Settings
from omk_runtime.core.tally import tally_of
from omk_runtime.core.work import Output, Question
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.readings import Observed, Reading
from omk_runtime.plan import Judging, Plan
from omk_runtime.plan.design import Criterion, Design, Dimension, SampleEntry, Scheme
from omk_runtime.plan.samples import Sample, Task

WORST = Spend(1, 100, 0.02)
USAGE = Usage(40, 10, cost_usd=0.01)


class Deadlock(Exception):
    pass


class VirtualClock(trio.abc.Clock):
    """Jumps to the next deadline. If every task waits and there is none, that is a deadlock."""

    now = 0.0
    finished = False

    def start_clock(self):
        pass

    def current_time(self):
        return self.now

    def deadline_to_sleep_time(self, deadline):
        if self.finished:
            return deadline - self.now
        if deadline > 1e6:
            raise Deadlock
        self.now = max(self.now, deadline)
        return 0


def simulate(main):
    clock = VirtualClock()

    async def watched():
        try:
            await main()
        finally:
            clock.finished = True  # trio's own shutdown waits for a real socket

    trio.run(watched, clock=clock)


def work(samples=4, trials=1, judges=1, steps=1, stopping="fixed", **decision):
    """Two targets on servers `a` and `b`, with judges on `a`. The treatment takes `steps` calls.

    If sequential, the control fails every check, and no watched metric delays the stop.
    """
    names = tuple(f"j{n}" for n in range(judges))
    scheme = Scheme(
        (Criterion("even", "fact", 1, "even", checks_answer=True),), (Dimension("good", 1),) if judges else ()
    )
    ids = sorted(f"s{n}" for n in range(samples))
    design = Design(
        ("old", "new"),
        tuple(SampleEntry(i, 0, i) for i in ids),
        (scheme,),
        trials,
        names,
        kinds={"old": "model", "new": "model"},
    )
    choices = Choices(**decision)
    if stopping == "sequential":
        decision["ignore"] = ("faults", "refusals", *(each.id for each in scheme.dimensions))
        choices = Choices(alpha=0.5, stopping=stopping, gates=Gates(minimum_comparison_units=1), **decision)
    plan = Plan(design, "", {}, Judging({}, True, False), {}, seal_policy(design, choices), 0)

    def producer(port, calls):
        def produce(sample):
            text = sample.id
            for _ in range(calls):
                text = (yield Call(port, port, text.encode())).text
            return Output(text + "1" * (stopping == "sequential" and port == "old"))

        return produce

    class Grader:
        def check(self, sample, output):
            return [Reading("even", Observed(int(output.text) % 2 == 0))]

        def ask(self, sample, output):
            def read(reply):
                return Observed(int(reply.text) % 5 + 1)

            request = output.text.encode()
            return [
                Question("good", m, 0, Call("judge", m, m.encode() + request), read, "lost") for m in names
            ]

    producers = {"old": producer("old", 1), "new": producer("new", steps)}
    return Work(plan, {i: Sample(i, Task(i, ())) for i in ids}, producers, Grader())


@dataclass
class Lease:
    port: "Port"
    request: bytes
    releases: int = 0

    async def call(self):
        world = self.port.world
        world.starts.append((self.port.name, trio.current_time()))
        world.late += world.pipeline.halt.ending is not None
        latency_s, event = world.script(self.port.name)
        if isinstance(event, Failure) and not event.billed:
            world.billed += Spend(int(event.cause != "rate-limited"))
        else:
            world.billed += Spend(1, 50, 0.01) if event is None else WORST
        world.flying[self.port.server.name] += 1
        world.peak = max(world.peak, *world.flying.values())
        try:
            await trio.sleep(math.inf if event == "hang" else latency_s)
        finally:
            world.flying[self.port.server.name] -= 1
        if event is None:
            world.replies += 1
        return event or Reply(str(zlib.crc32(self.port.name.encode() + self.request)), usage=USAGE)

    async def release(self):
        await trio.sleep(self.port.world.release_s)  # a checkpoint, so that only a shield gets past it
        self.releases += 1


@dataclass
class Port:
    world: "World"
    name: str
    server: Server
    runs_code: bool = False
    closed: int = 0

    def worst_case(self, request):
        return self.world.worst

    async def acquire(self, request):
        await trio.sleep(self.world.acquire_s)
        self.world.leases.append(Lease(self, request))
        return self.world.leases[-1]

    async def aclose(self):
        self.closed += 1


@dataclass
class World:
    """`script(port)` gives the next call's latency and its fate: None, "hang" or a Failure."""

    work: Work
    script: object = lambda port: (1, None)
    acquire_s: float = 0
    release_s: float = 0
    worst: Spend = WORST
    server: Server = field(default_factory=lambda: Server("a"))
    runs_code: bool = False
    tables: dict = field(default_factory=lambda: defaultdict(list))
    leases: list = field(default_factory=list)
    starts: list = field(default_factory=list)
    flying: Counter = field(default_factory=Counter)
    billed: Spend = field(default_factory=Spend)
    replies: int = 0
    late: int = 0
    peak: int = 0

    def commit(self, entries):
        kinds = {"attempts": Attempt, "answers": Answer, "outputs": Delivery, "graded": Stored}
        for table, _, body in entries:
            self.tables[table].append(msgspec.json.decode(body, type=kinds[table]))

    def tally(self):
        return tally_of(self.tables["attempts"], self.tables["answers"])

    def run(self, settings=None, limits=None, halt_at=math.inf, cancel_at=math.inf):
        """One pass, which goes on from what earlier passes stored."""
        self.tables["graded"], self.tables["outputs"], self.peak = [], [], 0
        stored = {answer.key: answer for answer in self.tables["answers"]}
        self.ports = {
            "old": Port(self, "old", self.server),
            "new": Port(self, "new", Server("b"), self.runs_code),
            "judge": Port(self, "judge", self.server),
        }

        async def interrupt():
            await trio.sleep(halt_at)
            self.pipeline.halt.stop("cancelled", "interrupted")

        async def main():
            answers = StoredAnswers(stored.get)
            self.pipeline = Pipeline(
                self.work, self, answers, self.ports, settings or Settings(), limits or Limits(), self.tally()
            )
            async with trio.open_nursery() as nursery:
                nursery.cancel_scope.deadline = cancel_at
                nursery.start_soon(interrupt)
                async with self.pipeline.halt.on_cancel():
                    self.conclusion = await self.pipeline.run()
                    self.ended = trio.current_time()
                nursery.cancel_scope.cancel()

        simulate(main)
        return self.conclusion


def cued(*events):
    """A script that plays `events` in turn, and then replies after a second."""
    queue = itertools.chain(events, itertools.repeat((1, None)))
    return lambda port: next(queue)
