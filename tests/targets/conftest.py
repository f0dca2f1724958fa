import os
import textwrap
from contextlib import asynccontextmanager

import msgspec
import pytest
import trio

from omk_runtime import providers
from omk_runtime.core.ports import Failure
from omk_runtime.plan.models import Message
from omk_runtime.plan.samples import Sample, Task
from omk_runtime.ports.model import open_model_ports
from omk_runtime.ports.targets import open_target_ports
from omk_runtime.secrets import Secrets
from omk_runtime.suite.targets import TargetConfig, seal_target
from omk_runtime.targets import producer
from omk_runtime.user_code.sources import Home
from tests.processes import ended


class Bench:
    """One target in a folder of its own, with as little of Core as it takes to drive it."""

    def __init__(self, root):
        self.root, self.providers = root, {}

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def seal(self, **keys):
        def model(ref, params):
            return providers.seal_model(ref, params, self.providers, capped=False)

        return seal_target(msgspec.convert(keys, TargetConfig), Home(self.root), model)

    @asynccontextmanager
    async def open(self, **keys):
        self.target = target = self.seal(**keys)
        self.ports = open_target_ports(
            {"t": target}, {"t": msgspec.convert(keys, TargetConfig)}, (), self.root, Secrets(os.environ)
        )
        if isinstance(getattr(target, "model", None), msgspec.Struct):
            self.ports |= open_model_ports([target.model], self.providers, {}, self.root, Secrets())
        try:
            yield self
        finally:
            for port in self.ports.values():
                await port.aclose()

    async def attempt(self, call):
        lease = await self.ports[call.port].acquire(call.request)
        if isinstance(lease, Failure):
            return lease
        try:
            self.reply = await lease.call()
            return self.reply
        finally:
            with trio.fail_after(5, shield=True):
                await lease.release()

    async def ask(self, text="hi", **task):
        task = Task(**{"input": text, "messages": (Message("user", str(text)),)} | task)
        script, reply = producer("t", self.target)(Sample("s", task)), None
        while not isinstance(reply, Failure):
            try:
                call = script.send(reply)
            except StopIteration as done:
                return done.value
            reply = await self.attempt(call)
        return reply

    async def once(self, text="hi", **keys):
        async with self.open(**keys):
            return await self.ask(text)

    async def pids(self, count):
        """Wait until the code under test has written this many process ids to `pids`."""
        path = self.root / "pids"
        with trio.fail_after(30):
            while not path.exists() or len(path.read_text().split()) < count:
                await trio.sleep(0.01)
        return path.read_text().split()

    async def all_end(self, pids):
        with trio.fail_after(10):
            while not ended(pids):
                await trio.sleep(0.02)
        return True


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def server(serve, monkeypatch):
    """A loopback server that gives its scripted `replies` in turn, and keeps the `bodies` that it is sent."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def answer(request):
        http.bodies.append(request.body)
        http.path, http.headers = request.path, request.headers
        reply = http.replies.pop(0)
        return (*reply, {}) if isinstance(reply, tuple) else reply

    http = serve(answer)
    http.replies, http.bodies = [], []
    return http
