"""A batch's results come all at once and outside any pass, and each must settle its reservation once."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from omk_runtime.core.budget import Ledger, charge_for
from omk_runtime.core.journal import JournalEntry, encode
from omk_runtime.core.pipeline import Pipeline
from omk_runtime.core.ports import Failure, Reply, Spend
from omk_runtime.core.records import Answer
from omk_runtime.core.tally import most_of_attempt
from omk_runtime.store.batches import Batch
from omk_runtime.store.writer import RunWriter

_LOST = Failure("transient", "its batch ended with no result for it", billed=True)
_RETRIED = ("transient", "unreachable", "rate-limited")


class BatchAnswers:
    """Stores outcomes as answers. `given_up` collects the keys of calls that are not to be asked again."""

    def __init__(self, file: RunWriter, pipeline: Pipeline, given_up: set[str]) -> None:
        self._file, self._pipeline, self._given_up = file, pipeline, given_up
        self._failures: Counter[str] = Counter()

    def store(self, batch: Batch, outcomes: Mapping[str, Reply | Failure]) -> None:
        """A line with no outcome may have been billed."""
        pipeline, entries = self._pipeline, []
        ledger = Ledger(pipeline.limits, self._spent())
        for line in batch.lines:
            outcome, need = outcomes.get(batch.name_of(line), _LOST), line.reserved
            if isinstance(outcome, Failure):
                outcome = self._failed(line.key, outcome, optional=line.optional)
            charge = charge_for(outcome, need)
            ledger.spent += charge
            answer = Answer(
                line.at,
                line.key,
                outcome,
                attempt=line.attempt,
                charge=charge,
                overran=batch.port if charge.usd > need.usd or charge.tokens > need.tokens else None,
                elapsed_s=pipeline.budget.elapsed_s(),
                most=most_of_attempt(outcome, need, pipeline.settings.timeout_s),
                overrun=ledger.overrun(need, charge),
            )
            if isinstance(outcome, Reply) and pipeline.stored_answers.keeps(batch.port, outcome):
                entries.append(
                    JournalEntry("cache", line.key, encode(answer.as_borrowed(line.at, reused=False)))
                )
            entries.append(JournalEntry("answers", line.at.sample, encode(answer)))
        self._close(batch, entries)

    def store_unsent(self, batch: Batch, failure: Failure) -> None:
        """The provider never ran the batch, so nothing is charged and no line has used a retry."""
        answers = (Answer(each.at, each.key, failure, attempt=each.attempt) for each in batch.lines)
        self._close(batch, [JournalEntry("answers", each.at.sample, encode(each)) for each in answers])

    def _close(self, batch: Batch, answers: list[JournalEntry]) -> None:
        """In one transaction, so that no kill leaves a batch half stored."""
        self._pipeline.sink.commit([*answers, JournalEntry("batches", batch.nonce, b"null")])

    def _failed(self, key: str, failure: Failure, *, optional: bool) -> Failure:
        if optional and failure.cause in ("fatal", "denied"):
            failure = replace(failure, cause="rejected")
        if failure.cause == "fatal":
            self._pipeline.halt.stop("failed", failure.message)
        else:
            self._failures[key] += 1
            if failure.cause not in _RETRIED or self._failures[key] > self._pipeline.settings.retries:
                self._given_up.add(key)
        return failure

    def _spent(self) -> Spend:
        return sum((each.charge for each in self._file.answers()), Spend())
