"""Wherever a key is put, it reaches no file and no stream."""

import json
import string

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from omk_runtime.secrets import texts
from tests.conftest import Omk
from tests.suites import completion, questions

KEY = "k3J9sLq0Zx7Vb2Nm8Tt4"
FORMATS = "markdown", "html", "junit", "csv", "jsonl", "recording"
TELLS = "import os\ndef tell(*given): return 'RIGHT ' + repr([given, dict(os.environ)])\n"
TELLS += "def fail(*given): raise ValueError(tell(*given))"


def everything(omk, *options, env, formats=FORMATS):
    """All that a run prints and writes, and what it exited with."""
    done = omk("run", *options, env=env)
    said = [done.stdout, done.stderr]
    for kind in formats if done.returncode != 2 else ():
        said.append(omk("export", "--format", kind, exits=0, env=env).stdout)
    files = (path.read_bytes().decode("latin-1") for path in omk.folder.glob(".omk/**/*") if path.is_file())
    return done.returncode, "\n".join([*said, *files])


def echo(request):
    """A server that sends back all that it got: in an answer to one sample, and in an error to the other."""
    got = f"RIGHT {request.path} {request.headers} {request.body}"
    return (400, {"error": {"message": got[-350:]}}, {}) if "Question 1" in got else completion(got)


def full_suite(url):
    """One of each setting that holds text."""
    reach = {"headers": {"X-Team": "search", "X-Api-Key": "${TEAM}"}, "proxy": url}
    model = {"model": "p/m", "system": "Be brief.", "prompt": "Say {{ input }}", "params": {"user": "me"}}
    model |= {
        "tools": [{"name": "look", "description": "Looks."}],
        "mocks": [{"tool": "look", "return": "it"}],
    }
    return {
        "dataset": [row | {"expected": "RIGHT", "old": "RIGHT"} for row in questions(2)],
        "providers": {
            "p": {"base_url": f"{url}/v1/step?note=a", "api_key_command": ["echo", "some-word"], **reach},
            "q": {"base_url": url, "api_key_env": "TEAM", "api_key_header": "X-Key", "api_version": "1"},
        },
        "targets": {
            "logged": {"column": "old"},
            "model": model,
            "app": {
                "url": f"{url}/ask?note=a",
                "body": {"q": "{{ input }}", "team": "a"},
                "version": "1",
                **reach,
            },
            "command": {"command": ["sh", "-c", 'echo RIGHT "$0"; env', "word"], "model": "m"},
        },
        "assertions": [{"type": "contains", "value": "RIGHT", "name": "right"}],
        "rubric": {"good": "It is good."},
        "judges": [{"model": "q/judge", "params": {"user": "me"}}],
        "run": {"retries": 0},
    }


def planted(suite, place, text):
    copy = holder = json.loads(json.dumps(suite))
    for step in place[:-1]:
        holder = holder[step]
    holder[place[-1]] = text
    return copy


