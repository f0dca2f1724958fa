"""Makes the runs and the recording of fixtures/format-2 anew. See the README there."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.conftest import ROOT, Omk, Provider
from tests.forks import python

STORED = ROOT / "fixtures/format-2"


@contextmanager
def scripted(*options):
    """A provider on loopback, which the suites reach as their proxy."""
    process = python("tests.fake_provider", *options, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    server = Provider(process.stdout.readline().strip(), process)
    os.environ["SCRIPTED_PROXY"] = server.url.removesuffix("/v1")
    try:
        yield server
    finally:
        server.stop()


def cancelled(omk, server):
    server.hold(after=15)
    with omk.start("run") as process:
        while server.stats()["requests"] < 17 and process.poll() is None:  # two are held
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate()


def ratings(omk, server):
    omk("run", exits=3)
    omk("gold", "latest", "scripted-ratings.csv", exits=0)


def reanalysis(omk, server):
    shutil.copy(ROOT / "fixtures/format-1/runs/epoch.omk", omk.folder)
    omk("run", "--replay", "epoch.omk", exits=3)


def reused(omk, server):
    samples = omk.folder / "samples.jsonl"
    rows = samples.read_text().splitlines(keepends=True)
    samples.write_text("".join(rows[:20]))
    omk("run")
    samples.write_text("".join(rows))
    omk("run", "--reuse", "latest")


def worst_case(omk, server):
    with scripted("--script", '[{"status": 500, "body": {"error": "scripted"}}]'):
        omk("run", "--set", "run.retries=0")


def plain(omk, server):
    omk("run")


def make_run(suite, folder):
    name, omk = suite.name, Omk(shutil.copytree(suite, folder / suite.name))
    steps = {each.__name__: each for each in (cancelled, ratings, reanalysis, reused, worst_case)}
    with scripted() as server:
        steps.get(name.replace("-", "_"), plain)(omk, server)
    run = max(omk.folder.glob(".omk/runs/*.omk")).rename(omk.folder / f".omk/runs/{name}.omk")
    with closing(sqlite3.connect(run)) as db:
        db.executescript("PRAGMA page_size = 1024; VACUUM")
    (STORED / f"runs/{name}.json").write_text(omk("show", f".omk/runs/{name}.omk", "--json", exits=0).stdout)
    shutil.copy(run, STORED / "runs")


def make_recording(folder):
    omk = Omk(shutil.copytree(STORED / "recording", folder / "recording"))
    (STORED / "recording/result.json").write_text(json.dumps(omk.json("run"), indent=2) + "\n")
    (STORED / "recording/recording.jsonl").write_text(omk("export", "--format", "recording", exits=0).stdout)


def main():
    shutil.rmtree(STORED / "runs", ignore_errors=True)
    (STORED / "runs").mkdir()
    with tempfile.TemporaryDirectory() as folder:
        for suite in sorted((STORED / "suites").iterdir()):
            make_run(suite, Path(folder))
        with scripted():
            make_recording(Path(folder))


if __name__ == "__main__":
    main()
