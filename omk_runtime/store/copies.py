"""After a kill, a run's latest answers are in a log beside its file, and a plain copy would lack them."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from omk_runtime.store.runfile import RunFile


def whole_file(run: RunFile) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "copy.omk")
        with closing(sqlite3.connect(path)) as copy:
            run.back_up(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        with path.open("rb") as file:
            yield from iter(partial(file.read, 1 << 20), b"")
