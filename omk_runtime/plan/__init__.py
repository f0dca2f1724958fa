"""The sealed plan: everything that decides a run's result, as plain data.

A plan and its samples are enough to rebuild every request, so a run verifies without its suite.
Keys, limits, prices and `run` settings decide no result, and are not here.
"""

from typing import Any

import msgspec

from omk_policy.release import Policy
from omk_runtime.plan.design import Design
from omk_runtime.plan.models import Model, SimulatedUser
from omk_runtime.plan.targets import ModelTarget, Target
from omk_stats.records import Record, digest, fingerprint

TRACE_LIMIT = 40_000  # characters, by default


class Judging(Record, frozen=True):
    judges: dict[str, Model]  # by name. The first also answers the LLM assertions
    length_debias: bool
    trace: bool  # whether the judges of a criterion see the trace, where there is one
    trace_limit: int = TRACE_LIMIT
    structured: tuple[str, ...] = ()  # the judges whose replies are held to a schema from the start
    embeddings: Model | None = None


class Plan(Record, frozen=True):
    design: Design
    samples: str  # the digest of the samples' fingerprints, in the design's order
    targets: dict[str, Target]
    judging: Judging
    evaluators: dict[str, str]  # the fingerprint of each algorithm and prompt in use
    policy: Policy
    seed: int  # of the order of blocks
    user: SimulatedUser | None = None

    def models(self) -> list[Model]:
        targets = [target.model for target in self.targets.values() if isinstance(target, ModelTarget)]
        embeddings = [self.judging.embeddings] if self.judging.embeddings else []
        user = [self.user.model] if self.user else []
        return [*targets, *self.judging.judges.values(), *embeddings, *user]

    def versions(self) -> dict[str, str]:
        """Of each target and provider that has one, by its key in the suite."""
        found = {f"targets.{name}": getattr(target, "version", None) for name, target in self.targets.items()}
        found |= {f"providers.{model.provider}": model.version for model in self.models()}
        return {key: version for key, version in sorted(found.items()) if version is not None}

    def digest(self) -> str:
        return plan_digest(msgspec.to_builtins(self))


def plan_digest(fields: dict[str, Any]) -> str:
    """Of a plan as it is stored. It reads only the fields that are there, so a later omk gets the same."""
    return digest(fields | {"design": fingerprint(fields["design"])})
