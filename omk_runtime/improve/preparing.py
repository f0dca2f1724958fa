"""All that can be refused is refused before a search makes its first call."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from omk_runtime.core.answers import StoredAnswers
from omk_runtime.errors import InputError
from omk_runtime.improve.allowance import Allowance
from omk_runtime.improve.measuring import control_alone
from omk_runtime.plan.design import seeded_order
from omk_runtime.runs.forecast import Forecast, forecast
from omk_runtime.secrets import texts
from omk_runtime.store.folder import SEARCHES
from omk_runtime.studies.registry.holdouts import Placed, dataset_path, open_part
from omk_runtime.suite import Suite, skills
from omk_runtime.suite.derive import derive
from omk_stats.records import fingerprint


def check_files(suite: Suite, written_to: Sequence[Path]) -> None:
    """The confirmation reads the suite again. A control with the new prompt would waste the look."""
    words = [text for _, text in texts(suite.source.tree.get("targets"))]
    named = [place.format(each) for each in words for place in skills.PLACES]
    read = [
        suite.source.path,
        *suite.source.files,
        dataset_path(suite),
        *(suite.root / each for each in named),
    ]
    for file in written_to:
        if not file.parent.is_dir():
            raise InputError("its folder does not exist", "make it first", place=str(file))
        # `Path.is_file` raises for a text that is too long to be a path.
        if file.exists() and any(each and os.path.isfile(each) and file.samefile(each) for each in read):  # noqa: PTH113
            fix = "name another file, and use the new prompt once it is confirmed"
            raise InputError("the suite reads this file, so it cannot be written over", fix, place=str(file))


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


def search_part(whole: Suite, registry: Path | None) -> Suite:
    """The first open rows of the sealed order."""
    suite = open_part(whole, registry)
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
