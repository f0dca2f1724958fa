"""From a suite's files to a sealed plan, one row at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from omk_policy.release import Conflict, Policy
from omk_runtime.errors import InputError
from omk_runtime.metrics import seal_policy
from omk_runtime.metrics.usage import FIRST_TOKEN
from omk_runtime.plan import Judging, Plan
from omk_runtime.plan.design import Design, Scheme, TargetKind
from omk_runtime.plan.models import Model
from omk_runtime.plan.samples import Passage, Sample
from omk_runtime.plan.targets import AppTarget, Code, ColumnTarget, ModelTarget, Target
from omk_runtime.providers import ProviderConfig, reports_cost
from omk_runtime.scoring import fingerprints, scheme_of
from omk_runtime.secrets import filled
from omk_runtime.suite.ages import read_age
from omk_runtime.suite.answers import cell_data
from omk_runtime.suite.attachments import Attachments
from omk_runtime.suite.config import Config
from omk_runtime.suite.conversations import Conversations
from omk_runtime.suite.dataset import FIELDS, Dataset, in_row
from omk_runtime.suite.env_file import load_env_file
from omk_runtime.suite.git import Checkouts
from omk_runtime.suite.keys import known_keys, refuse_known_keys, refuse_written_keys
from omk_runtime.suite.models import SuiteModels, check_digest, check_price
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.readers.upstream import FLAT, PREAMBLE
from omk_runtime.suite.sample_index import Indexed, SampleIndex
from omk_runtime.suite.scoring import Scoring
from omk_runtime.suite.slices import SliceFinder
from omk_runtime.suite.source import Source
from omk_runtime.suite.spool import Spool
from omk_runtime.suite.targets import seal_target
from omk_runtime.suite.tasks import Tasks, copies_of_input
from omk_runtime.suite.turns import TURNS
from omk_runtime.suite.typed import build
from omk_runtime.suite.values import as_text, column_name, plain
from omk_runtime.targets.nested import within
from omk_runtime.targets.passages import read_passages
from omk_runtime.user_code.sources import Home
from omk_stats.records import fingerprint

_MISSPELT = {"assertion": "assertions", "assert": "assertions", "rubrics": "rubric", "cluster_id": "cluster"}


@dataclass(frozen=True)
class Suite:
    plan: Plan
    samples: Spool
    config: Config
    root: Path
    notes: tuple[str, ...]  # to tell the user before a run
    functions: tuple[Code, ...]  # of custom assertions and scorers
    objects: tuple[Callable[..., Any], ...]  # those of them that were given as objects
    source: Source
    inputs: str  # the fingerprint of the samples' inputs, whatever the prompts and checks
    candidates: tuple[str, ...]  # the fingerprint of each treatment, with its prompt
    checks: frozenset[str]  # the types of the assertions in use
    homes: Mapping[str, Home]  # by target
    checkouts: Checkouts
    held_out: int = 0  # samples that were left out, and wait for `omk confirm`

    @property
    def models(self) -> tuple[Model, ...]:
        return tuple(self.plan.models())

    def locate(self, error: InputError) -> InputError:
        """Fill in the file and line of `error.key`, a path within omk.yaml."""
        return self.source.locate(error)

    def close(self) -> None:
        self.samples.close()
        self.checkouts.close()


def load(
    source: Path | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    root: Path | None = None,
    capped: bool = False,
) -> Suite:
    """Read, check and seal a suite. It calls nothing, and raises InputError for what the user must fix.

    Paths are relative to `root`: by default the suite file's folder, or else the working directory.
    `capped` gives each model an output cap, as a budget in dollars or tokens does.
    """
    root = root or (source.parent if isinstance(source, Path) else Path())
    load_env_file(root)
    written, samples, checkouts = Source(source, overrides), Spool(), Checkouts(root)
    try:
        with written.located():
            return _Compiler(written, root, capped, checkouts, samples).run(samples)
    except BaseException:
        samples.close()
        checkouts.close()
        raise


class _Compiler:
    def __init__(
        self, source: Source, root: Path, capped: bool, checkouts: Checkouts, samples: Spool
    ) -> None:
        self.source, self.root, self.checkouts = source, root, checkouts
        self.notes: dict[str, None] = {}
        self.homes = self.find_homes()
        source.read_prompts(root, self.homes)
        self.keys = known_keys(source.tree, root)
        inline = {"dataset": source.rows} if source.rows and not source.in_memory else {}
        refuse_written_keys(source.tree | inline, self.keys)
        self.config: Config = build(source.tree, Config)
        self.check_cache()
        self.models = SuiteModels(self.config, source, root.absolute(), self.note, capped=capped)
        self.unscored = ""  # the place of the first row that nothing scores
        self.targets = {name: self.target(name) for name in self.config.targets}
        self.judges = self.models.judges()
        self.dataset = Dataset(self.config, source, root, self.note)
        self.conversations = Conversations(self.config.user, source, self.targets)
        self.dataset.hidden |= self.conversations.uses.keys() & {"persona"}
        allowed = [root / folder for folder in self.config.attachment_folders]
        files = Attachments(self.dataset.folder, allowed, samples.attachments, self.keys)
        self.tasks = Tasks(source, self.targets, self.dataset, root.absolute(), self.note, files)
        self.scoring = Scoring(self.config, source, self.targets, root.absolute(), self.note)
        self.recorded = {
            name: column_name(target.column)
            for name, target in self.targets.items()
            if isinstance(target, ColumnTarget)
        }
        self.dataset.needed |= {column: ("targets", name, "column") for name, column in self.recorded.items()}
        self.passages = {
            name: target.retrieved
            for name, target in self.targets.items()
            if isinstance(target, ColumnTarget) and target.retrieved
        }
        self.dataset.needed |= {each: ("targets", name, "retrieved") for name, each in self.passages.items()}
        self.dataset.needed |= self.tasks.uses | self.scoring.uses | self.conversations.uses
        self.slices = SliceFinder(self.config.decision.slices)
        self.dataset.needed |= dict.fromkeys(self.slices.named or (), ("decision", "slices"))
        self.classes = self.scoring.metrics.label_columns()
        self.claimed = {*FIELDS, PREAMBLE, TURNS, *self.dataset.mapped.values(), *self.recorded.values()}
        self.claimed |= {*self.passages.values()}
        # Turns that are read as such leave the row, so what is left under that name is a plain column.
        self.claimed -= {"turns"} if self.dataset.reads_as_field("attachments") else {"turns", "attachments"}

    def note(self, text: str) -> None:
        self.notes[text] = None

    def find_homes(self) -> dict[str, Home]:
        written, homes = self.source.tree.get("targets"), {}
        for name, target in written.items() if isinstance(written, dict) else ():
            if isinstance(target, dict):  # `build` says what is wrong with any other
                ref = target.get("ref") if target.keys().isdisjoint(("url", "column")) else None
                with self.source.located("targets", name, "ref"):
                    homes[name] = (
                        self.checkouts.home(filled(ref, ()))
                        if isinstance(ref, str)
                        else Home(self.root.absolute())
                    )
        return homes

    def check_cache(self) -> None:
        if self.config.cache not in (None, False):
            with within("cache"):
                read_age(as_text(self.config.cache))

    def run(self, samples: Spool) -> Suite:
        config, scoring = self.config, self.scoring
        indexed = self.read(samples)
        if not indexed.samples:
            raise InputError("the dataset has no rows", "add some", key=("dataset",))
        self.tasks.check_systems()
        scoring.advise()
        self.tasks.note_unsent()
        # A model that is never asked needs no key and no price.
        asked = None if scoring.has_rubric or scoring.compares else scoring.requirements.asks_judge
        judges = dict(list(self.judges.items())[:asked])
        if idle := [name for name in self.judges if name not in judges]:
            self.note(f"no sample has a rubric, so nothing is asked of {', '.join(idle)}")
        embeddings = self.models.embeddings() if scoring.requirements.embeds else None
        models = [each.model for each in self.targets.values() if isinstance(each, ModelTarget)]
        self.conversations.check_models([*models, *judges.values()])
        user = self.models.user() if self.conversations.has_persona else None
        self.models.check_budget(self.targets, judges, embeddings, user)
        labels = scoring.label_sets.close()
        metrics, schemes = scoring.metrics.close(indexed.schemes, labels)
        design = Design(
            targets=tuple(self.targets),
            samples=indexed.samples,
            schemes=schemes,
            trials=config.trials,
            judges=tuple(judges),
            repeats=config.judge_repeats,
            side_by_side=scoring.compares,
            slices=indexed.slices,
            kinds={name: _kind(target) for name, target in self.targets.items()},
            metrics=metrics,
            labels=labels,
            streamed=tuple(filter(self.is_streamed, self.targets)),
        )
        if self.unscored and (design.has_checks or config.decision.standard == "reference"):
            fix = "give it, or the suite, `assertions` or a `rubric`; or give the suite `metrics`"
            raise in_row(InputError("nothing scores this sample", fix), self.unscored)
        judging = Judging(
            judges,
            config.judging.length_debias,
            config.judging.trace,
            config.judging.trace_limit,
            structured=self.models.structured(judges),
            embeddings=embeddings,
        )
        policy = checked_policy(design, config, self.targets)
        evaluators = fingerprints(
            scoring.types | (self.conversations.features if judges else set()),
            scoring.has_rubric,
            judging,
            compares=scoring.compares,
            guarded=policy.lenient_readings,
        )
        return Suite(
            plan=Plan(design, indexed.digest, self.targets, judging, evaluators, policy, config.seed, user),
            samples=samples,
            config=config,
            root=self.root.absolute(),
            notes=tuple(self.notes),
            functions=tuple(sorted(scoring.functions, key=lambda code: (code.ref, code.digest))),
            objects=tuple(scoring.objects),
            source=self.source,
            inputs=indexed.inputs,
            candidates=self.candidates(),
            checks=frozenset(scoring.types),
            homes=self.homes,
            checkouts=self.checkouts,
        )

    def read(self, samples: Spool) -> Indexed:
        index = SampleIndex()
        gaps: dict[str, str] = {}  # the first row that leaves each template variable empty
        variables = (self.tasks.uses | self.scoring.uses).keys() - {"context"}
        for position, row in enumerate(self.dataset, 1):
            try:
                row.fields["id"] = _label(row, "id") or str(position)
                sample, scheme = self.sample(row)
                refuse_known_keys(sample, self.keys)
                self.check_scored(sample, scheme, row)
                index.add(sample, scheme, _label(row, "cluster"), row.place)
                columns = [name for name in (*sample.columns, "expected") if name not in self.classes]
                self.slices.add(sample.id, row.fields, columns)
            except InputError as error:
                raise in_row(error, row.place) from None
            samples.add(sample)
            for name in variables:
                if row.fields.get(name, "") == "":
                    gaps.setdefault(name, row.place)
        for name, place in sorted(gaps.items()):
            self.note(f"a template names `{name}`, which is empty in some rows, first at {place}")
        for name, field in _MISSPELT.items():
            if name in self.dataset.columns and field not in self.dataset.columns:
                self.note(f"`{name}` is not read as `{field}`; to use it, add `columns: {{{field}: {name}}}`")
        return index.close(self.slices)

    def sample(self, row: Row) -> tuple[Sample, Scheme]:
        fields = row.fields
        for name, column in self.recorded.items():
            if column not in fields:
                cause = f"this row has no `{column}`, the output of the target `{name}`"
                raise InputError(cause, "fill it in or remove the row; an empty text counts as an output")
        persona = self.conversations.persona(row)
        task, own = self.tasks.of(row, simulated=bool(persona))
        claimed = self.claimed | {
            name for name, field in FLAT.items() if fields.get(name) == fields.get(field)
        }
        if task.attachments:  # a chat's files are stored once, and not again in its column
            claimed |= set(copies_of_input(fields))
        assertions, labels = self.scoring.assertions(row, task)
        answers, measurements = self.scoring.metrics.of_row(row)
        sample = Sample(
            id=fields["id"],
            task=task,
            tasks=own,
            recorded={name: as_text(fields[column]) for name, column in self.recorded.items()},
            expected=None if fields.get("expected", "") == "" else plain(fields["expected"]),
            assertions=assertions,
            rubric=self.scoring.rubric(row),
            side_by_side=self.scoring.side_by_side(row),
            columns={
                name: plain(value) for name, value in fields.items() if name not in claimed and value != ""
            },
            answers=answers,
            retrieved={name: _passages(row, column) for name, column in self.passages.items()},
            persona=persona,
        )
        self.conversations.check(sample)
        return sample, scheme_of(sample, labels, measurements)

    def check_scored(self, sample: Sample, scheme: Scheme, row: Row) -> None:
        if not (scheme.criteria or scheme.dimensions or sample.side_by_side or self.config.metrics):
            self.unscored = self.unscored or row.place
        elif self.config.decision.standard == "reference" and not (
            scheme.has_composite or sample.side_by_side
        ):
            if not scheme.criteria:
                cause = "nothing scores this sample, since the reference standard does not read `metrics`"
                raise InputError(cause, "add an assertion, or use `decision.standard: guarded`")
            cause = "nothing scores this sample, since a set of fact and behavior assertions is in no layer"
            raise InputError(cause, "split the set, or use `decision.standard: guarded`")

    def target(self, name: str) -> Target:
        key = ("targets", name)
        with self.source.located(*key):
            if not name.strip():
                raise InputError("a target's name is blank", "give it a name")
            target = self.sealed_at_home(name)
            check_digest(target)
            refuse_known_keys(target, self.keys)
        if isinstance(target, ColumnTarget):
            return ColumnTarget(
                column_name(target.column), target.retrieved and column_name(target.retrieved)
            )
        return target

    def sealed_at_home(self, name: str) -> Target:
        config, home = self.config.targets[name], self.homes[name]
        try:
            return seal_target(config, home, partial(self.models.seal, ("targets", name)))
        except InputError as error:  # the copy's path would mean nothing to its reader
            if home.commit:
                error.cause, error.fix = (
                    x.replace(str(home.copy), f"{config.ref}:.") for x in (error.cause, error.fix)
                )
            raise

    def is_streamed(self, name: str) -> bool:
        """Where the suite does not say, a target is streamed if a rule needs its first token."""
        target, decision = self.targets[name], self.config.decision
        if isinstance(target, ModelTarget):
            provider = self.config.providers.get(target.model.provider, ProviderConfig())
            setting: object = False if provider.python else provider.stream
        else:
            setting = self.config.targets[name].stream if isinstance(target, AppTarget) else False
        if setting is None:
            return FIRST_TOKEN in (decision.primary, *decision.guardrails)
        return bool(setting)

    def candidates(self) -> tuple[str, ...]:
        tree, names = self.source.tree, list(self.targets)[1:]
        prompts = [
            [tree.get("prompt"), *map(tree["targets"][name].get, ("prompt", "body"))] for name in names
        ]
        return tuple(fingerprint([self.targets[n], as_text(p)]) for n, p in zip(names, prompts, strict=True))


def checked_policy(design: Design, config: Config, targets: Mapping[str, Target]) -> Policy:
    """The suite's `decision`, sealed for this design. Raises InputError if it cannot be applied."""
    try:
        policy = seal_policy(design, config.decision)
    except Conflict as error:
        key = error.key if error.key[:1] == ("metrics",) else ("decision", *error.key)
        raise InputError(error.cause, error.fix, key=key) from error
    with within("decision"):
        check_digest(policy)
    if "cost" in policy.rules and policy.rules["cost"].role != "shown":
        for name, target in targets.items():
            if isinstance(target, ModelTarget) and reports_cost(target.model) is False:
                check_price(config, target.model, "`cost` cannot be measured", ("targets", name, "model"))
    return policy


def _kind(target: Target) -> TargetKind:
    kinds: dict[type, TargetKind] = {ModelTarget: "model", ColumnTarget: "column", AppTarget: "app"}
    return kinds.get(type(target), "code")


def _label(row: Row, field: str) -> str:
    label = row.fields.get(field, "")
    if not isinstance(label, str):
        raise InputError("this is not a name", "write text or a number", key=(field,))
    return label.strip()


def _passages(row: Row, column: str) -> tuple[Passage, ...]:
    """An empty cell says that nothing was retrieved."""
    try:
        return read_passages(plain(cell_data(row.fields.get(column) or [])))
    except ValueError as error:
        raise InputError(str(error), 'write a list, as in ["first", "second"]', key=(column,)) from error
