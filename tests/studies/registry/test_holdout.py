import csv
import json
import shutil

import httpx
import pytest

import omk_runtime
from omk_runtime.store.runfile import RunFile
from tests.repositories import git
from tests.suites import completion

RELEASE = "omk holdout --release"


def sent(lab):
    return json.dumps(httpx.get(lab.server.url.removesuffix("/v1") + "/requests").json())


def scored(lab, *options):
    """The inputs of a plain run."""
    with RunFile.open(lab.folder / lab.json("run", "--fail-on", "never", *options)["path"]) as run:
        return {sample.columns.get("question", sample.task.input) for sample in run.samples.values()}


@pytest.fixture
def held(lab):
    """Sixty rows, of which forty are held out, in a folder that is no repository."""
    shutil.rmtree(lab.folder / ".git")
    shutil.rmtree(lab.folder / "registry")
    lab.quiz("--record", rows=lab.rows(60), cache="7d")
    before = (lab.folder / "samples.jsonl").read_bytes()
    assert "Held out 40 of 60 rows" in lab("holdout").stdout
    assert (lab.folder / "samples.jsonl").read_bytes() == before
    return lab


def test_no_other_run_sends_a_held_out_row_even_from_a_copy(held):
    done = held("run")
    assert "40 of 60 rows are held out" in done.stderr and done.stdout.endswith("`omk confirm`\n")
    opened = scored(held)
    with (held.folder / "copy.csv").open("w", newline="") as file:
        rows = ([row["input"].upper() + "?"] for row in reversed(held.rows(60)))
        csv.writer(file).writerows([["question"], *rows])
    copied = scored(held, "--samples", "copy.csv", "--set", "prompt=Answer: {{ question }}")
    assert len(opened) == 20 and copied == {text.upper() + "?" for text in opened}
    held("run", "--limit", "50")
    held("series", "--repeat", "2", "--fail-on", "never")
    assert omk_runtime.run().targets["old"].samples == 20
    log = sent(held).lower()
    assert {row["input"] for row in held.rows(60) if row["input"] in log} == opened


def test_an_edit_of_the_prompt_moves_no_row(lab):
    lab.quiz(rows=[{"question": row["input"]} for row in lab.rows(30)], prompt="Say: {{ question }}")
    lab("holdout")
    assert scored(lab) == scored(lab, "--set", "prompt=Think, and then answer: {{ question }}")


def test_conversations_that_open_alike_are_told_apart_by_their_turns(lab):
    lab.quiz(rows=[{"turns": ["Hello", row["input"]]} for row in lab.rows(30)])
    assert "Held out 20 of 30 rows" in lab("holdout").stdout
    assert lab.json("confirm")["targets"]["new"]["units"] == 20


def test_a_run_on_the_open_rows_resumes_and_verifies(held):
    held("run", "--set", "budget.calls=10", exits=3)
    assert held.json("resume", "--set", "budget.calls=99")["targets"]["new"]["samples"] == 20
    held("verify")


def test_clusters_and_near_copies_stay_together_and_later_rows_are_dealt_too(lab):
    rows = [row | {"cluster": f"c{at // 2}"} for at, row in enumerate(lab.rows(60))]
    lab.quiz(rows=rows)
    lab("holdout")
    opened = scored(lab)
    assert len(opened) == 20
    assert all(
        (a["input"] in opened) == (b["input"] in opened) for a, b in zip(rows[::2], rows[1::2], strict=True)
    )
    copies = [{"id": f"c{row['id']}", "input": row["input"] + " please"} for row in rows]
    fresh = [{"id": f"f{row['id']}", "input": row["input"]} for row in lab.rows(90, seed=5)]
    lab.quiz(rows=[*rows, *copies, *fresh])
    now = scored(lab)
    assert now - {row["input"] for row in fresh} == opened | {text + " please" for text in opened}
    assert 18 <= len(now) - 40 <= 42
    lab("holdout")
    assert scored(lab) == now


def test_another_dataset_loses_only_the_rows_that_are_held_out(held):
    opened, others = scored(held), [{"input": row["input"]} for row in held.rows(30, seed=7)]
    shared = [{"input": row["input"]} for row in held.rows(6)]
    (held.folder / "other.json").write_text(json.dumps([*others, *shared]))
    expected = {row["input"] for row in others} | opened & {row["input"] for row in shared}
    assert scored(held, "--samples", "other.json") == expected


def test_a_confirmation_calls_afresh_counts_its_look_and_keeps_its_run(held):
    held("run")
    result = held.json("confirm")
    epoch = result["decision"]["epoch"]
    assert result["decision"]["verdict"] == "PROGRESS" and result["targets"]["new"]["samples"] == 40
    assert (result["usage"]["calls"], epoch["look"], epoch["open_runs"], epoch["on_trust"]) == (
        80,
        1,
        1,
        True,
    )
    shutil.rmtree(held.folder / ".omk")
    held("verify", result["path"])
    said = held("show", result["path"]).stdout
    assert "look 1 of 1" in said and "on trust" in said and "not fresh" not in said
    assert "hidden-rows" in held.json("epoch", "show", epoch["id"])["absent_protections"]
    held("registry", "check")
    (held.folder / result["path"]).unlink()
    assert "is gone" in held("registry", "check", exits=1).stdout


