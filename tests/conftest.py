import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", deadline=None, derandomize=True, database=None)
settings.load_profile("seeded")


@dataclass
class Provider:
    url: str
    process: subprocess.Popen

    def stats(self):
        return httpx.get(self.url.removesuffix("/v1") + "/stats", trust_env=False).json()

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def provider():
    """Start a scripted provider on loopback: `provider("--latency", 0.1)`."""
    started = []

    def start(*options):
        command = [sys.executable, ROOT / "tests/fake_provider.py", *map(str, options)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        started.append(Provider(process.stdout.readline().strip(), process))
        return started[-1]

    yield start
    for each in started:
        each.stop()


class Omk:
    """The `omk` command, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, suite, rows):
        (self.folder / "omk.yaml").write_text(json.dumps({"dataset": "samples.jsonl", **suite}, indent=1))
        (self.folder / "samples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def start(self, *args, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "omk_runtime", *map(str, args)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def __call__(self, *args, exits=None, **options):
        with self.start(*args, **options) as process:
            out, err = process.communicate(timeout=300)
        assert "Traceback" not in err, err
        assert exits in (None, process.returncode), out + err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)


@pytest.fixture
def omk(tmp_path):
    return Omk(tmp_path)
