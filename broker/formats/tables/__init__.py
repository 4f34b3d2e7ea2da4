"""Tables as people and agencies save them: delimited text and Excel workbooks, long or wide."""

import re
from pathlib import Path

from broker.formats.base import Reader
from broker.formats.tables.read import read_sheets
from broker.formats.tables.rows import decoded, split
from broker.formats.tables.workbook import OLD, sheets
from broker.model.options import ReadOptions
from broker.model.series import Bundle

_DATED_LINE = re.compile(rb"(?m)^[^\n]{0,80}?\d[-/.]\d\d?[-/.]\d\d[^\n]{0,30}?[\s,;|]\"?-?\d")


def _is_text(head: bytes) -> bool:
    """And neither markup nor JSON."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        head = head[2:].replace(b"\0", b"")
    opening = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    return not opening.startswith((b"<", b"{", b"[{", b"[[")) and not re.search(
        rb'[\x01-\x08]|(^|\n)\{\s*"', head[:2000]
    )


def _is_mostly_dated(head: bytes) -> bool:
    return _is_text(head) and 2 * len(_DATED_LINE.findall(head)) > head.count(b"\n") > 1


def _read_text(path: Path, options: ReadOptions) -> Bundle:
    return read_sheets([split(decoded(path, options.encoding))], options)


def _read_workbook(path: Path, options: ReadOptions) -> Bundle:
    return read_sheets(sheets(path), options)


def _is_workbook(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") and b"xl/" in head


TABLE = Reader("CSV and other delimited text", (".csv", ".tsv"), _read_text, _is_mostly_dated, _is_text, by_line=True)
WORKBOOK = Reader(
    "Excel",
    (".xlsx", ".xlsm", ".xls"),
    _read_workbook,
    _is_workbook,
    lambda head: head.startswith((b"PK\x03\x04", OLD)),
)
