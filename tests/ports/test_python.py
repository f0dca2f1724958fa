import json
import os
import subprocess
import sys
import threading

import pytest
import trio

from omk_runtime.core.ports import Spend
from omk_runtime.errors import InputError
from omk_runtime.ports.targets import open_target_ports
from omk_runtime.secrets import Secrets
from omk_runtime.targets import function_call
from omk_runtime.user_code.sources import seal_code

ENDLESS = """
    import os, re, signal, subprocess
    def answer(input):
        if input == "hi":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            child = subprocess.Popen(["sleep", "300"])
            with open("pids", "w") as file:
                print(os.getpid(), child.pid, file=file)
            re.match("(a+)+$", "a" * 99 + "b")  # holds the interpreter's lock
        return input
"""
DRIVER = """
    import pathlib, trio
    from omk_runtime.plan.samples import Sample, Task
    from omk_runtime.ports.targets import open_target_ports
    from omk_runtime.secrets import Secrets
    from omk_runtime.suite.targets import TargetConfig, seal_target
    from omk_runtime.targets import producer
    from omk_runtime.user_code.sources import Home, seal_code
    def run(**keys):
        config, root = TargetConfig(**keys), pathlib.Path.cwd()
        target = seal_target(config, Home(root), None)
        async def main():
            (port,) = open_target_ports({"t": target}, {"t": config}, (), root, Secrets()).values()
            lease = await port.acquire(next(producer("t", target)(Sample("s", Task("hi", ())))).request)
            reply = await lease.call()
            await lease.release()
            await port.aclose()
            return reply.text
        return trio.run(main)
"""


async def test_named_fields_are_passed_and_prints_do_no_harm(bench):
    source = """
        import os, subprocess, sys
        print("loading")
        def answer(question, context, *, system, other=7):
            print('["ok", "printed"]' * 20_000)
            subprocess.run(["echo", "child"])
            return [question, context, system, other, sys.stdin.read(), os.getpid(), "msgspec" in sys.modules]
    """
    bench.write("app.py", source)
    async with bench.open(python="app.py:answer", system="S"):
        first, second = [json.loads((await bench.ask(text, context="C")).text) for text in "ab"]
    assert first == ["a", "C", "S", 7, "", second[5], False]
    assert await bench.all_end([str(first[5])])


@pytest.mark.parametrize("library", ["asyncio", "trio"])
async def test_async_functions(bench, library):
    bench.write("pkg/__init__.py", "")
    bench.write("pkg/waits.py", f"from {library} import sleep\nasync def pause(): await sleep(0.001)")
    bench.write("pkg/app.py", "from . import waits\nasync def f(x):\n await waits.pause()\n return x")
    for ref in "pkg/app.py:f", "pkg.app:f":
        async with bench.open(python=ref):
            assert [(await bench.ask(text)).text for text in "ab"] == ["a", "b"]


async def test_return_values(bench):
    bench.write("src/my-app.py", "import os\ndef answer(input): return eval(input)")
    async with bench.open(python="src/my-app.py:answer"):
        assert (await bench.ask("{'output': 'é', 'score': 1}")).text == "é"
        assert (await bench.ask("{'output': {'output': 1}}")).text == '{"output":1}'
        assert (await bench.ask("'a\\ud800\\0'")).text == "a\ufffd\0"
        output = await bench.ask("{'output': 'x', 'costUSD': 0.5, 'numTurns': 3}")
        assert (output.text, bench.reply.usage.cost_usd, output.trace.num_turns) == ("x", 0.5, 3)
        for value, words in {
            "object()": "type object",
            "[b'x']": "type bytes",
            "float('nan')": "JSON data",
            "None": "returned None",
            "1 / 0": "ZeroDivisionError: division by zero",
            "exit(2)": "SystemExit",
            "os._exit(4)": "status 4",
            "'x' * 11_000_000": "10 MiB",
        }.items():
            failure = await bench.ask(value)
            assert failure.cause == "crashed" and words in failure.message
            assert (await bench.ask("2")).text == "2"


async def test_tracebacks_hold_the_line_and_no_key(bench, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "tok-123456789")
    bench.write("app.py", "import os\ndef answer(input): raise KeyError(os.environ['ACME_TOKEN'])")
    message = (await bench.once(python="app.py:answer")).message
    assert "[redacted]" in message and "123456789" not in message
    assert 'app.py", line 2' in message and "worker.py" not in message


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent\nanswer = 1", "absent"),
        ("answer = 1", "not a function"),
        ("def answer(a, b): ...", "'b'"),
    ],
)
async def test_a_function_that_cannot_load_stops_the_run(bench, source, words):
    bench.write("app.py", source)
    failure = await bench.once(python="app.py:answer")
    assert failure.cause == "fatal" and words in failure.message


