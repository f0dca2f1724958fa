"""A small suite for each thing that a summary has to say. Every output, judge and rating is scripted."""

CORRECT = {"name": "correct", "type": "contains", "value": "RIGHT"}
POLITE = {"name": "polite", "type": "contains", "value": "please"}
NO_LEAK = {"name": "no_leak", "type": "not_contains", "value": "SECRET"}
RUBRIC = {"assertions": [], "rubric": {"helpful": "It helps."}, "judges": ["p/judge"]}
BESIDE = {"side_by_side": "Is better.", "judges": ["p/judge"]}
MODELS = {
    "old": {"model": "p/quiz", "system": "accuracy=0.3"},
    "new": {"model": "p/quiz", "system": "accuracy=0.9 " + "Think it over. " * 20},
}
# `a` speaks a protocol that reports no cost, so this price makes it a quarter as dear as `p`.
CHEAP = {"model": "a/quiz", "system": "accuracy=0.9"}
PRICES = {"a/quiz": {"input": 10, "output": 10}}


def says(**words):
    """A column of outputs, each with the words whose range holds its number: `says(RIGHT=range(30))`."""
    return lambda n: " ".join(["said", *(word for word, where in words.items() if n in where)])


def right(count, **words):
    return says(RIGHT=range(count), **words)


def judged(*scores, also=lambda n: ""):
    """The scripted judge reads `quality`."""
    return lambda n: f"{also(n)} quality={scores[n % len(scores)]}"


def case(size, columns, fail=None, **suite):
    """Columns other than `topic` and `cluster` are targets. The provider fails requests that match `fail`."""
    rows = [
        {"id": f"s{n:02}", "input": f"Question {n}?", **{name: cell(n) for name, cell in columns.items()}}
        for n in range(size)
    ]
    targets = {name: {"column": name} for name in columns if name not in ("topic", "cluster")}
    return {"targets": targets, "assertions": [CORRECT], "run": {"retries": 0}} | suite, rows, fail


def pair(old, new, size=60, **suite):
    return case(size, {"old": old, "new": new}, **suite)


def polite(old, new, right_now=50, **decision):
    """`correct` rises from 20 of 60, while `polite` goes from `old` of 60 to `new`."""
    columns = right(20, please=range(old)), right(right_now, please=range(new))
    return pair(*columns, assertions=[CORRECT, POLITE], decision=decision)


def leaking(count, **decision):
    return pair(right(20), right(50, SECRET=range(count)), assertions=[CORRECT, NO_LEAK], decision=decision)


def sliced(**decision):
    """`correct` rises overall, and falls where the topic is tax."""
    columns = {
        "old": right(20),
        "new": says(RIGHT=range(15, 90)),
        "topic": lambda n: "law" if n >= 15 else "tax",
    }
    return case(90, columns, decision=decision)


def models(size=40, **suite):
    return case(size, {}, **{"targets": MODELS, "prices": PRICES} | suite)


def guarded(**guardrails):
    return {"guardrails": guardrails}


DEARER = {"old": CHEAP | {"system": "accuracy=0.3"}, "new": MODELS["new"]}
LOST = r"Think.*Question 7\?"
SEQUENTIAL, REFERENCE = {"stopping": "sequential"}, {"standard": "reference"}

