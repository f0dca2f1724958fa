from pathlib import Path

import omk_runtime as omk
from omk_runtime.report import terminal
from omk_runtime.report.tables import Depth
from omk_runtime.report.view import view_of
from omk_runtime.store.runfile import RunFile

COLUMNS = {"old": {"column": "old"}, "new": {"column": "new"}}


def run(folder, rows, **suite):
    """A run of the rows' own `old` and `new`, verified."""
    dataset = [{"id": f"s{at:04}", "input": f"Question {at}", **row} for at, row in enumerate(rows)]
    return omk.verify(omk.run({"dataset": dataset, "targets": COLUMNS} | suite, folder=folder))


def printed(result, depth=Depth.SUMMARY):
    with RunFile.open(Path(result.path)) as file:
        return "\n".join(terminal.lines(view_of(result, file, depth)))
