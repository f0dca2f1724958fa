"""A verdict means little to someone who does not know what was compared, or on what."""

import json
import os
import shlex
from collections.abc import Sequence
from itertools import islice
from pathlib import PurePath

import msgspec

from omk_runtime.plan.samples import Sample
from omk_runtime.plan.targets import AppTarget, ColumnTarget, CommandTarget, ModelTarget, PythonTarget, Target
from omk_runtime.report import figures
from omk_runtime.runs.changes import sent
from omk_runtime.store.runfile import RunFile

LONGEST_NAME = 20  # characters that fit at the head of a column
SEPARATORS = "-_/. "
SAMPLES_READ = 200  # to find one on which the targets' prompts differ


class TargetFacts(msgspec.Struct, frozen=True):
    name: str
    short: str  # without what all the long names share
    is_called: bool
    facts: dict[str, str]  # its model, system prompt and so on


class Setup(msgspec.Struct, frozen=True):
    suite: str | None
    dataset: str | None
    extent: str  # the samples, and the trials of each
    judges: tuple[str, ...]
    targets: list[TargetFacts]  # the control first
    differing: list[str]  # the facts that are not the same for all


def setup_of(run: RunFile) -> Setup:
    design, origin = run.plan.design, run.origin
    facts = [facts_of(run.plan.targets[name]) for name in design.targets]
    example = _prompted_otherwise(run)
    for name, own in zip(design.targets, facts, strict=True):
        if name in origin.refs:
            own["commit"] = figures.commit(origin.refs[name])
        if example and name not in example.recorded:
            own[f"prompt, as sent for sample {example.id}"] = sent(example, name)
    keys = dict.fromkeys(key for own in facts for key in own)
    folders = [part for part in PurePath(origin.root or "").parts if part != ".."]
    trials = f", {design.trials} trials each" if design.trials > 1 else ""
    return Setup(
        suite=origin.suite and "/".join([*folders[-1:], origin.suite]),
        dataset=origin.dataset,
        extent=figures.count(len(design.samples), "sample") + trials,
        judges=design.judges,
        targets=[
            TargetFacts(name, short, not isinstance(run.plan.targets[name], ColumnTarget), own)
            for name, short, own in zip(design.targets, short_names(design.targets), facts, strict=True)
        ],
        differing=[key for key in keys if len({own.get(key) for own in facts}) > 1],
    )


def short_names(names: Sequence[str]) -> list[str]:
    """Long names tend to differ in a word or two, and cutting off their ends would make them read alike."""
    long = [name for name in names if len(name) > LONGEST_NAME]
    if len(long) < 2:
        return list(names)
    start = _whole_words(shared_start(long))
    end = _whole_words(shared_start([name[start:][::-1] for name in long]))

    def shortened(name: str) -> str:
        return ("…" if start else "") + name[start : len(name) - end].strip(SEPARATORS) + ("…" if end else "")

    return [shortened(name) if name in long else name for name in names]


def shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (these are no paths)


def _whole_words(shared: str) -> int:
    """How much of what the names share lies before its last separator."""
    return max(*map(shared.rfind, SEPARATORS), 0)


def _prompted_otherwise(run: RunFile) -> Sample | None:
    called = [name for name, target in run.plan.targets.items() if not isinstance(target, ColumnTarget)]
    for sample in islice(run.samples.values(), SAMPLES_READ):
        if sample.tasks and len({sent(sample, name) for name in called}) > 1:
            return sample
    return None


def facts_of(target: Target) -> dict[str, str]:
    """Those that the target has, as text."""
    facts: dict[str, object]
    match target:
        case ModelTarget(model=model):
            facts = {
                "model": f"{model.provider}/{model.name}",
                "parameters": model.params,
                "tools": target.tools,
                "allowed tools": target.allowed_tools,
                "mocks": target.mocks,
                "most turns": target.max_turns if target.tools else None,
                "output schema": target.output_schema,
                "version": model.version,
            }
        case ColumnTarget():
            facts = {"source": f"the dataset's column {target.column}"}
        case CommandTarget():
            facts = {"command": shlex.join(target.argv), "model": target.model, "version": target.version}
            facts["digest of its files"] = target.files[-12:]
        case PythonTarget():
            facts = {"function": target.code.ref, "model": target.model, "version": target.version}
            facts["digest of its code"] = target.code.digest[-12:]
            facts["digest of its files"] = target.files and target.files[-12:]
        case AppTarget():
            facts = {"address": target.url, "headers": target.headers, "version": target.version}
    workspace = getattr(target, "workspace", None)
    facts |= {"system prompt": getattr(target, "system", None), "folder": workspace and workspace.path}
    return {
        key: value if isinstance(value, str) else json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        for key, value in facts.items()
        if value
    }
