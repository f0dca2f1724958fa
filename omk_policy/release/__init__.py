"""Whether a change should ship: seal a policy, see what it can show, and decide."""

from omk_policy.release.codes import SUITE_KEYS, Blocker, Reason, Verdict
from omk_policy.release.decision import Decision, Finding, decide, result_digest
from omk_policy.release.policy import Choices, Conflict, Gates, Policy, PowerPlan, Registration, seal
from omk_policy.release.prospects import Outlook, outlook

__all__ = [
    "SUITE_KEYS",
    "Blocker",
    "Choices",
    "Conflict",
    "Decision",
    "Finding",
    "Gates",
    "Outlook",
    "Policy",
    "PowerPlan",
    "Reason",
    "Registration",
    "Verdict",
    "decide",
    "outlook",
    "result_digest",
    "seal",
]
