import asyncio
import subprocess
import sys

import pytest
import trio

import omk_runtime as omk
from tests.suites import questions, quiz


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_suite_of_plain_functions():
    def terse(output, sample, assertion):
        return len(output) < assertion["value"]

    suite = {
        "dataset": [{"input": word, "expected": word.upper()} for word in "abcdefghij"],
        "targets": {"old": {"python": lambda text: text}, "new": {"python": lambda text: text.upper()}},
        "assertions": [
            {"type": "equals", "value": "{{ expected }}"},
            {"type": "custom", "fn": terse, "value": 5},
        ],
    }
    result = omk.run(suite)
    assert result.passed and result.comparisons[0].wins == 10
    assert result.targets["old"].layers == {"fact": 1, "behavior": 5}
    assert (result.decision.primary, result.comparisons[0].metrics["custom"].role) == ("correct", "watched")
    assert omk.verify(result) == omk.read() == result
    assert omk.run(suite, reuse=result).usage.calls == 20
    assert omk.run(suite, replay=result).usage.calls == 0


def test_a_function_serves_as_a_provider_for_targets_and_judges():
    def complete(request):
        if request["model"] == "judge":
            return '{"score": 4, "reason": "scripted"}'
        usage = {"prompt_tokens": 1000, "completion_tokens": 0}
        return {"choices": [{"message": {"content": request["messages"][-1]["content"]}}], "usage": usage}

    result = omk.run(
        {
            "dataset": questions(3),
            "providers": {"mine": {"python": complete}},
            "prices": {"mine/echo": {"input": 1, "output": 1}},
            "targets": {"only": {"model": "mine/echo"}},
            "assertions": [{"type": "contains", "value": "{{ input }}"}],
            "rubric": "Good.",
            "judges": ["mine/judge"],
        }
    )
    assert result.targets["only"].layers == {"fact": 5, "judge": 4}
    assert result.usage.targets["only"].cost_usd == 0.003
    omk.verify(result)


def test_bad_input_is_an_input_error():
    with pytest.raises(omk.InputError, match="did you mean `targets`"):
        omk.load({"dataset": questions(1), "target": {}})


def test_every_kind_of_caller_gets_the_same_result(provider):
    suite = omk.load(quiz(provider(), dataset=questions(20)))

    async def as_in_a_notebook():
        return omk.verify(omk.run(suite))

    results = [
        omk.run(suite),
        trio.run(omk.run_async, suite),
        asyncio.run(omk.run_async(suite)),
        asyncio.run(as_in_a_notebook()),
        trio.run(as_in_a_notebook),
    ]
    suite.close()
    assert len({result.result_digest for result in results}) == 1


@pytest.mark.parametrize("library", [trio, asyncio])
def test_a_cancelled_run_is_stored_and_resumes(provider, library):
    server = provider("--hang-rate", 0.2)
    suite = quiz(server, dataset=questions(40), run={"concurrency": 2})

    async def until_stuck():
        while server.stats()["hung"] < 2:
            await library.sleep(0.01)

    async def under_trio():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(omk.run_async, suite)
            await until_stuck()
            nursery.cancel_scope.cancel()

    async def under_asyncio():
        task = asyncio.create_task(omk.run_async(suite))
        await until_stuck()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    trio.run(under_trio) if library is trio else asyncio.run(under_asyncio())
    assert omk.verify().status == "cancelled"
    with pytest.raises(omk.InputError, match="built in Python"):
        omk.resume()
    server.release()
    assert omk.resume("latest", suite, overrides=["run={timeout_s: 60, retries: 9}"]).status == "completed"
    assert server.stats()["served"] == 80


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "compare.py").write_text(
        "import omk_runtime as omk\n"
        "def shout(text): return text.upper()\n"
        "suite = {'dataset': [{'input': 'a'}], 'targets': {'f': {'python': shout}},\n"
        "         'assertions': [{'type': 'equals', 'value': 'A'}]}\n"
        "print(omk.run(suite).passed)\n"
    )
    assert subprocess.check_output([sys.executable, "compare.py"], text=True) == "True\n"


def test_a_result_can_be_read_tabulated_shown_and_asserted_on():
    import pandas

    frame = pandas.DataFrame({"input": [*"abcdefghij"], "expected": "<b>yes", "status": "open", "old": "no"})
    targets = {"old": {"column": "old"}, "<new>": {"column": "expected"}}
    suite = {
        "dataset": frame,
        "targets": targets,
        "assertions": [{"type": "equals", "value": "{{ expected }}"}],
    }
    result = omk.run(suite, label="first")
    result.assert_passed()
    assert {name: each.value for name, each in result.metrics["correct"].items()} == {"old": 0, "<new>": 1}
    assert [(row["target"], row["output"]) for row in result.rows()[:2]] == [
        ("old", "no"),
        ("<new>", "<b>yes"),
    ]
    table = result.to_pandas()
    assert table.groupby("target")["correct"].mean().to_dict() == {"old": 0, "<new>": 1}
    assert (len(table), set(table["columns.status"])) == (20, {"open"})
    assert "<table>" in result._repr_html_() and "<new>" not in result._repr_html_()
    assert omk.read("first") == result and str(result).startswith("PROGRESS  Ship <new>")
    with pytest.raises(AssertionError, match="REGRESSION  Keep <new>"):
        omk.run(suite | {"targets": dict(reversed(targets.items()))}).assert_passed()
    with pytest.raises(AssertionError, match="QUICK TRY"):
        omk.run(suite, limit=3).assert_passed()
