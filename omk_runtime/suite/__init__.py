"""omk.yaml and its dataset, compiled into a sealed plan."""

from omk_runtime.suite.compiler import Suite, load
from omk_runtime.suite.config import Config, json_schema
from omk_runtime.suite.readers.gold import Gold, Rating, read_gold
from omk_runtime.suite.readers.rows import Row, read_rows
from omk_runtime.suite.spool import samples_digest

__all__ = [
    "Config",
    "Gold",
    "Rating",
    "Row",
    "Suite",
    "json_schema",
    "load",
    "read_gold",
    "read_rows",
    "samples_digest",
]
