import json
import random

import pytest
from sklearn import metrics as sklearn

from omk_runtime import InputError
from omk_runtime.report.tables import Depth
from tests.metrics.support import COLUMNS, printed, run

F1 = {"f1": {"type": "macro_f1", "value": "{{ expected }}"}}


def rows_of(**classes):
    """For each class, its samples and how many of them each arm gets right."""
    return [
        {"expected": label, "old": label if at < old else "?", "new": label if at < new else "?"}
        for label, (size, old, new) in classes.items()
        for at in range(size)
    ]


def test_the_figures_and_the_matrix_are_scikit_learns(tmp_path):
    draw, labels = random.Random(0), ["bill", "card", "fraud"]
    truth = draw.choices(labels, [6, 3, 1], k=200)
    old, new = (
        [x if draw.random() < p else draw.choice([*labels, "dunno"]) for x in truth] for p in (0.3, 0.8)
    )
    rows = [
        {"expected": x, "old": a, "new": f"Label: {b.title()}."}
        for x, a, b in zip(truth, old, new, strict=True)
    ]
    of_fraud = {
        name: {"type": name, "label": "Fraud", "value": "{{ expected }}"} for name in ("precision", "recall")
    }
    result = run(tmp_path, rows, metrics=F1 | of_fraud | {"fraud": of_fraud["recall"] | {"type": "f1"}})
    for target, predicted in ("old", old), ("new", new):
        own = result.targets[target].metrics
        fraud = sklearn.precision_recall_fscore_support(truth, predicted, labels=["fraud"], average="macro")
        macro = sklearn.f1_score(truth, predicted, labels=labels, average="macro")
        found = [own[name].value for name in ("f1", "precision", "recall", "fraud")]
        assert found == pytest.approx([macro, *fraud[:3]], abs=1e-6)
        matrix = [[own["f1"].confusion[a].get(b, 0) for b in (*labels, "(no label)")] for a in labels]
        assert matrix == sklearn.confusion_matrix(truth, predicted, labels=[*labels, "dunno"])[:3].tolist()
    assert (result.verdict, result.decision.primary) == ("PROGRESS", "f1")
    assert result.comparisons[0].metrics["recall"].units == truth.count("fraud")
    assert "(no label)" in printed(result, Depth.FULL)


def test_the_collapse_of_one_class_among_many_is_a_regression(tmp_path):
    rows = rows_of(**{f"c{n}": (20, 8, 17) for n in range(30)}, fraud=(20, 20, 0))
    result = run(tmp_path, rows, metrics=F1)
    assert result.comparisons[0].low > 0 and result.verdict == "REGRESSION"
    assert "class-recall-fell" in result.decision.reasons
    said = printed(result)
    assert "its recall of fraud falls from 100.0% to 0.0%" in said and "c17" not in said


@pytest.mark.parametrize(
    "decision", [{"guardrails": {"caught": {"at_least": "40%"}}}, {"ignore": ["caught"]}], ids=str
)
def test_a_class_whose_recall_has_a_rule_is_held_to_that_alone(tmp_path, decision):
    caught = {"caught": {"type": "recall", "label": "b", "value": "{{ expected }}"}}
    rows = rows_of(a=(200, 20, 200), b=(60, 60, 30))
    assert run(tmp_path, rows, metrics=F1).verdict == "REGRESSION"
    assert run(tmp_path, rows, metrics=F1 | caught, decision=decision).verdict == "PROGRESS"


def test_ties_on_a_rare_class_prove_little_however_many_other_samples_there_are(tmp_path):
    rare = {
        kind: {"type": kind, "label": "b", "value": "{{ expected }}"}
        for kind in ("precision", "recall", "f1")
    }
    changes = run(tmp_path, rows_of(a=(300, 300, 300), b=(30, 30, 30)), metrics=rare).comparisons[0].metrics
    assert [changes[name].high for name in rare] == pytest.approx(
        [0.1135] + [changes["f1"].high] * 2, abs=1e-4
    )
    assert changes["f1"].high > 0.1135


def test_two_right_picks_do_not_show_a_higher_precision(tmp_path):
    rows = rows_of(b=(60, 60, 2)) + [{"expected": "a", "old": "b", "new": "a"}] * 20
    precision = {"p": {"type": "precision", "label": "b", "value": "{{ expected }}"}}
    change = run(tmp_path, rows, metrics=precision).comparisons[0].metrics["p"]
    assert change.estimate == 0.25 and change.low < 0


