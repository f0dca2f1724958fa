import csv
import datetime
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omk_runtime.errors import InputError
from omk_runtime.suite import read_rows
from omk_runtime.suite.readers.files import MAX_ROW

TEXTS = ["00420", "None", "NO", "0123", "1.10", "12:30", "2031-02-03", "1e3", "true", "Zürich"]
ROWS = [
    {"id": f"q{n}", "input": f'Say "{n}", please;\nnow', "expected": text} for n, text in enumerate(TEXTS)
]


def read(name, content, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [row.fields for row in read_rows(Path(name), **options)]


def refusal(name, content):
    with pytest.raises(InputError) as caught:
        read(name, content)
    return str(caught.value)


def table(separator=",", header=("id", "input", "expected")):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows([header, *(r.values() for r in ROWS)])
    return out.getvalue()


def workbook(*sheets, merge=None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(list(row))
    if merge:
        sheet.merge_cells(merge)
    book.save(out)
    return out.getvalue()


LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
YAML = "".join(
    f"- id: {r['id']}\n  input: {json.dumps(r['input'])}\n  expected: {r['expected']}\n" for r in ROWS
)
GRID = [list(ROWS[0]), *(row.values() for row in ROWS)]
SAVED = {
    "clean.csv": table(),
    "windows.CSV": "\ufeff" + table().replace("\n", "\r\n") + "\x1a",
    "semicolons.csv": table(";"),
    "stated.csv": "sep=|\n" + table("|"),
    "tabs.tsv": table("\t"),
    "headers.csv": table(header=(" ID", "Input ", "EXPECTED")),
    "title.csv": "Questions, May;;\nExported;2031-02-03;by Kim\n;;\n" + table(";") + ";;\n\n",
    "joined.csv": table().replace("q5", "id,input,expected\nq5"),
    "clean.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "list.jsonl": json.dumps(ROWS),
    "lines.json": LINES,
    "list.json": json.dumps(ROWS, indent=2),
    "envelope.json": json.dumps({"before": 1, "samples": ROWS, "after": []}),
    "list.yaml": YAML,
    "envelope.yml": "\ufeffsamples:\r\n" + YAML.replace("\n", "\r\n"),
    "documents.yaml": "".join(f"---\n{json.dumps(row)}\n" for row in ROWS),
    "clean.xlsx": workbook(GRID),
    "title.xlsx": workbook([["Read me"]], [["Questions"], [], *([None, *row] for row in GRID)]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(name):
    assert read(name, SAVED[name]) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_and_never_guessed(encoding):
    assert "encoding: cp1252" in refusal("a.csv", table().encode(encoding))
    assert read("a.csv", table().encode(encoding), encoding=encoding) == ROWS


def test_a_json_number_keeps_its_spelling_and_a_null_is_left_out():
    assert read("a.jsonl", '{"a": 1.10, "b": 42, "c": true, "d": null, "e": "\\ud800"}') == [
        {"a": "1.10", "b": "42", "c": "true", "e": "\ufffd"}
    ]


def test_cells_read_as_a_spreadsheet_shows_them():
    cells = [42, 0.1 + 0.2, 1e-7, True, datetime.date(2031, 2, 3), datetime.time(12, 30)]
    [row] = read("a.xlsx", workbook(["abcdef", cells]))
    assert list(row.values()) == ["42", "0.3", "0.0000001", "TRUE", "2031-02-03", "12:30"]


def test_a_merged_cell_belongs_to_each_of_its_rows():
    rows = read("a.xlsx", workbook([["input", "cluster"], ["a", "x"], ["b"]], merge="B2:B3"))
    assert [row["cluster"] for row in rows] == ["x", "x"]


def test_formatting_far_from_the_table_is_no_obstacle():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "input", "a"
    book.active["XFD1048576"].number_format = "@"
    book.save("a.xlsx")
    assert [row.fields for row in read_rows(Path("a.xlsx"))] == [{"input": "a"}]


def test_of_two_likely_sheets_the_user_picks_one():
    both = workbook([["input"], ["a"]], [["input"], ["b"]])
    assert "S0, S1" in refusal("a.xlsx", both)
    assert read("a.xlsx", both, sheet="S1") == [{"input": "b"}]


def test_a_header_is_found_without_known_names():
    rows = read("a.csv", "Ratings\n\nHuman Score;judge\n1,5;2\n3,5;4\n")
    assert rows == [{"human_score": "1,5", "judge": "2"}, {"human_score": "3,5", "judge": "4"}]


def test_one_column_keeps_its_commas():
    assert read("a.csv", "input\nHello, you\nBye\n") == [{"input": "Hello, you"}, {"input": "Bye"}]


@pytest.mark.parametrize(
    ("name", "lines"),
    [("title.csv", [5, 7]), ("list.json", [2, 7]), ("list.yaml", [1, 4]), ("title.xlsx", [4, 5])],
)
def test_a_row_knows_its_line(name, lines):
    read(name, SAVED[name])
    assert [row.place for row in read_rows(Path(name))][:2] == [f"{name}:{line}" for line in lines]


def test_json_larger_than_the_buffer():
    rows = [{"input": "é\n" * size, "n": str(size)} for size in (100_000, 3, 700_000, 1, 150_000)]
    assert read("a.json", json.dumps({"samples": rows}, indent=1)) == rows


def test_yaml_merges_and_aliases():
    text = "base: &b {input: x, n: 1}\nsamples:\n- {n: 2, <<: *b}\n- *b\n"
    assert read("a.yaml", text) == [{"input": "x", "n": "2"}, {"input": "x", "n": "1"}]


def zipped(size):
    out = io.BytesIO()
    with (
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("a.xml", "w") as part,
    ):
        for _ in range(size // 1_000_000):
            part.write(b" " * 1_000_000)
    return out.getvalue()


def far_cell():
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "input"
    book.save(out)
    return out.getvalue()


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 20))
BROKEN = {
    "ragged.csv": (lambda: "id,input\n1,a\n2,b,c\n", ":3: this row has 3 cells"),
    "quote.csv": (lambda: 'id,input\n1,"a\n2,b\n', ":2: a quoted cell"),
    "twice.csv": (lambda: "input,Input\na,b\n", ":1: columns 1 and 2"),
    "empty.csv": (lambda: "input\n", ":1: the file has no rows"),
    "latin.csv": (lambda: b"input\n" + b"a\n" * 9000 + b"\xe9\n", ":9002: the file is not UTF-8"),
    "long.csv": (lambda: "input\n" + "x" * (MAX_ROW + 1), ":2: this is longer"),
    "syntax.jsonl": (lambda: '{"a": 1}\n{"a": }\n', ":2: this is not JSON"),
    "cut.json": (lambda: '[{"a": 1},\n{"a": 2}', ":2: this is not JSON"),
    "twice.json": (lambda: '[{"a": 1,\n"a": 2}]', ":2: the key `a` appears twice, on lines 1 and 2"),
    "scalar.json": (lambda: '["a"]', ":1: this row has no named fields"),
    "other.json": (lambda: '{"data": []}', ":1: the file has no rows; its keys are data"),
    "deep.jsonl": (lambda: '{"a": ' + "[" * 100_000, ":1: this is nested deeper"),
    "long.jsonl": (lambda: '{"a": "' + "x" * (MAX_ROW + 1), ":1: this is longer"),
    "twice.yaml": (lambda: "- a: 1\n  a: 2\n", ":2: the key `a` appears twice, on lines 1 and 2"),
    "tab.yaml": (lambda: "- a: 1\n\tb: 2\n", ":2: this is not YAML"),
    "pasted.yaml": (lambda: "- a:\xa0b\n", ":1: a no-break space"),
    "tag.yaml": (lambda: "- a: !include b\n", ":1: omk knows no YAML tag"),
    "loop.yaml": (lambda: "- &a {b: *a}\n", ":1: no finished value"),
    "deep.yaml": (lambda: "- a: " + "[" * 100_000, ":1: this is nested deeper"),
    "aliases.yaml": (lambda: ALIASES, ":7: aliases expand past the limit"),
    "text.xlsx": (lambda: "input\na\n", ": this is not a readable workbook"),
    "formula.xlsx": (lambda: workbook([["input", "b"], ["a", "=2+3"]]), ":2: cell B2"),
    "error.xlsx": (lambda: workbook([["input", "b"], ["a", "#N/A"]]), ":2: cell B2"),
    "packed.xlsx": (lambda: zipped(257_000_000), ": unpacked, this is over the limit"),
    "sparse.xlsx": (far_cell, ": its sheets span over the limit"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_place(name):
    content, message = BROKEN[name]
    assert refusal(name, content()).startswith(name + message)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["a.csv", "a.json", "a.jsonl", "a.yaml"]),
    st.lists(st.sampled_from([*"{}[]\",:;-\n\t &*!|>%#?'\\\0a1", "input", "samples", "---", "<<", ": "])),
)
def test_any_text_gives_rows_or_a_placed_error(name, pieces):
    try:
        assert all(read(name, "".join(pieces)))
    except InputError as error:
        assert error.place.startswith(name)
