import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omk_runtime.errors import InputError
from omk_runtime.suite import load
from omk_runtime.suite.importers.promptfoo import import_promptfoo

PROJECTS = Path(__file__).parents[2] / "fixtures/promptfoo"
BASE = {
    "prompts": ["Q: {{ q }}"],
    "providers": ["openai:gpt-4o-mini"],
    "tests": [{"vars": {"q": "One?"}, "assert": [{"type": "contains", "value": "1"}]}],
}


@pytest.fixture
def imported(tmp_path):
    """Import a config that has these keys. Gives the loaded suite, and the findings as one text."""
    suites = []

    def run(**keys):
        (tmp_path / "promptfooconfig.yaml").write_text(json.dumps(BASE | keys))
        result = import_promptfoo(tmp_path / "promptfooconfig.yaml", tmp_path / f"out{len(suites)}")
        suites.append(load(result.files[0]))
        return suites[-1], "\n".join(result.findings)

    yield run
    for suite in suites:
        suite.close()


def sent(suite, target=None):
    tasks = (sample.task_for(target) for sample in suite.samples.values())
    return [[(message.role, message.content) for message in task.messages] for task in tasks]


@pytest.mark.parametrize("project", ["assertions", "files"])
def test_the_suite_passes_the_rows_that_promptfoo_passed(omk, project):
    omk("import", "promptfoo", PROJECTS / project / "promptfooconfig.yaml", "-o", ".", exits=0)
    passes = {target: {} for target in omk.json("run", "--fail-on", "never", exits=0)["targets"]}
    for row in map(json.loads, omk("export", "--format", "jsonl").stdout.split("\n")[:-1]):
        results = {reading["result"] for reading in row["readings"]}
        assert results and results <= {"pass", "fail"}
        passes[row["target"]][int(row["sample"])] = "0" if "fail" in results else "1"
    found = ["".join(own[number] for number in sorted(own)) for own in passes.values()]
    assert found == json.loads((PROJECTS / project / "passes.json").read_text())


def test_running_a_config_points_to_the_import(omk):
    (omk.folder / "promptfooconfig.yaml").write_text(json.dumps(BASE))
    error = omk("run", "promptfooconfig.yaml", exits=2).stderr
    assert "`omk import promptfoo promptfooconfig.yaml -o evals`" in error
    assert "Everything was carried over" in omk("import", "promptfoo", "-o", "evals", exits=0).stdout
    assert "already exists" in omk("import", "promptfoo", "-o", "evals", exits=2).stderr


def test_each_prompt_on_each_provider_is_a_target(imported):
    providers = [
        "openai:chat:gpt-4o-mini",
        {
            "id": "anthropic:messages:claude-x",
            "label": "claude",
            "config": {"temperature": 1},
            "prompts": ["b"],
        },
        {"ollama:chat:llama3:8b": {"label": "local", "prompts": ["a"], "config": {"num_predict": 9}}},
        {"id": "openai:responses:gpt-5", "prompts": ["a"]},
    ]
    prompts = [{"label": "a", "raw": "A: {{q}}"}, {"label": "b", "raw": "B: {{q}}"}]
    suite, findings = imported(providers=providers, prompts=prompts)
    models = {name: target.model for name, target in suite.plan.targets.items()}
    assert {name: (model.name, model.protocol, model.params) for name, model in models.items()} == {
        "gpt-4o-mini a": ("gpt-4o-mini", "openai", {"temperature": 0, "max_completion_tokens": 1024}),
        "gpt-4o-mini b": ("gpt-4o-mini", "openai", {"temperature": 0, "max_completion_tokens": 1024}),
        "claude b": ("claude-x", "anthropic", {"temperature": 1, "max_tokens": 1024}),
        "local a": ("llama3:8b", "openai", {"max_tokens": 9}),
        "gpt-5 a": ("gpt-5", "openai-responses", models["gpt-5 a"].params),
    }
    assert "temperature" not in models["gpt-5 a"].params
    assert sent(suite, "claude b") == [[("user", "B: One?")]]
    assert sent(suite) == [[("user", "One?")]]  # what a judge sees
    assert not findings


def test_a_chat_prompt_stays_a_template(imported, tmp_path):
    chat = (
        "- role: system\n  content: 'You are {{ Name }}.'\n- role: user\n  content: '{{ id }} {{ rubric }}'"
    )
    (tmp_path / "chat.yaml").write_text(chat)
    tests = [{"vars": {"Name": 'K "9"', "id": 7, "rubric": "x\ny"}, "assert": [{"type": "is-json"}]}]
    suite, findings = imported(prompts=["file://chat.yaml"], tests=tests)
    assert sent(suite) == [[("system", 'You are K "9".'), ("user", "7 x\ny")]]
    assert suite.config.prompt[1]["content"] == "{{ id_var }} {{ rubric_var }}"
    assert not findings


def test_a_prompt_that_builds_its_messages_is_written_out(imported):
    chats = [
        [{"role": "user", "content": "a"}],
        [{"role": "system", "content": "s"}, {"role": "user", "content": "b"}],
    ]
    suite, findings = imported(
        prompts=["{{ chat | dump }}"], tests=[{"vars": {"chat": one}} for one in chats]
    )
    assert sent(suite) == [[("user", "a")], [("system", "s"), ("user", "b")]]
    assert "in the column `input`" in findings


