"""A loopback server with OpenAI's and Anthropic's batch APIs, scripted replies and a ledger."""

import json
import threading
import time
from argparse import Namespace
from contextlib import suppress
from datetime import UTC, datetime
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

from tests.fake_provider import envelope

REPLIES = Namespace(usage="tokens", cost=0)
PAGE = 2  # batches, so that a search must turn pages


class FakeBatches(ThreadingHTTPServer):
    """Tests set the attributes that `__init__` lists, to script a fault."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.running = True  # whether batches end. Each does so as soon as it is looked at
        self.fate = lambda body: None  # of a line: None, "expired", "missing", or an HTTP status
        self.ending = "completed"  # or "cancelled"
        self.queue = None  # the most lines that OpenAI takes in a batch
        self.before = self.after = lambda method, path: None  # may give a response in the real one's place
        self.accepted, self.billed, self.live, self.sizes = [], [], [], []
        self.files, self.batches, self._ids, self.lock = {}, {}, count(1), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that is killed leaves half a request."""

    def route(self, method, parts, query, headers, data):
        match method, parts:
            case "POST", ["files"]:
                form = message_from_bytes(f"content-type: {headers['content-type']}\n\n".encode() + data)
                fields = {x.get_param("name", header="content-disposition"): x for x in form.get_payload()}
                assert fields["purpose"].get_payload() == "batch"
                return {"id": self._keep(fields["file"].get_payload(decode=True)), "object": "file"}
            case "GET", ["files", name, "content"] if name in self.files:
                return self.files[name]
            case "DELETE", ["files", name] if name in self.files:
                return {"id": name, "object": "file", "deleted": bool(self.files.pop(name))}
            case "POST", ["batches"]:
                return self._openai(self._create_openai(json.loads(data)), look=False)
            case "POST", ["messages", "batches"]:
                lines = [(x["custom_id"], x["params"]) for x in json.loads(data)["requests"]]
                return self._anthropic(self.add("/v1/messages", lines), look=False)
            case "GET", ["batches"]:
                return self._page(self._openai, query.get("after"), anthropic=False)
            case "GET", ["messages", "batches"]:
                return self._page(self._anthropic, query.get("after_id"), anthropic=True)
            case "GET", ["batches", name] if name in self.batches:
                return self._openai(self.batches[name])
            case "GET", ["messages", "batches", name] if name in self.batches:
                return self._anthropic(self.batches[name])
            case "GET", ["messages", "batches", name, "results"] if name in self.batches:
                return _jsonl(map(_anthropic_line, self.batches[name]["results"]))
            case "DELETE", ["messages", "batches", name] if name in self.batches:
                return {"id": self.batches.pop(name)["id"], "type": "message_batch_deleted"}
            case "POST", ["chat", "completions"] | ["responses"] | ["messages"]:
                self.live.append(json.loads(data))
                return envelope(parts[-1], self.live[-1], REPLIES)
        return 404, {"error": {"type": "not_found_error", "message": "Not found"}}

    def add(self, path, lines, **more):
        assert len({name for name, _ in lines}) == len(lines) > 0
        assert all(len(name) <= 64 and not body.get("stream") for name, body in lines)
        batch = {"id": f"batch_{next(self._ids)}", "path": path, "lines": lines, "at": time.time(), **more}
        self.batches[batch["id"]] = batch
        if not more.get("errors"):
            self.accepted += [json.dumps(body, sort_keys=True) for _, body in lines]
            self.sizes.append(len(lines))
        return batch

    def _create_openai(self, asked):
        lines = [json.loads(line) for line in self.files[asked["input_file_id"]].splitlines()]
        assert {(x["method"], x["url"]) for x in lines} == {("POST", asked["endpoint"])}
        assert len({x["body"]["model"] for x in lines}) == 1 and asked["completion_window"] == "24h"
        full = len(lines) > (self.queue or len(lines))
        error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}
        pairs = [(x["custom_id"], x["body"]) for x in lines]
        return self.add(asked["endpoint"], pairs, asked=asked, errors={"data": [error]} if full else None)

    def _run(self, batch):
        if "results" in batch or not self.running or batch.get("errors"):
            return
        fates = [(name, self.fate(body), body) for name, body in reversed(batch["lines"])]
        self.billed += [body for _, fate, body in fates if fate is None]
        batch["results"] = [
            (name, fate, envelope(batch["path"], body, REPLIES))
            for name, fate, body in fates
            if fate != "missing"
        ]
        for field, failed in (("output_file_id", False), ("error_file_id", True)) if "asked" in batch else ():
            own = [_openai_line(each) for each in batch["results"] if bool(each[1]) == failed]
            batch[field] = self._keep(_jsonl(own)) if own else None

    def _openai(self, batch, look=True):
        if look:
            self._run(batch)
        results = batch.get("results")
        failed = sum(bool(fate) for _, fate, _ in results or ())
        return {
            **batch["asked"],
            **{name: batch.get(name) for name in ("id", "errors", "output_file_id", "error_file_id")},
            "object": "batch",
            "created_at": int(batch["at"]),
            "status": "failed" if batch["errors"] else "in_progress" if results is None else self.ending,
            "request_counts": {
                "total": len(batch["lines"]),
                "completed": len(results or ()) - failed,
                "failed": failed,
            },
        }

    def _anthropic(self, batch, look=True):
        if look:
            self._run(batch)
        ended, at = (
            "results" in batch,
            datetime.fromtimestamp(batch["at"], UTC).isoformat().replace("+00:00", "Z"),
        )
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": batch["id"],
            "type": "message_batch",
            "created_at": at,
            "expires_at": at,
            "cancel_initiated_at": at if self.ending == "cancelled" else None,
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts | {"succeeded" if ended else "processing": len(batch["lines"])},
            "results_url": f"{self.url}/messages/batches/{batch['id']}/results" if ended else None,
        }

    def _page(self, show, after, *, anthropic):
        own = [x for x in reversed(self.batches.values()) if ("asked" not in x) == anthropic]
        rest = own[[x["id"] for x in own].index(after[0]) + 1 :] if after else own
        data = [show(each) for each in rest[:PAGE]]
        ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {}
        return {"object": "list", "data": data, "has_more": len(rest) > PAGE, **ends}

    def _keep(self, data):
        self.files[name := f"file-{next(self._ids)}"] = data
        return name


