"""Assertions and judges: what turns one output into readings. Nothing here does I/O."""

from omk_runtime.evaluators.fingerprint import check_fingerprints, fingerprints
from omk_runtime.evaluators.grader import Grader
from omk_runtime.evaluators.scheme import Need, criteria, describe, leaves, needs, scheme_of
from omk_runtime.evaluators.seal import seal_assertion

__all__ = [
    "Grader",
    "Need",
    "check_fingerprints",
    "criteria",
    "describe",
    "fingerprints",
    "leaves",
    "needs",
    "scheme_of",
    "seal_assertion",
]
