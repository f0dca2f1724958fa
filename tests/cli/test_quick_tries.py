"""The loop of editing a prompt: try some rows, read what fails, and see what changed."""

import json
import signal
from html.parser import HTMLParser

import pytest

from tests.repositories import commit
from tests.suites import completion, questions, quiz

CHECKS = [{"name": "correct", "type": "contains", "value": "{{ expected }}"}]


def rows(count=12):
    """The control fails every third, and the treatment every fourth."""
    return [
        row
        | {
            "expected": "yes",
            "topic": "ab"[n % 2],
            "old": "yes" if n % 3 else "no",
            "new": "yes" if n % 4 else "no",
        }
        for n, row in enumerate(questions(count))
    ]


def write(omk, data=None, **keys):
    omk.write(
        {"targets": {"old": {"column": "old"}, "new": {"column": "new"}}, "assertions": CHECKS} | keys,
        data or rows(),
    )


def tried(omk, *options):
    result = omk.json("run", *options, exits=0)
    assert (result["decision"]["verdict"], result["decision"]["reasons"]) == (None, ["quick-try"])
    return {json.loads(line)["sample"] for line in omk("export", "--format", "jsonl").stdout.splitlines()}


def test_a_try_takes_the_first_rows_of_the_sealed_order_and_shows_their_failures(omk):
    write(omk, decision={"stopping": "sequential"})
    assert tried(omk, "--limit", 3) < tried(omk, "--limit", 6)
    summary = omk("run", "--limit", 99, exits=0).stdout
    assert summary.startswith("QUICK TRY  On 12 samples, correct is 66.7% for old and 75.0% for new.")
    assert "q004  got worse" in summary and summary.endswith("run every sample: `omk run`\n")
    omk("verify", exits=0)
    for kind in "markdown", "html", "junit", "csv":
        omk("export", "--format", kind, exits=0)


def test_rows_are_picked_by_a_column_or_by_their_last_failure(omk):
    write(omk)
    assert "run it once" in omk("run", "--failed", exits=2).stderr
    assert tried(omk, "--only", "topic=a", "--only", "id=q000", "--only", "id=q001") == {"q000"}
    assert "did you mean `topic`" in omk("run", "--only", "topics=a", exits=2).stderr
    assert "no row has `c`" in omk("run", "--only", "topic=c", exits=2).stderr
    omk("run")
    assert len(tried(omk, "--failed", "--limit", 1)) == 1
    tried(omk, "--only", "id=q001")
    assert tried(omk, "--failed") == {"q000", "q004", "q008"}
    assert omk.json("diff")["metrics"] == {}
    omk("run")
    found = omk.json("diff")["metrics"]
    assert (found["old"]["correct"], found["new"]["correct"]) == (
        pytest.approx([2 / 3] * 2, abs=1e-4),
        [0, 0],
    )
    assert "Nothing differs." in omk("diff").stdout


def test_a_try_of_a_classifier_need_not_meet_every_class(omk):
    data = [
        row | {"expected": f"class{n % 4}", "new": "class0", "old": "class1"}
        for n, row in enumerate(rows(40))
    ]
    write(omk, data, assertions=[], metrics={"f1": {"type": "macro_f1", "value": "{{ expected }}"}})
    assert len(tried(omk, "--limit", 2)) == 2


def test_a_labels_metric_is_failed_only_by_mistakes_about_that_label(omk):
    pairs = "aa", "ab", "ba", "bc", "cc"
    data = [row | {"expected": x[0], "old": x[0], "new": x[1]} for row, x in zip(rows(5), pairs, strict=True)]
    metrics = {
        kind: {"type": kind, "label": "a", "value": "{{ expected }}"} for kind in ("recall", "precision")
    }
    write(
        omk, data, assertions=[], metrics=metrics | {"all": {"type": "macro_f1", "value": "{{ expected }}"}}
    )
    omk("run")
    for metric, only in ("recall", "q001"), ("precision", "q002"):
        found = omk.json("show", "--failures", metric)["failures"]
        assert [(each["id"], each["worse"]) for each in found] == [(only, True)]
    listed = omk("show", "--failures").stdout
    assert [listed.count(f"fails {name}:") for name in ("recall", "precision", "all")] == [1, 1, 3]
    assert "recall" not in omk.json("run", "--only", "id=q003")["targets"]["new"]["metrics"]
    write(omk, data, assertions=[], metrics=metrics)
    assert "none of these rows" in omk("run", "--only", "id=q003", exits=2).stderr


def test_a_try_that_ran_out_of_budget_resumes_as_the_same_try(omk, provider):
    omk.write(quiz(server := provider()), questions(30))
    omk("run", "--limit", 5, "--set", "budget.calls=4", exits=3)
    assert omk("resume", "--set", "budget.calls=99", exits=0).stdout.startswith("QUICK TRY  On 5 samples")
    assert server.stats()["requests"] == 10


def test_a_suite_with_no_checks_collects_outputs(omk):
    write(omk, assertions=[])
    summary = omk("run", exits=0).stdout
    assert (
        summary.startswith("QUICK TRY  Collected the outputs for 12 samples,") and "| Question 0?" in summary
    )
    omk("view", "--no-open", exits=0)
    write(omk, [rows()[0] | {"assertions": [{"type": "json_valid"}]}, *rows()[1:]], assertions=[])
    assert "samples.jsonl:2" in omk("run", exits=2).stderr


