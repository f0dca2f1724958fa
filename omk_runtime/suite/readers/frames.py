"""A suite that is built in Python may have a pandas DataFrame as its dataset.

Iterating over one gives its column names, and it has marks of its own for a gap. `listed_rows` turns it
into the rows that a file would give, without importing pandas.
"""

from collections.abc import Iterable
from typing import Any

from omk_runtime.errors import InputError


def listed_rows(dataset: Iterable[Any]) -> list[Any]:
    """The rows of a DataFrame, or of any other iterable."""
    return _frame_rows(dataset) if hasattr(dataset, "iloc") and hasattr(dataset, "columns") else list(dataset)


def _frame_rows(frame: Any) -> list[dict[Any, Any]]:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    if not frame.columns.is_unique:
        cause = f"two columns are named `{frame.columns[frame.columns.duplicated()][0]}`"
        raise InputError(cause, "rename or remove one", place="dataset")
    columns = [_cells(frame[name]) for name in frame.columns]
    return [dict(zip(frame.columns, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _cells(column: Any) -> list[Any]:
    gaps = column.isna()
    if column.dtype.kind == "f" and gaps.any():  # one gap makes pandas turn 42 into 42.0
        column = column.convert_dtypes()
    elif column.dtype.kind == "M" and (column.dt.normalize() == column)[~gaps].all():
        column = column.dt.date
    return [None if gap else cell for gap, cell in zip(gaps, column.array, strict=True)]
