import base64

import pytest
from msgspec.structs import replace

from omk_policy.release import Choices
from omk_runtime import providers
from omk_runtime.core.ports import Failure, ToolUse, Trace
from omk_runtime.core.work import Output
from omk_runtime.errors import InputError
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.readings import Observed
from omk_runtime.plan import Judging, Plan
from omk_runtime.plan.design import Design, SampleEntry
from omk_runtime.plan.targets import Code
from omk_runtime.ports.model import open_model_ports
from omk_runtime.ports.targets import open_target_ports
from omk_runtime.scoring import Grader, check_fingerprints, fingerprints
from omk_runtime.secrets import Secrets
from omk_runtime.user_code.sources import seal_code
from tests.scoring.support import QUESTION, TASK, group, sample, scheme, seal

CORRECT = "Is correct."


def configs(url):
    return {"local": providers.ProviderConfig(protocol="openai", base_url=url)}


def plan_for(*names, url="http://127.0.0.1/v1", repeats=1, debias=True, trace=True, standard="guarded"):
    judges = {name: providers.seal_model(f"local/{name}", {}, configs(url), capped=False) for name in names}
    design = Design(
        ("old-arm", "new-arm"),
        (SampleEntry("s", 0, "s"),),
        (scheme(sample({"type": "json_valid"})),),
        1,
        names,
        repeats,
    )
    policy = seal_policy(design, Choices(standard=standard))
    return Plan(design, "", {}, Judging(judges, debias, trace), {}, policy, 0)


async def answer(questions, ports):
    """Each question's result, or its failure code, after one attempt through a real port."""
    results = []
    try:
        for question in questions:
            lease = await ports[question.call.port].acquire(question.call.request)
            try:
                reply = await lease.call()
            finally:
                await lease.release()
            results.append(question.failure if isinstance(reply, Failure) else question.read(reply))
    finally:
        for port in ports.values():
            await port.aclose()
    return results


@pytest.fixture
def judged(provider, tmp_path):
    url = provider().url

    async def grade(row, text, judge="judge", **options):
        plan = plan_for(judge, url=url, **options)
        ports = open_model_ports(plan.judging.judges.values(), configs(url), {}, tmp_path, Secrets())
        return await answer(Grader(plan).ask(row, Output(text)), ports)

    return grade


def test_each_planned_reading_is_given_once():
    row = sample(
        {"type": "cost_max", "value": 1},
        {"type": "faithfulness"},
        {"type": "contains", "value": "paris"},
        {"type": "custom", "fn": "a.py:f"},
        tone="Is polite.",
        facts=CORRECT,
    )
    plan = plan_for("judge-b", "judge-a", repeats=2)
    grader = Grader(plan)
    readings, questions = grader.check(row, Output("Paris")), grader.ask(row, Output("Paris"))
    planned = [(criterion.id, None, 0) for criterion in scheme(row).criteria]
    planned += [
        (each.id, judge, n) for each in scheme(row).dimensions for judge in plan.design.judges for n in (0, 1)
    ]
    given = [(each.evaluator, each.judge, each.repeat) for each in (*readings, *questions)]
    assert sorted(given) == sorted(planned)
    assert [reading.result.__class__.__name__ for reading in readings] == ["Unobserved", "Observed"]
    assert b'"judge-b"' in questions[0].call.request
    assert not any(b"-arm" in question.call.request for question in questions)


CITY = {"type": "exact_match", "pointer": "/city", "value": "Paris"}


def read(written, output, standard):
    [reading] = Grader(plan_for(standard=standard)).check(sample(written), output)
    return reading.result


@pytest.mark.parametrize("text", ['{"town": "Paris"}', "Paris", "[]"])
@pytest.mark.parametrize(
    "written",
    [
        CITY,
        CITY | {"not": True},
        group(CITY, {"type": "min_length", "value": 1}),
        group(CITY | {"not": True}),
        group(group(CITY), **{"not": True}),
        group({"type": "min_length", "value": 1}, CITY, mode="any"),
    ],
)
def test_an_absent_field_fails_under_guarded_and_is_missing_under_reference(written, text):
    failed, missing = read(written, Output(text), "guarded"), read(written, Output(text), "reference")
    assert failed.value is False
    assert failed.note.startswith("not JSON" if text == "Paris" else "the output has nothing at /city")
    assert (missing.status, missing.reason) == ("missing", "pointer-unresolved")


def test_a_field_that_is_null_is_not_absent():
    assert read(CITY | {"not": True}, Output('{"city": null}'), "guarded").value is True


def test_what_a_trace_lacks_is_missing_under_guarded_too():
    result = read(CITY | {"source": "trace"}, Output("", trace=Trace()), "guarded")
    assert (result.status, result.reason) == ("missing", "pointer-unresolved")


