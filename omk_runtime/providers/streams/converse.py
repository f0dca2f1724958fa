"""Bedrock's Converse, streamed in AWS's binary frames. It ends with `messageStop` and `metadata`."""

import base64
import json

from omk_runtime.providers.streams.events import Event, Framing, ModelStream, append
from omk_runtime.providers.wire.common import Json


class AwsEvents:
    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._frames = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[Event]:
        from botocore.eventstream import ParserError

        self._frames.add_data(chunk)
        try:
            return [_event(frame.headers, frame.payload.decode()) for frame in self._frames]
        except ParserError as error:
            raise ValueError(str(error)) from error


def _event(headers: dict[str, str], payload: str) -> Event:
    if headers.get(":message-type") == "event":
        return Event(headers[":event-type"], payload)
    message = headers.get(":error-message") or json.loads(payload).get("message")
    kind = headers.get(":exception-type") or headers.get(":error-code")
    return Event("error", json.dumps({"type": kind, "message": message}))


class ConverseStream(ModelStream):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._arguments: dict[int, list[str]] = {}
        self._closing: dict[str, Json] = {}

    def framing(self) -> Framing:
        return AwsEvents()

    def add(self, event: Event) -> str:
        data = event.json()
        match event.name:
            case "contentBlockDelta":
                return self._add_delta(data["contentBlockIndex"], data["delta"])
            case "contentBlockStart" if "toolUse" in data["start"]:
                self._blocks[data["contentBlockIndex"]] = {
                    "toolUse": data["start"]["toolUse"] | {"input": {}}
                }
            case "messageStop" | "metadata":
                self._closing[event.name] = data
                if len(self._closing) == 2:
                    self._finish(self._closing["metadata"] | self._closing["messageStop"])
            case "error":
                self.end_with({"error": data})
        return ""

    def _add_delta(self, index: int, delta: Json) -> str:
        if "text" in delta:
            append(self._blocks.setdefault(index, {}), "text", delta["text"])
            return str(delta["text"])
        if "toolUse" in delta:
            self._arguments.setdefault(index, []).append(delta["toolUse"]["input"])
        for field, piece in delta.get("reasoningContent", {}).items():
            thought = self._blocks.setdefault(index, {}).setdefault("reasoningContent", {})
            if field == "redactedContent":
                whole = base64.b64decode(thought.get(field, "")) + base64.b64decode(piece)
                thought[field] = base64.b64encode(whole).decode()
            else:
                append(thought.setdefault("reasoningText", {"text": ""}), field, piece)
        return ""

    def _finish(self, body: Json) -> None:
        for index, pieces in self._arguments.items():
            try:
                self._blocks[index]["toolUse"]["input"] = json.loads("".join(pieces).strip() or "{}")
            except ValueError:  # the output cap has cut them, or else the model has garbled them
                if body["stopReason"] == "tool_use":
                    body["stopReason"] = "malformed_tool_use"
        content = [block for _, block in sorted(self._blocks.items())]
        self.end_with(body | {"output": {"message": {"role": "assistant", "content": content}}})
