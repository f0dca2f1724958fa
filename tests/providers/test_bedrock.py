import json
import os
import sys

import botocore.session
import msgspec
import pytest
from botocore.exceptions import ClientError, EventStreamError
from msgspec.structs import replace

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Message, Tool
from omk_runtime.providers import Price, ProviderConfig, price_of, seal_model
from tests import fake_clouds
from tests.fake_clouds import BEDROCK_KEY, SESSION_TOKEN, as_stream, aws_error, frame, frames_of

ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/agent1"
MODELS = {
    "eu.amazon.agent-v1:0": "/model/eu.amazon.agent-v1%3A0/converse",
    ARN: f"/model/{ARN.replace(':', '%3A').replace('/', '%2F')}/converse",
    "global.anthropic.claude-agent-5": "/anthropic/v1/messages",
    "global.openai.gpt-6-agent": "/openai/v1/responses",
}
ECHO = "bedrock/amazon.echo-v1:0"
HI = [{"role": "user", "content": [{"text": "hi"}]}]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}


@pytest.fixture(autouse=True)
def aws(bare_environment, serve, monkeypatch, tmp_path):
    """The stand-in, which gives any scripted `replies` first."""
    fake_clouds.isolate(monkeypatch, tmp_path)
    server = serve(lambda request: server.replies.pop() if server.replies else fake_clouds.bedrock(request))
    server.replies = []
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
    return server


def sdk(**keys):
    return botocore.session.Session().create_client("bedrock-runtime", "eu-west-1", **keys)


def sealed(ref, params=None, **config):
    configs = {ref.partition("/")[0]: msgspec.convert(config, ProviderConfig)}
    return seal_model(ref, params or {}, configs, capped=False)


def test_botocore_takes_the_stand_in_for_bedrock(aws):
    bedrock = sdk()
    reply = bedrock.converse(
        modelId=ARN, messages=[{"role": "user", "content": [{"text": 'call:add {"a": 1}'}]}]
    )
    thought, use = reply["output"]["message"]["content"]
    assert (thought["reasoningContent"]["reasoningText"]["signature"], use["toolUse"]["input"]) == (
        "c2ln",
        {"a": 1},
    )
    assert (reply["stopReason"], reply["usage"]["cacheReadInputTokens"]) == ("tool_use", 800)
    events = list(bedrock.converse_stream(modelId="amazon.echo-v1:0", messages=HI)["stream"])
    deltas = [each["contentBlockDelta"]["delta"] for each in events if "contentBlockDelta" in each]
    assert "".join(delta.get("text", "") for delta in deltas) == "hi"
    assert (events[-2], events[-1]["metadata"]["usage"]) == (
        {"messageStop": {"stopReason": "end_turn"}},
        reply["usage"],
    )
    with pytest.raises(bedrock.exceptions.ValidationException, match="alternate"):
        bedrock.converse(modelId=ARN, messages=HI * 2)
    aws.replies.append(as_stream([frame("throttlingException", {"message": "Slow down"}, "exception")]))
    with pytest.raises(EventStreamError, match=r"throttlingException.*Slow down"):
        list(bedrock.converse_stream(modelId=ARN, messages=HI)["stream"])
    with pytest.raises(ClientError, match="InvalidSignatureException"):
        sdk(aws_access_key_id=fake_clouds.ACCESS_KEY, aws_secret_access_key="x").converse(
            modelId=ARN, messages=HI
        )


