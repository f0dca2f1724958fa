"""A provider's key may expire during a run, while many calls are using it.

A key comes from an environment variable, a command or a cloud's own library. The last two are asked again
when their key expires or is refused, and only once however many calls are waiting.
"""

import math
import os
import re
import signal
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from omk_runtime.core.ports import Failure
from omk_runtime.errors import InputError
from omk_runtime.ports.cloud_logins import AwsLogin, GoogleLogin, require_library
from omk_runtime.ports.credentials import Credential
from omk_runtime.ports.http import check_header
from omk_runtime.providers.config import BEARER, Provider
from omk_runtime.secrets import Secrets, read_variable
from omk_runtime.text import printable

COMMAND_TIMEOUT_S = 60


class ProviderKey:
    """One provider's key, shared by all its models and leases. Raises InputError for an unset key."""

    def __init__(self, provider: Provider, secrets: Secrets, root: Path) -> None:
        self._config, self._secrets, self._root = provider.config, secrets, root
        self._key, self._setting = ("providers", provider.name), f"providers.{provider.name}"
        self._lock = trio.Lock()
        self._credential: Credential | Failure | None = None
        self._fetch: Callable[[], Awaitable[Credential | Failure]] | None = None
        self._extra: dict[str, str] = {}
        for variable, header in () if provider.moved else provider.built_in.headers:
            if value := os.environ.get(variable, "").strip():
                check_header(header, value, self._key)
                self._extra[header] = value
        check_header(self._config.api_key_header or BEARER, "", (*self._key, "api_key_header"))
        if self._config.api_key_command:
            self._fetch = self._run_command
            self.fix = f"Check the key that `{self._setting}.api_key_command` prints, and what it may use."
        elif source := _source(provider):
            variable, header = source
            key = read_variable(variable, (*self._key, "api_key_env"))
            self._credential = Credential(self._headers_for(key, header, variable))
            self.fix = f"Check the key in {variable}, and what it may use."
        elif login := _cloud_login(provider, secrets):
            self._fetch, self.fix = login.fetch, login.fix
        else:
            self._credential = Credential(self._extra)
            self.fix = f"Name the variable that holds this server's key in `{self._setting}.api_key_env`."

    async def credential(self) -> Credential | Failure:
        """The key to use now. However many leases wait for a new one, the command runs once."""
        if self._fetch and not self._is_current():
            async with self._lock:
                if not self._is_current():
                    was_refused = isinstance(self._credential, Credential) and self._credential.refused
                    self._credential = await self._fetch()
                    if isinstance(self._credential, Credential):
                        self._credential.unproven = was_refused
        assert self._credential
        return self._credential

    def mark_refused(self, credential: Credential) -> bool:
        """Note a 401, and say whether a new key may cure it."""
        if not self._fetch or credential.unproven:
            return False
        credential.refused = True
        return True

    def _is_current(self) -> bool:
        if isinstance(self._credential, Credential):
            return not self._credential.refused and trio.current_time() < self._credential.expires
        return self._credential is not None

    async def _run_command(self) -> Credential | Failure:
        command, what = self._config.api_key_command or (), f"`{self._setting}.api_key_command`"
        expires = trio.current_time() + (self._config.api_key_ttl_s or math.inf)
        try:
            with trio.fail_after(COMMAND_TIMEOUT_S):
                done = await trio.run_process(
                    command,
                    cwd=self._root,
                    stdin=subprocess.DEVNULL,
                    capture_stdout=True,
                    capture_stderr=True,
                    check=False,
                    start_new_session=True,
                    deliver_cancel=_kill_group,
                )
            key = done.stdout.decode("utf-8-sig", "replace").strip()
            if key and not done.returncode:
                return Credential(self._headers_for(key, BEARER, "its output"), expires)
            self._secrets.add(key)
            said = printable(self._secrets.scrub(done.stderr.decode(errors="replace")).strip()[-300:])
            problem = f"it exited with {done.returncode}" if done.returncode else "it printed nothing"
            if said:
                problem += f": {said}"
        except trio.TooSlowError:
            problem = f"it did not finish within {COMMAND_TIMEOUT_S} s"
        except OSError as error:
            problem = f"its program cannot be run: {error.strerror}"
        except InputError as error:
            problem = error.cause
        return Failure("fatal", f"{what} gave no key: {problem}. It must print the key, and nothing else.")

    def _headers_for(self, key: str, header: str, source: str) -> dict[str, str]:
        if bad := re.search(r"[^!-~]", key := key.removeprefix("Bearer ")):
            cause = f"character {bad.start() + 1} of the key in {source} is U+{ord(bad[0]):04X}"
            fix = "a key is ASCII with no space or line break: copy it again"
            raise InputError(cause, fix, key=(*self._key, "api_key_env"))
        self._secrets.add(key)
        header = (self._config.api_key_header or header).lower()
        return self._extra | {header: f"Bearer {key}" if header == BEARER else key}


def _source(provider: Provider) -> tuple[str, str] | None:
    """The variable that holds the key, and the header that takes it."""
    config, known = provider.config, provider.built_in.keys
    if config.api_key_env:
        usual = "api-key" if provider.azure else "x-api-key" if provider.protocol == "anthropic" else BEARER
        return config.api_key_env, dict(known).get(config.api_key_env, usual)
    if provider.moved or {name.lower() for name in config.headers} & {header for _, header in known}:
        return None
    present = [source for source in known if os.environ.get(source[0], "").strip()]
    if provider.cloud:  # it has other credentials, and a profile that the suite names comes first
        return present[0] if present and not provider.cloud.profile else None
    return next(iter(present or (() if provider.built_in.local else known)), None)


def _cloud_login(provider: Provider, secrets: Secrets) -> AwsLogin | GoogleLogin | None:
    """A signature is good only for the request that it signs. Google's token opens the whole account."""
    cloud = provider.cloud
    if cloud is None or BEARER in map(str.lower, provider.config.headers):
        return None
    if cloud.name == "vertex" and provider.moved:
        return None
    require_library(cloud.name, "signing in to the cloud", ("providers", provider.name))
    return AwsLogin(cloud, provider.base_url, secrets) if cloud.name == "bedrock" else GoogleLogin(secrets)


async def _kill_group(process: trio.Process) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
