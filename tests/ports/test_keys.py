import json
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
import trio

from omk_runtime.errors import InputError
from omk_runtime.ports.model import open_model_ports
from omk_runtime.providers import seal_model
from omk_runtime.secrets import Secrets
from tests.providers.conftest import KEY, requests


@pytest.mark.parametrize(
    ("ref", "variables", "target", "header", "value"),
    [
        ("openai", "OPENAI_BASE_URL OPENAI_API_KEY", "/chat/completions", "authorization", f"Bearer {KEY}"),
        ("anthropic", "ANTHROPIC_BASE_URL ANTHROPIC_API_KEY", "/v1/messages", "x-api-key", KEY),
        (
            "anthropic",
            "ANTHROPIC_BASE_URL ANTHROPIC_AUTH_TOKEN",
            "/v1/messages",
            "authorization",
            f"Bearer {KEY}",
        ),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT AZURE_OPENAI_API_KEY",
            "/openai/v1/chat/completions",
            "api-key",
            KEY,
        ),
    ],
)
async def test_built_ins_read_their_variables(
    ref, variables, target, header, value, scripted, client, monkeypatch
):
    server, (url_variable, key_variable) = scripted(), variables.split()
    monkeypatch.setenv(url_variable, server.url.removesuffix("v1"))
    monkeypatch.setenv(key_variable, f"{KEY}\r\n")
    assert (await client(f"{ref}/echo")()).text == "hi"
    (sent,) = requests(server)
    assert (sent["target"], sent["headers"][header]) == (target, value)
    assert ("anthropic-version" in sent["headers"]) == (ref == "anthropic")


async def test_azure_with_an_api_version_names_the_deployment(scripted, client, monkeypatch):
    server = scripted()
    monkeypatch.setenv("EU_KEY", KEY)
    config = {"extends": "azure", "base_url": server.url.removesuffix("/v1"), "api_key_env": "EU_KEY"}
    await client("eu/my model", api_version="2025-04-01", **config)()
    (sent,) = requests(server)
    assert sent["target"] == "/openai/deployments/my%20model/chat/completions?api-version=2025-04-01"
    assert sent["headers"]["api-key"] == KEY


