"""The assertions that take no call."""

from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan import assertions as a
from omk_runtime.plan.assertions import listed
from omk_runtime.scoring import (
    answers,
    compiled,
    execution,
    extraction,
    labels,
    numbers,
    overlap,
    strict_json,
)
from omk_runtime.scoring.execution import Finding, within
from omk_runtime.scoring.extraction import NotFound, quoted
from omk_runtime.scoring.folding import as_pattern_writes, count_words
from omk_runtime.scoring.scheme import clip
from omk_runtime.scoring.subject import Subject, attempt, missing
from omk_runtime.targets.nested import resolve

_EXPLAINED = 20_000  # characters; naming a breach of a schema costs far more than finding that there is one
_LETTERS = tuple(ascii_uppercase[:10])  # that an output may pick, where nothing lists the choices


def check(assertion: a.Assertion, subject: Subject) -> Observed | Unobserved:
    return attempt(lambda: observed(assertion, *_find(assertion, subject, assertion.negated)), failed)


def observed(assertion: a.Assertion, passed: bool, note: str, score: int | None = None) -> Observed:
    return Observed(passed != assertion.negated, score, passed if assertion.negated else None, note)


def failed(note: str) -> Observed:
    """Whatever `not` says."""
    return Observed(False, note=note)


def _find(assertion: a.Assertion, subject: Subject, negated: bool) -> Finding:
    """`negated` says whether the whole criterion is better off if this does not hold."""
    if not isinstance(assertion, a.OnOutput):
        return execution.find(assertion, subject)
    # These two want the JSON at their pointer, and the others its text.
    pointer = "" if isinstance(assertion, a.ExactMatch | a.JsonSchema) else assertion.pointer
    part = subject.part(assertion.extract, pointer)
    holds, note = _find_in_text(assertion, part, negated)
    if part is subject or note.startswith("found"):
        return holds, note
    return holds, "; ".join(filter(None, [f"read {quoted(part.text)}", note]))


def _find_in_text(assertion: a.Assertion, subject: Subject, negated: bool) -> Finding:
    text, haystack, guarded = subject.text, subject.haystack, subject.conventions.guarded
    match assertion:
        case a.Contains():
            return any(haystack.contains(each, anywhere=negated) for each in listed(assertion.value)), ""
        case a.NotContains():
            found = (haystack.contains(each, anywhere=not negated) for each in listed(assertion.value))
            return not any(found), ""
        case a.ContainsAll():
            absent = [each for each in assertion.values if not haystack.contains(each, anywhere=negated)]
            return not absent, clip(f"lacks {', '.join(absent)}", 200) if absent else ""
        case a.ContainsAny():
            return any(haystack.contains(each, anywhere=negated) for each in assertion.values), ""
        case a.Equals():
            return _equals(assertion.value, subject), ""
        case a.NotEquals():
            return not _equals(assertion.value, subject), ""
        case a.StartsWith():
            return any(haystack.starts_with(each, anywhere=negated) for each in listed(assertion.value)), ""
        case a.EndsWith():
            return any(haystack.ends_with(each, anywhere=negated) for each in listed(assertion.value)), ""
        case a.MinLength() | a.MaxLength():
            return within(assertion, len(text), "characters")
        case a.WordCountMin() | a.WordCountMax():
            return within(assertion, count_words(text) if guarded else len(text.split()), "words")
        case a.Regex():
            return _regex(assertion, subject)
        case a.JsonValid() | a.JsonSchema():
            return _json(assertion, subject)
        case a.RougeNMin() | a.BleuMin():
            return _overlap(assertion, subject)
        case a.LevenshteinMax():
            return _edits(text, subject.spelled(assertion.reference), assertion.value)
        case a.ExactMatch():
            return _exact_match(assertion, subject)
        case a.NormalizedMatch():
            return answers.matches(text, listed(assertion.value)), f"found {quoted(text)}"
        case a.Number():
            return _number(assertion, text)
        case a.Choice():
            return _choice(assertion, subject)
        case a.AssertSet():
            # A list, not a generator: a child that cannot be read counts even after one that settles the set.
            passes = [
                _find(child, subject, negated != child.negated)[0] != child.negated
                for child in assertion.children
            ]
            passed = all(passes) if assertion.mode == "all" else any(passes)
            return passed, f"{sum(passes)} of {len(passes)} pass"
        case _:
            raise TypeError(f"`{assertion.type}` takes a call")


def _equals(value: str | tuple[str, ...], subject: Subject) -> bool:
    text = subject.text.strip()
    if any(text == subject.spelled(each).strip() for each in listed(value)):
        return True
    with suppress(ValueError):  # a cell that holds a list may also be the very output that is wanted
        return not isinstance(value, str) and list(map(str, value)) == _texts(strict_json.parse(text))
    return False


def _texts(items: Any) -> list[str] | None:
    if not isinstance(items, list):
        return None
    return [each if isinstance(each, str) else strict_json.compact(each) for each in items]


