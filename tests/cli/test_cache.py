"""The provider's own ledger shows what the cache saved, and that it never stands in for a fresh answer."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.suites import completion, questions, quiz


@pytest.fixture
def server(provider):
    return provider()


def calls(omk, server, *words, exits=None, **options):
    before = server.stats()["requests"]
    omk(*words, exits=exits, **options)
    return server.stats()["requests"] - before


def cache(omk):
    return closing(sqlite3.connect(omk.folder / ".omk/cache/answers.db", isolation_level=None))


def test_a_try_a_run_an_edit_and_its_undoing_pay_once_for_each_answer(omk, server):
    paid = []
    for new, options in (0.8, ["--limit", 10]), (0.8, []), (0.9, []), (0.8, []):
        omk.write(quiz(server, new=new, cache="7d"), questions(100))
        paid.append(calls(omk, server, "run", *options, exits=0))
    assert paid == [20, 180, 100, 0]
    assert "0 calls, 200 answers from the cache (up to " in omk("show").stdout
    assert omk.json("cache")["answers"] == 300
    omk("cache", "clear", exits=0)
    assert omk.json("cache")["answers"] == 0
    assert omk.json("verify", exits=0)["verdict"] == "PROGRESS"


def test_it_is_off_unless_the_suite_has_it_and_fresh_replaces_what_it_holds(omk, serve):
    said = ["WRONG"]
    server = serve(lambda request: completion(said[0]))
    omk.write(quiz(server), questions(5))
    omk("run")
    assert not (omk.folder / ".omk/cache").exists()
    omk.write(quiz(server, cache="1h"), questions(5))
    omk("run")
    said[0] = "RIGHT"
    means = [omk.json("run", *options)["targets"]["new"]["mean"] for options in ([], ["--fresh"], [])]
    assert (means, len(server.requests)) == ([0, 1, 1], 30)


def test_an_answer_that_is_too_old_or_damaged_is_called_for_again(omk, server):
    omk.write(quiz(server, cache="7d"), questions(10))
    omk("run")
    with cache(omk) as db:
        db.execute("UPDATE replies SET made = made - 3 * 86400 + 600")
        db.execute(
            "UPDATE replies SET body = CAST(replace(body, 'quality', 'QUALITY') AS BLOB) WHERE rowid = 1"
        )
    assert calls(omk, server, "run") == 1
    assert "19 answers from the cache (up to 3 days old)" in omk("show").stdout
    assert calls(omk, server, "run", "--set", "cache=2d") == 19


def test_a_damaged_cache_is_a_clear_error_that_clearing_mends(omk, server):
    omk.write(quiz(server, cache="7d"), questions(3))
    omk("run")
    (omk.folder / ".omk/cache/answers.db").write_text("not a database" * 100)
    assert "omk cache clear" in omk("run", exits=2).stderr
    omk("cache", "clear", exits=0)
    assert calls(omk, server, "run") == 6
    assert "`7d`" in omk("run", "--set", "cache=true", exits=2).stderr


def test_a_failure_to_clear_the_old_answers_keeps_the_new_ones(omk, server):
    omk.write(quiz(server, cache="7d"), questions(3))
    omk("run")
    with cache(omk) as db:
        db.execute("UPDATE replies SET made = made - 3 * 86400 WHERE rowid = 1")
    omk("cache", "clear", "--older-than", "2d", exits=0)
    assert omk.json("cache")["answers"] == 5
    with cache(omk) as db:
        db.execute("UPDATE replies SET made = made - 3 * 86400 WHERE rowid = 2")
        db.execute("CREATE TRIGGER full BEFORE DELETE ON replies BEGIN SELECT RAISE(ABORT, 'no room'); END")
    assert "no room" in omk("cache", "clear", "--older-than", "2d", exits=2).stderr
    assert omk.json("cache")["answers"] == 5


def test_a_run_that_stops_keeps_its_replies_and_no_failure(omk, provider):
    server = provider("--fail-matching", "Question 3")
    omk.write(quiz(server, cache="7d", run={"retries": 0}), questions(10))
    omk("run", "--set", "budget.calls=8", exits=3)
    omk("run")
    assert server.stats()["requests"] in (20, 22)  # the second, if the first run reached the bad sample
    assert calls(omk, server, "run") == 2


def test_a_run_whose_answers_are_all_at_hand_needs_no_key(omk, server):
    (omk.folder / "check.py").write_text("def check(output): return True")
    suite = quiz(
        server, judges=1, cache="7d", providers={"p": {"base_url": server.url, "api_key_env": "P_KEY"}}
    )
    omk.write(suite, questions(12))
    omk("run", env={"P_KEY": "test"})
    assert calls(omk, server, "run", "--fail-on", "never", exits=0) == 0
    checks = json.dumps([{"type": "custom", "fn": "check.py:check"}])
    assert calls(omk, server, "run", "--fail-on", "never", "--set", f"assertions={checks}", exits=0) == 0
    omk.write(suite, questions(13))
    assert "P_KEY is not set" in omk("run", exits=2).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"decision": {"guardrails": {"latency_p95": {"at_most": "9s"}}}},
        {"assertions": [{"type": "latency_max", "value": 9000}]},
    ],
)
def test_a_rule_on_latency_reads_no_cached_time(omk, server, keys):
    omk.write(quiz(server, judges=1, cache="7d") | keys, questions(10))
    omk("run")
    used = omk.json("run")["usage"]
    assert (used["targets"]["new"]["calls"], used["evaluators"]["new"]["cached"]) == (10, 10)


def test_code_is_cached_only_under_a_version(omk):
    targets = {"plain": {"command": ["echo", "a"]}, "versioned": {"command": ["echo", "b"], "version": "1"}}
    omk.write({"targets": targets, "cache": "7d"}, questions(4))
    omk("run", exits=0)
    used = omk.json("run", exits=0)["usage"]["targets"]
    assert (used["plain"]["cached"], used["versioned"]["cached"], omk.json("cache")["answers"]) == (0, 4, 4)


def test_a_series_neither_reads_nor_writes_it(omk, server):
    omk.write(quiz(server, cache="7d"), questions(5))
    omk("run", "--limit", 2)
    assert calls(omk, server, "series", "--repeat", 2) == 20
    assert omk.json("cache")["answers"] == 4


def test_eight_runs_share_it_while_some_are_killed(omk, provider):
    server = provider("--latency", 0.01)
    omk.write(quiz(server, cache="7d", run={"concurrency": 4}), questions(60))
    server.hold(after=200)
    options = [("--set", f"targets.new.system=accuracy=0.{60 + n}") for n in range(8)]
    runs = [omk.start("run", *each, "--fail-on", "never") for each in options]
    while server.stats()["held"] < 8:
        time.sleep(0.01)
    server.release()
    for run in runs[:3]:
        run.kill()
    said = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs[3:]] == [0] * 5 and "cache" not in "".join(said)
    with cache(omk) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        kept = {key for (key,) in db.execute("SELECT key FROM replies")}
    for path in omk.folder.glob(".omk/runs/*.omk"):
        lines = omk("export", path, "--format", "recording").stdout.splitlines()[1:]
        assert {json.loads(line)["key"] for line in lines} <= kept
    assert [calls(omk, server, "run", *each) for each in options[3:]] == [0] * 5


def test_a_change_of_price_is_no_change_in_cost(omk, serve):
    server = serve(lambda request: completion("RIGHT", prompt_tokens=10, completion_tokens=10))
    for price, new in (1, 0.8), (3, 0.9):
        omk.write(
            quiz(server, new=new, cache="7d", prices={"p/quiz": {"input": price, "output": price}}),
            questions(5),
        )
        result = omk.json("run")
    assert (result["usage"]["cached"], result["comparisons"][0]["metrics"]["cost"]["estimate"]) == (5, 0)
    omk("verify", exits=0)


def test_a_providers_bad_day_does_not_outlast_the_run(omk, serve):
    said = {"quiz": "", "judge-0": "Hm."}
    omk.write(
        quiz(serve(lambda request: completion(said[request.body["model"]])), judges=1, cache="7d"),
        questions(3),
    )
    omk("run")
    said["quiz"] = "RIGHT"
    assert omk.json("run")["targets"]["new"]["coverage"]["invalid"] == 3
    said["judge-0"] = '{"score": 4, "reason": "Fine."}'
    result = omk.json("run")
    assert (result["targets"]["new"]["coverage"]["invalid"], result["usage"]["calls"]) == (0, 6)
