import pytest

from omk_runtime.plan.models import Message

CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Yes?"},
    {"role": "user", "content": "Go"},
]


def prompt(suite, template, **columns):
    return (
        suite(f"prompt: |-\n  {template}", [{"input": "Q", **columns}]).samples["1"].task.messages[0].content
    )


def test_the_default_prompt_is_the_input_and_its_context(suite):
    samples = suite(rows=[{"input": "Q", "context": "C"}, {"input": "Q"}]).samples
    assert [one.task.messages for one in samples.values()] == [
        (Message("user", "Q\n\n```\nC\n```"),),
        (Message("user", "Q"),),
    ]


def test_dataset_values_are_never_templates(suite):
    row = {"input": "{{ expected }}", "expected": "{{ 1 + 1 }}", "rubric": "{{ input }}"}
    row["assertions"] = [{"type": "contains", "value": "{{ expected }}"}]
    text = (
        "prompt: 'Q: {{ input }}'\njudges: [ollama/j]\nassertions: [{type: equals, value: '{{ expected }}'}]"
    )
    sample = suite(text, [row]).samples["1"]
    assert sample.task.messages[0].content == "Q: {{ expected }}"
    assert [one.value for one in sample.assertions] == ["{{ 1 + 1 }}", "{{ expected }}"]
    assert sample.rubric["quality"].criterion == "{{ input }}"


@pytest.mark.parametrize(
    ("template", "native", "cell", "result"),
    [
        ("{% for one in x %}<{{ one }}>{% endfor %}", ["a", 2], '["a", 2]', "<a><2>"),
        ("{{ x.city }} {{ x }}", {"city": "Köln"}, '{"city": "Köln"}', 'Köln {"city": "Köln"}'),
        ("{{ 'on' if x else 'off' }}", False, "FALSE", "off"),
        ("{{ x == 3 }} {{ x | int + 1 }} {{ X }}", 3, "3", "True 4 3"),
        ("{{ x | tojson }} ${#y}", "<a>", "<a>", '"<a>" ${#y}'),
    ],
)
def test_a_template_sees_json_and_cells_alike(suite, template, native, cell, result):
    assert prompt(suite, template, x=native) == prompt(suite, template, x=cell) == result


def test_a_variable_that_no_column_has_is_refused(refusal):
    message = refusal("\nprompt: '{{ inptu }}'")
    assert message.startswith("omk.yaml:2: prompt: the dataset has no column `inptu`")
    assert "did you mean `input`? The columns are: id, input, expected" in message


def test_a_column_that_a_row_lacks_is_empty_and_noted(suite):
    loaded = suite("prompt: '{{ input }}{{ hint }}'", [{"input": "a"}, {"input": "b", "hint": "!"}])
    assert [one.task.messages[0].content for one in loaded.samples.values()] == ["a", "b!"]
    assert "`hint`, which is empty in some rows, first at rows.jsonl:1" in loaded.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "prompt: '{{ Expected }}'",
        "prompt: '{% if rubric %}x{% endif %}'",
        "targets: {a: {model: ollama/m, prompt: [{role: user, content: '{{ assertions }}'}]}}",
        "targets: {a: {url: 'http://127.0.0.1:1', body: {q: ['{{ expected }}']}}}",
        "columns: {expected: answer}\nprompt: '{{ answer }}'",
        "columns: {expected: answer, context: answer}",
    ],
)
def test_no_target_sees_what_grades_it(refusal, text):
    assert "grade" in refusal(text, [{"input": "a", "answer": "b"}])


@pytest.mark.parametrize(
    "template",
    [
        "{{ input.__class__ }}",
        "{{ input.nope }}",
        "{% include 'omk.yaml' %}{{ input }}",
        "{{ input",
        "{input}",
    ],
)
def test_a_template_that_cannot_work_is_refused(refusal, template):
    assert refusal(f"prompt: |\n  {template}").startswith("omk.yaml:1: prompt: ")


def test_a_system_prompt_is_sent_as_written(suite, refusal, tmp_path):
    (tmp_path / "s.md").write_text("Use {{ input }}")
    assert "use `prompt`" in refusal("targets: {a: {model: ollama/m, system_file: s.md}}")
    loaded = suite("targets: {a: {model: ollama/m, skill: s.md}, b: {model: ollama/m, system: '{{ vue }}'}}")
    assert [target.system for target in loaded.plan.targets.values()] == ["Use {{ input }}", "{{ vue }}"]


def test_a_target_may_have_its_own_prompt(suite):
    own = "[{role: system, content: 'Be {{ tone }}'}, {role: user, content: '{{ input }}'}]"
    text = f"targets: {{a: {{model: ollama/m}}, b: {{model: ollama/m, prompt: {own}}}}}"
    sample = suite(text, [{"input": CHAT, "tone": "brief"}]).samples["1"]
    chat = tuple(Message(**message) for message in CHAT)
    assert sample.task_for("a").messages == chat
    assert sample.task_for("b").messages == (Message("system", "Be brief"), *chat)


