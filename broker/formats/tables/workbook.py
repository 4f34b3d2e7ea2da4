"""An Excel workbook's sheets as rows of text."""

import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, BinaryIO

from broker.formats.tables.rows import MAX_BYTES, Rows
from broker.model.errors import BrokerError, FormatError

OLD = b"\xd0\xcf\x11\xe0"  # how an .xls file starts
_DAY_ZERO = datetime(1899, 12, 31)


def sheets(path: Path) -> list[Rows]:
    """Hidden ones are left out."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return (_old_sheets if file.peek(len(OLD)).startswith(OLD) else _new_sheets)(file)
    except BrokerError:
        raise
    except Exception as error:  # the libraries let through whatever a damaged file causes
        raise FormatError(f"it is cut short, protected or not an Excel workbook ({error}); save it as .xlsx") from error


def _new_sheets(file: BinaryIO) -> list[Rows]:
    import openpyxl

    if sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
        raise FormatError(f"a workbook unpacks to at most {MAX_BYTES >> 20} MB")
    book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    return [Rows.gathered(_rows(each), sheet=each.title) for each in book.worksheets if each.sheet_state == "visible"]


def _old_sheets(file: BinaryIO) -> list[Rows]:
    import xlrd
    from openpyxl.styles.numbers import is_timedelta_format
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise FormatError(f"a workbook has at most {MAX_BYTES >> 20} MB")
    book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())

    def text(cell: Any) -> str:
        value, shown_as = cell.value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
        if cell.ctype == xlrd.XL_CELL_DATE:
            value = from_excel(value, MAC_EPOCH if book.datemode else WINDOWS_EPOCH, is_timedelta_format(shown_as))
        elif cell.ctype in (xlrd.XL_CELL_ERROR, xlrd.XL_CELL_BOOLEAN):  # it holds them as numbers
            value = xlrd.error_text_from_code[value] if cell.ctype == xlrd.XL_CELL_ERROR else bool(value)
        return _text(value, shown_as)

    shown = (each for each in book.sheets() if not each.visibility)
    return [
        Rows.gathered(enumerate(([*map(text, row)] for row in each.get_rows()), 1), sheet=each.name) for each in shown
    ]


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some writers state too small a range
    for line, cells in enumerate(sheet.iter_rows(), 1):
        yield line, [_text(cell.value, cell.number_format or "") for cell in cells]


def _text(value: object, shown_as: str) -> str:
    if isinstance(value, datetime) and value < _DAY_ZERO + timedelta(2) and not re.search("(?i)[dy]", shown_as):
        value = value - _DAY_ZERO
    if isinstance(value, datetime):
        value = (value + timedelta(seconds=0.5)).replace(microsecond=0)
        return str(value.date() if value.time() == time() and "h" not in shown_as.lower() else value)
    if isinstance(value, timedelta):  # such as 24:00
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, bool | str | date | time) or value is None:
        return "" if value is None else unicodedata.normalize("NFC", str(value))
    assert isinstance(value, int | float)
    if shown_as.endswith("0%"):
        return f"{value * 100:.15g}%"
    # A code such as 00417 is a number whose zeros are only shown.
    return f"{value:.15g}".zfill(len(shown_as) if re.fullmatch("0+", shown_as) else 0)
