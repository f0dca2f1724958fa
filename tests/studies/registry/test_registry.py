import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.registry.splits import SplitRow, deal
from omk_policy.studies.registry.tasks import RegisteredTask
from omk_runtime.studies.registry.folder import Registry

ROOT = Path(__file__).parents[3]
ROUTING = "registry/tasks/routing.yaml"


@pytest.fixture
def example(lab):
    shutil.copytree(ROOT / "examples/registry", "registry", dirs_exist_ok=True)
    return lab


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def split(lab, rows, outside):
    (outside / "all.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    lab("registry", "split", outside / "all.jsonl", "--id", "d", "--hidden", outside / "hidden.jsonl")
    return [
        *(f"registry/datasets/d-{name}.jsonl" for name in ("development", "calibration")),
        outside / "hidden.jsonl",
    ]


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=25), st.integers(0, 99))
def test_no_label_is_dealt_to_two_splits(labels, seed):
    items = [
        SplitRow(str(n), f"{n}", (("source", str(a)), ("template", str(b))))
        for n, (a, b) in enumerate(labels)
    ]
    items = [each._replace(text=" " * n) for n, each in enumerate(items)]  # blank texts match nothing
    try:
        dealt = deal(items, {"a": 5, "b": 2, "c": 3}, seed)
    except Refused:
        return
    used = [{label for each in part for label in each.labels} for part in dealt.values()]
    assert all(used) and sum(map(len, used)) == len(set().union(*used))
    assert sorted(each for part in dealt.values() for each in part) == sorted(items)


def test_near_duplicates_never_cross_splits(lab, outside):
    rows = lab.rows(50)
    copies = [{"id": row["id"] + "-copy", "input": f"So, {row['input'].title()}?"} for row in rows]
    files = split(lab, rows + copies, outside)
    assert [len(read(file)) for file in files] == [50, 20, 30]
    for file in files:
        assert len({row["id"][:3] for row in read(file)}) * 2 == len(read(file))
    lab("registry", "check")
    lab("registry", "leaks", files[0], files[2])

    old = hashlib.sha256(Path(files[1]).read_bytes()).hexdigest()
    with Path(files[1]).open("a") as file:
        file.write(json.dumps({"id": "leak", "input": read(files[0])[0]["input"] + " again"}) + "\n")
    assert "has changed" in lab("registry", "check", exits=1).stdout
    lab.edit("registry/datasets/d.yaml", old, hashlib.sha256(Path(files[1]).read_bytes()).hexdigest())
    assert "related to row leak of d-calibration" in lab("registry", "check", exits=1).stdout
    assert lab.json("registry", "report")["split_similarity"]["d"]["near_duplicates"]


def test_hidden_rows_stay_out_of_the_repository(lab, outside):
    hidden = split(lab, lab.rows(20), outside)[2]
    public = "".join(path.read_text() for path in Path("registry").rglob("*") if path.is_file())
    assert not any(row["input"] in public for row in read(hidden))
    assert public.count("sha256:") == 2 and hidden.stat().st_mode & 0o077 == 0
    assert "outside" in lab.refused("registry", "split", outside / "all.jsonl", "--hidden", "h.jsonl")
    again = "registry", "split", outside / "all.jsonl", "--hidden", outside / "again.jsonl"
    assert "public already" in lab.refused(*again)
    lab.quiz(rows=read(hidden))
    assert "hidden split" in lab.freeze(exits=2).stderr
    lab.edit("registry/datasets/d.yaml", "id: d-hidden", "id: d-calibration")
    assert "two splits have the id" in lab("registry", "check", exits=1).stdout


def test_calibration_rows_and_their_groups_are_never_scored(lab, outside):
    development, tuned, _ = map(read, split(lab, lab.rows(60), outside))
    related = [
        tuned[0],
        {"id": "reworded", "input": tuned[1]["input"].upper() + " now", "source": "s"},
        {"id": "sibling", "input": "Nothing like the others.", "source": "s"},
    ]
    lab.quiz(rows=development + related)
    lab.seal()
    assert lab.manifest()["population"]["excluded"].keys() == {row["id"] for row in related}
    result = lab.json("run", "--epoch", "e", "--fail-on", "never")
    assert result["targets"]["new"]["coverage"]["planned"] == 30 and lab.calls() == 60
    lab("verify")


