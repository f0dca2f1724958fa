"""What goes wrong stays what it is, with or without `not`: never a pass, a failure or a score."""

import json
import signal
import threading

from omk_runtime.metrics.readings import Observed
from omk_runtime.store.runfile import RunFile
from tests.conformance.derive import FIXTURE
from tests.fake_provider import chat

PROBES = {row["id"]: row for row in map(json.loads, (FIXTURE / "probes.jsonl").read_text().splitlines())}
VALID = ["pass", "at-threshold", "fail"]
STOPPED = ["analysis-run-not-completed", "decision-evidence-gate-failed"]


def scripted(request):
    name = request["messages"][-1]["content"].partition("probe=")[2].split()[0]
    reply = PROBES[name]["reply"]
    return reply if isinstance(reply, int) else chat(name, reply, [], False, 0.001)


def write(omk, url, names, **more):
    check = {"type": "semantic_similarity", "reference": "anything"}
    suite = {
        "providers": {"local": {"protocol": "openai", "base_url": url}},
        "targets": {"only": {"column": "output"}},
        "assertions": [check, check | {"not": True, "weight": 3}],
        "rubric": "It is right.",
        "judges": ["local/judge"],
        "run": {"retries": 0},
        "decision": {"standard": "reference"},
    }
    omk.write(suite | more, [{"id": name, "input": name, "output": f"probe={name}"} for name in names])


def readings(omk, result):
    """Of each sample: the assertion, its negation and the rubric."""
    with RunFile.open(omk.folder / result["path"]) as file:
        (scheme,) = file.plan.design.schemes
        order = [each.id for each in (*scheme.criteria, *scheme.dimensions)]
        found = {s.graded.sample: {r.evaluator: r.result for r in s.graded.readings} for s in file.graded()}
    return {
        sample: [r.value if isinstance(r, Observed) else [r.status, r.reason] for r in map(own.get, order)]
        for sample, own in found.items()
    }


def coverage(result):
    return {key: n for key, n in result["targets"]["only"]["coverage"].items() if n}


def test_each_reply_has_its_reading(omk, serve):
    write(omk, serve(scripted), PROBES)
    result = omk.json("run", exits=3)
    assert readings(omk, result) == {name: probe["gives"] for name, probe in PROBES.items()}
    assert coverage(result) == {"planned": 36, "observed": 11, "invalid": 22, "failed": 3}
    assert result["usage"]["calls"] == 36  # no invalid reply is asked for again
    assert result["decision"]["reasons"] == ["decision-evidence-gate-failed"]
    # Only what was observed counts: (2 + 2 + 4 + 2) / 4, and (4 + 3 + 2) / 3.
    assert result["targets"]["only"]["layers"] == {"fact": 2.5, "judge": 3}


def test_a_timeout_is_a_failed_evaluation(omk, serve):
    write(omk, serve(lambda _: None), ["pass"], run={"retries": 0, "timeout_s": 0.3})
    result = omk.json("run", exits=3)
    assert readings(omk, result) == {"pass": [["evaluation-failed", "judge-provider-failure"]] * 3}
    assert result["usage"]["failures"] == {"timed-out": 3}
    assert coverage(result) == {"planned": 3, "failed": 3} and result["targets"]["only"]["mean"] is None


def test_the_budget_censors_whole_samples(omk, serve):
    write(omk, serve(scripted), VALID, budget={"calls": 7})
    result = omk.json("run", exits=3)
    assert (result["status"], result["usage"]["calls"]) == ("budget-exhausted", 6)
    assert coverage(result) == {"planned": 9, "observed": 6, "censored": 3}
    assert result["decision"]["reasons"] == STOPPED


def test_cancelled_calls_are_not_started(omk, serve):
    asked = threading.Event()
    write(omk, serve(lambda _: asked.set()), ["pass"])
    with omk.start("run", "--json") as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["status"]) == (130, "cancelled")
    assert coverage(result) == {"planned": 3, "not_started": 3}
    assert result["decision"]["reasons"] == sorted([*STOPPED, "decision-cancelled"])
