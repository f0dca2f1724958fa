"""What particular servers need, seen in the requests that reach a server or a proxy on loopback."""

import pytest

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Tool
from omk_runtime.providers import Price, ProviderConfig, price_of, seal_model, worst_case
from omk_runtime.providers.dialects import check_schema
from tests.suites import completion

PRICES = {"openai/m": Price(2, 10), "anthropic/m": Price(2, 10)}
REPLIES = {
    "/v1/messages": {"content": [{"type": "text", "text": "a"}]},
    "/openai/v1/responses": {"output": []},
}


@pytest.fixture
def server(serve, monkeypatch):
    for name in "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY":
        monkeypatch.setenv(name, "test")
    return serve(lambda request: REPLIES.get(request.path, completion("a")))


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


@pytest.mark.parametrize("host", ["api.openai.com", "eu.api.openai.com"])
async def test_openai_is_asked_to_keep_nothing(server, client, host):
    await client(params={"max_tokens": 5}, base_url=f"http://{host}/v1", proxy=server.url)()
    await client(params={"store": True}, base_url=f"http://{host}/v1", proxy=server.url)()
    await client(base_url=server.url)()
    assert [each.body.get("store") for each in server.requests] == [False, True, None]
    assert server.requests[0].body["max_completion_tokens"] == 5


async def test_a_tool_loop_on_azure_asks_for_its_reasoning(server, client):
    ask = client("azure/m", base_url=server.url, protocol="openai-responses")
    await ask(tools=[Tool("look")])
    await ask()
    assert [each.body.get("include") for each in server.requests] == [["reasoning.encrypted_content"], None]


async def test_anthropic_is_told_in_words_what_it_cannot_enforce(server, client):
    schema = closed(
        either={"oneOf": [{"type": "object", "properties": {"a": {"type": "integer", "minimum": 1}}}]},
        pair={"type": "array", "prefixItems": [{"type": "string"}]},
        phone={"type": "string", "format": "phone"},
        day={"type": "string", "format": "date"},
    )
    await client(base_url=server.url, protocol="anthropic")(schema=schema)
    told = {"a": {"type": "integer", "description": '{"minimum":1}'}}
    assert server.requests[0].body["output_config"]["format"]["schema"] == closed(
        either={"anyOf": [{"type": "object", "properties": told, "additionalProperties": False}]},
        pair={"type": "array", "description": '{"prefixItems":[{"type":"string"}]}'},
        phone={"type": "string", "description": '{"format":"phone"}'},
        day={"type": "string", "format": "date"},
    )


async def test_strict_is_asked_only_of_a_schema_that_can_have_it(server, client):
    text = {"type": "string"}
    schemas = [
        closed(oneOf=text),
        closed(a={"oneOf": [text]}),
        closed(a={"type": "array", "uniqueItems": True}),
    ]
    for schema in *schemas, {"type": "array", "items": text}:
        await client(base_url=server.url)(schema=schema)
    asked = [each.body["response_format"]["json_schema"]["strict"] for each in server.requests]
    assert asked == [True, False, False, False]


@pytest.mark.parametrize(
    ("ref", "schema", "says"),
    [
        (
            "anthropic/m",
            closed(a={"type": "object", "additionalProperties": {"type": "string"}}),
            "left open",
        ),
        ("openai/m", {"type": "array"}, "only a schema of an object"),
    ],
)
def test_a_schema_that_a_server_cannot_follow_is_refused(ref, schema, says):
    with pytest.raises(InputError, match=says):
        check_schema(schema, seal_model(ref, {}, {}, capped=False))


@pytest.mark.parametrize(
    ("ref", "params", "body", "usd"),
    [
        ("openai/m", {}, {"service_tier": "priority"}, 2.5 * 1200),
        ("openai/m", {}, {"service_tier": "default"}, 1200),
        ("openai/m", {"prompt_cache_options": {"ttl": "12h"}}, {"written": 100}, 1400),
        ("anthropic/m", {}, {"inference_geo": "us"}, 1.1 * 1200),
        ("anthropic/m", {}, {"iterations": [{"type": "compaction", "input_tokens": 50}]}, 1300),
    ],
)
async def test_what_the_account_or_a_parameter_adds_is_priced(
    serve, client, monkeypatch, ref, params, body, usd
):
    usage = {"prompt_tokens": 100, "completion_tokens": 100, "input_tokens": 100, "output_tokens": 100}
    usage |= body | {"prompt_tokens_details": {"cache_write_tokens": body.get("written")}}
    reply = completion("a", **usage) | REPLIES["/v1/messages"] | body
    ask = client(ref, params | {"max_tokens": 100}, PRICES, base_url=serve(lambda request: reply).url)
    assert (await ask()).usage.estimated_usd == pytest.approx(usd / 1e6)
    assert ask.port.worst_case(b"x" * 100).usd >= usd / 1e6


def test_list_prices_know_regions_and_azure():
    def listed(url, **params):
        return price_of(seal_model("p/gpt-5", params, {"p": ProviderConfig(base_url=url)}, capped=True), {})

    plain, azure = listed("https://api.openai.com/v1"), "https://acme.services.ai.azure.com/openai/v1"
    assert listed("https://eu.api.openai.com/v1").output == pytest.approx(1.1 * plain.output)
    assert listed(azure, service_tier="flex").output == listed(azure).output == plain.output


def test_a_tier_that_the_suite_sets_is_not_reserved_at_the_dearest():
    open_, pinned = (seal_model("openai/m", p, {}, capped=True) for p in ({}, {"service_tier": "default"}))
    assert worst_case(open_, Price(2, 10), b"").usd == 2.5 * worst_case(pinned, Price(2, 10), b"").usd


async def test_an_answer_to_an_input_that_ollama_cut_is_no_answer(serve, client):
    ask = client("ollama/m", base_url=serve(lambda request: completion("a", prompt_tokens=2050)).url)
    assert "OLLAMA_CONTEXT_LENGTH" in (await ask("some word " * 2100)).message
    assert (await ask("some word " * 1000 + " -\n" * 9000)).text == "a"
