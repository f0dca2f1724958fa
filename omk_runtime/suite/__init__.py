"""omk.yaml and its dataset, compiled into a sealed plan."""

from omk_runtime.suite.compiler import Suite, load
from omk_runtime.suite.config import json_schema
from omk_runtime.suite.spool import samples_digest

__all__ = ["Suite", "json_schema", "load", "samples_digest"]
