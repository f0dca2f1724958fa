"""GEPA (Agrawal and others, 2025) rewrites a prompt from its failures, and keeps each that wins some row.

The `gepa` library chooses which prompt to rewrite and on which rows. This adapter gives it omk's scores and
omk's proposer, so the library makes no call of its own.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, cast

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from gepa.proposer.base import CandidateProposal
from msgspec.structs import replace

from omk_runtime.improve.copying import CopyFinder
from omk_runtime.improve.measuring import Scored, Tried, try_prompt
from omk_runtime.improve.outcome import Outcome, Proposal
from omk_runtime.improve.proposer import Proposer
from omk_runtime.improve.steps import Spent, Steps, Stopped
from omk_runtime.studies.registry.contents import content, content_columns, said
from omk_runtime.suite import Suite

BATCH = 10  # rows that a proposal is tried on, before it is scored on all
ROUNDS = 20  # for each proposal, at most. A round whose rows all pass asks for none
PART = "system"


def search(suite: Suite, steps: Steps, tell: Callable[[Outcome], None]) -> Outcome:
    """`suite` has the control, a treatment that takes each prompt, and only the rows to search on.

    `tell` hears of the control's score, and of each proposal once it is settled. Raises Stopped.
    """
    try:
        adapter = _Adapter(suite, steps, tell)
    except Spent as spent:
        raise Stopped(f"the control could not be measured: {spent}") from None
    stop: Literal["proposals", "budget", "no-failures"]
    try:
        optimize(
            seed_candidate={PART: adapter.original},
            trainset=adapter.ids,
            adapter=cast(Any, adapter),
            acceptance_criterion=adapter,
            reflection_minibatch_size=min(BATCH, len(adapter.ids)),
            perfect_score=adapter.perfect,
            stop_callbacks=adapter.should_stop,
            logger=adapter,
            track_best_outputs=False,
            seed=suite.plan.seed,
        )
        stop = "proposals" if len(adapter.proposals) == suite.config.improve.proposals else "no-failures"
    except Spent:
        stop = "budget"
    return replace(adapter.outcome(), stop=stop)


class _Adapter:
    def __init__(self, suite: Suite, steps: Steps, tell: Callable[[Outcome], None]) -> None:
        self._suite, self._steps, self._tell, self._rounds = suite, steps, tell, 0
        self.ids = [each.id for each in suite.plan.design.samples]
        self.original: str = getattr(suite.plan.targets[suite.plan.design.targets[0]], "system", None) or ""
        self.proposals: list[Proposal] = []
        samples, columns = [suite.samples[name] for name in self.ids], content_columns(suite)
        inputs = [content(replace(each, task=replace(each.task, context=None)), columns) for each in samples]
        answers = [said(part) for each in samples for part in (each.expected, each.task.context)]
        self._finder = CopyFinder(inputs, answers, self.original)
        self._tried = {self.original: try_prompt(steps, suite, None, self.ids)}  # those scored on every row
        primary = suite.plan.policy.primary
        seen = [each.score or 0 for each in self._tried[self.original].samples.values()]
        ends = [primary.sign * end for end in primary.range] if primary.range else [min(seen), float("inf")]
        self._worst, self.perfect = min(ends), max(ends)
        self._told = 0
        tell(self.outcome())

    def outcome(self) -> Outcome:
        sign = self._suite.plan.policy.primary.sign
        gains = [each for each in self.proposals if each.fate == "scored" and sign * (each.change or 0) > 0]
        return Outcome(
            primary=self._suite.plan.policy.primary,
            rows=len(self.ids),
            original=self.original,
            value=self._tried[self.original].value,
            proposals=tuple(self.proposals),
            best=max(gains, key=lambda each: sign * (each.change or 0), default=None),
        )

    def should_stop(self, gepa_state: object) -> bool:
        if self._told < len(self.proposals):
            self._told = len(self.proposals)
            self._tell(self.outcome())
        self._rounds += 1
        most = self._suite.config.improve.proposals
        return len(self.proposals) >= most or self._rounds > ROUNDS * most

    def evaluate(
        self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Scored, None]:
        tried = self._try(candidate[PART], batch)
        scored = [tried.samples[name] if tried else Scored(None, {}) for name in batch]
        scores = [self._worst if each.score is None else each.score for each in scored]
        return EvaluationBatch([None] * len(batch), scores, scored)

    def _try(self, prompt: str, batch: list[str]) -> Tried | None:
        """None for a prompt that is dropped. It then gets the worst scores, and so is never rewritten."""
        if prompt not in self._tried:
            if self.proposals[-1].fate != "worse":
                return None
            tried = try_prompt(self._steps, self._suite, prompt, {*batch})
            if len(tried.samples) < len(self.ids):
                return tried
            self._tried[prompt] = tried
            self.proposals[-1] = replace(
                self.proposals[-1],
                fate="breaks-rule" if tried.broken else "scored",
                value=tried.value,
                change=tried.change,
                broken=tried.broken,
            )
        return None if self._tried[prompt].broken else self._tried[prompt]

    def should_accept(self, proposal: CandidateProposal[Any], state: object) -> bool:
        """Ten rows often miss a true gain. So only a loss past one standard error counts."""
        pairs = zip(
            proposal.subsample_scores_before or (), proposal.subsample_scores_after or (), strict=True
        )
        changes = [after - before for before, after in pairs]
        return self.proposals[-1].fate in ("worse", "scored") and sum(changes) >= -math.hypot(*changes)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Scored, None],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        pairs = zip(eval_batch.trajectories or (), eval_batch.scores, strict=True)
        return {PART: [each.case for each, score in pairs if score < self.perfect and each.case]}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        if not self._steps.allowance.covers_a_proposal():
            raise Spent
        number = len(self.proposals) + 1
        prompt = Proposer(self._suite).propose(self._steps, candidate[PART], reflective_dataset[PART], number)
        proposal = Proposal(number, prompt, "worse")
        if not prompt:
            proposal = replace(proposal, fate="unusable")
        elif prompt in self._tried:
            proposal = replace(proposal, fate="repeat")
        elif self._finder.copies(prompt):
            proposal = replace(proposal, fate="copies-rows")
        self.proposals.append(proposal)
        return {PART: prompt}

    def log(self, message: str) -> None:
        """The library's own account of each round, which `tell` replaces."""
