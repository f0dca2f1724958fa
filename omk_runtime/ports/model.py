"""A request for a model is built without a key or a connection, so something must add both.

`ModelPort` sends the request over HTTP, and turns the response into a reply with its cost, or into a
failure that tells Core whether to try again.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Reply, Server, Spend
from omk_runtime.core.settings import Settings
from omk_runtime.errors import InputError
from omk_runtime.plan.models import Model
from omk_runtime.ports.cloud_logins import require_library
from omk_runtime.ports.credentials import Credential
from omk_runtime.ports.http import Connection, ConnectionPools, Endpoint, HttpResponse
from omk_runtime.ports.keys import ProviderKey
from omk_runtime.ports.streams import StreamReader
from omk_runtime.ports.variables import filler
from omk_runtime.providers import clouds, dialects, failures, prices
from omk_runtime.providers.config import Provider, ProviderConfig, resolve
from omk_runtime.providers.models import output_cap, port_name
from omk_runtime.providers.prices import Price
from omk_runtime.providers.streams import STREAMS, asking_for_stream, needs_stream
from omk_runtime.providers.wire import MALFORMED, PROTOCOLS
from omk_runtime.providers.wire.common import ImpossibleUsage, Json, Unfinished, as_text, dollars
from omk_runtime.secrets import Secrets, filled, stored_url
from omk_runtime.text import load_json


def open_model_ports(
    models: Iterable[Model],
    configs: Mapping[str, ProviderConfig],
    listed: Mapping[str, Price],
    root: Path,
    secrets: Secrets,
    *,
    timed: Collection[str] = (),
    idle_timeout_s: float = Settings().longest_silence_s,
) -> "dict[str, ModelPort]":
    """A port for each model, by `Call.port`. Reads keys and certificates, and connects to nothing.

    `timed` names the ports whose first token is measured.
    """
    ports: dict[str, ModelPort] = {}
    keys: dict[tuple[str, str | None], ProviderKey] = {}
    pools: ConnectionPools = {}
    for name, model in {port_name(model): model for model in models}.items():
        provider = resolve(model.provider, configs, model.name)
        config, key = provider.config, ("providers", provider.name)
        if (address := stored_url(provider.base_url)) != model.base_url:
            cause = f"the plan calls {model.base_url}, but `{provider.name}` is now {address}"
            raise InputError(cause, "restore that address, or start a new run", key=(*key, "base_url"))
        sharing = provider.name, config.api_key_header  # on Bedrock, each protocol has its own header
        if sharing not in keys:
            keys[sharing] = ProviderKey(provider, secrets, root)
        on_vertex = provider.cloud and provider.cloud.name == "vertex"  # where the body holds the version
        has_version = model.protocol == "anthropic" and not on_vertex
        version = {"anthropic-version": model.api_version or ""} if has_version else {}
        endpoint = Endpoint(
            _url(provider, model),
            root=root,
            key=key,
            headers=version | config.headers,
            proxy=config.proxy,
            ca_file=config.ca_file,
            url_field="base_url",
            secrets=secrets,
            pools=pools,
        )
        server = Server(endpoint.origin, config.requests_per_minute, config.tokens_per_minute)
        price = prices.price_of(model, listed)
        ports[name] = ModelPort(
            *(model, price, server, endpoint, keys[sharing]),
            provider=provider,
            streams=_streams(provider, model, timed=name in timed),
            idle_timeout_s=idle_timeout_s,
        )
    for port in ports.values():  # providers on one server share its tightest limits
        shared = [other.server for other in ports.values() if other.server.name == port.server.name]
        requests = min(filter(None, (server.requests_per_minute for server in shared)), default=None)
        tokens = min(filter(None, (server.tokens_per_minute for server in shared)), default=None)
        port.server = Server(port.server.name, requests, tokens)
    return ports


def _streams(provider: Provider, model: Model, *, timed: bool) -> bool | None:
    """None if calls are plain until the server asks for streams."""
    streams = provider.config.stream if model.protocol in STREAMS else False
    if streams is None and (timed or needs_stream(model)):
        streams = True
    if model.protocol != "converse":
        return streams
    if streams:
        require_library("bedrock", "reading this model's stream", ("providers", provider.name))
    return bool(streams)


def _url(provider: Provider, model: Model) -> str:
    if provider.cloud:  # each call adds its path
        return provider.base_url
    base, _, query = provider.base_url.partition("?")
    path = PROTOCOLS[model.protocol].path
    base = base.rstrip("/").removesuffix(path)  # people paste the whole URL
    if model.protocol == "anthropic":
        base = base.removesuffix("/v1")
    elif provider.azure and not base.endswith("/v1"):
        if "/openai/deployments/" not in base:
            deployment = (
                f"/deployments/{quote(model.name, safe='')}" if model.protocol != "openai-responses" else ""
            )
            versioned = model.api_version or "api-version=" in query
            base = base.removesuffix("/openai") + "/openai" + (deployment if versioned else "/v1")
        if model.api_version and "api-version=" not in query:
            query = f"{query}&api-version={quote(model.api_version)}".lstrip("&")
    return f"{base}{path}?{query}" if query else base + path


class ModelPort:
    runs_code = False

    def __init__(
        self,
        model: Model,
        price: Price | None,
        server: Server,
        endpoint: Endpoint,
        keys: ProviderKey,
        *,
        provider: Provider,
        streams: bool | None,
        idle_timeout_s: float,
    ) -> None:
        self._cloud = cloud = provider.cloud
        if cloud and cloud.project:
            key = ("providers", provider.name, "project")
            self._cloud = cloud._replace(project=filled(cloud.project, key))
        self._streams, self._idle_timeout_s = streams, idle_timeout_s
        self._adapt = dialects.adapter(model, azure=provider.azure)
        self._fill = filler(model.params, endpoint.secrets, ("providers", model.provider))
        self.server, self.keys = server, keys
        self.model, self.price, self.endpoint = model, price, endpoint
        self._decode = PROTOCOLS[model.protocol].decode
        self._credential: Credential | None = None
        self._headers = endpoint.headers

    def worst_case(self, request: bytes) -> Spend:
        return prices.worst_case(self.model, self.price, request)

    def body(self, request: bytes) -> bytes:
        """The request as this server is to get it."""
        return clouds.body_for(self._cloud, self.model, self._fill(self._adapt(request)))

    async def acquire(self, request: bytes) -> "ModelLease | Failure":
        credential = await self.keys.credential()
        if isinstance(credential, Failure):
            return credential
        if credential is not self._credential:
            self._credential, self._headers = credential, self.endpoint.headers.copy()
            self._headers.update(credential.headers)
        request = self.body(request)
        if self._streams:
            request = asking_for_stream(request, self.model)
        streams, url, headers = bool(self._streams), None, self._headers
        if self._cloud:
            cloud = self._cloud._replace(project=self._cloud.project or credential.project)
            if cloud.name == "vertex" and not cloud.project:
                fix = f"Export GOOGLE_CLOUD_PROJECT, or set `{self.endpoint.setting}.project`."
                return Failure("fatal", f"Vertex needs a project, and the credentials name none. {fix}")
            url = self.endpoint.below(clouds.path_of(cloud, self.model, streams=streams))
            if credential.sign:
                headers = credential.sign(str(url), headers, request)
        return ModelLease(self, self.endpoint.connect(url), request, credential, headers, streams)

    async def aclose(self) -> None:
        await self.endpoint.aclose()

    async def exchange(self, lease: "ModelLease") -> tuple[int | None, Reply | Failure]:
        """Make the lease's call. Gives the response's status, if there was one, and the outcome."""
        stream = STREAMS.get(self.model.protocol, STREAMS["openai"])()
        reader = StreamReader(stream, asked=lease.streams, idle_timeout_s=self._idle_timeout_s)
        response = await lease.connection.send(lease.request, lease.headers, reader)
        if isinstance(response, Failure):
            return None, response
        name = f"{self.model.provider}/{self.model.name}"
        may_switch = not lease.streams and self._streams is not False
        if reader.is_stream:
            if not stream.ended:
                return response.status, reader.failure(name)
            response.headers.pop("x-litellm-response-cost", None)  # it was sent before the cost was known
            # Only now can keys be found, since one may span several events.
            response = response._replace(text=self.endpoint.secrets.scrub_reply(stream.body()))
        elif may_switch and failures.demands_stream(response.status, response.text):
            self._streams = True
            return response.status, Failure("transient", f"{name} takes only streamed calls")
        outcome = self.read(lease.request, response)
        if isinstance(outcome, Reply):
            before_answer = len(outcome.raw or outcome.text) - len(outcome.text.lstrip())
            if (first_token_ms := reader.first_token_ms(before_answer)) is not None:
                outcome = replace(outcome, first_token_ms=first_token_ms)
        return response.status, outcome

    def read(self, request: bytes, response: HttpResponse) -> Reply | Failure:
        if not response.ok:
            return self._error(response, response.text)
        try:
            body = load_json(response.text)
            if body.get("error"):
                return self._error(response, as_text(body["error"]))
            reply = self._complete(self._decode(body), body, response)
            dropped = dialects.dropped_input(self.model, request, reply.usage.input_tokens)
            return Failure("rejected", dropped, billed=True) if dropped else reply
        except Unfinished as unfinished:
            return self._error(response, as_text(unfinished.error))
        except ImpossibleUsage as error:
            return Failure("rejected", f"{self.model.provider}/{self.model.name}: {error}", billed=True)
        except MALFORMED:
            model, said = self.model, self.endpoint.secrets.scrub(response.text)[:200]
            message = (
                f"{model.provider}/{model.name}: HTTP {response.status}, but no `{model.protocol}` reply: "
                f"{said!r}. Check `base_url` and `protocol` under `{self.endpoint.setting}`."
            )
            # A web page means that the provider was never reached: a wrong path, or a sign-in page.
            return Failure("unreachable" if said.lstrip()[:1] == "<" else "transient", message, billed=True)

    def _error(self, response: HttpResponse, text: str) -> Reply | Failure:
        text = self.endpoint.secrets.scrub(text)
        return failures.from_provider(response.status, response.headers, text, self.model, self.keys.fix)

    def _complete(self, reply: Reply, body: Json, response: HttpResponse) -> Reply:
        """Add what takes the headers, the price or the model to tell."""
        usage = reply.usage
        if usage.cost_usd is None:
            if (cost := dollars(response.headers.get("x-litellm-response-cost"))) is not None:
                reply = replace(reply, usage=replace(usage, cost_usd=cost))
            elif self.price:
                usage = replace(usage, surcharge=float(prices.surcharge(self.model, self.price, body)))
                reply = replace(reply, usage=replace(usage, estimated_usd=prices.estimate(self.price, usage)))
        if self.model.protocol == "openai-responses" and reply.stop in ("finished", "empty"):
            cap = output_cap(self.model)  # llama.cpp calls a cut response `completed`
            if cap and (usage.output_tokens or 0) >= cap:
                reply = replace(reply, stop="truncated")
        return reply


@dataclass(slots=True)
class ModelLease:
    port: ModelPort
    connection: Connection
    request: bytes = field(repr=False)
    credential: Credential
    headers: httpx.Headers = field(repr=False)
    streams: bool

    async def call(self) -> Reply | Failure:
        status, outcome = await self.port.exchange(self)
        if status and status < 300:
            self.credential.unproven = False
        elif status == 401 and isinstance(outcome, Failure) and self.port.keys.mark_refused(self.credential):
            return replace(outcome, cause="key-expired")
        return outcome

    async def release(self) -> None:
        await self.connection.release()
