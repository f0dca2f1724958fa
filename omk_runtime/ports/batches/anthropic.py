"""Anthropic's batches. One carries no mark of its sender, so only its results can show whose it is."""

from datetime import datetime
from urllib.parse import quote

import msgspec

from omk_runtime.core.ports import Failure
from omk_runtime.ports.batches.api import CLOCK_ERROR_S, BatchApi, BatchState, Take
from omk_runtime.providers.wire.common import Json
from omk_runtime.store.batches import Batch

_STATUS_OF = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class AnthropicBatches(BatchApi):
    path = "/v1/messages/batches"

    def line(self, name: str, request: bytes) -> bytes:
        return msgspec.json.encode({"custom_id": name, "params": msgspec.Raw(self.port.body(request))})

    async def create(self, batch: Batch, lines: list[bytes]) -> str:
        body = b'{"requests":[%b]}' % b",".join(lines)
        return str((await self.json("POST", self.path, content=body))["id"])

    async def find(self, batch: Batch) -> str | bool:
        """Any recent batch of the same size may be this one, or someone else's."""

        def is_recent(each: Json) -> bool:
            return datetime.fromisoformat(each["created_at"]).timestamp() >= batch.created - CLOCK_ERROR_S

        pending = False
        for each in await self.listed("after_id", is_recent):
            if sum(each["request_counts"].values()) != len(batch.lines):
                continue
            if each["processing_status"] != "ended":
                pending = True
                continue
            first: list[Json] = []
            await self.read_lines(f"{self._place(each['id'])}/results", first.append, most=1)
            if first and first[0]["custom_id"].startswith(batch.nonce):
                return str(each["id"])
        return pending

    async def state(self, batch: Batch) -> BatchState:
        found = await self.json("GET", self._place(batch.id))
        done = len(batch.lines) - found["request_counts"]["processing"]
        return BatchState(
            found["processing_status"] == "ended", done, cancelled=bool(found.get("cancel_initiated_at"))
        )

    async def results(self, batch: Batch, state: BatchState, take: Take) -> None:
        def read(line: Json) -> None:
            match line["result"]:
                case {"type": "succeeded", "message": message}:
                    take(line["custom_id"], self.outcome(200, message))
                case {"type": "errored", "error": error}:
                    status = _STATUS_OF.get(error.get("error", error).get("type"), 500)
                    take(line["custom_id"], self.outcome(status, error))
                case _:
                    cause = "its batch expired or was cancelled before it was run"
                    take(line["custom_id"], Failure("transient", cause))

        await self.read_lines(f"{self._place(batch.id)}/results", read)

    async def delete(self, batch: Batch, state: BatchState) -> None:
        await self.json("DELETE", self._place(batch.id))

    def _place(self, batch_id: str | None) -> str:
        return f"{self.path}/{quote(batch_id or '', safe='')}"
