"""A batch is paid for once the provider has it, even if omk is killed before it hears so.

So a run writes down each batch before it submits it, and keeps that record until the answers are stored.
"""

from omk_runtime.core.ports import Spend
from omk_runtime.core.records import Coordinate
from omk_stats.records import Record


class BatchLine(Record, frozen=True):
    attempt: int
    at: Coordinate
    key: str
    reserved: Spend
    optional: bool = False


class Batch(Record, frozen=True):
    nonce: str  # random, and sent along, so that the batch can be found without its id
    port: str
    created: float  # in Unix time
    lines: tuple[BatchLine, ...]
    file_id: str | None = None  # of the upload, where the provider takes one first
    id: str | None = None  # the provider's, once it is known

    def name_of(self, line: BatchLine) -> str:
        return f"{self.nonce}-{line.attempt}"
