"""Fields, trials, scorers and lists of answers, each from a suite to its verified result."""

import csv
import json

import numpy as np
import openpyxl
import pytest

import omk_runtime
from omk_runtime import InputError
from tests.metrics.support import COLUMNS, printed, run

EXPECTED = {"city": "Lima", "total": 12.5, "buyer": {"name": "Ana", "vat": None}, "tags": ["a", "b"]}
FIELDS = {"fields": {"type": "fields", "extract": "json", "value": "{{ expected }}"}}


def values(result, target="new"):
    return {name: each.value for name, each in result.targets[target].metrics.items()}


def test_each_field_is_a_metric_and_one_that_falls_stops_a_gain(tmp_path):
    old = json.dumps(EXPECTED | {"city": "Cusco", "tags": ["a"]})
    new = (
        "Here:\n```json\n"
        + json.dumps(EXPECTED | {"total": 125, "buyer": {"name": " Ana"}, "more": 1})
        + "\n```"
    )
    result = run(tmp_path, [{"expected": EXPECTED, "old": old, "new": new}] * 20, metrics=FIELDS)
    right = dict.fromkeys(["fields.buyer.name", "fields.buyer.vat", "fields.city", "fields.tags"], 1)
    assert values(result) == {"fields": 0.8, "fields.total": 0} | right
    assert "but fields.total falls from 100.0% to 0.0%" in printed(result)
    ignoring = run(
        tmp_path,
        [{"expected": EXPECTED, "old": old, "new": new}] * 20,
        metrics=FIELDS,
        decision={"ignore": ["fields.total"]},
    )
    assert (ignoring.verdict, values(ignoring)["fields"]) == ("PROGRESS", 1)


def test_fields_may_come_from_columns_and_no_json_gets_none_right(tmp_path):
    rows = [
        {
            "zip": "01234",
            "sum": "12.50",
            "paid": "TRUE",
            "note": "",
            "old": "Sorry.",
            "new": '{"zip": "01234", "sum": 12.5, "paid": true}',
        }
    ]
    value = {name: f"{{{{ {name} }}}}" for name in ("zip", "sum", "paid", "note")}
    result = run(tmp_path, rows, metrics={"fields": {"type": "fields", "value": value}})
    assert (values(result, "old")["fields"], values(result)["fields"]) == (0, 1)


def test_pass_all_and_pass_any_over_trials(omk):
    """Five tasks, with 0 to 4 passes in four trials. Of their 30 pairs, 10 both pass and 20 have a pass."""
    (omk.folder / "agent.py").write_text(
        "import pathlib\n"
        "def answer(passes):\n"
        "    with pathlib.Path(f'tries-{passes}').open('a') as file:\n"
        "        return 'ok' if file.write('x') and file.tell() <= int(passes) else 'no'\n"
    )
    metrics = {
        f"{kind}{k}": {"type": f"pass_{kind}", "of": "solved", "k": k}
        for kind in ("all", "any")
        for k in (2, 4)
    }
    suite = {
        "targets": {"new": {"python": "agent.py:answer"}},
        "assertions": [{"name": "solved", "type": "equals", "value": "ok"}],
        "metrics": metrics,
        "trials": 4,
        "run": {"concurrency": 1},
    }
    omk.write(suite, [{"input": str(c)} for c in range(5)])
    result = omk.json("run")
    found = {name: result["targets"]["new"]["metrics"][name]["value"] for name in ("solved", *metrics)}
    assert found == pytest.approx(
        {"solved": 0.5, "all2": 1 / 3, "all4": 0.2, "any2": 2 / 3, "any4": 0.8}, abs=1e-6
    )
    assert result["decision"]["primary"] == "all2"
    assert omk.json("show", "--sample", "3")["scores"] == [pytest.approx(1 / 6, abs=1e-6)]
    omk("verify", exits=0)
    assert "add `trials: 4`" in omk("plan", "--set", "trials=3", exits=2).stderr
    assert "omk.yaml:" in omk("plan", "--set", "assertions.0.name=done", exits=2).stderr


def test_a_scorer_is_given_what_it_has_parameters_for(tmp_path):
    def shortness(text, expected, messages, cut=100):
        assert [each["role"] for each in messages] == ["user", "assistant"] and expected == "x"
        return {"score": np.float32(len(text) / cut), "reason": f"{len(text)} characters"}

    def is_long(*, output, sample):
        return np.bool_(len(output) > len(sample["input"]))

    metrics = {"size": {"python": shortness, "range": [0, 1], "better": "lower"}, "long": {"python": is_long}}
    rows = [{"expected": "x", "old": "x" * 75, "new": "x" * 25}] * 20
    result = run(
        tmp_path,
        rows,
        metrics=metrics,
        assertions=[{"type": "custom", "fn": is_long, "name": "wordy"}],
        decision={"primary": "size"},
    )
    assert [values(result)[name] for name in ("size", "long", "wordy")] == [0.25, 1, 1]
    assert "Ship new: it lowers size from 0.750 to 0.250" in printed(result)


def test_a_bad_score_is_the_evaluators_failure_and_is_never_clamped(tmp_path):
    def score(output):
        return json.loads(output)

    bad = ["1.5", "-0.1", "NaN", '"0.5"', "null", '{"score": 1, "why": 2}']
    rows = [{"old": "0.5", "new": each} for each in ["0.25", *bad]]
    result = run(tmp_path, rows, metrics={"score": {"python": score, "range": [0, 1]}})
    assert (result.verdict, values(result)["score"]) == (None, 0.25)
    assert result.targets["new"].unobserved == {
        "score-out-of-range": 2,
        "custom-function-failure": 1,
        "custom-result-malformed": 3,
    }
    assert "outside its `range` of 0 to 1" in printed(result)


