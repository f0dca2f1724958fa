"""Work out fixtures/conformance/expected.json from the scripted replies, with none of omk's code.

Print it with `python -m tests.conformance.derive`.
"""

import csv
import json
import math
import statistics
from decimal import ROUND_HALF_UP, Decimal
from functools import reduce
from itertools import count, islice
from operator import add
from pathlib import Path

import krippendorff
from scipy import stats

FIXTURE = Path(__file__).parents[2] / "fixtures/conformance"
SAMPLES = {row["id"]: row for row in map(json.loads, (FIXTURE / "samples.jsonl").read_text().splitlines())}
REPLIES = [json.loads(line) for line in (FIXTURE / "replies.jsonl").read_text().splitlines()]
WEIGHTS = {"correct": 0.7, "plain": 0.3}
DRAWS = 1000


def mean(values):
    return reduce(add, values, 0.0) / len(values)


def fixed(x, decimals):
    return float(Decimal(x).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def round4(x):
    return math.floor(x * 10000 + 0.5) / 10000


def draws(values):
    def picks():
        for k in count(1):
            a = (20260616 + k * 1831565813) % 2**32
            b = (a ^ a >> 15) * (a | 1) % 2**32
            c = b ^ (b + (b ^ b >> 7) * (b | 61)) % 2**32
            yield values[(c ^ c >> 14) * len(values) >> 32]

    stream = picks()
    return [mean(list(islice(stream, len(values)))) for _ in range(DRAWS)]


def bounds(drawn):
    cuts = statistics.quantiles(drawn, n=40, method="inclusive")
    return {"low": round4(cuts[0]), "high": round4(cuts[-1])}


def criteria(reply):
    """The layer, weight and result of each assertion of omk.yaml, in order."""
    text, looked, judged = reply["output"].lower(), reply["looks_up"], reply["assertions"]
    right = SAMPLES[reply["sample"]]["expected"].lower() in text
    return [
        ("fact", 2, right),
        ("fact", 1, "sorry" not in text),
        ("behavior", 3, len(text.split()) <= 6),
        ("behavior", 2, looked),
        ("fact", 1, looked),
        ("behavior", 1, not looked),  # a look-up takes a second call, at $0.001 each
        ("behavior", 1, True),
        ("fact", 2, "maybe" not in text and (right or "unsure" in text)),
        ("excluded-mixed-layer", 4, right or looked),
        ("fact", 1, judged["semantic_similarity"] >= 4),
        ("fact", 1, judged["faithfulness"] >= 3),
        ("fact", 1, judged["answer_relevancy"] >= 3),
        ("fact", 1, not judged["context_recall"] >= 5),
    ]


def unit(reply):
    checks, assertion, replicate, ensemble = criteria(reply), {}, {}, {}
    for layer in "fact", "behavior", "excluded-mixed-layer":
        weight = sum(w for own, w, _ in checks if own == layer)
        passed = sum(w for own, w, ok in checks if own == layer and ok)
        assertion[layer] = [weight, passed, None if "mixed" in layer else fixed(1 + passed / weight * 4, 2)]
    for dimension, judges in reply["rubric"].items():
        for judge, scores in judges.items():
            figures = fixed(mean(scores), 2), fixed(statistics.stdev(scores), 3)
            replicate[f"{dimension} local/{judge}"] = [sorted(scores), *figures]
        a, b = (fixed(mean(scores), 2) for scores in judges.values())
        ensemble[dimension] = [fixed((a + b) / 2, 2), fixed(abs(a - b), 3)]
    judge = fixed(reduce(add, [ensemble[name][0] * weight for name, weight in WEIGHTS.items()]), 2)
    return {
        "passes": [ok for *_, ok in checks],
        "judged": list(reply["assertions"].values()),
        "assertion": assertion,
        "replicate": replicate,
        "ensemble": ensemble,
        "dimension": judge,
        "composite": fixed(mean([assertion["fact"][2], assertion["behavior"][2], judge]), 2),
    }


def arm(units):
    scores, readings = [each["composite"] for each in units], len(units) * (13 + 2 * 2 * 2)
    layers = {name: [each["assertion"][name][2] for each in units] for name in ("fact", "behavior")}
    layers["judge"] = [each["dimension"] for each in units]
    agreement = {}
    for name in WEIGHTS:
        a, b = ([each["replicate"][f"{name} local/judge-{j}"][1] for each in units] for j in "ab")
        gap = fixed(mean([each["ensemble"][name][1] for each in units]), 3)
        agreement[name] = {"pearson": fixed(stats.pearsonr(a, b).statistic, 3), "mean_abs_diff": gap}
    unobserved = dict.fromkeys(["missing", "invalid", "failed", "censored", "not_started"], 0)
    return {
        "mean": round4(mean(scores)),
        **bounds(draws(scores)),
        "units": len(units),
        "coverage": {"planned": readings, "observed": readings, **unobserved},
        "layers": {name: fixed(mean(values), 2) for name, values in layers.items()},
        "agreement": agreement,
    }


def gold(units):
    rows = [row for row in csv.DictReader((FIXTURE / "ratings.csv").read_text().splitlines()) if row["score"]]
    human, judge = [float(row["score"]) for row in rows], [units[f"old {r['id']}"]["dimension"] for r in rows]
    squares = [(g - j) ** 2 for g, j in zip(human, judge, strict=True)]
    chance = mean([(g - j) ** 2 for g in human for j in judge])
    expected = 2 * statistics.variance(human + judge)
    return {
        "planned": len(SAMPLES),
        "pairs": len(rows),
        "dropped": {"gold-rating-unavailable": len(SAMPLES) - len(rows)},
        "alpha": {"value": round4(krippendorff.alpha([human, judge], level_of_measurement="interval"))},
        "interval": bounds([max(1 - each / expected, -1) for each in draws(squares)])
        | {"draws": DRAWS, "observed_draws": DRAWS},
        "weighted_kappa": {"value": round4(1 - mean(squares) / chance)},
        "pearson": {"value": round4(stats.pearsonr(human, judge).statistic)},
        "offset": round4(mean(judge) - mean(human)),
    }


def derive():
    units = {f"{reply['target']} {reply['sample']}": unit(reply) for reply in REPLIES}
    arms = {name: arm([units[f"{name} {sample}"] for sample in SAMPLES]) for name in ("old", "new")}
    gains = [units[f"new {name}"]["composite"] - units[f"old {name}"]["composite"] for name in SAMPLES]
    drawn = draws(gains)
    comparison = {"estimate": round4(mean(gains)), **bounds(drawn), "units": len(gains)}
    tail = sum(each <= 0 for each in drawn)

    # The gates, one by one: this fixture is a significant gain that passes them all.
    assert stats.beta.ppf(0.995, tail + 1, DRAWS - tail) < 0.025 and comparison["low"] >= 0.1
    assert min(arms["new"]["layers"].values()) >= 3 > min(arms["old"]["layers"].values())
    assert all(each["pearson"] >= 0.4 for own in arms.values() for each in own["agreement"].values())
    reasons = ["comparison-significant-progress", "release-gates-passed", "treatment-recovers-broken-control"]

    calls = sum(1 + reply["looks_up"] + 4 + 2 * 2 * 2 for reply in REPLIES)
    usage = {"calls": calls, "reused": 0, "input_tokens": 20 * calls, "output_tokens": 5 * calls}
    return units | {
        **arms,
        "comparison": comparison,
        "tail": {"kind": "monte-carlo-tail", "status": "significant", "count": tail},
        "decision": {"status": "decided", "verdict": "PROGRESS", "reasons": reasons},
        "usage": usage | {"cost_usd": calls / 1000, "cost_basis": "reported"},
        "gold": gold(units),
    }


if __name__ == "__main__":
    print("{\n" + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in derive().items()) + "\n}")
