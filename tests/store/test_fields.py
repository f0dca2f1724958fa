"""Format 2 is its named fields, so the records that omk works with are free to gain others."""

import ast
import os
import re
import shutil
import subprocess
import sys

import pytest

import omk_runtime
from omk_runtime.store.format2 import FIELDS
from tests.conftest import ROOT
from tests.store.stored_fields import stored_records
from tests.store.tampering import edit

GROWING = {
    "Plan": "omk_runtime/plan/__init__.py",
    "Policy": "omk_policy/release/policy.py",
    "Sample": "omk_runtime/plan/samples.py",
    "Graded": "omk_runtime/metrics/readings.py",
    "Change": "omk_policy/release/results.py",
}
NEW_FIELD = """
    added: int = 0

    def __post_init__(self):
        __import__("msgspec").structs.force_setattr(self, "added", 7)
"""
LATER_OMK = """
import pathlib, shutil, sys, omk_runtime
from tests.store.tampering import edit

assert omk_runtime.__file__.startswith(sys.argv[1])
for run in pathlib.Path("runs").iterdir():
    omk_runtime.verify(run)
new = omk_runtime.run("omk.yaml", replay="runs/2-fixed.omk")
omk_runtime.verify(new)
for table in ("meta", "samples", "graded"):
    edit(changed := shutil.copy(new.path, f"{table}.omk"), table, '"added":7', '"added":8', forge=True)
    try:
        omk_runtime.verify(changed)
    except omk_runtime.Mismatch as mismatch:
        print(mismatch)
"""


def test_the_records_have_exactly_the_fields_that_are_written_down():
    """If this fails, read the top of omk_runtime/store/format2.py."""
    records = stored_records()
    assert len({each.cls.__name__ for each in records}) == len(records)
    found = {each.cls.__name__: {field.encode_name for field in each.fields} for each in records}
    assert found == {name: set(fields.replace("+", "").split()) for name, fields in FIELDS.items()}
    for record in records:
        listed = FIELDS[record.cls.__name__].split()
        assert not [each for each in record.fields if each.required and f"+{each.encode_name}" in listed]


@pytest.mark.slow
@pytest.mark.parametrize("omit_defaults", [True, False])
def test_stored_runs_verify_after_records_gain_a_field(tmp_path, omit_defaults):
    later, work = tmp_path / "later", tmp_path / "work"
    for package in ("omk_runtime", "omk_policy", "omk_stats"):
        shutil.copytree(ROOT / package, later / package)
    for name, path in GROWING.items():
        tree = ast.parse((later / path).read_text())
        (record,) = (each for each in tree.body if isinstance(each, ast.ClassDef) and each.name == name)
        record.body += ast.parse("class _:" + NEW_FIELD).body[0].body
        record.keywords.append(ast.keyword("omit_defaults", ast.Constant(omit_defaults)))
        (later / path).write_text(ast.unparse(tree))
    shutil.copytree(ROOT / "fixtures/format-2/suites/fixed", work)
    (work / "runs").mkdir()
    for run in ROOT.glob("fixtures/format-*/runs/*.omk"):
        shutil.copy(run, work / f"runs/{run.parent.parent.name[-1]}-{run.name}")

    env = os.environ | {"PYTHONPATH": f"{later}{os.pathsep}{ROOT}"}
    command = [sys.executable, "-c", LATER_OMK, later]
    done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    plan, samples, graded = done.stdout.splitlines()  # a file that holds the new field is held to it
    assert "sealed digest" in plan and "not those that the plan sealed" in samples
    assert "graded.added is stored as 8 but recomputes to 7" in graded


@pytest.mark.parametrize(
    ("table", "field", "says"),
    [
        ("meta", ',"lenient_readings":true', "sealed digest"),
        ("meta", ',"prohibits":true', "sealed digest"),
        ("samples", ',"name":"short"', "not those that the plan sealed"),
        ("graded", ',"trial":0', "unreadable"),
        ("graded", ',"value":true', "result.value is stored as '(absent)'"),
        ("graded", ',"cost_basis":"reported"', "use.cost_basis is stored as '(absent)'"),
        ("outputs", '"num_turns":1', "num_turns is stored as '(absent)'"),
        ("meta", ',"failures":0', "failures is stored as '(absent)'"),
        ("meta", ',"deciding":"new"', "decision.deciding is stored as '(absent)'"),
    ],
)
def test_a_field_that_is_removed_from_a_file_is_found(tmp_path, table, field, says):
    run = shutil.copy(ROOT / "fixtures/format-2/runs/guardrails.omk", tmp_path)
    edit(run, table, field, "", forge=True)
    with pytest.raises(omk_runtime.Mismatch, match=re.escape(says)):
        omk_runtime.verify(run)
