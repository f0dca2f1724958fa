"""The report of `omk improve`, in a real browser."""

from tests.report.reading import fits_a_phone, texts, violations
from tests.studies.registry.conftest import Lab
from tests.suites import completion, quiz


def test_a_search_shows_its_candidates_the_prompts_change_and_both_gains(omk, visit):
    assert "omk improve" in omk("view", "--search", exits=2).stderr
    omk("init", "--template", "improve", exits=0)
    omk("holdout", exits=0)
    result = omk.json("improve", "--set", "improve.proposals=2", exits=0)
    search, (compared,) = result["search"], result["comparisons"]
    page = visit(omk, path=omk.folder / omk("view", "--search", "--no-open", exits=0).stdout.strip())

    assert page.inner_text(".label .badge") == "PROGRESS"
    gains = search["best"]["change"], compared["estimate"]
    assert texts(page, "#gains td.change b") == [f"{100 * each:+.1f} pts" for each in gains]
    assert search["best"]["prompt"].split()[-1] in page.locator("#targets ins").last.inner_text()
    assert len(texts(page, "#proposals summary")) == 2 and texts(page, "#proposals .tag") == ["best"]
    page.get_by_text("Proposal 1").click()
    page.locator("#proposals ins").first.wait_for()
    assert page.locator("#samples").count() == 0 and violations(page) == [] and fits_a_phone(page)


def test_a_search_that_finds_nothing_shows_what_it_tried(omk, serve, visit):
    replies = serve(lambda request: completion("WRONG"))
    suite = quiz(replies, targets={"old": {"model": "p/quiz", "system": "Answer."}})
    omk.write(suite | {"improve": {"proposer": "p/writer", "proposals": 1}}, Lab.rows(60))
    omk("holdout", exits=0)
    omk("improve", exits=1)
    page = visit(omk, path=omk.folder / omk("view", "--search", "--no-open", exits=0).stdout.strip())
    assert page.inner_text(".label .badge") == "NOTHING FOUND" and len(texts(page, "#proposals summary")) == 1


def test_a_check_that_only_some_held_out_rows_have_is_not_spelled_out(omk, serve):
    def answer(request):
        is_better = request.body["model"] == "writer" or "Be good." in str(request.body)
        return completion("Be good. RIGHT" if is_better else "WRONG")

    suite = quiz(serve(answer), targets={"old": {"model": "p/quiz", "system": "Answer."}})
    suite["assertions"][0]["name"] = "right"
    rows = [
        row | {"assertions": [{"name": f"own{at // 3}", "type": "not_contains", "value": f"secret{at // 3}"}]}
        for at, row in enumerate(Lab.rows(60))
    ]
    improve = {"proposer": "p/writer", "proposals": 1}
    omk.write(suite | {"improve": improve, "decision": {"primary": "right"}, "budget": {"calls": 999}}, rows)
    omk("holdout", exits=0)
    omk("improve", exits=0)
    page = (omk.folder / omk("view", "--search", "--no-open", exits=0).stdout.strip()).read_text()
    assert ("Must contain “RIGHT”" in page, "“secret" in page) == (True, False)
