import json
from pathlib import Path

import jsonschema_rs
import pytest

from omk_runtime.core.settings import Limits
from omk_runtime.errors import InputError
from omk_runtime.suite import json_schema, load

TARGET = "targets:\n  v1:\n    model: ollama/m\n"


@pytest.mark.parametrize(
    ("text", "start", "also"),
    [
        ("run:\n  concurency: 4", "omk.yaml:2: run.concurency: unknown key", "`concurrency`"),
        ("trials: 1\ntrials: 2", "omk.yaml:2: the key `trials`", "lines 1 and 2"),
        ("trials: many", "omk.yaml:1: trials: found `many`", "a whole number"),
        ("trials: 0", "omk.yaml:1: trials: `0` is not allowed", ">= 1"),
        ("decision:\n  standard: guraded", "omk.yaml:2: decision.standard", "`guarded`"),
        ("\ndataset: gone.csv", "omk.yaml:2: dataset: cannot read gone.csv", "No such file"),
        ("dataset: []", "omk.yaml:1: dataset: the dataset has no rows", ""),
        ("targets: {}", "omk.yaml:1: targets", "empty"),
        (TARGET + "    system_file: gone.md", "omk.yaml:4: targets.v1.system_file", "gone.md"),
        (TARGET + "    params:\n      max_tokens: -1", "omk.yaml:5: targets.v1.params.max_tokens", ""),
        (TARGET + "    params: {seed: 99999999999999999999}", "omk.yaml:2: targets.v1", "2^53"),
        ("judges:\n- ollama/j\n- olama/j", "omk.yaml:3: judges[1]", "`ollama`"),
        ("assertions:\n- type: contians", "omk.yaml:2: assertions[0].type", "`contains`"),
        ("assertions:\n- type: contains", "omk.yaml:2: assertions[0]: `value` is missing", ""),
        ("assertions:\n- type: regex\n  pattern: '('", "omk.yaml:3: assertions[0].pattern", ""),
        ("prompt: {{ input }}", "omk.yaml:1", "in quotes"),
        ("columns: {input: questoin}", "omk.yaml:1: columns.input", "The columns are: id, input, expected"),
        ("budget: {usd: 1}", "omk.yaml:3: targets.v1.model", "has no price"),
        ("budget: {usd: 1}\ntargets: {a: {command: [cat]}}", "omk.yaml:2: targets.a", "max_usd"),
    ],
)
def test_an_error_has_its_line_cause_and_fix(refusal, text, start, also):
    message = refusal(text)
    assert message.startswith(start)
    assert also in message


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("description: Mine", "x-description"),
        ("prompts: [a, b]", "each of `targets`"),
        ("tests: rows.jsonl", "write `dataset`"),
        ("repeat: 3", "write `trials`"),
        ("concurrency: 4", "put it under `run`"),
        ("alpha: 0.01", "put it under `decision`"),
        ("targets: [ollama/a, ollama/b]", "as in {NAME: {model: ...}}"),
        ("targets: {a: ollama/a}", "as in {model: ...}"),
        ("targets: {a: {command: python agent.py}}", "as in [a, b]"),
        ("targets: {a: {model: 'openai:chat:gpt-4o'}}", "`openai/gpt-4o`"),
        (TARGET + "    temperature: 0", "under `params`"),
        ("assertions: [{type: llm-rubric, value: Kind}]", "as `rubric`"),
        ("assertions: [{type: regex, value: a}]", "write `pattern`"),
        ("assertions: [{type: not-contains, value: a}]", "`not_contains`"),
        ("assertions: [{type: not-regex, value: a}]", "add `not: true`"),
    ],
)
def test_a_habit_from_another_tool_gets_its_own_fix(refusal, text, fix):
    assert fix in refusal(text).partition("fix: ")[2]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("prompt: file://prompt.txt", "omk.yaml:1: prompt"),
        ("rubric: rubrics/kind.md\njudges: [ollama/j]", "omk.yaml:1: rubric"),
        (TARGET + "    system: prompts/v1.md", "omk.yaml:4: targets.v1.system"),
        (TARGET + "    prompt: v1.j2", "omk.yaml:4: targets.v1.prompt"),
    ],
)
def test_a_path_is_not_sent_in_place_of_its_text(refusal, text, start):
    message = refusal(text)
    assert message.startswith(start) and "not read as a file" in message


def test_a_prompt_may_speak_of_a_file(suite):
    assert suite(TARGET + "    system: Follow AGENTS.md").plan.targets["v1"].system == "Follow AGENTS.md"


def test_an_error_about_a_built_in_provider_is_placed_where_it_is_used(suite):
    loaded = suite(
        TARGET
        + "rubric: Kind.\njudges:\n- ollama/j\n- vllm/j\nproviders: {llamacpp: {cap_param: max_tokens}}"
    )
    places = [
        loaded.locate(InputError("no key", key=("providers", name, "api_key_env"))).place
        for name in ("ollama", "vllm", "llamacpp")
    ]
    assert places == [
        "omk.yaml:3: targets.v1.model",
        "omk.yaml:7: judges[1]",
        "omk.yaml:8: providers.llamacpp.api_key_env",
    ]


