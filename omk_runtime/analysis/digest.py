"""Two people who hold the same result should be able to tell so from one line, in any version of omk.

So the digest names each field that it covers. A field that is added later changes no digest.
"""

from omk_policy.release import Decision
from omk_policy.release.results import Analysis
from omk_stats.records import digest


def result_digest(analysis: Analysis, decision: Decision) -> str:
    """Of the values, the figures and the decision, wherever the answers came from.

    Cost, tokens and latency vary from run to run, and are left out unless they decide.
    """
    changes = {
        each.treatment: {
            name: {"estimate": change.estimate, "low": change.low, "high": change.high, "role": change.role}
            for name, change in each.metrics.items()
            if not (change.relative and change.role == "shown")
        }
        for each in analysis.comparisons
    }
    findings = {name: [each.verdict, each.reasons] for name, each in decision.treatments.items()}
    return digest(
        {
            "values": analysis.values,
            "targets": {
                name: {"mean": arm.mean, "low": arm.low, "high": arm.high, "unobserved": arm.unobserved}
                for name, arm in analysis.targets.items()
            },
            "changes": changes,
            "decision": {"verdict": decision.verdict, "reasons": decision.reasons, "treatments": findings},
            "epoch": decision.epoch and [decision.epoch.id, decision.epoch.digest, decision.epoch.role],
        }
    )
