"""A notebook shows an object's own HTML, so this is the summary as plain markup, in the page's theme."""

from collections.abc import Iterator
from html import escape

from omk_runtime.report.terminal import one_line
from omk_runtime.report.view import View


def summary_html(view: View) -> str:
    return f"<div>{''.join(_parts(view))}</div>"


def _parts(view: View) -> Iterator[str]:
    yield from (f"<p><strong>{_text(line)}</strong></p>" for line in view.alerts)
    yield f"<p><strong>{view.label}</strong> {_text(view.headline)}</p>"
    for table in view.tables:
        rows = ["".join(f"<th>{_text(cell)}</th>" for cell in table.header)]
        rows += ["".join(f"<td>{_text(cell)}</td>" for cell in row) for row in table.rows]
        yield f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
        yield f"<p><small>{_text(table.note)}</small></p>"
    yield f"<ul>{''.join(f'<li>{_text(line)}</li>' for line in (*view.remarks, *view.notes))}</ul>"
    if view.next_step:
        yield f"<p><strong>Next:</strong> {_text(view.next_step)}</p>"


def _text(text: str) -> str:
    """Each dollar sign stands alone, or a notebook would set what is between two costs as mathematics."""
    return escape(one_line(text)).replace("$", "<span>$</span>")
