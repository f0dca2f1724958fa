"""Code targets on a real cluster: a head with no CPU, and two workers with one each.

Ray calls home, so every Ray process, omk's included, runs in a network namespace that has only
loopback. Each node has a PID namespace too: ending its first process is a machine going down.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

ADDRESS = "127.0.0.1:6379"
KEY = "sk-scripted-0123456789abcdef"
OFFLINE = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
ROWS = [{"id": f"s{n}", "input": str(n), "expected": str(2 * n)} for n in range(24)]
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": os.urandom(16).hex(),
}


def until(condition, limit_s=60):
    deadline = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def processes(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path.parent.name] * (word.encode() in path.read_bytes())
    return found


class Cluster:
    def __init__(self, folder):
        self.folder, self.nodes = folder, {}
        (folder / "suite").mkdir()
        self.network = subprocess.Popen(
            [*OFFLINE, "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.network.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{self.network.pid}/ns/net"]

    def start(self, name, *options):
        """To a node, the suite's folder is empty."""
        scratch, log = self.folder / name, self.folder / f"{name}.log"
        scratch.mkdir()
        alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        hidden = ["sh", "-ec", 'mount -t tmpfs none "$0"; "$@"', self.folder / "suite"]
        ray = [sys.executable, "-um", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
        with log.open("w") as out:
            self.nodes[name] = subprocess.Popen(
                [*self.enter, *alone, *hidden, *ray, "--object-store-memory=100000000", *options],
                env=ENVIRONMENT | {"NODE": name, "TMPDIR": str(scratch), "RAY_worker_niceness": "0"},
                cwd=scratch,
                stdout=out,
                stderr=out,
            )
        until(lambda: "Ray runtime started" in log.read_text() or self.nodes[name].poll() is not None)
        assert self.nodes[name].poll() is None, log.read_text()

    def kill(self, name):
        node = self.nodes.pop(name)
        node.kill()
        node.wait()

    def stop(self):
        for name in list(self.nodes):
            self.kill(name)
        self.network.communicate()


@pytest.fixture(scope="module")
def cluster():
    if not find_spec("ray"):
        pytest.skip("Ray is not installed: make test-ray")
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode:
        pytest.skip("Ray's tests need iproute2 and the right to make a network namespace")
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # short, for Ray's sockets
        cluster = Cluster(Path(folder))
        try:
            cluster.start("head", "--head", "--include-dashboard=false", "--num-cpus=0")
            for name, port in ("a", 11000), ("b", 12000):
                ports = f"--min-worker-port={port}", f"--max-worker-port={port + 999}"
                cluster.start(name, f"--address={ADDRESS}", "--num-cpus=1", *ports)
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def remote(cluster, omk, tmp_path):
    """`omk` in the cluster's network, in a folder that the nodes cannot see."""

    class Remote(type(omk)):
        def start(self, *args, program=("-m", "omk_runtime")):
            return subprocess.Popen(
                [*cluster.enter, sys.executable, *program, *map(str, args)],
                cwd=self.folder,
                env=ENVIRONMENT | {"OPENAI_API_KEY": KEY, "DRIVER_ONLY": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )

        def files(self, files):
            for name, text in files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(textwrap.dedent(text))

    folder = cluster.folder / "suite" / tmp_path.name / "evals"
    folder.mkdir(parents=True)
    return Remote(folder)


def suite(targets, **run):
    checks = [{"type": "equals", "value": "{{ expected }}"}]
    return {"targets": targets, "assertions": checks, "run": {"ray": ADDRESS, "concurrency": 2} | run}


def test_workers_get_the_code_and_no_key(remote, tmp_path):
    look = f"""
        import json, os, pathlib
        def look():
            root, copy = pathlib.Path(__file__).parent.parent, sorted(os.listdir())
            open("litter", "w").close()
            files = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
            report = [dict(os.environ), files, copy, os.path.exists("{remote.folder}")]
            with open("{tmp_path}/seen", "a") as seen:
                print(json.dumps(report), file=seen)
        """
    remote.files(
        {
            "../src/look.py": look,
            "../src/app.py": "from look import look\ndef answer(input):\n    look()\n    return '0'",
            "../src/unrelated.txt": "",
            "agent.sh": "#!/bin/sh\ncat note; echo litter > note",
            "repo/note": "0",
            **dict.fromkeys([".env", "repo/.env.local", ".git/config", "env/pyvenv.cfg", "minted"], KEY),
        }
    )
    (remote.folder / "agent.sh").chmod(0o755)
    (remote.folder / "settings").symlink_to(".env")
    targets = {
        "command": {"command": ["./agent.sh"], "cwd": "repo"},
        "function": {"python": f"{remote.folder.parent}/src/app.py:answer", "cwd": "repo"},
    }
    providers = {"own": {"base_url": "http://127.0.0.1:1/v1", "api_key_command": ["cat", "minted"]}}
    rows = [{"input": str(n), "expected": "0"} for n in range(3)]
    remote.write(suite(targets) | {"providers": providers}, rows)
    assert "repo/.env.local may hold keys" in remote("run", exits=2).stderr
    (remote.folder / "repo/.env.local").unlink()
    result = remote.json("run")
    assert [each["coverage"]["observed"] for each in result["targets"].values()] == [3, 3], result
    assert result["targets"]["command"]["mean"] == result["targets"]["function"]["mean"] == 1
    seen = (tmp_path / "seen").read_text()
    assert KEY not in seen
    for environment, files, copy, sees_suite in map(json.loads, seen.splitlines()):
        assert environment["NODE"] in "ab" and "DRIVER_ONLY" not in environment
        own = ["agent.sh", "omk.yaml", "repo/note", "samples.jsonl"]
        assert files == [*(f"evals/{name}" for name in own), "src/app.py", "src/look.py"]
        assert copy == ["note"] and not sees_suite


def test_the_api_queues_outside_timeouts_and_crashes_count(remote):
    script = f"""
        import json, signal, sys, time
        import omk_runtime as omk
        def slow(input):
            time.sleep(0.4)
            return str(2 * int(input))
        def broken(input):
            return str(2 * int(input) // (input != "0"))
        suite = {suite({}, concurrency=10, timeout_s=1.5, retries=0)} | {{"dataset": {ROWS[:12]}}}
        suite["targets"] = dict(slow=dict(python=slow), broken=dict(python=broken))
        result = omk.run(suite)
        assert "ray" not in sys.modules and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        print(result.json())
        """
    done = remote(program=["-c", textwrap.dedent(script)], exits=0)
    result = json.loads(done.stdout)
    assert result["usage"]["failures"] == {"crashed": 1} and not done.stderr
    assert not result["targets"]["slow"]["faults"] and result["targets"]["broken"]["faults"]


def test_a_long_queue_uses_no_retry_and_is_no_fault(remote):
    remote.write(suite({"agent": {"command": ["echo", "0"]}}, retries=0, timeout_s=120), ROWS[:1])
    impatient = "from omk_runtime.ports.ray import port; port.LOAD_S = port.ACQUIRE_S - 0.05"
    result = remote.json("run", program=["-c", f"{impatient}; from omk_runtime.cli import main; main()"])
    assert list(result["usage"]["failures"]) == ["rate-limited"]
    assert result["targets"]["agent"]["units"] == 1 and not result["targets"]["agent"]["faults"]


@pytest.mark.parametrize("ending", ["timeout", "ctrl-c", "kill"])
def test_nothing_is_left_running(remote, cluster, tmp_path, ending):
    mark = f"600.{os.getpid()}"
    script = f"trap 'touch {tmp_path}/termed' TERM; setsid sleep $0 & sleep $0 & wait"
    remote.files({"agent.sh": script.replace("$0", mark)})
    targets = {"agent": {"command": ["sh", "agent.sh"]}}
    timeout = ending == "timeout"
    remote.write(
        suite(targets, concurrency=3, retries=0, timeout_s=2 if timeout else 600), ROWS[: 3 - timeout]
    )
    with remote.start("run", "--json") as run:
        until(lambda: len(processes(mark)) >= (2 if timeout else 4))
        if not timeout:
            os.killpg(run.pid, signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
        out, err = run.communicate(timeout=60)
    if ending != "kill":
        assert not processes(mark) and (tmp_path / "termed").exists() and "Traceback" not in err
        assert list(json.loads(out)["usage"]["failures"]) == ["timed-out" if timeout else "cancelled"]
        assert timeout or run.returncode == 130
    until(lambda: not processes(mark) and not list(cluster.folder.glob("[ab]/omk-*")), 20)


def test_what_cannot_work_is_refused_before_any_call(remote):
    remote.write(suite({"agent": {"command": ["cat"]}}), ROWS[:1])
    for address in "127.0.0.1:1", "local":
        assert "cannot join a Ray cluster" in remote("run", "--set", f"run.ray={address}", exits=2).stderr
    remote.files({"notes.txt": f"key: {KEY}"})
    refusal = remote("run", exits=2).stderr
    assert "notes.txt holds a key" in refusal and KEY not in refusal
    assert not (remote.folder / ".omk").exists()


def test_a_program_that_the_workers_lack_stops_the_run(remote):
    remote.write(suite({"agent": {"command": ["no-such-agent"]}}, concurrency=1), ROWS[:1])
    assert "on a Ray worker: cannot find a program `no-such-agent`" in remote("run", "--json", exits=3).stderr


def test_a_lost_node_changes_no_score(remote, cluster, tmp_path):
    """Last, since it leaves the cluster with one worker."""
    app = f"""
        import os, pathlib, time
        def old(input):
            return str(2 * int(input) + int(input) % 2)
        def new(input):
            if os.environ.get("NODE") == "a":
                pathlib.Path("{tmp_path}/busy").touch()
                time.sleep(600)
            while not os.path.exists("{tmp_path}/busy"):
                time.sleep(0.05)
            return str(2 * int(input))
        """
    remote.files({"app.py": app})
    remote.write(suite({name: {"python": f"app.py:{name}"} for name in ("old", "new")}), ROWS)
    with remote.start("run", "--json") as run:
        until((tmp_path / "busy").exists)
        cluster.kill("a")
        result = json.loads(run.communicate(timeout=120)[0])
    local = remote.json("run", "--set", "run.ray=null")
    assert result["usage"]["failures"] == {"transient": 1}
    assert result["decision"]["verdict"] is not None
    for each in *result["targets"].values(), *local["targets"].values():
        del each["metrics"]["latency"], each["metrics"]["latency_p95"]
    for field in "plan_digest", "result_digest", "targets", "decision":
        assert result[field] == local[field]
    assert remote.json("run", "--set", "run.ray=null", "--replay", result["run_id"])["usage"]["calls"] == 0


def test_without_the_extra(omk):
    omk.write(suite({"agent": {"command": ["cat"]}}), ROWS[:1])
    hide = "import sys; sys.modules['ray'] = None; from omk_runtime.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", hide, "run"], cwd=omk.folder, capture_output=True, text=True)
    assert done.returncode == 2 and "`ray` extra" in done.stderr
