"""Scripted stand-ins for Bedrock and Vertex, to give to the `serve` fixture, and made-up credentials.

Their models answer as those of `fake_provider` do, by the last word of the name: `amazon.echo-v1:0` echoes.
"""

import hashlib
import hmac
import json
import os
import re
import struct
import zlib
from functools import cache
from types import SimpleNamespace
from urllib.parse import quote, unquote

from botocore.session import Session
from botocore.validate import ParamValidator
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests import fake_provider

ACCESS_KEY, SECRET_KEY = "ASIAMADEUPFORTESTS00", "made/Up+Secret9fQw81LmN0pTTa7Zx94fQw81Lm"
SESSION_TOKEN, BEDROCK_KEY = "MadeUpSessionToken9fQw81LmN0pTTa7==", "ABSKMadeUpBedrockKey9fQw81LmN0pTTa7"


def isolate(monkeypatch, folder):
    """No library may see the credentials of whoever runs the tests, or ask a metadata service for any."""
    for name in list(os.environ):
        if re.match(r"(?i)AWS_|BOTO_|GOOGLE_|GCLOUD_|GCE_|CLOUD_ML_|CLOUDSDK_|ANTHROPIC_|.*_proxy$", name):
            monkeypatch.delenv(name)
    variables = {
        "HOME": folder,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": folder / "aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": folder / "aws-credentials",
        "BOTO_CONFIG": folder / "boto",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_SESSION_TOKEN": SESSION_TOKEN,
        "NO_GCE_CHECK": "true",
        "CLOUDSDK_CONFIG": folder,
        "GOOGLE_APPLICATION_CREDENTIALS": folder / "google.json",  # if it is missing, no other place is tried
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def kind_of(model):
    return re.search("echo|agent|quiz|judge|cut|refuse", model)[0]


def in_makers_protocol(path, model, body):
    request = body | {"model": kind_of(model)}
    reply = fake_provider.envelope(path, request, SimpleNamespace(usage="tokens", cost=0))
    return iter(fake_provider.stream(reply, request, 3)) if body.get("stream") else reply


def aws_error(status, name, message):
    return status, {"message": message}, {"x-amzn-errortype": f"{name}:http://internal.amazon.com/coral/"}


def frame(name, payload, kind="event"):
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(
            f">B{len(field)}sBH{len(value)}s", len(field), field.encode(), 7, len(value), value.encode()
        )
        for field, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def as_stream(frames):
    return 200, iter(frames), {"content-type": "application/vnd.amazon.eventstream"}


def frames_of(reply):
    yield frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(reply["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            yield frame(
                "contentBlockStart",
                at | {"start": {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}},
            )
            deltas = [
                {"toolUse": {"input": each}} for each in fake_provider.pieces(json.dumps(use["input"]), 3)
            ]
        elif thought := block.get("reasoningContent"):
            deltas = [{"reasoningContent": {field: text}} for field, text in thought["reasoningText"].items()]
        else:
            deltas = [{"text": each} for each in fake_provider.pieces(block["text"], 3)]
        yield from (frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas)
        yield frame("contentBlockStop", at)
    yield frame("messageStop", {"stopReason": reply["stopReason"]})
    yield frame("metadata", {"usage": reply["usage"], "metrics": reply["metrics"]})


@cache
def converse_shape():
    return Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def converse(model, body):
    messages = [{"role": "system", "content": body.get("system", [])}]
    for turn in body["messages"]:
        results = [block["toolResult"]["content"] for block in turn["content"] if "toolResult" in block]
        messages += [{"role": "tool", "content": each} for each in results] or [
            {"role": turn["role"], "content": fake_provider.text_of(turn["content"])}
        ]
    kind = kind_of(model)
    flat = [each | {"content": fake_provider.text_of(each["content"])} for each in messages]
    text, calls = fake_provider.answer({"model": kind, "messages": flat})
    uses = [{"toolUse": {"toolUseId": c[0], "name": c[1], "input": json.loads(c[2])}} for c in calls]
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
    ending = {"cut": "max_tokens", "refuse": "guardrail_intervened"}.get(
        kind, "tool_use" if calls else "end_turn"
    )
    return {
        "output": {"message": {"role": "assistant", "content": [thought, *(uses or [{"text": text}])]}},
        "stopReason": ending,
        "usage": {"inputTokens": 200, "cacheReadInputTokens": 800, "outputTokens": 50, "totalTokens": 1050},
        "metrics": {"latencyMs": 1},
    }


def is_signed(request, region):
    """Signature Version 4, from AWS's description of it and without botocore."""
    said = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/(\d+/{region}/bedrock/aws4_request), "
        r"SignedHeaders=(\S+), Signature=(\w+)",
        request.headers.get("authorization", ""),
    )
    if not said or "host" not in said[2].split(";"):
        return False
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in said[2].split(";"))
    canonical = (
        f"POST\n{quote(request.path)}\n\n{headers}\n{said[2]}\n{hashlib.sha256(request.raw).hexdigest()}"
    )
    digest, key = hashlib.sha256(canonical.encode()).hexdigest(), f"AWS4{SECRET_KEY}".encode()
    for part in (
        *said[1].split("/"),
        f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{said[1]}\n{digest}",
    ):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == said[3]


def bedrock(request, region="eu-west-1"):
    is_messages = request.path == "/anthropic/v1/messages"
    header, key = ("x-api-key", BEDROCK_KEY) if is_messages else ("authorization", f"Bearer {BEDROCK_KEY}")
    if request.headers.get(header) != key and not is_signed(request, region):
        quoted = f"x-amz-security-token:{request.headers.get('x-amz-security-token')}"
        return aws_error(403, "InvalidSignatureException", f"The signature does not match: {quoted}")
    if is_messages or request.path.startswith("/openai/v1/"):
        return in_makers_protocol(request.path, request.body["model"], request.body)
    _, _, model, action = map(unquote, request.path.split("/"))
    report = ParamValidator().validate(request.body | {"modelId": model}, converse_shape())
    roles = "".join(turn["role"][0] for turn in request.body["messages"])
    if report.has_errors() or not re.fullmatch("(ua)*u", roles):
        return aws_error(400, "ValidationException", report.generate_report() or "Roles must alternate.")
    reply = converse(model, request.body)
    return {"converse": reply, "converse-stream": as_stream(frames_of(reply))}[action]


@cache
def _private_key():
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return (
        rsa.generate_private_key(65537, 2048).private_bytes(pem, form, serialization.NoEncryption()).decode()
    )


def service_account(url, **more):
    """A key file whose tokens come from the stand-in."""
    account = {"type": "service_account", "client_email": "omk@acme.example", "project_id": "from-file"}
    return json.dumps(account | {"private_key": _private_key(), "token_uri": f"{url}/token"} | more)


class Vertex:
    def __init__(self):
        self.issued, self.token, self.lasts_s = 0, "ya29.MadeUpToken9fQw81LmN0pTTa7", 3600

    def __call__(self, request):
        if request.path == "/token":
            self.issued += 1
            return {"access_token": self.token, "expires_in": self.lasts_s}
        if (sent := request.headers.get("authorization")) != f"Bearer {self.token}":
            return 401, [{"error": {"code": 401, "message": f"Bad {sent}", "status": "UNAUTHENTICATED"}}], {}
        if claude := re.search(r"/publishers/anthropic/models/(.*):(streamR|r)awPredict$", request.path):
            return in_makers_protocol("/messages", claude[1], request.body)
        if request.path.endswith(":generateContent"):
            return {"candidates": [{"content": {"parts": [{"text": "hi"}]}}]}
        return in_makers_protocol(request.path, request.body["model"], request.body)
