"""Reading a whole registry: whether it is sound, what it covers, and how it is doing."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from omk_policy.studies import events
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.coverage import Evidence
from omk_policy.studies.registry.splits import Incident, SplitDataset, crossings
from omk_policy.studies.registry.tasks import STAGES, RegisteredRubric
from omk_runtime.errors import InputError
from omk_runtime.store.runfile import RunFile
from omk_runtime.studies.registry import archive, attempts, calibration, epochs, hidden_rows, splits
from omk_runtime.studies.registry.folder import Registry, git, now
from omk_runtime.studies.registry.tasks import active, coverage, evidence
from omk_runtime.suite.values import as_text
from omk_stats.duplicates import near_duplicates


def problems(registry: Registry) -> Iterator[InputError]:
    """The first problem of each file, and every rewrite of what was merged."""
    checks: dict[str, Callable[[Registry, str], object]] = {
        "tasks": evidence,
        "datasets": _dataset,
        "holdouts": _holdout,
        "rubrics": _rubric,
        "incidents": lambda own, name: own.get("incidents", name, Incident),
        "epochs": _epoch,
    }
    for folder, check in checks.items():
        for name in registry.names(folder):
            try:
                check(registry, name)
            except InputError as error:
                error.place = error.place or str(registry.root / folder / name)
                yield error
    for path in registry.root.glob("*/*.yml"):
        yield InputError("is not read", "name it .yaml", place=str(path))
    yield from hidden_rows.committed(registry)
    base = git(registry.root, "merge-base", "HEAD", registry.branch() or "HEAD")
    kept = ("epochs/*/log.jsonl", "epochs/*/history.yaml", "incidents/*")
    for line in (
        (base and git(registry.root, "diff", "--numstat", "--no-renames", base, "--", *kept)) or ""
    ).splitlines():
        if (parts := line.split("\t"))[1] != "0":
            yield InputError("lines that were merged are changed or gone", "restore them", place=parts[2])


def _dataset(registry: Registry, name: str) -> None:
    datasets = registry.all("datasets", SplitDataset)
    uses = Counter(each for entry in datasets.values() for each in entry.ids())
    if shared := [each for each in datasets[name].ids() if uses[each] > 1]:
        raise InputError(f"two splits have the id `{shared[0]}`", "give each its own")
    for a, b in crossings(splits.items(registry, datasets[name])):
        raise InputError(f"row {a.id} of {a.split} is related to row {b.id} of {b.split}", "keep them in one")


def _holdout(registry: Registry, name: str) -> None:
    holdout = registry.holdout(name)
    if (taken := len(attempts.looks_at(registry, holdout.split))) > holdout.looks:
        cause = f"it is overdrawn, with {taken} of {holdout.looks} looks, so none confirms"
        raise InputError(cause, "release its rows with `omk holdout --release`, and add fresh ones")


def _rubric(registry: Registry, name: str) -> None:
    rubric = registry.get("rubrics", name, RegisteredRubric)
    known = {each.calibration.id: each for each in registry.all("datasets", SplitDataset).values()}
    if (rubric.calibration or rubric.calibrated_on) and rubric.calibrated_on not in known:
        raise InputError("`calibrated_on` names no calibration split", "calibrate on a registered one")
    for path, study in zip(rubric.calibration, calibration.studies(registry, rubric), strict=True):
        rows = splits.items(registry, known[rubric.calibrated_on or ""])
        own = {row.id for row in rows if row.split == rubric.calibrated_on}
        if others := {pair.sample for pair in study.rows if pair.gold is not None} - own:
            cause = f"`{path}` rates {min(others)}, which is no row of {rubric.calibrated_on}"
            raise InputError(cause, "rate a run of the calibration split")


def _epoch(registry: Registry, name: str) -> None:
    if history := registry.history(name):
        for file, digest in history.files.items():
            if (
                not (path := registry.of(name, "original") / file).is_file()
                or archive.bytes_digest(path) != digest
            ):
                raise InputError("is not the file that was imported", "restore it", place=str(path))
        return
    registry.protocol(name)  # which must be readable, even in a draft that is not frozen
    log = registry.log(name)
    if seals := events.each(log, logs.Sealed):
        manifest = epochs.sealed(registry, name)
        if seals[0].commit and not registry.merged(seals[0].commit):
            fix = "in CI, fetch the whole history of the registry's branch"
            raise InputError(f"it was sealed from {seals[0].commit[:12]}, which is not merged", fix)
        if logs.overdrawn(manifest, log) and logs.state(log) != "closed":
            cause = "it is overdrawn: it has more looks than it sealed, so none confirms"
            raise InputError(cause, f"omk epoch close {name}, and freeze a new epoch on fresh rows")
        for run, end in logs.runs(log, "confirmatory").items():
            if end and end.kept and not registry.of(name, f"runs/{end.rated or run}.omk").is_file():
                raise InputError(f"the run {run}, which its verdict rests on, is gone", "restore it from git")
        if splits.closed(registry) & {*manifest.population.splits} and not logs.invalidated(log):
            raise InputError("it uses a closed split", f"omk registry incident {name} --reason ...")
    elif logs.state(log) == "draft" and registry.of(name, "manifest.json").exists():
        epochs.check_draft(registry, name)


def standing(registry: Registry, name: str) -> dict[str, Any]:
    """An epoch's state, and what its log adds up to."""
    if history := registry.history(name):
        facts = {"imported": history.report, "inputs": history.inputs, "missing": list(history.missing)}
        return {"state": "closed", "age_days": _days(f"{history.date}T00:00Z"), **facts}
    log, protocol = registry.log(name), registry.protocol(name)
    found: dict[str, Any] = {"state": logs.state(log), "hypotheses": list(protocol.hypotheses)}
    if protocol.exploratory:
        found["exploratory"] = list(protocol.exploratory)
    if seals := events.each(log, logs.Sealed):
        manifest = epochs.sealed(registry, name)
        looks, caps = logs.runs(log, "confirmatory"), manifest.ceiling.caps()
        readings = sum((Counter(end.readings) for end in looks.values() if end), Counter[str]())
        planned, void = readings.pop("planned", 0), "invalidated" if logs.invalidated(log) else None
        held = protocol.holdout
        if logs.overdrawn(manifest, log) or (
            held and len(attempts.looks_at(registry, held.split)) > held.looks
        ):
            void = void or "overdrawn"
        found |= {
            "commit": seals[0].commit,
            "absent_protections": list(seals[0].absent),
            "age_days": _days(seals[0].at),
            "primary": manifest.primary.name,
            "looks": "counted in its vault" if protocol.hidden_split else f"{len(looks)} of {protocol.looks}",
            "verdicts": {run: void or (end and end.verdict) for run, end in looks.items()},
            "spent": {key: f"{logs.committed(log, key):g} of {cap:g}" for key, cap in caps.items()},
            "readings": dict(readings),
            "invalid_rate": round(readings["invalid"] / planned, 4) if planned else None,
        }
        if misfits := sum((Counter(end.misfits) for end in looks.values() if end), Counter[str]()):
            found["outputs_off_schema"] = dict(misfits)
    return found | {
        "closed": [
            f"{e.reason} ({e.incident})" if e.incident else e.reason for e in events.each(log, logs.Closed)
        ]
    }


