"""The HTML report above its samples, in a real browser."""

import pytest

from omk_runtime.report.page.setup import short_names
from tests.conftest import ROOT
from tests.report.conftest import METRIC, NEW
from tests.report.reading import filters, fits_a_phone, listed, opened, recorded, rows, texts, violations
from tests.report.situations import SITUATIONS
from tests.store.test_formats import unpack
from tests.suites import questions, quiz

LONG = "support-assistant-of-the-shop-{}-prompt"


def topics(size):
    return [row | {"topic": "ab"[n % 2], "batch": f"b{n // 4}"} for n, row in enumerate(questions(size))]


@pytest.fixture
def four(omk, provider):
    """Four treatments with long names, each at its own price."""
    url, accuracy = provider().url, {"now": 0.5, "worse": 0.1, "best": 1, "good": 0.85, "same": 0.5}
    suite = {
        "providers": {name: {"base_url": url, "protocol": "anthropic"} for name in accuracy},
        "prices": {f"{name}/quiz": {"input": 100 * x, "output": 0} for name, x in accuracy.items()},
        "targets": {
            LONG.format(name): {"model": f"{name}/quiz", "system": f"accuracy={x}"}
            for name, x in accuracy.items()
        },
        "assertions": [{"name": "correct", "type": "contains", "value": "RIGHT"}],
        "decision": {"slices": ["topic"]},
    }
    omk.write(suite, topics(60))
    return omk.json("run", exits=0)


def test_the_first_screen_says_what_was_measured_and_what_was_decided(omk, provider, visit):
    omk.write(quiz(provider(), judges=2, decision={"guardrails": {"cost": {"margin": "10%"}}}), questions(40))
    (compared,) = omk.json("run")["comparisons"]
    page = visit(omk)

    assert omk("show").stdout.startswith(f"{page.inner_text('.label .badge')}  {page.inner_text('h1')}\n")
    assert texts(page, ".setup :is(h2, dd)") == [
        "Should new replace old?",
        "samples.jsonl, 40 samples",
        "omk.yaml",
        "p/quiz",
        "p/judge-0 and p/judge-1",
        "old accuracy=0.4",
        "new accuracy=0.8",
        "system prompt",
    ]
    primary, *others = rows(page, "metrics")
    change, low, high = (f"{compared[key]:+.2f}" for key in ("estimate", "low", "high"))
    assert primary.startswith("rubric primary Judged from 1 to 5 on “The answer is right.”")
    assert f"{change} {low} to {high} ▲ Better" in primary
    assert any(row.startswith("contains watched Must contain “RIGHT”") for row in others)
    assert not {"units", "layer", "fact", "composite"} & {
        *" ".join(texts(page, ":is(.opening, #metrics)")).split()
    }
    last = page.locator("#metrics tbody tr").last.bounding_box()
    assert last["y"] + last["height"] < page.viewport_size["height"]

    page.get_by_role("link", name=f"{compared['wins']} samples better").first.click()
    assert page.get_by_role("status").inner_text().endswith(f"of {compared['wins']} samples")
    page.get_by_text("Judge agreement").click()
    page.locator("#details tbody").wait_for()
    assert len(rows(page, "details")) == 2 and "omk verify" in page.inner_text("#details")


def test_an_interval_and_its_margin_are_drawn_where_their_figures_say(omk, visit):
    omk.write(*SITUATIONS["guardrail not shown"][:2])
    change = omk.json("run")["comparisons"][0]["metrics"]["polite"]
    row = visit(omk).locator("#metrics tbody tr", has_text="guardrail")
    zero, bar, beyond = (row.locator(name).bounding_box() for name in (".zero", ".interval", ".beyond"))
    per_point = (zero["x"] - beyond["x"] - beyond["width"]) / 5
    assert (bar["x"] - zero["x"]) / per_point == pytest.approx(100 * change["low"], abs=0.3)
    assert bar["width"] / per_point == pytest.approx(100 * (change["high"] - change["low"]), abs=0.3)
    assert "Not shown to be within 5 points" in row.locator(".outcome .warn").inner_text()