def test_a_rubric_judge_sees_the_task_one_criterion_and_the_output():
    row = replace(sample(facts=CORRECT, tone="Is polite."), expected="the gold answer")
    request = Grader(plan_for("judge")).ask(row, Output("In Lyon."))[0].call.request.decode()
    assert request.index(QUESTION) < request.index(CORRECT) < request.index("In Lyon.")
    assert "polite" not in request and "gold" not in request


def test_instruments_and_trace_policies():
    def request(output, **options):
        return Grader(plan_for("judge", **options)).ask(sample(facts=CORRECT), output)[0].call.request

    plain, traced = Output("a"), Output("a", trace=Trace(tool_calls=(ToolUse("Grep", "louvre"),)))
    assert b"Grep" in request(traced)
    assert request(traced, trace=False) == request(plain) == request(Output("a", trace=Trace(1)))
    assert request(plain, debias=False) != request(plain)


async def test_scores_are_held_to_their_thresholds(judged):
    row = sample(
        {"type": "semantic_similarity", "reference": "Paris quality=1", "threshold": 4},
        {"type": "faithfulness", "threshold": 4.5},
        {"type": "answer_relevancy", "not": True},
        {"type": "context_recall"},
        facts="Is correct. quality=1",
    )
    results = await judged(row, "Paris quality=4")
    expected = [(True, 4, None), (False, 4, None), (False, 4, True), (True, 4, None), (4, None, None)]
    assert [(result.value, result.score, result.raw_passed) for result in results] == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Sure:\n```json\n{"reason": "uses {x}", "score": 4}\n```', 4),
        ('<think>{"score": 5}</think>{"score": 2, "reason": "thin"}', 2),
        ('{"score": 5, "reason": "a"} {"score": 1, "reason": "b"}', "judge-response-malformed-json"),
        ('{"score": true, "reason": "a"}', "judge-score-malformed"),
        ('{"score": 45, "reason": "a"}', "judge-score-out-of-range"),
        ('{"score": 4}', "judge-reason-missing"),
    ],
)
async def test_replies_as_judges_really_write_them(judged, reply, expected):
    row = sample({"type": "faithfulness", "not": True}, facts=CORRECT)
    negated, rubric = await judged(row, "say:" + base64.b64encode(reply.encode()).decode(), "say")
    if isinstance(expected, int):
        assert (negated.value, rubric.value) == (expected < 3, expected)
    else:
        assert {(result.status, result.reason) for result in (negated, rubric)} == {("invalid", expected)}


async def test_the_reference_standard_takes_no_fenced_rubric_reply(judged):
    text = "say:" + base64.b64encode(b'```\n{"score": 4, "reason": "a"}\n```').decode()
    row = sample({"type": "faithfulness"}, facts=CORRECT)
    assertion, rubric = await judged(row, text, "say", standard="reference")
    assert (assertion.score, rubric.reason) == (4, "judge-response-malformed-json")


async def test_custom_functions(tmp_path):
    (tmp_path / "checks.py").write_text(
        "def f(output, sample, assertion):\n"
        "    if assertion['value'] == 'raise':\n"
        "        raise ValueError('broken')\n"
        "    if assertion['value'] == 'nan':\n"
        "        return float('nan')\n"
        "    if assertion['value'] == 'read':\n"
        "        return {'pass': output in sample['context'], 'message': sample['id']}\n"
        "    return assertion['value']\n"
    )
    malformed = [None, 1, "true", {"pass": 1}, {"message": "a"}, {"pass": True, "score": 0}]
    code = Code("checks.py:f", seal_code("checks.py:f", tmp_path).digest)
    assertions = [
        seal({"type": "custom", "fn": code.ref, "value": value, "not": True}, TASK, lambda _: code.digest)
        for value in [False, "read", "raise", "nan", *malformed]
    ]
    questions = Grader(plan_for()).ask(replace(sample(), assertions=tuple(assertions)), Output("Paris"))
    results = await answer(questions, open_target_ports({}, {}, [code], tmp_path, Secrets()))
    assert results[:2] == [Observed(True, raw_passed=False), Observed(False, raw_passed=True, note="s")]
    assert results[2:4] == ["custom-function-failure"] * 2
    assert {(each.status, each.reason) for each in results[4:]} == {
        ("evaluation-failed", "custom-result-malformed")
    }


def test_a_plan_holds_only_the_instruments_in_use():
    plan = plan_for("judge", debias=False)
    assert list(fingerprints({"regex", "assert-set"}, False, plan.judging)) == ["assertions"]
    sealed = fingerprints({"faithfulness"}, True, plan.judging)
    assert list(sealed) == ["faithfulness", "judge-replies", "rubric-debias-off", "trace-summary"]
    check_fingerprints(replace(plan, evaluators=sealed))
    for name in "faithfulness", "from-a-later-version":
        with pytest.raises(InputError, match=name):
            check_fingerprints(replace(plan, evaluators=sealed | {name: "sha256:0"}))
