"""Each template of `omk init` runs with no key by the command that it prints, also from a wheel."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from omk_runtime.cli.init import STARTERS, TEMPLATES
from tests.conftest import ROOT


def test_each_job_has_a_template_and_a_page_that_starts_with_it():
    jobs = TEMPLATES.keys() - {"plain"}
    assert {path.name for path in STARTERS.iterdir()} == TEMPLATES.keys()
    assert {path.stem for path in (ROOT / "docs/how-to").iterdir()} == jobs
    for job in jobs:
        assert f"omk init --template {job} " in (ROOT / f"docs/how-to/{job}.md").read_text("utf-8")


def test_a_template_overwrites_nothing(omk):
    (workflow := omk.folder / ".github/workflows/omk.yml").parent.mkdir(parents=True)
    workflow.write_text("mine")
    assert ".github/workflows/omk.yml: already exists" in omk("init", "--template", "ci", exits=2).stderr
    assert workflow.read_text() == "mine" and not (omk.folder / "omk.yaml").exists()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, unpacked and compiled as pip would leave it."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_runs_from_the_wheel_with_no_key(template, installed, tmp_path):
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(installed),  # which comes before the checkout
    }

    def sh(command):
        return subprocess.check_output(command, shell=True, cwd=tmp_path, env=env, text=True)

    assert sh("python -c 'import omk_runtime; print(omk_runtime.__file__)'").startswith(str(installed))
    command = re.search(r"with no key:  (.*)", sh(f"omk init --template {template} mine"))[1]
    assert files(tmp_path / "mine") == {path for path in files(STARTERS / template) if path.suffix != ".pyc"}
    assert re.search("(?m)^NOISE  " if template == "ci" else "(?m)^PROGRESS  ", sh(command))
