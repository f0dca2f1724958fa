"""The analysis graph: fold units as they complete, in any order, then draw the conclusions once."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from omk_stats.analysis import Analysis, Coverage, Node, NodeStatus, Stop, graph_of
from omk_stats.correction import correct
from omk_stats.design import Design, Ending
from omk_stats.folding import Folder, Layout, lacking
from omk_stats.method import Method
from omk_stats.picks import picks_of, planned
from omk_stats.readings import Observed, Reading, Unit, Unobserved
from omk_stats.records import digest, fingerprint
from omk_stats.scores import Score
from omk_stats.summary import Target, summarise
from omk_stats.tables import Rows

# The field of `Rows` that holds each table.
TABLES = {
    "judge-replicate-table": "replicate",
    "judge-ensemble-table": "ensemble",
    "dimension-table": "dimension",
    "assertion-layer-table": "assertion",
    "composite-table": "composite",
}
BUCKETS = {
    "missing": "missing",
    "source-unavailable": "missing",
    "invalid": "invalid",
    "evaluation-failed": "failed",
    "not-started": "not_started",
}
WIDTH = 16  # bytes in a fingerprint
UNSEEN = Score()
BROKEN = Unobserved("evaluation-failed", "analysis-node-failed")


class _Ledger:
    """One target's units, each in its canonical place."""

    def __init__(self, units: int, asked: Sequence[tuple[str, str, int]] = ()) -> None:
        self.asked = asked  # the preferences that each unit has
        self.scores = [UNSEEN] * units
        self.prints = {table: bytearray(WIDTH * units) for table in TABLES}
        self.observed = 0
        self.gaps: Counter[tuple[str, str, bool]] = Counter()  # by status, reason and whether censored