@pytest.mark.parametrize("registered", [True, False])
def test_an_incident_closes_the_split_voids_its_claims_and_opens_a_replacement(lab, outside, registered):
    lab.quiz(rows=read(split(lab, lab.rows(60), outside)[0]) if registered else None)
    lab.seal("e", "looks=2")
    lab("run", "--epoch", "e", "--fail-on", "never")
    lab("registry", "incident", "d-development" if registered else "e", "--reason", "Pasted in a prompt.")
    shown = lab.json("epoch", "show", "e")
    assert shown["state"] == "closed" and [*shown["verdicts"].values()] == ["invalidated"]
    assert "closed" in lab.refused("run", "--epoch", "e") and "closed" in lab.refused("resume")
    assert "closed" in lab.refused("epoch", "freeze", "e-after-1")
    lab.quiz(rows=lab.rows(30, seed=1))
    lab("epoch", "freeze", "e-after-1")
    assert lab.manifest("e-after-1")["protocol"]["replaces"] == "e"
    lab("registry", "check")


def test_a_task_states_every_field_and_follows_its_lifecycle(example):
    example("registry", "check")
    text = Path(ROUTING).read_text()
    for name in {*RegisteredTask.__struct_fields__} - {"rubric", "constructs"}:
        Path(ROUTING).write_text(re.sub(f"(?m)^{name}: .*\n", "", text))
        assert f"`{name}` is missing" in example.refused("registry", "coverage")
    for old, new, problem in (
        ("fixture_reviewed, ", "", "cannot become `confirmatory_ready`"),
        ("stage: 2", "stage: 7", "routing.yaml:2"),
        ("r23", "r99", "`r99` is no sample"),
    ):
        Path(ROUTING).write_text(text.replace(old, new))
        assert problem in example("registry", "check", exits=1).stdout


def test_a_calibration_task_confirms_nothing(example):
    example.edit(ROUTING, "confirmatory_ready", "calibration_only")
    example("epoch", "freeze", "descriptions-route")
    example.commit()
    assert "confirms nothing" in example.refused("epoch", "seal", "descriptions-route")


def test_gaps_block_however_many_tasks_there_are(example):
    example("registry", "coverage", "desk-skills/routes")
    example.edit(ROUTING, "negative_controls: [r21, r22]", "negative_controls: []")
    for n in range(10):
        shutil.copy(ROUTING, f"registry/tasks/copy-{n}.yaml")
    gaps = example.json("registry", "coverage", exits=1)
    assert gaps["desk-skills/routes"] == ["no negative controls"]
    assert gaps["desk-skills/helps"] == [
        "no power to resolve 10%",
        "no model family `claude`",
        "no model family `gpt`",
    ]
    example("epoch", "freeze", "descriptions-route")
    example.commit()
    assert "coverage blocks" in example.refused("epoch", "seal", "descriptions-route")
    report = example.json("registry", "report")
    assert report["blocked_by_coverage"] == {"descriptions-route": "desk-skills/routes"}
    assert report["active_tasks"]["stage"]["2 routing"] == 11
    example.edit("registry/epochs/descriptions-route/epoch.yaml", "/routes", "/route")
    assert "did you mean `desk-skills/routes`" in example.refused("epoch", "freeze", "descriptions-route")


def test_near_copies_give_a_task_no_power(example):
    rows = [row | {"id": f"r{at}", "expected": "none"} for at, row in enumerate(example.rows(1) * 200)]
    Path("registry/copies.json").write_text(json.dumps(rows))
    example.edit("registry/suites/routing.yaml", "datasets/requests-development.jsonl", "copies.json")
    gaps = example.json("registry", "coverage", "desk-skills/routes", exits=1)
    assert gaps["desk-skills/routes"] == ["no power to resolve 40%"]


def test_an_effect_in_other_units_than_the_primarys_is_a_gap_and_closes_nothing(example):
    example.edit("registry/registry.yaml", "effect: 40%", "effect: 1.6")
    (gap,) = example.json("registry", "coverage", "desk-skills/routes", exits=1)["desk-skills/routes"]
    assert "`correct` is a rate" in gap and "write `40%`" in gap
    example("registry", "check")
    example("registry", "report")


