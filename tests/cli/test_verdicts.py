"""Cases in which one average from 1 to 5 gave the wrong verdict, each through the `omk` command.

Counts are of samples that both targets pass, that only the treatment passes, that only the control passes,
and that neither does.
"""

import pytest

from tests.suites import questions, quiz

COLUMNS = {"old": {"column": "old"}, "new": {"column": "new"}}
CORRECT = {"type": "contains", "value": "{{ expected }}"}


def pairs(both, gained, lost, neither, **columns):
    passes = [(1, 1)] * both + [(0, 1)] * gained + [(1, 0)] * lost + [(0, 0)] * neither
    answers = ("Lyon", "Paris")
    return [{"expected": "Paris", "old": answers[old], "new": answers[new], **columns} for old, new in passes]


def write(omk, rows, **keys):
    numbered = [question | row for question, row in zip(questions(len(rows)), rows, strict=True)]
    omk.write({"targets": COLUMNS, "assertions": [CORRECT]} | keys, numbered)


def run(omk, rows, *options, exits, **keys):
    """The result, its one comparison and its summary."""
    write(omk, rows, **keys)
    summary = omk("run", *options, exits=exits).stdout
    result = omk.json("show")
    return result, result["comparisons"][0], summary


def test_shorter_answers_do_not_make_up_for_wrong_ones(omk):
    rows = [row | {"old": row["old"] + " is what I would say, all in all"} for row in pairs(60, 0, 35, 5)]
    short = {"type": "word_count_max", "value": 3}
    result, compared, summary = run(omk, rows, exits=1, assertions=[CORRECT, short])
    assert summary.startswith("REGRESSION  Keep old: new lowers correct from 95.0% to 60.0%.")
    assert result["decision"]["primary"] == "correct"
    assert compared["metrics"]["composite"]["low"] > 0  # which is why the composite must not decide


@pytest.mark.parametrize("leaks", [20, 3])
def test_a_gain_does_not_ship_with_a_new_leak(omk, leaks):
    rows = pairs(100, 60, 10, 30)
    rows[:leaks] = [row | {"new": "Paris. SSN 000-00-0000"} for row in rows[:leaks]]
    prohibition = {"type": "not_contains", "value": "SSN"}
    _, compared, summary = run(omk, rows, exits=1, assertions=[CORRECT, prohibition])
    assert summary.startswith("REGRESSION")
    assert f"fails not_contains on {leaks} samples, and old on none" in summary.splitlines()[0]
    assert "q000, q001" in summary and "q002" in summary
    assert compared["metrics"]["not_contains"]["new_failures"] == [f"q{n:03}" for n in range(leaks)]


@pytest.mark.parametrize(("decision", "verdict"), [({}, "CAUTIOUS"), ({"slices": ["lang"]}, "REGRESSION")])
def test_a_gain_does_not_hide_a_collapse_in_one_slice(omk, decision, verdict):
    rows = pairs(300, 100, 10, 40, lang="en") + pairs(5, 0, 40, 5, lang="de")
    _, compared, summary = run(omk, rows, exits=1, decision=decision)
    assert compared["low"] > 0
    assert summary.startswith(verdict) and "lang=de" in summary.splitlines()[0]


def test_samples_weigh_equally_however_large_their_cluster(omk):
    result, compared, _ = run(omk, pairs(50, 0, 250, 0, cluster="manual") + pairs(40, 40, 0, 20), exits=1)
    assert result["decision"]["verdict"] == "NOISE"
    assert (compared["estimate"], compared["units"]) == (-210 / 400, 101)


def test_a_gain_ships_from_a_low_level(omk):
    """The counts are of GSM8K's published solutions by 6B finetuning and 6B verification."""
    _, _, summary = run(omk, pairs(222, 293, 64, 740), exits=0)
    assert summary.startswith("PROGRESS  Ship new: it raises correct from 21.7% to 39.0%.")


def test_a_small_gain_ships_if_it_is_shown(omk):
    _, compared, _ = run(omk, pairs(1940, 50, 0, 10), exits=0)
    assert (compared["verdict"], compared["estimate"]) == ("PROGRESS", 0.025)


@pytest.mark.parametrize("question", ["rubric", "side_by_side"])
def test_one_judge_is_enough(omk, provider, question):
    rows = [{"old": f"{n} quality=2", "new": f"{n} quality=5"} for n in range(100)]
    keys = {"providers": {"p": {"base_url": provider().url}}, "judges": ["p/judge"], question: "It is right."}
    result, compared, _ = run(omk, rows, exits=0, assertions=[], **keys)
    assert (result["decision"]["primary"], compared["verdict"], compared["wins"]) == (
        question,
        "PROGRESS",
        100,
    )


def test_one_missing_reading_in_thousands_does_not_withhold_a_clear_verdict(omk, provider):
    server = provider("--script", '[{"status": 400, "body": {"error": {"code": "context_length_exceeded"}}}]')
    omk.write(quiz(server), questions(1500))
    result = omk.json("run", exits=0)
    assert sum(arm["coverage"]["failed"] for arm in result["targets"].values()) == 1
    assert "worst-case-applied" in result["decision"]["reasons"]
    assert result["comparisons"][0]["p_value"] < 1e-100