def test_a_scorer_with_no_range_may_go_below_zero_and_miss_a_reading(tmp_path):
    rows = [{"old": str(-50 - at % 3), "new": str(-20 - at % 5) if at else "none"} for at in range(40)]
    result = run(tmp_path, rows, metrics={"profit": {"python": lambda output: float(output)}})
    least, most = result.targets["new"].metrics["profit"].bounds
    assert result.verdict == "PROGRESS" and most - least == pytest.approx((52 - 20) / 40)


def test_a_called_check_with_nothing_to_extract_fails_without_a_call(tmp_path):
    def same(output):
        return output == "4"

    reading = {"extract": r"A: (\d)"}
    suite = {
        "assertions": [{"type": "custom", "fn": same} | reading],
        "metrics": {"same": {"python": same, "range": [0, 1]} | reading},
    }
    result = run(tmp_path, [{"old": "4", "new": "So, A: 4"}], **suite)
    assert [[values(result, arm)[name] for name in ("custom", "same")] for arm in COLUMNS] == [[0, 0], [1, 1]]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "xlsx", "pandas", "numpy"])
def test_a_list_of_answers_counts_alike_in_any_file(tmp_path, kind):
    cell = {"jsonl": ["grey", "gray"], "pandas": "['grey', 'gray']", "numpy": "['grey' 'gray']"}
    table = [
        ["input", "expected", "out"],
        ["a", cell.get(kind, '["grey", "gray"]'), "gray"],
        ["b", "round", "round"],
        ["c", "[1]", "1"],
    ]
    path = tmp_path / f"rows.{kind if kind in ('jsonl', 'xlsx') else 'csv'}"
    if kind == "jsonl":
        path.write_text(
            "".join(json.dumps(dict(zip(table[0], row, strict=True))) + "\n" for row in table[1:])
        )
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(table)
    suite = {
        "dataset": str(path),
        "targets": {"new": {"column": "out"}},
        "assertions": [
            *({"type": each, "value": "{{ expected }}"} for each in ("contains", "equals")),
            {"name": "as_text", "type": "contains", "value": "{{ expected | string }}{{ '' }}"},
        ],
        "metrics": {"overlap": {"type": "token_f1", "value": "{{ expected }}"}},
    }
    found = values(omk_runtime.run(suite, folder=tmp_path))
    assert [round(3 * found[name]) for name in ("contains", "equals", "as_text", "overlap")] == [2, 2, 1, 3]


def test_the_reference_standard_takes_no_list_and_shows_metrics_beside_its_composite(tmp_path):
    suite = {
        "assertions": [{"type": "contains", "value": "{{ expected }}"}],
        "decision": {"standard": "reference"},
    }
    with pytest.raises(InputError, match="no list of answers"):
        run(tmp_path, [{"expected": ["a", "b"], "old": "a", "new": "b"}], **suite)
    rows, overlap = (
        [{"expected": "x y", "old": "x", "new": "x y"}] * 3,
        {"type": "token_f1", "value": "{{ expected }}"},
    )
    plain, beside = run(tmp_path, rows, **suite), run(tmp_path, rows, **suite, metrics={"overlap": overlap})
    assert (beside.verdict, beside.comparisons[0].estimate) == (plain.verdict, 4)
    assert beside.comparisons[0].metrics["overlap"].role == "shown"


@pytest.mark.parametrize(
    "calls",
    [
        [{"name": "find", "arguments": {"id": 7}}],
        '[{"type": "function", "id": "c", "function": {"name": "find", "arguments": "{\\"id\\": 7}"}}]',
        {"tool": "find", "input": {"id": 7}},
        "find",
    ],
    ids=str,
)
def test_expected_calls_are_read_as_people_log_them(tmp_path, calls):
    def agent(text):
        return {"output": "done", "toolCalls": [{"tool": "find", "input": {"id": 7}}]}

    assertions = [{"type": "tool_calls", "value": "{{ calls }}"}]
    result = run(tmp_path, [{"calls": calls}], targets={"new": {"python": agent}}, assertions=assertions)
    assert values(result)["correct"] == 1


def test_a_pattern_that_never_ends_fails_its_own_reading(tmp_path, monkeypatch):
    monkeypatch.setattr("omk_runtime.scoring.compiled.TIMEOUT_S", 0.05)
    metrics = {"size": {"python": lambda output: len(output), "range": [0, 9], "extract": "^((a|a)+)$"}}
    result = run(tmp_path, [{"old": "aa", "new": "a" * 50 + "!"}], metrics=metrics, budget={"calls": 9})
    assert (values(result, "old")["size"], result.targets["new"].unobserved) == (2, {"regex-timeout": 1})


@pytest.mark.parametrize(("other", "noted"), [("1,200", True), ("Lima", False)])
def test_a_search_for_numbers_points_to_number(omk, other, noted):
    suite = {"targets": COLUMNS, "assertions": [{"type": "contains", "value": "{{ expected }}"}]}
    omk.write(suite, [{"input": each, "expected": each, "old": "", "new": ""} for each in ("7", other)])
    said = omk("plan", exits=0)
    assert ("use `type: number`" in said.stdout + said.stderr) is noted
