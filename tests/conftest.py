import gc
import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from hypothesis import settings

from tests.forks import python

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", deadline=None, derandomize=True, database=None)
settings.load_profile("seeded")

SLOW_FIXTURES = {"browser", "cluster", "sshd_program", "lab"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs Chromium, Ray, sshd or a registry in git is slow, whether or not it says so."""
    for item in items:
        if SLOW_FIXTURES & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or the collector would scan every imported library again and again


@dataclass
class Provider:
    url: str
    process: subprocess.Popen

    def stats(self):
        return self._get("/stats")

    def hold(self, after=0):
        """A run could end before a test acts on it. So answer this many more calls, and hold the rest."""
        self._get(f"/hold/{after}")

    def release(self):
        """Answer what is held, and from now on neither hold nor hang."""
        self._get("/release")

    def _get(self, path):
        """Tests poll this, and httpx would load its certificates each time."""
        with closing(HTTPConnection(self.url.split("/")[2], timeout=60)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def provider():
    """Start a scripted provider on loopback: `provider("--latency", 0.1)`."""
    started = []

    def start(*options):
        process = python("tests.fake_provider", *options, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        started.append(Provider(process.stdout.readline().strip(), process))
        return started[-1]

    yield start
    for each in started:
        each.stop()


class Server(ThreadingHTTPServer):
    request_queue_size = 512


@pytest.fixture
def serve():
    """Start a loopback server in this process: `serve(answer)`, where `answer(request)` gives the reply.

    A request has `path`, `headers`, `body` and `raw`. A reply is a body, or `(status, body, headers)`. A body
    that is an iterator is sent piece by piece, as an event stream.
    """
    started = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.raw = self.rfile.read(int(self.headers["content-length"]))
                is_form = "urlencoded" in self.headers.get("content-type", "")
                self.body = dict(parse_qsl(self.raw.decode())) if is_form else json.loads(self.raw)
                server.requests.append(self)
                reply = answer(self)
                status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
                if isinstance(body, Iterator):
                    headers = {"content-type": "text/event-stream"} | headers
                else:
                    body = body if isinstance(body, str | bytes) else json.dumps(body)
                    body = [body.encode() if isinstance(body, str) else body]
                    headers = headers | {"content-length": len(body[0])}
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    for piece in body:
                        self.wfile.write(piece.encode() if isinstance(piece, str) else piece)

            def log_message(self, *args):
                pass

        server = Server(("127.0.0.1", 0), Handler)
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


class Omk:
    """The `omk` command, in a folder of its own. `fresh=True` starts a new interpreter, and not a fork."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, suite, rows):
        (self.folder / "omk.yaml").write_text(json.dumps({"dataset": "samples.jsonl", **suite}, indent=1))
        (self.folder / "samples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def start(self, *args, env=None, stdout=subprocess.PIPE, **options):
        return python(
            "omk_runtime",
            *args,
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def start_lingering(self, *args, **options):
        """A signal could come too late. So fill stdout with spaces: omk cannot end until the test reads."""
        ours, theirs = os.pipe()
        os.set_blocking(theirs, False)
        with suppress(BlockingIOError):
            while True:
                os.write(theirs, b" " * 512)
        os.set_blocking(theirs, True)
        process = self.start(*args, stdout=theirs, **options)
        os.close(theirs)
        process.stdout = os.fdopen(ours)
        return process

    def __call__(self, *args, exits=None, **options):
        with self.start(*args, **options) as process:
            out, err = process.communicate(timeout=300)
        assert "Traceback" not in err, err
        assert exits in (None, process.returncode), out + err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)


@pytest.fixture
def omk(tmp_path):
    return Omk(tmp_path)