def test_no_edit_or_deletion_gives_a_look_back_but_fresh_rows_do(held):
    held("confirm")
    calls = held.calls()
    shutil.rmtree(held.folder / "registry/epochs")
    refusal = held.refused("confirm", "--set", "targets.new.system=accuracy=1")
    assert "no look left" in refusal and RELEASE in refusal and held.calls() == calls
    fresh = [{"id": f"f{row['id']}", "input": row["input"]} for row in held.rows(45, seed=3)]
    held.quiz(rows=[*held.rows(60), *fresh])
    held("holdout")
    assert "Released 40 rows" in held("holdout", "--release").stdout
    opened = scored(held)
    assert {row["input"] for row in held.rows(60)} <= opened
    result = held.json("confirm")
    assert result["targets"]["new"]["samples"] == 105 - len(opened) > 20
    assert "earlier_looks" not in result["decision"]["epoch"]


def test_looks_share_the_error_rate_and_unspent_rows_are_not_released(held):
    held("holdout", "--looks", "2")
    assert held.json("confirm")["comparisons"][0]["level"] == 0.025
    assert "not spent" in held.refused("holdout", "--release")
    assert "share one error rate" in held.refused("holdout", "--looks", "3")
    assert "look 2 of 2" in held("confirm", "--set", "targets.new.system=accuracy=1").stdout


def test_a_confirmation_names_no_sample(held):
    banned = "{name: clean, type: contains, value: WRONG, not: true}"
    flags = "--set", f"assertions=[{banned}]", "--set", "targets.old.system=accuracy=1"
    done = held("confirm", *flags, exits=1).stdout
    path = next(held.folder.glob("registry/epochs/*/runs/*.omk"))
    printed = done + held("show", path, "--json").stdout
    assert done.startswith("REGRESSION") and RELEASE in done and "--failures" not in done
    assert not any(row["id"] in printed or row["input"] in printed for row in held.rows(60))


def test_what_cannot_run_costs_no_look_and_what_was_cut_short_is_the_same_look(held):
    assert "about 80 calls" in held.refused("confirm", "--set", "budget.calls=50")
    assert "NO_SUCH_KEY" in held.refused("confirm", "--set", "providers.p.api_key_env=NO_SUCH_KEY")
    flags = "--set", "budget.tokens=10000"
    held("confirm", *flags, exits=3)
    assert 0 < held.calls() < 80
    assert "look 1 of 1" in held("confirm", "--set", "budget.tokens=900000").stdout
    assert held.calls() == 80


def test_a_treatment_that_is_the_control_costs_no_look(held):
    assert "are the same" in held.refused("confirm", "--set", "targets.new.system=accuracy=0.2")
    assert held.calls() == 0


def test_the_epoch_of_a_look_allows_no_exploring(held):
    held("holdout", "--looks", "2")
    epoch = held.json("confirm")["decision"]["epoch"]["id"]
    assert "only a look" in held.refused("run", "--epoch", epoch, "--exploratory") and held.calls() == 80


def test_a_look_that_fails_before_it_scores_a_treatment_is_returned(lab, serve, tmp_path_factory):
    def reply(request):
        model = request.body["model"]
        if model == "typo":
            return 404, {"error": {"message": "There is no such model.", "code": "model_not_found"}}, {}
        return completion("RIGHT" if model == "good" else "WRONG")

    git(origin := tmp_path_factory.mktemp("origin"), "init", "--bare")
    lab.git("remote", "add", "origin", str(origin))
    lab.edit("registry/registry.yaml", "read_only: false", "remote: origin")
    suite = {
        "providers": {"p": {"base_url": serve(reply).url}},
        "targets": {"old": {"model": "p/bad"}, "new": {"model": "p/typo"}},
        "assertions": [{"type": "contains", "value": "RIGHT"}],
    }
    lab.write(suite, lab.rows(30))
    lab("holdout")
    for _ in range(2):
        assert "the same look" in lab("confirm", exits=3).stdout
    said = lab("confirm", "--set", "targets.new.model=p/good").stdout
    assert "look 1 of 1" in said and "not fresh" not in said
    assert "no look left" in lab.refused("confirm")
    lab("registry", "check")


@pytest.mark.parametrize("layout", [{"columns": {"context": "passage"}}, {"prompt": "{{ q }} {{ passage }}"}])
def test_a_row_keeps_its_side_when_its_passage_is_edited_or_no_longer_read(lab, layout):
    def write(seed, **suite):
        pairs = zip(lab.rows(60), lab.rows(60, seed), strict=True)
        key = "q" if "prompt" in layout else "input"
        lab.quiz(
            rows=[{key: a["input"], "question": a["id"], "passage": b["input"]} for a, b in pairs], **suite
        )

    write(1, **layout)
    lab("holdout")
    opened = scored(lab)
    write(2, **layout)
    assert len(opened) == 20 and scored(lab) == opened
    write(2, **({"prompt": "{{ q }}"} if "prompt" in layout else {}))
    assert scored(lab) == opened