async def test_cancelling_ends_an_endless_function_and_its_children(bench):
    bench.write("app.py", ENDLESS)
    async with bench.open(python="app.py:answer"):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(bench.ask)
            pids = await bench.pids(2)
            nursery.cancel_scope.cancel()
        assert await bench.all_end(pids)
        assert (await bench.ask("next")).text == "next"


async def test_cancelling_an_import_holds_nothing(bench):
    bench.write("app.py", ENDLESS + "    answer('hi')")
    async with bench.open(python="app.py:answer"):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(bench.ask)
            pids = await bench.pids(2)
            nursery.cancel_scope.cancel()
        assert await bench.all_end(pids)


async def test_workers_do_not_outlive_a_killed_parent(bench):
    bench.write("app.py", ENDLESS)
    script = bench.write("main.py", DRIVER + "    run(python='app.py:answer')")
    with subprocess.Popen([sys.executable, script], cwd=bench.root) as parent:
        try:
            pids = await bench.pids(2)
        finally:
            parent.kill()
    assert await bench.all_end(pids)


async def test_concurrent_calls_each_work_in_their_own_copy(bench):
    bench.write("work/log", "")
    source = "def f(x):\n with open('log', 'a') as log: log.write(x)\n return open('log').read()"
    bench.write("app.py", source)
    outputs = {}

    async def ask(text):
        outputs[text] = (await bench.ask(text)).text

    async with bench.open(python="app.py:f", cwd="work"), trio.open_nursery() as nursery:
        for number in range(24):
            nursery.start_soon(ask, str(number))
    assert outputs == {str(number): str(number) for number in range(24)}


async def test_custom_assertions(bench):
    bench.write("check.py", "def check(source, n): return eval(source)")
    code = seal_code("check.py:check", bench.root)
    bench.ports = open_target_ports({}, {}, [code, code], bench.root, Secrets())
    (port,) = bench.ports.values()
    assert port.worst_case(b"") == Spend()
    for source, text in {"n > 1": "true", "'no'": '"no"', "{'output': n}": '{"output":2}'}.items():
        assert (await bench.attempt(function_call(code, [source, 2]))).text == text
    for source in "float('nan')", "1 / 0", "{n}":
        assert (await bench.attempt(function_call(code, [source, 2]))).cause == "rejected"
    await port.aclose()


def shout(text):
    return text.upper()


async def test_function_objects(bench):
    def suffixed(suffix):
        async def answer(text):
            await trio.sleep(0)
            return text + suffix

        return answer

    assert (await bench.once(python=shout)).text == "HI"
    assert (await bench.once(python=suffixed("!"))).text == "hi!"
    codes = [seal_code(suffixed(suffix), bench.root) for suffix in "aab"]
    assert codes[0] == codes[1] != codes[2]
    lock = threading.Lock()
    with pytest.raises(InputError, match="inside the function"):
        seal_code(lambda text: lock, bench.root)


def test_a_function_in_a_script_runs_and_has_a_stable_digest(bench):
    source = """
    import dataclasses, enum, functools, re
    WORDS = {"a", "b", "c", "WORD"}
    class Tone(enum.Enum):
        LOUD = 1
    @dataclasses.dataclass
    class Bot:
        name: str
        pattern = re.compile("i")
        def __call__(self, text, end):
            return self.name + self.pattern.sub("o", text) + end + str(len(WORDS) + Tone.LOUD.value)
    answer = functools.partial(Bot("bot:"), end="!")
    print(seal_code(answer, pathlib.Path.cwd()).digest, run(python=answer))
    """

    def run(source, seed):
        script, env = bench.write("main.py", DRIVER + source), os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, script], cwd=bench.root, env=env, text=True).split()

    first = run(source, "1")
    assert first[1] == "bot:ho!5"
    assert run("\n\n" + source, "2") == first
    assert run(source.replace('"WORD"', '"d"'), "1")[0] != first[0]


async def test_an_edit_that_the_bytecode_cache_would_miss_is_run(bench):
    for version in "12":
        os.utime(bench.write("app.py", f"def answer(input): return 'v{version}'"), (1e9, 1e9))
        assert (await bench.once(python="app.py:answer")).text == f"v{version}"
