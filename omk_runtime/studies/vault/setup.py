"""A vault by hand takes a suite, a roster and seven keys. This derives them from a public epoch."""

import json
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from omk_policy.studies.vault import grammar, roster
from omk_runtime.errors import InputError
from omk_runtime.studies.registry import freezing
from omk_runtime.studies.registry.folder import Registry
from omk_runtime.studies.vault import ingress, manifests, signing
from omk_runtime.studies.vault.vault import Vault, create
from omk_runtime.suite import Suite
from omk_runtime.suite.readers.files import read_text
from omk_runtime.suite.values import plain

PEOPLE = tuple(role for role in roster.CAPABILITIES if role != "attestor")
NAME = "main"  # of the suite, and of the plan
TRIAL = "A trial: one person holds every key, and can read the hidden rows."


def set_up(
    root: Path,
    public: Registry,
    epoch: str,
    rows: Path,
    keys: Path | None,
    overrides: Sequence[str],
    after_s: int,
) -> str | None:
    """Returns the designer's first command. With no `keys`, a trial makes them and seals the epoch.

    Raises InputError or Refused, and then leaves nothing behind.
    """
    protocol = public.manifest(epoch).protocol
    if not protocol.hidden_split:
        raise InputError(f"`{epoch}` is a public epoch", "freeze one with `--set hidden_split=NAME`")
    flags = f"--suite {NAME} --independence-plan {NAME} --release-after {after_s} --operation-key set-up"
    first = f"/org {grammar.REGISTER} {epoch} {flags}"
    with closing(freezing.open_suite(public, protocol, overrides)) as suite:
        hidden = _hidden_suite(suite, f"rows{rows.suffix}")
    create(root)
    try:
        shutil.copyfile(rows, root / "suites" / hidden["dataset"])
        (root / "suites" / f"{NAME}.yaml").write_text(
            json.dumps(hidden, indent=2, ensure_ascii=False), "utf-8"
        )
        people = _roster(root, public, keys or _trial_keys(root), is_trial=keys is None)
        (root / "roster.yaml").write_text(json.dumps(people, indent=2))
        vault = Vault(root)
        if keys:
            return first
        _seal(vault, first)
        return None
    except BaseException:
        shutil.rmtree(root)
        raise


def _hidden_suite(suite: Suite, dataset: str) -> dict[str, Any]:
    """The public suite on the hidden rows. Its last target takes the candidates."""
    tree: dict[str, Any] = plain(suite.source.tree)
    names = suite.plan.design.targets
    control, treatment = (
        {
            key: each
            for key, each in tree["targets"][name].items()
            if key not in ("system", "system_file", "skill", "ref")
        }
        for name in (names[0], names[-1])
    )
    if (system := getattr(suite.plan.targets[names[0]], "system", None)) is not None:
        control["system"] = system
    if not suite.config.budget.usd:
        raise InputError(
            "a vault charges each look its `budget.usd`, and there is none", "add --set budget.usd=5"
        )
    own = {"dataset": dataset, "targets": {names[0]: control, manifests.CANDIDATE: treatment}}
    return {key: each for key, each in tree.items() if key not in ("cache", "improve")} | own


def _trial_keys(root: Path) -> Path:
    (folder := root / "keys").mkdir()
    for role in PEOPLE:
        signing.make_key(folder.resolve() / role)
    return folder


def _roster(root: Path, public: Registry, keys: Path, *, is_trial: bool) -> dict[str, Any]:
    files = {role: keys / f"{role}.pub" for role in PEOPLE} | {"attestor": root / "attestor.pub"}
    people: dict[str, dict[str, Any]] = {
        role: {"key": read_text(file).strip(), "workspace": role, "context": role}
        for role, file in files.items()
    }
    people["maintainer"] |= {"human": True, "authorities": [roster.AUTHORITIES[grammar.AUTHORIZE]]}
    people["sealer"] |= {"authorities": [roster.AUTHORITIES[grammar.SEAL]]}
    plan = {role: role for role in people} | ({"limitation": TRIAL} if is_trial else {})
    return {"registry": str(public.root.resolve()), "principals": people, "plans": {NAME: plan}}


def _seal(vault: Vault, line: str) -> None:
    for role in ("designer", "analyzer", "maintainer", "sealer"):
        line += " It is a trial." if line.endswith("--reason") else ""
        signed = signing.sign(vault.root / "keys" / role, vault.id, grammar.parse(line)["action"], line)
        line = ingress.order(vault, signed).get("next", "")
