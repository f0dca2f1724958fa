"""The HTML report: one file that loads nothing. Users' text reaches it only as JSON.

Python works out every tested figure and every sentence. The files in `scripts` lay them out, and count and
average the samples that the reader chooses.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from importlib.resources import files

import msgspec

from omk_runtime.report.page.overview import Overview, overview_of
from omk_runtime.report.page.samples import SampleReader, fitted
from omk_runtime.runs.result import read_result
from omk_runtime.store.runfile import RunFile

ROOM = 32_000_000  # bytes of samples' texts that a browser opens at once
IMAGE_ROOM = 24_000_000  # bytes of images. Past it, the page gives only their names

# They are joined into one script, so each may use those before it.
SCRIPTS = """dom figures data address marks markdown texts plots verdict metrics candidates slices breakdown
    confusion sample filters samples dialog details search main"""


def page(run: RunFile) -> Iterator[bytes]:
    overview = overview_of(read_result(run), run)
    reader = SampleReader(run, [each.name for each in overview.metrics])
    return document(overview, _samples(reader), _images(run, reader.ranked))


def document(
    overview: Overview, samples: Iterable[bytes] = (), images: Iterable[bytes] = ()
) -> Iterator[bytes]:
    style = styles("base", "report", "samples")
    script = "\n".join(_source(f"scripts/{name}.js") for name in SCRIPTS.split())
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
<title>{overview.verdict.label} · omk</title>
<style>{style}</style>
<body>
<noscript>{overview.verdict.label}. The rest of this report needs JavaScript.</noscript>
<script type="application/json" id="overview-data">""".encode()
    yield _data(overview)
    yield b'</script>\n<script type="application/jsonl" id="sample-data">\n'
    yield from samples
    yield b'</script>\n<script type="application/json" id="image-data">{'
    yield from images
    yield f"}}</script>\n<script>{script}</script>\n</html>\n".encode()


def styles(*names: str) -> str:
    return "\n".join(_source(f"styles/{name}.css") for name in names)


def _source(path: str) -> str:
    return files(__name__).joinpath(path).read_text("utf-8")


def _samples(reader: SampleReader) -> Iterator[bytes]:
    """Two lines for each: its row in the list, and its texts, which the page parses only when it needs them.

    Half the room is shared evenly. The rest goes to whoever needs it, the worst regressions first.
    """
    room, total = ROOM, len(reader.ranked)
    for place, name in enumerate(reader.ranked, 1):
        row, texts = reader.read(name)
        data, is_cut = fitted(texts, room - (total - place) * (ROOM // 2 // total), _data)
        room -= len(data)
        yield _data(msgspec.structs.replace(row, cut=is_cut)) + b"\n" + data + b"\n"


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
