"""A reader's terminal: one bash that keeps its folder and variables from one command to the next."""

import os
import select
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

TIMEOUT_S = 200


class Shell:
    def __init__(self, folder, env, log):
        self.folder, self._log = folder, log
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._bash = subprocess.Popen(["bash"], cwd=folder, env=env, process_group=0, **pipes)
        self.run('exit() { return "$1"; }')  # a script for CI ends so, and the page goes on

    def run(self, command):
        """The exit code, and both streams as a terminal would show them."""
        log = shlex.quote(str(self._log))
        self._bash.stdin.write(f'eval {shlex.quote(command)} </dev/null >{log} 2>&1; echo "$? $PWD"\n')
        self._bash.stdin.flush()
        assert select.select([self._bash.stdout], [], [], TIMEOUT_S)[0], f"`{command}` did not end"
        code, _, folder = self._bash.stdout.readline().rstrip("\n").partition(" ")
        self.folder = Path(folder)
        return int(code), self._log.read_text("utf-8")

    def close(self):
        with self._bash, suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
