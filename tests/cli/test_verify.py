import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

import omk_runtime
from tests.store.tampering import edit
from tests.suites import questions, quiz


@pytest.fixture
def run(omk, provider):
    """A stored run with no suite and no provider left."""
    server = provider()
    omk.write(quiz(server, judges=2) | {"decision": {"standard": "reference"}}, questions(12))  # has tables
    shutil.move(omk.folder / omk.json("run")["path"], omk.folder / "shared.omk")
    server.stop()
    for name in ("omk.yaml", "samples.jsonl"):
        (omk.folder / name).unlink()
    return omk.folder / "shared.omk"


def test_a_run_verifies_anywhere_and_is_left_untouched(omk, run):
    before = run.read_bytes()
    assert omk.json("verify", run, exits=0)["result_digest"] == omk.json("show", run)["result_digest"]
    assert run.read_bytes() == before


@pytest.mark.parametrize(
    ("table", "old", "new", "forge", "says"),
    [
        ("answers", "WRONG", "RIGHT", False, "the reply of target"),
        ("answers", "WRONG", "RIGHT", True, "output.text is stored as 'WRONG"),
        ("answers", "matches the rubric", "matches the rubric!", True, "result.note"),
        ("answers", '"input_tokens":20', '"input_tokens":2', True, "use.tokens is stored as 25"),
        ("answers", '"charge":{"calls":1', '"charge":{"calls":2', True, "the usage"),
        ("outputs", "WRONG", "RIGHT", False, "the output of target"),
        ("graded", '"value":2', '"value":3', True, "result.value is stored as 3 but recomputes to 2"),
        ("graded", '"consensus":5.0', '"consensus":4.0', False, "rows.ensemble.0.consensus"),
        ("samples", "Question", "Puzzle", False, "sample"),
        ("samples", "Question", "Puzzle", True, "not those that the plan sealed"),
        ("meta", '"alpha":0.05', '"alpha":0.5', True, "sealed digest"),
        ("meta", '"alpha":0.05', '"alpha":0.5', False, "(plan)"),
        ("meta", '"losses":0', '"losses":1', True, "comparisons.0.losses"),
        ("meta", '"passed":false', '"passed":true', True, "decision.passed"),
    ],
)
def test_a_change_is_named(omk, run, table, old, new, forge, says):
    name = edit(run, table, old, new, forge)
    said = omk("verify", run, exits=1).stdout
    assert says in said
    assert table == "meta" or says in ("the usage", "not those that the plan sealed") or name in said


@pytest.mark.parametrize("table", ["answers", "outputs", "graded", "samples"])
def test_a_deleted_row_is_named(omk, run, table):
    with closing(sqlite3.connect(run)) as db, db:
        (name,) = db.execute(f"DELETE FROM {table} WHERE seq = 3 RETURNING name").fetchone()
    assert name in omk("verify", run, exits=1).stdout


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        ("DELETE FROM attempts", "`attempts`"),
        ("DELETE FROM meta WHERE name = 'tally'", "`meta`"),
        ("DELETE FROM meta WHERE name = 'conclusion'", "no conclusion"),
        ("UPDATE answers SET seq = -seq", "`answers`"),
        ("UPDATE graded SET body = replace(body, 'observed', CAST(x'ff' AS TEXT))", "unreadable"),
    ],
)
def test_a_change_that_breaks_no_checksum_is_found(omk, run, statement, says):
    with closing(sqlite3.connect(run)) as db, db:
        db.execute(statement)
    assert says in omk("verify", run, exits=1).stdout


@pytest.mark.slow
def test_no_flipped_bit_crashes_it_or_changes_a_verified_result(run):
    sound, result, chance = run.read_bytes(), omk_runtime.verify(run), random.Random(0)
    for _ in range(120):
        damaged = bytearray(sound)
        # Pages begin with their structure, which a uniform draw would seldom hit.
        at = chance.randrange(0, len(sound), 4096) + chance.randrange(chance.choice([32, 4096]))
        damaged[at] ^= 1 << chance.randrange(8)
        run.write_bytes(damaged)
        with suppress(omk_runtime.Mismatch, omk_runtime.InputError):
            assert omk_runtime.verify(run) == result