def _jsonl(records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()


def _error(status):
    kind = {400: "invalid_request_error", 404: "not_found_error"}.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": f"A scripted {status}"}}


def _openai_line(result):
    name, fate, reply = result
    if fate == "expired":
        return {
            "custom_id": name,
            "response": None,
            "error": {"code": "batch_expired", "message": "Too late"},
        }
    response = {"status_code": fate or 200, "body": _error(fate) if fate else reply}
    return {"custom_id": name, "response": response, "error": None}


def _anthropic_line(result):
    name, fate, reply = result
    if fate == "expired":
        return {"custom_id": name, "result": {"type": "expired"}}
    own = {"type": "errored", "error": _error(fate)} if fate else {"type": "succeeded", "message": reply}
    return {"custom_id": name, "result": own}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        size, url, server = int(self.headers["content-length"] or 0), urlsplit(self.path), self.server
        data = self.rfile.read(size)
        if len(data) < size:
            return
        if not (reply := server.before(self.command, url.path)):
            with server.lock:
                reply = server.route(
                    self.command, url.path.split("/")[2:], parse_qs(url.query), self.headers, data
                )
            reply = server.after(self.command, url.path) or reply
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        kind, body = ("binary", body) if isinstance(body, bytes) else ("json", json.dumps(body).encode())
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", f"application/{kind}")
            self.send_header("content-length", len(body))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *args):
        pass
