"""All that can be refused is refused before a search makes its first call."""

import json
from pathlib import Path

import msgspec

from omk_runtime.core.answers import StoredAnswers
from omk_runtime.errors import InputError
from omk_runtime.improve.allowance import Allowance
from omk_runtime.improve.measuring import control_alone
from omk_runtime.plan.design import seeded_order
from omk_runtime.runs.forecast import Forecast, forecast
from omk_runtime.store.folder import SEARCHES
from omk_runtime.studies.registry.holdouts import Placed, open_part
from omk_runtime.suite import Suite
from omk_runtime.suite.derive import derive
from omk_stats.records import fingerprint


def twin_targets(suite: Suite) -> str:
    """The override that sets the control beside a copy of itself, whose system prompt is then replaced."""
    name, control = next(iter(suite.config.targets.items()))
    if not hasattr(suite.plan.targets[name], "system"):
        fix = "make the first target a `model`, a `python` function or a `command`"
        raise suite.locate(InputError("it takes no system prompt to improve", fix, key=("targets", name)))
    if not suite.plan.design.has_checks:
        raise InputError("nothing scores the outputs", "add `assertions`, `metrics` or a `rubric`")
    written = msgspec.to_builtins(control)
    twin = {key: each for key, each in written.items() if key not in ("system_file", "skill")}
    targets = {name: written, "improved" if name != "improved" else "new": twin | {"system": "?"}}
    return f"targets={json.dumps(targets, ensure_ascii=False)}"


def search_part(whole: Suite) -> Suite:
    """The first open rows of the sealed order."""
    suite = open_part(whole)
    rest = seeded_order(suite.plan.design, suite.plan.seed)[suite.config.improve.rows :]
    return derive(suite, excluded={each.id for each in rest})


def allowance_for(whole: Suite, part: Suite, placed: Placed | None) -> Allowance:
    """With no holdout, a vault pays for the confirmation."""
    confirmation = (
        forecast(derive(whole, excluded=placed.ids("open")), StoredAnswers()) if placed else Forecast()
    )
    first, both = (forecast(each, StoredAnswers()).most_calls for each in (control_alone(part), part))
    proposals = whole.config.improve.proposals
    return Allowance(
        whole.config.budget, confirmation, first=first, each=1 + both - first, proposals=proposals
    )


def folder_of(part: Suite, replay: Path | None) -> Path:
    """The same rows, targets, checks and proposer are the same search."""
    recorded = replay.read_bytes() if replay else b""
    return SEARCHES / fingerprint([part.plan.digest(), part.config.improve.proposer, recorded])[:12]
