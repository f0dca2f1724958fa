"""The whole chain through the `omk` command, against figures that were worked out without it."""

import json

from omk_runtime.store.runfile import RunFile
from omk_stats.records import fingerprint
from tests.conformance.derive import FIXTURE, REPLIES, SAMPLES, derive
from tests.fake_provider import chat

EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
PROMPTS = json.loads((FIXTURE / "prompts.json").read_text())
ASKS = {
    "how close in meaning": "semantic_similarity",
    "is backed by the source": "faithfulness",
    "how directly": "answer_relevancy",
    "how much of the source": "context_recall",
}


def scripted(usage=True):
    left = {
        (reply["output"], dimension, judge): list(scores)
        for reply in REPLIES
        for dimension, judges in reply["rubric"].items()
        for judge, scores in judges.items()
    }

    def answer(model, messages):
        first, last = messages[0]["content"], messages[-1]["content"]
        for reply in REPLIES:
            if (reply["target"], SAMPLES[reply["sample"]]["input"]) == (model, first):
                looks = reply["looks_up"] and len(messages) == 1
                return reply["output"], [("call_0", "lookup", "{}")] if looks else []
        reply = next(each for each in REPLIES if f">\n{each['output']}\n</output-" in last)
        if kind := next((kind for words, kind in ASKS.items() if words in first), None):
            assert model == "judge-a"
            score = reply["assertions"][kind]
        else:
            score = left[reply["output"], "correct" if "is true." in last else "plain", model].pop(0)
        return json.dumps({"score": score, "reason": "scripted"}), []

    def reply(request):
        body = chat(request["model"], *answer(request["model"], request["messages"]), False, 0.001)
        return body if usage else {key: value for key, value in body.items() if key != "usage"}

    return reply


def run(omk, url, *more, exits=0):
    return omk.json("run", FIXTURE, "--set", f"providers.local.base_url={url}", *more, exits=exits)


def restated(scored, criteria):
    """A stored output in the fixture's terms. Repeats send one request, so their order is chance."""
    rows, readings = scored.rows, scored.graded.readings
    results = {each.evaluator: each.result for each in readings}
    replicate = {}
    for row in rows.replicate:
        own = [each for each in readings if (each.evaluator, each.judge) == (row.dimension, row.member)]
        assert [each.repeat for each in own] == [0, 1] and row.coverage == {"planned": 2, "observed": 2}
        assert row.sources == tuple(each.source for each in own)
        scores = sorted(each.result.value for each in own)
        replicate[f"{row.dimension} {row.member}"] = [scores, row.mean, row.stddev]
    assert [source for row in rows.ensemble for source in row.sources] == [*map(fingerprint, rows.replicate)]
    assert rows.dimension.sources == tuple(map(fingerprint, rows.ensemble))
    assert rows.composite.sources == (fingerprint(rows.assertion), fingerprint(rows.dimension))
    return {
        "passes": [results[each.id].value for each in criteria],
        "judged": [results[each.id].score for each in criteria[-4:]],
        "assertion": {
            name: [layer.weights["observed"], layer.weights.get("passed", 0), layer.score]
            for name, layer in rows.assertion.layers.items()
        },
        "replicate": replicate,
        "ensemble": {row.dimension: [row.consensus, row.mean_abs_diff] for row in rows.ensemble},
        "dimension": rows.dimension.score,
        "composite": rows.composite.score,
    }


def test_the_frozen_figures_follow_from_the_replies():
    assert derive() == EXPECTED


def test_every_figure_is_exact(omk, serve):
    result = run(omk, serve(scripted()))
    gold = omk.json("gold", FIXTURE / "ratings.csv", exits=0)
    with RunFile.open(omk.folder / result["path"]) as file:
        plan, outputs = (
            file.plan,
            {f"{each.graded.target} {each.graded.sample}": each for each in file.graded()},
        )
    found = {name: restated(each, plan.design.schemes[0].criteria) for name, each in outputs.items()}
    (comparison,) = result["comparisons"]
    parts = {"comparison": comparison, "tail": comparison["tail"], "gold": gold["agreement"]}
    parts |= result["targets"] | {name: result[name] for name in ("decision", "usage")}
    found |= {name: {key: part[key] for key in EXPECTED[name]} for name, part in parts.items()}

    assert found == EXPECTED
    assert {name: plan.evaluators.get(name) for name in PROMPTS} == PROMPTS | {"rubric-debias-off": None}
    assert gold["agreement"]["node"]["parents"] == ["dimension-table"]
    for row in gold["rows"]:
        assert row["sources"] == [fingerprint(outputs[f"old {row['sample']}"].rows.dimension)]
    assert omk.json("verify", exits=0)["result_digest"] == result["result_digest"]


def test_the_sixth_prompt_is_another_instrument(omk, serve):
    result = run(omk, serve(scripted()), "--set", "judging.length_debias=false")
    with RunFile.open(omk.folder / result["path"]) as file:
        sealed = file.plan.evaluators
    assert {name: sealed.get(name) for name in PROMPTS} == PROMPTS | {"rubric-debias-on": None}


def test_unknown_usage_is_not_zero(omk, serve):
    result = run(omk, serve(scripted(usage=False)), exits=3)
    unknown = dict.fromkeys(["input_tokens", "output_tokens", "cost_usd", "cost_basis"])
    assert {key: result["usage"].get(key) for key in EXPECTED["usage"]} == EXPECTED["usage"] | unknown
    for arm in result["targets"].values():
        assert arm["unobserved"] == {"provider-cost-unavailable": 6}
        assert (arm["coverage"]["observed"], arm["coverage"]["missing"]) == (120, 6)
    assert result["decision"]["reasons"] == ["decision-evidence-gate-failed"]
