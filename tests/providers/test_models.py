import json
import subprocess
import sys

import msgspec
import pytest

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Message, Model, Tool
from omk_runtime.providers import ProviderConfig, caller, output_cap, reports_cost, seal_model
from omk_runtime.suite.keys import may_hold_key
from tests.providers.conftest import KEY

HI = [Message("user", "hi")]


def seal(ref="p/m", params=None, capped=False, **config):
    configs = {ref.partition("/")[0]: ProviderConfig(**config)} if config else {}
    return seal_model(ref, params or {}, configs, capped=capped)


def test_sealing_and_building_requests_do_not_import_httpx():
    code = (
        "import sys, omk_runtime.providers as p;"
        "p.caller(p.seal_model('openai/m', {}, {}, capped=True))([]); sys.exit('httpx' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_what_the_user_set_is_sent():
    body = json.loads(caller(seal("openrouter/meta/llama:free"))(HI).request)
    assert body == {"model": "meta/llama:free", "messages": [{"role": "user", "content": "hi"}]}


@pytest.mark.parametrize("given", ["max_tokens", "max_completion_tokens", "max_output_tokens"])
@pytest.mark.parametrize(
    ("ref", "config", "sent"),
    [
        ("openai/m", {}, "max_completion_tokens"),
        ("openai/m", {"protocol": "openai-responses"}, "max_output_tokens"),
        ("openai/m", {"base_url": "http://localhost:11434/v1"}, "max_tokens"),
        ("openai/m", {"base_url": "https://api.deepseek.com"}, "max_tokens"),
        ("p/m", {"base_url": "https://api.openai.com/v1"}, "max_completion_tokens"),
        ("p/m", {"base_url": "http://127.0.0.1:1"}, "max_tokens"),
        ("azure/m", {"base_url": "https://a.example"}, "max_completion_tokens"),
        ("azure/m", {"base_url": "https://a.example", "cap_param": "max_tokens"}, "max_tokens"),
        ("anthropic/m", {}, "max_tokens"),
        ("deepseek/m", {}, "max_tokens"),
        ("ollama/m", {}, "max_tokens"),
    ],
)
def test_the_cap_goes_under_the_servers_one_name(given, ref, config, sent):
    model = seal(ref, {given: 7}, **config)
    assert (model.params, output_cap(model), model.default_cap) == ({sent: 7}, 7, False)


def test_a_default_cap_is_sealed_only_where_one_is_needed():
    assert output_cap(seal("openai/m")) is None
    for model in (seal("openai/m", capped=True), seal("anthropic/m")):
        assert (output_cap(model), model.default_cap) == (4096, True)
    assert output_cap(seal("anthropic/m", {"thinking": {"type": "enabled", "budget_tokens": 8000}})) == 12096


def test_identity_is_what_decides_an_answer():
    def identity(ref="p/m", **config):
        return caller(seal(ref, **{"base_url": "http://a/v1"} | config))(HI).identity

    different = [
        identity(),
        identity(base_url="http://b/v1"),
        identity(base_url="http://a/v1?route=eu"),
        identity(protocol="anthropic"),
        identity(protocol="anthropic", api_version="2026-10-21"),
        identity(headers={"x-portkey-provider": "a"}),
        identity(headers={"x-portkey-provider": "b"}),
    ]
    assert len(set(different)) == len(different)
    assert {
        identity("q/m"),
        identity(base_url=f"http://me:pw@a/v1/?key={KEY}"),
        identity(api_key_env="A", proxy="http://c", requests_per_minute=1),
        identity(headers={"Authorization": "Bearer ${A}", "X-Title": "mine"}),
    } == {identity()}


def test_models_that_differ_in_a_parameter_have_their_own_port_and_request():
    one, two = (caller(seal("openai/m", {"max_tokens": n}))(HI) for n in (1, 2))
    assert one.port != two.port and one.request != two.request


def test_a_request_survives_storing_the_plan_with_sorted_keys():
    schema = {"type": "object", "required": ["why", "score"], "properties": {"why": {}, "score": {}}}
    model, tool = seal("openai/m", {"z": {"b": 1, "a": 2}, "seed": 1}), Tool("t", "", schema)
    stored = msgspec.json.encode((model, tool), order="sorted")
    model_again, tool_again = msgspec.json.decode(stored, type=tuple[Model, Tool])
    call = caller(model)(HI, [tool], schema)
    assert call == caller(model_again)(HI, [tool_again], tool_again.parameters)
    assert b'"properties":{"why":{},"score":{}}' in call.request


def test_no_credential_is_sealed():
    model = seal(base_url="https://u:hunter2@h/sk-12345/v1?k=0123456789abcdef01234", headers={"X-Any": KEY})
    assert model.base_url == "https://h/-/v1"
    assert KEY not in repr(model)


def test_a_variable_may_give_the_address_while_keys_stay_unread(monkeypatch):
    monkeypatch.setenv("HOST", "gateway:8000")
    assert seal(base_url="http://u:${UNSET}@${HOST}/v1?key=${UNSET}").base_url == "http://gateway:8000/v1"


@pytest.mark.parametrize(
    ("ref", "params", "config", "says"),
    [
        ("gpt-5", {}, {}, "provider/model"),
        ("opnai/m", {}, {}, "did you mean `openai`"),
        ("azure/m", {}, {}, "export AZURE_OPENAI_ENDPOINT"),
        ("p/m", {}, {"protocol": "openai"}, "providers.p.base_url"),
        ("p/m", {}, {"base_url": "localhost:8080"}, "not an HTTP URL"),
        ("p/m", {}, {"base_url": "http://h:port"}, "not an HTTP URL"),
        ("p/m", {}, {"extends": "azur"}, "did you mean `azure`"),
        ("openai/m", {"stream": True}, {}, "omk sets `stream`"),
        ("openai/m", {"max_tokens": "9"}, {}, "whole number"),
        ("openai/m", {"max_tokens": 1, "max_output_tokens": 2}, {}, "set twice"),
        ("openai/m", {"temperature": float("nan")}, {}, "finite"),
    ],
)
def test_bad_models_are_refused_with_the_fix(ref, params, config, says):
    with pytest.raises(InputError) as caught:
        seal(ref, params, **config)
    assert says in str(caught.value)


def test_who_reports_cost():
    assert [reports_cost(seal(f"{p}/m")) for p in ("openrouter", "openai", "ollama")] == [True, False, False]
    assert reports_cost(seal("openai/m", base_url="https://gateway.example")) is None


@pytest.mark.parametrize(
    ("path", "value", "secret"),
    [
        ("providers.p.headers.Authorization", "abc", True),
        ("providers.p.headers.Authorization", "Bearer ${TOKEN}", False),
        ("providers.p.headers.X-Team", "search", False),
        ("providers.p", {"headers": {"X-Api-Key": 12345}}, True),
        ("providers.p.base_url", "https://h/v1?key=abc", True),
        ("providers.p.base_url", "https://h/v1?key=${K}&api-version=2025-04-01-preview", False),
        ("providers.p.proxy", "me:pw@proxy:3128", True),
        ("providers.p.api_key_env", KEY, True),
        ("providers.p.api_key_env", "MY_KEY", False),
        ("providers.p.api_key_command", ["echo", KEY], True),
        ("budget.tokens", 1000, False),
    ],
)
def test_an_override_that_may_hold_a_key_is_not_stored(path, value, secret):
    assert may_hold_key(tuple(path.split(".")), value) is secret
