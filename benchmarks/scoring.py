"""omk's metrics against public data and other tools' figures, and the time that macro F1 takes.

    python -m benchmarks.scoring FOLDER

FOLDER holds these files, which are not part of omk:

    gsm8k_outputs_first200.jsonl   GSM8K's model solutions (Cobbe et al. 2021): `question`, `ground_truth`,
                                   and for each of four systems `{solution, is_correct}`
    banking77_predictions.csv      BANKING77 (Casanueva et al. 2020): `text`, `category`, and two classifiers'
                                   answers in `naive_bayes` and `linear_svm`
    tau_airline_rewards.csv        tau-bench (Yao et al. 2024): `task_id`, and `trial_0` to `trial_3`

It needs the `dev` extra, for scikit-learn and pytrec_eval. It exits 1 if any figure differs.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import pytrec_eval
from sklearn.metrics import f1_score

import omk_runtime as omk
from omk_runtime.store.runfile import RunFile

Row = tuple[str, float, float]  # what is measured, omk's figure and the reference's

SYSTEMS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
CLASSIFIERS = ("naive_bayes", "linear_svm")
MACRO_F1 = {"metrics": {"f1": {"type": "macro_f1", "value": "{{ expected }}"}}}
PASS_RATE = {"assertions": [{"type": "equals", "value": "{{ expected }}"}]}
# pass^k as its authors published it, and pass@k by counting every draw of k trials.
TAU = {"pass_all": (0.420, 0.273, 0.220, 0.200), "pass_any": (0.420, 0.567, 0.660, 0.720)}


def columns(*names: str) -> dict[str, Any]:
    return {"targets": {name: {"column": name} for name in names}}


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def gsm8k(data: Path, runs: Path) -> Iterator[Row]:
    lines = (data / "gsm8k_outputs_first200.jsonl").read_text("utf-8").splitlines()
    source = {str(row["item_id"]): row for row in map(json.loads, lines)}
    dataset = [
        {"id": name, "input": row["question"], "expected": row["ground_truth"]}
        | {system: row[system]["solution"] for system in SYSTEMS}
        for name, row in source.items()
    ]
    assertions = [{"type": "number", "value": "{{ expected }}"}]
    result = omk.run({"dataset": dataset, "assertions": assertions} | columns(*SYSTEMS), folder=runs)
    with RunFile.open(Path(result.path)) as run:
        graded = [each.graded for each in run.graded()]
    same = sum(x.readings[0].result.value == source[x.sample][x.target]["is_correct"] for x in graded)
    yield "GSM8K: solutions on which `number` equals the source's flag", same, len(source) * len(SYSTEMS)


def banking77(data: Path, runs: Path) -> Iterator[Row]:
    path = data / "banking77_predictions.csv"
    suite = {"dataset": str(path.absolute()), "columns": {"input": "text", "expected": "category"}}
    result, rows = omk.run(suite | columns(*CLASSIFIERS) | MACRO_F1, folder=runs), table(path)
    for name in CLASSIFIERS:
        theirs = f1_score([row["category"] for row in rows], [row[name] for row in rows], average="macro")
        yield f"BANKING77: macro F1 of {name}", result.targets[name].mean, round(theirs, 6)


def tau_bench(data: Path, runs: Path) -> Iterator[Row]:
    rewards = {row["task_id"]: row for row in table(data / "tau_airline_rewards.csv")}

    def replay(task: str) -> str:
        """Each call gives the task's next trial."""
        with (runs / f"task-{task}").open("a") as count:
            trial = count.tell()
            count.write(".")
        return rewards[task][f"trial_{trial}"]

    suite = {
        "dataset": [{"input": task} for task in rewards],
        "targets": {"agent": {"python": replay}},
        "trials": 4,
        "assertions": [{"name": "solved", "type": "number", "value": 1}],
        "metrics": {f"{x}_{k}": {"type": x, "of": "solved", "k": k} for x in TAU for k in (1, 2, 3, 4)},
        "run": {"concurrency": 1},
    }
    found = omk.run(suite, folder=runs).targets["agent"].metrics
    for kind, figures in TAU.items():
        for k, theirs in enumerate(figures, 1):
            yield f"tau-bench: {kind}, k = {k}", round(found[f"{kind}_{k}"].value, 3), theirs


def retrieval(runs: Path) -> Iterator[Row]:
    draw, passages = random.Random(0), [f"p{n}" for n in range(40)]
    grades = {
        str(n): {x: draw.randint(1, 3) for x in draw.sample(passages, draw.randint(1, 8))} for n in range(500)
    }
    rankings = {query: draw.sample(passages, draw.randint(1, 20)) for query in grades}

    def search(query: str) -> dict[str, Any]:
        return {"output": "-", "retrieved": [{"id": name, "text": "-"} for name in rankings[query]]}

    metrics = {
        "recall_5": {"type": "recall_at_k", "k": 5},
        "P_5": {"type": "precision_at_k", "k": 5},
        "recip_rank": {"type": "mrr"},
        "ndcg": {"type": "ndcg"},
        "ndcg_cut_10": {"type": "ndcg", "k": 10},
    }
    suite = {
        "dataset": [{"input": query, "relevant": each} for query, each in grades.items()],
        "targets": {"search": {"python": search}},
        "metrics": {name: each | {"values": "{{ relevant }}"} for name, each in metrics.items()},
    }
    found = omk.run(suite, folder=runs).targets["search"].metrics
    scores = {
        query: {name: -float(rank) for rank, name in enumerate(each)} for query, each in rankings.items()
    }
    theirs = pytrec_eval.RelevanceEvaluator(grades, set(metrics)).evaluate(scores).values()
    for name in metrics:
        yield (
            f"500 random rankings: {name}",
            round(found[name].value, 6),
            round(mean(x[name] for x in theirs), 6),
        )


def timings(data: Path, runs: Path, samples: int) -> Iterator[str]:
    """Whole runs, from reading the file to the verdict, on BANKING77's rows drawn again and again."""
    path, rows = (
        runs / "many.jsonl",
        random.Random(0).choices(table(data / "banking77_predictions.csv"), k=samples),
    )
    with path.open("w", encoding="utf-8") as file:
        for at, row in enumerate(rows):
            own = {"input": f"{at} {row['text']}", "expected": row["category"]}
            print(json.dumps(own | {name: row[name] for name in CLASSIFIERS}), file=file)
    seconds = {}
    for name, check in ("a pass rate", PASS_RATE), ("macro F1", MACRO_F1):
        started = time.process_time()
        omk.run({"dataset": str(path)} | columns(*CLASSIFIERS) | check, folder=runs)
        seconds[name] = time.process_time() - started
        yield f"{name}, two targets, {samples:,} samples: {seconds[name]:.1f} s of CPU"
    yield f"ratio: {seconds['macro F1'] / seconds['a pass rate']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=50_000, help="for the timing; 0 leaves it out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, runs = options.folder, Path(folder)
        rows = [*gsm8k(data, runs), *banking77(data, runs), *tau_bench(data, runs), *retrieval(runs)]
        for name, ours, theirs in rows:
            print(f"{name:<62}{ours:<10}{theirs:<10}{'' if ours == theirs else 'DIFFERS'}")
        for line in timings(data, runs, options.samples) if options.samples else ():
            print(line)
    raise SystemExit(any(ours != theirs for _, ours, theirs in rows))


if __name__ == "__main__":
    main()
