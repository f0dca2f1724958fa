"""What several clones and several people do to one registry."""

import shutil

import pytest

from tests.repositories import git

RUN = ("run", "--epoch", "e")


@pytest.mark.parametrize("has_union", [True, False])
def test_the_logs_of_two_clones_merge_and_the_epoch_is_overdrawn(
    lab, tmp_path_factory, monkeypatch, has_union
):
    if not has_union:  # as omk 0.1.0 made it
        (lab.folder / "registry/.gitattributes").unlink()
    lab.quiz()
    lab.seal()
    lab.commit()
    git(other := tmp_path_factory.mktemp("clone"), "clone", str(lab.folder), ".")
    lab(*RUN)
    lab.commit()
    monkeypatch.chdir(other)
    lab(*RUN)
    git(other, "add", "--all")
    git(other, "commit", "--message=Look")
    git(other, "fetch")
    assert lab.json("epoch", "show", "e")["looks"] == "2 of 1"
    if has_union:
        git(other, "merge", "--no-edit", "origin/main")
    else:
        with pytest.raises(Exception, match="merge"):
            git(other, "merge", "--no-edit", "origin/main")
    assert [*lab.json("epoch", "show", "e")["verdicts"].values()] == ["overdrawn"] * 2
    assert "omk epoch close e" in lab("registry", "check", exits=1).stdout
    lab("epoch", "close", "e")
    git(other, "commit", "--all", "--message=Close")
    lab("registry", "check")
    lab("registry", "report")


def test_a_look_outlives_the_folder_of_runs(lab):
    lab.quiz()
    lab.seal()
    name = lab.json(*RUN)["run_id"]
    shutil.rmtree(".omk")
    lab("verify", f"registry/epochs/e/runs/{name}.omk")


def test_a_dataset_that_git_does_not_track_is_not_sealed(lab):
    lab.quiz()
    (lab.folder / ".gitignore").write_text("samples.jsonl\n")
    lab.freeze()
    lab.commit()
    assert "samples.jsonl: is not committed" in lab.refused("epoch", "seal", "e")


def test_where_the_registry_names_reviewers_a_second_person_accepts_the_draft(lab, monkeypatch):
    def review(email, exits):
        with monkeypatch.context() as patch:
            patch.setenv("GIT_AUTHOR_EMAIL", email)
            lab("epoch", "review", "e", exits=exits)

    lab.edit(
        "registry/registry.yaml", "read_only: false", "reviewers: [test@example.com, second@example.com]"
    )
    lab.quiz()
    lab.freeze("e", "practical_effect=10%")
    lab.commit()
    assert "omk epoch review e" in lab.refused("epoch", "seal", "e")
    review("test@example.com", 2)
    review("stranger@example.com", 2)
    review("second@example.com", 0)
    lab.edit("registry/epochs/e/epoch.yaml", "10%", "1%")
    lab("epoch", "freeze", "e")
    lab.commit()
    assert "as it stands" in lab.refused("epoch", "seal", "e")
    review("second@example.com", 0)
    assert "log.jsonl: is not committed" in lab.refused("epoch", "seal", "e")
    lab.commit()
    lab("epoch", "seal", "e")
