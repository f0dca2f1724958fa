"""The subcommands of `omk org`."""

import json
import os
import secrets
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import click
import msgspec

from omk_policy.studies.vault import grammar, ledger, orders, public
from omk_runtime.cli import NO_VERDICT, options
from omk_runtime.cli.registry import PATH, find, say
from omk_runtime.errors import InputError
from omk_runtime.studies.vault import ingress, manifests, runner, setup, signing
from omk_runtime.studies.vault.vault import Vault, create
from omk_runtime.suite.readers.files import read_target_text, read_text
from omk_stats.records import digest

org = click.Group()
local = click.option("--vault", type=PATH, envvar="OMK_VAULT", required=True, help="Default: OMK_VAULT.")
key = click.Option(["--key"], type=PATH, required=True, help="Your SSH key.")
ATTESTOR: dict[str, Any] = {"type": PATH, "envvar": "OMK_ATTESTOR", "help": "The vault's public key."}
REMOTE = (
    key,
    click.Option(
        ["--vault"], envvar="OMK_VAULT", required=True, help="ssh://USER@HOST or a folder, or OMK_VAULT."
    ),
    click.Option(["--attestor"], **ATTESTOR),
    click.Option(["--ssh-config"], type=PATH, envvar="OMK_SSH_CONFIG", help="For `ssh -F`."),
)


