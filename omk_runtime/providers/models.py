"""From the suite's `provider/name` to a sealed model, and from that to its calls."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime import secrets
from omk_runtime.core.ports import Call
from omk_runtime.errors import InputError
from omk_runtime.plan.models import Message, Model, Tool
from omk_runtime.providers import clouds
from omk_runtime.providers.config import BUILT_IN, Provider, ProviderConfig, known_server, resolve
from omk_runtime.providers.wire import PROTOCOLS, converse
from omk_runtime.providers.wire.common import canonical
from omk_stats.records import fingerprint

DEFAULT_CAP = 4096
CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OURS = ("model", "messages", "input", "system", "stream", "background")
_LABELS = ("user-agent", "http-referer", "x-title", "x-request-id")  # headers that change no answer


def seal_model(
    ref: str, params: Mapping[str, Any], configs: Mapping[str, ProviderConfig], *, capped: bool
) -> Model:
    """Seal `provider/name`. `capped` says that a budget needs an output cap. Needs no key."""
    provider_name, _, name = ref.partition("/")
    if not provider_name or not name:
        server, _, rest = ref.partition(":")  # promptfoo's spelling
        rest = rest.removeprefix("chat:").removeprefix("messages:")
        like = f"{server}/{rest}" if rest and server in (*BUILT_IN, *configs) else "openai/gpt-5-mini"
        raise InputError(f"`{ref}` is not of the form provider/model", f"write it as in `{like}`")
    provider = resolve(provider_name, configs, name)
    for param, value in params.items():
        if param in _OURS and value is not False:
            fix = "remove it from `params`"
            if param == "stream":
                fix += f", and set `providers.{provider_name}.stream: true`"
            raise InputError(f"omk sets `{param}` itself", fix, key=("params", param))
        if provider.protocol == "converse" and param in converse.RENAMED:
            fix = f"write {converse.RENAMED[param]} in its place"
            raise InputError(f"omk sets `{param}` itself", fix, key=("params", param))
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"`{param}` is {value}", "give a finite number", key=("params", param))
    sealed = {param: value for param, value in params.items() if param not in CAP_NAMES}
    _positive(params, "n")
    caps = {_positive(params, param) for param in CAP_NAMES} - {None}
    if len(caps) > 1:
        raise InputError("the output cap is set twice", "keep only `max_tokens`", key=("params",))
    default_cap = not caps and (capped or provider.protocol == "anthropic")
    if default_cap:
        thinking = params.get("thinking")
        budget = _positive(thinking, "budget_tokens") if isinstance(thinking, dict) else None
        caps = {DEFAULT_CAP + (budget or 0)}
    if caps:
        cap_names = {
            "anthropic": "max_tokens",
            "converse": "max_tokens",
            "openai-responses": "max_output_tokens",
        }
        sealed[cap_names.get(provider.protocol) or str(provider.config.cap_param)] = caps.pop()
    headers = {
        header.lower(): value
        for header, value in provider.config.headers.items()
        if not secrets.may_be_key(header, value) and header.lower() not in _LABELS
    }
    model = Model(
        provider_name,
        name,
        provider.protocol,
        secrets.public_url(provider.base_url),
        sealed,
        default_cap,
        provider.config.api_version,
        fingerprint(headers) if headers else None,
        bool(provider.config.json_mode),
        values=_unstored_values(provider, params),
        version=secrets.version_of(provider.config.version),
    )
    stored = secrets.stored_url(provider.base_url)
    return model if stored == model.base_url else replace(model, base_url=stored, identity=_server(model))


def _unstored_values(provider: Provider, params: Mapping[str, Any]) -> str | None:
    """The fingerprint of what may change an answer, and cannot be read from the plan."""
    config, key = provider.config, ("providers", provider.name)
    headers = [
        (name.lower(), value)
        for name, value in sorted(config.headers.items())
        if name.lower() not in _LABELS and (secrets.VARIABLE.search(value) or secrets.may_be_key(name, value))
    ]
    asked = [(secrets.label_of(at, params), text) for at, text in secrets.variable_values(params)]
    values = [
        *secrets.identifying_values(secrets.url_values(provider.base_url), (*key, "base_url")),
        *secrets.identifying_values(headers, (*key, "headers")),
        *secrets.identifying_values(asked, ("params",)),
    ]
    return fingerprint(values) if values else None


def identity_of(model: Model) -> str:
    more = [model.values, model.version]
    return fingerprint([_server(model), *more]) if any(more) else _server(model)


def _server(model: Model) -> str:
    return model.identity or fingerprint([model.protocol, model.base_url, model.api_version, model.headers])


def for_embeddings(model: Model) -> Model:
    """The sealed model, as one that is asked for embeddings. It writes nothing, and so has no output cap."""
    in_cloud = clouds.cloud_at(model.base_url) and not clouds.is_one_api(model.base_url)
    if model.protocol in ("anthropic", "converse") or in_cloud:
        raise InputError(
            f"`{model.provider}` serves no embeddings that omk can ask for",
            "name a provider with OpenAI's protocol",
        )
    params = {name: value for name, value in model.params.items() if name not in CAP_NAMES}
    return msgspec.structs.replace(model, protocol="embeddings", params=params, default_cap=False)


def _positive(params: Mapping[str, Any], name: str) -> int | None:
    value = params.get(name)
    if value is not None and (type(value) is not int or value < 1):
        raise InputError(f"`{name}` is {value!r}", "give a whole number above 0", key=("params", name))
    return value


def output_cap(model: Model) -> int | None:
    if model.protocol == "embeddings":
        return 0
    return next((model.params[name] for name in CAP_NAMES if name in model.params), None)


def has_tools(request: bytes) -> bool:
    """Whether an encoded request offers tools, which adds to its tokens and may lead to further turns.

    Every protocol names the field `tools`. Quotes inside a text are escaped, so a prompt cannot match.
    """
    return b'"tools":' in request


def reports_cost(model: Model) -> bool | None:
    """None for a server that omk does not know, which may be a gateway that adds the cost."""
    if server := known_server(model.base_url):
        return server == "openrouter"
    return False if model.provider in BUILT_IN and BUILT_IN[model.provider].local else None


def port_name(model: Model) -> str:
    ref = f"{model.provider}/{model.name}"
    return f"{ref}#{fingerprint(model.params)[:8]}" if model.params else ref


def caller(model: Model) -> Callable[..., Call]:
    """The function `(messages, tools=(), schema=None) -> Call` for this model."""
    port = port_name(model)
    identity = identity_of(model)
    head = {"model": model.name, **canonical(model.params)}
    encode = PROTOCOLS[model.protocol].encode

    def call(
        messages: Sequence[Message], tools: Sequence[Tool] = (), schema: dict[str, Any] | None = None
    ) -> Call:
        body = encode(head, messages, tools, canonical(schema), model.json_mode)
        return Call(port, identity, msgspec.json.encode(body))

    return call
