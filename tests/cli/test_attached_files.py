"""Images and PDFs from end to end: what is sent, what is stored, and what is reserved."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from omk_runtime.plan.models import Attachment, Message
from omk_runtime.providers import Price, caller, seal_model, worst_case
from tests.images import PDF, data_url, encoded, png
from tests.suites import completion

CAT, ASK = png(), "What is this?"
IMAGE, DOCUMENT = data_url(CAT), data_url(PDF, "application/pdf")
ROW = {"input": ASK, "attachments": ["cat.png", "bill.pdf"]}
# As the types of the makers' SDKs have them.
PARTS = {
    "openai": [
        {"type": "image_url", "image_url": {"url": IMAGE}},
        {"type": "file", "file": {"filename": "document-2.pdf", "file_data": DOCUMENT}},
        {"type": "text", "text": ASK},
    ],
    "openai-responses": [
        {"type": "input_image", "image_url": IMAGE, "detail": "auto"},
        {"type": "input_file", "filename": "document-2.pdf", "file_data": DOCUMENT},
        {"type": "input_text", "text": ASK},
    ],
    "anthropic": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(CAT)}},
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": encoded(PDF)},
        },
        {"type": "text", "text": ASK},
    ],
}


@pytest.fixture(autouse=True)
def files(omk):
    (omk.folder / "cat.png").write_bytes(CAT)
    (omk.folder / "bill.pdf").write_bytes(PDF)


def looking(server, **more):
    return {"providers": {"p": {"base_url": server.url}}, "targets": {"a": {"model": "p/m"}}} | more


@pytest.mark.parametrize("protocol", PARTS)
def test_targets_and_judges_get_the_files_and_not_their_names(omk, serve, protocol):
    grade = '{"score": 5, "reason": "r"}'
    output = [{"type": "message", "content": [{"type": "output_text", "text": grade}]}]
    server = serve(
        lambda _: completion(grade) | {"content": [{"type": "text", "text": grade}], "output": output}
    )
    providers = {"p": {"base_url": server.url, "protocol": protocol}}
    omk.write(looking(server, providers=providers, rubric="Right.", judges=["p/j"]), [ROW])
    omk("run")
    bodies = [each.body for each in server.requests]
    target, judge = ((body.get("messages") or body["input"])[-1]["content"] for body in bodies[:2])
    assert target == PARTS[protocol] and judge[:2] == PARTS[protocol][:2]
    assert "cat.png" not in str(bodies)


def test_code_gets_copies_that_do_not_outlast_it_and_an_app_gets_urls(omk, serve):
    code = (
        "def see(input, attachments): return [[path, open(path, 'rb').read().hex()] for path in attachments]"
    )
    (omk.folder / "app.py").write_text(code)
    app = serve(lambda _: "ok")
    targets = {"f": {"python": "app.py:see"}, "app": {"url": app.url, "body": {"files": "{{ attachments }}"}}}
    omk.write({"targets": targets}, [ROW, {"input": "None here."}])
    omk("run", exits=0)
    seen, none = (json.loads(omk.json("show", "--sample", n)["units"][0]["output"]) for n in (1, 2))
    assert [(Path(path).suffix, data) for path, data in seen] == [(".png", CAT.hex()), (".pdf", PDF.hex())]
    assert none == [] and not any(Path(path).exists() for path, _ in seen)
    assert sorted(each.body["files"] for each in app.requests) == [[], [IMAGE, DOCUMENT]]


def test_a_file_is_stored_once_and_its_contents_name_the_answer(omk, serve):
    server = serve(lambda _: completion("A cat."))
    rows = [{"input": f"{n}?", "attachments": "cat.png"} for n in range(3)]
    omk.write(looking(server, cache="1d"), [*rows, ROW])
    path = omk.folder / omk.json("run", "--only", "input=0?")["path"]
    omk("run", exits=0)
    assert "cat.png (2 x 2)" in omk("show", "--sample", 1).stdout
    assert omk("export", "--format", "html").stdout.count(encoded(CAT)) == 1
    (omk.folder / "bill.pdf").write_bytes(PDF + b"\n")
    omk("run", exits=0)
    assert len(server.requests) == 5
    omk("verify", path, exits=0)
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute("SELECT body FROM attachments").fetchall() == [(CAT,)]
        db.execute("UPDATE attachments SET body = ?", (png(grey=1),))
    failed = omk("verify", path)
    assert failed.returncode and "attachment" in failed.stdout + failed.stderr


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (
            500,
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
        (400, "Invalid content type. image_url is only supported by certain models."),
        (404, "No endpoints found that support image input"),
    ],
)
def test_a_model_that_cannot_see_stops_the_run_at_once(omk, serve, status, message):
    server = serve(lambda _: (status, {"error": {"message": message}}, {}))
    omk.write(looking(server), [ROW])
    assert "cannot take the samples' attachments" in omk.json("run")["message"]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("ref", "size", "billed"),
    [
        ("openai/gpt-5.5", (4096, 4096), 128 * 128 * 1.2),
        ("openai/gpt-4o", (512, 512), 85 + 170 * 4),
        ("openai/gpt-4o-mini", (768, 2048), 2833 + 5667 * 8),
        ("anthropic/claude", (4000, 4000), 4784),
        ("ollama/m", (8, 8), 50_000),
        ("anthropic/claude", (0, 0), 200_000),
    ],
)
def test_a_reservation_covers_what_a_file_may_be_billed(ref, size, billed):
    model = seal_model(ref, {"max_tokens": 1}, {}, capped=True)
    file = Attachment("0" * 64, "image/png" if size[0] else "application/pdf", "name", *size)
    request = caller(model)([Message("user", ASK, attachments=(file,))]).request
    assert billed < worst_case(model, Price(1, 1, context_window=200_000), request).tokens < 2.5 * billed


@pytest.mark.parametrize(("row", "wanted"), [(ROW, "`attachments`"), ({"turns": ["a", "b"]}, "`messages`")])
def test_a_function_that_would_miss_a_part_of_its_sample_stops_the_run(omk, row, wanted):
    (omk.folder / "app.py").write_text("def answer(input): return input")
    omk.write({"targets": {"f": {"python": "app.py:answer"}}}, [row])
    result = omk.json("run")
    assert result["status"] == "failed" and f"a parameter {wanted}" in result["message"]
