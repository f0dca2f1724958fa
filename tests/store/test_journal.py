"""A run switches its journal mode as it begins and ends. A kill just then must not lock its answers away."""

import subprocess
import sys

from tests.suites import questions, quiz

# With so small a cache, the change reaches the file before it is committed.
KILLED_WHILE_WRITING = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA cache_size = 1")
db.execute("UPDATE answers SET body = zeroblob(100000)")
os._exit(0)
"""


def test_a_run_that_was_killed_with_its_journal_open_is_whole(omk, provider):
    omk.write(quiz(provider()), questions(20))
    result = omk.json("run")
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, result["path"]], cwd=omk.folder, check=True)
    assert (omk.folder / f"{result['path']}-journal").read_bytes()[0]
    assert omk.json("verify", exits=0)["result_digest"] == result["result_digest"]
    assert omk.json("resume")["result_digest"] == result["result_digest"]
