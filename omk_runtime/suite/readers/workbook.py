"""An xlsx workbook may hold several sheets, merged cells and formulas that were never computed.

`xlsx_rows` finds the sheet that holds the table, and gives each cell as text. It refuses a cell with no
saved value, which would otherwise be read as empty.
"""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from omk_runtime.errors import InputError, suggest
from omk_runtime.suite.readers.files import MAX_UNPACKED, unreadable
from omk_runtime.suite.readers.tables import Line, Rows, numbered_rows, table_fit, table_rows

MAX_CELLS = 5_000_000  # rows times columns, empty cells included
# The address of a cell that has content. Formatting alone may reach the last row, and costs nothing.
_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,9})([0-9]{1,12})["'](?![^<>]{0,100}(?:/>|></))""")
# An error such as #N/A, or a formula that no spreadsheet has computed. Either would be read as empty.
_NO_VALUE = re.compile(
    rb'<c r="([A-Z]{1,3})([0-9]{1,7})"(?: s="[0-9]+")?(?: t="e"|><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)'
)


def xlsx_rows(path: Path, known: Collection[str], sheet: str | None, header: bool) -> Rows:
    """Each row and its number: from `sheet`, or else from the one visible sheet that holds the table."""
    try:
        valueless = _cells_without_values(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(f"{path} has no sheet `{sheet}`", suggest(sheet, book.sheet_names))
            visible = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
            grids = {name: _grid(book, name) for name in ([sheet] if sheet else visible)}
    except OSError as error:
        raise unreadable(path, error) from error
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        fix = "save it again as an Excel workbook (.xlsx) with no password, or as CSV"
        raise InputError(f"this is not a readable workbook: {error}", fix, place=str(path)) from error
    fit = {name: table_fit(_lines(grid), known) for name, grid in grids.items()}
    best = [name for name in fit if fit[name] == max(fit.values()) and fit[name][0] >= 0]
    if len(best) > 1:
        raise InputError(
            f"several sheets could be the table: {', '.join(best)}",
            f"name one, as in `dataset: {{path: {path.name}, sheet: {best[0]}}}`",
            place=str(path),
        )
    for grid in (grids[name] for name in best):
        for letters, row in valueless:
            with suppress(IndexError):
                cells, column = grid[int(row) - 1], _column_number(letters)
                if cells[column - 1] == "" and any(cells):
                    cause = (
                        f"cell {(letters + row).decode()} holds an error, or a formula with no saved value"
                    )
                    raise InputError(
                        cause, "correct it in a spreadsheet and save", place=f"{path}:{int(row)}"
                    )
        yield from (
            table_rows(_lines(grid), str(path), known) if header else numbered_rows(_lines(grid), str(path))
        )


def _cells_without_values(path: Path) -> list[tuple[bytes, bytes]]:
    """The cells with no value. Refuses a workbook that is small on disk and huge in memory."""
    fix = "delete what lies outside the table, or save the table as CSV"
    cells, valueless = 0, list[tuple[bytes, bytes]]()
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"unpacked, this is over the limit of {MAX_UNPACKED:,} bytes", fix, place=str(path)
            )
        for part in archive.infolist():
            rows, columns, tail = 0, 0, b""
            with archive.open(part) as file:  # read to its end, which fails if its size was understated
                while chunk := file.read(1 << 20):
                    if found := _CELL.findall(tail + chunk):
                        rows = max(rows, *(int(row) for _, row in found))
                        columns = max(columns, *map(_column_number, {letters for letters, _ in found}))
                        valueless += _NO_VALUE.findall(tail + chunk)[:100]
                    if cells + rows * columns > MAX_CELLS:  # each sheet becomes a full grid
                        raise InputError(
                            f"its sheets span over the limit of {MAX_CELLS:,} cells", fix, place=str(path)
                        )
                    tail = chunk[-200:]
            cells += rows * columns
    return valueless


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _grid(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        with suppress(IndexError):
            for row in grid[top + 1 : bottom + 1]:  # a cell merged down a column belongs to each row
                row[left] = grid[top][left]
    return grid


def _lines(grid: list[list[Any]]) -> Iterator[Line]:
    return ((number, [_cell_text(cell) for cell in row]) for number, row in enumerate(grid, 1))


def _cell_text(cell: Any) -> str:
    """A cell as a spreadsheet shows it by default, but with dates in ISO order."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{Decimal(f'{cell:.15g}' if cell % 1 else repr(cell).removesuffix('.0')):f}"
    if isinstance(cell, time) and not cell.second:
        return cell.isoformat("minutes")
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
