import pytest

from omk_runtime.cli.export import export as write
from omk_runtime.report import page as html
from omk_runtime.store.runfile import RunFile
from tests.conftest import ROOT
from tests.images import data_url, png
from tests.report.conftest import HOSTILE, METRIC, NEW, latest
from tests.suites import questions, quiz


@pytest.fixture
def visit(browser):
    """Open a run's report. Afterwards, nothing must have been logged, and nothing else requested."""
    context, noise = browser.new_context(), []
    context.set_default_timeout(30_000)

    def open_report(omk, export=True):
        path = omk.folder / "report.html"
        if export:
            write(latest(omk), "html", str(path))
        page = context.new_page()
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert not noise


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def cells(page, title):
    return [row.split() for row in section(page, title).locator("tbody tr").all_inner_texts()]


def opened(page, at=0):
    row = page.locator(".list > details").nth(at)
    row.locator("summary.row").click()
    row.locator(".sample").wait_for()
    return row


def test_a_side_by_side_shows_each_pick_with_its_reason(omk, provider, visit):
    beside = {"assertions": [], "side_by_side": "Is right.", "judges": ["p/judge-0", "p/judge-first"]}
    omk.write(quiz(provider(), old=1, new=0) | beside, questions(8))
    omk("run", exits=1)
    page = visit(omk)
    assert cells(page, "new against old")[0][:4] == ["side_by_side", "primary", "50.0%", "25.0%"]
    assert page.locator(".filters button:visible").all_inner_texts() == ["All 8", "Lost 8", "Flipped 8"]
    picks = opened(page).locator(".readings li")
    assert picks.locator("b").all_inner_texts() == ["✗ lost", "✗ lost", "flip", "flip"]
    assert "quality 5 against 2" in picks.first.inner_text()


def test_the_page_leads_with_the_verdict_and_drills_down_to_a_reply(omk, provider, visit):
    rows = [row | {"topic": "ab"[n % 2]} for n, row in enumerate(questions(40))]
    omk.write(quiz(provider(), judges=2), rows)
    (compared,) = omk.json("run")["comparisons"]
    page = visit(omk)

    assert page.inner_text("h1") == "PROGRESS"
    change, low, high = (f"{compared[key]:+.2f}" for key in ("estimate", "low", "high"))
    metrics = {row[0]: row[1:] for row in cells(page, "new against old")}
    assert metrics["rubric"][-5:] == [change, low, "to", high, "better"]
    assert metrics["cost"][:2] == ["shown", "$0.001"]
    assert cells(page, "Spending")[0][:3] == ["old", "$0.04", "(reported)"]
    assert len(cells(page, "Judge agreement")) == 2
    assert "omk verify" in section(page, "This run").inner_text()

    page.get_by_role("button", name="Better").click()
    assert page.get_by_role("status").inner_text().endswith(f"of {compared['wins']} samples")
    row = opened(page)
    assert row.locator("del").all_inner_texts() == ["WRONG", "2"]
    assert row.locator("ins").all_inner_texts() == ["RIGHT", "5"]
    assert row.inner_text().count("matches the rubric") == 4
    row.get_by_text("3 attempts").first.click()
    assert '{"score": 2' in row.inner_text()

    page.get_by_role("button", name="All").click()
    section(page, "Breakdown").get_by_role("button", name="b", exact=True).click()
    assert page.locator("summary.row").count() == 20
    page.get_by_role("searchbox").fill("Q007")
    assert page.locator("summary.row .id").all_inner_texts() == ["q007"]


def test_a_metrics_value_and_what_was_retrieved_are_shown(omk, visit):
    omk("run", ROOT / "examples/rag", exits=0)
    page = visit(omk)
    assert page.locator(".filters button:visible").all_inner_texts() == ["All 24", "Better 15", "Same 9"]
    row = opened(page, 3)
    assert row.locator(".readings b.plain").all_inner_texts()[:3] == ["100.0%", "1.000", "1.000"]
    row.get_by_text("Retrieved: 3 passages").first.click()
    assert "line-1" in row.locator("details.fold").first.inner_text()


def test_the_interval_is_drawn_where_its_figures_say(hostile, visit):
    (compared,) = hostile.json("show")["comparisons"]
    plot = visit(hostile).locator("table.ruled").first
    zero, bar = (plot.locator(name).first.bounding_box() for name in (".zero", ".interval"))
    tick = plot.locator(".label").last
    box = tick.bounding_box()
    per_point = (box["x"] + box["width"] / 2 - zero["x"]) / float(tick.inner_text())
    assert (bar["x"] - zero["x"]) / per_point == pytest.approx(100 * compared["low"], abs=1)
    assert bar["width"] / per_point == pytest.approx(100 * (compared["high"] - compared["low"]), abs=1)


