"""A command may hang, crash or print without end, and none of that may harm the run.

`CommandPort` starts one process for each attempt, limits what it reads, and ends the process on release.
"""

import errno
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from omk_runtime.core.ports import Failure, Lease, Reply, Spend
from omk_runtime.errors import InputError
from omk_runtime.plan.targets import CommandTarget
from omk_runtime.ports.command_output import crashed, read_output
from omk_runtime.ports.edits import WatchedFiles
from omk_runtime.ports.processes import MAX_OUTPUT, THIS_MACHINE, ChildProcess, ProcessHost
from omk_runtime.ports.redaction import scrub
from omk_runtime.ports.variables import filled_words
from omk_runtime.targets.scripts import CodeRequest
from omk_runtime.user_code.sources import named_file


class CommandPort:
    server = THIS_MACHINE
    runs_code = True

    def __init__(self, host: ProcessHost, target: CommandTarget, worst: Spend, files: WatchedFiles) -> None:
        self.host, self.reader, self.files, self._worst = host, target.reader, files, worst
        program, *words = filled_words(target.argv, host.secrets)
        self.argv = [_find(program, host.root, target), *words]
        # In a copy of a folder, the files that the suite names must still be found.
        named = [named_file(word, host.root) for word in words]
        anchored = [f"{file[0]}{file[1]}" if file else word for word, file in zip(words, named, strict=True)]
        self.argv_in_copy = [self.argv[0], *anchored]

    def worst_case(self, request: bytes) -> Spend:
        return self._worst

    async def acquire(self, request: bytes) -> Lease | Failure:
        job = msgspec.json.decode(request, type=CodeRequest)
        stdin = bytes(job.payload) if self.reader == "omk" else msgspec.json.decode(job.payload).encode()
        copy = await self.host.copy(job.workspace)
        return copy if isinstance(copy, Failure) else _CommandLease(self, stdin + b"\n", copy)

    async def aclose(self) -> None:
        await self.host.close_if_idle()


@dataclass
class _CommandLease:
    port: CommandPort
    stdin: bytes
    copy: Path | None
    child: ChildProcess | None = None

    async def call(self) -> Reply | Failure:
        answer = await self._run()
        return self.port.files.edit() or scrub(answer, self.port.host.secrets)

    async def _run(self) -> Reply | Failure:
        port = self.port
        argv = port.argv_in_copy if self.copy else port.argv
        try:
            child = self.child = await port.host.spawn(argv, self.copy or port.host.root)
        except OSError as error:
            busy = error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
            fix = "lower run.concurrency" if busy else "a script needs a valid #! line"
            return Failure(
                "transient" if busy else "fatal", f"cannot start {argv[0]}: {error.strerror}; {fix}"
            )
        limit = MAX_OUTPUT if port.reader == "omk" else 5 * MAX_OUTPUT  # agents also print what tools return
        await child.exchange(self.stdin, one_line=False, limit=limit)
        if len(child.out) > limit:
            return crashed(f"the command printed more than {limit >> 20} MiB")
        answer = read_output(port.reader, child.out.decode("utf-8-sig", errors="replace"))
        if child.process.returncode == 0:
            if isinstance(answer, Failure) and child.err:
                return crashed(f"{answer.message}; on standard error{child.output_tail()}")
            return answer
        if isinstance(answer, Reply) and port.reader == "claude" and answer.stop == "truncated":
            return answer  # it also exits with an error when it reaches its own limit
        reason = f" ({answer.message})" if isinstance(answer, Failure) and child.out and child.err else ""
        return crashed(f"the command{reason} {child.describe_exit()}")

    async def release(self) -> None:
        if self.child is not None:
            await self.child.end()
        await self.port.host.discard(self.copy)


def _find(program: str, root: Path, target: CommandTarget) -> str:
    if found := shutil.which(root / program if "/" in program else program):
        return str(Path(found).absolute())
    if "/" in program and target.workspace and shutil.which(root / target.workspace.path / program):
        return program  # found in each copy
    if (root / program).is_file():
        fix = f"name its interpreter first, or make it executable and write it as ./{Path(program)}"
    elif " " in program:
        fix = "no shell reads `command`: give each argument as its own item, as in [python, agent.py]"
    else:
        fix = "install it, or give its path"
    raise InputError(f"cannot find a program `{program}` to run", fix)
