"""promptfoo runs every prompt on every provider, and keeps its checks on each test.

`convert` makes a target of each such pair and a row of each test, and moves what all rows share to the suite.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from omk_runtime.suite.dataset import FIELDS
from omk_runtime.suite.importers.promptfoo.assertions import JUDGED, constant
from omk_runtime.suite.importers.promptfoo.cases import Case, read_cases
from omk_runtime.suite.importers.promptfoo.grading import CaseGrading, unused
from omk_runtime.suite.importers.promptfoo.project import NotCarried, Project
from omk_runtime.suite.importers.promptfoo.prompts import ImportedPrompt, carry_over, read_prompts
from omk_runtime.suite.importers.promptfoo.providers import ImportedProvider, Providers
from omk_runtime.suite.paths import opened
from omk_runtime.suite.readers.chats import looks_like_chat
from omk_runtime.suite.values import as_text, column_name

SAMPLES, ECHO = "samples.jsonl", "promptfoo_echo.py"
_UNCHECKED = "unchecked"
_FALLBACK_JUDGE = "openai/gpt-5-mini"
_KEYS = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios")
_INERT = ("$schema", "evaluateOptions", "assertionTemplates", "definitions")
_MEANINGFUL = (*FIELDS, "sample_id")  # columns that omk reads by their name

Rows = list[dict[str, Any]]


class Conversion(NamedTuple):
    suite: dict[str, Any]
    rows: Rows


def convert(project: Project, judge: str | None) -> Conversion:
    config = project.config
    if not config.keys() & {"prompts", "providers", "targets"} or "dataset" in config:
        raise project.error(
            "this is not a promptfoo config", "name the file that has `prompts` and `providers`"
        )
    for key in sorted(config.keys() - {*_KEYS, *_INERT}):
        project.lose(f"`{key}`")
    known = Providers(project)
    providers = known.read(config.get("providers") or config.get("targets"))
    prompts = read_prompts(project)
    variables = sorted({name for prompt in prompts for name in prompt.variables()})
    cases = read_cases(project, variables)
    columns = _columns(cases, variables)
    given = {column_name(name) for case in cases for name in case.vars}
    for name in variables:
        if column_name(name) not in {*given, "env", "_conversation"}:
            project.change(f"no test has the variable `{name}`, so it is empty in the prompt")
    rows = [_row(case, columns, variables) for case in cases]

    suite: dict[str, Any] = {"dataset": SAMPLES}
    suite |= _targets(project, providers, prompts if cases else [], cases, rows, columns)
    gives_cost = all((one.model or "").startswith("openrouter/") for one in providers)
    if _grade(project, cases, rows, gives_cost):
        suite["judges"] = [judge or _judge(project, known, providers)]
    suite |= _shared_checks(rows)
    suite |= _options(project)
    if known.servers:
        suite["providers"] = known.servers
    return Conversion(suite, rows)


def _columns(cases: Sequence[Case], variables: Sequence[str]) -> dict[str, str]:
    """The column of each variable. One that omk would read as a field, and wrongly, gets another name."""
    inputs = [case.vars.get("input", "") for case in cases]
    fitting = {"context"} if "expected" in map(column_name, variables) else {"context", "expected"}
    if all(as_text(one).strip() and not looks_like_chat(opened(one)) for one in inputs):
        fitting.add("input")
    columns: dict[str, str] = {}
    for name in dict.fromkeys(name for case in cases for name in case.vars):
        column = column_name(name)
        misread = column in _MEANINGFUL and column not in fitting
        columns[name] = unused(f"{column}_var" if misread else column, columns.values())
    for name in variables:  # in another letter case than a spreadsheet's header, or in no test at all
        column = column_name(name)
        absent = f"{column}_var" if column in _MEANINGFUL else column
        columns.setdefault(name, columns.get(column, absent))
    return columns


def _row(case: Case, columns: dict[str, str], variables: Sequence[str]) -> dict[str, Any]:
    row = {"id": case.id} | {columns[name]: value for name, value in case.vars.items()}
    for name in variables:
        row.setdefault(columns[name], "")
    for name, value in case.labels.items():
        row[unused(column_name(name), [*row, *columns.values(), *_MEANINGFUL])] = value
    return row


def _targets(
    project: Project,
    providers: Sequence[ImportedProvider],
    prompts: Sequence[ImportedPrompt],
    cases: Sequence[Case],
    rows: Rows,
    columns: dict[str, str],
) -> dict[str, Any]:
    """The suite's `prompt` and `targets`."""
    providers = providers or [ImportedProvider("model", "PROVIDER/MODEL", {}, None)]
    templates = {}
    for as_chat in sorted({one.model is not None for one in providers}):
        for prompt in prompts:
            try:
                templates[prompt.name, as_chat] = carry_over(
                    project, prompt, cases, rows, columns, as_chat=as_chat
                )
            except NotCarried as error:
                project.lose(f"the prompt `{prompt.name}`: {error}")
    targets: dict[str, dict[str, Any]] = {}
    for provider in providers:
        caller: dict[str, Any] = {"model": provider.model} if provider.model else {"python": f"{ECHO}:echo"}
        caller |= {"params": provider.params} if provider.params else {}
        for prompt in prompts:
            template = templates.get((prompt.name, provider.model is not None))
            if template is not None and _runs(provider, prompt):
                parts = [provider.name] if len(providers) > 1 or len(prompts) == 1 else []
                parts += [prompt.name] if len(prompts) > 1 else []
                targets[unused(" ".join(parts), targets)] = caller | {"prompt": template}
        if not templates:
            targets[unused(provider.name, targets)] = caller | {"prompt_file": "PROMPT_FILE"}
    used = [target.get("prompt") for target in targets.values()]
    if not templates or not used:
        return {"targets": targets}
    if all(one == used[0] for one in used):
        for target in targets.values():
            del target["prompt"]
        return {"prompt": used[0], "targets": targets}
    named = sorted({columns[name] for prompt in prompts for name in prompt.variables()})
    return {"prompt": _neutral_prompt(named, rows) or used[0], "targets": targets}


