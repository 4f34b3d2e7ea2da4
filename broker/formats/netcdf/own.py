"""What our files hold beyond CF, so that they read back to the same series."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from netCDF4 import Dataset
from netCDF4 import Variable as Array

from broker.formats.netcdf import library
from broker.formats.packed import About
from broker.model.errors import FormatError
from broker.model.series import Censored, Quality, Times, TimeSeries

ABSENT = 0  # in place of a quality, where a series has no point


def about(series: TimeSeries) -> str:
    return msgspec.json.encode(About.of(series.with_record(inputs=(), access={}, changed=None))).decode()


def restore(dataset: Dataset, variable: Array, cut: Any, time: Times, bounds: Times | None) -> Iterator[TimeSeries]:
    """The series in one station's part of a variable, if it has one."""

    def column(name: str, decode: Callable[[Array], Any]) -> Any:
        array = dataset.variables.get(f"{variable.name}_{name}")
        return np.zeros(len(time)) if array is None else cut(array, decode)

    if not (written := str(column("record", library.texts))):
        return
    quality = column("quality", library.numbers)
    present = quality != ABSENT if f"{variable.name}_quality" in dataset.variables else np.ones(len(time), bool)
    flags = dataset.variables.get(f"{variable.name}_flags")
    try:
        facts = msgspec.json.decode(written, type=About)
        names = [""] if flags is None else msgspec.json.decode(flags.provider_flags, type=list[str])
        flag_texts = pa.array(names, pa.string()).take(column("flags", library.numbers)[present].astype(np.int32))
    except (msgspec.DecodeError, AttributeError, IndexError) as error:
        raise FormatError(f"the description of {variable.name} is damaged: {error}") from error
    if f"{variable.name}_start" in dataset.variables:
        microseconds = 1e6 * np.column_stack([column(edge, library.numbers) for edge in ("start", "end")])
        bounds = time[:, None] + microseconds.round().astype("m8[us]")
    record, unit = facts.record, library.attribute(variable, "units", "original_units")
    if unit != record.variable.shown_unit:  # someone converted the values after we wrote them
        record = replace(record, variable=replace(record.variable, written_unit=unit, unit="", unit_mentions=()))
    censored = column("censored", library.numbers)[present]
    yield TimeSeries.of(
        record,
        time[present],
        cut(variable, library.numbers)[present],
        quality=np.where(np.isin(quality, list(Quality)), quality, Quality.UNKNOWN)[present],
        censored=np.where(np.isin(censored, list(Censored)), censored, 0).astype(np.int8),
        flags=flag_texts,
        bounds=bounds[present] if facts.bounded and bounds is not None else None,
        zoned=facts.zoned,
        dated=facts.dated,
        retrieved=facts.retrieved,
        history=facts.history,
    ).spanned()
