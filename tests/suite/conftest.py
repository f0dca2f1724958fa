import json
from pathlib import Path

import pytest

from omk_runtime.errors import InputError
from omk_runtime.suite import load

ROWS = [{"id": "a", "input": "One?", "expected": "1"}, {"id": "b", "input": "Two?", "expected": "2"}]
DEFAULTS = {
    "dataset": "rows.jsonl",
    "targets": "{v1: {model: ollama/m}}",
    "assertions": "[{type: max_length, value: 9}]",
}


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def suite():
    """Load omk.yaml: the given text, followed by each top-level default that it does not set."""
    loaded = []

    def write(text="", rows=ROWS, overrides=()):
        Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        rest = [f"{key}: {value}" for key, value in DEFAULTS.items() if f"\n{key}:" not in f"\n{text}"]
        Path("omk.yaml").write_text("\n".join([text, *rest]), "utf-8")
        loaded.append(load(Path("omk.yaml"), overrides))
        return loaded[-1]

    yield write
    for one in loaded:
        one.close()


@pytest.fixture
def refusal(suite):
    def refused(*args, **options):
        with pytest.raises(InputError) as caught:
            suite(*args, **options)
        assert caught.value.place and caught.value.fix
        return str(caught.value)

    return refused
