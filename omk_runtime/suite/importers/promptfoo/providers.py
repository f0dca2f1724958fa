"""promptfoo names a model as `openai:chat:gpt-4o`, and sends it a temperature and a cap that nobody wrote.

`Providers` gives omk's name for each, with those defaults spelled out. It never copies a key.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from omk_runtime.secrets import public_url
from omk_runtime.suite.importers.promptfoo.grading import unused
from omk_runtime.suite.importers.promptfoo.project import DATA, NotCarried, Project, is_code, is_file, listed
from omk_runtime.suite.values import as_text

_BUILT_IN = {
    **{name: name for name in ("openai", "anthropic", "azure", "openrouter", "deepseek", "ollama")},
    "azureopenai": "azure",
    "google": "gemini",
}
_COMPATIBLE = {  # the address of each Chat Completions API, and the variable that holds its key
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_KINDS = ("chat", "messages", "responses", "completion")
_NOT_CHAT = ("embedding", "embeddings", "image", "assistant", "realtime", "moderation", "transcription")
_PARAMS = (
    *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "frequency_penalty"),
    *("presence_penalty", "max_tokens", "max_completion_tokens", "max_output_tokens", "response_format"),
    *("tools", "tool_choice", "reasoning_effort", "reasoning", "thinking", "verbosity"),
)
_RENAMED = {"num_predict": "max_tokens", "maxOutputTokens": "max_tokens", "topP": "top_p"}
_SERVER = ("apiBaseUrl", "apiHost", "apiKeyEnvar", "apiVersion", "passthrough")
_REASONING = re.compile(r"(?:.*/)?(?:o[0-9]|gpt-[5-9])")


class ImportedProvider(NamedTuple):
    name: str
    model: str | None  # None for `echo`
    params: dict[str, Any]
    prompts: list[str] | None  # the only ones that it runs


class Providers:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.servers: dict[str, dict[str, str]] = {}  # the suite's `providers`

    def read(self, given: Any) -> list[ImportedProvider]:
        found = []
        for entry in self._entries(given):
            name = as_text(entry.get("id", ""))
            try:
                found.append(self._provider(name, entry))
            except NotCarried as error:
                shown = (
                    name.partition("://")[0] if "://" in name and not is_file(name) else name.split(" ")[0]
                )
                self._project.lose(f"the provider `{shown}`: {error}")  # an address or command may hold a key
        return found

    def _entries(self, given: Any) -> Iterator[dict[str, Any]]:
        for written in listed(given):
            in_file = is_file(written) and written.endswith(DATA)
            for one in listed(self._project.data(self._project.file(written))) if in_file else [written]:
                entry = {"id": one} if isinstance(one, str) else self._project.mapping(one, "a provider")
                if "id" not in entry and len(entry) == 1:  # written as {ID: {config: ...}}
                    [(name, rest)] = entry.items()
                    entry = self._project.mapping(rest, "a provider") | {"id": name}
                yield entry

    def _provider(self, name: str, entry: dict[str, Any]) -> ImportedProvider:
        family, *rest = name.split(":")
        kind = rest.pop(0) if rest and rest[0] in _KINDS else "chat"
        if is_code(name):
            raise NotCarried("it is code; make it a `python` or `command` target")
        if family in ("http", "https"):
            raise NotCarried("make it a `url` target, with a `body` and a `pointer`")
        if name != "echo" and (family not in _BUILT_IN | _COMPATIBLE or not rest or rest[0] in _NOT_CHAT):
            raise NotCarried("omk has none like it; if it speaks Chat Completions, add it to `providers`")
        model = ":".join(rest)
        label = as_text(entry.get("label") or model or name)
        config = self._project.mapping(entry.get("config"), "a provider's `config`")
        unread = [*entry.keys() - {"id", "label", "config", "prompts"}]
        unread += [f"config.{key}" for key in config.keys() - {*_PARAMS, *_RENAMED, *_SERVER}]
        for key in sorted(unread):
            why = ": omk reads a key only from the environment" if key == "config.apiKey" else ""
            self._project.lose(f"`{key}` of the provider `{label}`{why}")
        prompts = [as_text(one) for one in listed(entry["prompts"])] if "prompts" in entry else None
        if name == "echo":
            return ImportedProvider(label, None, {}, prompts)
        params = _defaults(family, model, config) | self._params(label, config)
        return ImportedProvider(label, f"{self._server(family, kind, config)}/{model}", params, prompts)

    def _params(self, label: str, config: dict[str, Any]) -> dict[str, Any]:
        given = {
            _RENAMED.get(key, key): value for key, value in config.items() if key in (*_PARAMS, *_RENAMED)
        }
        params = {}
        for key, value in (given | self._project.mapping(config.get("passthrough"), "`passthrough`")).items():
            try:
                if re.search(r"\{\{\s*\w", as_text(value)):
                    raise NotCarried("it is a template, and omk sends `params` as they are")
                params[key] = self._project.loaded(value)
            except NotCarried as error:
                self._project.lose(f"`config.{key}` of the provider `{label}`: {error}")
        if "tools" in params:
            self._project.change(
                f"when `{label}` calls a tool, assertions read its text, where promptfoo's read the call; "
                "check calls with `tools_called`"
            )
        return params

    def _server(self, family: str, kind: str, config: dict[str, Any]) -> str:
        """The name of a built-in provider, or of one that this adds to `servers`."""
        base = _BUILT_IN.get(family)
        server = dict(zip(("base_url", "api_key_env"), _COMPATIBLE.get(family, ()), strict=False))
        if kind == "responses":
            server["protocol"] = "openai-responses"
        if "apiBaseUrl" in config:
            server["base_url"] = _address(as_text(config["apiBaseUrl"]))
        elif "apiHost" in config:
            host = as_text(config["apiHost"]).removeprefix("https://")
            server["base_url"] = _address(f"https://{host}" + ("/v1" if base == "openai" else ""))
        for theirs, ours in ("apiKeyEnvar", "api_key_env"), ("apiVersion", "api_version"):
            if theirs in config:
                server[ours] = as_text(config[theirs])
        if base and not server:
            return base
        if base and "base_url" in server and "api_key_env" not in server:
            self._project.change(f"omk sends {server['base_url']} no key until its `api_key_env` names one")
        server = {"extends": base, **server} if base else server
        known = next((name for name, one in self.servers.items() if one == server), None)
        name = known or unused(family, [*self.servers, *_BUILT_IN.values()])
        self.servers[name] = server
        return name


def _defaults(family: str, model: str, config: dict[str, Any]) -> dict[str, Any]:
    if family in ("ollama", "google") or _REASONING.match(model) or "thinking" in config:
        return {}
    capped = config.keys() & {"max_completion_tokens", "max_output_tokens"}
    return {"temperature": 0} | ({} if capped else {"max_tokens": 1024})


def _address(url: str) -> str:
    try:
        return public_url(re.sub(r"\{\{\s*env\.(\w+)\s*\}\}", r"${\1}", url))
    except ValueError as error:
        raise NotCarried("its address is no URL") from error
