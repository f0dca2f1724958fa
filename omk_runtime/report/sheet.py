"""The sheet that people rate, as CSV or as a workbook. It names no target, sample or judge's score."""

import codecs
import io
import re
import zipfile
from collections.abc import Sequence
from html import escape

from omk_runtime.report.rows import csv_line
from omk_runtime.runs.sheet import Item
from omk_runtime.text import printable

CELL = 16_000  # characters: Excel cuts a cell at 32,767 UTF-16 units
TEXTS = ("task", "rubric", "output")

_NS = "http://schemas.openxmlformats.org"
_MAIN, _KINDS = f'xmlns="{_NS}/spreadsheetml/2006/main"', f"{_NS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-"


def table(items: Sequence[Item], units: int) -> list[list[str]]:
    """A text that is too long for one cell goes on in the next column."""
    columns = [["row", *(f"r{units}-{item.key}" for item in items)], ["score", *[""] * len(items)]]
    for name in TEXTS:
        texts = [printable(getattr(item, name).replace("\r\n", "\n")) for item in items]
        for part, at in enumerate(range(0, max([1, *map(len, texts)]), CELL), 1):
            columns.append([f"{name} {part}" if at else name, *(text[at : at + CELL] for text in texts)])
    return [list(row) for row in zip(*columns, strict=True)]


def as_csv(rows: Sequence[Sequence[str]]) -> bytes:
    return codecs.BOM_UTF8 + b"".join(map(csv_line, rows))


def as_xlsx(rows: Sequence[Sequence[str]]) -> bytes:
    """Each cell is typed as text, so none becomes a formula or a date, whatever the locale."""

    def cell(text: str) -> str:
        text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", escape(text))  # the format's own escapes
        return f'<c s="1" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>' if text else "<c/>"

    def links(**targets: str) -> str:
        each = (
            f'<Relationship Id="{k}" Type="{_KINDS}/{k}" Target="{to}.xml"/>' for k, to in targets.items()
        )
        return f'<Relationships xmlns="{_NS}/package/2006/relationships">{"".join(each)}</Relationships>'

    kinds = {"workbook": "sheet.main", "sheet": "worksheet", "styles": "styles"}
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_NS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>'
        + "".join(
            f'<Override PartName="/xl/{name}.xml" '
            f'ContentType="{_TYPE}officedocument.spreadsheetml.{kind}+xml"/>'
            for name, kind in kinds.items()
        )
        + "</Types>",
        "_rels/.rels": links(officeDocument="xl/workbook"),
        "xl/_rels/workbook.xml.rels": links(worksheet="sheet", styles="styles"),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_KINDS}"><sheets>'
        '<sheet name="ratings" sheetId="1" r:id="worksheet"/></sheets></workbook>',
        "xl/styles.xml": f"<styleSheet {_MAIN}><fonts><font/></fonts>"
        "<fills><fill><patternFill/></fill></fills><borders><border/></borders>"
        '<cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf xfId="0"/><xf xfId="0" applyAlignment="1">'
        '<alignment vertical="top" wrapText="1"/></xf></cellXfs>'
        '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
        "xl/sheet.xml": f'<worksheet {_MAIN}><cols><col min="1" max="1" width="19" customWidth="1"/>'
        f'<col min="3" max="{len(rows[0])}" width="55" customWidth="1"/></cols><sheetData>'
        + "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        + "</sheetData></worksheet>",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return packed.getvalue()