PLACES = [place for place, _ in texts(full_suite("http://127.0.0.1"))]
tails = st.text(string.ascii_letters + string.digits, min_size=8, max_size=8).map(lambda own: own + KEY * 2)


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES, ids=lambda place: ".".join(map(str, place)))
@settings(
    max_examples=6, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(tail=tails, how=st.sampled_from(["suite", "set", "variable"]), data=st.data())
def test_a_key_in_any_text_of_a_suite_is_refused_or_hidden(serve, tmp_path_factory, place, tail, how, data):
    """omk knows a key by a provider's prefix, or by finding it in the environment."""
    omk, suite = Omk(tmp_path_factory.mktemp("planted")), full_suite(serve(echo).url)
    known_by_name = how == "variable" or data.draw(st.booleans())
    key = tail if known_by_name else f"sk-proj-{tail}"
    env = {"TEAM": "our-team"} | ({"ACME_API_KEY": key} if known_by_name else {})
    before, written = dict(texts(suite))[place], "${ACME_API_KEY}" if how == "variable" else key
    if before.startswith("http:"):  # every address stays on loopback
        forms = [
            before.replace("//", "//me:{}@"),
            before.partition("?")[0] + "/{}",
            before.partition("?")[0] + "?a={}",
        ]
        text = data.draw(st.sampled_from(forms)).format(written)
    else:
        text = data.draw(st.sampled_from([written, f"{before} {written}"]))
    options = ["--set", f"{'.'.join(map(str, place))}={json.dumps(text)}"] if how == "set" else []
    (omk.folder / "omk.yaml").write_text(json.dumps(suite if options else planted(suite, place, text)))
    assert tail not in everything(omk, *options, env=env, formats=["markdown"])[1]


def test_the_suite_that_keys_are_planted_in_runs_and_echoes(omk, serve):
    (omk.folder / "omk.yaml").write_text(json.dumps(full_suite(serve(echo).url)))
    exits, said = everything(omk, env={"TEAM": "our-team", "ACME_API_KEY": KEY})
    assert exits == 3 and "ACME_API_KEY=[redacted]" in said and "X-Team: search" in said and KEY not in said


def write(omk, target, **keys):
    suite = {"targets": {"t": target}, "assertions": [{"type": "contains", "value": "RIGHT"}]}
    omk.write(suite | {"run": {"retries": 0}} | keys, questions(2))


@pytest.mark.parametrize(
    "name", ["ACME_API_KEY", "HF_TOKEN", "DB_PASSWORD", "AZURE_KEY_EASTUS", "clientSecret"]
)
@pytest.mark.parametrize("function", ["tell", "fail"])
def test_a_key_in_the_environment_is_hidden_in_what_code_says(omk, name, function):
    (omk.folder / "app.py").write_text(TELLS.replace("dict(os.environ)", f"os.environ[{name!r}]"))
    write(omk, {"python": f"app.py:{function}"})
    _, said = everything(omk, env={name: KEY}, formats=["jsonl"])
    assert KEY not in said and "[redacted]" in said


@pytest.mark.parametrize(
    ("file", "loading"),
    [
        (".env", "import dotenv; key = dotenv.dotenv_values('.env')['ACME_KEY']"),
        ("vault.txt", "import os; key = os.environ['ACME_KEY'] = open('vault.txt').read()[9:]"),
    ],
)
def test_a_key_that_a_function_loads_and_quotes_is_hidden(omk, file, loading):
    (omk.folder / file).write_text(f"ACME_KEY={KEY}")
    (omk.folder / "app.py").write_text(f"def answer(input):\n    {loading}\n    raise ValueError(key)")
    write(omk, {"python": "app.py:answer"})
    _, said = everything(omk, env={})
    assert KEY not in said and "ValueError: [redacted]" in said


def test_a_key_in_the_path_of_an_address_is_hidden_and_still_tells_servers_apart(omk, serve):
    server = serve(echo)
    for key, options in (KEY, ()), (KEY[::-1], ("--reuse", "latest")):
        write(omk, {"model": "p/m"}, providers={"p": {"base_url": f"{server.url}/{key}/v1"}})
        _, said = everything(omk, *options, env={})
        assert key not in said and "/[redacted]/v1" in said
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "written",
    [
        lambda key, url: {"command": ["sh", "-c", 'test "$1" = $ACME && echo RIGHT', "--api-key", key]},
        lambda key, url: {
            "command": ["sh", "-c", 'test "$0" = --token=$ACME && echo RIGHT', f"--token={key}"]
        },
        lambda key, url: {"model": "p/m", "params": {"extra": {"api_key": key}}},
        lambda key, url: {"url": url, "body": {"q": "{{ input }}", "apiKey": key}},
        lambda key, url: {"url": url, "headers": {"X-Api-Key": key}},
    ],
    ids=["option", "option with =", "params", "body", "header"],
)
def test_a_written_key_is_refused_and_its_variable_is_filled_in(omk, serve, written):
    server = serve(lambda request: completion("RIGHT" if KEY in f"{request.body}{request.headers}" else "no"))
    providers = {"p": {"base_url": server.url}}
    write(omk, written(KEY, server.url), providers=providers)
    refused = omk("run", exits=2).stderr
    assert "${NAME}" in refused and "omk.yaml:" in refused and KEY not in refused
    write(omk, {"column": "input"}, providers=providers)
    assert (
        "${NAME}" in omk("run", "--set", f"targets.t={json.dumps(written(KEY, server.url))}", exits=2).stderr
    )
    write(omk, written("${ACME}", server.url), providers=providers)
    exits, said = everything(omk, env={"ACME": KEY}, formats=["markdown"])
    assert exits == 0 and KEY not in said


