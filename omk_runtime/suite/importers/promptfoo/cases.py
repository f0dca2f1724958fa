"""One promptfoo test may stand for many: it inherits from `defaultTest`, and scenarios and lists multiply it.

`read_cases` gives the tests that promptfoo would run, in its order, each with its variables filled in.
"""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from omk_runtime.errors import InputError
from omk_runtime.suite.importers.promptfoo import nunjucks
from omk_runtime.suite.importers.promptfoo.csv_tests import read_csv_tests
from omk_runtime.suite.importers.promptfoo.project import FILE, NotCarried, Project, is_file, listed
from omk_runtime.suite.readers.files import MAX_ROW, read_text
from omk_runtime.suite.readers.rows import TABLES
from omk_runtime.suite.values import as_text

MAX_CASES = 200_000
_KEYS = ("description", "vars", "assert", "threshold", "metadata", "options", "providerOutput")
_OPTIONS = ("prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts", "transform", "postprocess")
_MEDIA = re.compile(r"\.(pdf|png|jpe?g|gif|webp|bmp|svg|tiff?|heic|wav|mp3|m4a|ogg|flac|mp4|mov|webm)$", re.I)
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class Case(NamedTuple):
    id: str  # its position among the tests that promptfoo runs
    vars: dict[str, Any]
    asserts: list[Any]
    threshold: float | None
    labels: dict[str, Any]  # its description and metadata
    prefix: str
    suffix: str
    transformed: bool


def read_cases(project: Project, variables: Collection[str]) -> list[Case]:
    """`variables` are those that the prompts name, by which a spreadsheet's header is known."""
    default = _test(project, project.config.get("defaultTest"))
    cases, count = [], 0
    for written in _all_tests(project, variables):
        test = _merged(default, written)
        if test["options"].get("disableDefaultAsserts"):
            test["assert"] = written["assert"]
        for values in _combinations(project, test, room=MAX_CASES - count):
            count += 1
            try:
                cases.append(_case(project, test, values, str(count), default))
            except NotCarried as error:
                project.lose(f"a whole test: {error}", str(count))
    return cases


def _all_tests(project: Project, variables: Collection[str]) -> Iterator[dict[str, Any]]:
    config = project.config
    if not config.get("tests") and not config.get("scenarios"):
        yield _test(project, {})
    yield from _tests(project, config.get("tests"), variables)
    for written in _entries(project, config.get("scenarios"), variables):
        scenario = project.mapping(written, "a scenario")
        tests = _tests(project, scenario.get("tests") or [{}], variables)
        for setting in _tests(project, scenario.get("config"), variables):
            yield from (_merged(setting, test) for test in tests)


def _tests(project: Project, given: Any, variables: Collection[str]) -> list[dict[str, Any]]:
    return [_test(project, one) for one in _entries(project, given, variables)]


def _entries(project: Project, given: Any, variables: Collection[str]) -> Iterator[Any]:
    """The items of a list, where a path stands for the items in that file."""
    for entry in listed(given):
        reference = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(reference, str):
            yield entry
            continue
        try:
            for path in project.files(reference):
                if path.suffix.lower() in TABLES:
                    yield from read_csv_tests(path, variables)
                else:
                    yield from (_with_texts(project, one) for one in listed(project.data(path)))
        except NotCarried as error:
            project.lose(f"a file of tests: {error}")


def _with_texts(project: Project, test: Any) -> Any:
    """In a file of tests, and only there, a text file that is an assertion's value is not trimmed."""
    for one in listed(test.get("assert")) if isinstance(test, dict) else ():
        if isinstance(one, dict) and is_file(one.get("value")) and one["value"].endswith((".txt", ".md")):
            one["value"] = read_text(project.file(one["value"]))
    return test