def test_recorded_outputs_confirm_and_earlier_runs_on_the_rows_are_told(lab):
    suite = {"targets": {"a": {"column": "a"}, "b": {"column": "b"}}}
    suite["assertions"] = [{"type": "contains", "value": "yes"}]
    lab.write(suite, [row | {"a": "no", "b": "yes"} for row in lab.rows(30)])
    lab("run")
    assert "1 earlier run had" in lab("holdout").stdout
    shutil.rmtree(lab.folder / ".omk")
    assert "not fresh: 1 earlier run" in lab("confirm").stdout


def test_an_ordinary_epoch_leaves_held_out_rows_out(lab):
    lab.quiz(rows=lab.rows(60))
    lab("holdout")
    lab.freeze()
    assert lab.manifest()["components"]["samples"] == 20


def test_no_rows_are_held_out_where_a_plain_run_would_not_know_of_it(lab, tmp_path_factory, monkeypatch):
    lab.quiz(rows=lab.rows(30))
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "registry"
    assert "would not find" in lab.refused("holdout", "--registry", elsewhere) and not elsewhere.exists()
    monkeypatch.setenv("OMK_REGISTRY", str(elsewhere))
    lab("holdout")
    assert len(scored(lab)) == 10
    monkeypatch.delenv("OMK_REGISTRY")
    lab("holdout", "--registry", "evals/records")
    assert len(scored(lab)) == 10


def test_too_few_rows_or_no_holdout_is_refused_with_its_fix(lab):
    lab.quiz(rows=lab.rows(3))
    assert "too few" in lab.refused("holdout")
    assert "omk holdout" in lab.refused("confirm")


@pytest.mark.parametrize("command", [("confirm",), ("run", "--epoch", "e")])
def test_of_three_throw_away_clones_one_gets_the_look(lab, tmp_path_factory, monkeypatch, command):
    origin = tmp_path_factory.mktemp("origin")
    git(origin, "init", "--bare", "-b", "main")
    lab.git("remote", "add", "origin", str(origin))
    shutil.rmtree(lab.folder / "registry")
    lab.quiz()
    if command == ("confirm",):
        assert "claimed on the git remote `origin`" in lab("holdout").stdout
    else:
        lab("registry", "init")
        lab.seal()
    lab.commit()
    lab.git("push", "origin", "main")
    for exits in (0, 2, 2):
        git(clone := tmp_path_factory.mktemp("clone"), "clone", str(origin), ".")
        monkeypatch.chdir(clone)
        said = lab(*command, exits=exits).output
    assert "another clone" in said and lab.calls() == (40 if command == ("confirm",) else 60)


def test_a_remote_that_refuses_the_claim_costs_no_look_and_no_call(lab, tmp_path_factory):
    origin = tmp_path_factory.mktemp("origin")
    git(origin, "init", "--bare")
    git(origin, "config", "receive.hideRefs", "refs/omk")
    lab.git("remote", "add", "origin", str(origin))
    lab.edit("registry/registry.yaml", "read_only: false", "remote: origin")
    lab.quiz()
    lab("holdout")
    assert "must be claimed on the remote" in lab.refused("confirm") and lab.calls() == 0
    git(origin, "config", "--unset", "receive.hideRefs")
    said = lab("confirm").stdout
    assert "look 1 of 1" in said and "not fresh" not in said


def test_a_seal_after_other_runs_on_its_rows_counts_them(lab):
    lab.quiz()
    lab("run")
    lab.seal("first")
    assert "not fresh: 1 earlier run had" in lab("run", "--epoch", "first").stdout
    lab.commit()
    for name in ("registry/epochs/first", ".omk", ".git/omk"):
        shutil.rmtree(lab.folder / name)
    lab.commit()
    lab.edit("omk.yaml", '"new"', '"renamed"')
    lab.seal("second")
    assert "not fresh: 1 other look had" in lab("run", "--epoch", "second").stdout


def test_a_chat_that_ends_with_a_reply_is_known_in_its_split(lab, tmp_path_factory):
    pairs = zip(lab.rows(40), lab.rows(40, seed=1), strict=True)
    chats = [
        [{"role": "user", "content": a["input"]}, {"role": "assistant", "content": b["input"]}]
        for a, b in pairs
    ]
    lab.quiz(rows=[{"input": chat} for chat in chats])
    lab("registry", "split", "samples.jsonl", "--hidden", tmp_path_factory.mktemp("out") / "hidden.jsonl")
    lab.freeze()
    reasons = lab.manifest()["population"]["excluded"].values()
    assert sum("calibration" in reason for reason in reasons) == 8