def _regex(assertion: a.Regex, subject: Subject) -> Finding:
    source, texts = subject.spelled(assertion.pattern), [subject.text]
    folds = subject.conventions.guarded and "i" in (assertion.flags or "i")
    if folds and not subject.text.isascii():
        texts.append(as_pattern_writes(subject.text, source))
    pattern = compiled.pattern(source, assertion.flags, full_case=folds)
    for text in dict.fromkeys(texts):
        if found := compiled.timed(pattern.search, text):
            return True, f"matched {clip(found[0], 80)}"
    return False, ""


def _json(assertion: a.JsonValid | a.JsonSchema, subject: Subject) -> Finding:
    text = subject.text
    try:
        value = strict_json.parse(text)
    except ValueError as error:
        return False, "not JSON" if subject.conventions.first_release else extraction.why_not_json(
            text, error
        )
    except strict_json.TooDeep:
        if isinstance(assertion, a.JsonValid):
            return True, ""
        raise
    if isinstance(assertion, a.JsonValid):
        return True, ""
    schema, value = compiled.schema(assertion.schema), extraction.value_at(value, assertion.pointer)
    if schema.accepts(value):
        return True, ""
    return False, clip(schema.breach(value), 200) if len(text) <= _EXPLAINED else "breaks the schema"


def _overlap(assertion: a.RougeNMin | a.BleuMin, subject: Subject) -> Finding:
    reference = subject.spelled(assertion.reference)
    wanted, n = overlap.tokens(reference), assertion.n if isinstance(assertion, a.RougeNMin) else 4
    if subject.conventions.guarded:  # a reference of two words has no run of four for any output to match
        n = max(min(n, len(wanted)), 1)
    if isinstance(assertion, a.RougeNMin):
        name, score = f"ROUGE-{n}", overlap.rouge(subject.tokens, wanted, n)
    else:
        name, score = "BLEU", overlap.bleu(subject.tokens, wanted, n)
    if subject.conventions.guarded and subject.text.strip() == reference.strip():
        score = 1.0  # even with no token at all
    return score >= assertion.threshold, f"{name}: {score:.3f}"


def _edits(text: str, reference: str, allowed: float) -> Finding:
    from rapidfuzz.distance import Levenshtein

    # With a cutoff, only a band of that width is searched.
    most = int(min(allowed, max(len(text), len(reference))))
    edits = Levenshtein.distance(text, reference, score_cutoff=most)
    return edits <= most, f"edits: {edits}" if edits <= most else f"edits: more than {most}"


def _exact_match(assertion: a.ExactMatch, subject: Subject) -> Finding:
    if assertion.source == "output" and subject.conventions.guarded:
        return _exact_match_guarded(assertion, subject)
    whole: Any = subject.text
    if assertion.source == "trace":
        whole = execution.portable(subject.trace)
    elif not assertion.pointer and whole == assertion.value:
        return True, ""  # even text that could be read as JSON, such as 42
    else:
        with suppress(ValueError):
            whole = strict_json.parse(whole)
    try:
        value = resolve(whole, assertion.pointer)
    except LookupError:
        note = f"the {assertion.source} has nothing at {assertion.pointer}"
        raise missing("pointer-unresolved", note) from None
    passed = strict_json.same(value, assertion.value, canonical=subject.conventions.guarded)
    return passed, "" if passed else f"found {clip(strict_json.compact(value), 200)}"


def _exact_match_guarded(assertion: a.ExactMatch, subject: Subject) -> Finding:
    text, wanted = subject.text.strip(), assertion.value
    if assertion.pointer:
        found, accepted = [extraction.value_at(extraction.parsed(text), assertion.pointer)], [wanted]
    else:
        # The whole output may be one of a list of answers. A field that should hold a list must hold it.
        found, accepted = [text], [wanted, *(wanted if isinstance(wanted, list | tuple) else ())]
        try:
            found.append(extraction.parsed(text))
        except NotFound as absent:
            if isinstance(wanted, dict):
                return False, str(absent)
    accepted += [each.strip() for each in accepted if isinstance(each, str)]
    if any(strict_json.same(ours, theirs, canonical=True) for ours in found for theirs in accepted):
        return True, ""
    return False, f"found {clip(strict_json.compact(found[-1]), 200)}"


def _number(assertion: a.Number, text: str) -> Finding:
    if (found := numbers.last_number(text)) is None:
        return False, f"found no number in {quoted(text)}"
    if found.in_expression:
        return False, f"found {clip(found.text, 80)}, but only as part of an expression"
    wanted = filter(None, map(numbers.last_number, listed(assertion.value)))
    passed = any(numbers.agree(found, each, assertion.tolerance) for each in wanted)
    return passed, f"found {clip(found.text, 80)}"


def _choice(assertion: a.Choice, subject: Subject) -> Finding:
    values = listed(assertion.value)
    if assertion.choices:
        named = labels.chosen(subject.text, assertion.choices)
        right = [labels.choice_for(each, assertion.choices) for each in values]
    else:
        known = subject.conventions.labels[assertion.name or ""]
        known = labels.labels_of((*_LETTERS, *known.every)) if known.are_letters else known
        named, right = known.named_in(subject.text), [known.find(each) for each in values]
    return len(named) == 1 and named[0] in right, clip(labels.what_was_picked(named), 200)