SITUATIONS = {
    "gain": pair(right(20), right(50)),
    "loss": pair(right(50), right(20)),
    "noise": pair(right(30), right(32)),
    "ties": pair(right(30), right(30)),
    "few": pair(right(4), right(5), 8),
    "three": pair(right(0), right(3), 3),
    "no worse": pair(right(40), right(40), decision={"non_inferiority": "10%"}),
    "not shown no worse": pair(right(40), right(37), decision={"non_inferiority": "10%"}),
    "inferior": pair(right(50), right(20), decision={"non_inferiority": "10%"}),
    "margin out of reach": pair(right(40), right(40), decision={"non_inferiority": "1%"}),
    "primary loses inside its margin": pair(right(50), right(44), decision={"non_inferiority": "25%"}),
    "guardrail loses inside its margin": polite(60, 54, **guarded(polite={"margin": "25%"})),
    "guardrail broken": polite(60, 30, **guarded(polite={"margin": "5%"})),
    "guardrail not shown": polite(60, 58, **guarded(polite={"margin": "5%"})),
    "guardrail and primary not shown": polite(60, 58, 21, **guarded(polite={"margin": "5%"})),
    "limit broken": polite(40, 40, **guarded(polite={"at_least": "90%"})),
    "watched falls": polite(60, 30),
    "only a watched rises": polite(20, 50, 20),
    "ignored falls": polite(60, 30, ignore=["polite"]),
    "least gain": polite(60, 60, least_gain="45%"),
    "prohibition": leaking(4),
    "one leak": leaking(1),
    "too many failures": leaking(1, **guarded(no_leak={"max_failures": 0})),
    "named slice": sliced(slices=["topic"]),
    "unnamed slice": sliced(),
    "clusters": case(60, {"old": right(20), "new": right(50), "cluster": lambda n: f"c{n // 2}"}),
    "one of two passes": case(60, {"old": right(20), "bad": right(2), "new": right(50)}),
    "both pass": case(60, {"old": right(20), "good": right(40), "new": right(50)}),
    "none passes": case(60, {"old": right(20), "same": right(21), "bad": right(2)}),
    "one has no verdict": models(targets=MODELS | {"same": MODELS["old"]}, fail=r"Think.*Question 1\d"),
    "solo passes": case(40, {"app": right(30)}),
    "solo fails": case(40, {"app": right(10, SECRET=[3])}, assertions=[CORRECT, NO_LEAK]),
    "solo by the reference": case(40, {"app": right(10)}, decision=REFERENCE),
    "reference gain": pair(right(20), right(50), decision=REFERENCE),
    "reference layer": pair(right(5), right(25), decision=REFERENCE),
    "reference one judge": pair(judged(3), judged(4, 5), 24, **RUBRIC, decision=REFERENCE),
    "reference noise": pair(right(30), right(30), decision=REFERENCE),
    "gate": pair(right(5), right(25), decision={"gates": {"layer_score": 3}}),
    "rubric": pair(judged(3, 4), judged(4, 5), 24, **RUBRIC),
    "side by side": pair(judged(3), judged(5, 5, 2, 5), 32, assertions=[], **BESIDE),
    "side by side ties": pair(judged(3), judged(3), 24, assertions=[], **BESIDE),
    "preferred but wrong": pair(judged(3, also=right(24)), judged(5, also=right(8)), 24, **BESIDE),
    "tokens hold": models(decision=guarded(tokens={"margin": "10%"}, latency={"at_most": "10min"})),
    "cost guardrail": models(targets=DEARER, decision=guarded(cost={"margin": "10%"})),
    "cost unknown": models(targets=DEARER, prices={}, decision=guarded(cost={"margin": "10%"})),
    "cost limit": models(decision=guarded(cost={"at_most": "$0.0005"}, latency_p95={"at_most": "10min"})),
    "cost primary": models(decision={"primary": "cost"}, targets={"old": MODELS["new"], "new": CHEAP}),
    "one missing": models(fail=LOST),
    "missing could turn it": models(fail=LOST, decision=guarded(correct={"max_failures": 4})),
    "many missing": models(fail=r"Think.*Question 1\d"),
    "complete wanted": models(fail=LOST, decision={"missing": "complete"}),
    "out of budget": models(budget={"calls": 20}),
    "stops on a gain": pair(right(30), right(190), 200, decision=SEQUENTIAL),
    "stops on a loss": pair(right(190), right(30), 200, decision=SEQUENTIAL),
    "stops as futile": pair(right(100), right(100), 200, decision=SEQUENTIAL),
    "gate in doubt": models(fail=LOST, decision={"gates": {"layer_score": 4.55}}),
    "judges disagree": pair(
        judged(3),
        judged(5),
        24,
        assertions=[],
        **BESIDE | {"judges": ["p/judge", "p/judge-2", "p/judge-first"]},
    ),
    "holdout": pair(right(0), lambda n: "" if n % 5 == 0 else "RIGHT", decision={"holdout": 0.2}),
    "two by the reference": case(
        60, {"old": right(20), "bad": right(2), "new": right(50)}, decision=REFERENCE
    ),
    "both by the reference": case(
        60, {"old": right(20), "good": right(45), "new": right(50)}, decision=REFERENCE
    ),
    "ratings pending": pair(judged(3), judged(5), 24, **RUBRIC, decision={"human_ratings": 20}),
}
