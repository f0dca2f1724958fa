"""Arguments and options that several commands take."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omk_runtime.errors import InputError
from omk_runtime.store.folder import list_runs

if TYPE_CHECKING:
    from omk_runtime.suite import Suite


def complete_run(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    return [name for name in ("latest", *(path.stem for path in list_runs())) if name.startswith(start)]


run = click.argument("run", default="latest", shell_complete=complete_run)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key: decision.alpha=0.01."
)
reuse = click.option(
    "--reuse",
    metavar="RUN",
    shell_complete=complete_run,
    help="Take matching answers from a run or a recording, and call for the rest.",
)
replay = click.option(
    "--replay",
    metavar="RUN",
    shell_complete=complete_run,
    help="Take every answer from a run or a recording, and never call.",
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(["any", "regression", "never"]),
    default="any",
    show_default=True,
    help="Which verdicts besides PROGRESS exit 1. A run that reaches no verdict always exits 3.",
)


def suite(command: Callable[..., None]) -> Callable[..., None]:
    """SUITE and `--set`, or the flags that stand in for a suite. `load_suite` takes them all."""
    skill = "A skill: a file, a folder, a name under skills/, git:REF:PATH, or baseline for none."
    for option in (
        overrides,
        click.option(
            "--judge", "judges", multiple=True, metavar="PROVIDER/MODEL", help="A judge. Repeatable."
        ),
        click.option("--model", metavar="PROVIDER/MODEL", help="The model that follows the skills."),
        click.option("--treatment", "treatments", multiple=True, metavar="SKILL", help="Repeatable."),
        click.option("--control", metavar="SKILL", help=skill),
        click.option("--samples", metavar="FILE", help="The dataset. With --control, no suite is needed."),
        click.argument("suite", required=False, type=click.Path(path_type=Path)),
    ):
        command = option(command)
    return command


def load_suite(
    suite: Path | None,
    samples: str | None,
    control: str | None,
    treatments: Sequence[str],
    model: str | None,
    judges: Sequence[str],
    overrides: Sequence[str],
) -> "Suite":
    """Without the rows that are held out."""
    from omk_runtime.studies.registry.holdouts import open_part
    from omk_runtime.suite import load

    keys: dict[str, Any] = {"dataset": samples, "judges": judges}
    if control or treatments or model:
        if not (control and model and (samples or suite)):
            fix = "omk run --samples FILE --control SKILL --treatment SKILL --model PROVIDER/MODEL"
            raise InputError("comparing skills takes --samples, --control and --model", fix)
        keys["targets"] = {
            name: {"model": model, "skill": skill} for name, skill in _named([control, *treatments]).items()
        }
    flags = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value]
    flags += overrides
    whole = load({}, flags) if suite is None and control else load_whole(suite, flags)
    try:
        return open_part(whole)
    except BaseException:
        whole.close()
        raise


def load_whole(suite: Path | None, overrides: Sequence[str]) -> "Suite":
    from omk_runtime.suite import load

    return load(suite_file(suite), overrides)


def suite_file(given: Path | None) -> Path:
    path = given or Path()
    return path / "omk.yaml" if path.is_dir() else path


def _named(skills: Sequence[str]) -> dict[str, str]:
    """Each skill under its short name, if that tells them apart."""
    paths = [Path(skill) for skill in skills]
    short = [(path.parent if path.name == "SKILL.md" else path).stem for path in paths]
    numbered = [f"{skill}#{n}" for n, skill in enumerate(skills, 1)]
    names = next(each for each in (short, skills, numbered) if all(each) and len(set(each)) == len(skills))
    return dict(zip(names, skills, strict=True))
