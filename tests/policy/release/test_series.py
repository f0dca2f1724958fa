import statistics

import pytest

from omk_policy.release import Conflict, Decision, Metric
from omk_policy.release.series import SeriesPolicy, SeriesRun, decide_series, read_max_sd


def series(verdicts, means=(4, 4), control=None, planned=None, max_sd=0.25, relative=False):
    runs = [
        SeriesRun(
            "",
            "",
            Decision("decided", verdict, (), {}, verdict in ("PROGRESS", "SOLO"), "m", None),
            {"a": a, "b": b},
        )
        for verdict, a, b in zip(verdicts, control or [3] * len(means), means, strict=True)
    ]
    return decide_series(SeriesPolicy(2, "sha256:plan", planned or len(runs), "m", max_sd, relative), runs)


def test_figures_and_the_threshold():
    found = series(["PROGRESS"] * 3, means := [3.1, 3.35, 3.6])
    assert (found.verdict, found.reasons, found.passed) == ("PROGRESS", ["series-stable"], True)
    assert found.targets["b"].grand_mean == (3.1 + 3.35 + 3.6) / 3
    assert found.targets["b"].sample_variance == pytest.approx(statistics.variance(means))
    strict = series(["PROGRESS"] * 3, means, max_sd=0.24)
    assert (strict.verdict, strict.reasons, strict.passed) == ("CAUTIOUS", ["series-unstable"], False)
    assert strict.policy_digest != found.policy_digest


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("PROGRESS", "CAUTIOUS"),
        ("CAUTIOUS", "NOISE"),
        ("NOISE", "UNDERPOWERED"),
        ("UNDERPOWERED", "REGRESSION"),
    ],
)
def test_the_weakest_run_decides(better, worse):
    for found in series([better, worse]), series([worse, better], [1, 5]):
        assert (found.verdict, found.passed) == (worse, False)
        assert {"series-member-blocked", "series-verdicts-differ"} < set(found.reasons)


def test_an_unstable_control_or_single_target_does_not_pass():
    assert series(["PROGRESS"] * 2, control=[2, 3]).verdict == "CAUTIOUS"
    assert series(["SOLO"] * 2).passed and not series(["SOLO"] * 2, [4, 5]).passed


RATE = Metric("correct", "assertions", "%", "higher", (0, 1), 9)
SCORE = Metric("helpful", "rubric", "points", "higher", (1, 5), 9)
LATENCY = Metric("latency", "usage", "ms", "lower", None, 9, relative=True)


@pytest.mark.parametrize(
    ("metric", "written", "limit"),
    [
        (RATE, None, (0.0625, False)),
        (RATE, "5%", (0.05, False)),
        (RATE, "0", (0, False)),
        (SCORE, None, (0.25, False)),
        (SCORE, "0.3", (0.3, False)),
        (LATENCY, None, (0.1, True)),
        (LATENCY, "5%", (0.05, True)),
        (LATENCY, "0.2s", (200, False)),
    ],
)
def test_the_limit_is_in_the_primarys_units(metric, written, limit):
    assert read_max_sd(written, metric) == limit


@pytest.mark.parametrize(
    ("metric", "written"), [(RATE, "0.25"), (SCORE, "5"), (SCORE, "nan"), (LATENCY, "-1s")]
)
def test_any_other_limit_is_refused(metric, written):
    with pytest.raises(Conflict):
        read_max_sd(written, metric)


def test_a_relative_limit_is_a_share_of_each_targets_own_mean_however_small():
    for means, stable in ([9e-7, 1e-6, 1.1e-6], True), ([8e-7, 1e-6, 1.2e-6], False):
        assert series(["PROGRESS"] * 3, means, max_sd=0.1, relative=True).passed == stable


def test_incomplete_evidence_gives_no_verdict():
    assert series(["REGRESSION", None]).reasons == ["series-member-not-decided"]
    for found in series(["PROGRESS"] * 2, planned=3), series(["PROGRESS", None], [4, None]):
        assert (found.verdict, found.passed, found.targets) == (None, False, {})
        assert "series-run-mean-evidence-incomplete" in found.reasons
