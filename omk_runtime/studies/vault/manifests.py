"""A hidden suite must be as fixed as a public one, and nothing of it may be published.

So its manifest stays in the vault. That holds the hidden rows, and the slices that were found in them.
"""

import math
import re
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

import omk_runtime
from omk_policy.studies.registry import log as logs
from omk_policy.studies.registry.coverage import gaps
from omk_policy.studies.registry.epochs import Manifest, same_metric
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.splits import SplitDataset, SplitRow, crossings
from omk_policy.studies.registry.tasks import Ceiling
from omk_policy.studies.vault import ledger
from omk_policy.studies.vault.grammar import AUTHORIZE, SEAL, Intent, parse
from omk_policy.studies.vault.ledger import Draft, Log
from omk_policy.studies.vault.roster import check_judges
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.targets import ModelTarget
from omk_runtime.store.runfile import RunFile
from omk_runtime.studies.registry import epochs, freezing, hidden_rows, schemas, splits, tasks
from omk_runtime.studies.registry.contents import print_of
from omk_runtime.studies.registry.folder import Registry, checked, git, read_manifest
from omk_runtime.studies.vault.signing import decode, verify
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


class PrivateManifest(Record, frozen=True):
    id: str  # random, so that the digest confirms no guess at the rows
    manifest: dict[str, Any]  # as it is stored, in the format of the omk that froze it
    rows: tuple[SplitRow, ...]
    release_after: int


def freeze(vault: Vault, log: Log, intent: Intent) -> Draft:
    """Check a hidden suite against the merged public epoch and the plan, and write its manifest."""
    public, own, name, roster = vault.public(), Registry(vault.root), intent["epoch"], vault.roster
    if (plan := roster.plans.get(plan_id := intent["independence_plan"])) is None:
        raise InputError(f"there is no plan `{plan_id}`", suggest(plan_id, roster.plans))
    if not 0 < intent["release_after"] <= 30 * 86_400:
        raise InputError("--release-after is from 1 second to 30 days", "give it in seconds")
    if name in ledger.epochs(log) and (state := ledger.epoch(log, name).state) in ("active", "closed"):
        raise Refused(f"`{name}` is {state}, and cannot change or reopen", "start a new epoch")
    commit, known = public.branch(), epochs.check_fresh(public, name)
    edited = git(
        public.root, "status", "-s", ".", ":(exclude)epochs/*/log.jsonl"
    )  # a log may hold a new seal
    if not commit or commit != git(public.root, "rev-parse", "HEAD") or edited:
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
    with closing(freezing.open_suite(own, protocol)) as suite:
        _check_suite(vault, suite)
        _check_primary(known, suite)
        _check_ceiling(known, suite)
        models = [each.model.name for each in suite.plan.targets.values() if isinstance(each, ModelTarget)]
        check_judges(plan, models, [each.name for each in suite.plan.judging.judges.values()])
        rows = [each._replace(split=split) for each in splits.samples(suite, set())]
        searches = {str(s.columns["failure_of"]) for s in suite.samples.values() if "failure_of" in s.columns}
        usd = suite.config.budget.usd or 0
    manifest = freezing.manifest_of(own, name, protocol, public)
    if (control := _control(manifest)) != _control(known):
        raise InputError("the control's model or system prompt is not the public epoch's", "use the same")
    allowed = {_model(known, name) for name in _treatments(known)} or {control[0]}
    if (model := _model(manifest, CANDIDATE)) not in allowed:
        cause = f"the candidate's model is `{model}`, and the public epoch sealed another"
        raise InputError(cause, "use the same")
    if blockers := manifest.sensitivity.blockers:  # which a proposer could not tell from an honest fail
        raise InputError(f"no candidate could pass: {', '.join(blockers)}", "see `omk plan` of the suite")
    if early := searches - {e.name for e in ledger.epochs(log).values() if e.state == "closed"}:
        raise InputError(f"a row is a failure of `{min(early)}`, whose search has not closed", "remove it")
    _check_rows(vault, log, known, [row for row in rows if row.id not in manifest.population.excluded])
    micros, cap = math.ceil(round(usd * 1e6, 3)), (known.protocol.ceiling or manifest.ceiling).usd
    private = PrivateManifest(
        secrets.token_hex(16), msgspec.to_builtins(manifest), tuple(rows), intent["release_after"]
    )
    check_unpublished(public, split, private)
    own.write(vault.root / "manifests" / f"{private.id}.json", private)
    seats = {who: (role, roster.keys()[who]) for who, role in plan.seats()}
    ceiling = micros * protocol.looks if cap is None else math.ceil(round(cap * 1e6, 3))
    shown = tuple(tasks.claim_gaps(public, protocol.claim)) if protocol.claim else ()
    return Draft(
        manifest=private.id,
        digest=digest(private),
        split=split,
        commit=commit,
        public=known.digest,
        root=digest(control),
        plan=plan_id,
        policy=roster.policy(plan_id),
        seats=seats,
        independence="limited" if plan.limitation else "planned",
        looks=protocol.looks,
        micros=micros,
        ceiling=ceiling,
        release_after=private.release_after,
        claim=protocol.claim,
        development_gaps=shown,
        hidden_gaps=tuple(_gaps(public, own, manifest)),
        format=manifest.format,
        disclosures=protocol.disclosures,
        production=control[1],
    )


