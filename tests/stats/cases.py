"""The reference implementation's figures, as test cases."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "fixtures/reference"


def reference(name):
    """Run the test on each case of `fixtures/reference/<name>.jsonl`."""
    lines = (FOLDER / f"{name}.jsonl").read_text().splitlines()
    return pytest.mark.parametrize("case", [json.loads(line) for line in lines])
