"""Answers that an earlier run paid for. Where an answer is found never changes how it is tested."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from omk_policy.release import Registration
from omk_runtime.core.answers import Lookup, StoredAnswers
from omk_runtime.core.ports import Call, Reply
from omk_runtime.core.records import Answer
from omk_runtime.errors import InputError
from omk_runtime.metrics.usage import FIRST_TOKEN
from omk_runtime.plan import Plan
from omk_runtime.plan.models import Model
from omk_runtime.plan.targets import AppTarget, ColumnTarget, CommandTarget, ModelTarget, Target
from omk_runtime.providers import port_name, price_of
from omk_runtime.providers.prices import estimate
from omk_runtime.runs.binding import bind
from omk_runtime.store.recording import Recording
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Suite
from omk_runtime.targets.scripts import function_port, streamed_ports, target_port


class AnswerSource(NamedTuple):
    """A run or a recording."""

    answer: Lookup
    epoch: Registration | None  # that its answers were given in
    format: int
    versions: dict[str, str]
    has_open_batch: bool = False


def plan_and_answers(
    suite: Suite, path: Path | None, closing: ExitStack, *, live: bool
) -> tuple[Plan, StoredAnswers]:
    if path is None:
        return suite.plan, StoredAnswers()
    sources = open_sources(path, closing)
    if live and any(source.has_open_batch for source in sources):
        cause = "this run has a batch whose answers are paid for, and not collected yet"
        raise InputError(cause, shlex.join(["omk", "resume", str(path)]), place=str(path))
    epoch = next((source.epoch for source in sources if source.epoch), None)
    plan = with_answers_of(epoch, suite.plan)
    if live:
        return plan, reused_answers(suite, sources)
    return _as_named_by(sources[0], plan), StoredAnswers(borrowed=first_answer(sources), live=False)


def reused_answers(suite: Suite, sources: Sequence[AnswerSource]) -> StoredAnswers:
    """What a run that makes calls may take from `sources`, whether it starts or resumes."""
    rule = suite.plan.policy.rules.get(FIRST_TOKEN)
    return StoredAnswers(
        borrowed=first_answer(sources),
        unversioned=unversioned(suite),
        at_todays_price=pricer(suite),
        timed=streamed_ports(suite.plan) if rule and rule.role != "shown" else frozenset(),
    )


def pricer(suite: Suite) -> Callable[[Call, Answer], Answer]:
    """An old answer's cost, beside a new one's at another price, would show a change that is not there."""
    models = {port_name(model): model for model in suite.models}
    price = cache(lambda port: price_of(models[port], suite.config.prices) if port in models else None)

    def at_todays_price(call: Call, answer: Answer) -> Answer:
        reply = answer.outcome
        if isinstance(reply, Reply) and reply.usage.cost_usd is None and (listed := price(call.port)):
            usage = replace(reply.usage, estimated_usd=estimate(listed, reply.usage))
            return replace(answer, outcome=replace(reply, usage=usage))
        return answer

    return at_todays_price


def unversioned(suite: Suite) -> frozenset[str]:
    """The ports that take no answer from another run, since omk cannot see all that their answers depend on.

    A bridge sets out to score an earlier run's outputs again, so it takes them all.
    """
    epoch = suite.plan.policy.epoch
    if epoch and epoch.role == "bridge":
        return frozenset()
    return frozenset({*_without_version(suite), *map(function_port, suite.functions)})


def _without_version(suite: Suite) -> dict[str, str]:
    """By port, where in the suite its `version` would go."""
    found = {
        target_port(name): f"targets.{name}"
        for name, target in suite.plan.targets.items()
        if not isinstance(target, ModelTarget | ColumnTarget) and target.version is None
    }
    for model in suite.models:
        config = suite.config.providers.get(model.provider)
        if config and config.python and model.version is None:
            found[port_name(model)] = f"providers.{model.provider}"
    return found


def _as_named_by(source: AnswerSource, plan: Plan) -> Plan:
    """A replay is of the versions that were recorded, whatever is checked out now.

    omk 0.1.0 also told targets apart by less, and its answers are stored under those names.
    """

    def model(own: Model) -> Model:
        own = replace(own, version=source.versions.get(f"providers.{own.provider}"))
        return replace(own, values=None) if source.format == 1 else own

    def target(name: str, own: Target) -> Target:
        if isinstance(own, ModelTarget):
            return replace(own, model=model(own.model))
        if isinstance(own, ColumnTarget):
            return own
        own = replace(own, version=source.versions.get(f"targets.{name}"))
        if source.format == 1 and isinstance(own, AppTarget):
            return replace(own, values=None, whole=False)
        return replace(own, values=None) if source.format == 1 and isinstance(own, CommandTarget) else own

    judges = {name: model(each) for name, each in plan.judging.judges.items()}
    embeddings = plan.judging.embeddings and model(plan.judging.embeddings)
    targets = {name: target(name, each) for name, each in plan.targets.items()}
    judging = replace(plan.judging, judges=judges, embeddings=embeddings)
    user = plan.user and replace(plan.user, model=model(plan.user.model))
    return replace(plan, targets=targets, judging=judging, user=user)


def with_answers_of(epoch: Registration | None, plan: Plan) -> Plan:
    """A preregistered run's answers could be tried against rule after rule, so a run on them cannot gate."""
    if epoch is None or plan.policy.epoch:
        return plan
    label = Registration(epoch.id, epoch.digest, "reanalysis", ("epoch-answers-reused",))
    return replace(plan, policy=replace(plan.policy, epoch=label))


