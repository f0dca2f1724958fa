import csv
import json
import random
from pathlib import Path

import msgspec
import openpyxl
import pytest

from omk_runtime.errors import InputError
from omk_runtime.plan.samples import Sample
from omk_runtime.suite import load, samples_digest
from omk_stats.records import fingerprint

JUDGED = "judges: [ollama/j]\n"
AGENT = "{command: [cat]}"
ROWS = [
    {
        "id": n,
        "input": [{"role": "user", "content": f"Hi {n}"}] if n % 3 == 0 else f"What is {n}?",
        "expected": 42 * n,
        "assertions": [{"type": "regex", "pattern": "x", "flags": "i", "weight": 1}] * (n % 3) or None,
        "rubric": {"right": {"criterion": "Is right", "weight": 1}} if n % 2 else "Is kind",
        "topic": "sums" if n % 4 else None,
        "old": "" if n == 5 else f"{n}.5",
    }
    for n in range(1, 21)
]


def save(name, rows):
    cells = [
        [json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in row.values()] for row in rows
    ]
    if name.endswith(".csv"):
        with Path(name).open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([[name.title() for name in rows[0]], *cells])
    elif name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [list(rows[0]), *cells]:
            book.active.append(row)
        book.save(name)
    else:
        Path(name).write_text(json.dumps(rows))


def test_the_digest_is_the_same_in_every_format_and_order(suite):
    text = JUDGED + "targets: {a: {column: old}, b: {model: ollama/m}}\n"
    text += "assertions: [{type: equals, value: '{{ expected }}'}]\n"
    digests = {suite(text, ROWS).plan.digest()}
    for seed, name in enumerate(["a.csv", "b.xlsx", "c.json", "d.yaml"]):
        save(name, random.Random(seed).sample(ROWS, len(ROWS)))
        digests.add(suite(f"{text}dataset: {name}").plan.digest())
    assert len(digests) == 1


def test_the_digest_follows_what_decides_a_result_and_nothing_else(suite):
    def digest(*sets):
        return suite("budget: {tokens: 9}", overrides=sets).plan.digest()

    neutral = [
        "run.concurrency=2",
        "budget.tokens=5",
        "budget.calls=1",
        "prices.ollama/m={input: 1, output: 1}",
    ]
    assert digest(*neutral, "assertions.0.weight=1") == digest()
    deciding = ["trials=2", "seed=1", "prompt=Q {{ input }}", "assertions.0.value=8", "decision.alpha=0.1"]
    assert len({digest(), *map(digest, deciding)}) == 6


def test_stored_samples_give_the_plans_digest(suite):
    odd = {"id": "\U0001f600", "input": "\ud800\0\x1b", "expected": {"n": 10**30, "x": 1e308}, "old": ""}
    loaded = suite(JUDGED, [*ROWS, odd])
    stored = [
        msgspec.json.decode(loaded.samples.encoded(entry.id), type=Sample)
        for entry in loaded.plan.design.samples
    ]
    assert samples_digest(map(fingerprint, stored)) == loaded.plan.samples
    assert [sample.id for sample in stored][:3] == ["1", "10", "11"]
    assert stored[-1].task.input == "\ufffd\0\x1b"
    assert loaded.plan.digest().startswith("sha256:")


def test_clusters_join_by_label_and_by_content(suite):
    rows = [
        {"input": "x", "cluster": "p"},
        {"input": "y", "cluster": "q"},
        {"input": "z", "cluster": "q"},
        {"input": "x", "context": "differs"},
        {"input": "z", "cluster": "p"},
        {"input": "w", "tone": "a"},
        {"input": "w", "tone": "b"},
    ]
    assert [entry.cluster for entry in suite(rows=rows).plan.design.samples] == list("1114166")
    own = "targets: {a: {model: ollama/m, prompt: '{{ tone }} {{ input }}'}}"
    assert [entry.cluster for entry in suite(own, rows).plan.design.samples] == list("1114167")


def test_columns_can_be_mapped(suite):
    plain = suite(rows=[{"input": "a", "expected": "b", "topic": "c"}])
    mapped = suite(
        "columns: {input: The Question, expected: answer}",
        [{"the question": "a", "Answer": "b", "topic": "c"}],
    )
    assert mapped.samples["1"] == plain.samples["1"]
    assert mapped.samples["1"].columns == {"topic": "c"}


def test_a_prompt_can_stand_in_for_the_input(suite):
    assert suite("prompt: '{{ a }}+{{ b }}'", [{"a": 1, "b": 2}]).samples["1"].task.input == "1+2"


def asserting(kind, **fields):
    return {"assertions": [{"type": kind, **fields}]}


