"""OpenAI's batches: a file is uploaded, a batch is made of it, and the results come back as two files."""

from urllib.parse import quote

import msgspec

from omk_runtime.core.ports import Failure
from omk_runtime.ports.batches.api import CLOCK_ERROR_S, BatchApi, BatchState, Take
from omk_runtime.providers.wire import PROTOCOLS
from omk_runtime.providers.wire.common import Json
from omk_runtime.store.batches import Batch

_ENDED = ("completed", "failed", "expired", "cancelled")
_QUEUE_IS_FULL = ("token_limit_exceeded", "request_limit_exceeded")


class OpenAiBatches(BatchApi):
    path = "/batches"

    @property
    def _endpoint(self) -> str:
        return "/v1" + PROTOCOLS[self.port.model.protocol].path

    def line(self, name: str, request: bytes) -> bytes:
        body = msgspec.Raw(self.port.body(request))
        return msgspec.json.encode({"custom_id": name, "method": "POST", "url": self._endpoint, "body": body})

    async def upload(self, batch: Batch, lines: list[bytes]) -> str:
        file = f"omk-{batch.nonce}.jsonl", b"\n".join([*lines, b""])
        return str((await self.json("POST", "/files", data={"purpose": "batch"}, files={"file": file}))["id"])

    async def create(self, batch: Batch, lines: list[bytes]) -> str:
        body = {
            "input_file_id": batch.file_id,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"omk": batch.nonce},
        }
        return str((await self.json("POST", self.path, content=msgspec.json.encode(body)))["id"])

    async def find(self, batch: Batch) -> str | bool:
        recent = await self.listed("after", lambda each: each["created_at"] >= batch.created - CLOCK_ERROR_S)
        return next((str(each["id"]) for each in recent if each["input_file_id"] == batch.file_id), False)

    async def state(self, batch: Batch) -> BatchState:
        found = await self.json("GET", f"{self.path}/{quote(batch.id or '', safe='')}")
        counts = found.get("request_counts") or {}
        files = tuple(filter(None, (found.get("output_file_id"), found.get("error_file_id"))))
        return BatchState(
            ended=found["status"] in _ENDED,
            done=counts.get("completed", 0) + counts.get("failed", 0),
            files=files,
            cancelled=found["status"] == "cancelled",
            failure=self._failure(found) if found["status"] == "failed" else None,
        )

    async def results(self, batch: Batch, state: BatchState, take: Take) -> None:
        def read(line: Json) -> None:
            if response := line.get("response"):
                take(line["custom_id"], self.outcome(response["status_code"], response["body"]))
            else:  # it expired or was cancelled, and was never run
                take(line["custom_id"], self.outcome(500, {"error": line.get("error")}))

        for file in state.files:
            await self.read_lines(f"/files/{quote(file, safe='')}/content", read)

    async def delete(self, batch: Batch, state: BatchState) -> None:
        for file in filter(None, (batch.file_id, *state.files)):
            await self.json("DELETE", f"/files/{quote(file, safe='')}")

    def _failure(self, found: Json) -> Failure:
        error, *_ = (found.get("errors") or {}).get("data") or [{}]
        said = self.port.endpoint.secrets.scrub(str(error.get("message") or "it gave no reason"))[:400]
        message = f"{self.port.model.provider} refused the batch {found['id']}: {said}"
        return Failure("rate-limited" if error.get("code") in _QUEUE_IS_FULL else "fatal", message)
