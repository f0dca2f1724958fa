import statistics

import pytest

from omk_policy.release import Decision
from omk_policy.release.series import Member, SeriesPolicy, decide_series


def series(verdicts, means=(4, 4), control=None, planned=None, max_sd=0.25):
    runs = [
        Member(
            "", "", Decision("decided", verdict, (), {}, verdict in ("PROGRESS", "SOLO")), {"a": a, "b": b}
        )
        for verdict, a, b in zip(verdicts, control or [3] * len(means), means, strict=True)
    ]
    return decide_series(SeriesPolicy(1, "sha256:plan", planned or len(runs), max_sd), runs)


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


def test_incomplete_evidence_gives_no_verdict():
    assert series(["REGRESSION", None]).reasons == ["series-member-not-decided"]
    for found in series(["PROGRESS"] * 2, planned=3), series(["PROGRESS", None], [4, None]):
        assert (found.verdict, found.passed, found.targets) == (None, False, {})
        assert "series-run-mean-evidence-incomplete" in found.reasons