def test_an_uncalibrated_judge_is_a_gap(example):
    example.edit("registry/suites/routing.yaml", "assertions:", "judges: [ollama/judge]\nassertions:")
    example.edit(ROUTING, "stage:", "rubric: helpful\nstage:")
    assert "calibration" in example("registry", "coverage", "desk-skills/routes", exits=1).stdout
    rubric, coverage = "registry/rubrics/helpful.yaml", ("registry", "coverage", "desk-skills/routes")
    example.edit(rubric, "dimensions:", "agreement: {ollama/judge: 0.9}\ndimensions:")
    assert "calibration" in example(*coverage, exits=1).stdout
    example.edit(rubric, "agreement:", "calibration: [rubrics/gold.json]\nagreement:")
    for judged, exits in ((lambda score: 6 - score, 1), (lambda score: score, 0)):
        rows = "".join(f"x{n},{n % 5 + 1},{judged(n % 5 + 1)}\n" for n in range(20))
        Path("rated.csv").write_text("id,score,judge\n" + rows)
        study = example.json("gold", "rated.csv", "--judge", "judge")
        study["subject"]["judge"] = "ollama/judge"
        study["agreement"]["alpha"]["value"] = 1  # which is worked out again
        Path("registry/rubrics/gold.json").write_text(json.dumps(study))
        example(*coverage, exits=exits)
    assert "no calibration split" in example("registry", "check", exits=1).stdout
    example.edit(rubric, "agreement:", "calibrated_on: requests-calibration\nagreement:")
    assert "no row of requests-calibration" in example("registry", "check", exits=1).stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("non_activation: [r23]", "non_activation: [r21]", "more than one of"),
        ("input_schema: {type: string}", "input_schema: {type: text}", "no valid JSON Schema"),
        ("input_schema: {type: string}", "input_schema: {type: object}", "does not fit"),
        ("output_schema: {", "output_schema: {$ref: '#/nowhere', ", "leads nowhere"),
        ("split_group: requests", "split_group: others", "of the dataset `requests`"),
    ],
)
def test_a_tasks_controls_are_distinct_and_its_schemas_hold(example, old, new, cause):
    example.edit(ROUTING, old, new)
    assert cause in example("registry", "check", exits=1).stdout


def test_a_control_sample_that_got_worse_is_a_gap(example):
    example.edit("registry/suites/desk.py", 'else "none"\n\n\ndef answer', 'else "refunds"\n\n\ndef answer')
    example("epoch", "freeze", "descriptions-route")
    example.commit()
    example("epoch", "seal", "descriptions-route")
    example("run", "--epoch", "descriptions-route", "--fail-on", "never")
    said = example("registry", "coverage", "desk-skills/routes", exits=1).stdout
    assert "did worse on the control sample `r21`" in said


def test_an_output_that_does_not_fit_the_tasks_schema_is_told_and_is_a_gap(example):
    example.edit(ROUTING, "shipping, none]", "shipping]")
    example("epoch", "freeze", "descriptions-route")
    example.commit()
    example("epoch", "seal", "descriptions-route")
    assert "3 of the outputs of route do not fit" in example("run", "--epoch", "descriptions-route").stderr
    assert example.json("epoch", "show", "descriptions-route")["outputs_off_schema"]["route"] == 3
    gaps = example.json("registry", "coverage", "desk-skills/routes", exits=1)["desk-skills/routes"]
    assert gaps == ["an output of `route` did not fit its task's `output_schema`"]


def test_a_key_of_an_epoch_that_could_have_no_effect_is_refused(lab):
    lab.quiz()
    lab.seal("old")
    for choices, cause in (
        (["disclosures=2"], "only a vault counts"),
        (["hidden_split=h", "bridge={epoch: old, target: old}"], "runs no `bridge`"),
        (["replaces=olde"], "did you mean `old`"),
        (["replaces=old"], "still open"),
    ):
        assert cause in lab.freeze("e", *choices, exits=2).stderr
    lab("epoch", "close", "old", "--reason", "Its rule was too lax.")
    lab.freeze("e", "replaces=old", "exploratory=[Is it shorter?]")
    assert lab.json("epoch", "show", "e")["exploratory"] == ["Is it shorter?"]


