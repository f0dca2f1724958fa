import json
import random
import signal
import subprocess

import pytest
from click.testing import CliRunner

from omk_runtime.cli import omk as command
from tests.suites import quiz


class Lab:
    """A git repository with a suite and a registry. Commands run in this process, which is quicker."""

    def __init__(self, omk, provider):
        self.folder, self.process, self.write, self._provider = omk.folder, omk, omk.write, provider
        self.git("init", "-b", "main")
        self("registry", "init")

    def __call__(self, *args, exits=0):
        result = CliRunner().invoke(command, [*map(str, args)])
        assert result.exit_code == exits and "Traceback" not in result.output, result.output
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def refused(self, *args):
        return self(*args, exits=2).stderr

    def git(self, *args):
        subprocess.run(["git", *args], cwd=self.folder, check=True, capture_output=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Work")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    @staticmethod
    def rows(n, seed=0):
        """Questions that share no words."""
        draw = random.Random(seed)
        texts = (" ".join("".join(draw.choices("abcdefghijklm", k=6)) for _ in range(12)) for _ in range(n))
        return [{"id": f"q{at:02}", "input": text} for at, text in enumerate(texts)]

    def quiz(self, *options, rows=None, **suite):
        self.server = self._provider(*options)
        self.write(quiz(self.server, old=0.2, new=0.9, **suite), rows or self.rows(30))

    def calls(self):
        return self.server.stats()["requests"]

    def freeze(self, name="e", *choices, exits=0):
        flags = [part for choice in choices for part in ("--set", choice)]
        return self("epoch", "freeze", name, "--hypothesis", "New is better.", *flags, exits=exits)

    def seal(self, name="e", *choices):
        self.freeze(name, *choices)
        self.commit()
        self("epoch", "seal", name)

    def manifest(self, name="e"):
        return json.loads((self.folder / f"registry/epochs/{name}/manifest.json").read_text())


@pytest.fixture
def person(monkeypatch):
    """A git identity, with none of the machine's configuration."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.delenv("OMK_REGISTRY", raising=False)


@pytest.fixture
def lab(omk, provider, person, monkeypatch):
    monkeypatch.chdir(omk.folder)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield Lab(omk, provider)
    for number, handler in handlers.items():
        signal.signal(number, handler)
