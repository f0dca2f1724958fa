"""A metric's name is whatever the suite's author chose, so the page says what each one measures."""

import random
from collections.abc import Sequence

from omk_policy.release import Metric
from omk_runtime.plan import metrics as m
from omk_runtime.plan.assertions import Assertion
from omk_runtime.plan.design import SampleEntry
from omk_runtime.plan.samples import Sample
from omk_runtime.report import figures
from omk_runtime.report.page import checks
from omk_runtime.scoring import criteria
from omk_runtime.scoring.scheme import clip
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite.values import as_text

EXAMPLES = 40  # samples that are read for each metric, to see whether they all ask the same

_BUILT_IN = {
    "answered": "Whether an output came",
    "faults": "Refused, cut off, empty or crashed",
    "refusals": "Outputs that the model refused to give",
    "unobserved": "Outputs that lack what a check needs",
    "cost": "Mean cost of an output",
    "tokens": "Mean tokens for an output",
    "latency": "Mean time for an output",
    "latency_p95": "The time within which 95% of outputs came",
    "first_token": "Mean time until the first token",
    "composite": "One score from 1 to 5 that blends the checks",
    "fact": "The checks on what is said, from 1 to 5",
    "behavior": "The checks on form and conduct, from 1 to 5",
    "judge": "The judges' scores, from 1 to 5",
}
_ENTRIES: dict[type, str] = {
    m.MacroF1: "How well the labels are picked, with every label counting alike (macro F1)",
    m.Precision: "Of the outputs that pick “{0.label}”, the share that are right",
    m.Recall: "Of the samples that are “{0.label}”, the share that get that label",
    m.F1: "How well “{0.label}” is picked (F1)",
    m.TokenF1: "How far the output's words are those of the right answer",
    m.Similarity: "How close the output's meaning is to the right answer's",
    m.Fields: "The share of the expected fields that are right",
    m.RecallAtK: "The share of the relevant passages that are in the first {0.k} retrieved",
    m.PrecisionAtK: "The share of the first {0.k} passages that are relevant",
    m.Mrr: "How early the first relevant passage comes (MRR)",
    m.Ndcg: "How well the passages are ranked (nDCG)",
    m.Scorer: "What the function {0.python} gives",
}


class Meanings:
    def __init__(self, run: RunFile) -> None:
        self._run, design = run, run.plan.design
        self._entries = {each.name: each for each in design.metrics}
        self._having: dict[tuple[str, str], list[SampleEntry]] = {}  # by a metric's kind and source
        for entry in design.samples:
            scheme = design.schemes[entry.scheme]
            keys = {("assertions", each.metric) for each in scheme.criteria}
            keys |= {("rubric", each.id) for each in scheme.dimensions} | {("side_by_side", "")}
            for key in keys:
                self._having.setdefault(key, []).append(entry)

    def of(self, metric: Metric) -> str:
        match metric.kind:
            case "assertions" | "rubric" if len(metric.parts) == 1:
                return self.of(self._run.plan.policy.metrics[metric.parts[0]])
            case "assertions" if metric.parts:
                return f"The share passed of {figures.joined(metric.parts)}"
            case "assertions":
                return self._of_assertions(metric.name)
            case "rubric" if metric.parts:
                return f"The judges' mean score for {figures.joined(metric.parts)}"
            case "rubric":
                asked = [each.rubric[metric.source].criterion for each in self._samples(metric)]
                return f"Judged from 1 to 5 on {_criterion(asked)}"
            case "side_by_side":
                asked = [each.side_by_side for each in self._samples(metric)]
                return f"How often a judge prefers it to the control, on {_criterion(asked)}"
            case "trials" if metric.passes:
                which, trials = metric.passes
                return f"The chance that {which} of {trials} trials pass {figures.joined(metric.parts)}"
        if entry := self._entries.get(metric.name):
            return _ENTRIES.get(type(entry), "").format(entry)
        return "Whether this field is right" if metric.kind == "fields" else _BUILT_IN.get(metric.name, "")

    def _examples(self, kind: str, source: str) -> list[SampleEntry]:
        """From all over the dataset, since neighbours tend to be alike."""
        having = self._having.get((kind, source), [])
        return random.Random(0).sample(having, min(EXAMPLES, len(having)))

    def _samples(self, metric: Metric) -> list[Sample]:
        return [self._run.samples[each.id] for each in self._examples(metric.kind, metric.source)]

    def _of_assertions(self, name: str) -> str:
        found: list[tuple[Assertion, Sample]] = []
        for entry in self._examples("assertions", name):
            sample, scheme = self._run.samples[entry.id], self._run.plan.design.schemes[entry.scheme]
            found += [(criteria(sample)[each.id], sample) for each in scheme.criteria if each.metric == name]
        if len({(each.type, each.negated) for each, _ in found}) != 1:
            return "Must pass each sample's own check"
        value = None
        if all(as_text(checks.value_of(each)) == as_text(sample.expected) for each, sample in found):
            value = "the expected answer" if found[0][1].expected is not None else None
        elif len({checks.asks(each) for each, _ in found}) > 1:
            return f"Differs by sample. One {clip(checks.asks(found[0][0]), 200)}"
        return "M" + clip(checks.asks(found[0][0], value), 200)[1:]


def _criterion(asked: Sequence[str]) -> str:
    return f"“{clip(asked[0], 200)}”" if len({*asked}) == 1 else "each sample's own criterion"
