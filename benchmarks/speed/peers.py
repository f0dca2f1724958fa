"""promptfoo and Inspect: installed on demand, and run only where there is nothing but loopback."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from .measure import ROOT, URL, Job

PROMPTFOO, NODE = "0.126.0", (22, 22)
INSPECT, OPENAI = "0.3.299", "3.76.1"
PROMPTFOO_HOME = ROOT / f".bench/promptfoo-{PROMPTFOO}"
INSPECT_HOME = ROOT / f".bench/inspect-{INSPECT}-{OPENAI}"


def refuse(reason: str) -> NoReturn:
    sys.exit(f"{reason} To leave the peers out: make bench ARGS=--no-peers")


def node_version() -> str:
    found = subprocess.check_output(["node", "--version"], text=True).strip() if shutil.which("node") else ""
    if not found or tuple(map(int, found[1:].split(".")[:2])) < NODE:
        refuse(f"promptfoo {PROMPTFOO} needs Node {NODE[0]}.{NODE[1]} or newer; PATH has {found or 'none'}.")
    return found


def install(home: Path, *commands: list[str]) -> None:
    if (home / "installed").exists():
        return
    print(f"Installing {home.relative_to(ROOT)}", file=sys.stderr)
    home.mkdir(parents=True, exist_ok=True)
    for command in commands:
        if not shutil.which(command[0]) or subprocess.call(command, stdout=sys.stderr):
            refuse(f"`{' '.join(command)}` failed.")
    (home / "installed").touch()


def isolate() -> NoReturn:
    """Installs the peers, then starts this command again in a new network namespace."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    unshare += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.call([*unshare, "true"]):
        refuse("The peers call home, so they run only in a network namespace. `unshare` and `ip` made none.")
    node_version()
    npm = ["npm", "install", f"--prefix={PROMPTFOO_HOME}", "--ignore-scripts", "--no-package-lock"]
    install(PROMPTFOO_HOME, [*npm, "--no-audit", "--no-fund", "--loglevel=error", f"promptfoo@{PROMPTFOO}"])
    install(
        INSPECT_HOME,
        [sys.executable, "-m", "venv", str(INSPECT_HOME)],
        [str(INSPECT_HOME / "bin/pip"), "install", "--quiet", f"inspect-ai=={INSPECT}", f"openai=={OPENAI}"],
    )
    os.execvp("unshare", [*unshare, *sys.orig_argv, "--isolated"])


def require_isolation() -> None:
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    if {link["ifname"] for link in links if link} != {"lo"}:
        refuse("The peers call home, and this network has more than loopback.")


def promptfoo(job: Job) -> Job:
    """As its docs advise for a large run: results go to its database, with no table. No cache is written."""
    server = {"apiBaseUrl": URL, "apiKey": "none"}
    config = {
        "prompts": [
            json.dumps([{"role": "system", "content": system}, {"role": "user", "content": "{{ input }}"}])
            for system in ("accuracy=0.4", "accuracy=0.8")
        ],
        "providers": [{"id": "openai:chat:quiz", "config": server}],
        "defaultTest": {
            "options": {"provider": {"id": "openai:chat:judge", "config": server}},
            "assert": [
                {"type": "contains", "value": "RIGHT"},
                {"type": "llm-rubric", "value": "The answer is right."},
            ],
        },
        "tests": "file://tests.jsonl",
    }
    (job.folder / "promptfooconfig.json").write_text(json.dumps(config))
    with (job.folder / "samples.jsonl").open() as samples, (job.folder / "tests.jsonl").open("w") as tests:
        tests.writelines(json.dumps({"vars": json.loads(line)}) + "\n" for line in samples)
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG")
    env = {f"PROMPTFOO_DISABLE_{name}": "1" for name in off}
    env["PROMPTFOO_CONFIG_DIR"] = str(job.folder.with_name("promptfoo"))  # the warm-up makes its database
    env["PROMPTFOO_FAILED_TEST_EXIT_CODE"] = "0"
    command = [str(PROMPTFOO_HOME / "node_modules/.bin/promptfoo"), "eval", f"--max-concurrency={job.slots}"]
    command += ["--no-cache", "--no-table", "--no-progress-bar"]
    return replace(job, name=job.name.replace("omk", "promptfoo"), command=command, env=env)


def inspect(job: Job) -> Job:
    """With nothing shown or served live, and its log written in batches. It has no telemetry to turn off."""
    shutil.copy(Path(__file__).with_name("inspect_job.py"), job.folder)
    command = [str(INSPECT_HOME / "bin/inspect"), "eval", "inspect_job.py", "--model=openai-api/p/quiz"]
    command += [f"--max-connections={job.slots}", f"--max-samples={job.slots}", "--max-tasks=1"]
    command += ["--display=none", "--no-score-display", "--ctl-server=false"]
    command += ["--no-log-realtime", "--no-log-model-api", "--log-buffer=500"]
    env = {"P_BASE_URL": URL, "P_API_KEY": "none"}
    return replace(job, name=job.name.replace("omk", "Inspect"), command=command, env=env)


def versions() -> list[str]:
    return [f"promptfoo {PROMPTFOO} on Node {node_version()}", f"Inspect {INSPECT} with openai {OPENAI}"]
