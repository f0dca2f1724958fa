"""An F1 says how well a classifier does, and its confusion matrix says what it takes for what."""

from collections.abc import Iterator

from omk_policy.release.classes import NO_LABEL
from omk_runtime.report.tables import Table
from omk_runtime.runs.result import Result

MOST_COLUMNS = 12  # with more classes, a matrix is too wide to read
MOST_MISTAKES = 15

Matrix = dict[str, dict[str, int]]


def confusion_tables(result: Result) -> Iterator[Table]:
    for target, arm in result.targets.items():
        for name, measured in arm.metrics.items():
            if measured.confusion:
                yield _table(f"Confusion in {name}, for {target}", measured.confusion)


def _table(title: str, matrix: Matrix) -> Table:
    picked = {label for row in matrix.values() for label in row}
    columns = sorted(picked | matrix.keys(), key=lambda label: (label == NO_LABEL, label))
    if len(columns) > MOST_COLUMNS:
        return _commonest_mistakes(title, matrix)
    rows = [(label, *(f"{matrix[label].get(each, 0):,}" for each in columns)) for label in sorted(matrix)]
    return Table(title, ("expected", *columns), rows, "Each column counts the outputs that picked its label.")


def _commonest_mistakes(title: str, matrix: Matrix) -> Table:
    mistakes = [
        (n, label, picked) for label, row in matrix.items() for picked, n in row.items() if picked != label
    ]
    mistakes.sort(key=lambda each: (-each[0], each[1:]))
    rows = [(label, picked, f"{count:,}") for count, label, picked in mistakes[:MOST_MISTAKES]]
    return Table(
        title,
        ("expected", "picked", "outputs"),
        rows,
        "The commonest mistakes. `--json` has the whole matrix.",
    )
