"""A recording: a run's final answers as JSON lines in a fixed order, to keep and compare in git."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from omk_policy.release import Registration
from omk_runtime.core.journal import encode
from omk_runtime.core.ports import Reply
from omk_runtime.core.records import Answer
from omk_runtime.core.supervisor import UNFINISHED
from omk_runtime.errors import InputError
from omk_runtime.plan import Plan
from omk_runtime.plan.targets import ColumnTarget
from omk_runtime.store.runfile import RunFile
from omk_stats.records import Record

FORMAT = 1


class Header(Record, frozen=True, forbid_unknown_fields=False):
    format: Literal["omk-recording"]
    version: int
    models: tuple[str, ...]
    # The rest tells whether a run that takes these answers is a further look at the same comparison.
    look: int
    decided: bool
    samples: str  # their digest
    blocks: int
    columns: tuple[str, ...] = ()  # of the `column` targets, which have no answers
    order: int | None = None  # the seed of a sequential run
    read: int | None = None  # the blocks before its stop
    epoch: Registration | None = None


def header_of(run: RunFile) -> Header:
    plan, conclusion = run.plan, run.conclusion()
    decided = conclusion is not None and (
        # A run that waits for ratings has shown the judge's result, and that is a look too.
        conclusion.decision.status == "decided" or "human-ratings-pending" in conclusion.decision.reasons
    )
    models = sorted({f"{model.provider}/{model.name}" for model in plan.models()})
    stop = conclusion.analysis.stop if conclusion else None
    return Header(
        format="omk-recording",
        version=FORMAT,
        models=tuple(models),
        look=plan.policy.method.look,
        decided=decided,
        samples=plan.samples,
        blocks=len(plan.design.cases) * plan.design.trials,
        columns=tuple(each.column for each in plan.targets.values() if isinstance(each, ColumnTarget)),
        order=order_of(plan),
        read=stop.samples * plan.design.trials if stop else None,
        epoch=plan.policy.epoch,
    )


def order_of(plan: Plan) -> int | None:
    """The seed of the order of samples, if a verdict depends on it."""
    return plan.seed if plan.policy.method.stopping == "sequential" else None


def lines(run: RunFile) -> Iterator[bytes]:
    yield encode(header_of(run)) + b"\n"
    for sample in run.samples:
        last = {answer.key: answer for answer in run.answers(sample)}
        for answer in sorted(last.values(), key=_order):
            if isinstance(answer.outcome, Reply) or answer.outcome.cause not in UNFINISHED:
                yield encode(Answer(answer.at, answer.key, answer.outcome, answer.faults)) + b"\n"


def _order(answer: Answer) -> tuple[object, ...]:
    at = answer.at
    return at.trial, at.target, at.evaluator or "", at.member or "", at.replicate, at.step


class Recording:
    """Checked whole when opened; then each answer is read from disk when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._decode = msgspec.json.Decoder(Answer).decode
        self._offsets: dict[str, int] = {}
        number = 1
        try:
            self.header = msgspec.json.decode(self._file.readline().decode("utf-8-sig"), type=Header)
            if self.header.version != FORMAT:
                raise ValueError(f"it has format version {self.header.version}, and this omk reads {FORMAT}")
            offset = self._file.tell()
            for line in self._file:
                number += 1
                if line.strip():
                    self._offsets[self._decode(line).key] = offset
                offset += len(line)
        except (msgspec.DecodeError, ValueError) as error:
            self.close()
            fix = "give a run, or a file from `omk export --format recording`"
            raise InputError(f"is not a recording: {error}", fix, place=f"{path}:{number}") from error

    def answer(self, key: str) -> Answer | None:
        if (offset := self._offsets.get(key)) is None:
            return None
        self._file.seek(offset)
        return self._decode(self._file.readline())

    def close(self) -> None:
        self._file.close()
