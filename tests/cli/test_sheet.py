"""The judge and every rating here are scripted."""

import csv
import json

import openpyxl
import pytest
from click.testing import CliRunner

from omk_runtime.cli import omk as command


@pytest.fixture
def cli(omk, monkeypatch):
    monkeypatch.chdir(omk.folder)

    def call(*args, exits=0):
        result = CliRunner().invoke(command, [*map(str, args)])
        assert result.exit_code == exits and "Traceback" not in result.output, result.output
        return json.loads(result.stdout) if "--json" in args else result.stdout + result.stderr

    return call


def write(omk, server, outputs=None, **suite):
    """The judge reads `quality`, and people read `worth`."""
    outputs = outputs or [("quality=3 worth=3", "quality=5 worth=3")] * 40
    rows = [{"id": f"s{n:02}", "input": f"Task {n}", "a": a, "b": b} for n, (a, b) in enumerate(outputs)]
    targets = {"before": {"column": "a"}, "after": {"column": "b"}}
    judge = {"providers": {"p": {"base_url": server.url}}, "judges": ["p/judge"], "rubric": "It is right."}
    omk.write({"targets": targets, **judge, **suite}, rows)


def filled(name="sheet.csv"):
    with open(name, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return [row | {"score": row["output"].split("worth=")[1][0]} for row in csv.DictReader(file)]


def save(rows, name="rated.csv", **dialect):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


def test_ratings_expose_a_judge_that_favours_one_arm(omk, cli, provider):
    write(omk, server := provider())
    first = cli("run", "--json")
    before, calls = (omk.folder / first["path"]).read_bytes(), server.stats()["requests"]
    (omk.folder / "omk.yaml").unlink()
    cli("gold", "--draw", 30, "-o", "sheet.csv")
    cli("gold", "--draw", 30, "-o", "again.csv")
    assert "File exists" in cli("gold", "--draw", 30, "-o", "sheet.csv", exits=2)
    rows = filled()
    assert rows == filled("again.csv") and len(rows) == 60 and len({row["task"] for row in rows}) == 30
    assert list(rows[0]) == ["row", "score", "task", "rubric", "output"]
    assert len({row["output"] for row in rows[:20:2]}) == 2

    result = cli("gold", save(rows), "--json", exits=1)
    found = result["comparisons"][0]["ratings"]
    assert (first["decision"]["verdict"], result["decision"]["verdict"]) == ("PROGRESS", "NOISE")
    end = 2 * 1.96**2 / (30 + 1.96**2)  # 30 ties, and room for an unseen unit that moves half the range
    corrected = [found["corrected"][key] for key in ("estimate", "low", "high", "units")]
    assert corrected == pytest.approx([0, -end, end, 30], abs=1e-4)
    assert {name: bias["estimate"] for name, bias in found["bias"].items()} == {"before": 0, "after": 2}
    assert cli("verify", "--json")["result_digest"] == result["result_digest"]
    for view in ["show"], ["export", "--format", "markdown"], ["export", "--format", "html"]:
        assert "-0.23 to +0.23" in cli(*view)
    assert "no call to make" in cli("resume", exits=2)

    local = [{"Who": "x", **row, "score": "3,0"} for row in sorted(rows, key=lambda row: row["output"])]
    local += [{"row": "Total", "score": 180}]
    local[0]["score"] = "３．０"
    again = cli("gold", save(local, delimiter=";"), "--json", "--fail-on", "regression")
    assert (again["plan_digest"], again["result_digest"]) == (result["plan_digest"], result["result_digest"])
    assert (omk.folder / first["path"]).read_bytes() == before and server.stats()["requests"] == calls


def test_only_the_whole_draw_corrects_a_judge(omk, cli, provider):
    write(omk, provider())
    cli("run")
    cli("gold", "--draw", 10, "-o", "sheet.csv")
    cli("gold", "--draw", 11, "-o", "larger.csv")
    rows, larger = filled(), filled("larger.csv")
    tasks = {row["task"] for row in rows}
    for bad, said in [
        (rows[1:], "1 of the 20 drawn rows are left out"),
        ([row for row in larger if row["task"] in tasks], "2 of the 22 drawn rows are left out"),
        ([*rows, rows[0]], "is rated twice"),
        ([*rows, rows[0] | {"row": "mine"}], "rated.csv:22: `mine` is not in this run's draw"),
        ([rows[0] | {"score": ""}, *rows[1:]], "rated.csv:2: `r10-"),
        ([rows[0] | {"score": "6"}, *rows[1:]], "outside 1 to 5"),
        ([row | {"row": ""} for row in rows], "needs its `row` column"),
    ]:
        assert said in cli("gold", save(bad), exits=2)
    assert "leave out --where" in cli("gold", save(rows), "--where", "score=3", exits=2)
    assert "cannot correct" in cli("gold", save([{"id": "s01", "target": "after", "score": 3}]))
    assert len(cli("list", "--json")["runs"]) == 1
    cli("run", "--replay", "latest", "--set", "decision.seed=1")
    assert "not in this run's draw" in cli("gold", save(rows), exits=2)
    cli("run", "--reuse", "latest", "--set", "decision.stopping=sequential")
    assert "stopping: fixed" in cli("gold", "--draw", 10, "-o", "new.csv", exits=2)


def test_a_sealed_verdict_waits_for_a_workbook(omk, cli, provider):
    odd = ["=1+1 quality=3 worth=3", "<b>&\x1b_x0041_ 好\n" + "long " * 8000 + "quality=3 worth=3"]
    outputs = [(odd[n % 2], "quality=5 worth=5") for n in range(40)]
    write(omk, provider(), outputs, decision={"human_ratings": 20}, trials=2)
    assert "waits until people rate 20" in cli("plan")
    assert "waits for human ratings" in cli("run", exits=3)
    assert "sealed a draw of 20" in cli("gold", "--draw", 30, "-o", "sheet.csv", exits=2)
    cli("gold", "-o", "sheet.csv")
    assert "\"'=1+1" not in (text := (omk.folder / "sheet.csv").read_text()) and ",'=1+1" in text
    cli("gold", "-o", "sheet.xlsx")
    book, seen = openpyxl.load_workbook("sheet.xlsx"), set()
    for _, score, _, _, *parts in book.active.iter_rows(min_row=2):
        assert all(part.data_type != "f" and len(part.value or "") < 32_767 for part in parts)
        seen.add(output := "".join(part.value or "" for part in parts))
        score.value = int(output[-1])
    assert odd[0] in seen and any(each.startswith("<b>&\\x1b") and len(each) > 40_000 for each in seen)
    book.save("sheet.xlsx")
    result = cli("gold", "sheet.xlsx", "--json")
    assert (
        result["decision"]["verdict"] == "PROGRESS"
        and "human-ratings-applied" in result["decision"]["reasons"]
    )

    cli("run", "--replay", "latest", exits=3)
    assert cli("gold", "sheet.xlsx", "--json")["result_digest"] == result["result_digest"]
    cli("run", "--replay", "latest", exits=3)
    longer = cli("run", "--reuse", "latest", "--set", "trials=3", "--json", exits=3)
    assert longer["decision"]["reasons"] == ["human-ratings-pending"]
