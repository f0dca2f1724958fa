"""A cloud's credentials may be in variables, in files, behind a single sign-on or with the machine itself.

Each maker's library knows where to look, so it is asked. That may block and use the network, so it happens in
a thread, and only once a call is about to be made. A file or a reply of the wrong shape makes either library
raise errors of any kind.
"""

import os
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any

import httpx
import trio

from omk_runtime.core.ports import Failure
from omk_runtime.errors import InputError, Key
from omk_runtime.ports.credentials import Credential
from omk_runtime.providers.clouds import Cloud, CloudName, is_mantle
from omk_runtime.secrets import Secrets
from omk_runtime.text import printable

_LIBRARIES = {"bedrock": "botocore.session", "vertex": "google.auth.transport.requests"}
_AWS_RECHECK_S = 60  # botocore renews credentials at least ten minutes before they expire, if it is asked
_GOOGLE_MARGIN_S = 180
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def require_library(cloud: CloudName, purpose: str, key: Key) -> None:
    try:
        import_module(_LIBRARIES[cloud])
    except ImportError:
        cause = f"{purpose} needs the `{cloud}` extra"
        raise InputError(cause, f"install omk with it, as in `pip install '.[{cloud}]'`", key=key) from None


class AwsLogin:
    fix = "Check your AWS credentials, and that they may use this model in this region."

    def __init__(self, cloud: Cloud, url: str, secrets: Secrets) -> None:
        self._cloud, self._secrets = cloud, secrets
        self._service = "bedrock-mantle" if is_mantle(url) else "bedrock"
        self._found: Any = None

    async def fetch(self) -> Credential | Failure:
        try:
            keys = await trio.to_thread.run_sync(self._current_keys, abandon_on_cancel=True)
        except Exception as error:
            fix = "Run `aws sso login`, or export AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK."
            return _refusal("AWS", error, fix, self._secrets)
        self._secrets.add(keys.access_key, keys.secret_key, keys.token or "")
        return Credential({}, trio.current_time() + _AWS_RECHECK_S, sign=partial(self._sign, keys))

    def _current_keys(self) -> Any:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        if self._found is None:
            session = Session(profile=self._cloud.profile)
            session.set_config_variable("region", self._cloud.region)  # of STS, where a role is assumed
            self._found = session.get_credentials()
        if self._found is None:
            raise NoCredentialsError
        keys = self._found.get_frozen_credentials()
        # A `.env` file from Windows leaves a carriage return on each.
        return keys._replace(**{name: value.strip() for name, value in keys._asdict().items() if value})

    def _sign(self, keys: Any, url: str, headers: httpx.Headers, body: bytes) -> httpx.Headers:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", url, dict(headers), body)
        SigV4Auth(keys, self._service, self._cloud.region).add_auth(request)
        return httpx.Headers(request.headers.items())


class GoogleLogin:
    fix = (
        "Check that your Google credentials may use Vertex AI in this project, and that the model is enabled."
    )

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._project = secrets, ""
        self._found: Any = None

    async def fetch(self) -> Credential | Failure:
        # CI often puts the key itself there, which the library would quote as the name of a missing file.
        if (path := os.environ.get(_GOOGLE_FILE)) and not os.access(path, os.F_OK):
            fix = (
                "Export the path of a key file, or unset it and run `gcloud auth application-default login`."
            )
            return Failure("fatal", f"cannot get credentials for Google: {_GOOGLE_FILE} names no file. {fix}")
        try:
            await trio.to_thread.run_sync(self._refresh, abandon_on_cancel=True)
        except Exception as error:
            fix = "Run `gcloud auth application-default login`, or export GOOGLE_APPLICATION_CREDENTIALS."
            return _refusal("Google", error, fix, self._secrets)
        found = self._found
        self._secrets.add(found.token)
        headers = {"authorization": f"Bearer {found.token}"}
        if found.quota_project_id:
            headers["x-goog-user-project"] = found.quota_project_id
        credential = Credential(headers, project=self._project or found.quota_project_id or "")
        if found.expiry:
            left_s = (found.expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
            credential.expires = trio.current_time() + max(left_s - _GOOGLE_MARGIN_S, left_s / 2)
        return credential

    def _refresh(self) -> None:
        import google.auth
        from google.auth.transport.requests import Request

        if self._found is None:
            self._found, project = google.auth.default(scopes=[_GOOGLE_SCOPE])
            self._project = project or ""
        self._found.refresh(Request())


def _refusal(maker: str, error: Exception, fix: str, secrets: Secrets) -> Failure:
    said = printable(" ".join(secrets.scrub(str(error)).split())[:300]).rstrip(".")
    return Failure("fatal", f"cannot get credentials for {maker}: {said}. {fix}")
