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
from omk_runtime.store.runfile import RunFile
from omk_stats.records import Record

FORMAT = 2  # format 1 differs only in having more in its header


class Header(Record, frozen=True, forbid_unknown_fields=False):
    format: Literal["omk-recording"]
    version: int
    models: tuple[str, ...]
    epoch: Registration | None = None  # whose answers these are, so that no other run can gate on them
    versions: dict[str, str] = {}  # see `Plan.versions`


def lines(run: RunFile) -> Iterator[bytes]:
    models = sorted({f"{model.provider}/{model.name}" for model in run.plan.models()})
    yield (
        encode(Header("omk-recording", FORMAT, tuple(models), run.plan.policy.epoch, run.plan.versions()))
        + b"\n"
    )
    for sample in run.samples:
        last = {answer.key: answer for answer in run.answers(sample)}
        for answer in sorted(last.values(), key=_order):
            if isinstance(answer.outcome, Reply) or answer.outcome.cause not in UNFINISHED:
                yield encode(answer.as_borrowed(answer.at, reused=False)) + b"\n"


def _order(answer: Answer) -> tuple[object, ...]:
    at = answer.at
    return at.trial, at.target, at.evaluator or "", at.judge or "", at.repeat, at.step


class Recording:
    """Checked whole when opened; then each answer is read from disk when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._decode = msgspec.json.Decoder(Answer).decode
        self._offsets: dict[str, int] = {}
        number = 1
        try:
            self.header = msgspec.json.decode(self._file.readline().decode("utf-8-sig"), type=Header)
            if not 1 <= self.header.version <= FORMAT:
                raise ValueError(
                    f"it has format version {self.header.version}, and this omk reads up to {FORMAT}"
                )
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