def test_users_text_stays_text(hostile, visit):
    page = visit(hostile)
    outputs = [opened(page, at).locator(".output").last.inner_text() for at in range(4)]
    assert outputs == [*HOSTILE[:3], "\\u001b[2J\\u0000\\u009b\\u202e\ufffd end"]
    assert NEW.replace("\u202e", "\\u202e") in page.inner_text(".meaning")
    assert METRIC in page.inner_text(".meaning") and "=topic=<b>@b" in page.inner_text("main")
    assert page.locator("main :is(img, u, i, a, script)").count() == 0


def test_the_keyboard_reaches_a_sample_and_a_phone_needs_no_scrolling_sideways(hostile, visit):
    page = visit(hostile)
    page.set_viewport_size({"width": 360, "height": 700})
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    assert page.locator("details[open] .output").last.inner_text() == HOSTILE[1]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".scroll:has(.ruled)").first.evaluate("each => each.scrollWidth <= each.clientWidth")
    page.keyboard.type("/octocat")
    assert page.locator("summary.row").count() == 3


def test_no_verdict_shows_what_is_missing_and_colours_no_effect(omk, provider, visit):
    server = provider("--fail-matching", r"accuracy=0.8.*Question 1\d")
    omk.write(quiz(server, run={"retries": 0}), questions(40))
    omk("run", exits=3)
    page = visit(omk)
    assert page.inner_text("h1") == "NO VERDICT"
    assert cells(page, "Missing evidence")[1][:5] == ["new", "30", "of", "40", "10"]
    assert page.locator(".interval.good").count() == 0
    page.get_by_role("button", name="Missing 10").click()
    assert "HTTP 500" in opened(page).inner_text()


def test_a_treatment_can_be_chosen(omk, provider, visit):
    suite = quiz(provider())
    suite["targets"]["bad"] = {"model": "p/quiz", "system": "accuracy=0.0"}
    omk.write(suite, questions(40))
    good, bad = omk.json("run")["comparisons"]
    page = visit(omk)
    assert page.get_by_role("button", name="Better").inner_text() == f"Better {good['wins']}"
    page.get_by_label("Treatment").select_option("bad")
    assert page.get_by_role("button", name="Worse").inner_text() == f"Worse {bad['losses']}"


def test_one_target_with_a_trace(omk, provider, visit):
    tools = {"tools": [{"name": "add"}], "mocks": [{"tool": "add", "return": "seven"}]}
    suite = quiz(provider(), trials=2, targets={"agent": {"model": "p/agent", **tools}})
    omk.write(suite, [{"input": 'call:add {"a": 1}'}])
    omk("run", exits=1)
    page = visit(omk)
    assert page.inner_text("h1") == "SOLO"
    row = opened(page)
    row.get_by_text("Trace: 1 tool call").last.click()
    assert '{"a":1}\n→ seven' in row.inner_text()


def test_outputs_too_large_to_embed_give_the_command_that_shows_them(omk, visit, monkeypatch):
    rows = [row | {"a": "right", "b": "word " * 4000 + "END"} for row in questions(30)]
    targets = {"a": {"column": "a"}, "b": {"column": "b"}}
    omk.write({"targets": targets, "assertions": [{"type": "contains", "value": "right"}]}, rows)
    monkeypatch.setattr(html, "ROOM", 200_000)
    with RunFile.open(omk.folder / omk.json("run")["path"]) as run:
        assert (omk.folder / "report.html").write_bytes(b"".join(html.page(run))) < 250_000
    page = visit(omk, export=False)
    assert opened(page, 0).locator(".output").last.inner_text().endswith("END")
    row = opened(page, 20)
    assert row.locator(".output").last.inner_text().endswith("…")
    assert "word END" in omk(*row.locator(".notice code").inner_text().split()[1:], exits=0).stdout


def test_a_conversation_reads_in_order_with_its_images(omk, provider, visit):
    turns = ["Hi", {"say": "<b>And this?</b>", "attachments": data_url(png(5, 4))}]
    omk.write(quiz(provider()), [{"turns": turns}])
    omk("run")
    article = opened(visit(omk)).locator("article").first
    _, said, _ = article.locator("pre.output").all_inner_texts()
    assert said == "<b>And this?</b>"
    assert article.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 5
