"""A `decision:` block that cannot be kept is refused before any call, at its own line."""

import pytest

MODELS = "{a: {model: ollama/a}, b: {model: ollama/b}}"
CHECKS = """
assertions: [{name: right, type: contains, value: a}, {name: brief, type: max_length, value: 9}]
rubric: {clear: Is clear.}
judges: [ollama/j]
"""
ROWS = [{"input": "a", "old": "x"}]
APP = "{url: 'http://127.0.0.1:1/'}"


def deciding(*lines, targets=MODELS, checks=CHECKS):
    return "decision:" + "".join(f"\n  {line}" for line in lines) + f"\ntargets: {targets}\n{checks}"


@pytest.mark.parametrize(
    ("lines", "key", "says"),
    [
        (["primry: right"], "primry", "`primary`"),
        (["primary: rihgt"], "primary", "did you mean `right`?"),
        (["primary: accuracy"], "primary", "The suite's metrics are: right, brief"),
        (["primary: right", "non_inferiority: 0.2"], "non_inferiority", "write `5%`"),
        (["primary: right", "non_inferiority: 0%"], "non_inferiority", "more than 0"),
        (["primary: right", "non_inferiority: 101%"], "non_inferiority", "at most 100%"),
        (["primary: clear", "non_inferiority: 5%"], "non_inferiority", "not in the units of `clear`"),
        (["least_gain: much"], "least_gain", "not an amount"),
        (["non_inferiority: 0.2", "least_gain: 0.1"], "least_gain", "keep one"),
        (["guardrails:", "  breif: {margin: 1%}"], "guardrails.breif", "did you mean `brief`?"),
        (["guardrails:", "  brief: {}"], "guardrails.brief", "asks for nothing"),
        (["guardrails:", "  brief:", "    margn: 1%"], "guardrails.brief.margn", "`margin`"),
        (["guardrails:", "  brief:", "    at_least: 0.9"], "guardrails.brief.at_least", "write `90%`"),
        (["guardrails:", "  brief:", "    max_failures: -1"], "guardrails.brief.max_failures", ">= 0"),
        (["guardrails:", "  brief: {at_least: 9%, at_most: 8%}"], "guardrails.brief", "nothing could pass"),
        (["guardrails:", "  clear:", "    at_least: 6"], "guardrails.clear.at_least", "from 1 to 5"),
        (["guardrails:", "  clear:", "    max_failures: 0"], "guardrails.clear.max_failures", "`at_least`"),
        (["guardrails:", "  latency:", "    margin: 2s"], "guardrails.latency.margin", "`10%`"),
        (["guardrails:", "  latency:", "    at_most: 2"], "guardrails.latency.at_most", "`2s`"),
        (["ignore:", "- brief", "- claer"], "ignore[1]", "did you mean `clear`?"),
        (["primary: right", "ignore: [right]"], "ignore[0]", "both ignored and the primary"),
        (["guardrails: {brief: {margin: 1%}}", "ignore: [brief]"], "ignore[0]", "and the guardrail"),
        (["ignore: [right, brief, clear]"], "ignore", "no metric to decide on"),
        (["standard: reference", "primary: right"], "primary", "standard: guarded"),
        (["standard: reference", "missing: worst-case"], "missing", "standard: guarded"),
        (["standard: reference", "stopping: sequential"], "stopping", "standard: guarded"),
        (["standard: reference", "slices: [old]"], "slices", "standard: guarded"),
        (["standard: reference", "ignore: [brief]"], "ignore", "standard: guarded"),
        (["design: independent", "stopping: sequential"], "stopping", "design: paired"),
        (["design: independent", "power: {effect: 0.2, sd: 1}"], "power", "design: paired"),
        (["design: independent", "human_ratings: true"], "human_ratings", "design: paired"),
        (["stopping: sequential", "human_ratings: true"], "human_ratings", "stopping: fixed"),
        (["primary: composite", "human_ratings: true"], "human_ratings", "primary: rubric"),
        (["gates: {minimum_comparison_units: 9}", "power: {effect: 0.2, sd: 1}"], "power", "keep one"),
        (["primary: right", "power:", "  effect: 5%", "  sd: 0.4"], "power.sd", "is a rate"),
    ],
)
def test_an_error_has_its_line_key_and_fix(refusal, lines, key, says):
    message = refusal(deciding(*lines), ROWS)
    assert message.startswith(f"omk.yaml:{len(lines) + 1}: decision.{key}: ") and says in message