def test_a_resume_asks_again_for_an_output_that_no_check_waits_for(omk, provider):
    server = provider("--script", json.dumps([{"status": 500, "body": {}}]))
    omk.write(quiz(server, assertions=[], run={"retries": 0}), questions(4))
    omk("run")
    assert omk.json("resume")["usage"]["calls"] == 9


def test_failures_are_listed_with_those_that_got_worse_first(omk):
    write(omk, assertions=[*CHECKS, {"name": "short", "type": "max_length", "value": 2}])
    omk("run")
    found = omk.json("show", "--failures", "correct")["failures"]
    assert [(each["id"], each["worse"]) for each in found] == [
        ("q004", True),
        ("q008", True),
        ("q000", False),
    ]
    assert omk("show", "--failures").stdout.startswith("12 samples fail, and 5 of them did better under old.")
    assert "did you mean `correct`" in omk("show", "--failures", "corect", exits=2).stderr


def test_an_amount_is_failed_past_its_limit_and_no_output_is_worse_only_than_a_right_one(omk, serve):
    def answer(request):
        system, question = (each["content"] for each in request.body["messages"])
        tokens = (90 if question == "Question 0?" else 11) if "0.8" in system else 10
        if "0.8" in system and question in ("Question 1?", "Question 2?"):
            return 400, {"error": {"message": "No"}}, {}
        return completion(
            "WRONG" if question == "Question 1?" else "RIGHT", prompt_tokens=0, completion_tokens=tokens
        )

    omk.write(quiz(serve(answer), decision={"guardrails": {"tokens": {"at_most": 50}}}), questions(6))
    omk("run")
    long = omk("show", "--failures", "tokens").stdout
    assert long.startswith("1 sample fails tokens") and "fails tokens: 90.0, and old has 10.0" in long
    assert [(each["id"], each["worse"]) for each in omk.json("show", "--failures")["failures"]] == [
        ("q002", True),
        ("q001", False),
    ]


def test_watching_tries_again_after_an_edit_and_outlives_a_mistake(omk, provider):
    server = provider()
    omk.write(quiz(server, new=0), questions(20))
    with omk.start("run", "--watch", "--limit", 4) as process:

        def until_it_waits():
            said = ""
            while "Watching" not in said:
                said += (line := process.stderr.readline())
                assert line
            return said

        try:
            until_it_waits()
            (omk.folder / "omk.yaml").write_text("targets: [")
            assert "error: omk.yaml" in until_it_waits()
            omk.write(quiz(server, new=1), questions(20))
            until_it_waits()
        finally:
            process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    assert "and 0.0% for new" in out and "and 100.0% for new" in out
    assert server.stats()["requests"] == 12


@pytest.fixture
def history(omk):
    """Four runs: the first, better outputs, more rows, and another check."""
    better = [row | {"new": "yes" if row["id"] != "q001" else "no"} for row in rows(14)]
    write(omk)
    sha = commit(omk.folder)
    omk("run", "--label", "<b>first</b>")
    for data, checks in (better[:12], CHECKS), (better, CHECKS), (better, [CHECKS[0] | {"type": "equals"}]):
        write(omk, data, assertions=checks)
        omk("run", "--limit", 2)
        omk("run")
    return sha


def test_the_list_has_each_runs_label_and_commit(omk, history):
    *_, second, first = omk.json("list")["runs"]
    assert (first["label"], first["commit"], second["commit"]) == ("<b>first</b>", history, history + "+")
    last_line = omk("list").stdout.splitlines()[-1].split()
    assert last_line[1:3] == ["<b>first</b>", history[:7]] and "75.0%" in last_line


def test_a_diff_says_what_changed_in_the_suite_the_metrics_and_the_samples(omk, history):
    found = omk.json("diff", "<b>first</b>", "latest")
    assert found["dataset"]["added"] == ["q012", "q013"]
    assert found["metrics"]["new"]["correct"] == [0.75, pytest.approx(11 / 12, abs=1e-4)]
    assert found["samples"]["new"] == {
        "metric": "correct",
        "better": ["q000", "q004", "q008"],
        "worse": ["q001"],
        "same": 8,
    }
    said = omk("diff", "<b>first</b>").stdout
    assert '- correct: contains "yes"' in said and '+ correct: equals "yes"' in said


def test_a_diff_follows_a_target_to_another_column(omk):
    write(omk, data := [row | {"newer": "yes"} for row in rows()])
    omk("run")
    write(omk, data, targets={"old": {"column": "old"}, "new": {"column": "newer"}})
    omk("run")
    assert omk.json("diff")["samples"]["new"]["better"] == ["q000", "q004", "q008"]


def test_the_history_plots_whole_runs_and_marks_what_changed(omk, history):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes).get("class")))

    page, tags = omk("view", "--history", "-o", "-", exits=0).stdout, []
    Page().feed(page)
    assert ("b", None) not in tags and "4 runs" in page
    assert [tags.count(("line", each)) for each in ("interval", "changed", "step")] == [8, 2, 2]
    assert page.index(">dataset</text>") < page.index(">checks</text>")


def test_a_suite_with_only_a_limit_on_latency_gets_a_verdict(omk):
    decision = {"guardrails": {"latency": {"at_most": "1ms"}}}
    omk.write(
        {"targets": {"slow": {"command": ["sh", "-c", "sleep 0.01; echo a"]}}, "decision": decision},
        questions(2),
    )
    assert omk("run", "--fail-on", "regression", exits=1).stdout.startswith("SOLO")
