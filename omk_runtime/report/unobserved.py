"""A reading that was not observed is stored with a code, which suits a script. A person gets these words."""

from collections import Counter

_CALLS = {
    "rate-limited": "was rate-limited",
    "key-expired": "had an expired key",
    "transient": "failed at the server",
    "unreachable": "could not reach the server",
    "crashed": "crashed",
    "rejected": "was rejected",
    "denied": "was denied",
    "fatal": "failed, as any would",
    "timed-out": "timed out",
    "cancelled": "was cancelled",
    "censored": "did not fit the budget",
    "unrecorded": "is not in the recording",
}
_CALLERS = {"target": "the target's call", "control": "the control's call", "call": "the call"}
_OTHERS = {
    "budget-censored": "the budget ran out first",
    "not-started": "the run stopped first",
    "judge-provider-failure": "the call to the judge failed",
    "judge-response-truncated": "the judge's reply was cut off",
    "judge-response-non-json": "the judge's reply held no JSON",
    "judge-response-malformed-json": "the judge's reply was not valid JSON",
    "judge-response-quoted": "the judge only quoted the output's own grade",
    "judge-score-malformed": "the judge's score was not a whole number",
    "judge-score-out-of-range": "the judge's score was not from 1 to 5",
    "judge-winner-malformed": "the judge named no winner",
    "judge-reason-missing": "the judge gave no reason",
    "embeddings-provider-failure": "the call for embeddings failed",
    "embeddings-malformed": "the embeddings could not be read",
    "provider-cost-unavailable": "no cost was reported",
    "wall-clock-duration-unavailable": "no latency was measured",
    "trace-unavailable": "the target gave no trace",
    "retrieved-unavailable": "the target did not say what it retrieved",
    "turn-count-unavailable": "the trace does not count its turns",
    "mock-stats-unavailable": "the trace does not count its mocks",
    "extract-unresolved": "there was nothing to extract",
    "pointer-unresolved": "the pointer leads nowhere",
    "custom-function-failure": "the suite's function failed",
    "custom-result-malformed": "the suite's function returned the wrong kind of value",
    "score-out-of-range": "the score was outside its range",
    "regex-timeout": "a pattern ran out of time",
    "json-too-deep": "the JSON nests too deeply",
    "analysis-node-failed": "the analysis failed",
}


def in_words(code: str) -> str:
    caller, _, cause = code.partition("-")
    if caller in _CALLERS and cause in _CALLS:
        return f"{_CALLERS[caller]} {_CALLS[cause]}"
    return _OTHERS.get(code, code.replace("-", " "))


def causes(unobserved: dict[str, int]) -> str:
    """The commonest first, with a count for each if there are several."""
    if len(unobserved) == 1:
        return in_words(next(iter(unobserved)))
    return "; ".join(f"{in_words(code)} ({number:,})" for code, number in Counter(unobserved).most_common())