MIXED = asserting("assert-set", children=[{"type": "json_valid"}, {"type": "max_length", "value": 1}])
MOCKS = {"mocks": [{"tool": "Read", "return": "x"}]}


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        ("", {"id": "1"}, "the id `1` is used here and at rows.jsonl:1"),
        ("", {"input": " "}, "this row has no `input`"),
        ("", {"input": "[{'role': 'user', 'content': 'a'}]"}, "input: this is not JSON"),
        ("", {"input": [{"role": "customer", "content": "a"}]}, "input[0].role"),
        ("", {"assertions": "contains Paris"}, "assertions: this is not a list"),
        ("", asserting("contains", valeu="x"), "assertions[0].valeu: unknown key"),
        ("assertions: []", {}, "nothing scores this sample"),
        ("assertions: []\ndecision: {standard: reference}", MIXED, "is in no layer"),
        ("", {"rubric": "Good"}, "a rubric needs a judge"),
        ("", asserting("answer_relevancy"), "`answer_relevancy` needs a judge"),
        (JUDGED, {"rubric": {"a": {"criterion": "x", "weight": 0.5}}}, "the weights sum to 0.5"),
        ("targets: {a: {column: old}}", {}, "this row has no `old`"),
        ("targets: {a: {column: old}}", {"old": "", **asserting("turns_max", value=1)}, "`a` gives no trace"),
        ("targets: {a: {column: old}}", {"old": "", **asserting("latency_max", value=1)}, "has no latency"),
        ("", asserting("cost_max", value=1), "`v1` reports no cost"),
        ("", MOCKS | asserting("mock_hit", value="Read:2"), "no mock `Read:2`"),
        (f"targets: {{a: {AGENT}}}", MOCKS, "runs its own tools"),
        (f"targets: {{a: {AGENT}}}", {"allowed_tools": []}, "runs its own tools"),
        (f"targets: {{a: {AGENT}}}", {"cwd": "gone"}, "there is no folder"),
        (f"targets: {{a: {AGENT}, b: {{model: ollama/m}}}}", {"cwd": "."}, "`b` cannot work in a folder"),
    ],
)
def test_a_row_that_cannot_be_measured_is_refused(refusal, text, row, cause):
    first = {"id": 1, "input": "a", "old": "x", **asserting("json_valid")}
    message = refusal(text, [first, {"input": "b"} | row])
    assert message.startswith("rows.jsonl:2: ")
    assert cause in message


def test_a_cwd_is_beside_the_dataset_and_is_dropped_if_no_arm_can_use_it(suite, tmp_path):
    (tmp_path / "data/repo").mkdir(parents=True)
    save("data/a.json", [{"input": "a", "cwd": "repo"}])
    assert (
        suite(f"dataset: data/a.json\ntargets: {{a: {AGENT}}}").samples["1"].task.workspace.path
        == "data/repo"
    )
    without = suite("dataset: data/a.json")
    assert without.samples["1"].task.workspace is None
    assert "`cwd`" in without.notes[0]


def test_mock_hit_may_name_a_targets_mock(suite):
    text = "targets: {a: {model: ollama/m, mocks: [{tool: Read, return: y}]}}"
    loaded = suite(text, [{"input": "a"} | MOCKS | asserting("mock_hit", value="Read:2")])
    assert loaded.samples["1"].assertions[1].value == "Read:2"


def test_a_rows_rubric_replaces_the_suites(suite):
    text = JUDGED + "rubric: {a: {criterion: 'Says {{ input }}', weight: 0.5}, b: Kind, c: Short}"
    shared, own = suite(text, [{"input": "x"}, {"input": "y", "rubric": "Own"}]).samples.values()
    assert {name: (one.criterion, one.weight) for name, one in (shared.rubric | own.rubric).items()} == {
        "a": ("Says x", 0.5),
        "b": ("Kind", 0.25),
        "c": ("Short", 0.25),
        "quality": ("Own", 1),
    }
    assert list(own.rubric) == ["quality"]


def test_only_judges_that_are_asked_are_sealed(suite):
    judges = "judges: [ollama/j, {model: ollama/j, params: {temperature: 1}}]\n"
    assert suite(judges + "rubric: Good").plan.design.judges == ("ollama/j", "ollama/j#2")
    assert suite(judges + "assertions: [{type: answer_relevancy}]").plan.design.judges == ("ollama/j",)
    assert [model.name for model in suite(judges).models] == ["m"]


def test_a_custom_assertion_is_sealed_by_its_content(suite):
    digests = set()
    for result in True, False:
        Path("check.py").write_text(f"def ok(output, sample, assertion):\n    return {result}\n")
        loaded = suite("assertions: [{type: custom, fn: 'check.py:ok'}]")
        assert [code.ref for code in loaded.functions] == ["check.py:ok"]
        digests.add(loaded.plan.digest())
    assert len(digests) == 2


def test_a_suite_built_in_python(suite):
    rows = ({"input": n, "gap": float("nan")} for n in (1, 2))
    config = {"dataset": rows, "targets": {"v1": {"model": "ollama/m"}}, **asserting("max_length", value=9)}
    built = load(config)
    assert built.plan == suite(rows=[{"input": "1"}, {"input": "2"}]).plan
    built.close()
    with pytest.raises(InputError, match=r"^dataset\[1\]: a `object` is not data"):
        load(config | {"dataset": [{"input": "a"}, {"input": object()}]})


def test_a_suite_built_in_python_takes_functions():
    config = {"dataset": [{"input": "a"}], "targets": {"f": {"python": lambda text: text}}}
    checks = [{"type": "custom", "fn": lambda *_: True}, {"type": "custom", "fn": lambda *_: False}]
    built = load(config | {"assertions": checks})
    assert len(built.functions) == 2
    built.close()
