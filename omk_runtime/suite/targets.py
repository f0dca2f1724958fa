"""A mistake in a target should be found before any call is paid for.

`seal_target` checks one entry of the suite's `targets:` and reads the files that it names, so that the
plan holds the target's prompts and the digests of its code.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from omk_runtime import secrets
from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.models import Model, Tool
from omk_runtime.plan.targets import (
    AppTarget,
    ColumnTarget,
    CommandTarget,
    EventFormat,
    ModelTarget,
    PythonTarget,
    Reader,
    Target,
)
from omk_runtime.providers import reports_cost
from omk_runtime.providers.config import check_url
from omk_runtime.providers.dialects import check_schema
from omk_runtime.suite.mocks import MockConfig, seal_mock
from omk_runtime.suite.readers.files import read_target_text
from omk_runtime.suite.skills import read_skill
from omk_runtime.targets.nested import within
from omk_runtime.user_code.sources import Home, argv_files, digest_files, listed_files, seal_code
from omk_runtime.user_code.workspaces import seal_workspace
from omk_stats.records import Record, fingerprint


def _doc(text: str) -> Meta:
    return Meta(description=text)


class TargetConfig(Record, frozen=True):
    model: Annotated[str | None, _doc("PROVIDER/NAME; beside `command` or `python`, a name to pass on")] = (
        None
    )
    column: Annotated[str | None, _doc("The dataset column that already holds the outputs")] = None
    command: Annotated[list[str] | None, _doc("A program and its arguments; no shell reads them")] = None
    python: Annotated[Any, _doc("`file.py:function` or `module:function`; from Python, a function")] = None
    url: Annotated[str | None, _doc("A deployed app, which is sent a POST with a JSON body")] = None

    prompt: Annotated[str | list[dict[str, Any]] | None, _doc("This target's own prompt template")] = None
    prompt_file: Annotated[str | None, _doc("A file that holds that template")] = None
    system: Annotated[str | None, _doc("The system prompt")] = None
    system_file: Annotated[str | None, _doc("A file that holds the system prompt")] = None
    skill: Annotated[str | None, _doc("A file, folder, name under skills/, git:REF:PATH or baseline")] = None

    params: Annotated[dict[str, Any], _doc("Sent to the model as they are")] = {}
    tools: Annotated[list[Tool], _doc("The tools that the model is offered")] = []
    mocks: Annotated[list[MockConfig], _doc("Scripted tool results, tried after the sample's")] = []
    allowed_tools: Annotated[list[str] | None, _doc("The only tools that may be called")] = None
    max_turns: Annotated[int, Meta(ge=1, le=1000, description="Model calls for one output")] = 10
    output_schema: Annotated[dict[str, Any] | None, _doc("A JSON Schema for structured output")] = None

    reader: Annotated[Reader | None, _doc("The command's protocol; by default, from its name")] = None
    cwd: Annotated[str | None, _doc("A folder of which each attempt gets a fresh copy")] = None
    files: Annotated[list[str], _doc("Further files, folders or globs that decide the answers")] = []
    max_usd: Annotated[float, Meta(ge=0, description="The most that one attempt can cost")] | None = None
    version: Annotated[
        str | None, _doc("Of all that decides the answers, which are reused only with one")
    ] = None
    ref: Annotated[
        str | None, _doc("A git commit, as of which the target's code and prompt files are taken")
    ] = None

    body: Annotated[Any, _doc("The app's request; its text values are templates")] = None
    pointer: Annotated[str | None, _doc("A JSON pointer to the output in the app's response")] = None
    retrieved: Annotated[str | None, _doc("The passages: an app's JSON pointer to them, or their column")] = (
        None
    )
    stream: Annotated[bool | EventFormat | None, _doc("The app answers with server-sent events")] = None
    headers: Annotated[dict[str, str], _doc("Sent to the app; ${NAME} is an environment variable")] = {}
    proxy: Annotated[str | None, _doc("The proxy for the app, in place of HTTPS_PROXY")] = None
    ca_file: Annotated[str | None, _doc("A PEM file of further certificate authorities")] = None


_SYSTEM = ("system", "system_file", "skill")
_CODE = ("model", "prompt", *_SYSTEM, "cwd", "files", "max_usd", "version", "ref")
_KEYS = {  # `model` is last, since it names the kind only where nothing else does
    "command": (*_CODE, "reader"),
    "python": _CODE,
    "url": (
        *("prompt", "body", "pointer", "retrieved", "stream"),
        *("headers", "proxy", "ca_file", "max_usd", "version"),
    ),
    "column": ("retrieved",),
    "model": (
        "prompt",
        *_SYSTEM,
        "params",
        "tools",
        "mocks",
        "allowed_tools",
        "max_turns",
        "output_schema",
        "ref",
    ),
}
_AGENT_FLAGS = {"claude": "-p --output-format stream-json --verbose", "codex": "exec --json"}


def seal_target(
    config: TargetConfig, home: Home, seal_model: Callable[[str, dict[str, Any]], Model]
) -> Target:
    """Read the target's files, and run none of its code. An InputError's key is within `config`."""
    written, config = config, at_home(config, home)
    kind, root = _kind(config), home.root
    if config.column is not None:
        return ColumnTarget(config.column, config.retrieved)
    version = secrets.version_of(config.version)
    if config.url is not None:
        return _seal_app(config, config.url, version)
    if home.commit:
        version = f"{home.commit} {version}" if version else home.commit
        if callable(config.python):
            raise InputError(
                "a function object belongs to no commit", "name it as file.py:function", key=("ref",)
            )
    system = _system(config, root)
    if kind == "model":
        try:
            model = seal_model(config.model or "", config.params)
        except InputError as error:
            error.key = error.key or ("model",)
            raise
        return _seal_chat(config, model, system, root)
    with within("cwd"):
        workspace = None if config.cwd is None else seal_workspace(config.cwd, root, root)
    with within("files"):
        files = listed_files(config.files, root)
    if config.command is not None:
        reader = _reader(config, config.command)
        with within("command"):
            digest = digest_files(files + argv_files(config.command, root, home.imports), root)
        argv, values = tuple(written.command or ()), _digest_of(_variables(config.command, "command"))
        return CommandTarget(argv, digest, reader, config.model, system, workspace, version, values)
    with within("python"):
        code = seal_code(config.python, root, home.imports)
    listed = digest_files(files, root) if files else None
    return PythonTarget(code, listed, config.model, system, workspace, version)


def at_home(config: TargetConfig, home: Home) -> TargetConfig:
    """Under a `ref`, an absolute path into the working tree must not bring in the working tree's file."""
    if not home.commit:
        return config
    paths = {name: getattr(config, name) for name in ("system_file", "skill", "cwd", "python")}
    if absolute := [
        name for name, path in paths.items() if isinstance(path, str) and home.moved(path) != path
    ]:
        raise InputError(
            "this names the working tree's file", "write it relative to the suite", key=(absolute[0],)
        )
    command = config.command and [home.moved(word) for word in config.command]
    return replace(config, command=command, files=[home.moved(each) for each in config.files])


