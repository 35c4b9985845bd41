"""Read Excel workbooks, converting each cell to its displayed text."""

import html
import io
import re
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any

from app.formats.decoding.archives import ZIP_MAGIC, open_zip, read_limited_stream
from app.formats.decoding.unsupported import reject_archive
from app.formats.options import ReadLimits
from app.formats.tables.sheet import Sheet
from models.core.errors import InvalidInputError

_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_BYTES_PER_CELL = 8  # a sheet is stored as a dense grid, so each cell of its extent counts against the limit
_NONEMPTY_CELL = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Za-z]{1,8})([0-9]{1,10})[^<>]*(?<!/)>""")


def is_workbook(content: bytes) -> bool:
    """Return whether `content` is a workbook. It must come from `decompress_upload`, which leaves only office zips."""
    return content.startswith((ZIP_MAGIC, _XLS_MAGIC))


def read_workbook(content: bytes, limits: ReadLimits) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum  # few uploads need it

    parts = _extract_parts(content, limits) if content.startswith(ZIP_MAGIC) else {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [metadata.name for metadata in workbook.sheets_metadata if metadata.typ == SheetTypeEnum.WorkSheet]
        opened = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        grids = [sheet.to_python(skip_empty_area=False) for sheet in opened]
    except BaseException as error:  # a Rust panic in calamine is not an Exception
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InvalidInputError(f"The workbook is truncated, damaged or protected by a password: {error}.") from None
    if not grids:
        raise InvalidInputError("The workbook has no sheets.")
    sheets = [
        Sheet(
            [[cell.replace("\xa0", " ") if type(cell) is str else _format_cell(cell) for cell in row] for row in grid],
            name,
        )
        for name, grid in zip(names, grids, strict=True)
    ]
    _apply_zero_padding(sheets, parts)
    return sheets


def _extract_parts(content: bytes, limits: ReadLimits) -> dict[str, bytes]:
    """Return the parts of the workbook, checking their expanded size before calamine, which has no limits, opens it."""
    parts = {}
    with open_zip(content) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            reject_archive(archive.namelist())
        size = sum(member.file_size for member in archive.infolist())
        limits.check_limit("upload_bytes", size, "The workbook expands to too many bytes")
        for member in archive.infolist():
            with archive.open(member) as stream:  # fails if the member exceeds its declared size
                parts[member.filename] = read_limited_stream(stream, limits)
    size = _BYTES_PER_CELL * sum(map(_count_grid_cells, parts.values()))
    limits.check_limit("upload_bytes", size, "The workbook's cell range is so large that it expands to too many bytes")
    return parts


def _count_grid_cells(sheet: bytes) -> int:
    """Return the number of cells in the range from A1 to the last non-empty row and column."""
    references = _NONEMPTY_CELL.findall(sheet)
    column_count = max(map(_parse_column_letters, {letters for letters, _ in references}), default=0)
    return column_count * max(map(int, {row for _, row in references}), default=0)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(letters.upper()[::-1]))


def _apply_zero_padding(sheets: list[Sheet], parts: dict[str, bytes]) -> None:
    """Apply number formats such as `000` (7 becomes 007), used for ISBNs and postcodes. calamine ignores formats."""
    styles = parts.get("xl/styles.xml", b"")
    formats = {
        attributes.get("numFmtId"): attributes.get("formatCode", "")
        for attributes in _iter_element_attributes(styles, b"numFmt")
    }
    codes = [
        formats.get(attributes.get("numFmtId"), "")
        for attributes in _iter_element_attributes(styles.partition(b"<cellXfs")[2], b"xf")
    ]
    widths = {str(style): len(code) for style, code in enumerate(codes) if set(code) == {"0"}}
    if not widths:
        return
    relationships = _iter_element_attributes(parts.get("xl/_rels/workbook.xml.rels", b""), b"Relationship")
    paths = {
        attributes.get("Id"): "xl/" + attributes.get("Target", "").removeprefix("/xl/") for attributes in relationships
    }
    paths_by_sheet = {
        attributes.get("name"): paths.get(attributes.get("id"), "")
        for attributes in _iter_element_attributes(parts["xl/workbook.xml"], b"sheet")
    }
    for sheet in sheets:
        for cell in _iter_element_attributes(parts.get(paths_by_sheet.get(sheet.name, ""), b""), b"c"):
            reference = re.fullmatch(r"([A-Z]{1,3})([0-9]{1,7})", cell.get("r", ""))
            if reference and cell.get("s") in widths and cell.get("t", "n") == "n":
                column = _parse_column_letters(reference[1].encode()) - 1
                for row in sheet.rows[int(reference[2]) - 1 : int(reference[2])]:
                    if column < len(row) and row[column].isdigit():
                        row[column] = row[column].zfill(min(widths[cell["s"]], 30))


def _iter_element_attributes(part: bytes, tag: bytes) -> Iterator[dict[str, str]]:
    """Yield the attributes of each XML element of `part` that has this `tag`."""
    for attribute_text in re.findall(rb"<" + tag + rb" ([^<>]*)>", part):
        yield {
            key: html.unescape(value)
            for key, value in re.findall(r'(\w+)="([^"]*)"', attribute_text.decode(errors="replace"))
        }


def _format_cell(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e18 else f"{cell:.15g}"
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
