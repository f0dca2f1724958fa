import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from omk_runtime.cli import NO_VERDICT, options
from omk_runtime.cli.registry import PATH, say, show
from omk_runtime.errors import InputError

vault = click.option("--vault", envvar="OMK_VAULT", required=True, show_envvar=True, help="Where it is.")
key = click.option("--key", type=PATH, required=True, help="Your SSH key.")
_ATTESTOR: dict[str, Any] = {"type": PATH, "envvar": "OMK_ATTESTOR", "show_envvar": True}


def remote(function: Callable[..., None]) -> Callable[..., None]:
    attestor = click.option("--attestor", **_ATTESTOR, help="The vault's public key.")
    config = click.option("--ssh-config", type=PATH, envvar="OMK_SSH_CONFIG", help="For `ssh -F`.")
    return vault(key(attestor(config(function))))


class _Org(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from omk_policy.registry.lifecycle import Refused

        try:
            return super().invoke(ctx)
        except Refused as refusal:
            raise InputError(*refusal.args) from None


@click.group("org", cls=_Org)
def command() -> None:
    """Hidden evaluation: a vault that gives a proposer one signed bit, and nothing else."""


@command.command()
@click.argument("root", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(root: Path) -> None:
    """Make a vault that only this account can read, with its attestor's key."""
    from omk_runtime.hidden.vault import create

    create(root)
    say([f"Made a vault. Publish {root / 'attestor.pub'}, and write {root / 'roster.yaml'}."])


@command.command()
@vault
def keys(vault: str) -> None:
    """Check the roster, and print the vault account's authorized_keys."""
    from omk_runtime.hidden.ingress import authorized_keys
    from omk_runtime.hidden.vault import Vault

    say(authorized_keys(Vault(Path(vault))))


@command.command()
@click.argument("line", metavar="COMMAND")
def parse(line: str) -> None:
    """Print the canonical intent of an /org command."""
    from omk_policy.hidden import grammar

    click.echo(json.dumps(grammar.parse(line), sort_keys=True, separators=(",", ":")))


@command.command()
@click.argument("line", metavar="COMMAND")
@remote
def send(line: str, **where: Any) -> None:
    """Sign an /org command, and send it to a vault's folder or to ssh://USER@HOST. A retry is safe."""
    from omk_policy.hidden import grammar
    from omk_runtime.hidden import client, ingress, signing
    from omk_runtime.hidden.vault import Vault

    action, to = grammar.parse(line)["action"], client.Remote(**where)
    if to.vault.startswith("ssh://"):
        receipt = signing.decode(to.ask(action, line), dict[str, Any])
        if "state" not in receipt:
            raise InputError(receipt.get("error", "the vault refused"), receipt.get("fix", ""))
    else:
        own = Vault(Path(to.vault))
        receipt = ingress.order(own, signing.sign(to.key, own.id, action, line))
    show(receipt, True)


@command.command("show")
@click.argument("name", metavar="EPOCH")
@vault
@click.option("--next", "following", is_flag=True, help="Print the next /org command, up to its reason.")
@click.option("--public", "signed", is_flag=True, help="Print its signed status, which anyone may see.")
@options.as_json
def show_(name: str, vault: str, following: bool, signed: bool, as_json: bool) -> None:
    """Show an epoch's private state, coverage, looks and candidates."""
    import secrets
    import time

    import msgspec

    from omk_policy.hidden import ledger, orders, public
    from omk_runtime.hidden import survey
    from omk_runtime.hidden.vault import Vault

    own = Vault(Path(vault))
    epoch = ledger.epoch(own.log(), name)
    if signed:
        status = public.status(epoch, secrets.token_hex(16), time.time())
        click.echo(msgspec.json.encode(own.attest("status", status)))
    elif not following:
        show(survey.report(own, name), as_json)
    elif epoch.state in orders.NEXT:
        say([orders.receipt([*epoch.orders.values()][-1])["next"]])
    else:
        raise InputError(f"`{name}` is {epoch.state}, and waits for no command")


@command.command()
@vault
@key
def work(vault: str, key: Path) -> None:
    """As the runner, evaluate or resume each waiting candidate. Exits 3 if one is unfinished."""
    from omk_runtime.hidden import runner
    from omk_runtime.hidden.vault import Vault

    code = 0
    for receipt, outcome, details in runner.work(Vault(Path(vault)), key):
        say([f"{receipt} {outcome}: {details}"])
        code = NO_VERDICT if outcome == "unfinished" else code
    sys.exit(code)


@command.command(hidden=True)
@click.argument("root", type=click.Path(readable=False, path_type=Path))
@click.argument("caller")
@click.option("--private", is_flag=True)
def serve(root: Path, caller: str, private: bool) -> None:
    """The forced command. sshd chooses its arguments, by the key that it authenticated."""
    from omk_runtime.hidden import ingress

    request = sys.stdin.buffer.read(ingress.MAX_REQUEST)
    request = b"" if os.environ.get("SSH_ORIGINAL_COMMAND") else request
    click.echo(
        (ingress.serve_operator if private else ingress.serve_proposer)(root, caller, request), nl=False
    )


@command.command()
@click.argument("epoch")
@click.argument("candidate", metavar="FILE", type=PATH)
@click.option("--parent", "parents", multiple=True, help="The receipt or name of an ancestor. Repeatable.")
@click.option("--search", default="", help="The search that found it.")
@click.option("--hypothesis", default="", help="The failure that it targets, and how.")
@remote
def submit(
    epoch: str, candidate: Path, parents: tuple[str, ...], search: str, hypothesis: str, **where: Any
) -> None:
    """As a proposer, submit a system prompt or skill, and print its receipt. A retry is safe."""
    import msgspec

    from omk_policy.hidden.ledger import MAX_TEXT, Candidate
    from omk_runtime.hidden import client, survey
    from omk_runtime.suite.files import read_text

    body = Candidate(epoch, read_text(candidate), parents, search, hypothesis)
    try:
        msgspec.json.decode(msgspec.json.encode(body), type=Candidate)
    except (msgspec.ValidationError, UnicodeError) as error:
        fix = f"give a text of up to {MAX_TEXT:,} characters, up to 64 parents, and labels of up to 500"
        raise InputError(f"this cannot be submitted: {error}", fix) from None
    reply = _accepted(client.Remote(**where).ask("submit", body))
    say([reply.receipt])
    click.echo(f"Its decision is released at {survey.when(reply.release_at)}.", err=True)


@command.command()
@click.argument("receipt")
@click.option("--wait", is_flag=True, help="Sleep until its release time.")
@remote
def fetch(receipt: str, wait: bool, **where: Any) -> None:
    """As a proposer, print a receipt, with its signed decision. Exits 3 before its release time."""
    import time

    from omk_runtime.hidden.client import Remote

    while (reply := _accepted(raw := Remote(**where).ask("fetch", receipt))).status == "pending" and wait:
        time.sleep(max(reply.release_at - time.time(), 1))
    say([raw.decode().strip()])
    sys.exit(0 if reply.status == "decided" else NO_VERDICT)


def _accepted(raw: bytes) -> Any:
    from omk_policy.hidden.public import Reply
    from omk_runtime.hidden.signing import decode

    if (reply := decode(raw, Reply)).status == "refused":
        fix = "check the epoch or receipt, --key and --attestor, or ask the vault's operator"
        raise InputError("the vault refused, and never says why", fix)
    return reply


@command.command()
@click.argument("reply", metavar="DECISION", type=PATH)
@click.argument("candidate", type=PATH)
@click.option("--attestor", **_ATTESTOR, required=True, help="The vault's public key.")
@click.option("--epoch", help="The epoch that it must be of.")
@click.option("--claim", metavar="SURFACE/CLAIM", help="What the epoch's coverage must support.")
@click.option("--status", "news", type=PATH, multiple=True, help="The epoch's latest signed status.")
def check(epoch: str | None, **given: Any) -> None:
    """Check a decision, offline. Exits 0 on a pass, 1 on a fail, and 3 if it is void or expired."""
    from omk_runtime.hidden import client

    standing, found = client.check(**given)
    if epoch not in (None, found.epoch):
        raise InputError(f"the decision is of the epoch `{found.epoch}`", f"submit it to `{epoch}`")
    notes = {
        "void": "An incident invalidated it.",
        "expired": "Fetch it again, or give a fresh --status, to show that it still stands.",
    }
    limited = "The judges' independence is limited, as preregistered." * (found.independence == "limited")
    line = f"{standing}: epoch {found.epoch}, at commit {found.commit[:12]}, for {found.claim or 'no claim'}"
    say(filter(None, [line, notes.get(standing), limited]))
    sys.exit({"pass": 0, "fail": 1}.get(standing, NO_VERDICT))
