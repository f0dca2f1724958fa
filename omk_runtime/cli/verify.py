import json
import sys

import click

from omk_runtime.cli import options
from omk_runtime.store.folder import find_run


@click.command("verify")
@options.run
@options.as_json
def command(run: str, as_json: bool) -> None:
    """Recompute a run from its stored replies, offline.

    Needs no suite and no key, and runs none of the suite's code. Exits 1 and names the first difference.
    """
    from omk_runtime.runs.verify import Mismatch, verify
    from omk_runtime.store.format1 import ONLY_CHECKED
    from omk_runtime.store.runfile import RunFile
    from omk_runtime.text import printable

    with RunFile.open(find_run(run)) as file:
        try:
            conclusion = verify(file)
        except Mismatch as mismatch:
            failed = {"verified": False, "difference": str(mismatch)}
            click.echo(json.dumps(failed) if as_json else printable(f"NOT VERIFIED: {mismatch}"))
            sys.exit(1)
        verdict = conclusion.decision.verdict
        digests = {"plan_digest": file.origin.plan_digest, "result_digest": conclusion.digest}
    if as_json:
        scope = {"format": file.format, "only_checked": ONLY_CHECKED if file.format == 1 else ()}
        click.echo(json.dumps({"verified": True, "verdict": verdict, **digests, **scope}))
        return
    found = verdict or "no verdict"
    if file.format == 1:
        click.echo("Verified: every output, reading and table recomputes, and every checksum holds.")
        click.echo(f"Only checked against their digests: the statistics and the verdict ({found}).")
        click.echo("omk 0.1.0 worked those out, by a rule that this version does not have.")
    else:
        click.echo(f"Verified: every score, table and statistic recomputes, and gives {found}.")
    click.echo("\n".join(f"{name:<14}{digest}" for name, digest in digests.items()))
