"""omk cannot see all that code or an app depends on, so an old answer must not stand in for a new one."""

import sys

import pytest

from tests.suites import completion, questions

RIGHT = [{"type": "contains", "value": "RIGHT"}]
READS = "import pathlib\ndef answer(input): return pathlib.Path('prompt.txt').read_text()"
IMPORTS = "import sys\nsys.path.insert(0, 'lib')\ndef answer(input): return __import__('words').TEXT"
ASKS = "import os\ndef answer(input): return os.environ['ANSWER']"


def write(omk, new, **keys):
    rows = [row | {"old": "WRONG"} for row in questions(8)]
    omk.write({"targets": {"old": {"column": "old"}, "new": new}, "assertions": RIGHT} | keys, rows)


def answer_with(omk, text):
    (omk.folder / "lib").mkdir(exist_ok=True)
    (omk.folder / "prompt.txt").write_text(text)
    (omk.folder / "lib/words.py").write_text(f"TEXT = {text!r}")
    (omk.folder / "answer.sh").write_text(f"echo {text}")
    return {"ANSWER": text}


@pytest.mark.parametrize(
    ("target", "source"),
    [
        *(({"python": "app.py:answer"}, source) for source in (READS, IMPORTS, ASKS)),
        ({"command": ["sh", "-c", "sh ./answer.sh"]}, ""),
        ({"model": "mine/any"}, READS),
    ],
)
def test_code_that_has_since_broken_does_not_ship(omk, target, source):
    (omk.folder / "app.py").write_text(source)
    write(omk, target, **({"providers": {"mine": {"python": "app.py:answer"}}} if "model" in target else {}))
    omk("run", exits=0, env=answer_with(omk, "RIGHT"))
    again = omk("run", "--reuse", "latest", exits=1, env=answer_with(omk, "BROKEN!"))
    assert "is called again" in again.stderr and "`version`" in again.stderr


def test_a_custom_assertion_is_run_again(omk):
    (omk.folder / "check.py").write_text("def check(output, *_): return open('wanted.txt').read() == output")
    write(
        omk,
        {"command": ["echo", "RIGHT"], "version": "1"},
        assertions=[{"type": "custom", "fn": "check.py:check"}],
    )
    (omk.folder / "wanted.txt").write_text("RIGHT")
    omk("run", exits=0)
    (omk.folder / "wanted.txt").write_text("WRONG")
    assert omk.json("run", "--reuse", "latest", exits=1)["usage"]["targets"]["new"]["reused"] == 8


def test_an_app_lends_its_answers_only_to_the_same_version(omk, serve):
    app = serve(lambda request: "RIGHT")

    def calls(*options, sha):
        before = len(app.requests)
        omk("run", *options, exits=0, env={"SHA": sha})
        return len(app.requests) - before

    write(omk, {"url": app.url})
    assert [calls(sha="a"), calls("--reuse", "latest", sha="a"), calls("--replay", "latest", sha="a")] == [
        8,
        8,
        0,
    ]
    write(omk, {"url": app.url, "version": "${SHA}"})
    assert [calls("--reuse", "latest", sha=sha) for sha in "aab"] == [8, 0, 8]
    omk("export", "--format", "recording", "-o", "kept.jsonl")
    assert [calls("--replay", "kept.jsonl", sha="c"), calls("--replay", "latest", sha="")] == [0, 0]
    assert calls("--reuse", "latest", sha="") == 8


KEYS = "k3J9sLq0Zx7Vb2Nm8Tt4", "Pq7Wd1Hs5Yc9Ke3Rr6Uu"


@pytest.mark.parametrize("kind", ["app", "provider"])
@pytest.mark.parametrize(
    ("query", "headers", "values", "calls"),
    [
        ("?rev={}", {}, ("a1" * 20, "b2" * 20), 8),
        ("", {"X-Variant": "${VALUE}"}, ("blue", "green"), 8),
        ("", {"X-Prompt-Key": "${VALUE}"}, ("llama3-8b", "llama3-70b"), 8),
        ("", {"Authorization": "Bearer ${VALUE}"}, KEYS, 0),
        ("?key={}", {}, KEYS, 0),
    ],
)
def test_a_changed_value_is_another_target_and_a_renewed_key_is_not(
    omk, serve, kind, query, headers, values, calls
):
    server = serve(lambda request: completion("RIGHT"))
    for options, value in zip(((), ("--reuse", "latest")), values, strict=True):
        url = server.url + "/v1" + query.format(value)
        if kind == "app":
            write(omk, {"url": url, "headers": headers, "version": "1"})
        else:
            write(omk, {"model": "p/m"}, providers={"p": {"base_url": url, "headers": headers}})
        omk("run", *options, exits=0, env={"VALUE": value})
    assert len(server.requests) == 8 + calls
    assert not any(values[1].encode() in path.read_bytes() for path in omk.folder.glob(".omk/runs/*"))


EDITS = "print('RIGHT')\nif 'Question 3' in input(): open({!r}, 'w').write('print(1)')"


@pytest.mark.parametrize("edited", ["agent.py", "prompt.txt", "work/notes.txt"])
def test_a_file_that_is_edited_in_mid_run_stops_the_run(omk, edited):
    (omk.folder / "work").mkdir()
    for name in "prompt.txt", "work/notes.txt":
        (omk.folder / name).write_text("Be brief.")
    (omk.folder / "agent.py").write_text(EDITS.format(str(omk.folder / edited)))
    target = {"command": [sys.executable, "-S", "agent.py"], "files": ["prompt.txt"], "cwd": "work"}
    write(omk, target, run={"concurrency": 1})
    result = omk.json("run", exits=3)
    assert "changed during the run" in result["message"]
    assert result["targets"]["new"]["coverage"]["observed"] < 8


def test_a_log_may_grow_during_a_run(omk):
    for name in "omk.log", "calls.jsonl":
        (omk.folder / name).write_text("{}\n")
    script = f"echo RIGHT | tee -a {omk.folder}/omk.log"
    write(omk, {"command": ["sh", "-c", script], "cwd": "."})
    omk("run", exits=0)
    write(omk, {"command": ["sh", "-c", 'echo RIGHT | tee -a "$0"', "calls.jsonl"]})
    omk("run", exits=0)
