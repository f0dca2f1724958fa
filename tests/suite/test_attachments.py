"""Rows with images and PDFs: the forms that are read, and the files that are not."""

import json
from pathlib import Path

import pytest

from tests.images import PDF, data_url, encoded, png

CAT, ASK = png(3, 2), "What is this?"


@pytest.fixture(autouse=True)
def files(in_tmp):
    Path("scans").mkdir()
    Path("scans/cat.png").write_bytes(CAT)
    Path("caf\u00e9.png").write_bytes(CAT)


def parts(image):
    return [{"type": "text", "text": ASK}, image]


def chat(content, **more):
    return {"messages": [{"role": "user", "content": content, **more}]}


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("", {"input": ASK, "attachments": ["scans/cat.png"]}),
        ("", {"input": ASK, "attachments": " scans\\cat.png"}),
        ("", {"input": ASK, "attachments": json.dumps([data_url(CAT, "image/jpeg")])}),
        ("", {"input": ASK, "attachments": "cafe\u0301.png"}),
        ("", {"turns": [{"say": ASK, "attachments": "scans/cat.png"}]}),
        (f"columns: {{attachments: image}}\nprompt: {ASK}", {"image": "scans/cat.png"}),
        ("", {"input": parts({"type": "image_url", "image_url": {"url": data_url(CAT)}})}),
        ("prompt: 'What {{ input }}'", chat("is this?", images=[encoded(CAT)])),
        ("", chat(parts({"type": "input_image", "image_url": data_url(CAT)}))),
        ("", chat(parts({"type": "image", "source": {"type": "base64", "data": encoded(CAT)}}))),
        ("", chat([{"text": ASK}, {"inlineData": {"mimeType": "image/png", "data": encoded(CAT)}}])),
    ],
)
def test_each_form_gives_the_same_image(suite, text, row):
    samples = suite(text, [row]).samples
    [message] = samples["1"].task.messages
    [image] = message.attachments
    assert (message.content, image.media_type, image.width, image.height) == (ASK, "image/png", 3, 2)
    assert dict(samples.attachments) == {image.digest: CAT}
    assert encoded(CAT).encode() not in samples.encoded("1")


def test_one_question_about_different_pictures_is_several_units(suite):
    Path("dog.png").write_bytes(png(grey=9))
    Path("copy.png").write_bytes(CAT)
    rows = [{"input": ASK, "attachments": name} for name in ("scans/cat.png", "dog.png", "copy.png")]
    assert [each.cluster for each in suite(rows=rows).plan.design.samples] == ["1", "2", "1"]


@pytest.mark.parametrize("name", ["../scans/cat.png", "link.png"])
def test_a_file_outside_the_datasets_folder_needs_the_suites_leave(suite, refusal, name):
    Path("data").mkdir()
    Path("data/link.png").symlink_to("../scans/cat.png")
    Path("data/rows.jsonl").write_text(json.dumps({"input": ASK, "attachments": name}))
    assert "outside the dataset's folder" in refusal("dataset: data/rows.jsonl")
    assert len(suite("dataset: data/rows.jsonl\nattachment_folders: [scans]").samples.attachments) == 1


@pytest.mark.parametrize(
    ("text", "attachments", "says"),
    [
        ("", ["scans/cat.png", "gone.png"], "attachments[1]: there is no file `gone.png`"),
        ("", "scans", "there is no file"),
        ("", "omk.yaml", "not a PNG, JPEG, GIF, WebP or PDF"),
        ("", data_url(CAT[:12]), "damaged"),
        ("", "data:image/png;base64,A", "not base64"),
        ("", "https://example.com/cat.png", "omk fetches nothing"),
        ("", [{"path": "scans/cat.png"}], "names no file"),
        ("", data_url(PDF), "PDFs, which `ollama/m` cannot read"),
        (
            "targets: {a: {url: 'http://127.0.0.1:1', body: ['{{ input }}']}}",
            "scans/cat.png",
            "leaves them out",
        ),
        ("targets: {a: {command: [cat], reader: codex}}", "scans/cat.png", "given only text"),
    ],
)
def test_a_file_that_would_not_reach_its_target_is_refused(refusal, text, attachments, says):
    assert says in refusal(text, [{"input": ASK, "attachments": attachments}])
