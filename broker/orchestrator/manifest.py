"""What became of each series of a download, in a file beside it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from broker.files import save
from broker.model.errors import Problem
from broker.model.record import Record
from broker.model.series import TimeSeries
from broker.model.spans import micros
from broker.model.time import iso

Result = Literal["delivered", "empty", "stale", "partial", "failed", "passed over"]


class Line(msgspec.Struct):
    id: str
    title: str
    source: str
    station: str
    outcome: Result
    reason: str | None
    licence: str | None
    credit: str | None = None
    citation: str | None = None
    unit: str | None = None
    values: int = 0
    missing: int = 0
    first: str | None = None
    last: str | None = None
    retrieved: datetime | None = None
    checksum: str | None = None
    history: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def undelivered(record: Record, outcome: Result, reason: str) -> Line:
    return Line(
        record.id, record.title, record.source, record.station.code, outcome, reason or None, record.licence or None
    )


def delivered(series: TimeSeries, lacking: str = "") -> Line:
    record, missing = series.record, np.isnan(series.value)
    outcome: Result = "partial" if lacking else "stale" if series.stale else "delivered" if len(series) else "empty"
    digest = hashlib.sha256(micros(series.time).astype("<i8").tobytes())
    digest.update(np.where(missing, np.nan, series.value).astype("<f8").tobytes())
    first, last = (None, None) if missing.all() else map(series.written, np.flatnonzero(~missing)[[0, -1]])
    return msgspec.structs.replace(
        undelivered(record, outcome, lacking),
        credit=(credit := _credit(record)),
        citation=_citation(
            credit, record.title + f" (station {record.station.code})" * bool(record.station.code), series.retrieved
        ),
        unit=record.variable.shown_unit or None,
        values=len(series),
        missing=int(missing.sum()),
        first=first,
        last=last,
        retrieved=series.retrieved,
        checksum=f"sha256:{digest.hexdigest()}",
        history=series.history,
        warnings=record.warnings,
    )


def _credit(record: Record) -> str:
    return record.attribution or next(
        (each.organisation for each in record.parties if each.organisation), record.source
    )


def _citation(credit: str, what: str, retrieved: datetime | None) -> str:
    sentences = (credit, what, f"Retrieved on {retrieved:%Y-%m-%d} through hydrobroker" if retrieved else "")
    return " ".join(f"{each.rstrip('.')}." for each in sentences if each)


def _citations(lines: Sequence[Line]) -> Iterator[str]:
    """One for each provider and licence, as a list of references wants them."""
    groups = defaultdict[tuple[str, str], list[Line]](list)
    for line in (each for each in lines if each.first):
        groups[line.credit or "", line.licence or "not stated"].append(line)
    for (credit, licence), own in groups.items():
        first, last = min(each.first or "" for each in own), max(each.last or "" for each in own)
        what = f"{len(own):,} series, {first[:10]} to {last[:10]}. Licence: {licence}"
        yield _citation(credit, what, min(filter(None, (each.retrieved for each in own)), default=None))


def write_manifest(output: Path, started: datetime, lines: Sequence[Line], problems: Sequence[Problem]) -> Path:
    with output.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    manifest = {
        "file": output.name,
        "checksum": f"sha256:{digest}",
        "started": iso(started),
        "partial": bool(problems),
        "problems": list(map(str, problems)),
        "outcomes": dict(Counter(line.outcome for line in lines)),
        "citations": list(_citations(lines)),
        "series": lines,
    }
    save([msgspec.json.format(msgspec.json.encode(manifest)), b"\n"], path := Path(f"{output}.manifest.json"))
    return path
