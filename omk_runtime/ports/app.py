"""A deployed app can only be reached over HTTP, and its response has a shape of its own.

`AppPort` sends one POST for each attempt, and finds the output at the target's JSON pointer.
"""

from dataclasses import dataclass
from pathlib import Path

from omk_runtime.core.ports import Failure, Lane, Lease, Reply, Spend
from omk_runtime.ports.http import Connection, Endpoint
from omk_runtime.suite.targets import TargetConfig
from omk_runtime.targets.mocks import as_text
from omk_runtime.targets.nested import resolve
from omk_runtime.text import load_json


class AppPort:
    runs_code = False

    def __init__(self, name: str, config: TargetConfig, root: Path, worst: Spend) -> None:
        self.endpoint = Endpoint(
            config.url or "",
            root=root,
            key=("targets", name),
            headers=config.headers,
            proxy=config.proxy,
            ca_file=config.ca_file,
        )
        self.lane, self._pointer, self._worst = Lane(self.endpoint.origin), config.pointer, worst

    def worst_case(self, request: bytes) -> Spend:
        return self._worst

    async def acquire(self, request: bytes) -> Lease | Failure:
        return _AppLease(self, self.endpoint.connect(), request)

    async def aclose(self) -> None:
        await self.endpoint.aclose()

    def read(self, text: str) -> Reply | Failure:
        try:
            body = load_json(text)
        except (ValueError, RecursionError):
            body = text
        try:
            output = resolve(body, self._pointer)
        except LookupError:
            output = None
        failed = isinstance(body, dict) and body.get("error") and not (self._pointer and output)
        if output is not None and not failed and text.strip():
            return Reply(as_text(output) if self._pointer or isinstance(output, str) else text.strip())
        setting, said = self.endpoint.setting, self.endpoint.secrets.scrub(text)[:300]
        if failed:
            return Failure("transient", f"{setting}: the app answered with an error: {said!r}", billed=True)
        message = (
            f"the app's response has no output at `{self._pointer}`: {said!r}. Check `{setting}.pointer`."
        )
        return Failure("rejected", message, billed=True)


@dataclass(slots=True)
class _AppLease:
    port: AppPort
    connection: Connection
    request: bytes

    async def call(self) -> Reply | Failure:
        response = await self.connection.send(self.request)
        if isinstance(response, Failure):
            return response
        return self.port.read(response.text) if response.ok else self.port.endpoint.status_failure(response)

    async def release(self) -> None:
        await self.connection.release()
