"""The `/org` commands. Each has one shape: an epoch, then every one of its flags, in order."""

import re
from collections.abc import Callable
from typing import Any

from omk_policy.studies.registry.lifecycle import Refused

Intent = dict[str, Any]  # `action`, `epoch`, and each flag in snake case

LIMITS = ("max_execution_looks", "max_disclosure_looks", "max_budget_micros")
REGISTER, REVIEW, CLOSE = "register-hidden-epoch", "review-hidden-epoch", "close-hidden-epoch"
AUTHORIZE, SEAL = "authorize-hidden-epoch", "seal-hidden-epoch"
GRANT, LEAK = "grant-fresh-family", "report-leak"

COMMANDS = {
    REGISTER: ("suite", "independence_plan", "release_after", "operation_key"),
    REVIEW: ("private_manifest_digest", "operation_key", "reason"),
    AUTHORIZE: (
        *("public_commit", "private_manifest", "private_manifest_digest", "expected_version"),
        *("independence_plan", *LIMITS, "operation_key", "reason"),
    ),
    SEAL: ("authorization", "expected_version", *LIMITS, "operation_key"),
    GRANT: ("receipt", "operation_key", "reason"),
    LEAK: ("operation_key", "reason"),
    CLOSE: ("operation_key", "reason"),
}

ID = "[A-Za-z0-9._-]{1,64}"
_Value = tuple[str, Callable[[str], object], str]  # its pattern, its canonical form, and both in words
_ID: _Value = ID, str, "1 to 64 letters, digits, dots, hyphens or underscores"
_DIGEST: _Value = "sha256:[0-9a-fA-F]{64}", str.lower, "`sha256:` and 64 hex digits"
_NUMBER: _Value = "[0-9]{1,15}", int, "1 to 15 digits, with no sign"
_VALUES = dict.fromkeys(("expected_version", "release_after", *LIMITS), _NUMBER)
_VALUES |= dict.fromkeys(("private_manifest_digest", "authorization"), _DIGEST)
_VALUES["public_commit"] = "[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", str.lower, "a commit's full hash"
_VALUES["reason"] = ".{1,500}", str, "1 to 500 characters"


def parse(line: str) -> Intent:
    """The command's canonical intent. Raises Refused unless it is exactly in the grammar."""
    line = line.removesuffix("\n").removesuffix("\r")
    # Whoever signs a command must be able to see all of it. Some scripts need these spaces and joiners.
    if len(line) > 2000 or not re.sub("[\xa0\u202f\u3000\u200c\u200d]", "", line).isprintable():
        raise Refused("a command is one line of up to 2,000 printable characters", "write it so")
    prefix, action, *_ = [*re.split(" +", line.strip(), maxsplit=2), ""]
    if prefix != "/org" or action not in COMMANDS:
        raise Refused("this is no /org command", f"start with /org and one of: {', '.join(COMMANDS)}")
    names = COMMANDS[action]
    usage = f"write it as {spell({'action': action, 'epoch': 'EPOCH'} | {n: n.upper() for n in names})}"
    size = 3 + 2 * len(names)
    words = [*re.split(" +", line.strip(), maxsplit=size - ("reason" in names)), *[""] * size]
    intent: Intent = {"action": action}
    for at, name in enumerate(("epoch", *names)):
        if at and words[1 + 2 * at] != (flag := "--" + name.replace("_", "-")):
            raise Refused(f"expected {flag}, and found `{words[1 + 2 * at]}`", usage)
        pattern, canonical, wanted = _VALUES.get(name, _ID)
        if not re.fullmatch(pattern, value := words[2 + 2 * at]):
            raise Refused(f"`{value}` is no {name.replace('_', ' ')}", f"give {wanted}")
        intent[name] = canonical(value)
    if words[size]:
        raise Refused(f"`{words[size]}` follows the last flag", usage)
    return intent


def spell(intent: Intent) -> str:
    flags = (f"--{name.replace('_', '-')} {intent[name]}" for name in COMMANDS[intent["action"]])
    return " ".join(["/org", intent["action"], intent["epoch"], *flags])
