"""A scratch repository whose app is right on a share of the questions, at a stated cost."""

import subprocess

from tests.suites import questions

APP = """
import random, zlib
from settings import ACCURACY, AFRESH, COST

def answer(input):
    luck = random.random() if AFRESH else zlib.crc32(input.encode()) / 2**32
    return {"output": "RIGHT" if luck < ACCURACY else "WRONG", "costUSD": COST}
"""
SUITE = {
    "targets": {"main": {"python": "app.py:answer", "ref": "origin/main"}, "pr": {"python": "app.py:answer"}},
    "assertions": [{"name": "correct", "type": "contains", "value": "RIGHT"}],
    "decision": {"guardrails": {"cost": {"margin": "10%"}}},
    "run": {"concurrency": 2},
}


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def commit(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message=change")
    return git(folder, "rev-parse", "HEAD").strip()


def set_app(folder, accuracy=0.5, cost=0.001, afresh=False):
    (folder / "settings.py").write_text(f"ACCURACY, COST, AFRESH = {accuracy}, {cost}, {afresh}\n")


def start_app(omk, rows=100, **settings):
    """Commit the app, as `main` and as `origin/main`."""
    omk.write(SUITE, questions(rows))
    (omk.folder / "app.py").write_text(APP)
    (omk.folder / ".gitignore").write_text("__pycache__\n")
    set_app(omk.folder, **settings)
    git(omk.folder, "update-ref", "refs/remotes/origin/main", commit(omk.folder))
