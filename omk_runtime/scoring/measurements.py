"""The entries under `metrics` that take no call: from one output to its reading."""

from functools import partial
from typing import Any

from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan import metrics as m
from omk_runtime.scoring import answers, extraction, fields, labels, retrieval
from omk_runtime.scoring.scheme import clip
from omk_runtime.scoring.subject import Subject, attempt


def measure(metric: m.SuiteMetric, answer: Any, subject: Subject) -> Observed | Unobserved:
    """`answer` is what is right for the sample, as `Sample.answers` holds it."""
    return attempt(partial(_read, metric, answer, subject), partial(at_worst, metric, answer))


def at_worst(metric: m.SuiteMetric, answer: Any, note: str) -> Observed | Unobserved:
    """The reading of an output that lacks the part which the metric extracts."""
    match metric:
        case m.Fields():
            return fields.all_wrong(answer, note)
        case m.Scorer(range=None):  # which has no worst value
            return Unobserved("missing", "extract-unresolved", note=note)
        case m.Scorer(range=(least, most)):
            return Observed(least if metric.better == "higher" else most, note=note)
        case _:
            return Observed(0.0, note=note)


def _read(metric: m.SuiteMetric, answer: Any, subject: Subject) -> Observed:
    match metric:
        case m.Classification():
            text = subject.part(metric.extract, metric.pointer).text
            known = subject.conventions.labels[metric.name]
            named = known.named_in(text)
            picked = named[0] if len(named) == 1 else None
            note = labels.what_was_picked(named) + ("" if named else f": {extraction.quoted(text)}")
            return Observed(picked == known.find(answer), note=clip(note, 200), label=picked)
        case m.TokenF1():
            return Observed(answers.token_f1(subject.part(metric.extract, metric.pointer).text, answer))
        case m.Fields():
            whole = extraction.parsed(subject.part(metric.extract).text)
            found = extraction.value_at(whole, metric.pointer)
            return fields.compare(found, answer, normalize=metric.normalize)
        case m.RecallAtK() | m.PrecisionAtK() | m.Mrr() | m.Ndcg():
            return retrieval.measure(metric, subject.retrieved, answer)
        case _:
            raise TypeError(f"`{metric.type}` takes a call")
