"""Runs that omk 0.1.0 stored were decided by a rule that is gone, and they must still open whole.

Only this module knows their layout. It gives the rest of omk today's types, holding the figures and the
verdict that were stored. Samples, attempts, answers and outputs need no translation.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from omk_policy.release import Choices, Decision, Policy, Ratings, Registration
from omk_policy.release.policy import COMPOSITE, SIDE_BY_SIDE, HoldoutCheck, JudgeCheck
from omk_policy.release.results import Analysis, Arm, Change, Comparison, Correction, Measured, Preference
from omk_policy.release.rules import Role, Rule
from omk_policy.release.verdict import Finding
from omk_runtime.analysis.analyser import Stored
from omk_runtime.analysis.reference import TABLES, WIDTH
from omk_runtime.core.ports import Failure
from omk_runtime.core.records import Answer, Conclusion
from omk_runtime.core.scheduler import Work
from omk_runtime.core.tally import Tally, use_of
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.readings import Graded
from omk_runtime.metrics.scores import CompositeScorer
from omk_runtime.metrics.side_by_side import EVEN
from omk_runtime.metrics.tables import Rows
from omk_runtime.plan import Plan
from omk_runtime.plan.design import Design, SampleEntry, Scheme, TargetKind
from omk_runtime.plan.samples import Sample
from omk_runtime.scoring import Label, default_name, scheme_of
from omk_runtime.store.runfile import RunFile, damaged
from omk_stats.records import digest, fingerprint

Json = dict[str, Any]
T = TypeVar("T")

ONLY_CHECKED = ("statistics", "verdict")  # verify cannot recompute these, and holds them to their digests

_KINDS: dict[str, TargetKind] = {"model": "model", "column": "column", "app": "app"}  # the others are code
_PLACE = ("target", "sample", "trial")


class Format1File(RunFile):
    """What `RunFile.open` gives for a file of format 1."""

    format = 1

    def stored_as(self, table: str) -> str:
        return "units" if table == "graded" else table

    @cached_property
    def plan(self) -> Plan:
        """Its policy is for display: it says what was measured and which metric decided."""
        old, end = self.meta("plan"), next(self.read("meta", Json, "conclusion"), None)
        with self._translating("plan"):
            design = self._design(old)
            fields = {name: old[name] for name in ("samples", "targets", "judging", "evaluators", "seed")}
            policy = _policy(old["policy"], design, _primary(old, end))
            return msgspec.convert(fields | {"design": design, "policy": policy}, Plan)

    def conclusion(self) -> Conclusion | None:
        if (old := next(self.read("meta", Json, "conclusion"), None)) is None:
            return None
        with self._translating("conclusion"):
            analysis, decision = _analysis(old["analysis"], self.plan), _decision(old["decision"], self.plan)
            return Conclusion(old["ending"], old["message"], old["blocks"], analysis, decision, old["digest"])

    def added_up(self) -> Tally:
        """0.1.0 also counted a failure that was taken from another run as reused."""
        tally = super().added_up()
        for answer in self.answers():
            if answer.reused and isinstance(answer.outcome, Failure):
                accounts = tally.targets if answer.at.evaluator is None else tally.evaluators
                accounts[answer.at.target].reused += 1
                tally.total.reused += 1
        return tally

    def as_printed(self, result: Json) -> Json:
        """Today's `--json`, with every field that 0.1.0 printed for the run laid over it."""
        if (old := next(self.read("meta", Json, "conclusion"), None)) is None:
            return result
        findings, analysis = old["decision"]["treatments"], old["analysis"]
        compared = {each["treatment"]: each | findings[each["treatment"]] for each in analysis["comparisons"]}
        comparisons = [_overlaid(each, compared[each["treatment"]]) for each in result["comparisons"]]
        stored = {"decision": old["decision"], "targets": analysis["targets"], "comparisons": comparisons}
        return _overlaid(result, stored)

    def work_to_verify(self, work: Work) -> Work:
        """The work, with no rule that could stop it. Its grader knows by the plan to read as 0.1.0 did."""
        policy = replace(work.plan.policy, sequential=False, rfc_tables=False, ratings=None)
        return work._replace(plan=replace(work.plan, policy=policy))

    def as_unit(self, graded: Graded) -> Json:
        """A graded output as a row of the table `units`, with its part of the RFC's tables."""
        rows, _ = self._scorer.rows(self._schemes[graded.sample], graded.readings)
        tables = {name: row for name, row in asdict(rows).items() if row}
        unit = replace(graded, use=None, most=None, delivered=True)
        return {"unit": unit, "rows": {name: getattr(graded, name) for name in _PLACE} | tables}

    def broken_digests(self) -> Iterator[str]:
        """Each part of the conclusion that does not have its stored digest."""
        plan, end = self.meta("plan"), self.meta("conclusion")
        with self._translating("conclusion"):
            analysis = end["analysis"]
            basis = fingerprint([plan["design"], plan["policy"]["method"]])
            if (analysis["basis"], analysis["ending"]) != (basis, end["ending"]):
                yield "the analysis"
            parts = [analysis["scores"], analysis["targets"], analysis["comparisons"], end["decision"]]
            if digest(parts) != end["digest"]:
                yield "the result"
            contents = self._table_contents() | _statistics_contents(analysis)
            digests = {node["name"]: node["digest"] for node in analysis["nodes"]}
            for node in (each for each in analysis["nodes"] if each["digest"] is not None):
                name, parents = node["name"], [digests[parent] for parent in node["parents"]]
                if digest([name, node["version"], basis, parents, contents[name]]) != node["digest"]:
                    yield f"the node `{name}`"

    def _stored(self, sample: str | None) -> Iterator[Stored]:
        calls = lru_cache(maxsize=256)(self._calls)  # the rows of one sample lie close together
        for old in self.read("graded", Json, sample):
            with self._translating("units"):
                graded, rows = msgspec.convert(old["unit"], Graded), _known(Rows, old["rows"])
            answers = calls(graded.sample).get((graded.target, graded.trial), {})
            last = [answers[step] for step in sorted(answers)]
            delivered = not any(isinstance(each.outcome, Failure) for each in last)
            yield Stored(replace(graded, use=use_of(last), delivered=delivered), rows=rows)

    def _calls(self, sample: str) -> dict[tuple[str, int], dict[int, Answer]]:
        """By target and trial, the last answer to each of the target's own calls."""
        calls: dict[tuple[str, int], dict[int, Answer]] = {}
        for answer in self.answers(sample):
            if answer.at.evaluator is None:
                calls.setdefault((answer.at.target, answer.at.trial), {})[answer.at.step] = answer
        return calls

    def _design(self, plan: Json) -> Design:
        """0.1.0 gave its assertions no names, so each counts in the metric of its type."""
        old, numbers, schemes = plan["design"], dict[Scheme, int](), dict[str, int]()
        for sample in self.read("samples", Sample):
            labels = [Label(default_name(each), checks_answer=False) for each in sample.assertions]
            schemes[sample.id] = numbers.setdefault(scheme_of(sample, labels), len(numbers))
        if gone := next((name for name, _, _ in old["cases"] if name not in schemes), None):
            raise damaged(self.path, f"sample {gone} is gone from `samples`")
        return Design(
            targets=tuple(old["targets"]),
            samples=tuple(SampleEntry(name, schemes[name], cluster) for name, _, cluster in old["cases"]),
            schemes=tuple(numbers),
            trials=old.get("trials", 1),
            judges=tuple(old.get("members", ())),
            repeats=old.get("replicates", 1),
            side_by_side=old.get("side_by_side", False),
            kinds={name: _KINDS.get(each["kind"], "code") for name, each in plan["targets"].items()},
        )

    @cached_property
    def _scorer(self) -> CompositeScorer:
        return CompositeScorer(self.plan.design)

    @cached_property
    def _schemes(self) -> dict[str, int]:
        return {each.id: each.scheme for each in self.plan.design.samples}

    def _table_contents(self) -> Json:
        """What the digest of each of the RFC's tables covers: its rows' fingerprints, in the plan's order."""
        design, unread = self.plan.design, self.unread()
        positions = {each.id: at for at, each in enumerate(design.samples)}
        size = WIDTH * len(design.samples) * design.trials
        prints = {table: {target: bytearray(size) for target in design.targets} for table in TABLES}
        for rows in (each["rows"] for each in self.read("graded", Json)):
            at = WIDTH * (positions[rows["sample"]] * design.trials + rows["trial"])
            for table, field in TABLES.items():
                if field in rows and rows["sample"] not in unread:
                    prints[table][rows["target"]][at : at + WIDTH] = bytes.fromhex(fingerprint(rows[field]))
        return {
            table: [hashlib.sha256(each).hexdigest() for each in own.values()]
            for table, own in prints.items()
        }

    @contextmanager
    def _translating(self, what: str) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError) as error:
            raise damaged(self.path, f"`{what}` is not as omk 0.1.0 wrote it ({error!r})") from error