@org.command()
@click.argument("root", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(root: Path) -> None:
    """Make a vault that only this account can read, with its attestor's key."""
    create(root)
    say([f"Made a vault. Publish {root / 'attestor.pub'}, and write {root / 'roster.yaml'}."])


@org.command("setup")
@click.argument("root", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--epoch", required=True, metavar="ID", help="A merged epoch that has a `hidden_split`.")
@click.option(
    "--hidden",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    required=True,
    help="The file of hidden rows.",
)
@click.option("--keys", type=PATH, metavar="DIR", help="Holds ROLE.pub for each of the six roles.")
@click.option("--trial", is_flag=True, help="Make every key here, and seal the epoch. It isolates nothing.")
@click.option(
    "--release-after", default=3600, show_default=True, help="Seconds from a submission to its decision."
)
@click.option("--registry", "registry", type=PATH, metavar="DIR", help="The vault's clone of the registry.")
@options.overrides
def set_up(
    root: Path,
    epoch: str,
    hidden: Path,
    keys: Path | None,
    trial: bool,
    release_after: int,
    registry: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Make a vault, with its suite and roster, from a public epoch and its hidden split."""
    if trial == bool(keys):
        raise click.UsageError("give either --keys DIR or --trial")
    public = find(registry, epoch)
    first = setup.set_up(root, public, epoch, hidden, keys, overrides, release_after)
    if first:
        say([f"Made a vault in {root}. State each principal's `workspace` and `context` in its roster.yaml."])
        say([f"Next, the designer: omk org send --vault {root} --key KEY {shlex.quote(first)}"])
    else:
        say([f"Made a trial vault in {root}, and sealed {epoch}. Commit {public.of(epoch, 'log.jsonl')}."])
        say([f"Next: omk org submit {epoch} FILE --vault {root} --key {root / 'keys/proposer'}"])


@org.command()
@local
def keys(vault: Path) -> None:
    """Check the roster, and print the vault account's authorized_keys."""
    say(ingress.authorized_keys(Vault(vault)))


@org.command()
@click.argument("line", metavar="COMMAND")
def parse(line: str) -> None:
    """Print the canonical intent of an /org command."""
    click.echo(json.dumps(grammar.parse(line), sort_keys=True, separators=(",", ":")))


@org.command(params=[*REMOTE])
@click.argument("line", metavar="COMMAND")
def send(line: str, **to: Any) -> None:
    """Sign an /org command, and send it over SSH or to the vault's folder. A retry is safe."""
    action = grammar.parse(line)["action"]
    if not to["vault"].startswith("ssh://"):
        vault = Vault(Path(to["vault"]))
        receipt = ingress.order(vault, signing.sign(to["key"], vault.id, action, line))
    elif "state" not in (receipt := signing.decode(signing.ask(action, line, **to), dict[str, Any])):
        raise InputError(receipt.get("error", "the vault refused"), receipt.get("fix", ""))
    say([json.dumps(receipt, indent=2)])
    if action == grammar.SEAL:
        click.echo("The seal is in the vault's clone of the registry too. Commit and merge it.", err=True)


@org.command()
@click.argument("name", metavar="EPOCH")
@local
@click.option("--next", "following", is_flag=True, help="Print the next /org command, up to its reason.")
@click.option("--public", "signed", is_flag=True, help="Print its signed status, which anyone may see.")
def show(name: str, vault: Path, following: bool, signed: bool) -> None:
    """Print an epoch's private state, coverage and ledger."""
    own = Vault(vault)
    epoch = own.epoch(log := own.log(), name)
    if signed:
        status = public.status(epoch, secrets.token_hex(16), time.time())
        click.echo(msgspec.json.encode(own.attest("status", status)))
    elif following and epoch.state not in orders.NEXT:
        raise InputError(f"`{name}` is {epoch.state}, and waits for no command")
    elif following:
        say([orders.receipt(epoch.last)["next"]])
    else:
        entries = msgspec.to_builtins([entry for entry in log if entry.epoch == name])
        brief = [{k: v for k, v in each.items() if k not in ("proof", "draft")} for each in entries]
        facts = {"state": epoch.state, "invalidated": epoch.void, "draft": epoch.draft}
        facts |= {"manifest": manifests.read(own, epoch.draft).manifest, "ledger": brief}
        say([msgspec.json.format(msgspec.json.encode(facts)).decode()])


@org.command(params=[key])
@local
def work(vault: Path, key: Path) -> None:
    """As the runner, evaluate or resume each waiting candidate. Exits 3 if one is unfinished."""
    code = 0
    for receipt, outcome, details in runner.work(Vault(vault), key):
        say([f"{receipt} {outcome}: {details}"])
        code = NO_VERDICT if outcome == "unfinished" else code
    sys.exit(code)


@org.command(hidden=True)
@click.argument("root")
@click.argument("caller")
@click.option("--private", is_flag=True)
def serve(root: str, caller: str, private: bool) -> None:
    """The forced command. sshd chooses its arguments, by the key that it authenticated."""
    request = b"" if os.environ.get("SSH_ORIGINAL_COMMAND") else sys.stdin.buffer.read(ingress.MAX_REQUEST)
    reply = (ingress.serve_operator if private else ingress.serve_proposer)(Path(root), caller, request)
    click.echo(reply, nl=False)


@org.command(params=[*REMOTE])
@click.argument("epoch")
@click.argument("file", type=PATH)
@click.option("--parent", multiple=True, help="The receipt or name of an ancestor. Repeatable.")
@click.option("--search", default="", help="The search that found it.")
@click.option("--hypothesis", default="", help="The failure that it targets, and how.")
def submit(epoch: str, file: Path, parent: tuple[str, ...], search: str, hypothesis: str, **to: Any) -> None:
    """As a proposer, submit a system prompt or skill, and print its receipt. A retry is safe."""
    say([submit_text(epoch, read_text(file), to, parents=parent, search=search, hypothesis=hypothesis)])


def submit_text(epoch: str, text: str, to: dict[str, Any], **evidence: Any) -> str | None:
    """Its receipt."""
    body = ledger.Candidate(epoch, text, **evidence)
    try:
        msgspec.json.decode(msgspec.json.encode(body), type=ledger.Candidate)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"this cannot be submitted: {error}", "give a shorter or plainer text") from None
    reply = _ask("submit", body, to)
    click.echo(f"Its decision is released at {time.ctime(reply.release_at)}.", err=True)
    return reply.receipt


@org.command(params=[*REMOTE])
@click.argument("receipt")
@click.option("--wait", is_flag=True, help="Sleep until its release time.")
def fetch(receipt: str, wait: bool, **to: Any) -> None:
    """As a proposer, print a receipt, with its signed decision. Exits 3 before its release time."""
    while (reply := _ask("fetch", receipt, to)).status == "pending" and wait:
        time.sleep(max((reply.release_at or 0) - time.time(), 1))
    say([msgspec.json.encode(reply).decode()])
    sys.exit(0 if reply.status == "decided" else NO_VERDICT)


def _ask(action: str, body: object, to: dict[str, Any]) -> public.ProposerReply:
    if to["vault"].startswith("ssh://"):
        said = signing.ask(action, body, **to)
    else:
        said = ingress.ask_in_folder(Vault(Path(to["vault"])), to["key"], action, body)
    if (reply := signing.decode(said, public.ProposerReply)).status == "refused":
        raise InputError("the vault refused, and never says why", "check each argument, or ask its operator")
    return reply


@org.command()
@click.argument("decision", type=PATH)
@click.argument("candidate", type=PATH)
@click.option("--attestor", **ATTESTOR, required=True)
@click.option("--epoch", help="The epoch that it must be of.")
@click.option("--claim", metavar="SURFACE/CLAIM", help="What the epoch's coverage must support.")
@click.option("--status", type=PATH, help="The epoch's latest signed status.")
@click.option("--production", type=PATH, help="The system prompt now in use, which it must have beaten.")
def check(
    decision: Path,
    candidate: Path,
    attestor: Path,
    status: Path | None,
    production: Path | None,
    **wanted: str | None,
) -> None:
    """Check a decision, offline. Exits 0 on a pass, 1 on a fail, and 3 if it is void or expired."""
    reply = signing.decode(read_text(decision), public.ProposerReply)
    found = signing.attested(attestor, reply.attestation, "decision", public.HiddenDecision)
    signed = signing.decode(read_text(status), ledger.Signed) if status else None
    news = signing.attested(attestor, signed, "status", public.Status) if signed else None
    if production:
        wanted["production"] = digest(read_target_text(production))
    standing = public.standing(found, news, read_text(candidate), time.time(), **wanted)
    about = f"epoch {found.epoch}, at commit {found.commit[:12]}, for {found.claim or 'no claim'}"
    say([f"{standing}: {about}; its independence is {found.independence}"])
    sys.exit({"pass": 0, "fail": 1}.get(standing, NO_VERDICT))
