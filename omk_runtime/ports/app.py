"""A deployed app can only be reached over HTTP, and its response has a shape of its own.

`AppPort` sends one POST for each attempt, and finds the output at the target's JSON pointer: in the
response, or piece by piece in its server-sent events.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Lease, Reply, Server, Spend, noting_empty
from omk_runtime.plan.samples import Passage
from omk_runtime.plan.targets import EventFormat
from omk_runtime.ports.app_stream import CLOSE, AppStream, UnclearStream
from omk_runtime.ports.command_output import reports_failure
from omk_runtime.ports.http import Connection, Endpoint, HttpResponse
from omk_runtime.ports.streams import StreamReader
from omk_runtime.ports.variables import filler
from omk_runtime.secrets import Secrets
from omk_runtime.suite.targets import TargetConfig
from omk_runtime.targets.mocks import as_text
from omk_runtime.targets.nested import resolve
from omk_runtime.targets.passages import read_passages
from omk_runtime.text import load_json

_PAGE = re.compile(r"(?is)\s*(<[!?][^>]*>\s*)*+<(html|head|body|meta|title|script|form)\b|\s*<!doctype html")
_PART_OF_PAGE = re.compile(r"(?is)\s*<(div|h[1-6]|main|section|center)\b|.*<(form|/body|/html)\b")


class AppPort:
    runs_code = False

    def __init__(
        self,
        name: str,
        config: TargetConfig,
        root: Path,
        worst: Spend,
        secrets: Secrets,
        *,
        streams: bool,
        idle_timeout_s: float,
    ) -> None:
        self._streams, self._idle_timeout_s = streams or bool(config.stream), idle_timeout_s
        self._events = config.stream if isinstance(config.stream, EventFormat) else EventFormat()
        accept = {"accept": "text/event-stream, application/json, */*"} if self._streams else {}
        self.endpoint = Endpoint(
            config.url or "",
            root=root,
            key=("targets", name),
            secrets=secrets,
            headers=accept | config.headers,
            proxy=config.proxy,
            ca_file=config.ca_file,
        )
        self.server, self._pointer, self._worst = Server(self.endpoint.origin), config.pointer, worst
        self._retrieved = config.retrieved
        self._fill = filler(config.body, secrets, ("targets", name, "body"))

    def worst_case(self, request: bytes) -> Spend:
        return self._worst

    async def acquire(self, request: bytes) -> Lease | Failure:
        return _AppLease(self, self.endpoint.connect(), self._fill(request))

    async def aclose(self) -> None:
        await self.endpoint.aclose()

    async def exchange(self, connection: Connection, request: bytes) -> Reply | Failure:
        stream = AppStream(self._events, self._pointer, self._retrieved)
        reader = StreamReader(stream, asked=self._streams, idle_timeout_s=self._idle_timeout_s)
        response = await connection.send(request, reader=reader)
        if isinstance(response, Failure):
            return response
        if not response.ok:
            return self.endpoint.status_failure(response)
        outcome = self._read_stream(stream, reader) if reader.is_stream else self.read(response)
        if isinstance(outcome, Failure):
            return outcome
        if not reader.is_stream and outcome.text == response.text:  # bare text can be shown as it comes
            return replace(outcome, first_token_ms=reader.first_bytes_ms())
        blank = len(outcome.text) - len(outcome.text.lstrip())
        return replace(outcome, first_token_ms=reader.first_token_ms(blank))

    def _read_stream(self, stream: AppStream, reader: StreamReader) -> Reply | Failure:
        setting, secrets = self.endpoint.setting, self.endpoint.secrets
        if stream.error is not None:
            message = f"{setting}: the app answered with an error: {self._quoted(stream.error)}"
            return Failure("transient", message, billed=True)
        last = f"Its last event was {self._quoted(f'{stream.last.name} {stream.last.data}'.strip())}"
        if not stream.ended and (reader.is_over or self._events.until != CLOSE):
            fix = f"If that is how it ends, name it in `{setting}.stream.until`, or write `{CLOSE}` there."
            return reader.failure(setting, f". {last}. {fix}")
        try:
            passages = load_json(secrets.scrub_reply(json.dumps(stream.passages)))
            retrieved = None if passages is None else read_passages(passages)
            return noting_empty(Reply(secrets.scrub_reply(stream.text()), retrieved=retrieved))
        except UnclearStream as unclear:
            cause, key = unclear.args
            message = f"cannot read the app's stream: {secrets.scrub(cause)}. Set `{setting}.{key}`."
        except ValueError as error:
            message = f"{secrets.scrub(str(error))}. Check `{setting}.retrieved`."
        return Failure("rejected", message, billed=True)

    def read(self, response: HttpResponse) -> Reply | Failure:
        text, setting = response.text, self.endpoint.setting
        if _is_page(text, response.headers.get("content-type", "")):
            fix = f"Check the URL and the headers of `{setting}`. If its output is a page, send that in JSON."
            return Failure(
                "denied", f"the app sent a web page, such as one to sign in: {self._quoted(text)}. {fix}"
            )
        try:
            body = load_json(text)
        except (ValueError, RecursionError):
            body = text
        has_output = isinstance(body, dict) and "output" in body
        pointer = "/output" if self._pointer is None and has_output else self._pointer or ""
        try:
            output = resolve(body, pointer)
        except LookupError:
            output = None
        # With no pointer, nothing says which part is the answer, so any error counts.
        erred = (
            isinstance(body, dict) and body.get("error") and not (pointer and output) and self._pointer != ""
        )
        if erred or reports_failure(body):
            message = f"{setting}: the app answered with an error: {self._quoted(text)}"
            return Failure("transient", message, billed=True)
        if output is not None and text.strip():
            said = as_text(output) if pointer or isinstance(output, str) else text.strip()
            try:
                return noting_empty(Reply(said, retrieved=self._passages(body)))
            except ValueError as error:
                message = f"{self.endpoint.secrets.scrub(str(error))}. Check `{setting}.retrieved`."
                return Failure("rejected", message, billed=True)
        message = f"the app's response has no output at `{pointer}`: {self._quoted(text)}."
        return Failure("rejected", f"{message} Check `{setting}.pointer`.", billed=True)

    def _passages(self, body: Any) -> tuple[Passage, ...] | None:
        """None if the response says nothing of them, which only the checks that read them will miss."""
        try:
            found = None if self._retrieved is None else resolve(body, self._retrieved)
        except LookupError:
            return None
        return None if found is None else read_passages(found)

    def _quoted(self, text: str) -> str:
        return repr(self.endpoint.secrets.scrub(text)[:300])


def _is_page(text: str, content_type: str) -> bool:
    """Some frameworks label every text as HTML, so the label alone does not tell."""
    if "html" in content_type and text.lstrip()[:1] not in '{["' and _PART_OF_PAGE.match(text):
        return True
    return bool(_PAGE.match(text)) and "text/plain" not in content_type


@dataclass(slots=True)
class _AppLease:
    port: AppPort
    connection: Connection
    request: bytes

    async def call(self) -> Reply | Failure:
        return await self.port.exchange(self.connection, self.request)

    async def release(self) -> None:
        await self.connection.release()