def test_what_all_tests_share_goes_into_the_suite(imported):
    default = {
        "assert": [{"type": "is-json"}, {"type": "llm-rubric", "value": "Is kind."}],
        "options": {"provider": "anthropic:claude-x"},
    }
    suite, _ = imported(defaultTest=default, tests=[*BASE["tests"], {"vars": {"q": "Two?"}}])
    assert suite.config.assertions == ({"name": "is-json", "type": "json_valid"},)
    assert suite.config.rubric == {"llm-rubric": "Is kind."}
    assert list(suite.plan.judging.judges) == ["anthropic/claude-x"]


def test_a_judge_is_named_where_the_config_has_none(imported):
    suite, findings = imported(
        defaultTest={"assert": [{"type": "similar", "value": "One", "threshold": 0.5}]}
    )
    assert suite.config.judges == ("openai/gpt-4o-mini",) and "`judges` is openai/gpt-4o-mini" in findings
    assert suite.samples["1"].assertions[0].threshold == 3


def test_no_code_runs_no_key_is_copied_and_each_loss_is_named(imported, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "planted-secret")
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    server = {"apiKey": "planted-secret", "apiBaseUrl": "http://me:planted-secret@127.0.0.1:1/v1"}
    asserts = [
        {"type": "python", "value": "file://code.py"},
        {"type": "equals", "value": "1", "transform": "output.trim()"},
        {"type": "equals", "value": "{{ env.PRIVATE }}"},
        {"type": "regex", "value": "("},
        {"type": "cost", "threshold": 1},
        {"type": "is-json"},
    ]
    suite, findings = imported(
        prompts=["{{ q }}{{ env.PRIVATE }}", "file://code.py:prompt"],
        providers=[
            {"id": "openai:m", "config": server},
            "file://code.py",
            "https://a.example/?key=planted-secret",
        ],
        tests=[
            {"vars": {"q": "One?"}, "assert": asserts, "threshold": 0.5},
            {"vars": {"q": "file://code.py"}},
            {"vars": {"q": "file://cat.png"}},
            "file://code.py:tests",
        ],
        env={"OPENAI_API_KEY": "planted-secret"},
        extensions=["file://code.py:hook"],
    )
    named = [
        "`env`",
        "`extensions`",
        "config.apiKey",
        "provider `file://code.py`",
        "provider `https`",
        "prompt 2",
    ]
    named += [
        "`python`",
        "`transform`",
        "environment",
        "`regex`",
        "`cost`",
        "`threshold`",
        "a .png file",
        "(test 2)",
    ]
    assert [one for one in named if one not in findings] == []
    assert list(suite.samples) == ["1"] and not (tmp_path / "ran").exists()
    written = "".join(path.read_text() for path in (tmp_path / "out0").iterdir())
    assert "planted-secret" not in written + findings
    assert all(line in written for line in findings.split("\n"))


def test_a_suite_that_needs_an_edit_says_so(omk):
    (omk.folder / "promptfooconfig.yaml").write_text(json.dumps(BASE | {"providers": ["exec:./ask"]}))
    printed = omk("import", "promptfoo", "-o", "evals", exits=0).stdout
    assert "`command` target" in printed and "needs an edit before it runs" in printed


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"tests": "file://gone.csv"}, "cannot read"),
        ({"tests": [{"assert": [{"$ref": "#/nowhere"}]}]}, "correct its `$ref`"),
        ({"tests": [{"$ref": "#/tests"}]}, "in a circle"),
        ({"tests": [{"vars": {name: list("abcdefghij") for name in "uvwxyz"}}]}, "limit of 200,000"),
        ({"tests": [{"threshold": "high"}]}, "no number"),
    ],
)
def test_a_broken_config_is_refused_and_nothing_is_written(imported, tmp_path, keys, cause):
    with pytest.raises(InputError) as caught:
        imported(**keys)
    assert cause in str(caught.value) and not (tmp_path / "out0").exists()


WORDS = [
    "echo",
    "openai:m",
    "{{ q }}",
    "{% if",
    "",
    "contains",
    "assert-set",
    "word-count",
    "bleu",
    "is-json",
]
KEYS = [
    "id",
    "raw",
    "label",
    "config",
    "vars",
    "q",
    "assert",
    "type",
    "value",
    "threshold",
    "options",
    "tests",
]
VALUES = st.recursive(
    st.sampled_from([*WORDS, None, True, 0, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)
ASSERTIONS = st.fixed_dictionaries({"type": st.sampled_from(WORDS), "value": VALUES, "assert": VALUES})


@settings(max_examples=100)
@given(
    st.dictionaries(st.sampled_from([*BASE, "scenarios", "evaluateOptions"]), VALUES, max_size=1),
    st.lists(ASSERTIONS, max_size=2),
)
def test_any_config_gives_a_suite_or_an_error(tmp_path_factory, keys, asserts):
    config = tmp_path_factory.mktemp("project") / "promptfooconfig.yaml"
    config.write_text(json.dumps(BASE | keys | {"defaultTest": {"assert": asserts}}))
    try:
        assert import_promptfoo(config, config.parent / "out").files[0].exists()
    except InputError as error:
        assert error.fix
