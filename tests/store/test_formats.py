"""A run of each released format opens whole. Its replies are scripted. Never regenerate these files."""

import shutil

import pytest

from omk_runtime.store.runfile import FORMAT
from tests.conftest import ROOT

DIGESTS = {1: "sha256:9e8517d2ecbfb3e8a55263b3945c8801a5a7ff9ba504a17493d0670776814b5c"}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_verifies_and_exports(omk, version):
    run = shutil.copy(ROOT / f"fixtures/runs/format-{version}.omk", omk.folder)
    assert omk.json("verify", run, exits=0)["result_digest"] == DIGESTS[version]
    assert omk.json("show", run, exits=0)["result_digest"] == DIGESTS[version]
    for kind in ("html", "jsonl", "recording"):
        assert "q7" in omk("export", run, "--format", kind, "-o", "-", exits=0).stdout
