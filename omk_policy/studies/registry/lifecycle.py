"""Lifecycles, as tables from each state to those that may follow it. The first state is the initial one."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

Lifecycle = Mapping[str, tuple[str, ...]]

TASK: Lifecycle = {
    "proposed": ("construct_reviewed",),
    "construct_reviewed": ("fixture_reviewed",),
    "fixture_reviewed": ("calibration_only", "confirmatory_ready"),
    "calibration_only": ("active",),
    "confirmatory_ready": ("active",),
    "active": ("deprecated",),
    "deprecated": (),
}
# The merge that a seal requires is a public epoch's review and its authorization.
PUBLIC_EPOCH: Lifecycle = {"draft": ("active", "closed"), "active": ("closed",), "closed": ()}
HIDDEN_EPOCH: Lifecycle = {
    "draft": ("independently_reviewed", "closed"),
    "independently_reviewed": ("human_authorized", "closed"),
    "human_authorized": ("active", "closed"),
    "active": ("closed",),
    "closed": (),
}


class Refused(Exception):
    """A rule forbids it. Its arguments are the cause and the fix."""


def move(table: Lifecycle, state: str, to: str) -> str:
    if to not in table[state]:
        allowed = " or ".join(f"`{each}`" for each in table[state])
        fix = f"only {allowed} can follow" if allowed else "nothing can follow; start a new one"
        raise Refused(f"it is `{state}`, and cannot become `{to}`", fix)
    return to


def walk(table: Lifecycle, history: Sequence[str]) -> str:
    """The state that `history` ends in. Raises Refused unless it is a path from the initial state."""
    if history[0] != (first := next(iter(table))):
        raise Refused(f"the history starts at `{history[0]}`", f"start it at `{first}`")
    for state, to in pairwise(history):
        move(table, state, to)
    return history[-1]
