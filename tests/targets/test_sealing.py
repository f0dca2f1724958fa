import shutil
import subprocess
import sys

import pytest

from omk_runtime.errors import InputError
from omk_runtime.plan.samples import Sample, Task
from omk_runtime.suite.targets import provides
from omk_runtime.targets import producer

MODEL = "openai/m"


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({}, (), "nothing to run"),
        ({"column": "a", "system": "s"}, ("system",), "does not go with `column`"),
        ({"command": ["a"], "python": "a.py:f"}, ("python",), "does not go"),
        ({"model": MODEL, "cwd": "."}, ("cwd",), "does not go"),
        ({"model": MODEL, "system": "s", "skill": "x"}, ("skill",), "keep one"),
        ({"model": MODEL, "system_file": "absent"}, ("system_file",), "cannot read"),
        ({"model": MODEL, "params": {"max_tokens": 0}}, ("params", "max_tokens"), "above 0"),
        ({"model": "m"}, ("model",), "provider/model"),
        (
            {"model": MODEL, "tools": [{"name": "read"}], "allowed_tools": ["raed"]},
            ("allowed_tools", 0),
            "`read`",
        ),
        (
            {"model": MODEL, "mocks": [{"tool": "a", "match": {"uri": ""}}]},
            ("mocks", 0, "match", "uri"),
            "`url`",
        ),
        ({"command": []}, ("command",), "no program"),
        ({"command": ["claude", "-p"]}, ("command",), "stream-json"),
        ({"command": ["a"], "cwd": "absent"}, ("cwd",), "no folder"),
        ({"command": ["a"], "files": ["*.md"]}, ("files", 0), "no file matches"),
        ({"python": "app.py"}, ("python",), "file.py:function"),
        ({"python": "absent.py:f"}, ("python",), "no file"),
        ({"python": "absent:f"}, ("python",), "no Python module"),
        ({"python": "app.py:anwser"}, ("python",), "did you mean `answer`"),
        ({"python": "bad.py:f"}, ("python",), "bad.py:2"),
        ({"url": "localhost:80"}, ("url",), "http"),
        ({"url": "http://a", "pointer": "a.b"}, ("pointer",), "/a/b"),
    ],
)
def test_bad_targets_name_the_key_and_the_fix(bench, keys, key, words):
    bench.write("app.py", "def answer(input): ...")
    bench.write("bad.py", "\ndef f(:")
    with pytest.raises(InputError) as raised:
        bench.seal(**keys)
    assert raised.value.key == key
    assert words in str(raised.value)


def test_skills(bench):
    bench.write("skills/a.md", "\ufeffA\r\n")
    bench.write("skills/b/SKILL.md", "B")
    for args in ["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-m", "x"]:
        subprocess.run(["git", *args], cwd=bench.root, check=True, capture_output=True)
    bench.write("skills/b/SKILL.md", "New")
    skills = {"baseline": None, "a": "A\n", "skills/a.md": "A\n", "b": "New", "skills/b": "New"}
    skills |= {"git:HEAD:skills/b": "B", "git:HEAD:b": "B", "git:HEAD:skills/a.md": "A\n"}
    assert {skill: bench.seal(model=MODEL, skill=skill).system for skill in skills} == skills
    assert bench.seal(command=["cat"], skill="b").system == "New"
    for skill, words in {"bb": "`b`", "git:nope:a": "no commit", "git:HEAD:c": "no skill"}.items():
        with pytest.raises(InputError, match=words):
            bench.seal(model=MODEL, skill=skill)


@pytest.mark.parametrize(
    "code", [{"python": "app.py:f"}, {"command": ["python", "app.py"]}, {"command": ["python", "-m", "app"]}]
)
def test_identity_follows_contents_and_not_the_checkout(bench, code, tmp_path_factory):
    bench.write("app.py", "import json\ndef f(x):\n from lib import near\n import space.inner.deep")
    bench.write("lib/near.py", "from .far import thing")
    others = ["lib/__init__.py", "lib/far.py", "space/inner/deep.py", "prompts/a/b.txt", "work/a"]
    for name in *others, "unused.py":
        bench.write(name, "")
    keys = code | {"files": ["prompts"], "cwd": "work"}
    seen = [bench.seal(**keys)]
    for name in "app.py", "lib/near.py", *others:
        bench.write(name, (bench.root / name).read_text() + "\n# edited")
        assert bench.seal(**keys) not in seen, name
        seen.append(bench.seal(**keys))
    for name in "unused.py", "work/.omk/run", "prompts/__pycache__/x":
        bench.write(name, "# edited")
    bench.root = shutil.copytree(bench.root, tmp_path_factory.mktemp("clone") / "copy")
    assert bench.seal(**keys, max_usd=1) == seen[-1]


def test_a_column_makes_no_call(bench):
    target = bench.seal(column="old")
    with pytest.raises(StopIteration) as done:
        next(producer("t", target)(Sample("s", Task("q", ()), recorded={"t": "kept"})))
    assert (done.value.value.text, provides(target)) == ("kept", frozenset())


def test_importing_targets_loads_nothing_heavy():
    check = "import sys, omk_runtime.targets; print({'httpx', 'anyio', 'cloudpickle'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
