"""Long CSV, one row for each point."""

import codecs
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa

from broker.formats import render
from broker.formats.base import Format
from broker.formats.table import DESCRIPTION, PROVENANCE, description
from broker.model.series import Bundle, Censored, Quality, TimeSeries

_POINT = ("series", "station", "variable", "time", "value", "unit", "quality", "flags", "censored", "start", "end")
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$)")


def inert(text: str) -> str:
    """Never a formula in a spreadsheet."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell(text: str) -> str:
    """Quoted where CSV needs it."""
    text = inert(text)
    return '"' + text.replace('"', '""') + '"' if re.search('[",\r\n]', text) else text


def row(texts: Iterable[str]) -> str:
    return ",".join(map(cell, texts))


def write(bundle: Bundle) -> Iterator[bytes]:
    yield f"{row([*_POINT, *DESCRIPTION, *PROVENANCE, 'partial'])}\n".encode()
    partial, blank = bundle.partial_note, "," * len(PROVENANCE)
    for series in filter(len, bundle.series):
        # Long texts stand once, on the series' first row.
        provenance = series.provenance()
        once, partial = row([*(provenance.get(name, "") for name in PROVENANCE), partial]), ""
        for part in render.batches(series):
            starts = _rows(part)
            yield f"{starts[0].as_py()}{once}\n".encode() + render.lines(starts[1:], f"{blank}\n")
            once = blank
    if partial:
        yield f"{',' * (len(_POINT) + len(DESCRIPTION))}{blank}{cell(partial)}\n".encode()


def _rows(series: TimeSeries) -> pa.Array:
    """Each point's row, up to its provenance."""
    about = description(series)

    def status(quality: Quality, censored: Censored, flags: list[str]) -> str:
        return row(["", about["unit"], quality.label, " ".join(flags), censored.label, ""])

    start, end = ("", "") if series.bounds is None else (render.instants(series, edge) for edge in series.bounds.T)
    return render.concat(
        row([about["series"], about["station"], about["variable"], ""]),
        render.dates(series.time) if series.dated else render.instants(series, series.time),
        *(",", render.numbers(series.value), render.by_status(series, status), start, ",", end),
        row(["", *(about[name] for name in DESCRIPTION), ""]),
    )


def write_for_excel(bundle: Bundle) -> Iterator[bytes]:
    yield codecs.BOM_UTF8
    yield from write(bundle)


CSV = Format("CSV", "text/csv; charset=utf-8", (".csv",), write)
CSV_EXCEL = Format("CSV for Excel", "text/csv; charset=utf-8", (), write_for_excel, extension=".csv")
