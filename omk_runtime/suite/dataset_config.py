"""A dataset is rarely laid out as omk would have it. These keys of omk.yaml say how to read one."""

from typing import Annotated

from msgspec import Meta

from omk_stats.records import Record


class DatasetFile(Record, frozen=True):
    path: Annotated[
        str, Meta(description="A CSV, TSV, xlsx, JSON, JSONL, YAML or Parquet file; text may be .gz")
    ]
    sheet: Annotated[str | None, Meta(description="The sheet of a workbook")] = None
    encoding: Annotated[
        str | None, Meta(description="Of a text file that is not UTF-8: cp1252, utf-16, ...")
    ] = None
    rows: Annotated[str | None, Meta(description="The key of a JSON or YAML file that holds the rows")] = None
    header: Annotated[bool, Meta(description="If false, the columns are column_1, column_2, ...")] = True


class Columns(Record, frozen=True):
    """For each field of a sample, the column that holds it, or a path such as request.messages."""

    id: str | None = None
    input: str | None = None
    expected: str | None = None
    context: str | None = None
    assertions: str | None = None
    rubric: str | None = None
    cluster: str | None = None
    cwd: str | None = None
    mocks: str | None = None
    allowed_tools: str | None = None
    data: str | None = None
    turns: str | None = None
    attachments: str | None = None