def test_a_missing_suite_points_to_init():
    with pytest.raises(InputError, match="omk init"):
        load(Path("omk.yaml"))


@pytest.mark.parametrize("text", ["NO", "0123", "1.10", "12:30", "2031-02-03", "true", "1e3", "None"])
def test_text_keeps_its_spelling(suite, text):
    loaded = suite(f"assertions:\n- type: equals\n  value: {text}\n{TARGET}    system: {text}")
    assert loaded.samples["a"].assertions[0].value == loaded.plan.targets["v1"].system == text


def test_parameters_are_json_data(suite):
    params = (
        suite(TARGET + "    params: {temperature: 0.70, stop: [NO, '1'], logprobs: true}").models[0].params
    )
    assert params == {"temperature": 0.7, "stop": ["NO", "1"], "logprobs": True}


def test_overrides_reach_any_key(suite):
    text = "x-base: &base {model: ollama/m}\ntargets: {v1.5: *base, v2: *base}"
    sets = [
        "decision.alpha=0.01",
        "targets.v1.5.system=Say: a=b",
        "assertions.0.value=3",
        "judges=[ollama/j]",
    ]
    loaded = suite(
        text, overrides=[*sets, 'prices."ollama/m-1.5"={input: 1, output: 2}', "prompt={{ input }}!"]
    )
    assert loaded.config.decision.alpha == 0.01
    assert [target.system for target in loaded.plan.targets.values()] == ["Say: a=b", None]
    assert loaded.samples["a"].assertions[0].value == 3
    assert loaded.samples["a"].task.messages[0].content == "One?!"
    assert (loaded.config.judges, loaded.config.prices["ollama/m-1.5"].output) == (("ollama/j",), 2)


@pytest.mark.parametrize(
    "text", ["decision.alpah=0.1", "trials=x", "budget.usd=", "trials", "assertions.4.value=1", "dataset.x=1"]
)
def test_a_bad_override_is_blamed_on_the_flag(refusal, text):
    assert refusal(overrides=[text]).startswith(f"--set {text.partition('=')[0]}")


def test_null_restores_a_default(suite):
    assert suite("budget: {calls: 5, usd: 1}", overrides=["budget.usd=null"]).config.budget == Limits(calls=5)


def test_an_error_from_elsewhere_is_located(suite):
    error = suite(TARGET).locate(InputError("no key", key=("targets", "v1", "model")))
    assert str(error) == "omk.yaml:3: targets.v1.model: no key"


def test_the_json_schema_agrees_with_the_loader():
    validator = jsonschema_rs.validator_for(json_schema())
    good = {
        "dataset": [{"input": "a", "limit": 3}],
        "targets": {"v1": {"model": "ollama/m"}},
        "assertions": [{"type": "max_length", "value": "{{ limit }}"}, {"type": "equals", "value": 42}],
    }
    assert validator.is_valid(good)
    load(good).close()
    for change in {"trails": 2}, {"trials": 0}, {"assertions": [{"type": "max_length", "value": "x"}]}:
        assert not validator.is_valid(good | change)
        with pytest.raises(InputError):
            load(good | change)


def test_the_json_schema_takes_names_and_the_keys_of_a_decision(omk):
    validator = jsonschema_rs.validator_for(json.loads(omk("schema", exits=0).stdout))
    guardrails = {
        "tokens": {"margin": "10%"},
        "latency_p95": {"at_most": "2s"},
        "polite": {"max_failures": 0},
        "clear": {"margin": 0.2, "at_least": 4},
    }
    decision = {"primary": "right", "guardrails": guardrails, "slices": ["topic"], "ignore": ["json_valid"]}
    good = {
        "dataset": [{"input": "a", "topic": "t"}],
        "targets": {"v1": {"model": "ollama/m"}, "v2": {"model": "ollama/n"}},
        "assertions": [
            {"name": "right", "type": "contains", "value": "a"},
            {"name": "polite", "type": "assert-set", "children": [{"type": "not_contains", "value": "b"}]},
            {"type": "json_valid"},
        ],
        "rubric": {"clear": "Is clear."},
        "judges": ["ollama/j"],
    }
    for more in (
        {"non_inferiority": "2%", "missing": "complete"},
        {"least_gain": "1%", "stopping": "sequential", "futility": False},
        {"power": {"effect": "5%", "sd": "40%"}},
    ):
        written = good | {"decision": decision | more}
        assert validator.is_valid(written)
        load(written).close()
    for bad in (
        {"guardrails": {"polite": {"max_failure": 0}}},
        {"guardrails": {"polite": {"max_failures": -1}}},
        {"guardrails": ["polite"]},
        {"futility": "sometimes"},
    ):
        written = good | {"decision": decision | bad}
        assert not validator.is_valid(written)
        with pytest.raises(InputError):
            load(written)