def check_open(public: Registry, name: str, split: str) -> None:
    if logs.state(public.log(name)) == "closed" or split in splits.closed(public):
        raise Refused(f"`{name}`, or its split, is closed in the public registry", "start a new epoch")


def _control(manifest: Manifest) -> list[str | None]:
    frozen = manifest.components
    name = frozen.comparisons[0].partition(" against ")[2] if frozen.comparisons else min(frozen.targets)
    return [_model(manifest, name), frozen.targets[name].get("system")]


def _treatments(manifest: Manifest) -> list[str]:
    return [each.rpartition(" against ")[0] for each in manifest.components.comparisons]


def _model(manifest: Manifest, target: str) -> str | None:
    model = manifest.components.targets[target].get("model")
    name: str | None = model["name"] if isinstance(model, dict) else model
    return name


def _check_primary(known: Manifest, suite: Suite) -> None:
    """The public `practical_effect` is an amount of the public primary, and of no other metric."""
    public, own = known.primary, suite.plan.policy.primary
    if known.protocol.practical_effect is not None and not same_metric(public, own):
        cause = (
            f"the epoch's `practical_effect` is in `{public.name}`, and this suite decides on `{own.name}`"
        )
        raise InputError(cause, f"set `decision.primary: {public.name}`", place=str(suite.source.path))


def _check_ceiling(known: Manifest, suite: Suite) -> None:
    """The ledger counts dollars alone. Calls and tokens are kept by each look's own budget."""
    caps, looks = (known.protocol.ceiling or Ceiling()).caps(), known.protocol.looks
    for key in sorted(caps.keys() - {"usd"}):
        own, share = getattr(suite.config.budget, key), int(caps[key] // looks)
        if own is None or own > share:
            cause = f"its looks could pass the epoch's ceiling of {caps[key]:,.0f} {key}"
            raise InputError(cause, f"set `budget.{key}` to {share} or less", place=str(suite.source.path))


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
        "no `decision.human_ratings`, which a vault cannot take": bool(plan.policy.ratings),
        "its files inside the vault": not (suite.root / file).resolve().is_relative_to(vault.root),
    }
    if needs := [need for need, fault in faults.items() if fault]:
        raise InputError(f"a hidden suite needs {'; '.join(needs)}", place=str(suite.source.path))


def _check_rows(vault: Vault, log: Log, known: Manifest, rows: list[SplitRow]) -> None:
    """No row may be related to a public one, or to another hidden split's: a new name is no new split."""
    public = vault.public()
    others = [
        row for each in public.all("datasets", SplitDataset).values() for row in splits.items(public, each)
    ]
    with closing(freezing.open_suite(public, known.protocol)) as suite:
        others += (row._replace(split="the public suite") for row in splits.samples(suite, set()))
    for epoch in (each for each in ledger.epochs(log).values() if each.name != known.id):
        others += (row for row in read(vault, epoch.draft).rows if row.split != rows[0].split)
    mixed = [row._replace(labels=tuple(x for x in row.labels if x[0] != "unit")) for row in (*rows, *others)]
    for a, b in (pair for pair in crossings(mixed) if pair[0].split == rows[0].split):
        raise InputError(f"hidden row {a.id} is related to row {b.id} ({b.split})", "remove it")


