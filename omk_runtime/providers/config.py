"""The suite's `providers`, and the ones that are built in."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import replace

from omk_runtime.errors import InputError, Key, suggest
from omk_runtime.plan.models import Protocol
from omk_runtime.providers import clouds
from omk_runtime.providers.clouds import Cloud
from omk_runtime.secrets import filled
from omk_stats.records import Record

CapParam = Literal["max_tokens", "max_completion_tokens"]
Positive = Annotated[float, Meta(gt=0)]


class ProviderConfig(Record, frozen=True):
    """A server of models. Under a built-in's name, each field that is set overrides the built-in's."""

    extends: Annotated[str | None, Meta(description="The built-in provider to start from")] = None
    protocol: Annotated[Protocol | None, Meta(description="The wire protocol; openai by default")] = None
    base_url: Annotated[str | None, Meta(description="The server's address; may hold ${VARIABLE}")] = None
    region: Annotated[str | None, Meta(description="Bedrock's region, or Vertex's location")] = None
    profile: Annotated[str | None, Meta(description="Bedrock: the AWS profile")] = None
    project: Annotated[str | None, Meta(description="Vertex: the Google Cloud project")] = None
    python: Annotated[Any, Meta(description="`file.py:function`, to call in place of a server")] = None
    version: Annotated[
        str | None, Meta(description="Of the function; its answers are reused only with one")
    ] = None
    api_key_env: Annotated[str | None, Meta(description="The variable that holds the key")] = None
    api_key_command: Annotated[
        Annotated[tuple[str, ...], Meta(min_length=1)] | None,
        Meta(description="A program and its arguments, which print a key; run again after a 401"),
    ] = None
    api_key_ttl_s: Annotated[Positive | None, Meta(description="Seconds that a command's key lasts")] = None
    api_key_header: Annotated[str | None, Meta(description="The header that carries the key")] = None
    api_version: Annotated[str | None, Meta(description="anthropic-version, or Azure's api-version")] = None
    headers: Annotated[dict[str, str], Meta(description="Extra headers; values may hold ${VARIABLE}")] = (
        field(default_factory=dict)
    )
    proxy: Annotated[str | None, Meta(description="A proxy's URL, or empty for none")] = None
    ca_file: Annotated[str | None, Meta(description="A PEM file of further authorities to trust")] = None
    cap_param: Annotated[CapParam | None, Meta(description="The server's name for the output cap")] = None
    json_mode: Annotated[bool | None, Meta(description="Whether the server lacks JSON Schema output")] = None
    stream: Annotated[
        bool | None, Meta(description="Whether to stream replies; by default, only where that is needed")
    ] = None
    requests_per_minute: Annotated[Positive | None, Meta(description="Most requests to send")] = None
    tokens_per_minute: Annotated[Positive | None, Meta(description="Most tokens to use")] = None


class BuiltIn(NamedTuple):
    base_url: str = ""
    keys: tuple[tuple[str, str], ...] = ()  # variable and header; the first variable that is set wins
    url_env: str = ""
    protocol: Protocol = "openai"
    cap_param: CapParam = "max_tokens"
    json_mode: bool = False
    local: bool = False  # it needs no key, and has no list price
    headers: tuple[tuple[str, str], ...] = ()  # variable and header; each is sent if set


BEARER, OLLAMA_PORT, ANTHROPIC_VERSION = "authorization", 11434, "2023-06-01"
BUILT_IN = {
    "openai": BuiltIn(
        "https://api.openai.com/v1",
        (("OPENAI_API_KEY", BEARER),),
        "OPENAI_BASE_URL",
        cap_param="max_completion_tokens",
        headers=(("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")),
    ),
    "anthropic": BuiltIn(
        "https://api.anthropic.com",
        (("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", BEARER)),
        "ANTHROPIC_BASE_URL",
        protocol="anthropic",
    ),
    "azure": BuiltIn(
        "",
        (("AZURE_OPENAI_API_KEY", "api-key"), ("AZURE_OPENAI_AD_TOKEN", BEARER)),
        "AZURE_OPENAI_ENDPOINT",
        cap_param="max_completion_tokens",
    ),
    "openrouter": BuiltIn("https://openrouter.ai/api/v1", (("OPENROUTER_API_KEY", BEARER),)),
    "deepseek": BuiltIn("https://api.deepseek.com", (("DEEPSEEK_API_KEY", BEARER),), json_mode=True),
    "gemini": BuiltIn(
        "https://generativelanguage.googleapis.com/v1beta/openai", (("GEMINI_API_KEY", BEARER),)
    ),
    "bedrock": BuiltIn("", (("AWS_BEARER_TOKEN_BEDROCK", BEARER),), "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    "vertex": BuiltIn("", (), "GOOGLE_VERTEX_BASE_URL"),
    "ollama": BuiltIn("http://localhost:11434/v1", (("OLLAMA_API_KEY", BEARER),), local=True),
    "vllm": BuiltIn("http://localhost:8000/v1", (("VLLM_API_KEY", BEARER),), local=True),
    "llamacpp": BuiltIn("http://127.0.0.1:8080/v1", (("LLAMA_API_KEY", BEARER),), local=True),
}


class Provider(NamedTuple):
    """A provider with its defaults filled in. `base_url` may still hold credentials."""

    name: str
    protocol: Protocol
    base_url: str
    config: ProviderConfig
    built_in: BuiltIn
    azure: bool
    moved: bool  # the suite chose the address, so nothing goes there that the suite does not name
    cloud: Cloud | None = None


def known_server(url: str) -> str | None:
    """The hosted built-in that lives at this URL, whatever the suite calls it."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host.endswith(".api.openai.com"):  # a region's
        return "openai"
    if host.endswith(".services.ai.azure.com"):  # which also serves other makers' protocols
        return "azure" if parts.path in ("", "/") or "/openai" in parts.path else None
    if host.endswith((".openai.azure.com", ".cognitiveservices.azure.com")):
        return "azure"
    if cloud := clouds.cloud_at(url):
        return cloud
    return next((n for n, b in BUILT_IN.items() if not b.local and f"//{host}/" in f"{b.base_url}/"), None)


