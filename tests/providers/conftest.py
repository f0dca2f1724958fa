import json
import os

import httpx
import msgspec
import pytest
import trio

from omk_runtime.core.ports import Failure
from omk_runtime.plan.models import Message
from omk_runtime.ports.model import open_model_ports
from omk_runtime.providers import BUILT_IN, ProviderConfig, caller, seal_model
from omk_runtime.secrets import Secrets

PROTOCOLS = ["openai", "anthropic", "openai-responses"]
KEY = "sk-proj-Zx9/4fQ+w81LmN0pTTa7"


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """No test sees the keys, addresses or proxies of whoever runs it."""
    names = {"OPENAI_API_VERSION", "SSL_CERT_FILE", "SSL_CERT_DIR"}
    for built_in in BUILT_IN.values():
        names |= {built_in.url_env, *dict(built_in.keys), *dict(built_in.headers)}
    for name in list(os.environ):
        if name in names or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


class Client:
    """One sealed model with its port, driven as Core drives it."""

    def __init__(self, root, ref, params, prices, config, idle_timeout_s):
        configs = {ref.partition("/")[0]: msgspec.convert(config, ProviderConfig)} if config else {}
        self.model = seal_model(ref, params or {}, configs, capped=False)
        (self.port,) = open_model_ports(
            [self.model], configs, prices or {}, root, Secrets(), idle_timeout_s=idle_timeout_s
        ).values()

    async def __call__(self, prompt="hi", **options):
        messages = [Message("user", prompt)] if isinstance(prompt, str) else prompt
        lease = await self.port.acquire(caller(self.model)(messages, **options).request)
        if isinstance(lease, Failure):
            return lease
        try:
            return await lease.call()
        finally:
            with trio.CancelScope(shield=True):
                await lease.release()


@pytest.fixture
async def client(tmp_path):
    opened = []

    def open_client(ref="p/echo", params=None, prices=None, idle_timeout_s=60, **config):
        opened.append(Client(tmp_path, ref, params, prices, config, idle_timeout_s))
        return opened[-1]

    yield open_client
    for each in opened:
        await each.port.aclose()


@pytest.fixture
def scripted(provider):
    return lambda *steps: provider("--record", "--script", json.dumps(steps))


def requests(server):
    return httpx.get(server.url.removesuffix("/v1") + "/requests", trust_env=False).json()
