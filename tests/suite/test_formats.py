"""Packed files, Parquet, DataFrames, rows under any key, tables with no header, and paths as columns."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from omk_runtime.errors import InputError
from omk_runtime.suite import load, read_rows
from omk_runtime.suite.readers.files import MAX_ROW
from tests.images import png

ROWS = [
    {"id": "a", "input": "One, or two?", "expected": "007"},
    {"id": "b", "input": "Zwölf?", "expected": "12"},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = 'id,input,expected\na,"One, or two?",007\nb,Zwölf?,12\n'


def read(name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [row.fields for row in read_rows(Path(name), **options)]


def refused(name, content=None, **options):
    with pytest.raises(InputError) as caught:
        read(name, content, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl.gz", LINES),
        ("a.json.gz", LINES),
        ("a.CSV.GZ", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.json.gz", json.dumps({"data": ROWS})),
        ("a.yaml.gz", json.dumps(ROWS)),
    ],
)
def test_a_packed_file_gives_the_rows_inside(name, text):
    assert read(name, gzip.compress(text.encode())) == ROWS


def test_a_packed_file_that_is_cut_anywhere_is_refused():
    whole = gzip.compress(LINES.encode())
    for size in range(2, len(whole)):
        assert refused("a.jsonl.gz", whole[:size]).startswith("a.jsonl.gz: this gzip file is cut short")


def test_what_is_no_sound_gzip_file_is_refused():
    whole = gzip.compress(LINES.encode())
    assert "take `.gz` off" in refused("a.jsonl.gz", LINES)
    assert "not a sound gzip file" in refused("a.jsonl.gz", whole[:-8] + bytes(4) + whole[-4:])
    assert "rows.jsonl.gz" in refused("a.gz", whole)
    assert refused("a.csv.gz", gzip.compress(b"input\na\n\xe9\n")).startswith(
        "a.csv.gz:3: the file is not UTF-8"
    )


def test_unpacking_stops_at_the_limit():
    """The damage at the end would be the error, if omk unpacked that far."""
    bomb = gzip.compress(b"\n" * 10_000_000) * 30 + b"damage"
    assert "unpacks past the limit of 256,000,000 bytes" in refused("a.jsonl.gz", bomb)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
@pytest.mark.parametrize(
    ("document", "under"),
    [
        ({"keywords": ["x"], "examples": ROWS, "size": 2}, None),
        ({"data": {"test": ROWS}}, None),
        ({"authors": [{"name": "x"}], "samples": ROWS}, None),
        ({"train": [{"input": "x"}], "test": ROWS}, "test"),
        ({"samples": [{"input": "x"}], "data": {"test": ROWS}}, "data.test"),
    ],
)
def test_rows_may_be_under_any_key(name, document, under):
    assert read(name, json.dumps(document), under=under) == ROWS


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_among_several_lists_the_user_picks_one(name):
    document = json.dumps({"train": ROWS, "test": ROWS})
    assert f"train, test\n  fix: name one, as in `dataset: {{path: {name}, rows: train}}`" in refused(
        name, document
    )
    assert "did you mean `test`?" in refused(name, document, under="tests")
    assert "under no key" in refused(name, json.dumps(ROWS), under="test")


def test_json_lines_keep_the_lists_in_their_first_row():
    rows = [{"input": "a", "tags": [{"n": "1"}, {"n": "2"}]}, {"input": "b"}]
    assert read("a.json", "\ufeff" + "\n".join(map(json.dumps, rows))) == rows


@pytest.mark.parametrize(
    "text", ['"One, two",007\nb,12\n', "One, two;007\r\nb;12\r\n;\r\n", "One, two\t007\nb\t12"]
)
def test_a_table_with_no_header_has_numbered_columns(text):
    rows = [{"column_1": "One, two", "column_2": "007"}, {"column_1": "b", "column_2": "12"}]
    assert read("a.csv", text, header=False) == rows


def test_a_workbook_may_have_no_header():
    book = openpyxl.Workbook()
    book.active.append(["One?", 1])
    book.save("a.xlsx")
    assert read("a.xlsx", header=False) == [{"column_1": "One?", "column_2": "1"}]


def test_with_no_header_a_doubtful_split_is_refused():
    assert "a.csv:2: this row has 3 cells" in refused("a.csv", "a,1\nb, c,2\n", header=False)
    assert "may be a title" in refused("a.csv", "May,\na,1\nb,2\n", header=False)
    assert "`sep=,`" in refused("a.csv", "a;1,5\nb;2,5\n", header=False)
    assert read("a.csv", "sep=;\na;1,5\n", header=False) == [{"column_1": "a", "column_2": "1,5"}]


@pytest.mark.parametrize("columns", ["", "columns: {input: 1}", "columns: {input: question}"])
def test_a_missing_header_is_named_as_the_cause(suite, refusal, columns):
    Path("a.csv").write_text("Which one turns a nut?,spanner\nWhich one spreads paint?,brush\n")
    assert "seems to have no header" in refusal(f"dataset: a.csv\n{columns}")
    loaded = suite("dataset: {path: a.csv, header: false}\ncolumns: {input: column_1, expected: column_2}")
    assert [one.expected for one in loaded.samples.values()] == ["spanner", "brush"]


def test_parquet_gives_the_samples_of_the_same_rows_in_json(suite):
    chat = [{"role": "user", "content": "Hi", "tool_calls": None}]
    rows = [
        {"id": n, "input": chat, "expected": "007", "tags": ["a"], "ok": True, "gap": None} for n in range(70)
    ]
    write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=50)
    assert suite("dataset: a.parquet").plan.digest() == suite(rows=rows).plan.digest()


def test_parquet_types_read_as_they_were_written():
    columns = {
        "small": pa.array([0.1], pa.float32()),
        "map": pa.array([[("k", "v")]], pa.map_(pa.string(), pa.string())),
        "raw": pa.array(["é".encode()]),
        "label": pa.array(["x"]).dictionary_encode(),
    }
    write_table(pa.table(columns), "a.parquet")
    assert read("a.parquet") == [{"small": "0.1", "map": {"k": "v"}, "raw": "é", "label": "x"}]


def test_parquet_that_omk_cannot_use_is_refused(monkeypatch):
    write_table(
        pa.Table.from_pylist([{"input": "What is this?", "image": {"bytes": b"\x89PNG"}}]), "a.parquet"
    )
    assert refused("a.parquet").startswith("a.parquet:1: image: this row holds bytes that are not text")
    assert "not a readable Parquet file" in refused("b.parquet", Path("a.parquet").read_bytes()[:-9])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "`parquet` extra" in refused("a.parquet")


def in_python(dataset):
    checks = [{"type": "max_length", "value": 9}]
    loaded = load({"dataset": dataset, "targets": {"a": {"model": "ollama/m"}}, "assertions": checks})
    samples = dict(loaded.samples)
    loaded.close()
    return samples


def test_a_dataframe_gives_the_samples_of_its_rows():
    rows = [
        {
            "id": "a",
            "input": "One?",
            "expected": 42,
            "day": "2031-02-03",
            "tags": ["x"],
            "note": "n",
            "p": 0.5,
        },
        {"id": "b", "input": "Two?", "p": 1.5},
    ]
    frame = pd.DataFrame(rows).astype({"day": "datetime64[ns]", "note": "string"}).set_index("id")
    assert frame["expected"].iloc[0] == 42.0 and frame["expected"].dtype == float
    assert in_python(frame) == in_python(rows)
    with pytest.raises(InputError, match="two columns are named `input`"):
        in_python(pd.DataFrame([["a", "b"]], columns=["input", "input"]))


LOG = {"Request": {"userText": "One?"}, "response": {"choices": [{"text": "1"}]}, "gold": {"answer": 1.10}}


@pytest.mark.parametrize("row", [LOG, {name: json.dumps(cell) for name, cell in LOG.items()}])
def test_a_column_may_be_a_path(suite, row):
    text = "columns: {input: request.userText, expected: gold.answer}\n"
    sample = suite(text + "targets: {a: {column: 'response.choices[0].text'}}", [row]).samples["1"]
    assert (sample.task.input, sample.expected, sample.recorded) == ("One?", "1.1", {"a": "1"})


def test_a_name_with_a_dot_is_a_column_before_it_is_a_path(suite, refusal):
    rows = [{"a.b": "flat", "a": {"b": "nested"}}]
    assert suite("columns: {input: a.b}", rows).samples["1"].task.input == "flat"
    assert "check the path within `a`" in refusal("columns: {input: a.c}", rows)


def test_no_target_sees_an_answer_inside_another_column(suite, refusal):
    rows, columns = [{"item": {"q": "One?", "answer": "1"}}], "columns: {expected: item.answer"
    assert "grade" in refusal(columns + ", input: item}", rows)
    assert "no `answer`" in refusal(columns + "}\nprompt: '{{ item.answer }}'", rows)
    task = suite(columns + "}\nprompt: '{{ item }}'", rows).samples["1"].task
    assert task.messages[0].content == '{"q": "One?"}'


@pytest.mark.parametrize("key", ["system_file", "prompt_file", "skill"])
def test_a_huge_prompt_is_refused(refusal, key):
    with Path("huge.md").open("wb") as file:
        file.truncate(400_000_000)
    assert "limit of 32,000,000 characters" in refusal(f"targets: {{a: {{model: ollama/m, {key}: huge.md}}}}")


def test_a_huge_skill_in_git_is_refused(refusal):
    Path("huge.md").write_bytes(b"a" * (MAX_ROW + 1))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init"], ["add", "huge.md"], [*author, "commit", "-m", "Add a skill"]:
        subprocess.run(["git", *command], check=True, capture_output=True)
    assert "limit of 32,000,000" in refusal("targets: {a: {model: ollama/m, skill: 'git:HEAD:huge.md'}}")


def test_an_image_inside_parquet_can_be_attached(suite, refusal):
    row = {"input": "What is this?", "image": {"bytes": png(3, 2), "path": "0.png"}}
    write_table(pa.Table.from_pylist([row]), "a.parquet")
    assert "attachments: image" in refusal("dataset: a.parquet")
    (image,) = suite("dataset: a.parquet\ncolumns: {attachments: image}").samples["1"].task.attachments
    assert (image.media_type, image.width) == ("image/png", 3)