async def test_a_request_is_what_botocore_sends(aws, client, monkeypatch):
    monkeypatch.setenv("TEAM", "search")
    params = {
        "max_tokens": 9,
        "top_p": 0.5,
        "stop": "END",
        "top_k": 3,
        "service_tier": "flex",
        "team": "${TEAM}",
    }
    messages = [Message("system", "Be brief."), Message("user", "é"), Message("user", "hi")]
    call = client(f"bedrock/{ARN}", params | {"toolConfig": {"toolChoice": {"any": {}}}})
    await call(messages, tools=[Tool("now")], schema=SCHEMA)
    schema = '{"properties":{"n":{"type":"integer","description":"{\\"minimum\\":1}"}},"required":["n"],'
    schema += '"type":"object","additionalProperties":false}'
    tool = {"toolSpec": {"name": "now", "inputSchema": {"json": {"type": "object", "properties": {}}}}}
    structure = {"jsonSchema": {"name": "output", "schema": schema}}
    sdk().converse(
        modelId=ARN,
        system=[{"text": "Be brief."}],
        messages=[{"role": "user", "content": [{"text": "é"}, {"text": "hi"}]}],
        inferenceConfig={"maxTokens": 9, "topP": 0.5, "stopSequences": ["END"]},
        additionalModelRequestFields={"top_k": 3, "team": "search"},
        serviceTier={"type": "flex"},
        toolConfig={"tools": [tool], "toolChoice": {"any": {}}},
        outputConfig={"textFormat": {"type": "json_schema", "structure": structure}},
    )
    ours, theirs = aws.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["x-amz-security-token"] == theirs.headers["x-amz-security-token"] == SESSION_TOKEN


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize("model", MODELS)
async def test_each_model_goes_through_a_tool_loop_in_its_protocol(aws, client, monkeypatch, model, has_key):
    if has_key:
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", BEDROCK_KEY)
    plain, streamed = client(f"bedrock/{model}"), client(f"bedrock/{model}", stream=True)
    messages, tools = [Message("user", 'call:add {"a": 1} call:now')], [Tool("add", "Adds."), Tool("now")]
    asked = await plain(messages, tools=tools)
    assert replace(await streamed(messages, tools=tools), first_token_ms=None) == asked
    assert [(each.name, each.arguments) for each in asked.tool_calls] == [("add", {"a": 1}), ("now", {})]
    messages.append(Message("assistant", "", asked.tool_calls, native=asked.native))
    messages += [Message("tool", f"{each.name}!", tool_call_id=each.id) for each in asked.tool_calls]
    assert (await streamed(messages, tools=tools)).text == "add! | now!"
    assert aws.requests[0].path == MODELS[model]
    assert ("x-amz-date" not in aws.requests[0].headers) == has_key
    assert (b'"signature":"c2ln"' in aws.requests[-1].raw) == (plain.model.protocol == "converse")


async def test_converse_gives_endings_usage_and_cost(aws, client):
    reply = await client(ECHO, prices={ECHO: Price(1, 10, cache_read=0.1)})()
    assert (reply.text, reply.reasoning, reply.usage.input_tokens) == ("hi", "Hm.", 1000)
    assert reply.usage.usd == pytest.approx((200 + 80 + 500) / 1e6)
    assert [(await client(f"bedrock/a.{x}-v1:0")()).stop for x in ("cut", "refuse")] == [
        "truncated",
        "refused",
    ]
    cited = [{"text": "It is "}, {"citationsContent": {"content": [{"text": "Paris"}], "citations": []}}]
    for reason, stop in ("end_turn", "finished"), ("malformed_model_output", "bad-tool-call"):
        aws.replies.append({"output": {"message": {"content": cited}}, "stopReason": reason})
        reply = await client(ECHO)()
        assert (reply.text, reply.stop, reply.usage.tokens) == ("It is Paris", stop, None)


async def test_no_part_of_a_stream_is_an_answer(aws, client):
    frames, call = list(frames_of(fake_clouds.converse("echo", {"messages": HI}))), client(ECHO, stream=True)
    broken = [frames[:cut] for cut in range(len(frames))]
    broken += [[*frames[:-1], frames[-1][:-1]], [frames[0], frames[1].replace(b"Hm", b"Ho"), *frames[2:]]]
    for each in broken:
        aws.replies.append(as_stream(each))
        failure = await call()
        assert (failure.cause, failure.billed) == ("transient", True)
    aws.replies.append(
        as_stream([*frames[:3], frame("throttlingException", {"message": "Slow"}, "exception")])
    )
    assert (await call()).cause == "rate-limited"


@pytest.mark.parametrize(
    ("status", "name", "message", "cause", "words"),
    [
        (429, "Throttling", "Too many tokens, please wait before trying again.", "rate-limited", ""),
        (429, "ModelNotReady", "Not ready.", "rate-limited", ""),
        (408, "ModelTimeout", "Timed out.", "transient", ""),
        (424, "ModelError", "The model failed.", "transient", ""),
        (403, "AccessDenied", "You don't have access to the model.", "fatal", "AWS credentials"),
        (403, "ExpiredToken", "The security token is expired", "fatal", "AWS credentials"),
        (404, "ResourceNotFound", "Model use case details have not been submitted.", "fatal", "model's name"),
        (400, "Validation", "The provided model identifier is invalid.", "fatal", "model's name"),
        (400, "Validation", "Model ID x with on-demand throughput isn’t supported.", "fatal", "`global.`"),
        (
            400,
            "Validation",
            "This model doesn't support the outputConfig field.",
            "fatal",
            "bedrock.json_mode",
        ),
        (400, "Validation", "This model doesn't support documents.", "fatal", "attachments"),
        (400, "Validation", "This model doesn't support tool use.", "fatal", "another model"),
        (400, "Validation", "Input is too long for requested model.", "rejected", "Shorten"),
    ],
)
async def test_errors(aws, client, status, name, message, cause, words):
    aws.replies.append(aws_error(status, f"{name}Exception", message))
    failure = await client(ECHO)()
    assert (failure.cause, failure.billed, words in failure.message) == (cause, False, True), failure


