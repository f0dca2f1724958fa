import json

import msgspec

from omk_runtime.core.work import Output
from omk_runtime.plan.assertions import Assertion
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Rubric, Sample, Task
from omk_runtime.plan.targets import Mock
from omk_runtime.scoring import Label, checks, default_name, scheme_of, seal_assertion
from omk_runtime.scoring.subject import Conventions, Subject
from tests.conftest import ROOT

REFERENCE = json.loads((ROOT / "fixtures/assertions/reference.json").read_text(encoding="utf-8"))
QUESTION = "Where is the Louvre?"
TASK = Task(
    QUESTION,
    (Message("user", QUESTION),),
    context="The Louvre is in Paris.",
    mocks=tuple(map(Mock, ["Bash", "Bash", "Read", "bash"])),
)


def seal(written, task=TASK, seal_code=lambda ref: f"digest of {ref}"):
    return seal_assertion(msgspec.convert(written, Assertion), task, seal_code)


def check(written, text="", **facts):
    """As the scoring RFC reads it."""
    return checks.check(seal(written), Subject(Output(text, **facts), Conventions()))


def guarded(written, text="", **facts):
    return checks.check(seal(written), Subject(Output(text, **facts), Conventions(guarded=True)))


def sample(*assertions, **rubric):
    dimensions = {name: Rubric(criterion, 1 / len(rubric)) for name, criterion in rubric.items()}
    return Sample("s", TASK, assertions=tuple(map(seal, assertions)), rubric=dimensions)


def scheme(row):
    """As if every assertion were the sample's own, and none of them named."""
    return scheme_of(row, [Label(default_name(each), False) for each in row.assertions])


def group(*children, **fields):
    return {"type": "assert-set", "children": children, **fields}
