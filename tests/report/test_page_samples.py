"""The HTML report's list of samples, and one sample opened, in a real browser."""

import json

from omk_runtime.report import page as html
from omk_runtime.report.page import checks
from omk_runtime.scoring.scheme import ASSERTION_TYPES
from omk_runtime.store.runfile import RunFile
from tests.conftest import ROOT
from tests.images import data_url, png
from tests.report.conftest import HOSTILE, latest
from tests.report.reading import filters, fits_a_phone, listed, opened, recorded, texts, violations
from tests.suites import completion, questions, quiz

MARKDOWN = """\
# Title
Some **bold**, *slanted* and `code`, but 2*3*4 and snake_case_name.

3. three
   - inner
7. seven

> quoted

| a | b |
|---|---|
| 1 | 2 |

```html
<b>**as typed**</b>
```
[a link](http://127.0.0.1:9/link) ![a picture](http://127.0.0.1:9/x.png) <img src="x.png">
<script>f()</script>"""


def test_the_address_follows_the_reader_and_a_link_brings_the_view_back(omk, visit):
    recorded(omk, [("right", f"wrong {n % 2}{n % 2}{n % 2}") for n in range(6)] + [("wrong", "right")] * 3)
    page = visit(omk)
    page.get_by_role("button", name="Worse").click()
    page.get_by_role("searchbox").fill("111")
    opened(page, 1)
    assert page.url.endswith("#samples&show=worse&search=111&sample=s03")

    again = visit(omk, page.url[page.url.index("#") :])
    assert texts(again, "dialog .title") == ["Sample s03 2 of 3"] and listed(again) == ["s01", "s03", "s05"]
    page.go_back()
    page.get_by_role("dialog").wait_for(state="hidden")
    page.go_back()
    page.get_by_text("9 of 9 samples").wait_for()
    assert "no such sample" in visit(omk, "#sample=gone&metric=gone&treatment=gone&show=x").inner_text(
        "dialog"
    )


def test_the_keyboard_goes_past_the_first_page_and_back_to_the_list(omk, visit):
    recorded(omk, [("right", "wrong")] * 60)
    page = visit(omk)
    for key in [*"j" * 27, "Enter"]:
        page.keyboard.press(key)
    assert page.inner_text("dialog h2") == "Sample s26"
    for key in [*"j" * 26, "k", "Escape"]:
        page.keyboard.press(key)
    page.locator(".list a:focus", has_text="s51").wait_for()
    page.keyboard.type("/s07 question")
    assert listed(page) == ["s07"]


def test_each_target_shows_what_it_was_sent_and_the_list_shows_the_samples_own_input(omk, provider, visit):
    preamble = "You are a careful assistant who reads every word of what follows. "
    suite = quiz(provider(), prompt=preamble + "Ask: {{ question }}")
    suite["targets"]["new"]["prompt"] = "Be brief. {{ question }}"
    omk.write(suite, [{"question": each} for each in ("Why?", "How?")])
    omk("run")
    page = visit(omk)
    assert sorted(texts(page, ".list td.input")) == ["… How?", "… Why?"]
    assert "Be brief. Why?" in page.inner_text("#targets")
    old, new = texts(visit(omk, "#sample=1"), ".sent > div")
    assert old == f"Sent to old System prompt accuracy=0.4 User {preamble}Ask: Why?"
    assert new == "Sent to new System prompt accuracy=0.8 User Be brief. Why?"


def test_tool_calls_and_turns_are_one_timeline_which_the_search_reads(omk, provider, visit):
    def agent(answer):
        mocks = [{"tool": "add", "return": answer}, {"tool": "now", "return": "noon"}]
        return {"model": "p/agent", "tools": [{"name": "add"}, {"name": "now"}], "mocks": mocks}

    suite = quiz(provider(), targets={"old": agent("six"), "new": agent("seven"), "other": agent("eight")})
    omk.write(suite, [{"input": 'call:add {"a": 1}\ncall:now'}, {"input": "Hello"}])
    omk("run")
    page = visit(omk, "#treatment=new")
    for word, found in ("seven", ["1"]), ("eight", []), ('"a":', ["1"]), ("seven", ["1"]):
        page.get_by_role("searchbox").fill(word)
        assert listed(page) == found
    assert {*texts(page, ".list mark")} == {"seven"}
    steps = opened(page).locator("article").last
    assert texts(steps, ".step") == [
        'Calls add {"a": 1} Result seven',
        "Calls now {} Result noon",
        "Output seven | noon",
    ]
    assert texts(steps, "mark") == ["seven", "seven"]
    page.get_by_role("dialog").get_by_role("button", name="other").click()
    assert "Result eight" in " ".join(texts(steps, ".step"))


