"""A request must get through a company's proxies and certificates, and its errors must not reveal a key.

An `Endpoint` holds one URL and the way to reach it. A port uses it like this:

    connection = endpoint.connect()          # in `acquire`
    response = await connection.send(body)   # in `call`; unless it is `ok`, see `endpoint.status_failure`
    await connection.release()               # in `release`

A shared pool of httpx costs CPU in proportion to its concurrency, and even a pool of one adds a sixth to a
call. So each lease takes one of httpcore's connections for itself.
"""

import base64
import errno
import ipaddress
import os
import re
import ssl
import urllib.request
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpcore
import httpx
import trio

from omk_runtime.core.ports import Failure
from omk_runtime.errors import InputError, Key
from omk_runtime.ports.streams import StreamReader
from omk_runtime.providers.config import check_url
from omk_runtime.providers.failures import by_status
from omk_runtime.secrets import VARIABLE, Secrets

MAX_RESPONSE_BYTES = 32 << 20
MAX_STREAM_BYTES = 128 << 20  # each token comes in some 300 bytes of JSON
CONNECT_TIMEOUT_S = 5

# Many servers drop a connection after 5 idle seconds, and a request that crosses the close is lost.
_KEEP_ALIVE_S = 4
_SLOW_S = 1  # beside a call this long, a new connection without TLS costs nothing
_LINGER_S = 0.05  # after a stream's final event, for the end of the response, so as to keep the connection
_GZIP_OR_ZLIB, _MOST_ENCODINGS = 32 + zlib.MAX_WBITS, 4
_NETWORK_ERRORS = (
    *(httpcore.NetworkError, httpcore.TimeoutException, httpcore.ProtocolError, httpcore.ProxyError),
    *(zlib.error, OSError),
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADERS = {"content-type": "application/json", "accept": "application/json, */*", "user-agent": "omk"}


class HttpResponse(NamedTuple):
    status: int
    headers: httpx.Headers
    text: str  # keys are scrubbed from it

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class ConnectionPool:
    """The idle connections to one origin. The last one used is the first one reused, so few stay open."""

    def __init__(self, origin: httpcore.Origin, tls: ssl.SSLContext, proxy: httpcore.Proxy | None) -> None:
        self.tls, self._origin = tls, origin
        self._maker = httpcore.AsyncConnectionPool(tls, proxy, keepalive_expiry=_KEEP_ALIVE_S)
        self.idle: list[httpcore.AsyncConnectionInterface] = []

    def take(self) -> httpcore.AsyncConnectionInterface:
        return self.idle.pop() if self.idle else self.new()

    def new(self) -> httpcore.AsyncConnectionInterface:
        return self._maker.create_connection(self._origin)


ConnectionPools = dict[tuple[str, str | None, str | None], ConnectionPool]


class Endpoint:
    """One URL and how to reach it. `url`, `proxy` and header values may hold `${VARIABLE}`.

    A bad setting raises InputError under `key`. Endpoints that are given one `pools` share connections.
    """

    def __init__(
        self,
        url: str,
        *,
        root: Path,
        key: Key,
        secrets: Secrets,
        method: str = "POST",
        headers: Mapping[str, str] | None = None,
        proxy: str | None = None,
        ca_file: str | None = None,
        url_field: str = "url",
        pools: ConnectionPools | None = None,
    ) -> None:
        self.method, self.secrets = method, secrets
        self.setting = ".".join(map(str, key))  # where messages send the user
        address = self._url(url, f"`{url_field}`", (*key, url_field))
        self.url = address.copy_with(username=None, password=None)
        self.target = _target(self.url)
        self.origin = f"{address.scheme}://{address.netloc.decode()}"
        self.headers = httpx.Headers({"host": address.netloc.decode(), **_HEADERS})
        if address.userinfo:
            self.headers["authorization"] = f"Basic {_basic(address)}"
        for name, template in (headers or {}).items():
            place = (*key, "headers", name)
            value = self.secrets.expand(template, place, label=name).strip()
            check_header(name, value, place)
            if not VARIABLE.search(template):
                self.secrets.add_named(name, value)
            self.headers[name] = value

        what = "`proxy`" if proxy else "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
        proxy = _proxy_from_environment(self.url) if proxy is None else proxy
        via = self._url(proxy, what, (*key, "proxy"), scheme="http://") if proxy else None
        self.proxy = via
        self._route = self.origin + (f" through the proxy {via.netloc.decode()}" if via else "")
        pools = {} if pools is None else pools
        if (route := (self.origin, proxy, ca_file)) not in pools:
            tls_proxy = via is not None and via.scheme == "https"
            tls = _tls(address.scheme == "https" or tls_proxy, ca_file, root, (*key, "ca_file"))
            pools[route] = ConnectionPool(self.target.origin, tls, _proxy(via, tls) if via else None)
        self.pool = pools[route]

    def _url(self, template: str, what: str, key: Key, scheme: str = "") -> httpx.URL:
        text = self.secrets.expand(template, key, url=True)
        text = text if "://" in text else scheme + text
        check_url(text, what, key)
        self.secrets.add_url(text)
        try:
            url = httpx.URL(text)
        except (httpx.InvalidURL, UnicodeError):
            raise InputError(f"{what} holds a character that no URL may", "remove it", key=key) from None
        if url.userinfo:
            self.secrets.add(_basic(url))
        return url

    def below(self, path: str) -> httpx.URL:
        """The URL with more of a path, which is already percent-encoded."""
        own, mark, query = self.url.raw_path.partition(b"?")
        return self.url.copy_with(raw_path=own.rstrip(b"/") + path.encode() + mark + query)

    def connect(self, url: httpx.URL | None = None) -> "Connection":
        """To its own URL, or to one `below` it. The socket itself is opened by the first `send`."""
        return Connection(self, self.target if url is None else _target(url))

    async def aclose(self) -> None:
        while self.pool.idle:
            await self.pool.idle.pop().aclose()

    def status_failure(self, response: HttpResponse) -> Failure:
        """Classify a response that is not `ok` by its status alone."""
        return by_status(response.status, response.headers, self.secrets.scrub(response.text), self.setting)

    def too_large(self, limit: int) -> Failure:
        return Failure(
            "rejected", f"{self.origin} sent more than the limit of {limit >> 20} MiB", billed=True
        )

    def network_failure(self, error: Exception) -> Failure:
        """Classify an error that left no response, and say how to fix it."""
        chain: list[BaseException] = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        tls = next((each for each in chain if isinstance(each, ssl.SSLError)), None)
        detail = self.secrets.scrub(next(filter(None, map(str, chain)), type(error).__name__))
        if any(isinstance(each, OSError) and each.errno in (errno.EMFILE, errno.ENFILE) for each in chain):
            fix = "Raise the limit with `ulimit -n`, or lower `run.concurrency`."
            return Failure("transient", f"this machine allows no more open files. {fix}")
        if isinstance(tls, ssl.SSLCertVerificationError):
            return Failure(
                "fatal",
                f"the certificate of {self._route} does not verify: {tls.verify_message}. If your company "
                f"has its own authority, name its PEM file in `{self.setting}.ca_file` or in SSL_CERT_FILE.",
            )
        if tls and tls.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return Failure("fatal", f"{self._route} does not speak TLS. Should its URL begin with http://?")
        if isinstance(error, httpcore.ProxyError) and detail.startswith("4"):
            fix = f"Check the user and password in HTTPS_PROXY or `{self.setting}.proxy`, or set NO_PROXY."
            return Failure("fatal", f"cannot reach {self._route}, which answered {detail}. {fix}")
        if isinstance(error, httpcore.ConnectTimeout):
            detail = f"no connection within {CONNECT_TIMEOUT_S} s"
        if isinstance(error, httpcore.ConnectError | httpcore.ConnectTimeout | httpcore.ProxyError):
            fix = f"Check that it is running, and its address under `{self.setting}`."
            return Failure("unreachable", f"cannot connect to {self._route}: {detail}. {fix}")
        return Failure("transient", f"the connection to {self._route} broke: {detail}", billed=True)


class Connection:
    """One connection, for one request. After an error or a cancellation it is closed, not reused."""

    def __init__(self, endpoint: Endpoint, target: httpcore.URL) -> None:
        self._target = target
        self._endpoint, self._connection, self._reusable = endpoint, endpoint.pool.take(), True

    async def send(
        self, body: bytes, headers: httpx.Headers | None = None, reader: StreamReader | None = None
    ) -> HttpResponse | Failure:
        """Send once, and follow no redirect. `headers` replace the endpoint's.

        If the response is a stream, it goes to `reader` as it arrives, and has no `text`.
        """
        endpoint, self._reusable = self._endpoint, False
        limits: dict[str, float] = {"connect": CONNECT_TIMEOUT_S}  # the whole call's is kept by Core
        request = httpcore.Request(
            endpoint.method, self._target, content=body, extensions={"timeout": limits}
        )
        request.headers = [*(headers or endpoint.headers).raw, (b"content-length", b"%d" % len(body))]
        began = trio.current_time()
        try:
            if self._connection.has_expired():  # it was idle for too long, or the server has closed it
                await self._connection.aclose()
                self._connection = endpoint.pool.new()
            response = await self._connection.handle_async_request(request)
            said = httpx.Headers(response.headers, encoding="latin-1")  # or each reading would guess it
            packings = len(re.findall("(?i)gzip|deflate", said.get("content-encoding", "")))
            if not (reader and response.status < 300 and reader.takes(said.get("content-type", ""))):
                reader = None
            if reader and not packings:
                limits["read"] = reader.idle_timeout_s  # only now, since a server may queue a call in silence
                received = await self._follow(response, reader)
            else:
                received = await self._receive(response, packings)
                if reader and not isinstance(received, Failure):
                    reader.feed(bytes(received))
        except _NETWORK_ERRORS as error:
            return endpoint.network_failure(error)
        if isinstance(received, Failure):
            return received
        if reader:
            reader.feed(b"")
        # A local server may give each connection a thread, and starve the other calls while it is kept.
        slow_and_local = endpoint.url.scheme == "http" and trio.current_time() - began > _SLOW_S
        # llama.cpp closes the connection soon after a stream, and does not say that it will.
        closes = reader is not None and said.get("server") == "llama.cpp"
        self._reusable = self._connection.is_available() and not (slow_and_local or closes)
        text = "" if reader and reader.is_stream else received.decode("utf-8-sig", "replace")
        return HttpResponse(response.status, said, endpoint.secrets.scrub_reply(text))

    async def _receive(self, response: httpcore.Response, packings: int) -> bytearray | Failure:
        received = bytearray()
        async for chunk in response.aiter_stream():
            received += chunk
            if len(received) > MAX_RESPONSE_BYTES:
                return self._endpoint.too_large(MAX_RESPONSE_BYTES)
        await response.aclose()
        for _ in range(min(packings, _MOST_ENCODINGS)):
            unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
            received[:] = unpacker.decompress(received, MAX_RESPONSE_BYTES + 1)
            if len(received) > MAX_RESPONSE_BYTES:
                return self._endpoint.too_large(MAX_RESPONSE_BYTES)
            if not unpacker.eof:
                raise zlib.error("the compressed reply is cut short")
        return received

    async def _follow(self, response: httpcore.Response, reader: StreamReader) -> bytearray | Failure:
        """Read a stream up to its final event. The reply is whole then, whatever the connection does next."""
        chunks, size = response.aiter_stream(), 0
        try:
            async for chunk in chunks:
                size += len(chunk)
                limit = MAX_STREAM_BYTES if reader.has_events else MAX_RESPONSE_BYTES
                if size > limit:
                    return self._endpoint.too_large(limit)
                reader.feed(chunk)
                if reader.is_over:
                    break
        except httpcore.ReadTimeout:
            silence = f"sent nothing for run.idle_timeout_s ({reader.idle_timeout_s:g} s)"
            return Failure("timed-out", f"{self._endpoint.origin} {silence}", billed=True)
        with trio.move_on_after(_LINGER_S), suppress(*_NETWORK_ERRORS):
            async for _ in chunks:
                pass
        await response.aclose()
        return reader.unread

    async def release(self) -> None:
        if self._reusable:
            self._endpoint.pool.idle.append(self._connection)
        else:
            await self._connection.aclose()


def check_header(name: str, value: str, key: Key) -> None:
    if not _HEADER_NAME.fullmatch(name) or name.lower() in ("content-length", "transfer-encoding"):
        raise InputError(f"{name!r} cannot be set as a header", "correct its name, or remove it", key=key)
    if bad := re.search(r"[^ -~]", value):
        cause = f"character {bad.start() + 1} of the header `{name}` is U+{ord(bad[0]):04X}"
        raise InputError(cause, "a header holds one line of ASCII: copy its value again", key=key)


def _target(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


def _proxy(url: httpx.URL, tls: ssl.SSLContext) -> httpcore.Proxy:
    auth = (url.username.encode(), url.password.encode()) if url.userinfo else None
    return httpcore.Proxy(_target(url), auth, ssl_context=tls if url.scheme == "https" else None)


def _basic(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


def _proxy_from_environment(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies_environment()
    exempt = [
        entry.strip().rpartition("://")[2].removeprefix("*.") for entry in proxies.get("no", "").split(",")
    ]
    port = url.port or (443 if url.scheme == "https" else 80)
    for entry in filter(None, exempt):
        name = entry.lower().lstrip(".")
        if entry == "*" or any(f".{host}".endswith(f".{name}") for host in (url.host, f"{url.host}:{port}")):
            return None
        with suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return None
    return proxies.get(url.scheme) or proxies.get("all")


def _tls(used: bool, ca_file: str | None, root: Path, key: Key) -> ssl.SSLContext:
    what = f"SSL_CERT_FILE ({os.environ.get('SSL_CERT_FILE')})"
    try:
        # Loading the public authorities takes longer than a hundred calls, so plain HTTP goes without.
        context = httpx.create_ssl_context() if used else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca_file:
            what = ca_file
            context.load_verify_locations(root / Path(ca_file).expanduser())
    except OSError as error:
        reason = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        fix = "name a file that has a line -----BEGIN CERTIFICATE-----"
        raise InputError(f"cannot read {what}: {reason}", fix, key=key) from None
    return context
