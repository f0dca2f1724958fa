import sys

import msgspec
import pytest
import trio

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Tool
from omk_runtime.providers import ProviderConfig, caller, price_of, seal_model
from omk_runtime.providers.models import for_embeddings
from tests import fake_clouds

CLAUDE, GEMINI = "claude-agent@20250929", "gemini-agent"
ASKED = 'call:add {"a": 1}'


@pytest.fixture(autouse=True)
def google(bare_environment, serve, monkeypatch, tmp_path):
    fake_clouds.isolate(monkeypatch, tmp_path)
    server = serve(vertex := fake_clouds.Vertex())
    server.vertex = vertex
    (tmp_path / "google.json").write_text(fake_clouds.service_account(server.url))
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.url)
    return server


def sealed(name, **config):
    return seal_model(f"vertex/{name}", {}, {"vertex": msgspec.convert(config, ProviderConfig)}, capped=False)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_request_for_claude_is_what_anthropics_sdk_sends(google, client, stream):
    import anthropic

    config = {"region": "us-east5", "project": "acme", "stream": stream}
    reply = await client(f"vertex/{CLAUDE}", {"max_tokens": 9}, **config)(ASKED, tools=[Tool("add", "Adds.")])
    assert reply.tool_calls[0].arguments == {"a": 1}
    ours, token = google.requests[-1], google.vertex.token
    tool = {"name": "add", "description": "Adds.", "input_schema": {"type": "object", "properties": {}}}
    with anthropic.AnthropicVertex(
        region="us-east5", project_id="acme", access_token=token, base_url=f"{google.url}/v1"
    ) as sdk:
        answer = sdk.messages.create(
            model=CLAUDE,
            max_tokens=9,
            messages=[{"role": "user", "content": ASKED}],
            tools=[tool],
            extra_body={"anthropic_version": "vertex-2023-10-16"},
            **({"stream": True} if stream else {}),
        )
        assert (list(answer)[-1].type if stream else answer.type) == ("message_stop" if stream else "message")
    theirs = google.requests[-1]
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["authorization"] == theirs.headers["authorization"]


async def test_gemini_is_called_where_and_as_whom_googles_sdk_calls_it(google, client, monkeypatch):
    from google.genai import Client
    from google.oauth2.credentials import Credentials

    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "pays")
    for stream in (False, True):
        reply = await client(f"vertex/{GEMINI}", region="europe-west1", stream=stream)(ASKED)
        assert (reply.tool_calls[0].name, reply.usage.tokens) == ("add", 25)
    ours = google.requests[-1]
    with Client(
        vertexai=True,
        project="from-file",
        location="europe-west1",
        credentials=Credentials(google.vertex.token, quota_project_id="pays"),
        http_options={"api_version": "v1"},
    ) as sdk:
        assert sdk.models.generate_content(model=GEMINI, contents="hi").text == "hi"
    theirs = google.requests[-1]
    location, _, model = theirs.path.removesuffix(":generateContent").partition("/publishers/")
    assert ours.path == f"{location}/endpoints/openapi/chat/completions"
    assert ours.body["model"] == model.replace("/models/", "/")
    for header in ("authorization", "x-goog-user-project"):
        assert ours.headers[header] == theirs.headers[header]


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west1"])
def test_the_address_is_that_of_both_sdks(monkeypatch, region):
    import anthropic
    from google.genai import Client
    from google.oauth2.credentials import Credentials

    monkeypatch.delenv("GOOGLE_VERTEX_BASE_URL")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", region)
    address = sealed(GEMINI).base_url
    with anthropic.AnthropicVertex(region=region, project_id="acme", access_token="x") as sdk:
        assert sdk.base_url == f"{address}/v1/"
    with Client(vertexai=True, project="acme", credentials=Credentials("x")) as sdk:
        assert sdk._api_client._http_options.base_url == f"{address}/"
    assert sealed(GEMINI, base_url=f"{address}/v1") == sealed(GEMINI)


async def test_one_token_serves_all_calls_until_it_is_refused_or_old(google, client):
    call, vertex = client(f"vertex/{GEMINI}"), google.vertex
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(call)
    assert (vertex.issued, len(google.requests)) == (1, 6)
    old, vertex.token, vertex.lasts_s = vertex.token, "ya29.AnotherToken9fQw81LmN0pTTa7", "0"
    failure = await call()
    assert (failure.cause, old in failure.message) == ("key-expired", False)
    assert [(await call(ASKED)).stop for _ in range(2)] == ["tool-calls"] * 2
    assert vertex.issued == 3


async def test_an_address_in_the_suite_gets_only_a_token_that_the_suite_names(google, client, monkeypatch):
    monkeypatch.delenv("GOOGLE_VERTEX_BASE_URL")
    monkeypatch.setenv("TOKEN", google.vertex.token)
    config = {"base_url": google.url, "project": "acme"}
    assert (await client(f"vertex/{CLAUDE}", **config)()).cause == "fatal"
    assert (google.vertex.issued, google.requests[0].headers["authorization"]) == (0, None)
    for named in ({"api_key_env": "TOKEN"}, {"api_key_command": ["printenv", "TOKEN"]}):
        assert (await client(f"vertex/{CLAUDE}", **config, **named)(ASKED)).stop == "tool-calls"


async def test_what_is_missing_is_named(google, client, monkeypatch, tmp_path):
    (tmp_path / "google.json").write_text(fake_clouds.service_account(google.url, project_id=None))
    failure = await client(f"vertex/{GEMINI}")()
    assert (failure.cause, "GOOGLE_CLOUD_PROJECT" in failure.message) == ("fatal", True)
    (tmp_path / "google.json").unlink()
    failure = await client(f"vertex/{GEMINI}")()
    assert (failure.cause, "gcloud auth application-default login" in failure.message) == ("fatal", True)
    monkeypatch.setitem(sys.modules, "google.auth.transport.requests", None)
    with pytest.raises(InputError, match="needs the `vertex` extra"):
        client(f"vertex/{GEMINI}")


def test_the_project_names_no_answer_and_a_region_makes_claude_dearer(monkeypatch):
    monkeypatch.delenv("GOOGLE_VERTEX_BASE_URL")
    assert caller(sealed(GEMINI, project="a"))([]) == caller(sealed(GEMINI, project="b"))([])
    prices = [
        price_of(sealed("claude-sonnet-4-5@20250929", region=x), {}).input for x in ("global", "us-east5")
    ]
    assert prices == pytest.approx([3, 3.3])
    assert price_of(sealed("google/gemini-2.5-pro"), {}) == price_of(sealed("gemini-2.5-pro"), {}) is not None
    with pytest.raises(InputError, match="serves no embeddings"):
        for_embeddings(sealed("gemini-embedding-001"))


async def test_a_key_that_is_exported_in_place_of_its_path_is_not_quoted(google, client, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", fake_clouds.service_account(google.url))
    failure = await client(f"vertex/{GEMINI}")()
    assert (failure.cause, "names no file" in failure.message) == ("fatal", True)
    assert "PRIVATE KEY" not in failure.message


async def test_a_key_file_or_a_token_of_the_wrong_shape_is_refused(google, client, serve, tmp_path):
    sign_in_page = serve(lambda _: "<html>")
    for written in '"a key, quoted twice"', fake_clouds.service_account(sign_in_page.url):
        (tmp_path / "google.json").write_text(written)
        failure = await client(f"vertex/{GEMINI}")()
        assert (failure.cause, "gcloud auth" in failure.message) == ("fatal", True)
