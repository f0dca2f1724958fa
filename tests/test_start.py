"""Most tests fork a process that has imported omk, which hides what only a new interpreter shows."""

import pytest

from omk_runtime.cli import COMMANDS
from tests.suites import questions, quiz


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_loads_in_a_new_interpreter(omk, name):
    assert f"Usage: omk {name}" in omk(name, "--help", fresh=True, exits=0).stdout


def test_new_interpreters_with_other_hash_seeds_agree_with_a_fork(omk, provider):
    def seeded(seed):
        return {"fresh": True, "env": {"PYTHONHASHSEED": str(seed)}}

    omk.write(quiz(provider(), judges=2), questions(30))
    digest = omk.json("run", exits=0)["result_digest"]
    omk("run", "--set", "budget.calls=30", exits=3, **seeded(1))
    assert omk.json("resume", "--set", "budget=null", exits=0, **seeded(2))["result_digest"] == digest
    omk("verify", exits=0, **seeded(3))
    assert omk("show", exits=0, **seeded(4)).stdout == omk("show").stdout
