"""Some models can only be reached through the user's own Python code.

`FunctionModelPort` passes such a function a Chat Completions request, and reads what it returns as it
would a server's response.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Lease, Reply, Server, Spend
from omk_runtime.plan.models import Model
from omk_runtime.ports.edits import WatchedFiles
from omk_runtime.ports.function import FunctionPort
from omk_runtime.ports.processes import ProcessHost
from omk_runtime.ports.variables import filler
from omk_runtime.providers import prices
from omk_runtime.providers.wire import MALFORMED, chat, embeddings
from omk_runtime.providers.wire.common import ImpossibleUsage, Unfinished
from omk_runtime.targets.scripts import job
from omk_runtime.user_code.sources import seal_code


class FunctionModelPort:
    runs_code = False  # its failures are a provider's: retried, and counted against no target

    def __init__(
        self, host: ProcessHost, model: Model, function: Any, price: prices.Price | None, files: WatchedFiles
    ) -> None:
        self.model, self.price, self.server = model, price, Server(model.base_url, runs_processes=True)
        self._workers = FunctionPort(
            host, seal_code(function, host.root), function, Spend(), "function", files
        )
        self._fill = filler(model.params, host.secrets, ("providers", model.provider))

    def worst_case(self, request: bytes) -> Spend:
        return prices.worst_case(self.model, self.price, request)

    async def acquire(self, request: bytes) -> Lease | Failure:
        worker = await self._workers.acquire(job([msgspec.Raw(self._fill(request))]))
        return worker if isinstance(worker, Failure) else _FunctionModelLease(self, worker)

    async def aclose(self) -> None:
        await self._workers.aclose()


@dataclass
class _FunctionModelLease:
    provider: FunctionModelPort
    worker: Lease

    async def call(self) -> Reply | Failure:
        returned = await self.worker.call()
        if isinstance(returned, Failure):
            return (
                returned if returned.cause == "fatal" else Failure("transient", returned.message, billed=True)
            )
        body = msgspec.json.decode(returned.text)
        try:
            reply = _decode(body, self.provider.model)
        except Unfinished as unfinished:
            return Failure("transient", str(unfinished.error), billed=True)
        except ImpossibleUsage as error:
            return Failure("rejected", str(error), billed=True)
        except MALFORMED:
            model = self.provider.model
            wanted = "a list of vectors" if model.protocol == "embeddings" else "text or a chat completion"
            return Failure("fatal", f"providers.{model.provider}.python must return {wanted}", billed=True)
        if price := self.provider.price:
            return replace(
                reply, usage=replace(reply.usage, estimated_usd=prices.estimate(price, reply.usage))
            )
        return reply

    async def release(self) -> None:
        await self.worker.release()


def _decode(body: Any, model: Model) -> Reply:
    """A function may return the server's whole response, or only what matters in it."""
    if model.protocol == "embeddings":
        return embeddings.decode(
            {"data": [{"embedding": x} for x in body]} if isinstance(body, list) else body
        )
    return chat.decode({"choices": [{"message": {"content": body}}]} if isinstance(body, str) else body)