class Analyser:
    """Keeps about a hundred bytes for each unit: its rows' fingerprints, and a pointer to its scores."""

    def __init__(self, design: Design, method: Method) -> None:
        self._design, self._method, self._folder = design, method, Folder(design)
        self._positions = {case.id: at for at, case in enumerate(design.cases)}
        self._ledgers = {
            name: _Ledger(len(design.cases) * design.trials, planned(design) if at else ())
            for at, name in enumerate(design.targets)
        }
        self._distinct: dict[Score, Score] = {}  # scores repeat, so equal ones are kept once
        self._errors: dict[str, str] = {}

    def add(self, unit: Unit) -> Rows:
        """Raise ValueError for a unit that the design lacks, or that was added before.

        Readings that are not the planned ones fail their table instead, which blocks its children.
        """
        ledger, position = self._ledgers.get(unit.target), self._positions.get(unit.sample)
        if ledger is None or position is None or not 0 <= unit.trial < self._design.trials:
            raise ValueError(f"{unit.target}, sample {unit.sample}, trial {unit.trial} is not in the design")
        at = position * self._design.trials + unit.trial
        if ledger.scores[at] is not UNSEEN:
            raise ValueError(f"{unit.target}, sample {unit.sample}, trial {unit.trial} was added twice")
        layout = self._folder.layouts[self._design.cases[position].scheme]

        rows, errors = self._folder.fold(unit, layout)
        for table, field in TABLES.items():
            if row := getattr(rows, field):
                ledger.prints[table][at * WIDTH : (at + 1) * WIDTH] = bytes.fromhex(fingerprint(row))
        for table, error in errors.items():
            self._errors[table] = min(error, self._errors.get(table, error))  # the same in any order

        gaps = (
            [BROKEN] * layout.readings
            if errors
            else [gap for each in unit.readings if (gap := lacking(each))]
        )
        for gap in gaps:
            ledger.gaps[gap.status, gap.reason, gap.censored] += 1
        if not errors:
            ledger.observed += sum([isinstance(each.result, Observed) for each in unit.readings])

        score = self._folder.score(rows, unit.faults)
        if gaps and self._method.missing == "worst-case":
            score = self._bounded(score, unit, layout)
        if ledger.asked:
            score = replace(score, picks=self._picks(unit, ledger))
        ledger.scores[at] = self._distinct.setdefault(score, score)
        return rows

    def score(self, unit: Unit) -> Score:
        """Of a unit that was added."""
        return self._ledgers[unit.target].scores[
            self._positions[unit.sample] * self._design.trials + unit.trial
        ]

    def finish(self, ending: Ending, stop: Stop | None = None) -> Analysis:
        """Units never added are censored if the budget ran out, past a `stop` not due, and else not started.

        A cancelled run gets its coverage and its means, and nothing that takes time.
        """
        statuses = self._statuses(ending)
        targets = {name: self._close(ledger, ending, stop) for name, ledger in self._ledgers.items()}
        if statuses["composite-table"] != "completed":  # no statistic may rest on part of a table
            keep = statuses["judge-ensemble-table"] == "completed"
            for name, target in targets.items():
                left = [
                    Score(judged=each.judged if keep else (), faults=each.faults) for each in target.scores
                ]
                targets[name] = target._replace(scores=left)
        arms, comparisons = summarise(self._design, self._method, targets, quick=ending == "cancelled")

        basis = fingerprint((self._design, self._method))
        contents: dict[str, object] = {
            table: [hashlib.sha256(ledger.prints[table]).hexdigest() for ledger in self._ledgers.values()]
            for table in TABLES
        }
        contents["judge-agreement"] = fingerprint([arm.agreement for arm in arms.values()])
        contents["bootstrap-family-table"] = [
            [(a.mean, a.low, a.high, a.units) for a in arms.values()],
            comparisons,
        ]
        contents["critical-dimension-table"] = [each.critical for each in comparisons]
        contents["preference-table"] = [each.side_by_side for each in comparisons]
        contents["stopping-point"] = stop
        if (subset := self._method.subset) and statuses.get("human-correction") == "completed":
            scores = {name: target.scores for name, target in targets.items()}
            comparisons = tuple(correct(c, scores, self._design, self._method, subset) for c in comparisons)
        contents["human-correction"] = [each.ratings for each in comparisons]
        estimates = [*(arm.mean for arm in arms.values()), *(each.estimate for each in comparisons)]
        if statuses["bootstrap-family-table"] == "completed" and None in estimates:
            statuses["bootstrap-family-table"] = "inconclusive"
        nodes: dict[str, Node] = {}
        for name, (version, parents) in graph_of(self._method).items():
            content = [name, version, basis, [nodes[parent].digest for parent in parents], contents[name]]
            named = digest(content) if statuses[name] in ("completed", "inconclusive") else None
            nodes[name] = Node(name, version, parents, statuses[name], named, self._errors.get(name, ""))

        evidence: Literal["complete", "partial", "unresolvable"] = "complete"
        if any(
            status == "source-unavailable" for each in self._ledgers.values() for status, _, _ in each.gaps
        ):
            evidence = "unresolvable"
        elif ending != "completed" or self._errors or any(arm.unobserved for arm in arms.values()):
            evidence = "partial"
        return Analysis(
            basis, ending, evidence, tuple(nodes.values()), _digest(targets), arms, comparisons, stop
        )

    def _picks(self, unit: Unit, ledger: _Ledger) -> tuple[int | None, ...]:
        """Count the unit's preferences among its readings."""
        picks = picks_of(unit.preferences, ledger.asked)
        if picks is None:
            self._errors["preference-table"] = "expected exactly one pick for each judge, repeat and order"
        for result in [each.result for each in unit.preferences] if picks else [BROKEN] * len(ledger.asked):
            if isinstance(result, Observed):
                ledger.observed += 1
            else:
                ledger.gaps[result.status, result.reason, result.censored] += 1
        return picks or ()

    def _bounded(self, score: Score, unit: Unit, layout: Layout) -> Score:
        floor, ceiling = (self._folder.filled(unit, layout, best=best) for best in (False, True))
        return replace(score, floor=floor, ceiling=ceiling)

    def _statuses(self, ending: Ending) -> dict[str, NodeStatus]:
        statuses: dict[str, NodeStatus] = {}
        for name, (_, parents) in graph_of(self._method).items():
            if any(statuses[parent] != "completed" for parent in parents):
                statuses[name] = "blocked"
            elif name in self._errors:
                statuses[name] = "failed"
            else:
                statuses[name] = "cancelled" if ending == "cancelled" and name not in TABLES else "completed"
        return statuses

    def _close(self, ledger: _Ledger, ending: Ending, stop: Stop | None) -> Target:
        """Account for the units that never came."""
        design, scores, gaps = self._design, ledger.scores.copy(), ledger.gaps.copy()
        censored = ending == "budget-exhausted"
        absent = Unobserved("not-started", "budget-censored" if censored else "not-started", censored)
        bounded: dict[int, Score] = {}  # by scheme
        for at, score in enumerate(scores):
            if score is not UNSEEN or stop:
                continue
            scheme = design.cases[at // design.trials].scheme
            layout = self._folder.layouts[scheme]
            gaps[absent.status, absent.reason, censored] += layout.readings + len(ledger.asked)
            if self._method.missing == "worst-case" and ending != "cancelled":
                if scheme not in bounded:
                    readings = tuple(
                        Reading(name, absent, member, n)
                        for name, member, n in (*layout.checks, *layout.ratings)
                    )
                    bounded[scheme] = self._bounded(score, Unit("", "", 0, readings), layout)
                scores[at] = bounded[scheme]

        buckets: Counter[str] = Counter(dict.fromkeys([*BUCKETS.values(), "censored"], 0))
        reasons: Counter[str] = Counter()
        for (status, reason, cut), count in (+gaps).items():
            buckets["censored" if cut else BUCKETS[status]] += count
            reasons[reason] += count
        coverage = Coverage(ledger.observed + gaps.total(), ledger.observed, **buckets)
        return Target(scores, coverage, dict(sorted(reasons.items())))


def _digest(targets: dict[str, Target]) -> str:
    """Of every unit's scores, in canonical order."""
    distinct = {id(score): score for target in targets.values() for score in target.scores}
    prints = {key: fingerprint(score).encode() for key, score in distinct.items()}
    units = b"".join(prints[id(score)] for target in targets.values() for score in target.scores)
    return "sha256:" + hashlib.sha256(units).hexdigest()