def check_url(url: str, what: str, key: Key) -> None:
    """Refuse what is no HTTP URL, without repeating it: it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url:
            return
    except ValueError:
        pass
    raise InputError(f"{what} is not an HTTP URL", "write it as http://host:port or https://host", key=key)


def resolve(name: str, configs: Mapping[str, ProviderConfig], model: str) -> Provider:
    """The provider as it serves this model."""
    if name not in configs and name not in BUILT_IN:
        cause = f"`{name}` is neither a built-in provider nor defined under `providers`"
        raise InputError(cause, suggest(name, {*BUILT_IN, *configs}))
    config, key = configs.get(name, ProviderConfig()), ("providers", name)
    if config.python is not None:
        if config != ProviderConfig(python=config.python, version=config.version):
            raise InputError(
                "a `python` provider takes no other key but `version`", "remove the others", key=key
            )
        return Provider(
            name, "openai", "python:", replace(config, cap_param="max_tokens"), BuiltIn(), False, True
        )
    if config.version is not None:
        raise InputError("`version` goes with `python`", "remove it", key=(*key, "version"))
    if config.extends is not None and config.extends not in BUILT_IN:
        cause = f"`{config.extends}` is not a built-in provider"
        raise InputError(cause, suggest(config.extends, BUILT_IN), key=(*key, "extends"))
    if config.api_key_env and config.api_key_command:
        raise InputError("`api_key_env` and `api_key_command` are both set", "remove one", key=key)
    kind = config.extends or name
    built_in = BUILT_IN.get(kind, BuiltIn())
    home = os.environ.get(built_in.url_env, "").strip() or built_in.base_url
    url = _with_host(config.base_url, (*key, "base_url")) if config.base_url else home
    if url:
        check_url(url, "`base_url`" if config.base_url else built_in.url_env, (*key, "base_url"))
    if kind in ("bedrock", "vertex"):
        if not (config.base_url and clouds.is_one_api(url)):
            return _in_cloud(name, kind, config, url, model)
        built_in = BuiltIn()
    _check_cloud_fields(config, None, key)
    if not url:
        fix = f"set `providers.{name}.base_url`" + (built_in.url_env and f", or export {built_in.url_env}")
        raise InputError(f"provider `{name}` has no address", fix, key=key)
    server = known_server(url)
    # Ollama and DeepSeek ignore the newer name for the cap in silence, so the address outranks the name.
    dialect = BUILT_IN.get("ollama" if urlsplit(url).port == OLLAMA_PORT else server or kind, built_in)
    protocol, azure = config.protocol or dialect.protocol, "azure" in (kind, server)
    version = os.environ.get("OPENAI_API_VERSION", "").strip() if kind == "azure" else ""
    config = replace(
        config,
        cap_param=config.cap_param or dialect.cap_param,
        json_mode=dialect.json_mode if config.json_mode is None else config.json_mode,
        api_version=config.api_version or (ANTHROPIC_VERSION if protocol == "anthropic" else version or None),
    )
    return Provider(name, protocol, url, config, built_in, azure, url.rstrip("/") != home.rstrip("/"))


def _in_cloud(name: str, kind: str, config: ProviderConfig, url: str, model: str) -> Provider:
    key = ("providers", name)
    _check_cloud_fields(config, kind, key)
    if kind == "bedrock":
        cloud = clouds.bedrock(url, config.region, config.profile, key)
    else:
        cloud = clouds.vertex(url, config.region, config.project, key)
    moved = bool(config.base_url) and clouds.cloud_at(url) != kind
    url = (url or cloud.address).rstrip("/").removesuffix("/v1")
    protocol = config.protocol or clouds.protocol_of(cloud, url, model)
    version, header = config.api_version, config.api_key_header
    if kind == "vertex":
        header = header or BEARER
        version = (version or clouds.VERTEX_VERSION) if protocol == "anthropic" else None
    elif protocol == "anthropic":
        header, version = header or "x-api-key", version or ANTHROPIC_VERSION
    config = replace(
        config, cap_param=config.cap_param or "max_tokens", api_version=version, api_key_header=header
    )
    return Provider(name, protocol, url, config, BUILT_IN[kind], azure=False, moved=moved, cloud=cloud)


def _check_cloud_fields(config: ProviderConfig, cloud: str | None, key: Key) -> None:
    owners = {"region": ("bedrock", "vertex"), "profile": ("bedrock",), "project": ("vertex",)}
    given = {name: kinds for name, kinds in owners.items() if getattr(config, name) is not None}
    if config.protocol == "converse":
        given["protocol"] = ("bedrock",)
    for name, kinds in given.items():
        if cloud not in kinds:
            cause = f"this `{name}` goes with {' or '.join(f'`{kind}`' for kind in kinds)}"
            fix = f"remove it, or set `extends: {kinds[0]}` with no `base_url` but the cloud's bare host"
            raise InputError(cause, fix, key=(*key, name))


def _with_host(url: str, key: Key) -> str:
    """Fill in the variables that say which server this is. The others are keys, and wait for the port."""
    found = re.fullmatch(r"(?s)(\w+://(?:[^/?]*@)?|)([^/?]*)(.*)", url.strip())
    assert found  # every part may be empty
    return found[1] + filled(found[2], key) + found[3]
