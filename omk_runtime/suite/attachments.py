"""A row names its images and PDFs by path, or holds them as `data:` URLs. Either way, they are read once.

A dataset may come from anywhere, and what it names is sent to a provider. So only a file that is an image or
a PDF by its contents is read, and only from the dataset's own folder or one that the suite allows.
"""

import base64
import binascii
import hashlib
import io
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from omk_runtime.errors import InputError
from omk_runtime.plan.models import Attachment
from omk_runtime.secrets import Secrets
from omk_runtime.suite.keys import refuse_known_keys
from omk_runtime.suite.spool import ByteSpool
from omk_runtime.suite.typed import json_text
from omk_runtime.targets.nested import within

MAX_BYTES = 50_000_000

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"\s{0,64}%PDF-",
}
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
_AS_A_LIST = 'write a path, or a list of them, as in ["front.png", "back.png"]'


class Attachments:
    def __init__(self, folder: Path, allowed: Sequence[Path], spool: ByteSpool, keys: Secrets) -> None:
        """Paths start at `folder`."""
        self._folder, self._spool, self._keys = folder, spool, keys
        self._allowed = [each.resolve() for each in (folder, *allowed)]
        self._of_file = cache(self._read_file)

    def seal(self, written: Any) -> tuple[Attachment, ...]:
        """`written` is a path or a `data:` URL, or a list of them, perhaps as JSON in a cell."""
        given = json_text(written) if isinstance(written, str) else written or []
        if isinstance(given, str):
            return (self._one(given.strip()),) if given.strip() else ()
        if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
            raise InputError("this names no file", _AS_A_LIST)
        sealed = []
        for index, each in enumerate(given):
            with within(index):
                sealed.append(self._one(each.strip()))
        return tuple(sealed)

    def _one(self, written: str) -> Attachment:
        if found := _DATA_URL.match(written):
            try:
                data = base64.b64decode("".join(written[found.end() :].split()), validate=True)
            except (binascii.Error, ValueError) as error:
                raise InputError(f"this `data:` URL is not base64: {error}", "encode it again") from error
            return self._keep(data, "inline", "this `data:` URL")
        if re.match(r"\w+://", written):
            fix = "omk fetches nothing: save the file beside the dataset, and give its path"
            raise InputError(f"`{written[:200]}` is a URL", fix)
        return self._of_file(written.replace("\\", "/"))

    def _read_file(self, name: str) -> Attachment:
        # macOS and Linux spell an accent in two ways, and a dataset may have moved between them.
        spellings = (self._folder / each for each in (name, normalize("NFC", name), normalize("NFD", name)))
        found = next(filter(os.path.isfile, spellings), None)
        if found is None:
            raise InputError(f"there is no file `{name[:200]}` in {self._folder.absolute()}", _AS_A_LIST)
        path = found.resolve()
        if not any(map(path.is_relative_to, self._allowed)):
            fix = "move it there, or list its folder under `attachment_folders` in the suite"
            raise InputError(f"`{name[:200]}` lies outside the dataset's folder", fix)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{name} is over the limit of {MAX_BYTES:,} bytes", "make it smaller")
            return self._keep(path.read_bytes(), Path(name).name, name)
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}", "check its permissions") from error

    def _keep(self, data: bytes, name: str, what: str) -> Attachment:
        media_type = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)
        if media_type is None:
            fix = "convert it to one of those; a text belongs in `context`"
            raise InputError(f"{what} is not a PNG, JPEG, GIF, WebP or PDF file", fix)
        size = _pixels(data, what) if media_type.startswith("image/") else (0, 0)
        digest = hashlib.sha256(data).hexdigest()
        if digest not in self._spool:
            refuse_known_keys(data.decode("ascii", "ignore"), self._keys)
            self._spool.add(digest, data)
        return Attachment(digest, media_type, name, *size)


def _pixels(image: bytes, what: str) -> tuple[int, int]:
    import imagesize  # type: ignore[import-untyped]

    width, height = imagesize.get(io.BytesIO(image))
    if min(width, height) < 1 or max(width, height) >= 2**31:
        raise InputError(f"{what} is damaged: its header gives no size", "save it again")
    return int(width), int(height)
