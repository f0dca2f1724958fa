"""In Python a result is there to be worked with: read by name, put in a table, shown, or asserted on."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click
import msgspec
from msgspec.structs import asdict, replace

from omk_policy.release.results import Measured
from omk_runtime.errors import InputError
from omk_runtime.report import notebook, terminal
from omk_runtime.report.rows import output_rows
from omk_runtime.report.tables import Depth
from omk_runtime.report.view import view_of
from omk_runtime.runs import result as stored
from omk_runtime.store.runfile import RunFile

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped]

_FLAT = ("sample", "target", "trial", "status", "input", "expected", "output", "error")


class Result(stored.Result, frozen=True):
    """The fields are those of `--json`. The rows and the summary are read from the run's file, at `path`."""

    @classmethod
    def of(cls, result: stored.Result) -> Self:
        """The caller may change its working directory while it holds the result, so the path is absolute."""
        return cls(**asdict(replace(result, path=str(Path(result.path).absolute()))))

    @property
    def metrics(self) -> dict[str, dict[str, Measured]]:
        """By metric and then by target, as in `result.metrics["correct"]["new"].value`."""
        found: dict[str, dict[str, Measured]] = {self.decision.primary: {}}
        for target, arm in self.targets.items():
            for name, measured in arm.metrics.items():
                found.setdefault(name, {})[target] = measured
        return found

    def rows(self) -> list[dict[str, Any]]:
        """One for each output, as `omk export --format jsonl` writes them."""
        with RunFile.open(Path(self.path)) as run:
            return [msgspec.json.decode(msgspec.json.encode(row)) for row in output_rows(run)]

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each output, with a column for each metric and each of the dataset's other columns.

        A name that is taken gets `metrics.` or `columns.` before it.
        """
        import pandas

        rows = self.rows()
        table = {name: [row[name] for row in rows] for name in _FLAT}
        for group in "metrics", "columns":
            for name in dict.fromkeys(name for row in rows for name in row[group]):
                table[f"{group}.{name}" if name in table else name] = [row[group].get(name) for row in rows]
        return pandas.DataFrame(table)

    def summary(self) -> str:
        """What `omk run` prints."""
        with RunFile.open(Path(self.path)) as run:
            return click.unstyle("\n".join(terminal.summary(self, run)))

    def assert_passed(self) -> None:
        """Fail a test, with the summary as its message, unless the verdict is PROGRESS or a passing SOLO."""
        __tracebackhide__ = True  # pytest then points at the test's own line
        if not self.passed:
            raise AssertionError(self.summary())

    def __repr__(self) -> str:
        return f"<Result {self.run_id}: {self.verdict or 'no verdict'} on {self.decision.primary}>"

    def __str__(self) -> str:
        try:
            return self.summary()
        except InputError:  # its file is gone
            return repr(self)

    def _repr_html_(self) -> str | None:
        try:
            with RunFile.open(Path(self.path)) as run:
                return notebook.summary_html(view_of(self, run, Depth.SUMMARY))
        except InputError:
            return None
