"""A mistyped mock would never match, and the run would pay for tool calls that are all denied.

So each mock is checked, and its `return_file` read, when the suite is compiled.
"""

from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta

from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.targets import Mock
from omk_runtime.suite.readers.files import read_target_text
from omk_runtime.targets.mocks import MATCHERS, as_text
from omk_runtime.targets.nested import within
from omk_stats.records import Record


class MockConfig(Record, frozen=True, rename={"result": "return"}):
    tool: Annotated[str, Meta(min_length=1, description="The tool's name, or * for any")]
    match: Annotated[dict[str, Any], Meta(description="Conditions on the call; all must hold")] = {}
    result: Annotated[Any, Meta(description="The result: text, or data to send as JSON")] = UNSET
    return_file: Annotated[str | None, Meta(description="A file that holds the result")] = None
    return_seq: Annotated[list[Any], Meta(description="Results for the first calls, in turn")] = []


def seal_mock(config: MockConfig, base: Path) -> Mock:
    """`return_file` is relative to `base`. An InputError's key is within `config`."""
    for field, wanted in config.match.items():
        if field not in MATCHERS:
            raise InputError(
                f"a mock cannot match on `{field}`", suggest(field, MATCHERS), key=("match", field)
            )
        if not isinstance(wanted, dict if field == "input" else str):
            fix = "give it a mapping of arguments" if field == "input" else "give it text, in quotes"
            raise InputError(f"`{field}` has the wrong type", fix, key=("match", field))
    if config.result is UNSET and config.return_file is None and not config.return_seq:
        raise InputError("this mock returns nothing", "add `return`, `return_file` or `return_seq`")
    with within("return_file"):
        result = "" if config.return_file is None else read_target_text(base / config.return_file)
    if config.result is not UNSET:
        result = as_text(config.result)
    return Mock(config.tool, config.match, tuple(map(as_text, config.return_seq)), result)
