"""OpenAI Chat Completions, streamed. It ends with a finish reason, and then `[DONE]`."""

from omk_runtime.providers.streams.events import Event, ModelStream, append, without_nulls
from omk_runtime.providers.wire.chat import text_of
from omk_runtime.providers.wire.common import Json

_IN_PIECES = {"content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary"}


class ChatStream(ModelStream):
    def __init__(self) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        self._choice: Json = {"message": self._message}
        self._whole: Json = {"choices": [self._choice]}
        self._calls: dict[int | None, Json] = {}  # the latest call at each index

    def add(self, event: Event) -> str:
        if event.data.strip() == "[DONE]":
            has_reason = "finish_reason" in self._choice
            self.end_with(self._whole if has_reason else {"error": "the stream gave no finish reason"})
            return ""
        if event.name == "ping" or not event.data:
            return ""
        chunk = event.json()
        if chunk.get("error") or event.name == "error":
            self.end_with({"error": chunk.get("error") or chunk})
            return ""
        for field in ("usage", "service_tier"):
            if chunk.get(field):
                self._whole[field] = chunk[field]
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):  # as of a plain reply, only the first choice is read
                return self._add_choice(choice)
        return ""

    def _add_choice(self, choice: Json) -> str:
        for field in ("finish_reason", "native_finish_reason", "error"):
            if choice.get(field):
                self._choice[field] = choice[field]
        if "error" in self._choice:
            self.end_with(self._whole)
        delta = choice.get("delta") or {}
        if len(delta) == 1 and isinstance(text := delta.get("content"), str):  # as nearly all are
            append(self._message, "content", text)
            return text
        delta["content"] = text_of(delta.get("content")) or None
        for call in delta.pop("tool_calls", None) or ():
            self._add_call(without_nulls(call))
        for detail in delta.pop("reasoning_details", None) or ():
            self._add_reasoning(detail)
        _merge(self._message, delta)
        return str(delta["content"] or delta.get("refusal") or "")

    def _add_call(self, delta: Json) -> None:
        """Gemini gives its calls no index, or all the same one, so a new id or name also starts a call."""
        index = delta.pop("index", None)
        call = self._calls.get(index)
        if call and delta.get("id"):
            is_new = delta["id"] != call.get("id") and "function" in delta and delta["function"].get("name")
        else:
            is_new = index is None and delta.get("function", {}).get("name")
        if call is None or is_new:
            call = self._calls[index] = {"type": "function"}
            self._message.setdefault("tool_calls", []).append(call)
        _merge(call, delta)

    def _add_reasoning(self, delta: Json) -> None:
        """OpenRouter's blocks of thinking, which must go back whole in a tool loop."""
        blocks = self._message.setdefault("reasoning_details", [])
        goes_on = blocks and all(blocks[-1].get(field) == delta.get(field) for field in ("type", "index"))
        if not goes_on or "data" in delta:
            blocks.append({})
        _merge(blocks[-1], delta)


def _merge(whole: Json, delta: Json) -> None:
    """Fields that omk does not know are kept, since a server may need them back."""
    for field, value in delta.items():
        if isinstance(value, str) and field in _IN_PIECES:
            append(whole, field, value)
        elif isinstance(value, dict):
            _merge(whole.setdefault(field, {}), value)
        elif value is not None and (value or field not in whole):
            whole[field] = value