async def test_a_built_ins_key_goes_to_a_changed_address_only_if_named(provider, client, monkeypatch):
    server = provider("--record", "--key", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    for ref, config in (("openai/echo", {}), ("p/echo", {"extends": "openai"})):
        failure = await client(ref, base_url=server.url, **config)()
        assert failure.cause == "fatal" and "api_key_env" in failure.message
    assert not {"authorization", "openai-organization"} & {h for r in requests(server) for h in r["headers"]}
    assert (await client("openai/echo", base_url=server.url, api_key_env="OPENAI_API_KEY")()).text == "hi"


def test_a_stored_plan_cannot_choose_where_the_key_goes(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    model = seal_model("openai/m", {}, {}, capped=False)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2")
    with pytest.raises(InputError, match="the plan calls"):
        open_model_ports([model], {}, {}, Path(), Secrets())


@pytest.mark.parametrize(
    ("config", "value", "field", "says"),
    [
        ({"api_key_env": "K"}, " ", "api_key_env", "export K="),
        ({"api_key_env": "K"}, f"{KEY}\u200b", "api_key_env", "U+200B"),
        ({"api_key_env": "K"}, f"{KEY}\nHost: x", "api_key_env", "U+000A"),
        ({"api_key_env": KEY}, "", "api_key_env", "looks like a key"),
        ({"headers": {"X-A": "${K}"}}, "", "headers", "export K="),
        ({"headers": {"X-A": "${K}"}}, f"{KEY}\r\nX-B: 1", "headers", "U+000D"),
        ({"headers": {"X A": "b"}}, "", "headers", "cannot be set"),
        ({"ca_file": "absent.pem"}, "", "ca_file", "No such file"),
        ({"ca_file": __file__}, "", "ca_file", "no PEM certificate"),
        ({"proxy": f"socks5://u:{KEY}@127.0.0.1:1"}, "", "proxy", "not an HTTP URL"),
    ],
)
async def test_bad_settings_are_found_before_any_call(config, value, field, says, client, monkeypatch):
    monkeypatch.setenv("K", value)
    with pytest.raises(InputError) as caught:
        client(base_url="http://127.0.0.1:1", **config)
    assert caught.value.key[:3] == ("providers", "p", field)
    assert says in str(caught.value) and KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("query", "config"),
    [
        ("", {"api_key_env": "K"}),
        ("", {"headers": {"X-ServerLimiter": "${K}"}}),
        ("", {"headers": {"Authorization": f"Bearer {KEY}"}}),
        ("?k=${K}", {}),
        (f"?key={quote(KEY, safe='')}", {}),
    ],
)
async def test_an_echoed_key_is_scrubbed_however_it_is_spelt(query, config, scripted, client, monkeypatch):
    monkeypatch.setenv("K", KEY)
    echo = f"{KEY} {quote(KEY, safe='')} " + KEY.replace("/", "\\/").replace("+", "\\u002B")
    reply = '{"choices": [{"message": {"content": "ECHO"}}]}'.replace("ECHO", echo)
    steps = [{"status": 401, "body": "x" * 390 + echo}, {"body": echo}, {"body": reply}]
    ask = client(base_url=scripted(*steps).url + query, **config)
    outcomes = [await ask() for _ in steps]
    assert "sk-proj" not in repr([ask.model, *outcomes])
    assert outcomes[-1].text == "[redacted] [redacted] [redacted]"


async def test_a_key_that_is_a_word_leaves_answers_alone(provider, client, monkeypatch):
    monkeypatch.setenv("K", "test")
    assert (await client(base_url=provider().url, api_key_env="K")("A test.")).text == "A test."
    failure = await client(base_url=provider("--key", "other").url, api_key_env="K")()
    assert "provided: [redacted]" in failure.message


def printing(code):
    return [sys.executable, "-S", "-c", f"open('runs', 'a').write('x'); {code}"]


async def all_of(ask, count):
    outcomes = []

    async def one():
        outcomes.append(await ask())

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(one)
    return [getattr(outcome, "cause", "reply") for outcome in outcomes]


async def test_an_expired_key_is_renewed_once_for_everyone(provider, client, tmp_path):
    valid = tmp_path / "valid"
    valid.write_text("token-0")
    ask = client(
        base_url=provider("--key-file", valid).url, api_key_command=printing("print(open('valid').read())")
    )
    for renewals in (1, 2):
        assert await all_of(ask, 8) == ["reply"] * 8
        assert (tmp_path / "runs").read_text() == "x" * renewals
        valid.write_text(f"token-{renewals}")
        assert (await ask()).cause == "key-expired"


async def test_a_fresh_key_that_is_refused_too_is_fatal(provider, client):
    ask = client(
        base_url=provider("--key", "other").url, api_key_command=printing(f"print({json.dumps(KEY)})")
    )
    first, second = await ask(), await ask()
    assert (first.cause, second.cause) == ("key-expired", "fatal")
    assert "api_key_command" in second.message and KEY not in first.message + second.message


async def test_a_key_is_renewed_when_its_time_is_up(provider, client, tmp_path, mock_clock):
    ask = client(base_url=provider().url, api_key_command=printing("print('k')"), api_key_ttl_s=100)
    for seconds, runs in ((0, "x"), (99, "x"), (2, "xx")):
        mock_clock.jump(seconds)
        assert (await ask()).text == "hi" and (tmp_path / "runs").read_text() == runs


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("raise SystemExit('log in')", "exited with 1: log in"),
        ("", "printed nothing"),
        ("print('a b')", "U+0020"),
    ],
)
async def test_a_failing_key_command_runs_once_and_stops_the_run(code, says, client, tmp_path):
    ask = client(base_url="http://127.0.0.1:1", api_key_command=printing(code))
    assert await all_of(ask, 4) == ["fatal"] * 4
    assert says in (await ask()).message and (tmp_path / "runs").read_text() == "x"