ONE, ONLY_SIDES = "{a: {model: ollama/a}}", "assertions: []\nside_by_side: Better.\njudges: [ollama/j]"


@pytest.mark.parametrize(
    ("line", "others", "says"),
    [
        ("stopping: sequential", {"targets": ONE}, "add a second target"),
        ("primary: latency", {"targets": ONE}, "give it a limit"),
        ("human_ratings: true", {"targets": ONE}, "add a treatment"),
        ("human_ratings: true", {"checks": ""}, "give the suite a `rubric`"),
        ("human_ratings: true", {"checks": ONLY_SIDES}, "without `side_by_side`"),
        ("design: independent", {"checks": ONLY_SIDES}, "judges pairs"),
        ("holdout: 0.3", {"checks": ONLY_SIDES}, "checks the composite"),
        ("gates: {layer_score: 3}", {"checks": ONLY_SIDES}, "checks the composite"),
    ],
)
def test_a_choice_that_the_rest_of_the_suite_rules_out(refusal, line, others, says):
    message = refusal(deciding(line, **others), ROWS)
    assert message.startswith(f"omk.yaml:2: decision.{line.partition(':')[0]}") and says in message


def test_an_error_in_an_override_is_blamed_on_the_flag(refusal):
    message = refusal(deciding("primary: right"), ROWS, ["decision.guardrails.brief.margin=2"])
    assert message.startswith("--set decision.guardrails.brief.margin") and "`2%`" in message


@pytest.mark.parametrize("line", ["primary: cost", "guardrails: {cost: {margin: 10%}}"])
def test_a_rule_on_cost_needs_a_price_for_each_target_and_none_for_a_judge(suite, refusal, line):
    text = deciding(line) + "prices:\n  ollama/a: {input: 1, output: 1}\n"
    message = refusal(text, ROWS)
    assert message.startswith("omk.yaml:3: targets.b.model: `cost` cannot be measured")
    assert "prices: {ollama/b:" in message
    assert suite(text + "  ollama/b: {input: 1, output: 1}", ROWS).plan.policy.rules["cost"].must_be_shown


def test_a_server_that_may_report_its_cost_needs_no_price(suite):
    text = deciding("primary: cost", targets="{a: {model: p/a}, b: {model: openrouter/b}}")
    loaded = suite(text + "providers: {p: {base_url: 'http://127.0.0.1:1/v1'}}", ROWS)
    assert loaded.plan.policy.primary.name == "cost"


@pytest.mark.parametrize(
    ("metric", "control", "kind"),
    [("cost", "{column: old}", "column"), ("latency", "{column: old}", "column"), ("cost", APP, "app")],
)
def test_a_margin_needs_both_targets_measured_and_a_limit_only_the_treatment(
    suite, refusal, metric, control, kind
):
    targets = f"{{a: {control}, b: {{command: [cat]}}}}"
    message = refusal(deciding(f"guardrails: {{{metric}: {{margin: 10%}}}}", targets=targets), ROWS)
    assert message.startswith(
        f"omk.yaml:2: decision.guardrails.{metric}: `{metric}` cannot be measured for `a`"
    )
    assert f"`{kind}`" in message
    limit = f"guardrails: {{{metric}: {{at_most: {'$1' if metric == 'cost' else '1s'}}}}}"
    assert suite(deciding(limit, targets=targets), ROWS).plan.policy.rules[metric].has_limit
    assert "for `b`" in refusal(deciding(limit, targets=f"{{a: {{command: [cat]}}, b: {control}}}"), ROWS)


@pytest.mark.parametrize("target", ["{column: old}", APP])
def test_a_rule_on_cost_where_no_target_has_one_says_why(refusal, target):
    text = deciding("guardrails: {cost: {margin: 10%}}", targets=f"{{a: {target}, b: {target}}}")
    assert refusal(text, ROWS).startswith("omk.yaml:2: decision.guardrails.cost: `cost` cannot be measured")