def test_the_result_does_not_depend_on_the_order_or_the_spelling_of_rows(tmp_path):
    rows = [
        {"id": str(at), "input": str(at), **row}
        for at, row in enumerate(rows_of(a=(9, 3, 8), A=(3, 3, 3), b=(9, 5, 9)))
    ]
    assert len({run(tmp_path, each, metrics=F1).result_digest for each in (rows, rows[::-1])}) == 1


def test_a_missing_output_widens_the_interval_and_is_no_mistake(tmp_path):
    def new(text):
        if text == "Question 0":
            raise ValueError("lost")
        return "a" if int(text.split()[1]) < 30 else "b"

    targets = COLUMNS | {"new": {"python": new}}
    result = run(
        tmp_path, rows_of(a=(30, 10, 30), b=(30, 10, 30)), metrics=F1, targets=targets, run={"retries": 0}
    )
    own, change = result.targets["new"].metrics["f1"], result.comparisons[0].metrics["f1"]
    worst = sklearn.f1_score(["a"] * 30 + ["b"] * 30, ["a"] * 29 + ["b"] * 31, average="macro")
    assert (own.value, own.bounds) == (1, pytest.approx((worst, 1)))
    assert change.low < change.complete_pairs[0] and result.verdict == "PROGRESS"


@pytest.mark.parametrize("more", [{"trials": 2}, {"decision": {"design": "independent"}}], ids=str)
def test_trials_and_unpaired_arms_give_the_same_figure(tmp_path, more):
    rows = rows_of(a=(40, 10, 38), b=(20, 5, 20))
    plain, other = (run(tmp_path, rows, metrics=F1, **each).comparisons[0] for each in ({}, more))
    assert other.estimate == plain.estimate and other.low == pytest.approx(plain.low, abs=0.06)


def test_it_stops_early_and_is_sliced(tmp_path):
    rows = [
        row | {"lang": "en" if at % 2 else "de"}
        for at, row in enumerate(rows_of(a=(400, 99, 390), b=(400, 99, 390)))
    ]
    result = run(tmp_path, rows, metrics=F1, decision={"stopping": "sequential"})
    assert result.verdict == "PROGRESS" and result.stop.samples < 200
    assert [(x.column, x.value) for x in result.comparisons[0].slices] == [
        ("lang", "de"),
        ("lang", "en"),
        ("f1", "a"),
        ("f1", "b"),
    ]


def test_a_label_is_read_from_json_and_choice_knows_the_datasets_labels(tmp_path):
    rows = [
        {
            "expected": x,
            "old": '{"label": "yes or no"}',
            "new": f"```\n{json.dumps({'label': x, 'why': 'no yes'})}\n```",
        }
        for x in ["yes", "no"] * 10
    ]
    reading = {"extract": "json", "pointer": "/label", "value": "{{ expected }}"}
    result = run(
        tmp_path, rows, metrics={"f1": F1["f1"] | reading}, assertions=[{"type": "choice"} | reading]
    )
    assert [[arm.metrics[name].value for name in ("correct", "f1")] for arm in result.targets.values()] == [
        [0, 0],
        [1, 1],
    ]
    assert result.decision.primary == "correct"


@pytest.mark.parametrize(
    ("expected", "suite", "says"),
    [
        ("", {}, "blank"),
        ('["a", "b"]', {}, "not one label"),
        (
            "a",
            {"metrics": {"p": {"type": "precision", "label": "spam", "value": "{{ expected }}"}}},
            "no sample has",
        ),
        ("a", {"metrics": {"cost": F1["f1"]}}, "built-in"),
        ("a", {"metrics": {"n": {"type": "number", "value": 1}}}, "under `assertions`"),
        ("a", {"assertions": [{"type": "macro_f1"}]}, "under `metrics`"),
        ("a", {"assertions": [{"name": "f1", "type": "json_valid"}]}, "also the name"),
        ("a", {"decision": {"guardrails": {"f1": {"max_failures": 1}}}}, "not passed or failed"),
        ("a", {"decision": {"standard": "reference"}}, "does not read `metrics`"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, expected, suite, says):
    with pytest.raises(InputError, match=says):
        run(tmp_path, [{"expected": expected, "old": "a", "new": "a"}], **{"metrics": F1} | suite)
