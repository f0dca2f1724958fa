"""The identity of each instrument, so that one run never mixes the readings of two."""

from collections.abc import Set
from functools import cache

from omk_runtime.errors import InputError
from omk_runtime.plan import Judging, Plan
from omk_runtime.scoring import conversations, criterion_prompts, side_by_side
from omk_runtime.scoring.prompts import ATTACHED, PROMPTS, rubric_prompt
from omk_stats.records import digest

# Raise an algorithm's version with any change that could alter a reading or a request.
_VERSIONS = {"assertions": 2, "custom": 2, "judge-replies": 2, "trace-summary": 1, "metrics": 1}
# omk 0.1.0 had version 1 of these, which the grader still knows so that its runs verify.
_FIRST_RELEASE = {name: digest([name, 1]) for name in ("assertions", "custom", "judge-replies")}

OWN_CRITERION = "criterion-options"  # stands among the types in use for a dimension that has any


@cache
def _current() -> dict[str, str]:
    algorithms = {name: digest([name, version]) for name, version in _VERSIONS.items()}
    parts = {
        OWN_CRITERION: digest(criterion_prompts.PARTS),
        "conversation": digest(conversations.FOR_JUDGES),
        "attachments": digest(ATTACHED),
        "whole-trace": digest(criterion_prompts.WHOLE_TRACE),
    }
    frozen = {name: prompt.digest() for name, prompt in (PROMPTS | side_by_side.PROMPTS).items()}
    return algorithms | parts | frozen


def fingerprints(
    types: Set[str], rubric: bool, judging: Judging, *, compares: bool = False, guarded: bool = False
) -> dict[str, str]:
    """`Plan.evaluators`, given the `type` of each assertion in use and whether any sample has a rubric."""
    used = {name if name in _current() else "assertions" for name in types}
    if "meets_criterion" in types:
        used.add(OWN_CRITERION)
    if rubric or OWN_CRITERION in used:
        used.add(rubric_prompt(judging.length_debias))
        if judging.trace:
            used.add("whole-trace" if guarded else "trace-summary")
    if compares:
        used.add(side_by_side.prompt_name(judging.length_debias))
    if compares or used & PROMPTS.keys():
        used.add("judge-replies")
    return {name: _current()[name] for name in sorted(used)}


def is_first_release(plan: Plan) -> bool:
    return not _FIRST_RELEASE.items().isdisjoint(plan.evaluators.items())


def check_fingerprints(plan: Plan) -> None:
    """Raise InputError unless this omk can grade exactly as the one that sealed the plan did."""
    known = _current() | _FIRST_RELEASE if is_first_release(plan) else _current()
    if changed := [name for name, sealed in plan.evaluators.items() if known.get(name) != sealed]:
        raise InputError(
            f"the run was graded by a version of omk whose evaluators differ: {', '.join(changed)}",
            "use the version that made the run, or grade its outputs afresh with `omk run --reuse RUN`",
        )