def test_a_conversation_reads_in_order_with_its_images(omk, provider, visit):
    turns = ["Hi", {"say": "<b>And this?</b>", "attachments": data_url(png(5, 4))}]
    omk.write(quiz(provider()), [{"turns": turns}])
    omk("run")
    page = visit(omk)
    article = opened(page).locator("article").first
    assert texts(article, ".step > .role") == ["Assistant", "User", "Output"]
    assert texts(article, ".said .text") == ["<b>And this?</b>"]
    assert article.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 5
    assert violations(page) == []


def test_what_was_retrieved_comes_before_the_output(omk, visit):
    omk("run", ROOT / "omk_runtime/starter/rag", exits=0)
    article = visit(omk, "#sample=10").locator("article").last
    assert texts(article, ".step > .role") == ["Retrieved 3 passages", "Output"]
    assert texts(article, ".passages li")[0] == "line-10 Lockers take a coin, which you get back."
    assert "1.000 mrr relevant at rank 1" in texts(article, ".checks li")


def test_markdown_is_formatted_and_makes_no_link_image_or_markup(omk, visit):
    recorded(omk, [("*" * 50_000 + "[" * 50_000 + " **a" * 20_000, MARKDOWN), (">" * 9_000, "- " * 9_000)])
    page = visit(omk, "#sample=s00")
    output = page.locator(".output").last
    assert texts(output, ":is(.heading, strong, em, code)") == ["Title", "bold", "slanted", "code"]
    assert output.locator("ol > li").evaluate_all("items => items.map(each => each.value)") == [3, 7]
    assert texts(output, ":is(ol ul li, blockquote, td)") == ["inner", "quoted", "1", "2"]
    assert texts(output, "pre") == ["<b>**as typed**</b>"]
    assert '[image: a picture] (http://127.0.0.1:9/x.png) <img src="x.png">' in output.inner_text()
    assert output.locator(":is(a, img, script, [href], [src])").count() == 0
    assert violations(page) == [] and fits_a_phone(page)
    page.get_by_label("Exact text").check()
    assert output.locator(".text").text_content() == MARKDOWN
    page.get_by_label("Exact text").uncheck()
    page.get_by_role("button", name="Next").click()
    assert page.inner_text("dialog h2") == "Sample s01"


def test_users_text_stays_text(hostile, visit):
    page = visit(hostile)
    opened(page).get_by_label("Exact text").check()
    outputs = [opened(page, at).locator(".output .text").last.text_content() for at in range(4)]
    assert outputs == [*HOSTILE[:3], "\\u001b[2J\\u0000\\u009b\\u202e\ufffd end"]
    assert page.locator("dialog :is(img, u, i, a, script)").count() == 0 and fits_a_phone(page)


def test_right_to_left_text_that_starts_with_a_latin_word_reads_from_the_right(omk, visit):
    recorded(omk, [("PayPal יחזיר לך את הכסף", "PayPal will refund you שלום")])
    place_of_first_word = """text => {
        const range = new Range(), words = document.createTreeWalker(text, NodeFilter.SHOW_TEXT).nextNode();
        range.setStart(words, 0), range.setEnd(words, 6);
        return (range.getBoundingClientRect().x - text.getBoundingClientRect().x) / text.clientWidth;
    }"""
    page = visit(omk, "#sample=s00")
    for is_exact in False, True:
        page.get_by_label("Exact text").set_checked(is_exact)
        hebrew, english = (each.evaluate(place_of_first_word) for each in page.locator(".output .text").all())
        assert hebrew > 0.8 and english < 0.1


