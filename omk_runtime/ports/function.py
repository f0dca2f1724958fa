"""A user's function may block or crash, and a thread that runs it could not be stopped.

So `FunctionPort` calls it in worker processes, each making one call at a time. A worker is reused after it
answers, and is ended if its call is cancelled.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio

from omk_runtime.core.ports import Failure, Lease, Reply, Spend, noting_empty
from omk_runtime.plan.targets import Code
from omk_runtime.ports.command_output import crashed, is_result, read_result
from omk_runtime.ports.edits import WatchedFiles
from omk_runtime.ports.processes import MAX_OUTPUT, THIS_MACHINE, ChildProcess, ProcessHost
from omk_runtime.ports.redaction import scrub
from omk_runtime.targets.mocks import as_text
from omk_runtime.targets.scripts import CodeRequest
from omk_runtime.text import load_json
from omk_runtime.user_code.sources import import_folders

# -P keeps the worker's own folder, with its app.py and http.py, off the path.
_WORKER = [sys.executable, "-P", "-u", str(Path(__file__).with_name("function_worker.py"))]
_FIELDS = ["model", "system", "prompt", "context", "messages", "data", "attachments", "conversation_id"]


class FunctionPort:
    server = THIS_MACHINE
    runs_code = True

    def __init__(
        self,
        host: ProcessHost,
        code: Code,
        function: Any,
        worst: Spend,
        role: Literal["target", "function"],
        files: WatchedFiles,
    ) -> None:
        self.files = files
        self.host, self.ref, self.role, self._worst = host, code.ref, role, worst
        self.idle: list[ChildProcess] = []
        setup = _setup(code, function, host) | {"fields": _FIELDS if role == "target" else None}
        self._setup = msgspec.json.encode(setup) + b"\n"
        # Workers start a few at a time, so a quick function is served by the first few and needs no more.
        self._starting = trio.Semaphore(max(4, os.cpu_count() or 1))

    def worst_case(self, request: bytes) -> Spend:
        return self._worst

    async def acquire(self, request: bytes) -> Lease | Failure:
        job = msgspec.json.decode(request, type=CodeRequest)
        copy = await self.host.copy(job.workspace)
        if isinstance(copy, Failure):
            return copy
        attempt = _FunctionLease(self, msgspec.json.encode([copy and str(copy), job.payload]) + b"\n", copy)
        try:
            failure = await self._assign_worker(attempt)
        except BaseException:
            await attempt.release()
            raise
        if failure:
            await attempt.release()
        return failure or attempt

    async def _assign_worker(self, attempt: "_FunctionLease") -> Failure | None:
        """Give the attempt a worker that has loaded the function."""
        if await self._reuse(attempt):
            return None
        async with self._starting:
            if await self._reuse(attempt):
                return None
            try:
                attempt.worker = await self.host.spawn(_WORKER, self.host.root)
            except OSError as error:
                return Failure("transient", f"cannot start a worker: {error.strerror}; lower run.concurrency")
            status, problem = await _ask(attempt.worker, self._setup)
        if status != "ok":
            return Failure("fatal", _shorten(self.host.secrets.scrub(f"cannot load {self.ref}: {problem}")))
        attempt.reusable = True
        return None

    async def _reuse(self, attempt: "_FunctionLease") -> bool:
        while self.idle:
            worker = self.idle.pop()
            if worker.process.returncode is None:
                attempt.worker, attempt.reusable = worker, True
                return True
            await worker.end()
        return False

    async def aclose(self) -> None:
        idle, self.idle = self.idle, []
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                for worker in idle:
                    nursery.start_soon(_stop_worker, worker)
            await self.host.close_if_idle()


@dataclass
class _FunctionLease:
    port: FunctionPort
    line: bytes
    copy: Path | None
    worker: ChildProcess | None = None
    reusable: bool = False  # whether the worker is waiting for a call

    async def call(self) -> Reply | Failure:
        port, worker = self.port, self.worker
        assert worker
        self.reusable = False
        status, value = await _ask(worker, self.line)
        self.reusable = status != "lost"
        if edit := port.files.edit():
            return edit
        if status == "unfit":
            return Failure("fatal", f"{port.ref}: {value}")
        if status != "ok":
            message = _shorten(port.host.secrets.scrub(f"{port.ref}: {value}"))
            return crashed(message) if port.role == "target" else Failure("rejected", message)
        answer: Reply | Failure
        if port.role == "function":
            answer = Reply(msgspec.json.encode(value).decode())
        elif value is None:
            answer = crashed(f"{port.ref} returned None; return text or JSON data")
        else:
            answer = read_result(value) if is_result(value) else noting_empty(Reply(as_text(value)))
        return scrub(answer, port.host.secrets)

    async def release(self) -> None:
        if self.worker is not None and self.reusable:
            self.port.idle.append(self.worker)
        elif self.worker is not None:
            await self.worker.end()
        await self.port.host.discard(self.copy)


async def _ask(child: ChildProcess, line: bytes) -> tuple[str, Any]:
    """The worker's answer, or `lost` and why it will give none."""
    await child.exchange(line, one_line=True)
    if len(child.out) > MAX_OUTPUT:
        return "lost", f"it returned more than {MAX_OUTPUT >> 20} MiB"
    try:
        status, value, variables = load_json(bytes(child.out))
    except (ValueError, RecursionError):
        return "lost", f"its process {child.describe_exit()}"
    child.host.secrets.add_environment(variables)
    child.out.clear()
    child.err.clear()
    return status, value


async def _stop_worker(child: ChildProcess) -> None:
    """At the end of its input a worker exits by itself, and so flushes the user's files and logs."""
    with trio.move_on_after(0.3):
        await child.exchange(b"", one_line=False)
    await child.end()


def _shorten(message: str) -> str:
    return message if len(message) <= 3000 else f"{message[:1000]}\n...\n{message[-2000:]}"


def _setup(code: Code, function: Any, host: ProcessHost) -> dict[str, Any]:
    root, (where, _, name) = host.root, code.ref.rpartition(":")
    file, folders, pickled = None, [root], None
    if code.ref.startswith("<"):
        from omk_runtime.user_code.function_objects import pickle_object

        pickled = (function if isinstance(function, bytes) else pickle_object(function)).hex()
    elif where.endswith(".py"):
        file = (root / where).resolve()
        folders = import_folders(file, root)
        where = ".".join(file.relative_to(folders[0]).with_suffix("").parts).removesuffix(".__init__")
    local = [str(folder) for folder in folders]
    path = local + [str(Path(entry).absolute()) for entry in host.imports + sys.path]
    file_name = file and str(file)
    return {
        "module": where,
        "name": name,
        "file": file_name,
        "pickle": pickled,
        "local": local,
        "path": path,
        "barred": host.barred,
    }
