"""A user's file may be missing, in another encoding, or too large to hold in memory.

The readers share these functions and limits, so that each such problem is reported with its place and its
fix.
"""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from omk_runtime.errors import InputError

MAX_ROW = 32_000_000  # characters in one row, or in a prompt file, with YAML aliases written out
MAX_DEPTH = 64  # lists and mappings within each other
MAX_UNPACKED = 256_000_000  # bytes that any packed file may unpack to
MAX_RATIO = 100  # a gzip file may also unpack to this many times its size


def too_large(place: str) -> InputError:
    return InputError(
        f"this is longer than the limit of {MAX_ROW:,} characters",
        "shorten it, or look for a quote or bracket that is never closed",
        place=place,
    )


def too_deep(place: str = "") -> InputError:
    return InputError(
        f"this is nested deeper than the limit of {MAX_DEPTH} levels", "flatten it", place=place
    )


def unreadable(path: Path, error: OSError | ValueError) -> InputError:
    """It has no place, so that the caller can give the line that refers to the file."""
    why = error.strerror if isinstance(error, OSError) else error
    return InputError(
        f"cannot read {path}: {why}", "correct the path; in a suite it is relative to the suite file"
    )


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unpacked_size(path: Path) -> int:
    """A gzip file is unpacked to find out, since the size that it states may be false."""
    size, packed = 0, path.stat().st_size
    if not is_packed(path):
        return packed
    try:
        with gzip.open(path) as file:
            while chunk := file.read(1 << 20):
                size += len(chunk)
                if size > max(MAX_UNPACKED, MAX_RATIO * packed):
                    raise InputError(
                        f"this unpacks past the limit of {MAX_UNPACKED:,} bytes, "
                        f"or {MAX_RATIO} times its own size if that is more",
                        "if it is meant to be so large, unpack it with `gunzip`",
                        place=str(path),
                    )
    except EOFError as error:
        raise InputError(
            "this gzip file is cut short", "copy or download it again", place=str(path)
        ) from error
    except (gzip.BadGzipFile, zlib.error) as error:
        fix = "copy or download it again; if it is unpacked already, take `.gz` off its name"
        raise InputError(f"this is not a sound gzip file: {error}", fix, place=str(path)) from error
    return size


def _open_bytes(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if is_packed(path) else path.open("rb")


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a file as text in which every line ends in `\\n`."""
    try:
        unpacked_size(path)  # so that a damaged gzip file is refused before any row is used
        raw = _open_bytes(path)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    try:
        file = io.TextIOWrapper(raw, encoding or "utf-8-sig")
    except (LookupError, ValueError) as error:
        raw.close()
        raise InputError(
            f"`{encoding}` is no text encoding", "use a name such as cp1252 or utf-16"
        ) from error
    with file:
        try:
            yield file
        except UnicodeError as error:
            raise InputError(
                f"the file is not {encoding or 'UTF-8'} text",
                "save it as UTF-8 (in Excel, `CSV UTF-8`); or, for a dataset, name its encoding, as in "
                f"`dataset: {{path: {path.name}, encoding: cp1252}}` (`utf-16` for Excel's `Unicode Text`)",
                place=f"{path}{_line_of(error, path, file)}",
            ) from error


def _line_of(error: UnicodeError, path: Path, file: TextIO) -> str:
    if not isinstance(error, UnicodeDecodeError) or not file.seekable():
        return ""
    left, line = file.buffer.tell() - len(error.object) + error.start, 1
    with _open_bytes(path) as raw:
        while left > 0 and (chunk := raw.read(min(left, 1 << 20))):
            left, line = left - len(chunk), line + chunk.count(b"\n")
    return f":{line}"


def too_long_a_text(name: object) -> InputError:
    return InputError(
        f"{name} is longer than the limit of {MAX_ROW:,} characters", "check that it is the right file"
    )


def read_text(path: Path) -> str:
    with open_text(path) as file:
        text = file.read(MAX_ROW + 1)
    if len(text) > MAX_ROW:
        raise too_large(str(path))
    return text


def read_target_text(path: Path) -> str:
    """A system prompt, a skill or a mock's result. An error has no place, so it gets the suite's line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_ROW + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text", "save it as UTF-8") from error
    if len(text) > MAX_ROW:
        raise too_long_a_text(path)
    return text
