"""Many checks read one output, and most want the same few things of it. Those are worked out once."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from omk_runtime.core.ports import Trace
from omk_runtime.core.work import Output
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan.samples import Passage
from omk_runtime.scoring import compiled, extraction, overlap, strict_json
from omk_runtime.scoring.folding import composed
from omk_runtime.scoring.labels import Labels
from omk_runtime.scoring.search import FoldedHaystack, Haystack

T = TypeVar("T")


class Conventions(NamedTuple):
    """How a plan reads its outputs. The default is the scoring RFC's way."""

    guarded: bool = False  # texts are read as a person would read them, and an absent field is a failure
    first_release: bool = False  # exactly as omk 0.1.0 did, so that its runs verify
    labels: Mapping[str, Labels] = {}  # see `Design.labels`


class Unreadable(Exception):
    """Ends a whole reading, however deep in a set it is raised, so that no `not` or `any` can pass it."""

    def __init__(self, result: Observed | Unobserved) -> None:
        self.result = result


def missing(reason: str, note: str) -> Unreadable:
    return Unreadable(Unobserved("missing", reason, note=note))


def attempt(
    read: Callable[[], T], when_absent: Callable[[str], Observed | Unobserved]
) -> T | Observed | Unobserved:
    """What `read` gives, or else the reading that says why it gave nothing.

    An output that lacks the part asked for is a wrong answer, which `when_absent` makes from a note.
    """
    try:
        return read()
    except Unreadable as unreadable:
        return unreadable.result
    except extraction.NotFound as absent:
        return when_absent(str(absent))
    except (TimeoutError, MemoryError):
        note = f"a pattern did not finish in {compiled.TIMEOUT_S:g} s; anchor it, or simplify its repeats"
        return Unobserved("evaluation-failed", "regex-timeout", note=note)
    except (strict_json.TooDeep, RecursionError):
        note = f"the JSON nests more than {strict_json.MAX_DEPTH} levels deep"
        return Unobserved("evaluation-failed", "json-too-deep", note=note)


class Subject:
    """One output under test, or the part of it that a check extracts."""

    def __init__(self, output: Output, conventions: Conventions) -> None:
        self.output, self.conventions = output, conventions
        self.text = self.spelled(output.text)
        self.haystack = self.haystack_of(self.text)
        self._parts: dict[tuple[str | None, str], Subject] = {}

    def spelled(self, text: str) -> str:
        """A text in the spelling in which it is compared."""
        return composed(text) if self.conventions.guarded else text

    def part(self, extract: str | None, pointer: str = "") -> "Subject":
        """Call it within `attempt`."""
        if extract is None and not pointer:
            return self
        if (extract, pointer) not in self._parts:
            text = extraction.part_of(self.text, extract and self.spelled(extract), pointer)
            self._parts[extract, pointer] = Subject(replace(self.output, text=text), self.conventions)
        return self._parts[extract, pointer]

    def haystack_of(self, text: str) -> Haystack:
        return FoldedHaystack(text) if self.conventions.guarded else Haystack(text)

    @cached_property
    def tokens(self) -> list[str]:
        return overlap.tokens(self.text)

    @property
    def trace(self) -> Trace:
        if self.output.trace is None:
            raise missing("trace-unavailable", "the target gave no trace")
        return self.output.trace

    @property
    def retrieved(self) -> tuple[Passage, ...]:
        if self.output.retrieved is None:
            raise missing("retrieved-unavailable", "the target did not say what it retrieved")
        return self.output.retrieved