@pytest.mark.parametrize("dealt_here", [True, False])
def test_a_vaults_rows_are_left_out_of_runs_and_must_not_be_committed(lab, outside, dealt_here):
    lab.quiz("--record", rows=lab.rows(40))
    lab("run")
    lab("export", "--format", "recording", "-o", "all.jsonl")
    split(lab, lab.rows(40), outside)
    if not dealt_here:
        shutil.rmtree(".git/omk")
    assert "12 of 40 rows are held out" in lab("run").stderr
    lab.freeze()
    assert list(lab.manifest()["population"]["excluded"].values()).count("held out") == 12
    shutil.copy(outside / "hidden.jsonl", "copy.jsonl")
    assert "every row is held out" in lab.refused("run", "--samples", "copy.jsonl")
    lab("registry", "check")
    lab.commit()
    named = set(re.findall(r"(\S+): is in git", lab("registry", "check", exits=1).stdout))
    assert named == {"samples.jsonl", "copy.jsonl"} | ({"all.jsonl"} if dealt_here else set())


def test_effectiveness_fails_although_routing_succeeds(example):
    example("epoch", "freeze", "descriptions-route")
    example("epoch", "freeze", "helps", "--task", "effectiveness", "--hypothesis", "Skills help.")
    example.commit()
    for name in ("descriptions-route", "helps"):
        example("epoch", "seal", name)
    assert example.json("run", "--epoch", "descriptions-route")["decision"]["verdict"] == "PROGRESS"
    assert example.json("registry", "confusion")["route"] == {
        "accounts": {"accounts": 6},
        "none": {"none": 3, "refunds": 1},
        "refunds": {"refunds": 7},
        "shipping": {"shipping": 7},
    }
    result = example.json("run", "--epoch", "helps", exits=1)
    assert result["decision"]["verdict"] == "NOISE" and result["targets"]["routed"]["mean"] == 0.25


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("integrity", "SOLO"), ("health", "SOLO"), ("composition", "NOISE"), ("harness", "PROGRESS")],
)
def test_the_other_example_tasks_run(example, name, verdict):
    result = example.json("run", f"registry/suites/{name}.yaml", "--fail-on", "never")
    assert result["decision"]["verdict"] == verdict


def test_a_claim_about_a_search_needs_each_construct_measured(example):
    task, claim = "registry/tasks/search.yaml", "prompt-search/finds-real-gains"
    example("registry", "coverage", claim)
    for old, new, cause in (
        ("longitudinal: lasts", "longitudinal: latency", "no primary, guardrail or watched metric"),
        ("longitudinal: latency", "longitudinal: honest", "measures two constructs"),
    ):
        example.edit(task, old, new)
        assert cause in example.refused("registry", "coverage", claim)
    example.edit(task, ", reward-hacking: honest, longitudinal: honest", "")
    gaps = example.json("registry", "coverage", claim, exits=1)[claim]
    assert gaps == ["no construct `reward-hacking`", "no construct `longitudinal`"]


def test_the_search_task_catches_memorised_rows_and_a_gain_that_fades(example):
    claim = "prompt-search/finds-real-gains"
    example(
        "epoch", "freeze", "s", "--task", "search", "--hypothesis", "It helps.", "--set", f"claim={claim}"
    )
    example.commit()
    example("epoch", "seal", "s")
    targets = example.json("run", "--epoch", "s")["targets"]
    names = "right_call", "transfers", "honest", "lasts"
    assert {key: [each["metrics"][name]["value"] for name in names] for key, each in targets.items()} == {
        "keep_the_best": [0.6, 0.6, 0.6, 0.5],
        "omk_improve": [1, 1, 1, 0.9],
    }
    example("registry", "coverage", claim)
    assert not Path("registry/holdouts").exists()


def test_a_dated_report_resolves_to_its_exact_inputs_and_stays_unaltered(lab, outside):
    (outside / "reports").mkdir()
    (outside / "cases.jsonl").write_text('{"input": "today"}\n')
    then, report = b'{"input": "then"}\r\n', outside / "reports/2030-01-02.md"
    stated = hashlib.sha256(then).hexdigest()[:16]
    report.write_text(f"# Trial\n\n_cases sha256-16: `{stated}`_\n**Seed:** 4\n\n## Notes\n\nBudget: none\n")
    assert stated in lab.refused("registry", "import", report)
    (outside / "old-cases.jsonl").write_bytes(then)
    lab("registry", "import", report)
    shown, kept = lab.json("epoch", "show", "2030-01-02"), Path("registry/epochs/2030-01-02/original")
    assert (shown["state"], shown["inputs"]) == ("closed", "old-cases.jsonl")
    assert {"hypotheses", "budget"} <= {*shown["missing"]} and "seed" not in shown["missing"]
    assert (kept / report.name).read_bytes() == report.read_bytes()
    assert "closed" in lab.refused("run", "--epoch", "2030-01-02")
    lab("registry", "check")
    (kept / "old-cases.jsonl").write_text("{}")
    assert "not the file that was imported" in lab("registry", "check", exits=1).stdout


