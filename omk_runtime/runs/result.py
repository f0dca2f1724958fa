"""A run's result: what `--json` prints and the Python API returns."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from omk_policy.release import Cause, Decision, Reason, Verdict, decide
from omk_policy.release.results import Arm, Comparison, Ending, Stop
from omk_runtime.analysis.analyser import Analyser
from omk_runtime.analysis.digest import result_digest
from omk_runtime.core.records import Conclusion, Overrun
from omk_runtime.core.tally import Account, Tally
from omk_runtime.plan import Plan
from omk_runtime.store.format1 import Format1File
from omk_runtime.store.runfile import Origin, RunFile
from omk_stats.records import Record


class Compared(Comparison, frozen=True, kw_only=True):
    verdict: Verdict | None
    reasons: tuple[Reason, ...]
    causes: tuple[Cause, ...] = ()


class Used(Account, kw_only=True):
    """The totals of the run and all its resumes, and then its parts."""

    targets: dict[str, Account]
    evaluators: dict[str, Account]  # by the target whose output they read
    users: dict[str, Account] = {}  # the simulated user's, by the target that it talked to
    charged: dict[str, float]  # against the budget: calls, tokens, usd and seconds
    overruns: tuple[Overrun, ...] = ()
    cache_age_s: int | None = None  # of the oldest answer from the cache, when the run began


class Result(Record, frozen=True):
    run_id: str
    path: str
    status: Ending
    message: str  # why the run did not complete
    plan_digest: str
    result_digest: str
    decision: Decision
    targets: dict[str, Arm]
    comparisons: tuple[Compared, ...]
    usage: Used
    stop: Stop | None = None
    # Of a run of omk 0.1.0, whose readers may use fields that today's types lack: what `--json` gives.
    printed: dict[str, Any] | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.decision.verdict

    @property
    def passed(self) -> bool:
        """PROGRESS, or a SOLO that passed."""
        return self.decision.passed

    @property
    def failed_before_any_treatment(self) -> bool:
        """Whether it broke down, as on a wrong key or model name, before it had a score of any treatment."""
        return self.status == "failed" and not any(arm.samples for arm in [*self.targets.values()][1:])

    @property
    def is_quick_try(self) -> bool:
        """Whether it went to its end, and was never meant to have a verdict."""
        return self.status == "completed" and "quick-try" in self.decision.reasons

    def json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self.printed or self)).decode()


def result_of(path: Path, origin: Origin, plan: Plan, conclusion: Conclusion, tally: Tally) -> Result:
    analysis, decision = conclusion.analysis, conclusion.decision
    compared = {
        each.treatment: Compared(**asdict(each), **asdict(decision.treatments[each.treatment]))
        for each in analysis.comparisons
    }
    if plan.policy.epoch and plan.policy.epoch.on_trust:  # a confirmation names no sample
        for name, each in compared.items():
            metrics = {
                key: replace(change, new_failures=("held out",) * len(change.new_failures))
                for key, change in each.metrics.items()
            }
            compared[name] = replace(each, metrics=metrics)
    charged, began = tally.charged, datetime.fromisoformat(origin.created).timestamp()
    return Result(
        origin.id,
        str(path),
        conclusion.ending,
        conclusion.message,
        origin.plan_digest,
        conclusion.digest,
        decision,
        {name: analysis.targets[name] for name in plan.design.targets},
        tuple(compared[name] for name in plan.design.targets if name in compared),
        Used(
            **asdict(tally.total),
            targets=dict(sorted(tally.targets.items())),
            evaluators=dict(sorted(tally.evaluators.items())),
            users=dict(sorted(tally.users.items())),
            charged=asdict(charged) | {"usd": round(charged.usd, 9), "seconds": tally.elapsed_s},
            overruns=tuple(tally.overruns[limit] for limit in sorted(tally.overruns)),
            cache_age_s=None if tally.cached_since is None else max(round(began - tally.cached_since), 0),
        ),
        analysis.stop,
    )


def read_result(run: RunFile) -> Result:
    conclusion = run.conclusion() or unconcluded(run, "cancelled", _why_unconcluded(run))
    result = result_of(run.path, run.origin, run.plan, conclusion, run.tally())
    if isinstance(run, Format1File):
        return replace(result, printed=run.as_printed(msgspec.to_builtins(result)))
    return result


def _why_unconcluded(run: RunFile) -> str:
    if waiting := sum(len(batch.lines) for batch in run.batches()):
        return f"it has {waiting:,} of its requests in batches that are not collected yet"
    return (
        "it was stopped between two batches" if run.origin.batch else "it was killed, or could not be written"
    )


def unconcluded(run: RunFile, ending: Ending, message: str) -> Conclusion:
    """What can be said of a run that never wrote its conclusion: how far it got."""
    plan = run.plan
    analyser = Analyser(plan.design, plan.policy)
    for stored in run.graded():
        analyser.add(stored.graded)
    analysis = analyser.analyse("cancelled")
    decision = decide(plan.policy, analysis)
    return Conclusion(ending, message, 0, analysis, decision, result_digest(analysis, decision))
