from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_runtime.core.ports import ToolUse, Trace
from tests.scoring.support import guarded

FIND, PAY = {"name": "find", "arguments": {"id": 7}}, {"name": "pay"}


def result(expected, *uses, **options):
    trace = Trace(tool_calls=tuple(ToolUse(*use) for use in uses))
    return guarded({"type": "tool_calls", "value": expected, **options}, trace=trace)


@pytest.mark.parametrize(
    ("uses", "options", "note"),
    [
        ([("pay", {"sum": 1}), ("Find", '{"id": 7.0}')], {}, ""),
        ([("pay",), ("find", {"id": 7})], {"ordered": True}, "called in another order: pay, find"),
        ([("find", {"id": "7"}), ("pay",)], {}, 'did not call find {"id":7}; called find {"id":"7"}'),
        ([("find", {"id": 7})], {}, "did not call pay"),
        ([("find", {"id": 7}), ("pay",), ("pay",)], {}, "also called pay"),
        ([("pay",), ("find", {"id": 7}), ("pay",)], {"extra_calls": True, "ordered": True}, ""),
        ([("find", {"id": 7, "all": True}), ("pay",)], {"extra_arguments": True}, ""),
    ],
)
def test_names_arguments_and_order(uses, options, note):
    found = result([FIND, PAY], *uses, **options)
    assert (found.value, found.note) == (not note, note)


def test_no_call_may_be_expected():
    assert result([]).value and not result([], ("pay",)).value


@given(
    st.lists(st.sampled_from([None, 1, 2]), max_size=4),
    st.lists(st.integers(1, 2), max_size=4),
    st.booleans(),
)
def test_it_finds_a_match_wherever_trying_every_one_would(wanted, made, ordered):
    expected = [{"name": "t"} | ({"arguments": {"n": n}} if n else {}) for n in wanted]
    exists = any(
        all(n in (None, made[at]) for n, at in zip(wanted, places, strict=True))
        for places in permutations(range(len(made)), len(wanted))
        if not ordered or list(places) == sorted(places)
    )
    assert (
        result(expected, *(("t", {"n": n}) for n in made), ordered=ordered, extra_calls=True).value is exists
    )
