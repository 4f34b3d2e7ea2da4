"""Long CSV, one row for each point."""

import codecs
import re
from collections.abc import Iterable, Iterator

from broker.formats import render
from broker.formats.base import Format
from broker.formats.table import DESCRIPTION, PROVENANCE, description
from broker.model.series import Bundle

_POINT = ("series", "station", "variable", "time", "value", "unit", "quality", "flags", "censored", "start", "end")
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$)")


def cell(text: str) -> str:
    """Quoted where CSV needs it, and never a formula in a spreadsheet."""
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search('[",\r\n]', text) else text


def row(texts: Iterable[str]) -> str:
    return ",".join(map(cell, texts))


def write(bundle: Bundle) -> Iterator[bytes]:
    yield f"{row([*_POINT, *DESCRIPTION, *PROVENANCE, 'partial'])}\n".encode()
    partial = bundle.partial_note
    blank = "," * (len(PROVENANCE) + 1) + "\n"
    for series in bundle.series:
        about, provenance = description(series), series.provenance()
        for index, part in enumerate(render.batches(series)):
            bounds = (
                [","]
                if part.bounds is None
                else [render.instants(part, part.bounds[:, 0]), ",", render.instants(part, part.bounds[:, 1])]
            )
            tail = row(about[name] for name in DESCRIPTION)
            columns = (
                row([about["series"], about["station"], about["variable"], ""]),
                render.dates(part.time) if part.dated else render.instants(part, part.time),
                ",",
                render.numbers(part.value),
                render.by_status(
                    part,
                    lambda quality, censored, flags, unit=about["unit"]: row(  # type: ignore[misc]
                        ["", unit, quality.label, " ".join(flags), censored.label, ""]
                    ),
                ),
                *bounds,
            )
            if index == 0:
                # Long texts stand once, on the series' first row.
                once = row([*(provenance.get(name, "") for name in PROVENANCE), partial])
                yield render.lines(*(c if isinstance(c, str) else c[:1] for c in columns), f",{tail},{once}\n")
                columns, partial = tuple(c if isinstance(c, str) else c[1:] for c in columns), ""
            yield render.lines(*columns, f",{tail}{blank}")
    if partial:
        yield ("," * (len(_POINT) + len(DESCRIPTION) + len(PROVENANCE)) + cell(partial) + "\n").encode()


def write_for_excel(bundle: Bundle) -> Iterator[bytes]:
    yield codecs.BOM_UTF8
    yield from write(bundle)


CSV = Format("CSV", "text/csv; charset=utf-8", (".csv",), write)
CSV_EXCEL = Format("CSV for Excel", "text/csv; charset=utf-8", (), write_for_excel, extension=".csv")
