"""What closes an epoch for good: a suspected leak, or being a report from before the registry."""

import re
from datetime import date
from hashlib import file_digest
from pathlib import Path

from msgspec.structs import replace

from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.epochs import History
from omk_policy.studies.registry.splits import Incident, SplitDataset
from omk_runtime.errors import InputError, suggest
from omk_runtime.studies.registry.folder import Registry, now
from omk_runtime.suite.readers.files import read_text
from omk_runtime.suite.readers.rows import FORMATS
from omk_runtime.text import well_formed

# What an epoch freezes, and the names under which a report may state it.
FROZEN = {
    "hypotheses": "hypothes",
    "estimands": "estimand",
    "units": "unit",
    "inputs": "sha-?256",
    "splits": "split",
    "scorers": "rubric|scorer",
    "models": "model",
    "model settings": "setting|temperature|param",
    "prompts": "template|system prompt",
    "harness": "commit|harness",
    "tools": "tool",
    "seed": "seed",
    "replications": "reps|replicat|trial",
    "stopping rule": "stopping",
    "exclusions": "exclu",
    "missing-data rule": "missing",
    "comparison family": "comparison|multiplicity",
    "sensitivity": "power|sensitivity",
    "budget": "budget|ceiling",
    "practical effect": "effect|threshold",
    "margins": "margin",
}


def bytes_digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{file_digest(file, 'sha256').hexdigest()}"


def _is_date(text: str) -> bool:
    try:
        return bool(date.fromisoformat(text))
    except ValueError:
        return False


def import_report(
    registry: Registry, report: Path, inputs: Path | None, name: str | None
) -> tuple[str, History]:
    """Copy a report, and the input file that it names by a hash, into a closed epoch."""
    head, name = re.split(r"^## ", read_text(report), flags=re.M)[0], name or report.stem
    stated = re.findall(r"^[-_* ]*(\w[^:\n]{0,59}?)[_*]*:[_*]* +(.+)$", head, flags=re.M)
    fields = {key.lower(): value.strip("_* ") for key, value in stated}
    if not (day := next(filter(_is_date, re.findall(r"\d{4}-\d\d-\d\d", f"{report.name} {head}")), None)):
        raise InputError("the report has no date", "put one, as YYYY-MM-DD, in its name", place=str(report))
    if registry.of(name, "").exists():
        raise InputError(f"there is an epoch `{name}` already", "give another --id")
    files, hashes = (
        [report],
        " ".join(value for key, value in fields.items() if re.search(FROZEN["inputs"], key)),
    )
    if wanted := re.search(r"\b[0-9a-f]{12,64}\b", hashes.lower()):
        folder = report.resolve().parent
        near = [inputs, *inputs.rglob("*")] if inputs else [*folder.iterdir(), *folder.parent.iterdir()]
        data = (path for path in sorted(near) if path.suffix.lower() in FORMATS and path.is_file())
        match = next((path for path in data if bytes_digest(path).startswith(f"sha256:{wanted[0]}")), None)
        if match is None:
            fix = "restore the file as it was then, and name it or its folder with --inputs"
            raise InputError(
                f"no file has the hash {wanted[0]} that the report states", fix, place=str(report)
            )
        files.append(match)
    missing = tuple(
        what for what, names in FROZEN.items() if not any(re.search(names, key) for key in fields)
    )
    digests = {path.name: bytes_digest(path) for path in files}
    history = History(day, report.name, files[1].name if wanted else None, digests, fields, missing)
    for path in files:
        registry.write(registry.of(name, "original") / path.name, path.read_bytes())
    registry.write(registry.of(name, "history.yaml"), history)
    return name, history


def incident(registry: Registry, suspect: str, reason: str) -> tuple[str, Incident]:
    """Close a split, or every split of an epoch. Each epoch that used one is invalidated and replaced.

    A retry finishes the first incident, and opens no other.
    """
    with registry.locked():
        manifests, incidents = registry.manifests(), registry.all("incidents", Incident)
        uses = {name: each.population for name, each in manifests.items()}
        known = {name for each in registry.all("datasets", SplitDataset).values() for name in each.ids()}
        known |= {registry.holdout(name).split for name in registry.names("holdouts")}
        known |= {name for each in uses.values() for name in each.splits}
        if suspect not in known | uses.keys():
            raise InputError(f"`{suspect}` is no split or epoch", suggest(suspect, known | uses.keys()))
        shut, number = (suspect,) if suspect in known else uses[suspect].splits, len(incidents) + 1
        unsplit = {k: rows for each in uses.values() for k, rows in each.unsplit.items() if k in shut}
        leaked = {*shut, *" ".join(unsplit.values()).split()}
        hit = [k for k in uses if leaked & uses[k].marks() and not logs.invalidated(registry.log(k))]
        title = next((k for k, each in incidents.items() if each.splits == shut), f"incident-{number}")
        record = incidents.get(title) or Incident(now(), well_formed(reason), shut, {}, unsplit)
        successors = {name: f"{name[:50]}-after-{title.rpartition('-')[2]}" for name in hit}
        # First the record, which alone stops new runs, and only then what follows from it.
        if (record := replace(record, epochs=record.epochs | successors)) != incidents.get(title):
            registry.write(registry.file("incidents", title), record)
        for name, successor in successors.items():
            protocol = replace(manifests[name].protocol, replaces=name, exclude={}, bridge=None)
            # `omk confirm` makes its own epochs.
            if not (protocol.holdout or (path := registry.of(successor, "epoch.yaml")).exists()):
                registry.write(path, protocol)
            registry.append(name, logs.Closed(now(), record.reason, title))
    return title, record
