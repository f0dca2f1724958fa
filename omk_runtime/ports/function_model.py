"""A Python function as a provider: it is passed a Chat Completions request, and answers as a server would."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Lane, Lease, Reply, Spend
from omk_runtime.plan.models import Model
from omk_runtime.ports.function import PythonPort
from omk_runtime.ports.processes import Host
from omk_runtime.providers import prices
from omk_runtime.providers.wire import MALFORMED, chat
from omk_runtime.providers.wire.common import Unfinished
from omk_runtime.targets.scripts import job
from omk_runtime.user_code.sources import seal_code


class FunctionProvider:
    runs_code = False  # its failures are a provider's: retried, and counted against no arm

    def __init__(
        self, host: Host, model: Model, function: Any, price: prices.Price | None, root: Path
    ) -> None:
        self.model, self.price, self.lane = model, price, Lane(model.base_url)
        self._workers = PythonPort(host, seal_code(function, root), function, Spend(), role="function")

    def worst_case(self, request: bytes) -> Spend:
        return prices.worst_case(self.model, self.price, request)

    async def acquire(self, request: bytes) -> Lease | Failure:
        worker = await self._workers.acquire(job([msgspec.Raw(request)]))
        return worker if isinstance(worker, Failure) else _Completion(self, worker)

    async def aclose(self) -> None:
        await self._workers.aclose()


@dataclass
class _Completion:
    provider: FunctionProvider
    worker: Lease

    async def call(self) -> Reply | Failure:
        returned = await self.worker.call()
        if isinstance(returned, Failure):
            return Failure("transient", returned.message, billed=True)
        body = msgspec.json.decode(returned.text)
        try:
            reply = chat.decode(
                {"choices": [{"message": {"content": body}}]} if isinstance(body, str) else body
            )
        except Unfinished as unfinished:
            return Failure("transient", str(unfinished.error), billed=True)
        except MALFORMED:
            name = self.provider.model.provider
            return Failure(
                "fatal", f"providers.{name}.python must return text or a chat completion", billed=True
            )
        if price := self.provider.price:
            return replace(
                reply, usage=replace(reply.usage, estimated_usd=prices.estimate(price, reply.usage))
            )
        return reply

    async def release(self) -> None:
        await self.worker.release()
