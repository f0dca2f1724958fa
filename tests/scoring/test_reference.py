import pytest

from omk_runtime.core.ports import ToolUse, Trace
from omk_runtime.errors import InputError
from omk_runtime.scoring import overlap
from tests.scoring.support import REFERENCE, check, sample, scheme


def passes(case):
    facts = REFERENCE["contexts"][case.get("context", "none")]
    if not facts:
        return check(case["assertion"], case["output"]).value
    uses = tuple(ToolUse(**use) for use in facts["toolCalls"])
    trace = Trace(facts["numTurns"], (), uses, facts["mockStats"]["perMock"])
    cost, latency = facts["costUSD"], facts["durationMs"]
    return check(case["assertion"], case["output"], trace=trace, cost_usd=cost, latency_ms=latency).value


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["assertion"]["type"])
def test_agrees_with_the_reference(case):
    assert passes(case) is case["passed"]
    assert scheme(sample(case["assertion"])).criteria[0].layer == case["layer"]


@pytest.mark.parametrize("case", REFERENCE["differences"], ids=lambda case: case["why"])
def test_differs_on_purpose(case):
    if case["omk"] == "refused":
        with pytest.raises(InputError):
            passes(case)
    else:
        assert passes(case) is case["omk"] is not case["reference"]


@pytest.mark.parametrize("case", REFERENCE["metrics"])
def test_metrics(case):
    output, reference = overlap.tokens(case["candidate"]), overlap.tokens(case["reference"])
    assert [overlap.rouge(output, reference, n) for n in (1, 2, 3)] == [case[f"rouge{n}"] for n in (1, 2, 3)]
    assert overlap.bleu(output, reference) == pytest.approx(case["bleu"], abs=1e-12)
    if case["reference"].strip() and case["levenshtein"]:
        within = {"type": "levenshtein_max", "reference": case["reference"]}
        assert check(within | {"value": case["levenshtein"]}, case["candidate"]).value
        assert not check(within | {"value": case["levenshtein"] - 0.5}, case["candidate"]).value
