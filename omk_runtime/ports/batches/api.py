"""What a run needs of a batch API, and the requests through which both makers' are reached."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import httpx
import msgspec
from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Reply, Spend
from omk_runtime.ports.http import CONNECT_TIMEOUT_S, HttpResponse
from omk_runtime.ports.model import ModelPort
from omk_runtime.providers import prices
from omk_runtime.providers.config import known_server
from omk_runtime.providers.wire import MALFORMED, PROTOCOLS
from omk_runtime.providers.wire.common import Json
from omk_runtime.store.batches import Batch
from omk_runtime.text import load_json

SILENT_S = 300  # without a byte, before a request is given up
CLOCK_ERROR_S = 24 * 3600  # how far this machine's clock may be ahead of the provider's

Take = Callable[[str, Reply | Failure], None]  # is given a line's name and its outcome


class RequestFailed(Exception):
    """`status` is 0 if there was no response."""

    def __init__(self, failure: Failure, status: int = 0) -> None:
        self.failure, self.status = failure, status


class BatchState(NamedTuple):
    ended: bool
    done: int  # of its lines, as far as the provider tells
    files: tuple[str, ...] = ()  # that hold its results
    cancelled: bool = False  # by someone at the provider
    failure: Failure | None = None  # of the whole batch, none of which was run


class BatchApi(ABC):
    """Each method that is `async` raises RequestFailed."""

    path: str  # of the list of batches, in place of the protocol's own

    def __init__(self, port: ModelPort) -> None:
        self.port = port
        self._root = port.endpoint.url.path.removesuffix(PROTOCOLS[port.model.protocol].path)

    @abstractmethod
    def line(self, name: str, request: bytes) -> bytes: ...

    async def upload(self, batch: Batch, lines: list[bytes]) -> str | None:
        """The id of the file, where the lines go ahead of the batch. That costs nothing yet."""
        return None

    @abstractmethod
    async def create(self, batch: Batch, lines: list[bytes]) -> str:
        """The batch's id. If this fails, the batch may exist all the same."""

    @abstractmethod
    async def find(self, batch: Batch) -> str | bool:
        """The id of a batch that may have been created. Or else whether it could still turn up."""

    @abstractmethod
    async def state(self, batch: Batch) -> BatchState: ...

    @abstractmethod
    async def results(self, batch: Batch, state: BatchState, take: Take) -> None: ...

    @abstractmethod
    async def delete(self, batch: Batch, state: BatchState) -> None:
        """Remove the provider's copy of the requests and the answers."""

    async def exists(self) -> bool:
        """A server that speaks a maker's protocol need not have its batch API."""
        try:
            return isinstance((await self.json("GET", self.path, params={"limit": 1})).get("data"), list)
        except RequestFailed as error:
            is_gateway = known_server(self.port.model.base_url) is None
            if error.status in (200, 400, 404, 405, 501) or (error.status == 403 and is_gateway):
                return False
            raise

    def worst_case(self, request: bytes) -> Spend:
        return prices.worst_case(self.port.model, self.port.price, request, batch=True)

    def outcome(self, status: int, body: Any) -> Reply | Failure:
        """A line's result, read as the same response to a live call would be."""
        text = self.port.endpoint.secrets.scrub_reply(msgspec.json.encode(body).decode())
        read = self.port.read(b"", HttpResponse(status, httpx.Headers(), text))
        if isinstance(read, Failure):
            return read
        rate = self.port.price.batch if self.port.price else prices.BATCH_RATE
        return replace(read, usage=replace(read.usage, batch_rate=rate))

    async def json(self, method: str, path: str, **options: Any) -> Json:
        async with self._request(method, path, **options) as response:
            body = load_json((await response.aread()).decode())
            if not isinstance(body, dict):
                raise TypeError("it is no object")
            return body

    async def listed(self, cursor: str, is_recent: Callable[[Json], bool]) -> list[Json]:
        """The newest batches. `cursor` is the parameter that asks for the next page."""
        found: list[Json] = []
        while True:
            after = {cursor: found[-1]["id"]} if found else {}
            page = await self.json("GET", self.path, params={"limit": 100} | after)
            found += filter(is_recent, page["data"])
            if not (page.get("has_more") and page["data"] and is_recent(page["data"][-1])):
                return found

    async def read_lines(self, path: str, read: Callable[[Json], object], *, most: int | None = None) -> None:
        """A file of results may be larger than any one response, so it is never held whole."""
        rest, count = bytearray(), 0
        async with self._request("GET", path) as response:
            async for chunk in response.aiter_bytes():
                rest += chunk
                if b"\n" in chunk:
                    *lines, rest = rest.split(b"\n")
                    for line in filter(bytearray.strip, lines):
                        read(load_json(line.decode()))
                        count += 1
                if most is not None and count >= most:
                    return
            if rest.strip():
                read(load_json(rest.decode()))

    @asynccontextmanager
    async def _request(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        """Only ever to the provider's own origin, whatever address a response names."""
        port, endpoint = self.port, self.port.endpoint
        credential = await port.keys.credential()
        if isinstance(credential, Failure):
            raise RequestFailed(credential)
        headers = endpoint.headers.copy()
        headers.update(credential.headers)
        if "content" not in options:
            del headers["content-type"]
        url = endpoint.url.copy_with(path=self._root + path).copy_merge_params(options.pop("params", {}))
        timeout = httpx.Timeout(SILENT_S, connect=CONNECT_TIMEOUT_S)
        proxy = endpoint.proxy and httpx.Proxy(
            endpoint.proxy, ssl_context=endpoint.pool.tls if endpoint.proxy.scheme == "https" else None
        )
        try:
            async with (
                httpx.AsyncClient(verify=endpoint.pool.tls, proxy=proxy, trust_env=False) as client,
                client.stream(method, url, headers=headers, timeout=timeout, **options) as response,
            ):
                if not response.is_success:
                    await response.aread()
                    said = port.read(b"", HttpResponse(response.status_code, response.headers, response.text))
                    failure = said if isinstance(said, Failure) else Failure("fatal", said.reason or "")
                    if response.status_code == 401 and port.keys.mark_refused(credential):
                        failure = replace(failure, cause="key-expired")
                    raise RequestFailed(failure, response.status_code)
                credential.unproven = False
                yield response
        except httpx.RequestError as error:
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            raise RequestFailed(endpoint.network_failure(cause)) from error
        except MALFORMED as error:
            message = f"{endpoint.origin} sent what no batch API sends, in reply to {method} {url.path}"
            raise RequestFailed(Failure("transient", message), 200) from error
