"""Converts each sheet of a workbook to CSV, with its hidden rows and columns."""

import csv
import re
from datetime import timedelta
from io import BytesIO, StringIO
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from . import PASSWORD_ERROR, ParseResult

_NOTE = (
    "Each sheet is given as CSV, with any hidden or filtered rows and columns. "
    "Formulas show their saved value, if any, and merged cells have theirs at the top left. "
    "Formats, links, comments, text boxes, charts and pictures are left out."
)
_BLANK_ERRORS_NOTE = " Errors such as #N/A show as empty cells."
_ERROR_CELL, _TEXT_CELL = b' t="e"', b' t="str"'
_OTHER_FORMATS = {"xl/workbook.bin", "content.xml"}  # the main parts of XLSB and ODS
_LINE_BREAK = re.compile(r"\r\n?|\n")


def parse(data: bytes) -> ParseResult:
    try:
        is_xlsx = is_zipfile(BytesIO(data)) and _OTHER_FORMATS.isdisjoint(ZipFile(BytesIO(data)).namelist())
        book = CalamineWorkbook.from_filelike(BytesIO(_retype_errors(data) if is_xlsx else data))
        parts = []
        for index, about in enumerate(book.sheets_metadata):
            text = _format_sheet(book.get_sheet_by_index(index), hidden=about.visible != SheetVisibleEnum.Visible)
            parts.append((f"Sheet {about.name}", text, False))
    except PasswordError:
        return {"error": PASSWORD_ERROR}
    except CalamineError as error:
        if "limit exceeded" in str(error):
            return {"error": "A sheet spans too many cells to read, as when one lies far from the rest."}
        return {"error": f"The workbook is damaged or incomplete: {error!s:.200}"}
    return {"kind": "workbook", "parts": parts, "note": _NOTE + _BLANK_ERRORS_NOTE * (not is_xlsx)}


def _retype_errors(data: bytes) -> bytes:
    """Mark cells that hold an error such as #N/A as text, since the library gives errors as empty cells."""
    with ZipFile(BytesIO(data)) as source:
        failing = {name for name in source.namelist() if "/worksheets/" in name and _ERROR_CELL in source.read(name)}
        if not failing:
            return data
        with ZipFile(output := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as copy:
            for name in source.namelist():
                content = source.read(name)
                copy.writestr(name, content.replace(_ERROR_CELL, _TEXT_CELL) if name in failing else content)
    return output.getvalue()


def _format_sheet(sheet: CalamineSheet, *, hidden: bool) -> str:
    """Return a line with the sheet's size, then one line for each row."""
    if sheet.start is None:
        return "(No cells)"
    top, left = sheet.start
    output = StringIO()
    size = f"{sheet.height:,} rows × {sheet.width:,} columns"
    origin = f", from row {top + 1} and column {left + 1}" if top or left else ""
    output.write(f"({'Hidden sheet, ' * hidden}{size}{origin})\n")
    rows = (row for number, row in enumerate(sheet.iter_rows()) if number >= top)
    csv.writer(output, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def _format_cell(value: object) -> str:
    match value:
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))  # an exported order number can have 16 digits
        case float():
            return f"{value:.15g}"  # a spreadsheet's own precision, which hides the noise of binary fractions
        case str():
            return _LINE_BREAK.sub("<br>", value)
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)
