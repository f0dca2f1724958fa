"""The identity of each instrument, so that one run never mixes the readings of two."""

from collections.abc import Set
from functools import cache

from omk_runtime.errors import InputError
from omk_runtime.plan import Judging, Plan
from omk_runtime.scoring import side_by_side
from omk_runtime.scoring.prompts import PROMPTS, rubric_prompt
from omk_stats.records import digest

# Raise an algorithm's version with any change that could alter a reading or a request.
_VERSIONS = {"assertions": 1, "custom": 1, "judge-replies": 1, "trace-summary": 1}


@cache
def _current() -> dict[str, str]:
    algorithms = {name: digest([name, version]) for name, version in _VERSIONS.items()}
    return algorithms | {name: prompt.digest() for name, prompt in (PROMPTS | side_by_side.PROMPTS).items()}


def fingerprints(types: Set[str], rubric: bool, judging: Judging, compares: bool = False) -> dict[str, str]:
    """`Plan.evaluators`, given the `type` of each assertion in use and whether any sample has a rubric."""
    used = {name if name in PROMPTS or name == "custom" else "assertions" for name in types}
    if rubric:
        used.add(rubric_prompt(judging.length_debias))
        if judging.trace:
            used.add("trace-summary")
    if compares:
        used.add(side_by_side.prompt_name(judging.length_debias))
    if compares or used & PROMPTS.keys():
        used.add("judge-replies")
    return {name: _current()[name] for name in sorted(used)}


def check_fingerprints(plan: Plan) -> None:
    """Raise InputError unless this omk grades exactly as the one that sealed the plan did."""
    if changed := [name for name, sealed in plan.evaluators.items() if _current().get(name) != sealed]:
        raise InputError(
            f"the run was graded by a version of omk whose evaluators differ: {', '.join(changed)}",
            "use the version that made the run, or grade its outputs afresh with `omk run --reuse RUN`",
        )
