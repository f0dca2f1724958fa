import json

import pytest
from click.testing import CliRunner

from omk_runtime.cli.leaks import command
from omk_runtime.errors import InputError

QUESTION = "How many eggs are left if Ann has 12 and eats 3?"
COPY = "how many eggs are left if Bob has 40 and eats 7"
OTHER = "Name the longest river in Peru."


@pytest.fixture
def leaks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(a, b, *options):
        names = []
        for name, rows in (("a", a), ("b", b)):
            if isinstance(rows, list):
                (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            names.append(rows if isinstance(rows, str) else f"{name}.jsonl")
        return CliRunner().invoke(command, [*names, *options], catch_exceptions=False)

    return run


def test_prints_a_pair_from_files_of_two_formats(leaks, tmp_path):
    (tmp_path / "b.csv").write_text(f"Sample ID,The Question\nx,{OTHER}\ny,{COPY}\n")
    result = leaks([{"id": "q1", "the_question": QUESTION}], "b.csv", "--field", "The Question")
    assert (result.exit_code, result.stdout) == (1, f"q1\ty\t0.92\t{QUESTION}\t{COPY}\n")
    assert result.stderr == "1 pair: 1 of 1 rows of a.jsonl and 1 of 2 rows of b.csv have a copy.\n"


def test_clean_files_exit_0(leaks):
    result = leaks([{"input": QUESTION}], [{"input": OTHER}])
    assert (result.exit_code, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ({"item_id": 1, "id": "a"}, {"item_id": 2, "id": "b"}, "b"),
        ({"topic_id": 7, "item_id": 1}, {"topic_id": 7, "item_id": 0}, "0"),
        ({"id": "a"}, {}, "2"),
        ({"paid": "a"}, {"paid": "b"}, "2"),
    ],
)
def test_id_is_a_column_or_the_position(leaks, first, second, name):
    result = leaks([{"input": OTHER, **first}, {"input": QUESTION, **second}], [{"input": COPY}])
    assert result.stdout.split("\t")[:2] == [name, "1"]


def test_a_pair_is_one_line_whatever_it_holds(leaks):
    rows = [{"id": "a\nb\tc", "input": "one\r\ntwo\x1b[2J\u2028three\x85\u202e " + "word " * 500}]
    (line,) = leaks(rows, rows).stdout.splitlines()
    cells = line.split("\t")
    assert len(cells) == 5 and len(line) < 250 and all(map(str.isprintable, cells))
    assert cells[0] == r"a\nb\tc" and cells[3].startswith(r"one\r\ntwo\x1b[2J\u2028three")


def test_one_file_twice_gives_the_copies_within_it(leaks):
    result = leaks([{"input": text} for text in (QUESTION, OTHER, COPY)], "./a.jsonl")
    assert [line.split("\t")[:2] for line in result.stdout.splitlines()] == [["1", "3"]]


def test_rows_without_the_field_are_counted_and_match_nothing(leaks):
    result = leaks([{"id": 1}, {"input": QUESTION}], [{"id": 1}, {"input": OTHER}])
    assert result.exit_code == 0 and "a.jsonl: no `input` to compare in 1 of its rows" in result.stderr


def test_messages_are_compared_by_what_they_say(leaks):
    def chat(text):
        return {"input": [{"role": "user", "content": text}]}

    assert leaks([chat("Why?")], [chat("Hello")]).exit_code == 0
    assert leaks([chat(QUESTION.replace(" ", "\n"))], [{"input": COPY}]).exit_code == 1


@pytest.mark.parametrize(
    ("b", "message"),
    [
        ([{"id": 1, "question": COPY}], "(?s)b.jsonl: there is no column `input`.*columns are: id, question"),
        ([{"id": 1, "input": " "}], "the column `input` is empty"),
        ("gone.jsonl", "cannot read gone.jsonl"),
    ],
)
def test_bad_input_is_no_clean_result(leaks, b, message):
    with pytest.raises(InputError, match=message):
        leaks([{"input": QUESTION}], b)