def check_unpublished(public: Registry, split: str, private: PrivateManifest) -> None:
    """Of the clones, only the one that dealt these rows can tell them in a commit. The vault has them too."""
    excluded = private.manifest["population"]["excluded"]
    prints = {print_of(row.text) for row in private.rows if row.id not in excluded}
    for path in hidden_rows.tracked_with(public, prints):
        fix = f"they have leaked: omk registry incident {split} --reason ..."
        raise InputError("is in git, with rows of the hidden suite", fix, place=str(path))


def _gaps(public: Registry, own: Registry, manifest: Manifest) -> list[str]:
    protocol, detectable = manifest.protocol, manifest.sensitivity.detectable
    if not protocol.claim:
        return []
    surface, _, claim = protocol.claim.rpartition("/")
    found = []
    if protocol.task:
        found.append(
            replace(tasks.evidence(own, protocol.task), detectable=detectable[manifest.primary.name])
        )
    margins = {name: rule.get("margin") for name, rule in manifest.components.policy["rules"].items()}
    blind = [
        f"no power to show the margin of `{name}`"
        for name, least in detectable.items()
        if margins[name] and (least is None or least > margins[name])
    ]
    return [*gaps(surface, public.settings.surfaces[surface][claim], found), *blind]


def check_grant(vault: Vault, epoch: ledger.Epoch) -> None:
    """The selection grant is the sealer's signed command, which names the maintainer's, which names the rows.

    A ledger's entries are only data, so both signatures are checked before any row is read for a candidate.
    """
    keys = {name: key for name, (_, key) in epoch.draft.seats.items()}
    authorization, seal = epoch.orders[AUTHORIZE], epoch.orders[SEAL]
    for order, role in (authorization, "maintainer"), (seal, "sealer"):
        by, line = verify(order.proof, vault.id, keys, str)
        if epoch.draft.seats[by][0] != role or parse(line) != order.intent:
            raise Refused(f"the ledger's entry is not what the {role} signed", "restore the ledger")
    named = seal.intent["authorization"], authorization.intent["private_manifest_digest"]
    if named != (digest(authorization), epoch.draft.digest):
        raise Refused("the selection grant is for other rows or limits", "restore the ledger")


def fits_its_task(vault: Vault, draft: Draft, run: RunFile) -> bool:
    """Whether every output of the candidate fits the `output_schema` of the hidden task, if there is one."""
    name = read(vault, draft).manifest["protocol"].get("task")
    return not name or CANDIDATE not in schemas.misfits(tasks.confirming(Registry(vault.root), name), run)


def read(vault: Vault, draft: Draft) -> PrivateManifest:
    """Its digest is checked on the stored JSON, so no change to omk can make it seem altered."""
    stored = (vault.root / "manifests" / f"{draft.manifest}.json").read_bytes()
    try:
        intact = digest(decode(stored, dict[str, Any])) == draft.digest
    except ValueError:  # a number that omk could not have written
        intact = False
    if not intact:
        raise Refused("the private manifest was altered", "restore it")
    return decode(stored, PrivateManifest)


@contextmanager
def opened(vault: Vault, draft: Draft) -> Iterator[Suite]:
    """The hidden suite, as the manifest restricts it. Raises Refused if it has drifted."""
    own, stored = Registry(vault.root), msgspec.json.encode(read(vault, draft).manifest)
    manifest = read_manifest(stored, "the private manifest")
    if (version := manifest.components.harness["omk"]) != omk_runtime.__version__:
        cause = f"the epoch was frozen by omk {version}, and this is {omk_runtime.__version__}"
        raise Refused(cause, "install that version in the vault, or close the epoch and register a new one")
    public = vault.public().manifest(manifest.id)
    with closing(freezing.open_suite(own, manifest.protocol)) as whole:
        _check_ceiling(public, whole)
        suite = freezing.under_protocol(whole, manifest.protocol, manifest.population)
        now = freezing.components(own, manifest.protocol, suite)
        if now != manifest.components or round((suite.config.budget.usd or math.inf) * 1e6, 3) > draft.micros:
            raise Refused("the hidden suite was altered after its manifest", "restore it")
        yield suite
