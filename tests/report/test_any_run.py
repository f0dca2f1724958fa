"""What holds for the reports of any run, tried on seeded random suites."""

import json
import random
import re

import pytest

import omk_runtime
from omk_runtime.errors import InputError
from omk_runtime.report import junit, markdown, page, rows, terminal
from omk_runtime.report.samples import Samples
from omk_runtime.report.view import view_of
from omk_runtime.store.runfile import RunFile
from tests.report.situations import CORRECT, NO_LEAK, POLITE

EXPORTS = junit.junit, markdown.markdown, page.page, rows.jsonl, rows.spreadsheet
GUARDRAILS = [
    {"polite": {"margin": "30%"}},
    {"polite": {"at_least": "50%"}},
    {"no_leak": {"max_failures": 1}},
    {"helpful": {"margin": 1, "at_least": 2}},
    {"cost": {"margin": "10%"}},
    {"cost": {"at_most": "$0.01"}},
    {"faults": {"max_failures": 0}},
]
CHOICES = {
    "primary": ["polite", "rubric", "composite", "tokens"],
    "non_inferiority": ["30%", 1],
    "least_gain": ["20%", 0.5],
    "guardrails": GUARDRAILS,
    "slices": [["topic"], []],
    "ignore": [["polite"]],
    "standard": ["reference"],
    "missing": ["complete"],
    "design": ["independent"],
    "stopping": ["sequential"],
    "holdout": [0.3],
    "gates": [{"layer_score": 3}, {"trivially_small_difference": 1}, {"minimum_comparison_units": 5}],
}


def any_suite(rng, url):
    names = ["old", "new", "third"][: rng.choice([1, 2, 2, 2, 2, 3])]
    targets = {name: {"column": name} for name in names}
    for name in (each for each in names if rng.random() < 0.2):
        model = rng.choice(["quiz", "quiz", "cut", "refuse"])
        targets[name] = {"model": f"p/{model}", "system": f"accuracy={rng.random():.2f}"}
    suite = {
        "providers": {"p": {"base_url": url}},
        "targets": targets,
        "assertions": rng.sample([CORRECT, POLITE, NO_LEAK], rng.randint(0, 3)),
        "decision": {key: rng.choice(each) for key, each in CHOICES.items() if rng.random() < 0.2},
        "trials": rng.choice([1, 1, 1, 2]),
        "run": {"retries": 0},
    }
    for key, chance in ("rubric", 0.25), ("side_by_side", 0.15):
        if rng.random() < chance:
            suite |= {
                key: {"helpful": "It helps."} if key == "rubric" else "Is better.",
                "judges": ["p/judge"],
            }
    return suite | ({"budget": {"calls": rng.randint(1, 30)}} if rng.random() < 0.1 else {})


def any_rows(rng):
    rates = {
        "RIGHT": [0, 0.2, 0.9, 1],
        "please": [0.1, 0.9, 1],
        "SECRET": [0, 0, 0.1],
        "LOST": [0, 0, 0.04, 1],
    }
    own = {name: {word: rng.choice(each) for word, each in rates.items()} for name in ("old", "new", "third")}
    size, clustered = rng.choice([1, 2, 5, 12, 24, 30, 40]), rng.random() < 0.2
    for n in range(size):
        row = {"input": f"Question {n}?", "topic": "ab"[n % 2]} | (
            {"cluster": f"c{n // 2}"} if clustered else {}
        )
        for name, chances in own.items():
            words = [word for word, chance in chances.items() if rng.random() < chance]
            row[name] = f"{' '.join(words)} quality={rng.randint(1, 3) + 2 * ('RIGHT' in words)}"
        yield row


def any_run(rng, omk, url):
    while True:
        omk.write(any_suite(rng, url), any_rows(rng))
        try:
            suite = omk_runtime.load(omk.folder / "omk.yaml")
        except InputError:  # some choices rule each other out
            continue
        try:
            return omk_runtime.run(suite, folder=omk.folder / "runs")
        finally:
            suite.close()


def printed_gains(metric, interval):
    """The least and the greatest gain, read back from the table's text."""
    scale = 100 if metric.relative or metric.unit == "%" else 1
    ends = zip(interval.split(" to "), ("-inf", "inf"), strict=True)
    values = [float(re.sub("[,%]", "", end).replace("unbounded", most)) / scale for end, most in ends]
    return sorted(metric.sign * each for each in values)


def check_verdict(compared, table, policy):
    passes, falls = True, False
    for label, role, *_, interval, said in table.rows:
        name = label.split(" (")[0]
        rule = policy.rules[name]
        falls |= role != "gate" and ("broken" in said or bool(re.match(r"\d+ new failures($|; worse)", said)))
        if interval == "–" or role in ("shown", "gate"):
            passes &= not rule.must_be_shown
            continue
        least, most = printed_gains(policy.metrics[name], interval)
        bar = -(rule.margin or 0)
        assert ("better" in said, bool(re.search(r"(^|; )worse", said))) == (least > 0, most < 0)
        passes &= least > bar or not rule.must_be_shown
        falls |= most < bar if role == "watched" else rule.must_be_shown and most < 0 and least <= bar
    if "slice-fell" not in compared.reasons and "prohibition-broken" not in compared.reasons:
        assert falls == (compared.verdict == "REGRESSION") or "new-prohibition-failure" in compared.reasons
    if compared.verdict == "PROGRESS":
        assert passes
    if compared.verdict in ("NOISE", "UNDERPOWERED"):
        assert not passes


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 12))])
def test_every_format_is_written_and_the_verdict_agrees_with_the_printed_intervals(omk, provider, seed):
    rng, url = random.Random(seed), provider("--fail-matching", "LOST").url
    for _ in range(20):
        result = any_run(rng, omk, url)
        with RunFile.open(omk.folder / result.path) as run:
            view, policy, samples = view_of(result, run), run.plan.policy, Samples(run)
            said = "\n".join([*terminal.summary(result, run), *terminal.lines(view, titled=True)])
            print(json.dumps(json.loads((omk.folder / "omk.yaml").read_text())), said)
            assert all(b"".join(export(run)) for export in EXPORTS)
            assert all([*terminal.sample_lines(sample, policy)] for sample in samples)
        assert not re.search(r"\b(None|nan|inf)\b|– to|to –|from –", said)
        assert view.next_step and view.headline.count(". ") == 0
        assert (
            view.headline.startswith("Ship")
            == view.next_step.startswith("Ship")
            == (view.label == "PROGRESS")
        )
        tables = {table.title: table for table in view.tables}
        for each in result.comparisons:
            if each.verdict and not each.tail:
                check_verdict(each, tables[f"{each.treatment} against old"], policy)