def test_four_treatments_stand_side_by_side_and_each_figure_leads_to_its_samples(omk, four, visit):
    page = visit(omk)
    assert LONG.format("best") in page.inner_text("h1")
    assert texts(page, "#treatments tbody th") == ["…worse…", "…best… best", "…good…", "…same…"]
    assert texts(page, "#treatments .badge") == [each["verdict"] for each in four["comparisons"]]
    assert texts(page, "#metrics [aria-pressed=true]") == ["…best…"]

    now, worse, best, *_ = (spot.bounding_box() for spot in page.locator(".spot").all())
    assert worse["x"] < now["x"] < best["x"] and worse["y"] > now["y"] > best["y"]

    cells = page.locator("#slices-0 tbody tr").first.locator(".cell a")
    assert cells.all_inner_texts() == [f"{c['slices'][0]['treatment']:.1%}" for c in four["comparisons"]]
    cells.first.click()
    losses = four["comparisons"][0]["slices"][0]["change"]["losses"]
    assert filters(page)[:3] == ["topic: a ✕", "All 30", f"Worse {losses}"]
    assert texts(page, "#metrics [aria-pressed=true]") == ["…worse…"]

    assert page.locator("#breakdown tbody tr").first.locator(".cell").count() == 4
    page.locator("#breakdown").get_by_role("link", name="b2", exact=True).click()
    assert sorted(listed(page)) == ["q008", "q009", "q010", "q011"]


def test_the_page_is_accessible_and_fits_a_phone(omk, four, visit):
    page = visit(omk)
    for summary in page.locator("summary").all():
        summary.click()
    assert violations(page) == []
    assert fits_a_phone(page) and violations(page) == []
    opened(page)
    assert fits_a_phone(page) and violations(page) == []


def test_each_count_of_a_confusion_matrix_leads_to_that_many_samples(omk, visit):
    result = omk.json("run", ROOT / "omk_runtime/starter/classifier", exits=0)
    page = visit(omk)
    for matrix, arm in zip(page.locator(".matrix").all(), result["targets"].values(), strict=True):
        counts = [n for row in arm["metrics"]["f1"]["confusion"].values() for n in row.values()]
        assert sorted(map(int, texts(matrix, "a"))) == sorted(counts)
    mistake = page.locator(".matrix .wrong a").first
    mistake.click()
    assert len(listed(page)) == int(mistake.inner_text())
    assert filters(page)[0] == "Should be account, and whole_words picked billing ✕"
    assert violations(page) == [] and fits_a_phone(page)


def test_a_side_by_side_leads_with_the_preference_and_shows_each_pick(omk, provider, visit):
    beside = {"side_by_side": "Is right.", "judges": ["p/judge-0", "p/judge-first"]}
    omk.write(quiz(provider(), old=1, new=0) | beside, topics(8))
    omk("run", exits=1)
    page = visit(omk, "#metric=side_by_side")
    assert rows(page, "metrics")[0].startswith("side_by_side primary How often a judge prefers it")
    assert rows(page, "breakdown")[0] == "a 4 samples 50.0% 25.0% -25.0 pts"
    assert {"Lost 8", "Flips with the order 8"} <= {*filters(page)}
    picks = opened(page).locator(".checks li", has_text="side_by_side")
    assert texts(picks, "> b") == ["✗ lost", "✗ lost", "flipped", "flipped"]
    assert "quality 5 against 2" in picks.first.inner_text()


def test_a_regression_opens_on_the_metric_that_caused_it(omk, visit):
    omk.write(*SITUATIONS["prohibition"][:2])
    omk("run", exits=1)
    page = visit(omk)
    assert texts(page, "#metrics tr:has(.outcome .bad) th b") == ["no_leak"]
    assert page.get_by_label("Metric").input_value() == "no_leak" and "Worse 4" in filters(page)


