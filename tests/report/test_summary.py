"""The summary as a user reads it. `summaries.txt` has the first and last line for each situation."""

import csv
import json
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

import omk_runtime
from omk_policy.release import Metric
from omk_runtime.cli import omk as command
from omk_runtime.report import figures
from tests.report import situations
from tests.report.situations import CORRECT, POLITE, RUBRIC, SITUATIONS, case, pair, right

BLOCKS = Path(__file__).with_name("summaries.txt").read_text().split("\n\n")
EXPECTED = {name: lines for name, *lines in map(str.splitlines, BLOCKS)}


def call(*args):
    result = CliRunner().invoke(command, args)
    assert result.exit_code != 2 and "Traceback" not in result.output, result.output
    return result.stdout


@pytest.fixture
def run(omk, provider, monkeypatch):
    """Run a situation, or the one of that name, and return its summary."""
    monkeypatch.chdir(omk.folder)

    def start(situation):
        suite, rows, fail = SITUATIONS[situation] if isinstance(situation, str) else situation
        if "p/" in json.dumps(suite):
            url = provider(*(["--fail-matching", fail] if fail else [])).url
            suite = suite | {
                "providers": {"p": {"base_url": url}, "a": {"base_url": url, "protocol": "anthropic"}}
            }
        omk.write(suite, rows)
        omk_runtime.run()
        return call("show")

    return start


def row(said, start):
    return re.split("  +", next(line for line in said.splitlines() if line.startswith(f"{start} ")))


def paste(line):
    """Put a suggested line's keys into the suite, and return the policy that it then seals."""
    suite = json.loads(Path("omk.yaml").read_text())
    suite["decision"] = suite.get("decision", {}) | YAML(typ="safe").load(line)["decision"]
    Path("omk.yaml").write_text(json.dumps(suite))
    with closing(omk_runtime.load()) as loaded:
        return loaded.plan.policy


def suggested(said):
    return re.findall("`([^`]+)`", said.splitlines()[-1])


@pytest.mark.parametrize("name", SITUATIONS)
def test_a_summary_gives_the_decision_then_a_table_then_one_step_that_works(run, name):
    said = run(name)
    lines = re.sub(r"\d{8}-\d{6}-\w+", "ID", said).splitlines()
    assert [lines[0], lines[-1]] == EXPECTED[name]
    assert lines[2].split()[0] in ("metric", "treatment") and said.count("Next: ") == 1
    for each in suggested(said):
        if each.startswith("decision: "):
            paste(each)
        elif each.startswith("omk ") and not each.startswith("omk view"):  # which would open a browser
            assert call(*shlex.split(each)[1:])


def test_the_table_gives_the_greatest_fall_that_each_watched_interval_allows(run):
    said = run("tokens hold")
    assert "0% in both: faults and refusals, at most 11.2 points worse" in said
    assert row(run("watched falls"), "assertions")[-2:] == ["-8.6 to +8.6", "at most 8.6 points worse"]


def test_a_cause_that_no_interval_shows_is_in_the_table(run):
    said = run("prohibition")
    assert row(said, "no_leak")[-1] == "4 new failures" and "on samples s00, s01, s02 and s03" in said
    assert row(run("least gain"), "correct")[-1] == "better; the gain may be under 45 points"
    assert row(run("gate"), "fact")[-1] == "at least 3: broken"


def test_a_fall_that_an_inherited_margin_may_cover_is_not_called_an_alarm(run):
    columns = right(60, please=range(60)), right(60, please=range(50))
    decision = {"primary": "assertions", "non_inferiority": "20%"}
    said = run(pair(*columns, assertions=[CORRECT, POLITE], decision=decision))
    assert said.startswith("PROGRESS") and row(said, "polite")[-1] == "worse, but perhaps within 20 points"


def test_a_small_run_says_what_it_could_miss_and_how_many_candidates_were_tried(run):
    assert "could miss a failure that affects up to 6.0%" in run("gain")
    tried = run(case(60, {"old": right(20), "new": right(50), "newer": right(21)}))
    assert "could miss" in tried and "have tried" not in tried
    assert re.search(r"have tried \d treatments", run(case(60, {"old": right(20), "other": right(22)})))


