"""A user's code may start processes and write files that would outlive its attempt.

Each child therefore gets a process group of its own, which is ended as a whole, and copies of workspaces
go in one scratch folder. `cleanup` removes whatever is left if omk itself is killed.
"""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import trio

from omk_runtime.core.ports import Failure, Server
from omk_runtime.plan.targets import Workspace
from omk_runtime.ports import cleanup
from omk_runtime.ports.edits import WatchedFolders
from omk_runtime.ports.workspaces import copy_workspace
from omk_runtime.secrets import Secrets
from omk_runtime.user_code.sources import Home

THIS_MACHINE = Server("local code", runs_processes=True)
MAX_OUTPUT = 10 * 2**20
_GRACE_S = 0.2  # between SIGTERM and SIGKILL
_PIPE_BYTES = 2**20  # no pipe holds more


class ProcessHost:
    """What the code ports of one run share: a scratch folder, and the process that clears it."""

    def __init__(
        self, root: Path, secrets: Secrets, *, watches: bool = False, home: Home | None = None
    ) -> None:
        """With `watches`, a folder is not copied once it differs from what was sealed."""
        self.root, self.secrets = root, secrets
        self._folders = WatchedFolders(root) if watches else None
        self.imports = [str(each) for each in home.imports] if home else []  # searched before sys.path
        self.barred = [f"{home.repository}{os.sep}"] if home else []  # no module may come from there
        self._variable = f"OMK_CHILD_{os.urandom(8).hex()}"
        self._numbers = itertools.count()
        self._cleanup_process: subprocess.Popen[bytes] | None = None
        self._scratch = Path()
        self._children = 0

    async def spawn(self, argv: Sequence[str], cwd: Path) -> "ChildProcess":
        """Start a child in a session of its own. Raises OSError. If cancelled, nothing has started."""
        self._open()
        number = str(next(self._numbers))
        env = os.environ | {self._variable: number, "PWD": str(cwd)}
        if self.imports:  # a command may be Python too, and a function may start it
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*self.imports, env.get("PYTHONPATH")]))
        process = await trio.lowlevel.open_process(
            argv, cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        child = ChildProcess(self, process, f"{process.pid} {self._variable}={number}")
        self.track(child, alive=True)
        return child

    def track(self, child: "ChildProcess", *, alive: bool) -> None:
        self._children += 1 if alive else -1
        assert self._cleanup_process and self._cleanup_process.stdin
        with suppress(BrokenPipeError):
            self._cleanup_process.stdin.write(f"{'+' if alive else '-'} {child.name}\n".encode())

    def new_folder(self) -> Path:
        """An unused path in the scratch folder."""
        self._open()
        return self._scratch / str(next(self._numbers))

    async def copy(self, workspace: Workspace | None) -> Path | Failure | None:
        """A fresh copy of the workspace, if there is one. If cancelled, nothing is left of it."""
        if workspace is None:
            return None
        copy, done = None, False
        try:
            copy, folder = self.new_folder(), self.root / workspace.path
            await trio.to_thread.run_sync(copy_workspace, folder, copy, trio.from_thread.check_cancelled)
            if self._folders and (edit := await trio.to_thread.run_sync(self._folders.edit, workspace)):
                return edit
            done = True
        except OSError as error:
            return Failure("fatal", f"cannot copy the folder {workspace.path}: {error}")
        finally:
            if not done:
                await self.discard(copy)
        return copy

    async def discard(self, copy: Path | None) -> None:
        if copy is not None:
            with trio.move_on_after(0.5, shield=True):  # a large one goes on being removed meanwhile
                await trio.to_thread.run_sync(cleanup.remove, copy, abandon_on_cancel=True)

    async def close_if_idle(self) -> None:
        if self._cleanup_process is not None and not self._children:
            process, self._cleanup_process = self._cleanup_process, None
            with trio.move_on_after(2, shield=True):
                await trio.to_thread.run_sync(process.communicate, abandon_on_cancel=True)

    def _open(self) -> None:
        if self._cleanup_process is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="omk-"))
            argv = [sys.executable, "-I", "-S", cleanup.__file__, self._variable, str(self._scratch)]
            argv = ["/bin/sh", "-c", '"$@"; exit', "sh", *argv]  # a dying Ray worker kills its own children
            self._cleanup_process = subprocess.Popen(
                argv, bufsize=0, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
            )


class ChildProcess:
    def __init__(self, host: ProcessHost, process: trio.Process, name: str) -> None:
        self.host, self.process, self.name = host, process, name
        self.out, self.err = bytearray(), bytearray()

    async def exchange(self, data: bytes, *, one_line: bool, limit: int = MAX_OUTPUT) -> None:
        """Send `data`, and gather `out` until the child exits, passes `limit`, or ends `one_line`."""
        stdin, stdout, stderr = self.process.stdin, self.process.stdout, self.process.stderr
        assert stdin and stdout and stderr

        async def send() -> None:
            with suppress(trio.BrokenResourceError):  # a child need not read its input
                await stdin.send_all(data)
            if not one_line:
                await stdin.aclose()

        async def read_out() -> None:
            async for chunk in stdout:
                self.out += chunk
                if len(self.out) > limit or (one_line and chunk.endswith(b"\n")):
                    nursery.cancel_scope.cancel()

        async def read_err() -> None:
            async for chunk in stderr:
                self.err += chunk
                del self.err[:-65536]

        async with trio.open_nursery() as nursery:
            for task in send, read_out, read_err:
                nursery.start_soon(task)
            await self.process.wait()
            nursery.cancel_scope.cancel()
        # The pipes may never close, if a grandchild holds them. All that the child wrote is there by now.
        self.out += _read_remaining(stdout)
        self.err += _read_remaining(stderr)

    def describe_exit(self) -> str:
        code = self.process.returncode or 0
        ending = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"
        return ending + self.output_tail()

    def output_tail(self) -> str:
        # Scrub before cutting, or the cut could leave half a key.
        words = self.host.secrets.scrub((self.err or self.out[-65536:]).decode(errors="replace")).strip()
        return f":\n{words[-2000:]}" if words else ""

    async def end(self) -> None:
        """End the child's whole process group, even under cancellation. Call it once."""
        process = self.process
        if process.returncode is None:
            cleanup.signal_group(process.pid, signal.SIGTERM)
            with trio.move_on_after(_GRACE_S, shield=True):
                await process.wait()
        cleanup.signal_group(process.pid, signal.SIGKILL)
        self.host.track(self, alive=False)
        with trio.move_on_after(2, shield=True):
            for stream in process.stdin, process.stdout, process.stderr:
                assert stream
                await stream.aclose()
            await process.wait()


def _read_remaining(stream: Any) -> bytes:
    try:
        return os.read(stream.fileno(), _PIPE_BYTES)
    except BlockingIOError:
        return b""
