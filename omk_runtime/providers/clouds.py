"""A cloud serves many makers' models at one address, each in its own protocol and under its own path.

So on Bedrock and Vertex, the region decides the address, and the model's name decides the rest.
"""

import os
import re
from typing import Literal, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from omk_runtime.errors import InputError, Key
from omk_runtime.plan.models import Model, Protocol
from omk_runtime.providers.wire import PROTOCOLS, converse
from omk_runtime.secrets import filled

CloudName = Literal["bedrock", "vertex"]

VERTEX_VERSION = "vertex-2023-10-16"
VERTEX_GLOBAL = "https://aiplatform.googleapis.com"

_BEDROCK_HOST = re.compile(
    r"(?:[\w-]+\.)?bedrock-(?:runtime|mantle)(?:-fips)?\.(?P<region>[a-z0-9-]+)(?:\.vpce)?"
    r"\.(?:amazonaws\.(?:com|com\.cn|eu)|api\.aws)"
)
_VERTEX_HOST = re.compile(
    r"(?:(?P<region>[a-z0-9-]+)-)?aiplatform(?:\.(?P<area>us|eu)\.rep|[\w-]*\.p)?\.googleapis\.com"
)
_ONE_API = re.compile(r"/(v1|openapi|anthropic|chat/completions|messages|responses)/*$")


class Cloud(NamedTuple):
    name: CloudName
    region: str
    project: str = ""  # Vertex's. If it is empty, the credentials name it
    profile: str | None = None  # Bedrock's

    @property
    def address(self) -> str:
        if self.name == "bedrock":
            domain = {"cn": "com.cn", "eusc": "eu"}.get(self.region.partition("-")[0], "com")
            return f"https://bedrock-runtime.{self.region}.amazonaws.{domain}"
        if self.region in ("us", "eu"):
            return f"https://aiplatform.{self.region}.rep.googleapis.com"
        return (
            VERTEX_GLOBAL if self.region == "global" else f"https://{self.region}-aiplatform.googleapis.com"
        )


def cloud_at(url: str) -> CloudName | None:
    host = urlsplit(url).hostname or ""
    return "bedrock" if _BEDROCK_HOST.fullmatch(host) else "vertex" if _VERTEX_HOST.fullmatch(host) else None


def is_one_api(url: str) -> bool:
    """Whether the address is that of one protocol's API, which is then called like any other server."""
    path = urlsplit(url).path
    return bool(_ONE_API.search(path)) and not (cloud_at(url) == "vertex" and path.strip("/") == "v1")


def is_mantle(url: str) -> bool:
    """Bedrock's second endpoint, which has no Converse, and signs under a name of its own."""
    return cloud_at(url) == "bedrock" and "bedrock-mantle" in url


def bedrock(url: str, region: str | None, profile: str | None, key: Key) -> Cloud:
    profile = profile and filled(profile, (*key, "profile"))
    host = _BEDROCK_HOST.fullmatch(urlsplit(url).hostname or "")
    region = region or (host and host["region"]) or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    region = region or _region_of_profile(profile, key)
    if not region:
        fix = f"export AWS_REGION=us-east-1, or set `{'.'.join(map(str, key))}.region`"
        raise InputError("Bedrock needs a region", fix, key=key)
    return Cloud("bedrock", _checked(region, "us-east-1", (*key, "region")), profile=profile)


def vertex(url: str, region: str | None, project: str | None, key: Key) -> Cloud:
    if not region and (host := _VERTEX_HOST.fullmatch(urlsplit(url).hostname or "")):
        region = host["region"] or host["area"]
    region = region or _variable("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
    project = project or _variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
    return Cloud("vertex", _checked(region, "europe-west1", (*key, "region")), project)


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _checked(written: str, example: str, key: Key) -> str:
    """A region becomes part of a host's name, to which credentials go."""
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", region := filled(written, key)):
        raise InputError(f"`{region[:40]}` is not a region", f"write it as in `{example}`", key=key)
    return region


def _region_of_profile(profile: str | None, key: Key) -> str | None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        return None
    try:
        region: str | None = Session(profile=profile).get_config_variable("region")
    except BotoCoreError as error:
        raise InputError(str(error), "check `profile`, AWS_PROFILE and ~/.aws/config", key=key) from None
    return region


def protocol_of(cloud: Cloud, url: str, model: str) -> Protocol:
    """On Bedrock, a name that ends in a version is of a model from before the makers' own APIs came there."""
    if cloud.name == "vertex":
        return "anthropic" if model.removeprefix("anthropic/").startswith("claude") else "openai"
    if not model.startswith("arn:") and not re.search(r"(-v\d+|:\d+)$", model):
        if "anthropic.claude" in model:
            return "anthropic"
        if re.search(r"openai\.gpt-\d", model):
            return "openai-responses"
    return "openai" if is_mantle(url) else "converse"


def path_of(cloud: Cloud, model: Model, *, streams: bool) -> str:
    if cloud.name == "bedrock":
        if model.protocol == "converse":
            return f"/model/{quote(model.name, safe='')}/{'converse-stream' if streams else 'converse'}"
        api = "/anthropic" if model.protocol == "anthropic" else "/openai/v1"
        return api + PROTOCOLS[model.protocol].path
    location = f"/v1/projects/{quote(cloud.project, safe=':')}/locations/{cloud.region}"
    if model.protocol == "anthropic":
        name = quote(model.name.removeprefix("anthropic/"), safe="@")
        return (
            f"{location}/publishers/anthropic/models/{name}:{'streamRawPredict' if streams else 'rawPredict'}"
        )
    return f"{location}/endpoints/openapi{PROTOCOLS[model.protocol].path}"


def body_for(cloud: Cloud | None, model: Model, request: bytes) -> bytes:
    """A stored request names its model, as its key must. A cloud may want that in the path instead."""
    if model.protocol == "converse":
        return msgspec.json.encode(converse.as_sent(msgspec.json.decode(request)))
    if cloud is None or cloud.name != "vertex":
        return request
    body = msgspec.json.decode(request)
    if model.protocol == "anthropic":
        del body["model"]
        body.setdefault("anthropic_version", model.api_version)
    elif "/" not in model.name:
        body["model"] = f"google/{model.name}"
    return msgspec.json.encode(body)
