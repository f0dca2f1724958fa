"""Runs a command beside a fresh scripted provider, and takes its cost from the kernel."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]

# One port for every provider, since a stored answer matches only the server that gave it.
with socket.create_server(("127.0.0.1", 0)) as probe:
    PORT = probe.getsockname()[1]
URL = f"http://127.0.0.1:{PORT}/v1"


class Cost(NamedTuple):
    cpu_s: float  # user and system, with every child that the command waited for
    wall_s: float
    peak_mb: float  # the resident set of the largest of those processes
    busy_s: float  # from the provider's first request to its last reply


@dataclass
class Job:
    name: str
    folder: Path
    command: list[str]
    calls: dict[str, int] = field(default_factory=dict)  # by model
    slots: int = 64
    latency: float = 0
    chunks: int = 1  # in a streamed reply
    env: dict[str, str] = field(default_factory=dict)

    @property
    def provider(self) -> list[str]:
        script = ROOT / "tests/fake_provider.py"
        options = [
            f"--port={PORT}",
            f"--latency={self.latency}",
            f"--chunks={self.chunks}",
            "--lifetime=7200",
        ]
        return [sys.executable, str(script), *options]

    def recipe(self) -> str:
        command = shlex.join([*(f"{name}={value}" for name, value in self.env.items()), *self.command])
        return f"{shlex.join(self.provider)} &\ncd {shlex.quote(str(self.folder))} && {command}"


def measure(job: Job) -> Cost:
    """Exits unless the job succeeds, and the provider's ledger shows just the planned calls."""
    # No key, proxy or Python setting of the caller's reaches what is measured.
    env = {"PATH": os.environ["PATH"], "HOME": str(job.folder), "LANG": "C.UTF-8"} | job.env
    log = job.folder / "output.log"
    with subprocess.Popen(job.provider, stdout=subprocess.PIPE) as provider, log.open("wb") as output:
        try:
            if not (provider.stdout and provider.stdout.readline()):
                sys.exit("The scripted provider did not start.")
            start = time.perf_counter()
            with subprocess.Popen(
                job.command, cwd=job.folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            ) as process:
                _, status, usage = os.wait4(process.pid, 0)
                wall_s = time.perf_counter() - start
                process.returncode = os.waitstatus_to_exitcode(status)
            connection = HTTPConnection("127.0.0.1", PORT)
            connection.request("GET", "/stats")
            ledger = json.load(connection.getresponse())
        finally:
            provider.terminate()
    if process.returncode:
        sys.exit(f"{job.name} exited with {process.returncode}:\n{log.read_text(errors='replace')[-3000:]}")
    if ledger["by_model"] != job.calls or ledger["requests"] != sum(job.calls.values()):
        sys.exit(f"{job.name} should have made the calls {job.calls}, but the provider saw {ledger}")
    if ledger["peak_in_flight"] > job.slots:
        sys.exit(f"{job.name} had {ledger['peak_in_flight']} calls in flight, with {job.slots} slots")
    # A child's peak starts from its parent's, so this process must stay small: it imports no part of omk.
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(usage.ru_utime + usage.ru_stime, wall_s, peak_mb, ledger["busy_s"])


def medians(jobs: list[Job], repeats: int) -> list[Cost]:
    """Takes the jobs in turn, so that a change in the machine's load falls on all of them."""
    costs: list[list[Cost]] = [[] for _ in jobs]
    for _ in range(repeats):
        for job, seen in zip(jobs, costs, strict=True):
            seen.append(cost := measure(job))
            figures = f"{cost.cpu_s:.2f} s of CPU, {cost.wall_s:.2f} s, {cost.peak_mb:.0f} MB"
            print(f"{job.name}: {figures}", file=sys.stderr)
    return [Cost(*map(median, zip(*seen, strict=True))) for seen in costs]
