"""Small runs for the tests of the analysis and the policy, and the reference's figures."""

import json
from pathlib import Path

import msgspec
import pytest

from omk_policy.release import Choices, decide, seal
from omk_stats.design import Case, Criterion, Design, Dimension, Scheme
from omk_stats.graph import Analyser
from omk_stats.readings import Observed, Reading, Unit, Unobserved

FAILED = Unobserved("evaluation-failed", "judge-provider-failure")
CHECK = Scheme(criteria=(Criterion("check", "fact", 1.0),))
RUBRIC = Scheme(dimensions=(Dimension("quality", 1.0),))


def reference(name):
    """Run the test on each case of `fixtures/reference/<name>.jsonl`."""
    lines = (Path(__file__).parents[2] / "fixtures/reference" / f"{name}.jsonl").read_text().splitlines()
    return pytest.mark.parametrize("case", [json.loads(line) for line in lines])


def design_of(samples, scheme=CHECK, targets=("old", "new"), clusters=None, **rest):
    ids = [f"s{at:05}" for at in range(samples)]
    cases = tuple(Case(name, 0, ids[clusters[at]] if clusters else name) for at, name in enumerate(ids))
    return Design(tuple(targets), cases, (scheme,), **rest)


def policy_of(design, /, look=1, **choices):
    return seal(msgspec.convert(choices, Choices), design, look)


def result(value):
    return FAILED if value is None else value if isinstance(value, Unobserved) else Observed(value)


def analyse(design, policy, units, ending="completed"):
    analyser = Analyser(design, policy.method)
    for unit in units:
        analyser.add(unit)
    return analyser.finish(ending)


def run(arms, *, clusters=None, faults=None, look=1, ending="completed", **choices):
    """Decide on each arm's values: passes, or a tuple of the judges' scores. None is a failed call."""
    judges = max(len(value) if isinstance(value, tuple) else 0 for arm in arms.values() for value in arm)
    members = tuple(f"judge{at}" for at in range(judges))
    samples = len(next(iter(arms.values())))
    design = design_of(samples, RUBRIC if judges else CHECK, arms, clusters, members=members)
    units = []
    for name, values in arms.items():
        for at, value in enumerate(values):
            if judges:
                readings = tuple(
                    Reading("quality", result(x), by) for x, by in zip(value, members, strict=True)
                )
            else:
                readings = (Reading("check", result(value)),)
            units.append(Unit(name, design.cases[at].id, 0, readings, (faults or {}).get((name, at), ())))
    policy = policy_of(design, look, **choices)
    analysis = analyse(design, policy, units, ending)
    return analysis, decide(policy, design, analysis)


def passes(wins=0, losses=0, both=0, neither=0):
    """Two arms of passes with that many pairs of each kind."""
    pairs = (
        [(False, True)] * wins + [(True, False)] * losses + [(True, True)] * both + [(False, False)] * neither
    )
    return {"old": [old for old, _ in pairs], "new": [new for _, new in pairs]}
