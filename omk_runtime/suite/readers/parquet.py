"""Public datasets and bulk exports come as Parquet, whose reader is too large to install for everyone.

So pyarrow is an extra. The file is read a few rows at a time, and a row's number stands for its line.
"""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import MAX_ROW, too_large, unreadable
from omk_runtime.suite.values import as_text, spelled

_BATCH = 32  # rows


def parquet_rows(path: Path) -> Iterator[tuple[int, Any]]:
    for number, record in enumerate(_records(path), 1):
        place, row = f"{path}:{number}", {}
        for name, value in record.items():
            try:
                row[name] = spelled(_with_data_urls(value))
            except InputError as error:
                error.place = f"{place}: {name}"
                raise
        if sum(len(as_text(value)) for value in row.values() if value) > MAX_ROW:
            raise too_large(place)
        yield number, row


def _with_data_urls(value: Any) -> Any:
    """Hugging Face's datasets hold an image or a PDF as `{bytes, path}`. Its contents tell its real type."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [*map(_with_data_urls, value)]
    if isinstance(value, dict) and value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes):
        return f"data:image/*;base64,{base64.b64encode(value['bytes']).decode()}"
    return value


def _records(path: Path) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow as arrow
        from pyarrow.parquet import ParquetFile
    except ImportError as error:
        fix = "install omk with its `parquet` extra, or `pip install pyarrow`"
        raise InputError(f"reading {path} takes pyarrow, which is not installed", fix) from error
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    try:
        with file:
            table = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            names = table.schema_arrow.names
            if len(set(names)) < len(names):
                raise InputError("two columns have one name", "rename or remove one", place=str(path))
            for batch in table.iter_batches(_BATCH, use_threads=False):
                # Widened as a number, a 32-bit 0.1 would be spelled 0.10000000149011612.
                columns = [
                    one.cast(arrow.string()).cast(arrow.float64()) if one.type == arrow.float32() else one
                    for one in batch.columns
                ]
                yield from arrow.record_batch(columns, names).to_pylist(maps_as_pydicts="strict")
    except (arrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        cause = f"this is not a readable Parquet file: {str(error).strip()}"
        raise InputError(cause, "copy, download or export it again", place=str(path)) from error