def open_sources(path: Path, closing: ExitStack) -> list[AnswerSource]:
    """Open a run or a recording until `closing` ends.

    A run with no verdict may hold only some of the answers that it took, so its own source comes with it.
    """
    try:
        if path.suffix != ".omk" and not _is_sqlite(path):
            recording = Recording(path)
            closing.callback(recording.close)
            return [
                AnswerSource(
                    recording.answer,
                    recording.header.epoch,
                    recording.header.version,
                    recording.header.versions,
                )
            ]
    except OSError as error:
        fix = "check its permissions"
        raise InputError(f"cannot be read: {error.strerror}", fix, place=str(path)) from None
    run = closing.enter_context(RunFile.open(path))
    run.answer("")  # reads every answer, so that damage shows before any call
    source = AnswerSource(
        run.answer, run.plan.policy.epoch, run.format, run.plan.versions(), bool(run.batches())
    )
    end = run.conclusion()
    earlier = path.parent / (run.origin.borrowed or "")
    if (end and end.decision.verdict) or not earlier.is_file() or earlier.samefile(path):
        return [source]
    return [source, *open_sources(earlier, closing)]


def first_answer(sources: Sequence[AnswerSource]) -> Lookup:
    """The first source's reply, or else the first one's failure."""

    def answer(key: str) -> Answer | None:
        failed = None
        for source in sources:
            if (found := source.answer(key)) and isinstance(found.outcome, Reply):
                return found
            failed = failed or found
        return failed

    return answer


def unmatched(suite: Suite, stored_answers: StoredAnswers) -> Iterator[str]:
    """Notes on why a run that reuses answers makes calls that its user may not expect."""
    again = dict.fromkeys(
        key for port, key in _without_version(suite).items() if port in stored_answers.unversioned
    )
    for key in again:
        yield f"`{key}` is called again: omk cannot see all that it depends on, and it has no `version`"
    if again:
        return
    jobs = (job for _, jobs in bind(suite.plan, suite.samples).blocks() for job in jobs)
    stored = (each.stored is not None for job in jobs for each in job.planned_calls(stored_answers))
    if next(stored, True) or any(stored):
        return
    yield "no stored answer matches, so every call is made anew"
    if any(model.default_cap for model in suite.models):
        yield "a budget in dollars or tokens adds an output cap to each request; `budget.calls` does not"


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"
