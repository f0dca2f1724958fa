"""A request's bytes name its stored answer, so they must stay the same from one release to the next.

What a particular server needs besides is therefore added here, as the request is sent. A schema that a server
cannot follow at all is refused when the suite is sealed.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import msgspec

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Model
from omk_runtime.providers.config import OLLAMA_PORT, known_server
from omk_runtime.providers.models import has_tools
from omk_runtime.providers.wire.common import Json, as_text

_LEAST_KEPT, _MOST_CHARACTERS = 1000, 7  # tokens; characters in an average token

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")

# What Anthropic's SDK sends. It writes every other keyword into the description.
_ANTHROPIC = {"type", "enum", "const", "anyOf", "allOf", "$ref", "$defs", "definitions", "description"}
_ANTHROPIC |= {"title", "properties", "required", "additionalProperties", "items", "format"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
# What OpenAI refuses under `strict`.
_NOT_STRICT = {"oneOf", "allOf", "not", "if", "then", "else", "uniqueItems", "contains", "prefixItems"}
_NOT_STRICT |= {"patternProperties", "propertyNames", "minProperties", "maxProperties", "dependentRequired"}
_NOT_STRICT |= {"dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}


def adapter(model: Model, *, azure: bool) -> Callable[[bytes], bytes]:
    """The function from a request as it is stored to the request as it is sent."""
    always: Json = {}
    if model.protocol == "openai" and known_server(model.base_url) == "openai":
        always["store"] = False  # or a project's setting may have OpenAI keep the dataset
    stateless = model.protocol == "openai-responses" and azure and not model.params.get("store")

    is_google = known_server(model.base_url) in ("gemini", "vertex") or model.provider in ("gemini", "vertex")

    def adapt(request: bytes) -> bytes:
        loops = stateless and has_tools(request)
        has_pdf = is_google and b'"file_data":' in request
        if not (always or loops or has_pdf or b'"json_schema"' in request):
            return request
        body = always | msgspec.json.decode(request)
        if loops:  # with nothing stored, the next turn must bring the reasoning back
            body["include"] = sorted({*body.get("include", ()), "reasoning.encrypted_content"})
        if has_pdf:
            _pdfs_as_images(body)
        _fit_schema(body, model)
        return msgspec.json.encode(body)

    return adapt


def dropped_input(model: Model, request: bytes, input_tokens: int | None) -> str | None:
    """Ollama cuts a prompt that is too long to half its window, and only its count of tokens tells."""
    if not input_tokens or input_tokens < _LEAST_KEPT or len(request) < _MOST_CHARACTERS * input_tokens:
        return None
    if model.provider != "ollama" and urlsplit(model.base_url).port != OLLAMA_PORT:
        return None
    if b";base64," in request or b'"type":"base64"' in request:  # an image's bytes are no text
        return None
    characters = len(re.sub(r"(\\.|\W)+", " ", request.decode()))  # a token may hold a whole run of these
    if characters < _MOST_CHARACTERS * input_tokens:
        return None
    cause = f"Ollama read only {input_tokens:,} tokens of this input, and dropped the rest"
    return f"{cause}. Shorten it, or raise OLLAMA_CONTEXT_LENGTH on the server."


def check_schema(schema: Json, model: Model) -> None:
    """Raises InputError if the model could not give what the schema asks for."""
    if model.json_mode:
        return
    fix = f"or set `providers.{model.provider}.json_mode: true` to put the schema in the prompt"
    if model.protocol in ("anthropic", "converse") and any(map(_is_map, _subschemas(schema))):
        maker = "Anthropic" if model.protocol == "anthropic" else "Bedrock"
        cause = f"{maker} takes no object whose keys are left open, and would leave it empty"
        raise InputError(cause, f"write it as a list of objects with `key` and `value`, {fix}")
    if known_server(model.base_url) in ("openai", "azure") and schema.get("type", "object") != "object":
        raise InputError("OpenAI takes only a schema of an object", f"make this a property of one, {fix}")


def _pdfs_as_images(body: Json) -> None:
    """Google's Chat Completions has no `file` part, and reads a PDF from an `image_url`."""
    for message in body.get("messages", ()):
        for at, part in enumerate(message["content"] if isinstance(message.get("content"), list) else ()):
            if part.get("type") == "file":
                message["content"][at] = {
                    "type": "image_url",
                    "image_url": {"url": part["file"]["file_data"]},
                }


def _fit_schema(body: Json, model: Model) -> None:
    """A format that the suite wrote in `params` is sent as it is."""
    if model.protocol == "converse":  # which enforces the same part of JSON Schema as Anthropic
        asked = body.get("outputConfig", {}).get("textFormat")
        if asked and "textFormat" not in model.params.get("outputConfig", ()):
            held = asked["structure"]["jsonSchema"]
            held["schema"] = msgspec.json.encode(_for_anthropic(msgspec.json.decode(held["schema"]))).decode()
        return
    if model.protocol == "anthropic":
        if "format" not in model.params.get("output_config", ()) and "format" in body.get(
            "output_config", ()
        ):
            asked = body["output_config"]["format"]
            asked["schema"] = _for_anthropic(asked["schema"])
        return
    field, part = ("response_format", "json_schema") if model.protocol == "openai" else ("text", "format")
    asked = None if part in model.params.get(field, ()) else body.get(field, {}).get(part)
    if asked and asked.get("strict"):
        schema = asked["schema"]
        plain = all(_NOT_STRICT.isdisjoint(each) for each in _subschemas(schema))
        asked["strict"] = plain and schema.get("type") == "object" and "anyOf" not in schema


def _for_anthropic(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    if "oneOf" in schema and "anyOf" not in schema:
        schema = {("anyOf" if word == "oneOf" else word): value for word, value in schema.items()}
    kept: Json = {}
    told: Json = {}
    for word, value in schema.items():
        if word not in _ANTHROPIC or (word == "format" and value not in _FORMATS):
            told[word] = value
        elif word in _NAMED:
            kept[word] = {name: _for_anthropic(each) for name, each in value.items()}
        elif word in _MANY:
            kept[word] = [*map(_for_anthropic, value)]
        elif word != "items":
            kept[word] = value
        elif isinstance(value, dict):
            kept[word] = _for_anthropic(value)
        else:
            told[word] = value
    if told:
        kept["description"] = f"{kept.get('description', '')} {as_text(told)}".lstrip()
    if "properties" in kept or kept.get("type") == "object":
        kept["additionalProperties"] = False
    return kept


def _is_map(schema: Json) -> bool:
    if isinstance(schema.get("additionalProperties"), dict) or "patternProperties" in schema:
        return True
    is_open = schema.get("additionalProperties", True) is True
    return schema.get("type") == "object" and is_open and not schema.keys() & {"properties", *_MANY}


def _subschemas(schema: Any) -> Iterator[Json]:
    if not isinstance(schema, dict):
        return
    yield schema
    for word, value in schema.items():
        if word in _ONE:
            yield from _subschemas(value)
        elif word in (*_MANY, *_NAMED) and isinstance(value, list | dict):
            for each in value.values() if isinstance(value, dict) else value:
                yield from _subschemas(each)
