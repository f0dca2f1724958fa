"""Assertions and judges: what turns one output into readings. Nothing here does I/O."""

from omk_runtime.scoring.fingerprint import OWN_CRITERION, check_fingerprints, fingerprints
from omk_runtime.scoring.grader import Grader
from omk_runtime.scoring.scheme import (
    ASSERTION_TYPES,
    Label,
    Need,
    criteria,
    default_name,
    describe,
    layer_of,
    leaves,
    needs,
    scheme_of,
)
from omk_runtime.scoring.seal import seal_assertion

__all__ = [
    "ASSERTION_TYPES",
    "OWN_CRITERION",
    "Grader",
    "Label",
    "Need",
    "check_fingerprints",
    "criteria",
    "default_name",
    "describe",
    "fingerprints",
    "layer_of",
    "leaves",
    "needs",
    "scheme_of",
    "seal_assertion",
]