def test_judges_who_give_5_and_1_can_be_found(omk, serve, visit):
    def judge(request):
        score = 3
        if "divisive" in json.dumps(request.body):
            score = 5 if request.body["model"] == "kind" else 1
        return completion(json.dumps({"score": score, "reason": "Scripted."}))

    judged = {"rubric": {"helpful": "It helps."}, "judges": ["p/kind", "p/stern"], "assertions": []}
    providers = {"p": {"base_url": serve(judge).url}}
    recorded(omk, [("plain", "plain"), ("plain", "divisive")], providers=providers, **judged)
    page = visit(omk)
    page.get_by_role("button", name="Judges disagree 1").click()
    assert texts(opened(page), "article:last-child .checks li > b") == ["5 of 5", "1 of 5"]


def test_each_failed_check_says_what_it_asked_and_why_it_failed(omk, visit):
    cases = [
        ({"type": "contains", "value": "Paris"}, "must contain “Paris” not found in the text"),
        ({"type": "contains", "value": "18"}, "it is only part of another number, in “It is 180 km, sorry.”"),
        (
            {"type": "not_contains", "value": "SORRY"},
            "must not contain “SORRY” found in “It is 180 km, sorry.”",
        ),
        ({"type": "regex", "pattern": "^No"}, "must match the pattern “^No” nothing in the text matches"),
        ({"type": "regex", "pattern": r"\d+", "not": True}, "must not match the pattern “\\d+” matched 180"),
        ({"type": "word_count_max", "value": 1}, "must have at most 1 word words: 5"),
        ({"type": "equals", "value": "5", "extract": r"\d+"}, "the text is something else"),
    ]
    recorded(omk, [("", "It is 180 km, sorry.")], assertions=[assertion for assertion, _ in cases])
    shown = texts(visit(omk, "#sample=s00"), "article:last-child .checks li")
    for line, (_, said) in zip(shown, cases, strict=True):
        assert line.startswith("✗ fail") and line.endswith(said)


def test_every_type_of_assertion_can_be_put_in_words():
    assert {*checks.ASKS, *checks.OPPOSITES, "assert-set"} == ASSERTION_TYPES


def test_a_long_output_unfolds_and_opens_by_itself_for_a_search(omk, visit):
    recorded(omk, [("right\n" * 200 + "the end", "right\n" * 200 + "the finish")])
    page = visit(omk, "#sample=s00")
    assert texts(page, "dialog :is(del, ins)") == ["end", "finish"]
    output = page.locator(".output").last
    folded = output.bounding_box()["height"]
    output.get_by_role("button", name="Show all").click()
    assert output.bounding_box()["height"] > 5 * folded
    assert texts(visit(omk, "#sample=s00&search=finish"), ".output button") == ["Show all", "Show less"]


def test_one_target_shows_each_trial(omk, provider, visit):
    omk.write(quiz(provider(), trials=2, targets={"only": {"model": "p/cut"}}), questions(2))
    omk("run", exits=1)
    page = visit(omk)
    assert filters(page) == ["All 2", "Fails a check 2", "Cut off 2"]
    assert [each.split(" · ")[:2] for each in texts(opened(page), "article h3")] == [
        ["only trial 1", "cut off"],
        ["only trial 2", "cut off"],
    ]


def test_outputs_too_large_to_embed_give_the_command_that_shows_them(omk, visit, monkeypatch):
    recorded(omk, [("right", "word " * 4000 + "END")] * 30)
    monkeypatch.setattr(html, "ROOM", 200_000)
    with RunFile.open(latest(omk)) as run:
        assert (omk.folder / "cut.html").write_bytes(b"".join(html.page(run))) < 320_000
    page = visit(omk, path=omk.folder / "cut.html")
    assert texts(opened(page, 0), ".output .text")[-1].endswith("END")
    sample = opened(page, 20)
    assert texts(sample, ".output .text")[-1].endswith("…")
    assert "word END" in omk(*sample.locator(".notice code").inner_text().split()[1:], exits=0).stdout


def test_a_samples_score_has_the_digits_that_the_terminal_gives_it(omk, visit):
    (omk.folder / "score.py").write_text("def near(output):\n    return float(output)\n")
    near = {"python": "score.py:near", "range": [0, 1]}
    recorded(omk, [("0.994", "0.997")], metrics={"near": near}, decision={"primary": "near"})
    assert "near 0.994" in omk("show", "--sample", "s00").stdout
    cells = texts(visit(omk), ".list td.number")
    assert [each.split()[-1] for each in cells] == ["0.994", "0.997", "+0.003"]
