"""A request holds only a reference to each image or PDF, so that no more files are in memory than in flight.

`AttachmentPort` stands before any other port, and puts the file in each reference's place: as base64, or
for code as the path of a copy that lasts for one attempt.
"""

import base64
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from omk_runtime.core.ports import Failure, Lease, Port, Reply, Spend
from omk_runtime.providers.attachments import REFERENCE, Reference


class AttachmentPort:
    def __init__(self, port: Port, files: Mapping[str, bytes]) -> None:
        self._port, self._files, self.server, self.runs_code = port, files, port.server, port.runs_code

    def worst_case(self, request: bytes) -> Spend:
        return self._port.worst_case(request)

    async def acquire(self, request: bytes) -> Lease | Failure:
        with ExitStack() as copies:
            try:
                filled = self._filled(request, copies)
            except OSError as error:
                cause = f"cannot copy an attachment to {tempfile.gettempdir()}: {error.strerror}"
                return Failure("fatal", f"{cause}. Free some space there, or set TMPDIR.")
            lease = await self._port.acquire(filled)
            return lease if isinstance(lease, Failure) else _AttachmentLease(lease, copies.pop_all())

    async def aclose(self) -> None:
        await self._port.aclose()

    def _filled(self, request: bytes, copies: ExitStack) -> bytes:
        @cache
        def path_of(digest: str, media_type: str) -> str:
            folder = tempfile.mkdtemp(prefix="omk-attachment-")
            copies.callback(shutil.rmtree, folder, ignore_errors=True)
            path = Path(folder, f"{digest[:12]}.{media_type.partition('/')[2]}")
            path.write_bytes(self._files[digest])
            return str(path)

        return with_files(request, self._files, path_of)


def with_files(
    request: bytes, files: Mapping[str, bytes], path_of: Callable[[str, str], str] | None = None
) -> bytes:
    """`path_of` makes a copy for code to read, from a digest and a media type."""

    def fill(found: re.Match[bytes]) -> bytes:
        named = msgspec.json.decode(found[0], type=Reference)
        if named.digest not in files:  # data of the user's that only looks like a reference
            return found[0]
        if named.form == "path" and path_of:
            return msgspec.json.encode(path_of(named.digest, named.media_type))
        head = f"data:{named.media_type};base64," if named.form == "url" else ""
        return b'"%b%b"' % (head.encode(), base64.b64encode(files[named.digest]))

    return REFERENCE.sub(fill, request)


@dataclass(slots=True)
class _AttachmentLease:
    lease: Lease
    copies: ExitStack

    async def call(self) -> Reply | Failure:
        return await self.lease.call()

    async def release(self) -> None:
        with self.copies:
            await self.lease.release()
