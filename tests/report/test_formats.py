import csv
import json
import re
import sqlite3
import stat
from contextlib import closing
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

from omk_runtime.cli.export import export as write
from omk_runtime.report.markdown import LIMIT, prose
from tests.report.conftest import HOSTILE, METRIC, NEW, OLD, latest
from tests.suites import questions, quiz

FORMATS = ("html", "markdown", "junit", "csv", "jsonl", "recording")
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]")
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def export(omk, kind):
    write(latest(omk), kind, str(omk.folder / "out"))
    return (omk.folder / "out").read_bytes().decode("utf-8-sig")


def sheet(omk):
    return list(csv.DictReader(export(omk, "csv").splitlines(keepends=True)))


def junit(omk):
    (suite,) = JUnitXml.fromstring(export(omk, "junit").encode())
    return suite


def assert_inert(text):
    for token in GITHUB.parse(text):
        for child in token.children or ():
            assert child.type in ("text", "code_inline", "strong_open", "strong_close")
            assert child.type != "text" or not re.search(r"[@#<$`]|://|www\.|:\w+:", child.content)


def test_every_format_gives_the_same_figures(omk, provider):
    omk.write(quiz(provider(), judges=2, trials=2), questions(30))
    result = omk.json("run")
    (compared,) = result["comparisons"]
    texts = [omk("show").stdout, *(export(omk, kind) for kind in ("html", "markdown", "junit"))]
    for text in texts:
        assert f"{compared['low']:+.2f} to {compared['high']:+.2f}" in text
        assert all(f"{arm['mean']:.2f}" in text for arm in result["targets"].values())
    for rows in sheet(omk), [json.loads(line) for line in export(omk, "jsonl").splitlines()]:
        assert len(rows) == 120
        for name, arm in result["targets"].items():
            scores = [float(row["score"]) for row in rows if row["target"] == name]
            assert fmean(scores) == pytest.approx(arm["mean"], abs=1e-4)
            for metric in "contains", "rubric", "cost":
                own = [row for row in rows if row["target"] == name]
                values = [float(row.get(f"metrics.{metric}") or row["metrics"][metric]) for row in own]
                assert fmean(values) == pytest.approx(arm["metrics"][metric]["value"], abs=1e-4)
    assert (junit(omk).tests, junit(omk).failures) == (1, 0)


@pytest.mark.parametrize("kind", ["markdown", "junit", "csv", "jsonl"])
def test_no_control_character_gets_out(hostile, kind):
    assert not CONTROLS.search(export(hostile, kind))


def test_nor_into_a_terminal(hostile):
    sample = ("show", "--sample", "=<u>03</u> @it's")
    for command in ("show", "--full"), ("list",), sample, (*sample, "--json"):
        assert not CONTROLS.search(hostile(*command, exits=0).stdout)
    assert "| \\x1b[2J\\x00" in hostile(*sample).stdout