async def test_a_refused_signature_stops_the_run_and_shows_no_token(client):
    failure = await client(ECHO, region="us-east-1")()
    assert (failure.cause, "x-amz-security-token:[redacted]" in failure.message) == ("fatal", True)


async def test_a_profile_gives_the_region_and_the_keys(aws, client, monkeypatch, tmp_path):
    keys = {"Version": 1, "AccessKeyId": fake_clouds.ACCESS_KEY, "SecretAccessKey": fake_clouds.SECRET_KEY}
    (tmp_path / "keys.json").write_text(json.dumps(keys))
    profile = f"[profile work]\nregion = eu-west-1\ncredential_process = cat {tmp_path}/keys.json\n"
    (tmp_path / "aws-config").write_text(profile)
    for name in ("REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.delenv(f"AWS_{name}")
    with pytest.raises(InputError, match="Bedrock needs a region"):
        client(ECHO)
    with pytest.raises(InputError, match=r"profile \(wrok\) could not be found"):
        client(ECHO, profile="wrok")
    failure = await client(ECHO, region="eu-west-1")()
    assert (failure.cause, "aws sso login" in failure.message, aws.requests) == ("fatal", True, [])
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "another-key")
    assert (await client(ECHO, profile="work")()).text == "hi"


async def test_an_address_in_the_suite_gets_a_signature_but_no_key_that_it_does_not_name(
    aws, client, monkeypatch
):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", BEDROCK_KEY)
    for more in ({}, {"api_key_env": "AWS_BEARER_TOKEN_BEDROCK"}):
        assert (await client(ECHO, base_url=aws.url, **more)()).text == "hi"
    assert [each.headers["authorization"].split()[0] for each in aws.requests] == [
        "AWS4-HMAC-SHA256",
        "Bearer",
    ]


async def test_only_a_signature_and_a_converse_stream_need_the_extra(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(InputError, match="needs the `bedrock` extra"):
        client(ECHO)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", BEDROCK_KEY)
    assert (await client(ECHO)()).text == "hi"
    with pytest.raises(InputError, match="stream needs the `bedrock` extra"):
        client(ECHO, stream=True)


async def test_the_mantle_endpoint_is_signed_under_its_own_name(client):
    port = client("bedrock/qwen.qwen3-32b", base_url="https://bedrock-mantle.us-west-2.api.aws").port
    lease = await port.acquire(b"{}")  # which connects to nothing
    assert "/us-west-2/bedrock-mantle/aws4_request" in lease.headers["authorization"]
    assert port.model.protocol == "openai"


@pytest.mark.parametrize("region", ["us-east-1", "us-gov-west-1", "cn-north-1", "eusc-de-east-1"])
def test_the_address_is_botocores(monkeypatch, region):
    monkeypatch.delenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
    theirs = botocore.session.Session().create_client("bedrock-runtime", region).meta.endpoint_url
    assert sealed(ECHO, region=region).base_url == theirs


def test_prices_are_those_of_the_inference_profile():
    name = "anthropic.claude-sonnet-4-5-20250929-v1:0"
    models = [sealed(f"bedrock/{area}.{name}") for area in ("global", "us")]
    assert [(each.protocol, price_of(each, {}).input) for each in models] == [
        ("converse", 3),
        ("converse", 3.3),
    ]
    assert price_of(replace(models[0], params={"service_tier": "priority"}), {}) is None


def test_a_server_of_ones_own_may_still_be_named_bedrock():
    model = sealed("bedrock/claude", base_url="http://127.0.0.1:4000/v1")
    assert replace(model, provider="p") == sealed("p/claude", base_url="http://127.0.0.1:4000/v1")


@pytest.mark.parametrize(
    ("ref", "params", "config", "words"),
    [
        (ECHO, {}, {"region": "evil.example/"}, "is not a region"),
        (ECHO, {}, {"project": "acme"}, "`project` goes with `vertex`"),
        (ECHO, {"inferenceConfig": {"maxTokens": 9}}, {}, "omk sets `inferenceConfig`"),
        ("openai/m", {}, {"region": "eu"}, "`region` goes with `bedrock` or `vertex`"),
        ("openai/m", {}, {"protocol": "converse"}, "`protocol` goes with `bedrock`"),
    ],
)
def test_mistakes_are_refused(ref, params, config, words):
    with pytest.raises(InputError, match=words):
        sealed(ref, params, **config)


async def test_a_credential_process_that_prints_the_wrong_shape_is_refused(client, tmp_path):
    (tmp_path / "aws-config").write_text("[profile odd]\ncredential_process = echo []\n")
    failure = await client(ECHO, profile="odd")()
    assert (failure.cause, "aws sso login" in failure.message) == ("fatal", True)


async def test_credentials_may_end_in_a_line_break(client, monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        monkeypatch.setenv(name, os.environ[name] + "\r")
    assert (await client(ECHO)()).text == "hi"
