"""A run's result: what `--json` prints and the Python API returns."""

from pathlib import Path

import msgspec
from msgspec.structs import asdict

from omk_policy.release import Decision, Finding, Reason, Verdict, decide, result_digest
from omk_runtime.core.records import Conclusion
from omk_runtime.core.tally import Account, Tally
from omk_runtime.plan import Plan
from omk_runtime.store.runfile import Origin, RunFile
from omk_stats.analysis import Arm, Comparison, Stop
from omk_stats.design import Ending
from omk_stats.records import Record


class Compared(Comparison, frozen=True, kw_only=True):
    verdict: Verdict | None
    reasons: tuple[Reason, ...]
    parts: dict[str, Finding] = {}


class Used(Account, kw_only=True):
    """The totals of the run and all its resumes, and then its parts."""

    targets: dict[str, Account]
    evaluators: dict[str, Account]  # by the target whose output they read
    charged: dict[str, float]  # against the budget: calls, tokens, usd and seconds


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

    @property
    def verdict(self) -> Verdict | None:
        return self.decision.verdict

    @property
    def passed(self) -> bool:
        """PROGRESS, or a SOLO that passed its gate."""
        return self.decision.passed

    def json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


def result_of(path: Path, origin: Origin, plan: Plan, conclusion: Conclusion, tally: Tally) -> Result:
    analysis, decision = conclusion.analysis, conclusion.decision
    compared = {
        each.treatment: Compared(**asdict(each), **asdict(decision.treatments[each.treatment]))
        for each in analysis.comparisons
    }
    charged = tally.charged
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
            charged=asdict(charged) | {"usd": round(charged.usd, 9), "seconds": tally.elapsed_s},
        ),
        analysis.stop,
    )


def read_result(run: RunFile) -> Result:
    conclusion = run.conclusion() or unconcluded(run, "cancelled", "it was killed, or could not be written")
    return result_of(run.path, run.origin, run.plan, conclusion, run.tally())


def unconcluded(run: RunFile, ending: Ending, message: str) -> Conclusion:
    """What can be said of a run that never wrote its conclusion: how far it got."""
    from omk_stats.graph import Analyser

    plan = run.plan
    analyser = Analyser(plan.design, plan.policy.method)
    for scored in run.units():
        analyser.add(scored.unit)
    analysis = analyser.finish("cancelled")
    decision = decide(plan.policy, plan.design, analysis)
    return Conclusion(ending, message, 0, analysis, decision, result_digest(analysis, decision))