def _primary(plan: Json, conclusion: Json | None) -> str:
    alone = plan["policy"]["method"].get("side_by_side") == "alone"
    decided = conclusion is not None and "decided-side-by-side" in conclusion["decision"]["reasons"]
    return SIDE_BY_SIDE if alone or decided else COMPOSITE


def _policy(old: Json, design: Design, primary: str) -> Policy:
    method = old["method"]
    choices = Choices(primary=primary, design=method["design"], alpha=method["alpha"], seed=method["seed"])
    policy, level = seal_policy(design, choices), method["alpha"] / 2
    margin = method["margin"] if primary == COMPOSITE else None
    shown = {name: Rule(name, "shown", level) for name in policy.rules if name != primary}
    share, subset = method["holdout"], method.get("subset")
    return replace(
        policy,
        standard=old["standard"],
        rules={primary: Rule(primary, "primary", level, margin)} | shown,
        missing=method["missing"],
        clusters=method["clusters"],
        sequential=method["stopping"] == "sequential",
        fewest_units=old["minimum_comparison_units"],
        judge_check=JudgeCheck(
            old["judge_dissent_pearson"], old["judge_closeness"], old["single_judge"] != "accept"
        ),
        resamples=method["resamples"],
        rfc_tables=old["standard"] == "reference",
        lenient_readings=old["wrapped_replies"],
        holdout=share and HoldoutCheck(share, old["holdout_gap"], old["minimum_scorable_per_partition"]),
        ratings=subset and Ratings(subset["units"], subset["sealed"], subset.get("ratings", {})),
        epoch=msgspec.convert(old.get("epoch"), Registration | None),
    )