def _runs(provider: ImportedProvider, prompt: ImportedPrompt) -> bool:
    names = [prompt.name, *prompt.aliases]
    wanted = provider.prompts
    return wanted is None or any(
        fnmatchcase(name, one) or name.startswith(f"{one}:") for name in names for one in wanted
    )


def _neutral_prompt(columns: Sequence[str], rows: Rows) -> str:
    """Judges and reports show the suite's prompt, which must not be the wording of one target."""
    if len(columns) == 1 and all(as_text(row[columns[0]]).strip() for row in rows):
        return f"{{{{ {columns[0]} }}}}"
    return "\n".join(f"{column}: {{{{ {column} }}}}" for column in columns)


def _grade(project: Project, cases: Sequence[Case], rows: Rows, gives_cost: bool) -> bool:
    """Give each row its assertions and its rubric. Returns whether any needs a judge."""
    judged = False
    for case, row in zip(cases, rows, strict=True):
        grading = CaseGrading(project, case, gives_cost)
        row["assertions"] = grading.assertions
        if grading.rubric:
            row["rubric"] = grading.rubric
        elif not grading.assertions:
            row["assertions"] = [{"name": _UNCHECKED, **constant(True)}]
            project.change(f"a test with no assertion, or none left, passes as `{_UNCHECKED}`", case.id)
        kinds = {one["type"] for one in grading.assertions}
        judged |= bool(grading.rubric) or any(kind in kinds for kind, _ in JUDGED.values())
    return judged


def _judge(project: Project, known: Providers, providers: Sequence[ImportedProvider]) -> Any:
    default = project.mapping(project.config.get("defaultTest"), "`defaultTest`")
    given = project.mapping(default.get("options"), "`options`").get("provider")
    if isinstance(given, dict) and given.keys() & {"text", "embedding"}:
        given = given.get("text")
    for judge in known.read(given):
        if judge.model:
            return {"model": judge.model, "params": judge.params} if judge.params else judge.model
    # A model that the config already calls, so that no output goes to a new provider.
    model = next((one.model for one in providers if one.model), _FALLBACK_JUDGE)
    project.change(f"the config names no judge that omk can call, so `judges` is {model}")
    return model


def _shared_checks(rows: Rows) -> dict[str, Any]:
    """Move what all rows have to the suite, unless it would be read there as a template."""

    def is_plain(value: Any) -> bool:
        return "{{" not in as_text(value) and "{%" not in as_text(value)

    shared: dict[str, Any] = {}
    names: set[str] = set()
    for assertion in list(rows[0]["assertions"]) if len(rows) > 1 else ():
        if is_plain(assertion) and all(assertion in row["assertions"] for row in rows):
            for row in rows:
                row["assertions"].remove(assertion)
            names.add(name := unused(assertion["name"], names))
            shared.setdefault("assertions", []).append(assertion | {"name": name})
    rubric = rows[0].get("rubric") if rows else None
    if rubric and is_plain(rubric) and all(row.get("rubric") == rubric for row in rows):
        shared["rubric"] = rubric
    for row in rows:
        if not row["assertions"]:
            del row["assertions"]
        if "rubric" in shared:
            del row["rubric"]
    return shared


def _options(project: Project) -> dict[str, Any]:
    options = project.mapping(project.config.get("evaluateOptions"), "`evaluateOptions`")
    suite: dict[str, Any] = {}
    if "repeat" in options:
        suite["trials"] = options.pop("repeat")
    if "maxConcurrency" in options:
        suite["run"] = {"concurrency": options.pop("maxConcurrency")}
    for key in options:
        project.lose(f"`evaluateOptions.{key}`")
    return suite
