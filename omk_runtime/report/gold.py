"""How a judge compares with human ratings, in plain words."""

from collections.abc import Iterator

from omk_runtime.report.figures import confidence, count, interval, score, signed
from omk_runtime.report.terminal import table
from omk_runtime.runs.gold import Study
from omk_runtime.text import printable

WHY = {
    "gold-rating-unavailable": "no human rating",
    "judge-rating-unavailable": "no judge rating",
    "dimension-unobserved": "the judge gave no valid score",
    "dimension-group-unavailable": "no such rubric, or never run",
    "rating-off-scale": "a rating is off the scale",
    "sample-not-in-run": "the run has no such sample",
    "agreement-insufficient-pairs": "there are fewer than two pairs",
    "agreement-insufficient-clusters": "all the pairs are of one cluster",
    "agreement-zero-expected-disagreement": "every rating is the same",
    "agreement-bootstrap-not-applicable-perfect": "every pair agrees exactly, so resampling shows nothing",
}
NOT_DRAWN = (
    "omk did not draw these samples at random, so their ratings cannot correct the judge or change a "
    "verdict. For that, rate a blind sheet: `omk gold -o sheet.xlsx`"
)
# Krippendorff's customary thresholds, held against the interval and not the estimate.
RELIABLE, TENTATIVE = 0.8, 0.667


def summary(study: Study) -> Iterator[str]:
    found, bounds, (low, high) = study.agreement, study.agreement.interval, study.scale
    yield from (_meaning(study), printable("; ".join(map(": ".join, study.subject.items()))), "")
    span = f"{confidence(study.method.alpha)} interval {interval(bounds.low, bounds.high)}"
    rows = [
        ("Krippendorff's alpha", score(found.alpha.value), f"{span}; 1 is perfect, and 0 is chance"),
        ("weighted kappa", score(found.weighted_kappa.value), "like alpha, but milder on an offset"),
        ("Pearson's r", score(found.pearson.value), "whether they rise together, whatever the offset"),
        ("mean offset", signed(found.offset), f"judge minus human, on the scale of {low:g} to {high:g}"),
    ]
    yield from table((f"{found.pairs:,} of {count(found.planned, 'sample')}", "value", ""), rows)
    if not bounds.reason and (flat := bounds.draws - bounds.observed_draws):
        yield f"In {count(flat, 'draw')} all ratings were equal; the interval allows for any alpha there."
    for reason, number in found.dropped.items():
        first = next(row.sample for row in study.rows if row.reason == reason)
        yield printable(f"Left out {number:,}, such as {first}: {WHY[reason]}.")
    apart = [(r.sample, r.gold or 0, r.judge or 0) for r in study.rows if not r.reason and r.gold != r.judge]
    apart.sort(key=lambda each: -abs(each[2] - each[1]))
    if cells := [(name, score(g), score(j), signed(j - g)) for name, g, j in apart[:10]]:
        yield from ("", *table(("furthest apart", "human", "judge", "difference"), cells))
    if "run" in study.subject:
        yield f"\n{NOT_DRAWN}"


def _meaning(study: Study) -> str:
    alpha, bounds = study.agreement.alpha, study.agreement.interval
    if bounds.low is None or bounds.high is None:
        why = WHY[alpha.reason or bounds.reason or ""]
        return f"Alpha has no {'value' if alpha.reason else 'interval'}: {why}."
    if study.agreement.pairs < 20:
        return "Too few ratings to tell how well the judge agrees with the humans: rate at least 20 samples."
    if bounds.low >= TENTATIVE:
        word, bar = ("well", RELIABLE) if bounds.low >= RELIABLE else ("fairly well", TENTATIVE)
        return f"The judge agrees {word} with the humans: alpha is at least {bar:g}."
    if bounds.high < TENTATIVE:
        return f"The judge agrees poorly with the humans: alpha is below {TENTATIVE:g}."
    return f"More ratings are needed: alpha may lie on either side of {TENTATIVE:g}, the least to rely on."
