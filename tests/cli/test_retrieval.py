"""What a target retrieved reaches the metrics, the judges and the scorers, whatever kind of target it is."""

import json
import sys

import pytest

PASSAGES = [
    {"id": 7, "text": "Maps are in the basement."},
    {"id": "loans", "content": "A loan lasts a week."},
]
RESULT = {"output": "A week.", "retrieved": PASSAGES}
ROW = {"input": "How long is a loan?", "expected": "one week", "relevant": ["loans", "fines"]}
METRICS = {
    "found": {"type": "recall_at_k", "k": 2, "values": "{{ relevant }}"},
    "mrr": {"type": "mrr", "values": "{{ relevant }}"},
}


def returning(omk, **results):
    source = "".join(f"def {name}(question):\n    return {result!r}\n" for name, result in results.items())
    (omk.folder / "app.py").write_text(source + "def count(retrieved):\n    return len(retrieved)\n")
    return {name: {"python": f"app.py:{name}"} for name in results}


def test_every_kind_of_target_reports_it_alike(omk, provider):
    app = provider("--script", json.dumps([{"body": {"answer": "A week.", "meta": {"sources": PASSAGES}}}]))
    targets = returning(omk, function=RESULT, context={"output": "A week.", "context": PASSAGES}) | {
        "command": {"command": [sys.executable, "-c", f"print({json.dumps(RESULT)!r})"]},
        "app": {"url": f"{app.url}/responses", "pointer": "/answer", "retrieved": "/meta/sources"},
        "logged": {"column": "answer", "retrieved": "Sources"},
    }
    metrics = METRICS | {"count": {"python": "app.py:count"}}
    omk.write(
        {"targets": targets, "metrics": metrics},
        [ROW | {"answer": "A week.", "sources": json.dumps(PASSAGES)}],
    )
    for arm in omk.json("run")["targets"].values():
        assert [arm["metrics"][name]["value"] for name in metrics] == [0.5, 0.5, 2]
    assert omk("show", "--sample", "1").stdout.count("retrieved 2: loans\n  | A loan lasts a week.") == 5
    omk("verify", exits=0)


def test_no_word_of_retrieval_is_missing_and_an_empty_one_scores_zero(omk):
    results = {
        "silent": "A week.",
        "empty": RESULT | {"retrieved": []},
        "broken": RESULT | {"retrieved": [[1]]},
    }
    suite = {"targets": returning(omk, **results), "metrics": METRICS, "run": {"retries": 0}}
    omk.write(suite, [ROW, {"input": "Hello.", "relevant": []}])
    arms = omk.json("run", exits=3)["targets"]
    assert [arm["unobserved"] for arm in arms.values()] == [
        {"retrieved-unavailable": 2},
        {},
        {"target-crashed": 2},
    ]
    assert (arms["empty"]["mean"], arms["empty"]["units"]) == (0, 1)
    assert "a passage is a text or {id, text}" in omk("show").stdout
    refusal = omk("plan", "--set", "targets.silent={column: expected}", exits=2).stderr
    assert "`silent` does not say what it retrieves" in refusal


def test_the_judges_read_what_was_really_retrieved(omk, provider):
    server = provider("--record")
    suite = {
        "targets": returning(omk, rag=RESULT),
        "providers": {"p": {"base_url": server.url}},
        "judges": ["p/judge"],
        "assertions": [{"type": "faithfulness"}, {"type": "context_recall"}],
    }
    omk.write(suite, [ROW])
    assert omk.json("plan")["calls"] == 3
    omk("run", exits=0)
    shown = sorted(
        each["body"]["messages"][1]["content"].partition(">\n")[2] for each in server._get("/requests")
    )
    passages = "[1] Maps are in the basement.\n\n[2] A loan lasts a week.\n"
    assert shown[0].startswith(passages + "</source-") and "A week.\n</output-" in shown[0]
    assert shown[1].startswith("one week\n</source-") and passages + "</output-" in shown[1]
    assert "no text to compare" in omk("plan", "--set", "targets.rag={model: p/echo}", exits=2).stderr


@pytest.mark.parametrize("cell", ["1,2", "loans; fines", "a|b"])
def test_ids_that_are_joined_in_one_cell_are_refused(omk, cell):
    targets = {"app": {"column": "said", "retrieved": "found"}}
    row = ROW | {"said": "A week.", "found": ["1"], "relevant": cell}
    omk.write({"targets": targets, "metrics": {"mrr": {"type": "mrr", "values": "{{ relevant }}"}}}, [row])
    assert "could be one id or several" in omk("run", exits=2).stderr