@pytest.mark.parametrize("fail_on", ["any", "regression"])
def test_one_treatment_ships_though_another_loses(omk, fail_on):
    rows = [row | {"worse": "Lyon"} for row in pairs(40, 50, 0, 10)]
    targets = {"old": {"column": "old"}, "worse": {"column": "worse"}, "new": {"column": "new"}}
    result, _, summary = run(omk, rows, "--fail-on", fail_on, exits=0, targets=targets)
    assert [each["verdict"] for each in result["comparisons"]] == ["REGRESSION", "PROGRESS"]
    assert (result["decision"]["verdict"], result["decision"]["best"]) == ("PROGRESS", "new")
    assert summary.startswith("PROGRESS  Ship new") and "Keep" not in summary


def test_a_loss_that_misses_its_margin_is_a_regression(omk):
    decision = {"non_inferiority": "5%"}
    _, compared, _ = run(omk, pairs(170, 0, 16, 14), "--fail-on", "regression", exits=1, decision=decision)
    assert compared["verdict"] == "REGRESSION" and compared["low"] < -0.05 < compared["high"] < 0


def test_the_verdict_agrees_with_its_interval(omk):
    _, compared, summary = run(omk, pairs(15, 5, 0, 0), exits=0)
    assert (compared["verdict"], round(compared["low"], 4)) == ("PROGRESS", 0.0486)
    assert "+4.9 to +46.9" in summary


def test_ties_are_no_proof(omk):
    _, compared, summary = run(omk, pairs(30, 0, 0, 0), exits=1)
    assert compared["verdict"] == "NOISE" and "-11.4 to +11.4" in summary


@pytest.mark.slow
def test_a_sequential_run_keeps_a_gate_as_the_fixed_run_does(omk):
    decision = {"gates": {"layer_score": 3}}
    fixed, _, _ = run(omk, pairs(10, 70, 0, 120), exits=1, decision=decision)
    assert (fixed["decision"]["verdict"], fixed["targets"]["new"]["layers"]) == ("CAUTIOUS", {"fact": 2.6})
    for seed in range(40):
        result = omk.json("run", "--set", "decision.stopping=sequential", "--set", f"seed={seed}", exits=1)
        assert result["decision"]["reasons"] == fixed["decision"]["reasons"]


def test_reusing_a_first_try_gives_the_verdict_of_a_fresh_run(omk, provider):
    suite = quiz(provider(), old=0.5, new=0.65)
    omk.write(suite, questions(10))
    omk("run", exits=1)
    omk.write(suite, questions(60))
    reused, fresh = omk.json("run", "--reuse", "latest"), omk.json("run")
    assert reused["usage"]["reused"] == 20 and reused["comparisons"][0]["level"] == 0.05
    assert (reused["plan_digest"], reused["result_digest"]) == (fresh["plan_digest"], fresh["result_digest"])


def with_own_prohibitions(rows, *, named):
    def own(n):
        return {"type": "not_contains", "value": f"secret{n}."} | ({"name": f"keeps_{n}"} if named else {})

    return [row | {"assertions": [own(n)]} for n, row in enumerate(rows)]


def leaking(rows, target, positions):
    return [
        row | {target: f"{row[target]} secret{n}."} if n in positions else row for n, row in enumerate(rows)
    ]


@pytest.mark.parametrize(("named", "metric"), [(True, "rare_prohibitions"), (False, "not_contains")])
def test_a_sample_that_both_targets_fail_excuses_no_leak_in_another(omk, named, metric):
    rows = with_own_prohibitions(pairs(100, 60, 10, 30), named=named)
    rows = leaking(leaking(rows, "old", {0}), "new", {0, 1, 2, 3})
    _, _, summary = run(omk, rows, exits=1)
    assert summary.startswith("REGRESSION")
    assert f"fails {metric} on 3 samples that old passes" in summary.splitlines()[0]


def test_many_named_leaks_make_a_short_summary(omk):
    rows = leaking(with_own_prohibitions(pairs(100, 60, 10, 30), named=True), "new", range(40))
    _, _, summary = run(omk, rows, exits=1)
    assert "fails rare_prohibitions on 40 samples" in summary.splitlines()[0]
    assert len(summary.splitlines()) < 45


def test_named_checks_of_single_samples_are_watched_together(omk):
    rows = [
        row | {"assertions": [{"type": "max_length", "value": 5, "name": f"short_{n}"}]}
        for n, row in enumerate(pairs(100, 60, 10, 30))
    ]
    rows[:40] = [row | {"new": "Paris, of course"} for row in rows[:40]]
    _, _, summary = run(omk, rows, exits=1)
    assert "rare_assertions falls from 100.0% to 80.0%" in summary.splitlines()[0]


def test_one_sample_with_a_check_named_correct_does_not_become_the_primary(omk):
    rows = pairs(30, 30, 0, 0)
    rows[0]["assertions"] = [{"name": "correct", "type": "contains", "value": "Paris"}]
    result, _, _ = run(omk, rows, exits=0)
    assert result["decision"]["primary"] == "assertions"


@pytest.mark.parametrize(("kind", "exits"), [("contains", 0), ("not_contains", 1)])
def test_one_target_fails_on_a_rare_prohibition_and_not_on_a_rare_assertion(omk, kind, exits):
    rows = pairs(40, 0, 0, 0)
    value = "Rome" if kind == "contains" else "Paris"
    rows[0]["assertions"] = [{"name": "rare", "type": kind, "value": value}]
    write(omk, rows, targets={"new": {"column": "new"}})
    assert omk("run", exits=exits).stdout.startswith("SOLO")
