import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def serve():
    """Start a provider on loopback whose `reply(request)` gives a body, an error status, or None to hang."""
    servers, done = [], threading.Event()

    def start(reply):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = reply(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                if body is None:
                    done.wait()
                    return
                failed = isinstance(body, int)
                data = json.dumps({"error": {"message": "scripted"}} if failed else body).encode()
                self.send_response(body if failed else 200)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        servers.append(server := Server(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/v1"

    yield start
    done.set()
    for server in servers:
        server.shutdown()
        server.server_close()
