import base64
import re
from contextlib import suppress
from pathlib import Path

import pytest
import trio
import trustme

from omk_runtime.core.ports import Server
from omk_runtime.ports.http import Endpoint
from omk_runtime.ports.model import open_model_ports
from omk_runtime.providers import ProviderConfig, seal_model
from omk_runtime.secrets import Secrets
from tests.ports.test_keys import all_of
from tests.providers.conftest import KEY, requests


@pytest.fixture
def secure(provider, tmp_path):
    """An HTTPS provider whose authority is in `ca.pem`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return provider("--cert", tmp_path / "server.pem", "--latency", 0.05)


class Proxy:
    """Tunnels and forwards to loopback, and keeps the head of each connection."""

    def __init__(self):
        self.heads, self.password = [], None

    async def serve(self, near):
        head = await near.receive_some()
        self.heads.append(head.decode())
        if self.password and base64.b64encode(f"me:{self.password}".encode()) not in head:
            return await near.send_all(b"HTTP/1.1 407 Log in\r\ncontent-length: 0\r\n\r\n")
        async with await trio.open_tcp_stream("127.0.0.1", int(re.search(rb":(\d+)", head)[1])) as far:
            if head.startswith(b"CONNECT"):
                await near.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                await far.send_all(head)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.pump, near, far, nursery.cancel_scope)
                nursery.start_soon(self.pump, far, near, nursery.cancel_scope)
        return None

    async def pump(self, source, sink, scope):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                await sink.send_all(data)
        scope.cancel()


@pytest.fixture
async def proxy(nursery):
    proxy, listeners = Proxy(), await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, proxy.serve, listeners)
    proxy.address = f"127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    return proxy


async def test_a_private_authority(secure, client, tmp_path, monkeypatch):
    failure = await client(base_url=secure.url)()
    assert (failure.cause, failure.billed) == ("fatal", False)
    assert "providers.p.ca_file" in failure.message and "SSL_CERT_FILE" in failure.message
    assert await all_of(client(base_url=secure.url, ca_file="ca.pem"), 4) == ["reply"] * 4
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert await all_of(client(base_url=secure.url), 4) == ["reply"] * 4


async def test_every_connection_goes_through_the_proxy(secure, proxy, client, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
    monkeypatch.setenv("NO_PROXY", "example.com,7.0.0.1")
    assert await all_of(client(base_url=secure.url, ca_file="ca.pem"), 4) == ["reply"] * 4
    assert [head.split()[0] for head in proxy.heads] == ["CONNECT"] * 4
    assert "certificate" in (await client(base_url=secure.url)()).message


async def test_no_proxy_and_the_setting_outrank_the_proxy_variable(secure, proxy, client, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    assert (await client(base_url=secure.url, ca_file="ca.pem", proxy="")()).text == "hi"
    for exempt in ("*", "a.example, 127.0.0.1", "127.0.0.0/8", secure.url.split("/")[2]):
        monkeypatch.setenv("NO_PROXY", exempt)
        assert (await client(base_url=secure.url, ca_file="ca.pem")()).text == "hi"
    assert proxy.heads == []


async def test_a_proxy_with_a_password(secure, provider, proxy, client, monkeypatch):
    proxy.password = "p@ss/word#12345678"
    for url in (secure.url, provider().url):
        config = {"base_url": url, "ca_file": "ca.pem", "proxy": f"http://me:${{PASSWORD}}@{proxy.address}"}
        monkeypatch.setenv("PASSWORD", proxy.password)
        assert (await client(**config)()).text == "hi"
        monkeypatch.setenv("PASSWORD", KEY)
        failure = await client(**config)()
        assert failure.cause == "fatal" and "407" in failure.message and "sk-proj" not in failure.message


async def test_https_to_a_plain_server_says_so(client, nursery):
    async def plain(stream):
        await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, plain, [listener])
    failure = await client(base_url=f"https://127.0.0.1:{listener.socket.getsockname()[1]}")()
    assert failure.cause == "fatal" and "http://" in failure.message


async def test_headers_take_values_from_variables(scripted, client, monkeypatch):
    server = scripted()
    monkeypatch.setenv("TEAM", "search\n")
    await client(base_url=server.url.replace("//", "//me:pw@"), headers={"X-Team": "team-${TEAM}"})()
    headers = requests(server)[0]["headers"]
    assert (headers["x-team"], headers["authorization"]) == ("team-search", "Basic bWU6cHc=")


async def test_connections_are_reused(provider, client):
    server = provider("--latency", 0.01)
    ask = client(base_url=server.url)
    for _ in range(3):
        assert await all_of(ask, 4) == ["reply"] * 4
    assert server.stats()["connections"] <= 4 + 1  # the last one asks for the count


async def test_cancelling_closes_the_connection(provider, client):
    server = provider("--hang-rate", 1)
    ask = client(base_url=server.url)

    async def until(in_flight):
        while (await trio.to_thread.run_sync(server.stats))["in_flight"] != in_flight:
            await trio.sleep(0.01)

    with trio.fail_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(all_of, ask, 3)
            await until(3)
            nursery.cancel_scope.cancel()
        await until(0)


def test_providers_on_one_server_share_a_lane_and_its_tightest_limits():
    configs = {
        "a": ProviderConfig(base_url="http://127.0.0.1:1/v1", requests_per_minute=60, tokens_per_minute=9),
        "b": ProviderConfig(base_url="http://127.0.0.1:1", protocol="anthropic", requests_per_minute=30),
    }
    ports = open_model_ports(
        [seal_model(f"{p}/m", {}, configs, capped=False) for p in "ab"], configs, {}, Path(), Secrets()
    )
    assert [port.server for port in ports.values()] == [Server("http://127.0.0.1:1", 30, 9)] * 2


async def test_an_endpoint_serves_any_url(scripted):
    server = scripted({"status": 503, "body": f"bad {KEY}"}, {"body": "fine"})
    url, headers = f"{server.url}/responses", {"X-Api-Key": KEY}
    endpoint = Endpoint(url, headers=headers, root=Path(), key=("targets", "app"), secrets=Secrets())
    answers = []
    for _ in range(2):
        connection = endpoint.connect()
        answers.append(await connection.send(b"{}"))
        await connection.release()
    await endpoint.aclose()
    failure = endpoint.status_failure(answers[0])
    assert (failure.cause, failure.message) == ("transient", "HTTP 503: bad [redacted].")
    assert answers[1].ok and answers[1].text == "fine"
