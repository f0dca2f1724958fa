"""A batch must know all its calls before it makes any. So a pass can list some calls, and not make them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from omk_runtime.core.ports import Call, Spend
from omk_runtime.core.records import Coordinate


class Miss(NamedTuple):
    """A call that has no stored answer, and that the budget can cover."""

    at: Coordinate
    key: str
    call: Call
    need: Spend
    optional: bool  # the run can do without it


@dataclass
class Misses:
    """`worst_cases` names the ports whose calls are listed, and gives the most that each can then use."""

    worst_cases: Mapping[str, Callable[[bytes], Spend]] = field(default_factory=dict)
    found: list[Miss] = field(default_factory=list)
