"""An Excel workbook's sheets as rows of text."""

import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from broker.formats.tables.rows import MAX_BYTES, Rows
from broker.model.errors import BrokerError, FormatError

_DAY_ZERO = datetime(1899, 12, 31)


def sheets(path: Path) -> list[Rows]:
    """Hidden ones are left out."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise FormatError(f"a workbook unpacks to at most {MAX_BYTES >> 20} MB")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            return [Rows.gathered(_rows(sheet), sheet=sheet.title) for sheet in shown]
    except BrokerError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged file causes
        raise FormatError(f"it is cut short, protected or not an .xlsx workbook ({error}); save it as one") from error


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
