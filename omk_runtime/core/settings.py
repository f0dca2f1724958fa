"""The suite's `run` and `budget`. They decide no result, so a resume may change them."""

from typing import Annotated

from msgspec import Meta

from omk_stats.records import Record


class Settings(Record, frozen=True):
    concurrency: Annotated[int, Meta(ge=1, le=4096, description="Most calls at once to a server")] = 16
    timeout_s: Annotated[float, Meta(gt=0, le=604_800, description="Seconds for one attempt")] = 600
    idle_timeout_s: Annotated[
        Annotated[float, Meta(gt=0, le=604_800)] | None,
        Meta(description="Seconds for which a stream may be silent; half of timeout_s by default"),
    ] = None
    retries: Annotated[int, Meta(ge=0, description="Further attempts after infrastructure fails")] = 3
    ray: Annotated[str | None, Meta(description="HOST:PORT of a Ray cluster for the code targets")] = None

    @property
    def longest_silence_s(self) -> float:
        return self.idle_timeout_s or self.timeout_s / 2


class Limits(Record, frozen=True):
    """Caps on a run and all its resumes together."""

    calls: Annotated[int, Meta(ge=0)] | None = None
    tokens: Annotated[int, Meta(ge=0)] | None = None
    usd: Annotated[float, Meta(ge=0)] | None = None
    seconds: Annotated[float, Meta(gt=0)] | None = None
