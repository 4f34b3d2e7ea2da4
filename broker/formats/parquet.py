"""The long table as Parquet."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from broker.files import through_file
from broker.formats.base import Format
from broker.formats.table import description
from broker.model.record import Record
from broker.model.series import Bundle, Censored, Quality, TimeSeries, check_joinable

_ROW_GROUP = 1 << 20
_QUALITY = ["", *(quality.label for quality in Quality)]
_CENSORED = [censored.label for censored in Censored]


def write(bundle: Bundle) -> Iterator[bytes]:
    check_joinable(bundle.series)
    return through_file(lambda path: _write(bundle, path))


def _write(bundle: Bundle, path: Path) -> None:
    import pyarrow.parquet as pq

    utc = zoned = False
    described = {}
    for series in bundle.series:
        described[series.record.id] = description(series) | series.provenance()
        utc |= bool(len(series)) and series.zoned and not series.dated
        zoned |= bool(len(series)) and series.zoned and series.bounds is not None
    time = pa.timestamp("us", "UTC" if utc else None)
    about = {"hydrobroker": msgspec.json.encode({"series": described, "partial": bundle.partial_note})}
    schema = _table(TimeSeries.of(Record()), time, zoned).schema.with_metadata(about)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        tables, rows = [schema.empty_table()], 0
        for series in filter(len, bundle.series):
            tables.append(_table(series, time, zoned))
            if (rows := rows + len(series)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(tables))
                tables, rows = tables[:1], 0
        writer.write_table(pa.concat_tables(tables))


def _table(series: TimeSeries, time: pa.DataType, zoned: bool) -> pa.Table:
    size = len(series)
    bounds = series.bounds
    if bounds is None or series.zoned != zoned:  # one column cannot hold both UTC and local times
        bounds = np.full((size, 2), np.datetime64("NaT", "us"))
    instant = pa.timestamp("us", "UTC" if zoned else None)
    zeros = pa.array(np.zeros(size, np.int32))
    about = {name: pa.DictionaryArray.from_arrays(zeros, [text]) for name, text in description(series).items()}
    return pa.table(
        {name: about.pop(name) for name in ("series", "station", "variable")}
        | {
            "time": pa.array(series.time).cast(time),
            "value": pa.array(series.value, from_pandas=True),
            "unit": about.pop("unit"),
            "quality": pa.DictionaryArray.from_arrays(series.quality, _QUALITY),
            "flags": series.flags,
            "censored": pa.DictionaryArray.from_arrays(series.censored, _CENSORED),
            "dated": pa.repeat(series.dated, size),
            "start": pa.array(bounds[:, 0], from_pandas=True).cast(instant),
            "end": pa.array(bounds[:, 1], from_pandas=True).cast(instant),
        }
        | about
    )


PARQUET = Format("Parquet", "application/vnd.apache.parquet", (".parquet",), write)