def _analysis(old: Json, plan: Plan) -> Analysis:
    """A target's `mean` and a comparison's `estimate` stay the composite's, whichever metric decided."""
    policy, (control, *treatments) = plan.policy, plan.design.targets
    compared = {each["treatment"]: each for each in old["comparisons"]}
    metrics: dict[str, dict[str, Measured]] = {name: {} for name in plan.design.targets}
    for name, arm in old["targets"].items() if COMPOSITE in policy.metrics else ():
        metrics[name][COMPOSITE] = Measured(arm["mean"], arm["low"], arm["high"], arm["units"])
    for name, each in compared.items():
        if beside := each.get("side_by_side"):
            units = beside["contrast"]["units"]
            metrics[name][SIDE_BY_SIDE] = Measured(beside["win_rate"], beside["low"], beside["high"], units)
            metrics[control][SIDE_BY_SIDE] = Measured(EVEN, EVEN, EVEN, units)
    return _known(
        Analysis,
        old,
        values=old["scores"],
        targets={name: _known(Arm, old["targets"][name], metrics=own) for name, own in metrics.items()},
        comparisons=[_comparison(compared[name], policy) for name in treatments if name in compared],
    )


def _comparison(old: Json, policy: Policy) -> Comparison:
    def change(figures: Json, role: Role = "shown") -> Change:
        return _known(Change, figures, role=role, level=old["level"])

    metrics, preference, correction = {}, None, None
    if COMPOSITE in policy.metrics:
        metrics[COMPOSITE] = change(old, policy.rules[COMPOSITE].role)
    if beside := old.get("side_by_side"):
        preference = _known(Preference, beside)
        rates = {"estimate": beside["win_rate"], "low": beside["low"], "high": beside["high"]}
        gains = {name: None if rate is None else round(rate - EVEN, 12) for name, rate in rates.items()}
        metrics[SIDE_BY_SIDE] = change(beside["contrast"] | gains, policy.rules[SIDE_BY_SIDE].role)
    if rated := old.get("ratings"):
        correction = Correction(
            corrected=change(rated["corrected"]),
            alone=change(rated["alone"]),
            judged=metrics,
            weight=rated["weight"],
            correlation=None,
            bias={name: change(each) for name, each in rated["bias"].items()},
        )
    metrics = {name: metrics[name] for name in policy.rules if name in metrics}
    return _known(Comparison, old, metrics=metrics, side_by_side=preference, ratings=correction)


def _decision(old: Json, plan: Plan) -> Decision:
    """Built by hand, since decoding would refuse the reasons that only 0.1.0 gave."""
    overall = Finding(old["verdict"], tuple(old["reasons"]))
    own = {name: Finding(each["verdict"], tuple(each["reasons"])) for name, each in old["treatments"].items()}
    deciding = next((name for name, each in own.items() if each == overall), None)
    return Decision(
        status=old["status"],
        verdict=overall.verdict,
        reasons=overall.reasons,
        treatments=own,
        passed=old["passed"],
        primary=plan.policy.primary.name,
        best=deciding if old["passed"] and len(own) == 1 else None,  # 0.1.0 chose none among several
        deciding=deciding,
        epoch=msgspec.convert(old.get("epoch"), Registration | None),
    )


def _statistics_contents(analysis: Json) -> Json:
    """What the digest of each node of statistics covers."""
    arms, comparisons = analysis["targets"].values(), analysis["comparisons"]
    unrated = [{name: value for name, value in each.items() if name != "ratings"} for each in comparisons]
    return {
        "judge-agreement": fingerprint([arm["agreement"] for arm in arms]),
        "bootstrap-family-table": [[[a["mean"], a["low"], a["high"], a["units"]] for a in arms], unrated],
        "critical-dimension-table": [each.get("critical", {}) for each in comparisons],
        "preference-table": [each.get("side_by_side") for each in comparisons],
        "stopping-point": analysis.get("stop"),
        "human-correction": [each.get("ratings") for each in comparisons],
    }


def _known(kind: type[T], old: Mapping[str, Any], **translated: object) -> T:
    """One of today's records, from those stored fields that it still has."""
    names = kind.__struct_encode_fields__  # type: ignore[attr-defined]
    return msgspec.convert({name: old[name] for name in names if name in old} | translated, kind)


def _overlaid(new: Json, old: Json) -> Json:
    both = (name for name in old if isinstance(old[name], dict) and isinstance(new.get(name), dict))
    return new | old | {name: _overlaid(new[name], old[name]) for name in both}
