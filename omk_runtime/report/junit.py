"""JUnit XML with one test for each verdict. A sample is no test: a change worth shipping still loses some."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from omk_runtime.report import terminal
from omk_runtime.report.decided import as_decided
from omk_runtime.report.headline import of_treatment
from omk_runtime.report.markdown import regressions
from omk_runtime.report.view import view_of
from omk_runtime.runs.result import Result, read_result
from omk_runtime.store.runfile import RunFile
from omk_runtime.text import printable


def _meanings(result: Result, run: RunFile, headline: str) -> Iterator[str]:
    """A sentence for each treatment."""
    several = len(result.comparisons) > 1 and run.format > 1 and any(c.verdict for c in result.comparisons)
    for each in as_decided(result, run.plan.policy).comparisons if several else result.comparisons:
        yield of_treatment(each, result, run.plan.policy) if several else headline


def junit(run: RunFile) -> Iterator[bytes]:
    result = read_result(run)
    view, worst = view_of(result, run), regressions(result, run)
    lines = list(terminal.lines(view, titled=True))
    if worst.rows:
        lines += ["", worst.title, *terminal.table(worst.header, worst.rows)]
    report = click.unstyle("\n".join(lines))
    cases = [
        (f"{each.treatment} against {each.control}", each.verdict, each.verdict == "PROGRESS", meaning)
        for each, meaning in zip(result.comparisons, _meanings(result, run, view.headline), strict=True)
    ] or [(view.targets[0], result.verdict, result.passed, view.headline)]

    root = Element("testsuites", name="omk")
    seconds = f"{result.usage.charged['seconds']:.3f}"
    suite = SubElement(root, "testsuite", name="omk", timestamp=view.created[:19], time=seconds)
    properties = SubElement(suite, "properties")
    facts = {"run_id": view.run_id, "verdict": view.label, "result_digest": result.result_digest}
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=value)
    for name, verdict, passed, meaning in cases:
        case = SubElement(suite, "testcase", classname="omk", name=printable(name))
        if result.passed and not passed:  # another treatment ships, so this must not fail the job
            SubElement(case, "skipped", message=printable(f"{verdict or 'NO VERDICT'}: {meaning}"))
        elif not passed:
            label = verdict or "NO VERDICT"
            tag = "failure" if verdict else "error"
            SubElement(case, tag, type=label, message=printable(f"{label}: {meaning}")).text = report
    SubElement(suite, "system-out").text = report
    for each in root, suite:
        for name, path in ("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error"):
            each.set(name, str(len(suite.findall(path))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    indent(root)
    yield tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
