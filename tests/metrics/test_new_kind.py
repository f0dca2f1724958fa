"""A new kind of metric is one module and its line in `KINDS`. Nothing else needs to know it."""

from types import SimpleNamespace

import omk_runtime as omk
from omk_policy.release import Metric
from omk_runtime.metrics import KINDS
from omk_runtime.metrics.kind import all_units
from omk_runtime.report.markdown import markdown
from omk_runtime.store.runfile import RunFile


def declare(design, taken, ignored):
    yield Metric("misses", "misses", "checks", "lower", (0, 2), all_units(design), graded=True)


def measurer(design, metrics):
    def measure(output):
        missed = sum(not each.result.value for each in output.graded.readings)
        yield "misses", missed, missed, missed

    return measure


def test_a_new_kind_can_decide_a_run_and_shows_in_its_report(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "misses", SimpleNamespace(RESERVED=(), declare=declare, measurer=measurer))
    suite = {
        "dataset": [{"input": n, "old": "a", "new": "ab", "odd": n % 2} for n in range(40)],
        "targets": {"old": {"column": "old"}, "new": {"column": "new"}},
        "assertions": [{"type": "contains", "value": letter} for letter in "ab"],
        "decision": {"primary": "misses", "guardrails": {"misses": {"at_most": 0.5}}},
    }
    result = omk.verify(omk.run(suite, folder=tmp_path))
    (compared,) = result.comparisons
    assert (result.verdict, compared.estimate, compared.wins) == ("PROGRESS", -1, 40)
    assert [each.change.estimate for each in compared.slices] == [-1, -1]
    with RunFile.open(tmp_path / f"{result.run_id}.omk") as run:
        assert b"lowers misses from 1.00 to 0.00" in b"".join(markdown(run))
