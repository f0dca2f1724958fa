"""omk 0.1.0 decided on one score from 1 to 5, by a rule that no longer exists.

What it froze still opens, and its verdicts stand. But a seal promises one rule, so nothing that it sealed
may run under today's.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from omk_policy.release import Metric
from omk_policy.release.policy import COMPOSITE
from omk_policy.studies.registry.epochs import Components, Manifest, Protocol
from omk_policy.studies.registry.lifecycle import Refused
from omk_policy.studies.vault.ledger import Draft

OTHER_RULE = "policy: omk 0.1.0's rule on the composite is not today's rule, so the two are not compared"
_GONE = "by omk 0.1.0, under a decision rule that no longer exists"


def upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """A stored manifest, with the fields that it would have today."""
    reach, units = fields["sensitivity"], fields["components"]["units"]
    composite = Metric(COMPOSITE, "composite", "points", "higher", (1.0, 5.0), units, graded=True)
    sensitivity = {"power": reach["power"], "blockers": []}  # no look of it is left to block
    sensitivity |= {key: {COMPOSITE: reach[key]} for key in ("sd", "detectable")}
    return fields | {"format": 1, "primary": msgspec.to_builtins(composite), "sensitivity": sensitivity}


def without_thresholds(protocol: Protocol) -> Protocol:
    """They were written on the scale of 1 to 5, and would be misread today."""
    return replace(protocol, margins={}, practical_effect=None)


def without_rule(components: Components) -> Components:
    """What means the same in both formats."""
    return replace(components, policy={}, plan="")


def refuse_epoch(manifest: Manifest) -> None:
    if manifest.format == 1:
        raise Refused(
            f"it was sealed {_GONE}, and cannot run under another",
            f"`omk epoch close {manifest.id}`, which keeps its verdicts. Then copy its epoch.yaml to "
            "epochs/NEW/, write its `margins` and `practical_effect` in their metrics' units, and "
            "`omk epoch freeze NEW`",
        )


def refuse_draft(name: str, draft: Draft) -> None:
    if draft.format == 1:
        raise Refused(
            f"`{name}` was registered {_GONE}, and cannot run under another",
            "close it with `/org close-hidden-epoch`, which keeps its decisions. Then freeze, merge and "
            "register a new epoch with the same `hidden_split`",
        )