def test_markdown_makes_no_markup_link_or_mention_of_users_text(hostile):
    text = export(hostile, "markdown")
    assert_inert(text)
    rendered = GITHUB.render(text)
    assert "<code>&lt;/script&gt;&lt;b&gt;bold" in rendered and "**loud**</code></td>" in rendered
    assert set(re.findall(r"<(\w+)", rendered)) <= {
        *("h3", "p", "strong", "code", "ul", "li", "details", "summary"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }


@given(st.lists(st.sampled_from([*"`\\*_~[]()<>@#:$&!|-. \na1", "``", "www.", "http://a.b"])).map("".join))
def test_any_sentence_is_inert(text):
    assert_inert(f"See {prose(text)}")
    assert "<strong>" not in GITHUB.render(f"See {prose(text)}")


def test_the_name_of_a_dimension_stays_text(omk, provider):
    name = "=<b>@a</b>|`\x1b"
    omk.write(quiz(provider(), judges=1, rubric={name: "It is right.", "clear": "Clear."}), questions(12))
    omk("run", "--fail-on", "never", exits=0)
    assert_inert(export(omk, "markdown"))
    assert "metrics.=<b>@a</b>|`\\x1b" in sheet(omk)[0]
    for command in ("show", "--full"), ("show", "--sample", "q000"), ("plan",):
        said = omk(*command, exits=0).stdout
        assert "=<b>@a</b>" in said and not CONTROLS.search(said)


def test_markdown_fits_a_comment(omk):
    targets = {f"{'<語 ' * 100}{n}": {"column": "a"} for n in range(40)}
    rows = [row | {"a": "x"} for row in questions(2)]
    omk.write({"targets": targets, "assertions": [{"type": "contains", "value": "x"}]}, rows)
    omk("run", "--set", "decision.standard=reference")
    text = export(omk, "markdown")
    assert text.startswith("<!-- omk -->") and len(text.encode()) < LIMIT + 100 and "full report" in text


def test_csv_holds_no_formula_and_numbers_stay_numbers(hostile):
    rows = sheet(hostile)
    outputs = [row["output"] for row in rows[1:12:2]]
    assert outputs[:3] == [HOSTILE[0], "'=2+3", "'" + HOSTILE[2]]
    assert outputs[4:] == ["-5", "' +SUM(A1)\nsecond line"]
    assert [rows[1][key] for key in ("sample", "score", "cost_usd")] == ["'=<u>00</u> @it's", "0.0", ""]
    assert [row[f"metrics.{METRIC}"] for row in rows[:2]] == ["1.0", "0.0"]
    assert all(name[0].isalpha() for name in rows[0])
    assert rows[1]["target"].startswith("'=new") and rows[0]["columns.=topic"] == "__proto__"


def test_jsonl_keeps_every_text_exact(hostile):
    rows = [json.loads(line) for line in export(hostile, "jsonl").splitlines()]
    assert [row["target"] for row in rows[:2]] == [OLD, NEW]
    assert [row["output"] for row in rows[1:12:2]] == [text.replace("\ud800", "\ufffd") for text in HOSTILE]


def test_junit_fails_on_a_regression(hostile):
    suite = junit(hostile)
    (case,) = suite
    assert (suite.tests, suite.failures, suite.errors) == (1, 1, 0) and OLD in case.name
    assert isinstance(case.result[0], Failure) and HOSTILE[0] in case.result[0].text


def test_a_stopped_run_is_an_error_with_no_zeros_and_so_is_a_killed_one(omk, provider):
    omk.write(quiz(provider(), budget={"calls": 10}), questions(30))
    path = omk.json("run", exits=3)["path"]
    rows = sheet(omk)
    assert len(rows) == 60 and sum(row["score"] != "" for row in rows) == 10
    with closing(sqlite3.connect(omk.folder / path)) as db, db:
        db.execute("DELETE FROM meta WHERE name IN ('conclusion', 'tally')")
    assert sheet(omk) == rows
    assert isinstance(next(iter(junit(omk))).result[0], Error)
    assert all(export(omk, kind) for kind in FORMATS)


def test_cost_says_how_it_is_known_and_reuse_spends_nothing(omk, provider):
    url = provider().url
    suite = quiz(provider(), prices={"a/quiz": {"input": 100, "output": 100}})
    suite["providers"]["a"] = {"base_url": url, "protocol": "anthropic"}
    suite["targets"]["new"]["model"] = "a/quiz"
    omk.write(suite, questions(10))
    omk("run")
    first = omk("show", "--full").stdout
    assert re.search(r"cost +shown +\$0.001 +\$0.0025 +\+150%", first)
    assert re.search(r"old +\$0.01 \(reported\) +– +0\n", first)
    assert re.search(r"new +\$0.025 \(estimated\) +– +0\n", first)
    omk("run", "--reuse", "latest")
    second = omk("show", "--full").stdout
    assert re.search(r"new +\$0.00 +– +10\n", second)
    rows = [re.findall(r"^(?:cost|latency) +shown.*", each, re.MULTILINE) for each in (first, second)]
    assert rows[0] == rows[1] and len(rows[0]) == 2


@pytest.mark.parametrize("path", ["no/such/folder.csv", ".omk", "samples.jsonl/x", "x" * 300, "old.omk", ""])
def test_a_bad_path_is_bad_usage(hostile, path):
    assert "fix:" in hostile("export", "--format", "csv", "-o", path, exits=2).stderr


def test_a_failed_export_leaves_the_old_file(omk):
    omk("init")
    path = omk.json("run")["path"]
    good, before = export(omk, "csv"), set(omk.folder.iterdir())
    (omk.folder / "out").chmod(0o600)
    assert export(omk, "csv") == good and stat.S_IMODE((omk.folder / "out").stat().st_mode) == 0o600
    with closing(sqlite3.connect(omk.folder / path)) as db, db:
        db.execute("UPDATE outputs SET checksum = 0 WHERE seq = 20")
    assert "damaged" in omk("export", "--format", "csv", "-o", "out", exits=2).stderr
    assert (omk.folder / "out").read_bytes().decode("utf-8-sig") == good
    assert set(omk.folder.iterdir()) == before


def test_a_link_is_followed_but_never_to_the_run(hostile, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    hostile("export", "--format", "csv", "-o", tmp_path / "link", exits=0)
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_size
    (tmp_path / "run").symlink_to(latest(hostile))
    hostile("export", "--format", "csv", "-o", tmp_path / "run", exits=2)
