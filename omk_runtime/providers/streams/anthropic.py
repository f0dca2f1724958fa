"""Anthropic Messages, streamed. It ends with a stop reason, and then `message_stop`."""

import json

from omk_runtime.providers.streams.events import Event, ModelStream, append, without_nulls
from omk_runtime.providers.wire.common import Json


class AnthropicStream(ModelStream):
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._arguments: dict[int, list[str]] = {}

    def add(self, event: Event) -> str:
        if event.name == "ping" or not event.data:
            return ""
        data = event.json()
        match data.get("type") or event.name:
            case "content_block_delta":
                return self._add_delta(data["index"], data["delta"])
            case "content_block_start":
                self._blocks[data["index"]] = data["content_block"]
                return str(data["content_block"].get("text") or "")
            case "message_start":
                self._message = data["message"]
            case "message_delta":
                usage = (self._message.get("usage") or {}) | without_nulls(data.get("usage") or {})
                self._message |= without_nulls(data["delta"]) | {"usage": usage}
            case "message_stop":
                self._finish()
            case "error":
                self.end_with({"error": data.get("error") or data})
        return ""

    def _add_delta(self, index: int, delta: Json) -> str:
        block = self._blocks[index]
        match delta["type"]:
            case "text_delta":
                append(block, "text", delta["text"])
                return str(delta["text"])
            case "thinking_delta":
                append(block, "thinking", delta["thinking"])
            case "input_json_delta":
                self._arguments.setdefault(index, []).append(delta["partial_json"])
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case "signature_delta" | "compaction_delta":
                block |= {field: value for field, value in delta.items() if field != "type"}
        return ""

    def _finish(self) -> None:
        if not self._message.get("stop_reason"):
            self.end_with({"error": "the stream gave no stop reason"})
            return
        for index, pieces in self._arguments.items():
            try:
                if written := "".join(pieces).strip():
                    self._blocks[index]["input"] = json.loads(written)
            except ValueError:  # the output cap has cut them, or else the model has garbled them
                if self._message["stop_reason"] == "tool_use":
                    self._message["stop_reason"] = "malformed_tool_use"
        self.end_with(self._message | {"content": [block for _, block in sorted(self._blocks.items())]})
