"""Freezing a hidden suite into a private manifest, and opening it again exactly as it was frozen."""

import math
import re
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec.structs import replace

from omk_policy.studies.registry.coverage import gaps
from omk_policy.studies.registry.epochs import Manifest
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.splits import Dataset, Item, crossings
from omk_policy.studies.vault import ledger
from omk_policy.studies.vault.grammar import Intent
from omk_policy.studies.vault.ledger import Draft, Log
from omk_policy.studies.vault.roster import check_judges
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.studies.registry import epochs, splits, tasks
from omk_runtime.studies.registry.folder import Registry, checked, git
from omk_runtime.studies.vault.signing import decode
from omk_runtime.studies.vault.vault import Vault
from omk_runtime.suite import Suite
from omk_stats.records import Record, digest

CANDIDATE = "candidate"
# Any other parameter might switch on a tool that the provider runs, and so carry an input out.
PARAMS = {
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "temperature", "top_p", "top_k", "seed"),
    *("stop", "stop_sequences", "frequency_penalty", "presence_penalty", "response_format", "tool_choice"),
    *("parallel_tool_calls", "reasoning", "reasoning_effort", "thinking", "verbosity"),
}
BROWSING = re.compile(r":online|\bsearch\b|deep-research|\bsonar\b|\bcompound\b", re.I)


class Private(Record, frozen=True):
    id: str  # random, so that the digest confirms no guess at the rows
    manifest: Manifest
    rows: tuple[Item, ...]
    release_after: int


def freeze(vault: Vault, log: Log, intent: Intent) -> Draft:
    """Check a hidden suite against the merged public epoch and the plan, and write its manifest."""
    public, own, name, roster = vault.public(), Registry(vault.root), intent["epoch"], vault.roster
    if (plan := roster.plans.get(plan_id := intent["independence_plan"])) is None:
        raise InputError(f"there is no plan `{plan_id}`", suggest(plan_id, roster.plans))
    if not 0 < intent["release_after"] <= 30 * 86_400:
        raise InputError("--release-after is from 1 second to 30 days", "give it in seconds")
    commit, known = public.branch(), epochs.check_fresh(public, name)
    if not commit or commit != git(public.root, "rev-parse", "HEAD") or git(public.root, "status", "-s", "."):
        fix = f"merge the epoch into `{public.settings.branch}`, and check that out in the vault's clone"
        raise InputError("the public registry is not as it was merged", fix, place=str(public.root))
    if not (split := known.protocol.hidden_split):
        raise InputError(f"`{name}` is a public epoch", "freeze one with `hidden_split`")
    check_open(public, name, split)
    task = checked(intent["suite"]) if intent["suite"] in own.names("tasks") else None
    path = None if task else f"suites/{checked(intent['suite'])}.yaml"
    protocol = replace(known.protocol, suite=path, task=task, exclude={}, ceiling=None, bridge=None)
    if task:
        tasks.confirming(own, task)
    with closing(epochs.open_suite(own, replace(protocol, practical_effect=None))) as suite:
        _check_suite(vault, suite)
        models = [each.model.name for each in suite.plan.targets.values() if isinstance(each, ModelTarget)]
        check_judges(plan, models, [each.name for each in suite.plan.judging.judges.values()])
        rows = [each._replace(split=split) for each in splits.samples(suite, set())]
        searches = {str(s.columns["failure_of"]) for s in suite.samples.values() if "failure_of" in s.columns}
        usd, effect = suite.config.budget.usd or 0, suite.plan.policy.trivially_small_difference
    protocol = replace(protocol, practical_effect=max(effect, protocol.practical_effect or 0))
    manifest = epochs.derive(own, name, protocol, public)
    if (control := _control(manifest)) != _control(known):
        raise InputError("the control's model or system prompt is not the public epoch's", "use the same")
    if blockers := manifest.sensitivity.blockers:  # which a proposer could not tell from an honest fail
        raise InputError(f"no candidate could pass: {', '.join(blockers)}", "see `omk plan` of the suite")
    if early := searches - {e.name for e in ledger.epochs(log).values() if e.state == "closed"}:
        raise InputError(f"a row is a failure of `{min(early)}`, whose search has not closed", "remove it")
    _check_rows(vault, log, known, [row for row in rows if row.id not in manifest.population.excluded])
    micros, cap = math.ceil(round(usd * 1e6, 3)), (known.protocol.ceiling or manifest.ceiling).usd
    private = Private(secrets.token_hex(16), manifest, tuple(rows), intent["release_after"])
    own.write(vault.root / "manifests" / f"{private.id}.json", private)
    seats = {who: (role, roster.keys()[who]) for who, role in plan.seats()}
    ceiling = micros * protocol.looks if cap is None else math.ceil(round(cap * 1e6, 3))
    shown = tuple(tasks.claim_gaps(public, protocol.claim)) if protocol.claim else ()
    return Draft(
        *(private.id, digest(private), split, commit, known.digest(), digest(control)),
        *(plan_id, roster.policy(plan_id), seats, "limited" if plan.limitation else "planned"),
        *(protocol.looks, micros, ceiling, private.release_after),
        *(protocol.claim, shown, tuple(_gaps(public, own, manifest))),
    )