def test_the_treatment_that_decides_comes_first_and_the_others_get_no_advice(run):
    said = run("one of two passes")
    assert row(said, "metric")[3] == "new" and "- bad lowers correct from 33.3% to 3.3%." in said
    assert "Keep" not in said + call("export", "--format", "junit")
    assert row(run("one has no verdict").split("\n\n")[3], "correct")[-1] == "no change shown"


def test_the_line_for_a_new_primary_keeps_the_guardrails_and_any_name(run):
    odd = {"name": "null", "type": "contains", "value": "please"}
    columns = right(40, please=range(20)), right(37, please=range(55))
    decision = {"non_inferiority": "10%", "guardrails": {"no_leak": {"max_failures": 0, "at_least": "90%"}}}
    said = run(pair(*columns, assertions=[CORRECT, odd, situations.NO_LEAK], decision=decision))
    policy = paste(suggested(said)[-1])
    assert (policy.primary.name, policy.primary_rule.margin) == (odd["name"], None)
    assert (policy.rules["correct"].role, policy.rules["correct"].margin) == ("guardrail", 0.1)
    assert (policy.rules["no_leak"].max_failures, policy.rules["no_leak"].at_least) == (0, 0.9)


def test_more_samples_are_not_advised_where_the_estimate_is_past_the_margin(run):
    said = run(situations.polite(60, 57, **situations.guarded(polite={"margin": "2%"})))
    assert said.startswith("CAUTIOUS") and "Next: More samples are unlikely to help" in said


@pytest.mark.parametrize(
    ("sealed", "judge", "people", "first", "change"),
    [
        (True, 3, 5, "PROGRESS  Ship new: it raises rubric by 2.00 points with the human ratings.", "+2.00"),
        (
            True,
            5,
            1,
            "REGRESSION  Keep old: new lowers rubric by 2.00 points with the human ratings.",
            "-2.00",
        ),
        (False, 5, 3, "NOISE  Keep old: new was not shown to beat old on rubric", "+0.00"),
        (False, 3, 5, "NOISE  Keep old: new was not shown to beat old on rubric", "+0.00"),
        (False, 1, 5, "REGRESSION  Keep old: new lowers rubric from 3.00 to 1.00.", "-2.00"),
    ],
)
def test_with_ratings_the_sentence_and_the_table_give_the_change_that_decided(
    run, sealed, judge, people, first, change
):
    columns = lambda n: "quality=3 worth=3", lambda n: f"quality={judge} worth={people}"
    run(pair(*columns, 24, **RUBRIC, decision={"human_ratings": 20} if sealed else {}))
    call("gold", "--draw", "20", "-o", "sheet.csv")
    sheet = csv.DictReader(Path("sheet.csv").read_text("utf-8-sig").splitlines())
    Path("rated.csv").write_text("row,score\n" + "".join(f"{r['row']},{r['output'][-1]}\n" for r in sheet))
    said = call("gold", "rated.csv")
    assert said.startswith(first) and row(said, "rubric")[4] == change
    assert ("human ratings correct the change" in said) == (sealed or people < judge)
    assert ("can only lower the verdict" in said) != sealed


def test_the_plan_gives_the_roles_and_sizes_each_thing_that_must_be_shown(run):
    run("guardrail not shown")
    said = call("plan", "--effect", "10%")
    assert "Primary   correct: better" in said and "Watched   assertions" in said
    assert "Guardrail polite: no worse by more than 5 points" in said
    assert said.count("90% of the time, given") == 2 and said.count("Needs ") == 2


@pytest.mark.parametrize(
    ("unit", "value", "limit", "written"),
    [
        ("%", 0.89996, 0.9, "89.996%"),
        ("points", 3.126, 3.128, "3.126"),
        ("ms", 2000.4, 2000, "2.0004 s"),
        ("USD", 1.004, 1, "$1.004000"),
    ],
)
def test_rounding_never_moves_a_value_onto_its_limit_or_past_it(unit, value, limit, written):
    assert figures.value(Metric("m", "usage", unit, "higher", None, 1), value, [limit]) == written
