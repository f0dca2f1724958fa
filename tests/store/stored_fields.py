"""Finds every record that a run file or a recording can hold."""

import msgspec
from msgspec import inspect

from omk_runtime.analysis.analyser import Stored
from omk_runtime.core.records import Answer, Attempt, Conclusion, Delivery
from omk_runtime.core.tally import Tally
from omk_runtime.plan import Plan
from omk_runtime.plan.samples import Sample
from omk_runtime.store.batches import Batch
from omk_runtime.store.recording import Header
from omk_runtime.store.runfile import Origin

ROOTS = (Origin, Plan, Sample, Attempt, Answer, Delivery, Stored, Conclusion, Tally, Header, Batch)


def stored_records():
    found = {}

    def visit(info):
        if isinstance(info, inspect.StructType):
            if info.cls in found:
                return
            found[info.cls] = info
        if isinstance(info, inspect.Type | inspect.Field):
            for part in msgspec.structs.astuple(info):
                visit(part)
        elif isinstance(info, tuple):
            for part in info:
                visit(part)

    visit(inspect.multi_type_info(ROOTS))
    return list(found.values())
