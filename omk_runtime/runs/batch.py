"""A batch takes all its calls at once, but a judge's call or a later turn follows from an earlier answer.

So `--batch` is a loop of ordinary passes. Each replays what is stored, makes the calls that cannot go in a
batch, and lists the rest. Those are submitted, their answers are stored, and the next pass gets further.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio
from msgspec.structs import replace

from omk_runtime.core.journal import JournalEntry, encode
from omk_runtime.core.misses import Miss, Misses
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.ports import Failure, Reply
from omk_runtime.core.records import Attempt, Conclusion
from omk_runtime.core.supervisor import UNFINISHED
from omk_runtime.errors import InputError
from omk_runtime.ports.attachments import with_files
from omk_runtime.ports.batches import open_batch_apis
from omk_runtime.ports.batches.api import BatchApi, BatchState, RequestFailed
from omk_runtime.providers import port_name
from omk_runtime.runs.batch_answers import BatchAnswers
from omk_runtime.runs.caching import connect_for_the_rest
from omk_runtime.store.batches import Batch, BatchLine
from omk_runtime.store.runfile import Origin
from omk_runtime.store.writer import RunWriter
from omk_runtime.suite import Suite

MOST_LINES, MOST_BYTES = 50_000, 100_000_000  # in one batch, within both makers' limits
FIRST_POLL_S, LONGEST_POLL_S = 0.1, 60.0
ARRIVING_S = 30.0  # for a batch that was just sent to show in the provider's list
KEPT_S = 30 * 24 * 3600  # how long a provider keeps results
TRIES = 20  # of a request that can safely be repeated, in about ten minutes

_PASSING = ("transient", "unreachable", "rate-limited", "key-expired")
_NEVER_ARRIVED = Failure("transient", "a batch never reached the provider")

T = TypeVar("T")


class Batches:
    """Takes a run to its end in batches, or as far as it gets before `pipeline.halt` stops it."""

    def __init__(
        self, file: RunWriter, origin: Origin, suite: Suite, pipeline: Pipeline, tell: Callable[[str], None]
    ) -> None:
        self._file, self._origin, self._suite, self._tell = file, origin, suite, tell
        self._pipeline, self._halt = pipeline, pipeline.halt
        self._passes = self._unsent = 0  # the second counts batches in a row that the provider never took
        self._given_up: set[str] = set()
        self._answers = BatchAnswers(file, pipeline, self._given_up)
        self._apis: dict[str, BatchApi] = {}
        self._errors: dict[str, Failure] = {}  # by nonce, of submissions whose outcome is unclear
        self._fitting: dict[str, int] = {}  # by port whose queue was full: the lines that it may still take

    async def run(self, *, only_collect: bool = False) -> Conclusion | None:
        """None if it stopped between two passes. Any batch that is open then goes on at the provider."""
        try:
            await self._until_stopped(self._open_apis, self._collect)
            while not (only_collect or self._halt.ending):
                conclusion, misses = await self._pass()
                if not misses:
                    return conclusion
                await self._until_stopped(partial(self._submit, misses), self._collect)
        except RequestFailed as error:
            self._halt.stop("failed", error.failure.message)
        except InputError as error:  # a file or a key changed while the run waited
            self._halt.stop("failed", error.cause)
        return None

    async def _until_stopped(self, *steps: Callable[[], Awaitable[None]]) -> None:
        with self._halt.watch(self._pipeline.budget.deadline) as scope:
            for step in steps:
                await trio.lowlevel.checkpoint()
                await step()
        self._halt.forget(scope)
        if scope.cancelled_caught and not self._halt.ending:
            self._halt.stop(
                "budget-exhausted", f"budget.seconds ({self._pipeline.limits.seconds:g}) is spent"
            )

    async def _open_apis(self) -> None:
        in_use = {batch.port for batch in self._file.batches()}
        if not (in_use or any(port_name(each) in self._pipeline.ports for each in self._suite.models)):
            return  # every answer is at hand, so no key is needed
        for port, api in open_batch_apis(self._file.plan, self._suite).items():
            if port in in_use or await _patiently(api.exists, tries=3):
                self._apis[port] = api
        live = {f"{m.provider}/{m.name}" for m in self._suite.models if port_name(m) not in self._apis}
        for name in sorted(live):
            self._tell(f"{name} has no batch API that omk can use, so it is called live")

    async def _pass(self) -> tuple[Conclusion, list[Miss]]:
        file, pipeline = self._file, self._pipeline
        file.begin(self._origin)
        pipeline.tally, pipeline.waiting_for = file.added_up(), ""
        pipeline.stored_answers = pipeline.stored_answers._replace(own=file.answer, given_up=self._given_up)
        pipeline.misses = Misses({port: api.worst_case for port, api in self._apis.items()})
        if self._passes:  # each closes its ports
            pipeline.ports = connect_for_the_rest(self._suite, pipeline.stored_answers)
        self._passes += 1
        attempts = pipeline.tally.attempts
        pipeline.prepare()
        conclusion = await pipeline.run()
        # A live call has had its retries, and the next pass must not give it more.
        last = {each.key: each.outcome for each in file.answers() if (each.attempt or 0) > attempts}
        failed = (
            key for key, each in last.items() if isinstance(each, Failure) and each.cause not in UNFINISHED
        )
        self._given_up.update(failed)
        return conclusion, pipeline.misses.found

    async def _submit(self, misses: list[Miss]) -> None:
        for port, api in self._apis.items():
            own = [each for each in misses if each.call.port == port][: self._fitting.get(port)]
            for batch, lines in self._divided(port, own):
                self._pipeline.waiting_for = f"submitting {len(lines):,} requests"
                await self._send(api, batch, lines)
                if self._halt.ending:
                    return

    def _divided(self, port: str, misses: list[Miss]) -> Iterator[tuple[Batch, list[bytes]]]:
        tally, files, at = self._pipeline.tally, self._suite.samples.attachments, 0
        while at < len(misses):
            batch, size = Batch(secrets.token_hex(12), port, time.time(), ()), 0
            entries, lines = list[BatchLine](), list[bytes]()
            for miss in misses[at : at + MOST_LINES]:
                entry = BatchLine(tally.attempts + 1, miss.at, miss.key, miss.need, miss.optional)
                line = self._apis[port].line(batch.name_of(entry), with_files(miss.call.request, files))
                size += len(line) + 1
                if lines and size > MOST_BYTES:
                    break
                tally.attempts += 1
                entries.append(entry)
                lines.append(line)
            at += len(lines)
            yield replace(batch, lines=tuple(entries)), lines

    async def _send(self, api: BatchApi, batch: Batch, lines: list[bytes]) -> None:
        """Creating a batch is never repeated. Where it is unclear whether that worked, `_found` finds out."""
        batch = replace(batch, file_id=await _patiently(partial(api.upload, batch, lines)))
        elapsed_s = self._pipeline.budget.elapsed_s()
        attempts = [
            JournalEntry(
                "attempts", each.at.sample, encode(Attempt(each.attempt, each.at, each.reserved, elapsed_s))
            )
            for each in batch.lines
        ]
        self._file.commit([*attempts, _entry(batch)])
        try:
            batch = replace(batch, id=await api.create(batch, lines))
            self._file.commit([_entry(batch)])
            self._tell(f"{api.port.model.provider} took {len(lines):,} requests as the batch {batch.id}")
        except RequestFailed as error:
            if error.failure.cause == "unreachable" or (400 <= error.status < 500 and error.status != 408):
                await self._give_back(batch, error.failure)
            else:
                self._errors[batch.nonce] = error.failure

    async def _give_back(self, batch: Batch, failure: Failure) -> None:
        """Release what a batch that never ran had reserved. The next pass lists its calls again."""
        self._answers.store_unsent(batch, failure)
        await _delete(self._apis[batch.port], batch, BatchState(ended=True, done=0))
        self._unsent += 1
        if failure.cause not in _PASSING or self._unsent > max(self._pipeline.settings.retries, 1):
            self._halt.stop("failed", failure.message)
        elif failure.cause == "rate-limited":
            await trio.sleep(LONGEST_POLL_S if failure.wait_s is None else failure.wait_s)

    async def _collect(self) -> None:
        """Wait until no batch is open."""
        waiting = {batch.nonce: batch for batch in self._file.batches()}
        total, done = sum(len(batch.lines) for batch in waiting.values()), dict.fromkeys(waiting, 0)
        began, pause_s = trio.current_time(), FIRST_POLL_S
        self._pipeline.tally = self._file.added_up()
        while waiting:
            self._pipeline.waiting_for = (
                f"{sum(done.values()):,}/{total:,} requests done in batches, which go on after Ctrl-C"
            )
            await trio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, LONGEST_POLL_S)
            for nonce, batch in list(waiting.items()):
                if batch.id is None:
                    found = await self._found(batch, trio.current_time() - began)
                    if found is None:
                        del waiting[nonce]
                        continue
                    batch = waiting[nonce] = found
                if batch.id is not None:
                    state = await self._poll(batch)
                    done[nonce] = len(batch.lines) if state.ended else state.done
                    if state.ended:
                        del waiting[nonce]

    async def _found(self, batch: Batch, waited_s: float) -> Batch | None:
        """The batch, with its id if that is known now. None once it is clear that it was never created."""
        found = await _patiently(partial(self._apis[batch.port].find, batch))
        if isinstance(found, str):
            batch = replace(batch, id=found)
            self._file.commit([_entry(batch)])
        elif not found and waited_s >= min(ARRIVING_S, self._pipeline.settings.timeout_s):
            await self._give_back(batch, self._errors.get(batch.nonce, _NEVER_ARRIVED))
            return None
        return batch

    async def _poll(self, batch: Batch) -> BatchState:
        """If it has ended, store its answers."""
        api, outcomes = self._apis[batch.port], dict[str, Reply | Failure]()
        try:
            state = await _patiently(partial(api.state, batch))
            if state.ended:
                await _patiently(partial(api.results, batch, state, outcomes.__setitem__))
        except RequestFailed as error:
            if error.status != 404:
                raise
            if time.time() < batch.created + KEPT_S:
                cause = f"the provider has no batch {batch.id}. Use the key that the run began with."
                raise RequestFailed(Failure("fatal", cause)) from error
            state = BatchState(ended=True, done=0)
        if state.failure and state.failure.cause == "rate-limited" and len(batch.lines) > 1:
            self._fitting[batch.port] = len(batch.lines) // 2
            self._answers.store_unsent(batch, state.failure)
        elif state.failure:
            await self._give_back(batch, replace(state.failure, cause="fatal"))
        elif state.ended:
            self._answers.store(batch, outcomes)
            self._unsent = 0
        if state.ended:
            await _delete(api, batch, state)
            if state.cancelled:  # whoever did that wanted the spending to stop
                self._halt.stop("cancelled", f"the batch {batch.id} was cancelled at the provider")
        return state


def _entry(batch: Batch) -> JournalEntry:
    return JournalEntry("batches", batch.nonce, encode(batch))


async def _delete(api: BatchApi, batch: Batch, state: BatchState) -> None:
    with suppress(RequestFailed):  # the provider removes it within a month anyway
        await api.delete(batch, state)


async def _patiently(request: Callable[[], Awaitable[T]], tries: int = TRIES) -> T:
    """For a request that costs nothing, and so can be made again."""
    for failures in range(tries - 1):
        try:
            return await request()
        except RequestFailed as error:
            if error.failure.cause not in _PASSING:
                raise
            await trio.sleep(min(error.failure.wait_s or 0.25 * 2**failures, LONGEST_POLL_S))
    return await request()
