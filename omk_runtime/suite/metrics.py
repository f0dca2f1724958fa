"""The suite's `metrics`: each entry checked once, and what is right for it read from each row."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from omk_runtime.errors import InputError, Key, suggest
from omk_runtime.plan import metrics as m
from omk_runtime.plan.assertions import listed
from omk_runtime.plan.design import Measurement, Scheme
from omk_runtime.plan.targets import Code
from omk_runtime.scoring import ASSERTION_TYPES, fields, labels, retrieval
from omk_runtime.scoring.seal import check_part
from omk_runtime.suite.answers import answers_in, cell_data, is_one_column
from omk_runtime.suite.readers.rows import Row
from omk_runtime.suite.source import Source
from omk_runtime.suite.templates import Template
from omk_runtime.suite.typed import build
from omk_runtime.suite.values import as_text, plain
from omk_runtime.targets.nested import within

MOST_LABELS, LONGEST_LABEL = 2000, 200
MOST_FIELDS = 200  # in all the expected objects of one metric
_JOINED_IDS = re.compile(r"[^\s,;|]++(?: ?[,;|] ?[^\s,;|]++)++")


class LabelSets:
    """Collects, for each classification metric and `choice` assertion, the labels that the rows give it."""

    def __init__(self) -> None:
        self._keys: dict[str, dict[str, str]] = {}  # by name, and then by each spelling that was seen

    def add(self, name: str, label: str) -> None:
        known = self._keys.setdefault(name, {})
        if label in known:
            return
        fix = "give a column of labels; for answers in free text, use `normalized_match` or `token_f1`"
        if len(label) > LONGEST_LABEL:
            raise InputError(f"a text of {len(label):,} characters is no label", fix, key=("value",))
        if len(known) == MOST_LABELS:
            raise InputError(f"there are more than {MOST_LABELS:,} labels", fix, key=("value",))
        known[label] = labels.key_of(label)

    def close(self) -> dict[str, tuple[str, ...]]:
        """One spelling of each label, whatever the order of the rows."""
        return {
            name: tuple(sorted({known[each]: each for each in sorted(known, reverse=True)}.values()))
            for name, known in sorted(self._keys.items())
        }


class SuiteMetrics:
    def __init__(
        self, source: Source, trials: int, label_sets: LabelSets, seal_code: Callable[[Any], Code]
    ) -> None:
        self._source, self._trials, self._label_sets = source, trials, label_sets
        self._fields: dict[str, set[str]] = {}
        self._applied: set[str] = set()
        self.entries: dict[str, m.SuiteMetric] = {}
        self._templates: dict[str, Template] = {}
        for name, written in (source.tree.get("metrics") or {}).items():
            with within("metrics", name):
                self.entries[name] = entry = self._seal(name, written, seal_code)
            if field := _answer_field(entry):
                self._templates[name] = Template(written[field], ("metrics", name, field), "data")
        self.uses: dict[str, Key] = {
            x: key for each in self._templates.values() for x, key in each.uses.items()
        }

    def label_columns(self) -> set[str]:
        """Those that hold a classifier's classes, whose recalls are watched in place of slices."""
        names = (name for name, each in self.entries.items() if isinstance(each, m.Classification))
        return {column for name in names for column in self._templates[name].uses}

    def of_row(self, row: Row) -> tuple[dict[str, Any], tuple[Measurement, ...]]:
        """`Sample.answers`, and the same metrics as the sample's scheme has them."""
        answers: dict[str, Any] = {}
        measurements = []
        for name, entry in self.entries.items():
            if isinstance(entry, m.Scorer):
                answers[name] = None
                measurements.append(Measurement(name))
            elif name in self._templates:
                with self._source.located(row=row.place):
                    rendered = self._templates[name].render(row.fields)
                with self._source.located("metrics", name, row=row.place):
                    if found := self._read(entry, rendered):
                        answers[name] = found[0]
                        measurements.append(found[1])
        self._applied.update(answers)
        return answers, tuple(measurements)

    def close(
        self, schemes: Iterable[Scheme], known: Mapping[str, tuple[str, ...]]
    ) -> tuple[tuple[m.SuiteMetric, ...], tuple[Scheme, ...]]:
        """The entries and the schemes, with each label in the one spelling that `known` gives it."""
        sets = {name: labels.Labels(each) for name, each in known.items()}

        def respelled(each: Measurement) -> Measurement:
            return replace(each, label=sets[each.metric].find(each.label) or "") if each.label else each

        schemes = tuple(
            replace(each, measurements=tuple(map(respelled, each.measurements))) for each in schemes
        )
        entries = dict(self.entries)
        for name, entry in self.entries.items():
            if name in self._templates and name not in self._applied:
                cause = f"no row has anything for `{name}` to compare with"
                raise InputError(cause, "fill in its column", key=("metrics", name, _answer_field(entry)))
            if isinstance(entry, m.Precision | m.Recall | m.F1):
                own = {x.label for each in schemes for x in each.measurements if x.metric == name}
                if (label := sets[name].find(entry.label)) not in own:
                    cause = f"no sample has the label `{entry.label}`"
                    raise InputError(cause, suggest(entry.label, own), key=("metrics", name, "label"))
                entries[name] = replace(entry, label=label or "")
        return tuple(entries.values()), schemes

    def _seal(self, name: str, written: dict[str, Any], seal_code: Callable[[Any], Code]) -> m.SuiteMetric:
        for key in {"name", "digest"} & written.keys():
            raise InputError(f"omk fills in `{key}` itself", "remove it", key=(key,))
        if (kind := as_text(written.get("type"))) in ASSERTION_TYPES:
            fix = f"move it under `assertions`, as `{{name: {name}, type: {kind}, ...}}`"
            raise InputError(f"`{kind}` is an assertion, which passes or fails", fix, key=("type",))
        if "python" in written:
            with within("python"):
                code = seal_code(written["python"])
            written = {"type": "python"} | written | {"python": code.ref, "digest": code.digest}
        entry: m.SuiteMetric = replace(build(written, m.SuiteMetric), name=name)
        if isinstance(entry, m.OfOutput):
            check_part(entry.extract, entry.pointer)
        match entry:
            case m.Classification():
                for label in entry.labels:
                    self._label_sets.add(name, label.strip())
            case m.OverTrials() if (entry.k or 2) > self._trials:
                cause = f"this takes {entry.k or 'several'} trials, and the suite has {self._trials}"
                raise InputError(
                    cause, f"add `trials: {entry.k or 4}` to the suite", key=("k",) if entry.k else ()
                )
            case m.Scorer(range=(least, most)) if not -math.inf < least < most < math.inf:
                raise InputError(
                    "this is no range", "write the least and then the most: [0, 1]", key=("range",)
                )
        return entry

    def _read(self, entry: m.SuiteMetric, rendered: Any) -> tuple[Any, Measurement] | None:
        """None if the metric does not apply to the row, as retrieval does not where nothing is relevant."""
        name = entry.name
        with within(_answer_field(entry)):
            if isinstance(entry, m.Retrieval):
                grades = _grades(cell_data(rendered))
                return (grades, Measurement(name)) if grades else None
            if isinstance(entry, m.Fields):
                expected = self._expected_object(name, cell_data(rendered))
                return expected, Measurement(name, fields=fields.names(expected))
            if isinstance(entry, m.TokenF1 | m.Similarity):
                texts = answers_in(rendered) if is_one_column(entry.value) else rendered
                return [*map(_filled, listed(build(texts or "", str | tuple[str, ...])))], Measurement(name)
            if isinstance(answers_in(rendered), list | dict):
                fix = "give each sample one class; to accept any of several, use the assertion `choice`"
                raise InputError(f"`{as_text(rendered)[:60]}` is not one label", fix)
            label = _filled(str(rendered or ""))
        self._label_sets.add(name, label)
        return label, Measurement(name, label)

    def _expected_object(self, name: str, written: Any) -> dict[str, Any]:
        if not (isinstance(written, dict) and written):
            fix = 'give one such as {"city": "Lima"}, or map its fields to columns: `{city: "{{ city }}"}`'
            raise InputError(f"`{as_text(written)[:60]}` is not an object with fields", fix)
        expected: dict[str, Any] = plain(written)
        known = self._fields.setdefault(name, set())
        known.update(fields.names(expected))
        if len(known) > MOST_FIELDS:
            fix = "compare a part of the object, with `pointer`, or all of it at once, with `exact_match`"
            raise InputError(f"the rows have more than {MOST_FIELDS} different fields", fix)
        return expected


def _answer_field(entry: m.SuiteMetric) -> str:
    return "values" if isinstance(entry, m.Retrieval) else "value" if hasattr(entry, "value") else ""


def _filled(text: str) -> str:
    if not text.strip():
        raise InputError("the right answer is blank", "fill it in, or remove the row")
    return text.strip()


def _grades(written: Any) -> dict[str, float]:
    """The relevant passages with their grades, from a mapping, a list, or one id or text."""
    if isinstance(written, str) and written.lstrip().startswith(("[", "{")):
        raise InputError(f"`{written[:60]}` is not JSON", 'write it as in ["a", "b"] or {"a": 2, "b": 1}')
    if isinstance(written, str) and _JOINED_IDS.fullmatch(written.strip()):
        fix = 'write a list, as in ["a", "b"], or ["a,b"] if it is one id'
        raise InputError(f"`{written[:60]}` could be one id or several", fix)
    given = build(written or [], str | tuple[str, ...] | dict[str, float])
    grades = given if isinstance(given, dict) else dict.fromkeys(listed(given), 1.0)
    return {retrieval.key_of(key): float(grade) for key, grade in grades.items() if grade > 0 and key.strip()}
