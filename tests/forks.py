"""Starting Python and importing omk takes longer than most commands do, and the tests start hundreds.

So a server imports omk once, and forks for each command. The child is a real process, with its own
folder, environment, pipes, signals and exit code. It does share the server's hash seed and imports,
and it ends without taking its modules apart, so a test of those asks for `fresh=True`. `OMK_FRESH=1`
starts every process afresh.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENVIRONMENT = dict(os.environ)  # before any test changes it
FORKS = sys.platform == "linux" and not os.environ.get("OMK_FRESH")
OPTIONS = {"cwd", "stdin", "stdout", "stderr", "text", "process_group"}  # those that a fork honours
LEFT_OUT = "__main__", ".ray.", ".cli."  # Ray is optional, and a command loads only its own subcommand
LIBRARIES = (  # those that omk, or the scripted provider, imports only when it needs them
    *("anyio._backends._trio", "argparse", "asyncio", "genai_prices.data", "genai_prices.data_snapshot"),
    *("httpcore", "jinja2.meta", "jinja2.sandbox", "jsonschema_rs", "regex", "rich.cells", "ruamel.yaml"),
    *("encodings.idna", "numpy.ma"),
)


def python(module, *args, env=None, fresh=False, **options):
    """Start `python -m module args`, with the options of `Popen`. Fork where that comes to the same."""
    env = dict(os.environ if env is None else env)
    same = options.keys() <= OPTIONS and _read_at_start(env) == _read_at_start(ENVIRONMENT)
    start = _Forked if FORKS and same and not fresh else subprocess.Popen
    return start([sys.executable, "-m", module, *map(str, args)], env=env, **options)


def _read_at_start(env):
    return {name: env[name] for name in env if name.startswith(("PYTHON", "LANG", "LC_", "LD_", "TZ"))}


@cache
def _server():
    """The socket of this process's server, which ends when the socket closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-m", "tests.forks", str(theirs.fileno())]
        process = subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, pass_fds=[theirs.fileno()])
    atexit.register(lambda: (ours.close(), process.wait()))
    return ours


class _Forked(subprocess.Popen):
    """A process that is not this one's child, so its id and its exit code come over a socket."""

    def __init__(self, args, *, env, cwd=".", process_group=None, **options):
        self._request = {"argv": args[2:], "env": env, "cwd": str(Path(cwd).absolute())}
        self._request["group"] = process_group
        super().__init__(args, **options)

    def _execute_child(self, *args):
        pipes = args[10:16]  # both ends of stdin, stdout and stderr; -1 for a stream that is inherited
        streams = [own if end == -1 else end for own, end in enumerate((pipes[0], pipes[3], pipes[5]))]
        self._line, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server(), [b"!"], [theirs.fileno(), *streams])
        self._close_pipe_fds(*pipes)
        self._line.sendall(json.dumps(self._request).encode() + b"\n")
        self.pid = self._number()

    def _number(self):
        data = self._line.recv(16, socket.MSG_WAITALL)
        assert data, "the fork server failed: `OMK_FRESH=1` runs the tests without it"
        return int(data)

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._line], [], [], timeout and max(timeout, 0))[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._line:
                self.returncode = self._number()
        return self.returncode


def _import_omk():
    for package in "omk_stats", "omk_policy", "omk_runtime":
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not any(part in module.name for part in LEFT_OUT):
                import_module(module.name)
    for name in LIBRARIES:
        with suppress(ImportError):
            import_module(name)
    _inspect_types()
    gc.freeze()  # or each child's collector would touch, and so copy, every page


def _inspect_types():
    """omk does this as it loads its first suite, and it takes a fifth of a short command."""
    from omk_runtime.plan.assertions import Assertion
    from omk_runtime.plan.metrics import SuiteMetric
    from omk_runtime.suite import config, typed

    for hint in config.Config, Assertion, SuiteMetric:
        typed._kinds(hint)


def _serve(requests):
    """Fork a watcher for each request. Only a watcher returns, with its socket and its child's streams."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            return socket.socket(fileno=descriptors[0]), descriptors[1:]
        for each in descriptors:
            os.close(each)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def _watch(line, pid):
    """Report a child's exit code. Its id is not free for reuse until the test has heard."""
    try:
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        line.sendall(b"%16d" % (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))
        line.recv(1)
        os.waitpid(pid, 0)
    finally:
        os._exit(0)


def _run(module):
    """Taking the modules apart would copy most of the server's pages. So end as Python does, but for that."""
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(end.code)


def _main():
    _import_omk()
    line, streams = _serve(socket.socket(fileno=int(sys.argv[1])))
    with line.makefile("rb") as file:
        request = json.loads(file.readline())
    if pid := os.fork():
        for each in streams:
            os.close(each)
        _watch(line, pid)
    if request["group"] is not None:
        os.setpgid(0, request["group"])
    with line:
        line.sendall(b"%16d" % os.getpid())
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)  # it remembers what kind of file the server had
        text = {"encoding": old.encoding, "errors": old.errors, "closefd": False}
        setattr(sys, name, os.fdopen(number, old.mode, buffering=1, **text))
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path[0], sys.argv = request["cwd"], request["argv"]
    _run(sys.argv[0])


if __name__ == "__main__":
    _main()
