"""The HTML report: one file that loads nothing. Users' text reaches it only as JSON."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

import msgspec
from msgspec.structs import replace

from omk_runtime.report.next_step import SEE_REPORT
from omk_runtime.report.samples import Samples, SampleView
from omk_runtime.report.view import view_of
from omk_runtime.runs.result import read_result
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import RunFile

ROOM = 32_000_000  # bytes of samples that a browser opens at once
IMAGE_ROOM = 24_000_000  # bytes of images. Past it, the page gives only their names
SHORTEST = 64  # characters that are kept of any text
SCRIPTS = ("dom.js", "plots.js", "diff.js", "sample.js", "samples.js", "report.js")

_NAMES = ("id", "target")  # never cut, since the page and its commands go by them


def page(run: RunFile) -> Iterator[bytes]:
    view, source = view_of(read_result(run), run), files(__name__)
    style = source.joinpath("report.css").read_text("utf-8")
    script = "\n".join(source.joinpath(name).read_text("utf-8") for name in SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    yield f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{view.label} · omk</title>
<style>{style}</style>
<body>
<noscript>{view.label}. The rest of this report needs JavaScript.</noscript>
<script type="application/json" id="view-data">""".encode()
    yield _data(replace(view, next_step=view.next_step.partition(SEE_REPORT)[0]))
    yield b'</script>\n<script type="application/json" id="sample-data">[\n'
    # Half the room is shared evenly. The rest goes to whoever needs it, the worst regressions first.
    samples, room = Samples(run), ROOM
    ranked = samples.ranked(view.primary)
    for place, each in enumerate(ranked, 1):
        data = _fitted(samples[each.id], room - (len(ranked) - place) * (ROOM // 2 // len(ranked)))
        room -= len(data)
        yield data + (b",\n" if place < len(ranked) else b"\n")
    yield b']</script>\n<script type="application/json" id="image-data">{'
    yield from _images(run, (each.id for each in ranked))
    yield f"}}</script>\n<script>{script}</script>\n</html>\n".encode()


def _images(run: RunFile, samples: Iterable[str]) -> Iterator[bytes]:
    """The entries of a JSON object: each image once, as a `data:` URL under its digest."""
    room, seen = IMAGE_ROOM, set[str]()
    for image in (each for name in samples for each in run.samples[name].task.attachments):
        if image.is_pdf or image.digest in seen or len(data := run.attachment(image.digest)) > room:
            continue
        url = f"data:{image.media_type};base64,{base64.b64encode(data).decode()}"
        yield (b"," if seen else b"") + _data(image.digest) + b":" + _data(url)
        room -= len(data)
        seen.add(image.digest)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _data(value: object) -> bytes:
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def _fitted(sample: SampleView, room: int) -> bytes:
    """The sample whole; or else with its texts cut short; or else its scores alone."""
    if len(data := _data(sample)) <= room:
        return data
    fields, limit = msgspec.to_builtins(sample) | {"cut": True}, room
    while limit > SHORTEST:
        limit = max(limit // 3, SHORTEST)
        if len(data := _data(fields := _clipped(fields, limit))) <= room:
            return data
    return _data(_clipped(fields | {"units": []}, SHORTEST))


def _clipped(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        named = "scores" in value or "readings" in value
        return {key: x if named and key in _NAMES else _clipped(x, limit) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_clipped(each, limit) for each in value]
    return clip(value, limit) if isinstance(value, str) else value