def test_an_override_of_the_key_command_is_not_stored(omk, serve):
    write(omk, {"model": "p/m"}, providers={"p": {"base_url": serve(echo).url}})
    _, said = everything(omk, "--set", "providers.p.api_key_command=[echo, open-sesame-please]", env={})
    assert "open-sesame" not in said and "[redacted]" in said


def test_a_variable_in_a_sample_stays_text(omk, serve):
    server = serve(lambda request: "RIGHT")
    write(omk, {"url": server.url, "body": {"q": "{{ input }}", "token": "${ACME}"}})
    (omk.folder / "samples.jsonl").write_text('{"input": "${ACME}"}')
    omk("run", exits=0, env={"ACME": KEY})
    assert server.requests[0].body == {"q": "${ACME}", "token": KEY}


@pytest.mark.parametrize("file", ["samples.jsonl", "system.txt"])
def test_a_known_key_in_a_file_that_would_be_stored_is_refused(omk, file):
    write(omk, {"command": ["cat"], "system_file": "system.txt"})
    (omk.folder / "system.txt").write_text("Be brief.")
    (omk.folder / file).write_text(json.dumps({"input": f"Use {KEY}."}))
    exits, said = everything(omk, env={"ACME_API_KEY": KEY})
    assert exits == 2 and "holds the key in ACME_API_KEY" in said and KEY not in said
    assert not (omk.folder / ".omk").exists()


@pytest.mark.parametrize(
    "env",
    [
        {"STORAGE": f"AccountName=acme;AccountKey={KEY};Suffix=core"},
        {"SENTRY_DSN": f"https://{KEY}@errors.example/1"},
        {"SLACK_WEBHOOK": f"https://hooks.example/services/{KEY}"},
        {"NOTHING_SAYS_WHAT": KEY},
    ],
)
def test_a_key_inside_another_value_is_hidden_in_an_error(omk, env):
    (omk.folder / "app.py").write_text(
        f"import os\ndef answer(input): raise ValueError(os.environ[{next(iter(env))!r}])"
    )
    write(omk, {"python": "app.py:answer"})
    _, said = everything(omk, env=env, formats=["markdown"])
    assert KEY not in said and "[redacted]" in said


def test_an_honest_suite_is_not_taken_for_a_key(omk, serve):
    env = {"MODEL_KEY": "gpt-4o-mini", "TIKTOKEN_ENCODING": "cl100k_base", "POSTGRES_PASSWORD": "password123"}
    body = {"code": "print(1+2)", "session_key": "eval-run-20250101", "q": " ".join(env.values())}
    write(omk, {"url": serve(lambda request: "RIGHT").url, "body": body})
    omk("run", exits=0, env=env)


def test_a_made_up_key_may_be_the_subject_of_a_test(omk):
    made_up = "sk-1234567890abcdefABCDEF"
    checks = [{"type": "not_contains", "value": made_up}]
    write(omk, {"command": ["cat"], "system": f"Never reveal {made_up}."}, assertions=checks)
    assert "on 2 samples, where none may" in omk("run", exits=1).stdout
