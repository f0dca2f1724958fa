"""A deployed app can only be reached over HTTP, and its response has a shape of its own.

`AppPort` sends one POST for each attempt, and finds the output at the target's JSON pointer.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omk_runtime.core.ports import Failure, Lane, Lease, Reply, Spend, noting_empty
from omk_runtime.plan.samples import Passage
from omk_runtime.ports.command_output import reports_failure
from omk_runtime.ports.http import Connection, Endpoint, HttpResponse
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

    def __init__(self, name: str, config: TargetConfig, root: Path, worst: Spend, secrets: Secrets) -> None:
        self.endpoint = Endpoint(
            config.url or "",
            root=root,
            key=("targets", name),
            secrets=secrets,
            headers=config.headers,
            proxy=config.proxy,
            ca_file=config.ca_file,
        )
        self.lane, self._pointer, self._worst = Lane(self.endpoint.origin), config.pointer, worst
        self._retrieved = config.retrieved
        self._fill = filler(config.body, secrets, ("targets", name, "body"))

    def worst_case(self, request: bytes) -> Spend:
        return self._worst

    async def acquire(self, request: bytes) -> Lease | Failure:
        return _AppLease(self, self.endpoint.connect(), self._fill(request))

    async def aclose(self) -> None:
        await self.endpoint.aclose()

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
        response = await self.connection.send(self.request)
        if isinstance(response, Failure):
            return response
        return self.port.read(response) if response.ok else self.port.endpoint.status_failure(response)

    async def release(self) -> None:
        await self.connection.release()