def _test(project: Project, given: Any) -> dict[str, Any]:
    test = project.mapping(given, "a test")
    values: dict[str, Any] = {}
    for source in listed(test.get("vars")):
        files = project.files(source) if isinstance(source, str) else None
        for one in map(project.data, files) if files else [source]:
            values |= project.mapping(one, "`vars`")
    asserts = [
        each
        for one in listed(test.get("assert"))
        for each in (listed(project.data(project.file(one))) if is_file(one) else [one])
    ]
    parts = {key: project.mapping(test.get(key), f"`{key}`") for key in ("options", "metadata")}
    return test | parts | {"vars": values, "assert": asserts}


def _merged(base: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    parts = {key: base[key] | test[key] for key in ("vars", "options", "metadata")}
    return base | test | parts | {"assert": base["assert"] + test["assert"]}


def _combinations(project: Project, test: dict[str, Any], room: int) -> Iterator[dict[str, Any]]:
    expands = not test["options"].get("disableVarExpansion")
    choices = [_choices(project, value) if expands else [value] for value in test["vars"].values()]
    if math.prod(map(len, choices)) > room:
        cause = f"the tests multiply to more than the limit of {MAX_CASES:,}"
        raise project.error(cause, "shorten the lists in `vars`, or set `options.disableVarExpansion`")
    return (dict(zip(test["vars"], values, strict=True)) for values in product(*choices))


def _choices(project: Project, value: Any) -> list[Any]:
    if is_file(value):
        with suppress(NotCarried):  # which comes again when the variable is read
            return [FILE + str(path.absolute()) for path in project.files(value)]
    return value if isinstance(value, list) and value and isinstance(value[0], str) else [value]


def _case(
    project: Project, test: dict[str, Any], values: dict[str, Any], name: str, default: dict[str, Any]
) -> Case:
    options = test["options"]
    if test.get("providerOutput"):
        raise NotCarried("it has a `providerOutput`; in omk, stored outputs are a `column` target")
    for key in sorted(test.keys() - _KEYS):
        project.lose(f"the `{key}` of a test", name)
    for key in sorted(options.keys() - _OPTIONS):
        if key != "provider" or options[key] != default["options"].get(key):  # the default is the judge
            project.lose(f"`options.{key}`", name)
    transformed = bool(options.keys() & {"transform", "postprocess"})
    if transformed:
        project.lose("`options.transform`, which is JavaScript", name)
    threshold = test.get("threshold")
    prefix, suffix = (as_text(options.get(key) or default["options"].get(key, "")) for key in _OPTIONS[:2])
    return Case(
        id=name,
        vars=_resolved({key: _read(project, value) for key, value in values.items()}),
        asserts=test["assert"],
        threshold=None if threshold is None else project.number(threshold, f"the `threshold` of test {name}"),
        labels=({"description": test["description"]} if "description" in test else {}) | test["metadata"],
        prefix=prefix,
        suffix=suffix,
        transformed=transformed,
    )


def _read(project: Project, value: Any) -> Any:
    if not is_file(value):
        return value.removesuffix("\n") if isinstance(value, str) else value
    path = project.file(value)
    if _MEDIA.search(path.name):
        raise NotCarried(f"a variable is a {path.suffix} file, which omk takes under `attachments`")
    if path.suffix in (".yaml", ".yml"):
        return nunjucks.dumped(project.data(path))
    return read_text(path).strip()


def _resolved(values: dict[str, Any]) -> dict[str, Any]:
    """A variable may be a template over the others. One that names something else stays as it is."""
    templates = [name for name, value in values.items() if isinstance(value, str) and "{" in value]

    def inserted(found: re.Match[str]) -> str:
        return nunjucks.printed(values[found[1]]) if found[1] in values else found[0]

    for name in templates * 5:
        values[name] = _PLACEHOLDER.sub(inserted, values[name], count=1)
        if len(values[name]) > MAX_ROW:
            raise InputError(f"the variable `{name}` grows past {MAX_ROW:,} characters", "shorten it")
    for name in templates:
        names = None
        with suppress(NotCarried):  # text with braces that is no template
            names = nunjucks.variables(values[name])
        if names and "env" in names - values.keys():
            raise NotCarried(f"the variable `{name}` reads the environment")
        if names is not None and names <= values.keys():
            values[name] = nunjucks.render(values[name], values)
    return values