def _days(since: str) -> int:
    return (datetime.fromisoformat(now()) - datetime.fromisoformat(since)).days


def report(registry: Registry) -> dict[str, Any]:
    axes: dict[str, Callable[[Evidence], tuple[str, ...]]] = {
        "surface": lambda each: each.task.surfaces,
        "mechanism": lambda each: (each.task.mechanism,),
        "stage": lambda each: (f"{each.task.stage} {STAGES[each.task.stage]}",),
        "family": lambda each: (each.task.split_group,),
        "model": lambda each: each.models,
        "runtime": lambda each: each.runtimes,
        "failure_mode": lambda each: each.task.failure_modes,
    }
    found, claims, similarity = active(registry), coverage(registry), {}
    for name, entry in registry.all("datasets", SplitDataset).items():
        rows = splits.items(registry, entry)
        a, b = ([row.text for row in rows if row.split == split] for split in entry.ids()[:2])
        pairs = [pair[2] for pair in near_duplicates(a, b)]
        similarity[name] = {"near_duplicates": len(pairs), "highest": max(pairs, default=None)}
    states = {name: standing(registry, name) for name in registry.names("epochs")}
    drafts = {
        name: registry.protocol(name).claim for name, each in states.items() if each["state"] == "draft"
    }
    return {
        "active_tasks": {
            axis: dict(sorted(Counter(key for each in found for key in keys(each)).items()))
            for axis, keys in axes.items()
        },
        "coverage_gaps": claims,
        "blocked_by_coverage": {name: claim for name, claim in drafts.items() if claim and claims.get(claim)},
        "split_similarity": similarity,
        "closed_splits": sorted(splits.closed(registry)),
        "judge_calibration": {
            name: calibration.agreement(registry, each)
            for name, each in registry.all("rubrics", RegisteredRubric).items()
        },
        "epochs": states,
    }


def confusion(run: RunFile) -> dict[str, dict[str, Counter[str]]]:
    """For each target and expected label, how often each label was given. No outcome is dropped."""
    expected = {
        name: as_text(sample.expected).strip() for name, sample in run.samples.items() if sample.expected
    }
    if len(expected) < len(run.samples) or len({*expected.values()}) > 200:
        cause = "a confusion matrix needs `expected` in every sample, with at most 200 labels"
        raise InputError(cause, "name a run of a routing task")
    labels, design = sorted({*expected.values()}), run.plan.design
    counts = Counter(expected.values())
    table = {
        t: {e: Counter({"(none given)": counts[e] * design.trials}) for e in labels} for t in design.targets
    }
    for each in run.outputs():
        if each.output:
            row, text = table[each.at.target][expected[each.at.sample]], each.output.text.strip()
            row.update({"(none given)": -1, text if text in counts else "(other)": 1})
    return table
