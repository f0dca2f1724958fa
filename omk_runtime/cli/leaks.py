import re
import sys
from pathlib import Path

import click

from omk_runtime.errors import InputError

_ID = re.compile(r"(?:.*_)?(?:id|uid|uuid|idx)")
_START = 60  # characters of each text


@click.command("leaks")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option("--field", default="input", show_default=True, metavar="NAME", help="The column to compare.")
def command(a: Path, b: Path, field: str) -> None:
    """Find the rows of dataset A that have a copy, or nearly, in dataset B.

    Prints a line for each pair: both ids, the similarity and the start of both texts. Exits 1 if there is
    a pair. Name one file twice to find the copies within it.
    """
    from omk_stats.duplicates import near_duplicates

    ids_a, texts_a = _read(a, field)
    within = b.exists() and a.samefile(b)
    ids_b, texts_b = (ids_a, texts_a) if within else _read(b, field)
    pairs = sorted(near_duplicates(texts_a, None if within else texts_b))
    for i, j, similarity in pairs:
        cells = ids_a[i], ids_b[j], f"{similarity:.2f}", _start(texts_a[i]), _start(texts_b[j])
        sys.stdout.write("\t".join(map(_line, cells)) + "\n")
    sys.stdout.flush()
    found_a, found_b = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    counts = f"{len(found_a | found_b if within else found_a):,} of {len(ids_a):,} rows of {a}"
    counts += "" if within else f" and {len(found_b):,} of {len(ids_b):,} rows of {b}"
    click.echo(_line(f"{len(pairs):,} pair{'s' * (len(pairs) != 1)}: {counts} have a copy."), err=True)
    sys.exit(1 if pairs else 0)


def _read(path: Path, field: str) -> tuple[list[str], list[str]]:
    """Each row's id and text."""
    from omk_runtime.studies.registry.contents import said
    from omk_runtime.suite.readers.rows import read_rows
    from omk_runtime.suite.values import as_text, column_name

    field, texts = column_name(field), list[str]()
    ids: dict[str, dict[int, str]] = {}
    columns: dict[str, None] = {}
    for position, row in enumerate(read_rows(path, ("id", field)), 1):
        columns.update(dict.fromkeys(row.fields))
        texts.append(said(row.fields.get(field)))
        for name, value in row.fields.items():
            if value != "" and _ID.fullmatch(name):
                ids.setdefault(name, {})[position] = as_text(value)
    if not (filled := sum(bool(text.strip()) for text in texts)):
        cause = f"the column `{field}` is empty" if field in columns else f"there is no column `{field}`"
        raise InputError(
            cause, f"name one with --field. The columns are: {', '.join(columns)}", place=str(path)
        )
    if filled < len(texts):
        click.echo(
            _line(f"{path}: no `{field}` to compare in {len(texts) - filled:,} of its rows."), err=True
        )
    # A column such as `category_id` does not tell the rows apart.
    like = (each for each in ids.values() if len({*each.values()}) == len(each))
    named = ids.get("id") or ids.get("sample_id") or next(like, {})
    return [named.get(position, str(position)) for position in range(1, len(texts) + 1)], texts


def _start(text: str) -> str:
    text = text.strip()
    return text[:_START] + "..." if len(text) > _START else text


def _line(text: str) -> str:
    from omk_runtime.text import printable

    if text.isprintable():
        return text
    return re.sub("[\t\n\u2028\u2029]", lambda found: ascii(found[0])[1:-1], printable(text))
