"""Core adds up what an output's calls took, so that no kind of target has to."""

import pytest

from omk_runtime.core.ports import Failure, Reply, Usage
from omk_runtime.core.records import Answer, Coordinate
from omk_runtime.core.settings import Settings
from omk_runtime.core.tally import most_of, use_of
from omk_runtime.metrics.readings import Use
from tests.chaos.world import WORST, World, work

AT = Coordinate("new", "s", 0)
REPORTED, ESTIMATED = Usage(10, 5, cost_usd=0.25), Usage(20, 5, estimated_usd=0.5)


def replied(usage, latency_ms=100.0, **more):
    return Answer(AT, "key", Reply("text", usage=usage, latency_ms=latency_ms), **more)


@pytest.mark.parametrize(
    ("answers", "use"),
    [
        ([], None),
        ([replied(REPORTED), replied(REPORTED, 50)], Use(0.5, "reported", 30, 150)),
        ([replied(ESTIMATED), replied(REPORTED)], Use(0.75, "estimated", 40, 200)),
        ([replied(Usage(1, 1, cost_usd=0, estimated_usd=9))], Use(0, "reported", 2, 100)),
        ([replied(REPORTED, reused=True)], Use(0.25, "reported", 15, 100)),
        ([replied(Usage(1, 1)), replied(REPORTED)], Use(None, None, 17, 200)),
        ([replied(Usage(1, cost_usd=1)), replied(REPORTED)], Use(1.25, "reported", None, 200)),
        ([replied(REPORTED, None), replied(REPORTED)], Use(0.5, "reported", 30, None)),
        ([replied(REPORTED), Answer(AT, "key", Failure("rejected"))], Use()),
    ],
)
def test_a_sum_is_unknown_if_any_part_is(answers, use):
    assert use_of(answers) == use


def test_the_most_is_what_is_known_plus_the_worst_case_of_the_rest():
    failed = Answer(AT, "key", Failure("timed-out"), most=Use(2, None, 100, 5000))
    unpriced = replied(Usage(1, 1), most=Use(2, None, 100))
    assert most_of([replied(REPORTED)]) is None
    assert most_of([replied(REPORTED), failed]) == Use(2.25, None, 115, 5100)
    assert most_of([replied(REPORTED), unpriced]) == Use(2.25, None, 17, 200)


def graded(world, target):
    return next(each.graded for each in world.tables["graded"] if each.graded.target == target)


def output(world, target):
    return next(each.output for each in world.tables["outputs"] if each.at.target == target)


def test_an_output_takes_all_its_steps_and_neither_its_retries_nor_its_judges():
    fates = iter([Failure("transient", billed=True)])
    world = World(work(samples=1, steps=2), lambda port: (1, next(fates, None) if port == "new" else None))
    world.run()
    assert graded(world, "old").use == Use(0.01, "reported", 50, 1000)
    assert (graded(world, "new").use, graded(world, "new").most) == (Use(0.02, "reported", 100, 2000), None)
    assert (output(world, "new").cost_usd, output(world, "new").latency_ms) == (0.02, 2000)


def test_an_estimate_counts_in_the_metric_and_is_hidden_from_assertions():
    world = World(work(samples=1, judges=0), lambda port: (1, Reply("2", usage=ESTIMATED)))
    assert world.run().analysis.targets["new"].metrics["cost"].value == 0.5
    assert output(world, "new").cost_usd is None


def test_a_failed_output_could_have_taken_its_reservation_and_the_timeout():
    world = World(work(samples=1, judges=0), lambda port: (1, "hang" if port == "new" else None))
    world.run(Settings(timeout_s=7, retries=0))
    failed = graded(world, "new")
    assert (failed.use, failed.most) == (Use(), Use(WORST.usd, None, WORST.tokens, 7000))