def test_a_body_is_filled_in_as_data(suite):
    body = "{q: '{{ input }}', text: 'Q: {{ input }}', k: '{{ k | int }}', tags: '{{ tags }}', n: 2}"
    row = {"input": '", "admin": true', "k": "5", "tags": ["a", 1]}
    sample = suite(f"targets: {{a: {{url: 'http://127.0.0.1:1', body: {body}}}}}", [row]).samples["1"]
    assert sample.tasks["a"].body == {
        "q": row["input"],
        "text": "Q: " + row["input"],
        "k": 5,
        "tags": ["a", 1],
        "n": 2,
    }


@pytest.mark.parametrize(
    ("assertion", "column", "field", "value"),
    [
        ("type: max_length, value: '{{ x }}'", "12", "value", 12),
        ("type: contains_any, values: '{{ x }}'", '["a", 1.10]', "values", ("a", "1.10")),
        ("type: equals, value: '{{ x }}'", "[1,2]", "value", ("1", "2")),
        ("type: equals, value: '{{ x | string }}'", "[1,2]", "value", "[1,2]"),
        ("type: regex, pattern: '^{{ x }}$'", "1.5+", "pattern", r"^1\.5\+$"),
        ("type: regex, pattern: '^({{ x | safe }})'", "a|b", "pattern", "^(a|b)"),
        ("type: regex, pattern: '{{ x }}'", "a|b", "pattern", "a|b"),
        ("type: exact_match, value: '{{ x }}'", '{"n": 1}', "value", {"n": 1}),
        ("type: exact_match, value: '{{ x }}'", 42, "value", 42),
        ("type: exact_match, value: '{{ x | string }}'", 42, "value", "42"),
    ],
)
def test_a_column_fills_any_field_of_an_assertion(suite, assertion, column, field, value):
    [sealed] = suite(f"assertions: [{{{assertion}}}]", [{"input": "a", "x": column}]).samples["1"].assertions
    assert getattr(sealed, field) == value


def test_a_value_that_does_not_fit_names_the_suite_and_the_row(refusal):
    rows = [{"input": "a", "x": "1"}, {"input": "b", "x": "1,5"}]
    message = refusal("assertions:\n- type: max_length\n  value: '{{ x }}'", rows)
    assert message.startswith("omk.yaml:3: assertions[0].value: found `1,5`, for the row at rows.jsonl:2")


def test_a_template_may_come_from_a_file(suite, refusal, tmp_path):
    (tmp_path / "p.md").write_bytes(b"\xef\xbb\xbfSay:\r\n{{ input }}\r\n")
    inline = suite('prompt: "Say:\\n{{ input }}"').plan.digest()
    assert suite("prompt_file: p.md").plan.digest() == inline
    own = suite("targets: {a: {model: ollama/m, prompt_file: p.md}}", [{"input": "Q"}]).samples["1"]
    assert own.task_for("a").messages[0].content.startswith("Say:\n")
    assert "omk.yaml:1: prompt_file: cannot read" in refusal("prompt_file: gone.md")
    assert "keep one" in refusal("prompt_file: p.md\nprompt: '{{ input }}'")
    (tmp_path / "p.md").write_text("{{ expected }}")
    assert "p.md: prompt" in refusal("prompt_file: p.md")


@pytest.mark.parametrize(
    ("template", "x", "result"),
    [
        ("{{ x.items }} {{ x['keys'] }}", {"items": ["hinge"], "keys": 2}, '["hinge"] 2'),
        ("{% for k, v in x.items() %}{{ k }}={{ v }}{% endfor %}", {"items": 1}, "items=1"),
        ("{{ x[:2] }} {{ 'and ' ~ x[2:] }}", ["é", 2, None], '["é", 2] and [null]'),
        ("{{ x | max }} {{ x | min }} {{ x | sort }}", [9, 10, 2.5], "10 2.5 [2.5, 9, 10]"),
        ("{{ x | sort | join }} {{ x | map('upper') }}", ["b", "C", "a"], 'abC ["B", "C", "A"]'),
        ("{{ x > 9 }} {{ x.split('0') }}", "10", 'True ["1", ""]'),
    ],
)
def test_a_template_works_on_the_data_and_prints_json(suite, template, x, result):
    assert prompt(suite, template, x=x) == result


@pytest.mark.parametrize("template", ["{{ x.items }}", "{{ input.title }}", "{{ x['values'] }}"])
def test_a_missing_key_is_never_a_method(refusal, template):
    assert "there is no `" in refusal(f"prompt: |\n  {template}", [{"input": "a", "x": {"n": 1}}])


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "1,000,000 steps"),
        ("{% for a in input %}" * 4 + "{% endfor %}" * 4, "1,000,000 steps"),
        ("{% for a in input %}{% for b in input if false %}{% endfor %}{% endfor %}", "1,000,000 steps"),
        ("{{ input * 10**9 }}", "32,000,000 characters"),
        ("{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f(input) }}", "32,000,000 characters"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
    ],
)
def test_a_template_that_would_not_end_is_refused(refusal, template, limit):
    message = refusal(f"prompt: |\n  {template}", [{"input": "a" * 2000}])
    assert message.startswith("omk.yaml:1: prompt: ") and limit in message
