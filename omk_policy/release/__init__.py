"""Whether a change should ship: give each metric a rule, see what the rules can show, and decide."""

from omk_policy.release.choices import Choices, Conflict, Gates, Guardrail, PowerPlan
from omk_policy.release.codes import Blocker, Reason, Verdict
from omk_policy.release.decision import Decision, decide
from omk_policy.release.metrics import Metric, Slice
from omk_policy.release.policy import Experiment, Policy, Ratings, Registration, seal
from omk_policy.release.preflight import Outlook, outlook
from omk_policy.release.rules import Rule
from omk_policy.release.verdict import Cause, Finding

__all__ = [
    "Blocker",
    "Cause",
    "Choices",
    "Conflict",
    "Decision",
    "Experiment",
    "Finding",
    "Gates",
    "Guardrail",
    "Metric",
    "Outlook",
    "Policy",
    "PowerPlan",
    "Ratings",
    "Reason",
    "Registration",
    "Rule",
    "Slice",
    "Verdict",
    "decide",
    "outlook",
    "seal",
]
