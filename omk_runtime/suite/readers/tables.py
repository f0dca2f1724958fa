"""What a spreadsheet saves may have a title above its header, and any of several separators.

These functions read CSV and TSV. They find the separator and the header by looking for the columns that
the suite expects.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_low
from typing import TextIO

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import MAX_ROW, too_large
from omk_runtime.suite.values import column_name

_TOP = 30  # the header is among this many rows, empty ones apart

Line = tuple[int, list[str]]
Rows = Iterator[tuple[int, dict[str, str]]]


def csv_rows(file: TextIO, name: str, known: Collection[str], usual: str, has_header: bool) -> Rows:
    """Each row and the line on which it starts. Among separators that fit equally well, `usual` wins."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    lines = _lines(file, name)
    head, size = [], 0
    for line in lines:
        head.append(line)
        if (size := size + len(line)) > 100_000 and (len(head) > _TOP or size > MAX_ROW):
            break
    separators = dict.fromkeys(usual + ",;\t|")
    if head and (stated := re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\n', head[0], re.IGNORECASE)):
        separators, head[0] = {stated[1]: None}, "\n"

    def top(separator: str) -> list[Line]:
        return list(islice(_non_empty(enumerate(csv.reader(head, delimiter=separator))), _TOP))

    if not has_header:
        separator = _even_separator({one: top(one) for one in separators}, name)
        spaced = all(cell.startswith(" ") for _, cells in top(separator) for cell in cells[1:])
        yield from numbered_rows(_split(chain(head, lines), name, separator, spaced), name)
        return
    separator = max(separators, key=lambda one: _find_header(top(one), known)[0])
    if not (rows := top(separator)):
        return
    header = rows[_find_header(rows, known)[1]][1]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])  # typed as `id, input`
    yield from table_rows(_split(chain(head, lines), name, separator, spaced), name, known)


def _even_separator(tops: dict[str, list[Line]], name: str) -> str:
    """With no header to go by, the separator is the one that gives each row the same number of cells."""
    widths = {one: {len(cells) for _, cells in top} for one, top in tops.items()}
    even = [one for one, found in widths.items() if len(found) == 1 and found != {1}]
    if "\t" in even:  # which, unlike the others, is no part of ordinary text
        return "\t"
    if len(even) > 1:
        cause = f"the cells could be separated by `{even[0]}` or by `{even[1]}`"
        raise InputError(cause, f"add a first line that says which, as in `sep={even[0]}`", place=f"{name}:1")
    return next(iter(even or tops))


def _lines(file: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), 1):
        if len(line) > MAX_ROW:
            raise too_large(f"{name}:{number}")
        if line != "\x1a":  # the end of a file, under DOS
            yield line


def _split(lines: Iterable[str], name: str, separator: str, spaced: bool) -> Iterator[Line]:
    start, size = 1, 0

    def counted() -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line)) > MAX_ROW:
                raise too_large(f"{name}:{start}")
            yield line

    reader = csv.reader(counted(), delimiter=separator, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            yield start, cells
            start, size = reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(
            f"a quoted cell in this row does not end where it should ({error})",
            'put the whole cell in quotes and double each quote inside it, as in "say ""hi"""',
            place=f"{name}:{start}",
        ) from error


def _non_empty(rows: Iterable[Line]) -> Iterator[Line]:
    return (row for row in rows if any(cell and not cell.isspace() for cell in row[1]))


def _width(cells: Sequence[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _find_header(top: Sequence[Line], known: Collection[str]) -> tuple[tuple[int, bool, int, int], int]:
    """How well the rows read as a table, and which is the header.

    That is the first with the most known names or, if none has any, the first that is as wide as most.
    """
    if not top:
        return (-1, False, 0, 0), 0
    hits = [len({column_name(cell) for cell in cells if len(cell) < 200} & {*known}) for _, cells in top]
    widths = [_width(cells) for _, cells in top]
    usual = median_low(widths[len(widths) // 2 :])
    at = hits.index(max(hits)) if any(hits) else next(i for i, width in enumerate(widths) if width >= usual)
    regular = sum(len(cells) == len(top[at][1]) for _, cells in top[at:])
    return (hits[at], widths[at] > 1, regular, widths[at]), at


def table_rows(rows: Iterable[Line], name: str, known: Collection[str]) -> Rows:
    rows = _non_empty(rows)
    if not (top := list(islice(rows, _TOP))):
        return
    at = _find_header(top, known)[1]
    line, header = top[at]
    names: dict[str, int] = {}
    for index, column in enumerate(map(column_name, header)):
        if column and names.setdefault(column, index) != index:
            cause = f"columns {names[column] + 1} and {index + 1} are both named `{column}`"
            fix = "rename or remove one; if the file has no header, give `dataset` the key `header: false`"
            raise InputError(cause, fix, place=f"{name}:{line}")
    for line, cells in chain(top[at + 1 :], rows):
        if len(cells) > len(header) and _width(cells) > len(header):
            raise InputError(
                f"this row has {_width(cells)} cells, and the header on line {top[at][0]} has {len(header)}",
                "put a cell that holds the separator in double quotes, or name the extra column",
                place=f"{name}:{line}",
            )
        if cells != header and cells != ["```"]:  # left by joining two exports, or by copying from Markdown
            yield line, {column: cells[index] for column, index in names.items() if index < len(cells)}


def numbered_rows(rows: Iterable[Line], name: str) -> Rows:
    """The rows of a table with no header. Only their even width shows that they were split rightly."""
    rows = _non_empty(rows)
    if not (top := list(islice(rows, _TOP))):
        return
    first, width = top[0][0], len(top[0][1])
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    if filled[0] == 1 and min(filled[len(filled) // 2 :]) > 1:
        cause = "this row has one cell filled where later rows have several, so it may be a title"
        raise InputError(cause, "remove it or, if it is a sample, move it down", place=f"{name}:{first}")
    for line, cells in chain(top, rows):
        if len(cells) != width:
            raise InputError(
                f"this row has {len(cells)} cells, and the row on line {first} has {width}",
                "put a cell that holds the separator in double quotes, and remove any title",
                place=f"{name}:{line}",
            )
        yield line, {f"column_{number}": cell for number, cell in enumerate(cells, 1)}


def table_fit(rows: Iterable[Line], known: Collection[str]) -> tuple[int, bool]:
    """How much the rows look like the wanted table. Below (0, False) they are empty."""
    return _find_header(list(islice(_non_empty(rows), _TOP)), known)[0][:2]
