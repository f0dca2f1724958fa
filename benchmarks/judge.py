"""How often a real model's replies are valid when it judges under omk's defaults, and how well it judges.

Each question of the example `short-answers` gets its right answer and another question's, so the truth is
known. Serve a model with OpenAI's protocol, and then:

    python -m benchmarks.judge http://127.0.0.1:8080/v1 MODEL
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import mean

import omk_runtime as omk
from omk_runtime.metrics.readings import Observed
from omk_runtime.store.runfile import RunFile

QUESTIONS = Path(__file__).parent.parent / "examples/short-answers/samples.jsonl"
CRITERION = "The answer to the question is correct."
CHECKS = {
    "score from 1 to 5": {"rubric": CRITERION},
    "pass or fail, with a reference": {
        "assertions": [{"type": "meets_criterion", "criterion": CRITERION, "reference": "{{ expected }}"}]
    },
}


def rows(count: int) -> list[dict[str, str]]:
    every = [json.loads(line) for line in QUESTIONS.read_text("utf-8").splitlines()]
    return [
        {
            "input": row["input"],
            "expected": row["expected"],
            "right": f"It is {row['expected']}.",
            "wrong": f"It is {every[at - 1]['expected']}.",
        }
        for at, row in enumerate(every[:count])
    ]


def report(name: str, result: omk.Result) -> None:
    with RunFile.open(Path(result.path)) as run:
        readings = [(each.graded.target, x.result) for each in run.graded() for x in each.graded.readings]
        second_asks = len({each.key for each in run.answers()}) - len(readings)
    right, wrong = (
        [x.value for target, x in readings if target == arm and isinstance(x, Observed)]
        for arm in ("right", "wrong")
    )
    print(f"{name}: {result.verdict or 'no verdict'}")
    print(f"  {len(right) + len(wrong)} of {len(readings)} readings valid, after {second_asks} second asks")
    for target, arm in result.targets.items():
        if arm.unobserved:
            print(f"  {target} lacks {arm.unobserved}")
    if right and wrong:
        auc = mean((ours > theirs) + (ours == theirs) / 2 for ours in right for theirs in wrong)
        print(
            f"  mean {mean(right):.2f} for right answers and {mean(wrong):.2f} for wrong ones; AUC {auc:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--concurrency", type=int, default=2, help="the server's slots")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    options = parser.parse_args()
    suite = {
        "dataset": rows(options.samples),
        "targets": {"wrong": {"column": "wrong"}, "right": {"column": "right"}},
        "providers": {"served": {"base_url": options.url}},
        "judges": [f"served/{options.model}"],
        "run": {"concurrency": options.concurrency},
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, check in CHECKS.items():
            report(name, omk.run(suite | check, folder=options.keep or Path(folder)))


if __name__ == "__main__":
    main()