def test_a_sequential_stop_gives_the_interval_and_no_estimate(omk, visit):
    omk.write(*SITUATIONS["stops on a gain"][:2])
    (compared,) = omk.json("run")["comparisons"]
    page = visit(omk)
    assert texts(page, ".primary .change") == [
        f"{100 * compared['low']:+.1f} to {100 * compared['high']:+.1f}"
    ]
    assert page.locator(".dot").count() == 0


def test_no_verdict_opens_on_the_failing_treatment_and_says_why_in_words(omk, provider, visit):
    suite = quiz(provider("--fail-matching", r"accuracy=0.9.*Question 1\d"), new=0.4, run={"retries": 0})
    suite["targets"]["flaky"] = {"model": "p/quiz", "system": "accuracy=0.9"}
    omk.write(suite, questions(40))
    omk("run", exits=3)
    page = visit(omk)
    assert "flaky lacks 10 of 40 readings: the target's call failed at the server" in page.inner_text(
        ".verdict"
    )
    assert "target-transient" not in page.inner_text("main")
    assert texts(page, "#samples [aria-pressed=true]") == ["flaky", "Missing evidence 10"]
    assert page.locator("#metrics .track.good").count() == 0
    assert "HTTP 500" in opened(page).locator(".notice").inner_text()


def test_users_names_stay_text(hostile, visit):
    page = visit(hostile)
    assert NEW.replace("\u202e", "\\u202e") in page.inner_text("h1") and METRIC in page.inner_text("h1")
    assert page.locator("main :is(img, u, script), main i").count() == 0
    page.get_by_role("link", name="=topic: __proto__").click()
    page.reload()
    assert filters(page)[:2] == ["=topic: __proto__ ✕", "All 15"]
    assert fits_a_phone(page)


@pytest.mark.parametrize("name", ["first", "solo", "side-by-side", "cancelled", "tools"])
def test_a_run_of_the_first_release_opens(omk, visit, name):
    omk("view", unpack(omk, 1, name), "--no-open", "-o", "old.html", exits=0)
    assert opened(visit(omk, path=omk.folder / "old.html")).locator("article").count() > 0


def test_a_suite_with_no_checks_shows_its_outputs(omk, visit):
    recorded(omk, [("one", "two")], assertions=[], exits=0)
    page = visit(omk)
    assert page.inner_text(".label .badge") == "QUICK TRY"
    assert texts(opened(page), ".output .text") == ["one", "two"]


def test_the_history_gives_each_run_its_own_primary_and_clips_no_label(omk, provider, visit):
    suite = quiz(provider(), prices={"a/quiz": {"input": 0.001, "output": 0.001}})
    suite["providers"]["a"] = suite["providers"]["p"] | {"protocol": "anthropic"}
    suite["targets"]["new"]["model"] = "a/quiz"
    for name in "first", "second":
        assertions = [{"name": name, "type": "contains", "value": "RIGHT"}]
        omk.write(suite | {"assertions": assertions, "decision": {"primary": name}}, questions(8))
        omk("run")
    omk("view", "--history", "--no-open", "-o", "history.html", exits=0)
    page = visit(omk, path=omk.folder / "history.html")
    newer, older = texts(page, "tbody tr")
    assert "second" in newer and "first" in older and "%" in older and "–" not in older
    assert page.evaluate("[...document.querySelectorAll('svg text')].every(each => each.getBBox().x >= 0)")
    assert violations(page) == [] and fits_a_phone(page)


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (["old", "new"], ["old", "new"]),
        (["old", LONG.format("a")], ["old", LONG.format("a")]),
        ([LONG.format("v1"), LONG.format("v2")], ["…v1…", "…v2…"]),
        ([LONG.format("a"), LONG.format("a") + "-2"], ["…prompt", "…prompt-2"]),
        (["x" * 30 + "1", "x" * 30 + "2"], ["x" * 30 + "1", "x" * 30 + "2"]),
    ],
)
def test_long_names_keep_the_words_that_tell_them_apart(names, short):
    assert short_names(names) == short