def provides(target: Target) -> frozenset[str]:
    """What the target can give or honour. For code, that is what it might report."""
    match target:
        case ModelTarget():
            cost = () if reports_cost(target.model) is False else ("cost",)
            return frozenset({"trace", "mocks", "latency", *cost})
        case CommandTarget(reader="claude" | "codex"):
            return frozenset({"trace", "latency", "workspace"})
        case CommandTarget() | PythonTarget():
            return frozenset({"trace", "cost", "latency", "workspace", "retrieved"})
        case AppTarget():
            return frozenset({"latency", "retrieved"} if target.retrieved else {"latency"})
        case ColumnTarget():
            return frozenset({"retrieved"} if target.retrieved else ())


def _kind(config: TargetConfig) -> str:
    blank = TargetConfig()
    given = [key for key, value in msgspec.structs.asdict(config).items() if value != getattr(blank, key)]
    kind = next((kind for kind in _KEYS if kind in given), None)
    if kind is None:
        raise InputError("this target names nothing to run", "add model, command, python, url or column")
    for key in given:
        if key != kind and key not in _KEYS[kind]:
            fix = f"remove it; a `{kind}` target takes {', '.join(_KEYS[kind]) or 'no other key'}"
            if (key, kind) == ("stream", "model"):
                fix = "set it for the model's provider, as in `providers: {openai: {stream: true}}`"
            raise InputError(f"`{key}` does not go with `{kind}`", fix, key=(key,))
    if len(both := [key for key in _SYSTEM if key in given]) > 1:
        cause = f"`{both[0]}` and `{both[1]}` both set the system prompt"
        raise InputError(cause, "keep one", key=(both[1],))
    return kind


