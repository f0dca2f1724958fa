import sys
from pathlib import Path

import click

from omk_runtime.cli import NO_VERDICT, options
from omk_runtime.cli.registry import PATH, find, folder, say, show

epoch = click.argument("name", metavar="ID")


@click.group("epoch")
def command() -> None:
    """Preregister an evaluation: freeze it, merge it, seal it, then `omk run --epoch ID`."""


@command.command()
@epoch
@click.option("--hypothesis", "hypotheses", multiple=True, help="What a new epoch tests. Repeatable.")
@click.option("--suite", type=PATH, help="Its suite. Default: omk.yaml.")
@click.option("--task", help="A registered task, in place of a suite.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A choice: margins.cost=10%.")
@folder
def freeze(
    name: str,
    hypotheses: tuple[str, ...],
    suite: Path | None,
    task: str | None,
    overrides: tuple[str, ...],
    root: Path | None,
) -> None:
    """Derive a draft's manifest from its suite. With --hypothesis, first write its epoch.yaml."""
    import msgspec

    from omk_policy.release import Metric
    from omk_policy.release.amounts import spell_change
    from omk_policy.studies.registry.epochs import Protocol
    from omk_runtime.report.preview import BLOCKERS
    from omk_runtime.studies.registry import epochs
    from omk_runtime.studies.registry.folder import read_yaml

    registry, protocol = find(root, name), None
    if hypotheses or suite or task or overrides or name not in registry.names("epochs"):
        if not hypotheses and name not in registry.names("epochs"):
            raise click.UsageError("a new epoch needs --hypothesis")
        path = (
            suite / "omk.yaml" if suite and suite.is_dir() else suite or (None if task else Path("omk.yaml"))
        )
        given = {"hypotheses": hypotheses or ["?"], "suite": path and registry.relative(path), "task": task}
        protocol = read_yaml(given, Protocol, overrides)
    manifest = epochs.freeze(registry, name, protocol)
    frozen, reach = manifest.components, manifest.sensitivity
    metrics = msgspec.convert(frozen.policy["metrics"], dict[str, Metric])
    detectable = [
        f"{'none' if least is None else spell_change(least, metrics[metric])} in {metric}"
        for metric, least in reach.detectable.items()
    ]
    facts = {
        "estimand": manifest.analysis["estimand"],
        "comparisons": list(frozen.comparisons),
        "samples": f"{frozen.samples} in {frozen.units} units; {len(manifest.population.excluded)} excluded",
        "looks": manifest.protocol.looks,
        "ceiling": [f"{cap:g} {key}" for key, cap in manifest.ceiling.caps().items()],
        "detectable effect": detectable,
        "blocks PROGRESS": [BLOCKERS[each] for each in reach.blockers],
    }
    show({f"Froze {registry.of(name, 'manifest.json')}": facts}, False)
    if manifest.population.merged:
        say(["Related samples count as one unit. If they are independent, say why under `independence`."])
    then = (
        f"omk org setup DIR --epoch {name} ..."
        if manifest.protocol.hidden_split
        else f"omk epoch seal {name}"
    )
    say([f"Next: merge it into `{registry.settings.branch}`, then: {then}"])


@command.command()
@epoch
@folder
def review(name: str, root: Path | None) -> None:
    """As one of the registry's `reviewers`, accept a draft that someone else committed."""
    from omk_runtime.studies.registry import epochs

    event = epochs.review(find(root, name), name)
    say([f"{event.by} accepts {name}.", f"Next: commit and merge its log, then: omk epoch seal {name}"])


@command.command()
@epoch
@folder
def seal(name: str, root: Path | None) -> None:
    """Make a merged draft active. It can never change again."""
    from omk_runtime.studies.registry import epochs

    event = epochs.seal(find(root, name), name)
    say(
        [
            f"Sealed {name} as {event.digest}, from commit {event.commit[:12]}.",
            f"Next: omk run --epoch {name}",
        ]
    )


@command.command("show")
@epoch
@folder
@options.as_json
def show_(name: str, root: Path | None, as_json: bool) -> None:
    """Show an epoch's state, its looks and their verdicts, and what it has spent."""
    from omk_runtime.studies.registry.survey import standing

    show(standing(find(root, name), name), as_json)


@command.command()
@epoch
@click.argument("other", required=False)
@folder
def diff(name: str, other: str | None, root: Path | None) -> None:
    """Name what differs from another epoch, or from the suite as it is now. Exits 1 if anything does."""
    from omk_runtime.studies.registry import epochs

    changes = epochs.diff(find(root, name), name, other)
    say(changes or ["Nothing differs."])
    sys.exit(bool(changes))


@command.command()
@epoch
@click.option("--from", "run", metavar="RUN", help="The earlier epoch's look, if it is not in .omk/runs.")
@folder
def bridge(name: str, run: str | None, root: Path | None) -> None:
    """Run the preregistered bridge: measure how far the new model or scorer moves the primary."""
    from omk_policy.studies.registry.log import runs
    from omk_runtime.cli.running import watch
    from omk_runtime.report import figures
    from omk_runtime.studies.registry import looks

    registry = find(root, name)
    with looks.start(registry, name, "bridge", reuse=run) as ready:
        _, interrupted = watch(ready)
    end = runs(registry.log(name), "bridge")[ready.origin.id]
    if end is None or end.shift is None:
        say([f"The bridge run is incomplete. Go on with: omk resume {ready.origin.id}"])
        sys.exit(interrupted or NO_VERDICT)
    primary, shift = registry.manifest(name).primary, end.shift
    size, span = figures.change(primary, shift.value), figures.span(primary, shift.low, shift.high)
    say([f"`{primary.name}` shifts by {size} ({span})."])


@command.command()
@click.argument("old")
@click.argument("new")
@folder
@options.as_json
def compare(old: str, new: str, root: Path | None, as_json: bool) -> None:
    """Put the primary of NEW on the scale of OLD. Refused without a bridge run."""
    import msgspec

    from omk_policy.studies.registry import log
    from omk_runtime.report import figures
    from omk_runtime.studies.registry.epochs import sealed
    from omk_runtime.studies.registry.folder import refusing

    registry = find(root, new)
    with refusing(f"epoch {new}"):
        manifest = sealed(registry, new)
        primary, shift = manifest.primary, log.shift(old, manifest, registry.log(new))
        before, after = (
            log.claims(registry.manifest(name), registry.log(name)).scores for name in (old, new)
        )
    scores = {f"{old}/{name}": each for name, each in before.items()}
    scores |= {f"{new}/{name}": log.unshifted(each, shift, primary) for name, each in after.items()}
    if as_json:
        say([msgspec.json.encode({"metric": primary.name, **scores, "shift": shift}).decode()])
        return
    say([f"`{primary.name}`, on the scale of {old}. This describes the scores, and is no verdict."])
    for name, each in scores.items():
        value, low, high = (figures.value(primary, x) for x in (each.value, each.low, each.high))
        say([f"  {name}: {value} ({low} to {high})"])
    say([f"  shift: {figures.change(primary, shift.value)} ({figures.span(primary, shift.low, shift.high)})"])


@command.command()
@epoch
@click.option("--reason", default="Finished.", help="Kept in the log.")
@folder
def close(name: str, reason: str, root: Path | None) -> None:
    """End an epoch for good. Its verdicts stand."""
    from omk_runtime.studies.registry import epochs

    epochs.close(find(root, name), name, reason)
    say([f"Closed {name}."])
