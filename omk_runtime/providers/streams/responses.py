"""OpenAI Responses, streamed. Its final event holds the whole reply, so the pieces only tell the time."""

from omk_runtime.providers.streams.events import Event, ModelStream
from omk_runtime.providers.wire.common import Json


class ResponsesStream(ModelStream):
    def __init__(self) -> None:
        self._items: list[Json] = []

    def add(self, event: Event) -> str:
        if event.name == "ping" or event.data in ("", "[DONE]"):
            return ""
        data = event.json()
        match data.get("type") or event.name:
            case "response.output_text.delta" | "response.refusal.delta":
                return str(data["delta"])
            case "response.output_item.done":
                self._items.append(data["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                whole = {"status": kind.removeprefix("response.")} | data["response"]
                self.end_with(whole | {"output": whole.get("output") or self._items})  # gateways may omit it
            case kind if kind == "error" or data.get("error"):
                self.end_with({"error": data.get("error") or data})
        return ""