def check_open(public: Registry, name: str, split: str) -> None:
    if public.log(name) or split in splits.closed(public):  # a hidden epoch's log holds only its closing
        raise Refused(f"`{name}`, or its split, is closed in the public registry", "start a new epoch")


def _control(manifest: Manifest) -> list[str | None]:
    frozen = manifest.components
    name = frozen.comparisons[0].partition(" against ")[2] if frozen.comparisons else min(frozen.targets)
    model = frozen.targets[name].get("model")
    return [model["name"] if isinstance(model, dict) else model, frozen.targets[name].get("system")]


def _check_suite(vault: Vault, suite: Suite) -> None:
    plan, data, targets = suite.plan, suite.config.dataset, suite.plan.targets.values()
    file = "" if isinstance(data, tuple) else data if isinstance(data, str) else data.path
    served = [t for t in targets if isinstance(t, ModelTarget) and not t.model.base_url.startswith("python:")]
    online = (model.params.keys() - PARAMS or BROWSING.search(model.name) for model in suite.models)
    faults = {
        f"two targets: the control, and then `{CANDIDATE}`": plan.design.targets[1:] != (CANDIDATE,),
        "targets that are served models, with mocked tools only": len(served) < len(plan.targets),
        f"models that do not browse, with no params but {', '.join(sorted(PARAMS))}": any(online),
        "a `budget.usd` above 0, which each look is charged": not suite.config.budget.usd,
        "no `decision.human_ratings`, which a vault cannot take": bool(plan.policy.method.subset),
        "its files inside the vault": not (suite.root / file).resolve().is_relative_to(vault.root),
    }
    if needs := [need for need, fault in faults.items() if fault]:
        raise InputError(f"a hidden suite needs {'; '.join(needs)}", place=str(suite.source.path))


def _check_rows(vault: Vault, log: Log, known: Manifest, rows: list[Item]) -> None:
    """No row may be related to a public one, or to another hidden split's: a new name is no new split."""
    public = vault.public()
    others = [row for each in public.all("datasets", Dataset).values() for row in splits.items(public, each)]
    with closing(epochs.open_suite(public, known.protocol)) as suite:
        others += (row._replace(split="the public suite") for row in splits.samples(suite, set()))
    for epoch in (each for each in ledger.epochs(log).values() if each.name != known.id):
        others += (row for row in read(vault, epoch.draft).rows if row.split != rows[0].split)
    mixed = [row._replace(labels=tuple(x for x in row.labels if x[0] != "unit")) for row in (*rows, *others)]
    for a, b in (pair for pair in crossings(mixed) if pair[0].split == rows[0].split):
        raise InputError(f"hidden row {a.id} is related to row {b.id} ({b.split})", "remove it")


def _gaps(public: Registry, own: Registry, manifest: Manifest) -> list[str]:
    protocol, reach = manifest.protocol, manifest.sensitivity.detectable
    if not protocol.claim:
        return []
    surface, _, claim = protocol.claim.rpartition("/")
    found = [replace(tasks.evidence(own, protocol.task), detectable=reach)] if protocol.task else []
    blind = [f"no power to show the margin of `{k}`" for k, v in protocol.margins.items() if v < (reach or 5)]
    return [*gaps(surface, public.settings.surfaces[surface][claim], found), *blind]


def read(vault: Vault, draft: Draft) -> Private:
    private = decode((vault.root / "manifests" / f"{draft.manifest}.json").read_bytes(), Private)
    if digest(private) != draft.digest:
        raise Refused("the private manifest was altered", "restore it")
    return private


@contextmanager
def opened(vault: Vault, draft: Draft) -> Iterator[Suite]:
    """The hidden suite, as the manifest restricts it. Raises Refused if it has drifted."""
    own, manifest = Registry(vault.root), read(vault, draft).manifest
    with closing(epochs.open_suite(own, manifest.protocol)) as whole:
        suite = epochs.restrict(whole, manifest.protocol, manifest.population)
        now = epochs.components(own, manifest.protocol, suite)
        if now != manifest.components or round((suite.config.budget.usd or math.inf) * 1e6, 3) > draft.micros:
            raise Refused("the hidden suite was altered after its manifest", "restore it")
        yield suite