def _system(config: TargetConfig, root: Path) -> str | None:
    if config.system_file is not None:
        with within("system_file"):
            return read_target_text(root / config.system_file)
    if config.skill is not None:
        with within("skill"):
            return read_skill(config.skill, root)
    return config.system


def _seal_chat(config: TargetConfig, model: Model, system: str | None, root: Path) -> ModelTarget:
    names = [tool.name for tool in config.tools]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise InputError(f"two tools are named `{name}`", "rename one", key=("tools", index, "name"))
    used: dict[tuple[str | int, ...], str] = {
        ("mocks", i, "tool"): m.tool for i, m in enumerate(config.mocks)
    }
    used |= {("allowed_tools", i): name for i, name in enumerate(config.allowed_tools or ())}
    for key, name in used.items():
        if names and name not in (*names, "*"):
            raise InputError(f"no tool is named `{name}`", suggest(name, names), key=key)
    if config.output_schema is not None:
        with within("output_schema"):
            check_schema(config.output_schema, model)
    mocks = []
    for index, mock in enumerate(config.mocks):
        with within("mocks", index):
            mocks.append(seal_mock(mock, root))
    allowed = None if config.allowed_tools is None else tuple(config.allowed_tools)
    tools = tuple(config.tools)
    return ModelTarget(model, system, tools, tuple(mocks), allowed, config.max_turns, config.output_schema)


def _reader(config: TargetConfig, argv: list[str]) -> Reader:
    if not argv or not argv[0] or any("\0" in word for word in argv):
        raise InputError("`command` names no program", "write it as [python, agent.py]", key=("command",))
    program = Path(argv[0]).name
    named: dict[str, Reader] = {"claude": "claude", "codex": "codex"}
    reader = config.reader or named.get(program, "omk")
    if reader == program and reader in named and not any(word.endswith("-json") for word in argv):
        fix = f"run it as `{program} {_AGENT_FLAGS[program]}`"
        raise InputError(f"`{program}` would print no JSON lines", fix, key=("command",))
    if reader != "omk" and config.model is not None:
        fix = "name the model in `command`, with --model"
        raise InputError(f"`{reader}` does not read `model`", fix, key=("model",))
    return reader


def _seal_app(config: TargetConfig, url: str, version: str | None) -> AppTarget:
    """Keys stay out of the plan. Every other value may decide who answers, so its digest goes in."""
    pointer = config.pointer or ""
    for key, path in ("pointer", pointer), ("retrieved", config.retrieved or ""):
        if path[:1] not in ("", "/"):
            fix = f"write it as /{path.lstrip('$.').replace('.', '/')}"
            raise InputError("a JSON pointer starts with a slash", fix, key=(key,))
    try:
        written = secrets.public_url(url)
        address = secrets.public_url(secrets.filled(written, ("url",)))
    except ValueError:
        written = address = ""
    check_url(address, "`url`", ("url",))
    headers = {name: value for name, value in config.headers.items() if not secrets.may_be_key(name, value)}
    values = {name: secrets.filled(value, ("headers", name)) for name, value in headers.items()}
    variables = None if (address, values) == (written, headers) else fingerprint([address, values])
    app = AppTarget(written, pointer, headers, variables)
    if (stored := secrets.stored_url(url)) != written:
        app = replace(app, url=stored, identity=fingerprint(app))
    whole_url = secrets.filled(url, ("url",)) if secrets.VARIABLE.fullmatch(url) else url
    unstored = [
        *secrets.identifying_values(secrets.url_values(whole_url), ("url",)),
        *secrets.identifying_values(sorted(config.headers.items() - headers.items()), ("headers",)),
        *_variables(config.body, "body"),
    ]
    whole = config.pointer == ""
    if isinstance(config.stream, EventFormat) and config.stream != EventFormat():
        app = replace(app, events=config.stream)
    return replace(app, version=version, values=_digest_of(unstored), whole=whole, retrieved=config.retrieved)


def _variables(written: Any, field: str) -> list[tuple[str, str]]:
    named = [(secrets.label_of(at, written), text) for at, text in secrets.variable_values(written)]
    return secrets.identifying_values(named, (field,))


def _digest_of(values: list[tuple[str, str]]) -> str | None:
    return fingerprint(values) if values else None