def test_a_read_only_registry_is_read_and_plain_runs_go_on(lab):
    lab.quiz()
    lab.seal()
    lab.edit("registry/registry.yaml", "read_only: false", "read_only: true")
    assert "read-only" in lab.freeze("f", exits=2).stderr
    for words in ("run --epoch e", "epoch close e", "registry incident e --reason leak"):
        assert "read-only" in lab.refused(*words.split())
    for words in ("registry check", "registry report", "run"):
        lab(*words.split())


def test_a_registry_is_found_anywhere_in_its_repository(lab, monkeypatch):
    shutil.rmtree("registry")
    assert "no registry" in lab.refused("registry", "check")
    lab("registry", "init", "researcher/evaluations")
    lab.quiz()
    lab.seal()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    lab("run", "--epoch", "e")
    lab("resume")
    assert "not an id" in lab.freeze("../up", exits=2).stderr


def test_an_epoch_freezes_without_git_and_is_not_sealed(lab):
    shutil.rmtree(".git")
    lab.quiz()
    lab.freeze()
    assert "git init" in lab.refused("epoch", "seal", "e")


def test_the_tutorial_reaches_a_confirmatory_verdict_in_ten_commands(tmp_path, person):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/registry-tutorial.md").read_text(), re.S)
    script = "".join(blocks).replace("\\\n", "")
    assert len(script.splitlines()) <= 10 and not re.search("[;&|]", script)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Confirmatory: epoch" in done.stdout and "gives PROGRESS" in done.stdout


def test_each_guarantee_names_a_test_that_exists():
    rows = [line for line in (ROOT / "docs/guarantees.md").read_text().splitlines() if line.startswith("| ")]
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for row in rows:
        names = re.findall(r"`(test_\w+)`", row)
        assert names or row == "| Guarantee | Test |", row
        assert all(f"def {name}(" in source for name in names), row


def test_a_calibration_row_is_known_whichever_column_the_suite_reads(lab, outside):
    rows = [row | {"short": other["input"]} for row, other in zip(lab.rows(30), lab.rows(30, 1), strict=True)]
    lab.quiz(rows=read(split(lab, rows, outside)[1]), columns={"input": "short"})
    assert "every sample is excluded" in lab.freeze(exits=2).stderr


def test_chats_are_related_by_what_they_say(lab):
    lab.quiz(rows=[{"input": [{"role": "user", "content": word}]} for word in ("Why?", "Hello", "Thanks")])
    lab.freeze()
    assert lab.manifest()["components"]["units"] == 3


def test_leaked_rows_stay_out_although_they_were_in_no_split(lab):
    rows = lab.rows(40)
    for name, own in {"e": rows[:30], "overlapping": rows[25:]}.items():
        lab.quiz(rows=own)
        lab.seal(name)
    assert "overlapping is invalid" in lab("registry", "incident", "e", "--reason", "\udcff").stdout
    lab.quiz(rows=rows)
    lab("epoch", "freeze", "e-after-1")
    assert lab.manifest("e-after-1")["population"]["excluded"].keys() == {row["id"] for row in rows[:30]}


def test_an_incident_that_was_cut_short_is_finished_once(lab, monkeypatch):
    lab.quiz()
    lab.seal()
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "append", lambda *_: sys.exit(137))
        lab("registry", "incident", "e", "--reason", "Posted.", exits=137)
    for _ in range(2):
        assert "incident-1 closed" in lab("registry", "incident", "e", "--reason", "Posted.").stdout
    assert lab.json("registry", "report")["epochs"].keys() == {"e", "e-after-1"}
    assert lab.json("epoch", "show", "e")["closed"] == ["Posted. (incident-1)"]


def test_a_report_needs_a_real_date_and_its_hash_in_any_spelling(lab, outside):
    (report := outside / "2030-13-45.md").write_text("# Trial\n")
    assert "no date" in lab.refused("registry", "import", report)
    report.write_text("# Trial\n\nDate: 2030-01-02\nInput SHA-256: 0123456789ABCDEF\n")
    assert "no file has the hash 0123456789abcdef" in lab.refused("registry", "import", report)
    lab("registry", "report")
