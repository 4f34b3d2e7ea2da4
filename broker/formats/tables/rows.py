"""Text as rows of cells."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats.tables.dates import TIME
from broker.formats.tables.numbers import NUMBER, matching
from broker.model.errors import FormatError

MAX_BYTES = 500 << 20
MAX_COLUMNS = 5000
_SEPARATORS = ("\t", ";", "|", ",", " ")
_PLAIN_CELL = re.compile(f"{TIME}|{NUMBER}")
_SWALLOWED_ROW = re.compile(r"\n.{0,80}\d[-/.]\d\d?[-/.]\d\d.*[\t;|,]")


@dataclass(frozen=True)
class Rows:
    """Cells are trimmed, and no row is blank. Rows may differ in length."""

    cells: pa.StringArray
    starts: NDArray[Any]  # of each row, among the cells
    widths: NDArray[Any]
    lines: NDArray[Any]  # as an editor numbers them
    separator: str = ""  # none in a workbook
    sheet: str = ""

    @classmethod
    def of(cls, lists: pa.ListArray, lines: NDArray[Any], separator: str = "", sheet: str = "") -> Self:
        cells, offsets = pc.utf8_trim_whitespace(lists.values), lists.offsets.to_numpy()
        rows = cls(cells, offsets[:-1], np.diff(offsets), lines, separator, sheet)
        if rows.width > MAX_COLUMNS:
            raise FormatError(f"a table has at most {MAX_COLUMNS:,} columns")
        return rows.take(_filled(cells, offsets))

    @classmethod
    def gathered(cls, numbered: Iterable[tuple[int, list[str]]], separator: str = "", sheet: str = "") -> Self:
        rest, kind = iter(numbered), pa.list_(pa.string())
        lines: list[int] = []
        batches = [pa.array([], kind)]
        while batch := list(islice(rest, 500)):  # few lists at a time spare the garbage collector
            lines += [line for line, _ in batch]
            batches.append(pa.array([cells for _, cells in batch], kind))
        return cls.of(pa.concat_arrays(batches), np.array(lines, np.int64), separator, sheet)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def width(self) -> int:
        return int(self.widths.max(initial=0))

    def take(self, which: slice | NDArray[Any]) -> Self:
        return replace(self, starts=self.starts[which], widths=self.widths[which], lines=self.lines[which])

    def column(self, index: int) -> pa.StringArray:
        """Blank where a row is too short."""
        short = self.widths <= index
        if not short.any():
            return self.cells.take(self.starts + index)
        return self.cells.take(pa.array(self.starts + index, mask=short)).fill_null("")

    def texts(self) -> list[list[str]]:
        ends = np.cumsum(self.widths)
        places = np.repeat(self.starts - ends + self.widths, self.widths) + np.arange(self.widths.sum())
        cells = self.cells.take(places).to_pylist()
        return [cells[start:end] for start, end in pairwise([0, *ends.tolist()])]


def _filled(cells: pa.Array, offsets: NDArray[Any]) -> NDArray[np.bool_]:
    characters = np.concatenate([[0], np.cumsum(pc.binary_length(cells).to_numpy())])
    return np.diff(characters[offsets]) > 0


def decoded(path: Path, encoding: str) -> str:
    """With one kind of line end, and one spelling of each accent."""
    from bs4.dammit import UnicodeDammit

    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"a table is at most {MAX_BYTES >> 20} MB; split it into several files")
    text = UnicodeDammit(path.read_bytes(), [encoding] if encoding else [], user_encodings=["utf-8"]).unicode_markup
    text = (text or "").replace("\0", "").rstrip("\x1a").replace("\ufeff", "")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def split(text: str, separator: str = "") -> Rows:
    separator = separator or _separator(text)
    lines = pc.split_pattern(pa.array([text]), "\n").values
    if '"' in text and not _simply_quoted(pa.array(text[:20_000].replace("\n", separator).split(separator)[:-1])):
        return Rows.gathered(_quoted(text, separator), separator)
    if separator == " ":
        lists = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
    else:
        lists = pc.split_pattern(lines, separator)
    rows = Rows.of(lists, numbers := np.arange(1, len(lines) + 1), separator)
    if '"' not in text:
        return rows
    if _simply_quoted(rows.cells):  # far quicker than the csv module
        return Rows.of(pa.ListArray.from_arrays(lists.offsets, pc.utf8_trim(rows.cells, '"')), numbers, separator)
    return Rows.gathered(_quoted(text, separator), separator)


def _simply_quoted(cells: pa.Array) -> bool:
    return bool(matching(cells.cast(pa.string()), '^("[^"]*"|[^"]*)$').all())


def _quoted(text: str, separator: str) -> Iterable[tuple[int, list[str]]]:
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > line and any(map(_SWALLOWED_ROW.search, cells)):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise FormatError(f"line {line}: a quotation mark is not closed; close it or take it away") from None


def _separator(text: str) -> str:
    """The one that leaves the most text as whole numbers and times."""
    if declared := re.match(r'"?sep=(.)"?\n', text):
        return declared[1]
    sample = [line[:2000] for line in text[: 1 << 18].split("\n", 300)[:300] if not line.startswith("#")]

    def merit(separator: str) -> tuple[int, int]:
        rows = [row for line in sample for row in csv.reader([line], delimiter=separator, skipinitialspace=True)]
        plain = [cell for row in rows if len(row) > 1 for cell in map(str.strip, row) if _PLAIN_CELL.fullmatch(cell)]
        if separator == " ":  # "01:00:00,3" is a time and a value far more often than a fraction of a second
            plain = [cell for cell in plain if not (":" in cell and "," in cell)]
        return sum(map(len, plain)), sum(len(row) > 1 for row in rows)

    present = [each for each in _SEPARATORS if any(each in line for line in sample)] or _SEPARATORS[:1]
    return max(present, key=merit) if present[1:] else present[0]
