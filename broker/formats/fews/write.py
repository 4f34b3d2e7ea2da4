"""PI-XML 1.23. The series are gone through twice, one at a time: first for what the whole document depends on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker.formats import render
from broker.formats.clock import MINUTE, offset_minutes, parse_stamps
from broker.formats.fews import flags, header
from broker.formats.fews.stamps import Stamped, at_period_ends, in_utc, stamped
from broker.model.errors import FormatError
from broker.model.record import Record
from broker.model.series import Bundle, Times, TimeSeries, require_zone, shifted
from broker.model.time import Duration, parse_duration

_TYPE_OF = {statistic: name for name, statistic in header.TYPES.items()}
_UNKNOWN_STAMP = "The provider does not say which end of its period a time names; FEWS will take it for the end."


class Identity(NamedTuple):
    """What FEWS knows a series by. It would import two that agree in this into one."""

    location: str
    parameter: str
    distinctions: tuple[tuple[str, str], ...]


def write(bundle: Bundle) -> Iterator[bytes]:
    records, offset = _survey(bundle.series)
    template = render.macros(__package__)
    identities = _identities(records, offset or 0)
    yield render.xml_bytes(template.head(None if offset is None else offset / 60))
    for index, series in enumerate(bundle.series):
        series = at_period_ends(series.in_order())
        record, stamps = series.record, stamped(series, offset or 0)
        provenance = {name: fact for name, fact in series.provenance().items() if name != "warnings"}
        notes = {"generator": "hydrobroker", "partial": "" if index else bundle.partial_note}
        span = stamps.time[[0, -1]] if len(series) else np.zeros(2, "M8[us]")
        yield render.xml_bytes(
            template.series_head(
                record,
                identities[index],
                type=_TYPE_OF.get(record.variable.statistic, "instantaneous"),
                step=_even_step(series, stamps.time),
                span=[each.split("T") for each in render.clock_times(span).to_pylist()],
                notes=notes | provenance | header.properties(record) | stamps.notes,
            )
        )
        yield from _events(series, stamps)
        unsure = record.variable.statistic.aggregates and series.bounds is None and not series.dated and len(series)
        yield render.xml_bytes(template.series_tail(_UNKNOWN_STAMP if unsure else ""))
    yield b"</TimeSeries>\n"


def _survey(all_series: Sequence[TimeSeries]) -> tuple[list[Record], int | None]:
    """The records, and the document's offset in minutes: the one that all stations share, else UTC, if any."""
    if not all_series:
        raise FormatError("PI-XML cannot be written without a series")
    records, offsets, local = [], set(), None
    for series in map(at_period_ends, all_series):
        records.append(series.record)
        local = series if series.local else local
        if len(series) and in_utc(series):
            offsets.add(int(np.nan_to_num(offset_minutes(series.record.station.zone))))
    if offsets and local is not None:
        require_zone(local, "cannot share a PI-XML file, which has one zone, with series in UTC")
    return records, None if not offsets else offsets.pop() if len(offsets) == 1 else 0


def _identities(records: list[Record], offset: int) -> list[Identity]:
    """The provider's own codes, qualified only where two stations or two series would become one."""
    holders = defaultdict(set)
    for record in records:
        holders[record.station.code].add((record.source, record.station.network))

    def identity(record: Record, *qualifiers: str) -> Identity:
        station, variable = record.station, record.variable
        owner = (record.source, station.network) if len(holders[station.code]) > 1 else ()
        found = header.distinctions(variable.basis)
        found["qualifierId"] += filter(
            None, ("" if variable.statistic in _TYPE_OF else variable.statistic, *qualifiers)
        )
        found["forecastDate"] = [_on_clock(each, offset) for each in found["forecastDate"]]
        return Identity(
            ":".join(filter(None, (*owner, station.code))) or "unknown",
            variable.code or variable.name or "unknown",
            tuple((name, value) for name, values in found.items() for value in values),
        )

    plain = list(map(identity, records))
    alike = Counter(plain)
    return [
        identity(record, record.id) if alike[each] > 1 else each for record, each in zip(records, plain, strict=True)
    ]


def _on_clock(moment: str, offset: int) -> str:
    return str(np.datetime_as_string(parse_stamps([moment]).clock[0] + offset * moment.endswith("Z") * MINUTE, "s"))


def _even_step(series: TimeSeries, time: Times) -> Duration:
    """None unless every step has one event: some readers, such as RTC-Tools, count events and ignore their times."""
    step = parse_duration(series.step)
    even = (shifted(time[:-1], step) == time[1:]).all() and not step.seconds % 1 and not all(step)
    return step if even else Duration()


def _events(series: TimeSeries, stamps: Stamped) -> Iterator[bytes]:
    for index, part in enumerate(render.batches(series)):
        rows = slice(index * render.BATCH, (index + 1) * render.BATCH)
        times = [_attributes(stamps.time[rows], "date", "time")]
        if stamps.ranges is not None:
            start, end = stamps.ranges[rows].T
            times += [_attributes(start, "startDate", "startTime"), _attributes(end, "endDate", "endTime")]
        value = render.numbers(part.value).fill_null("NaN")
        yield render.lines("<event", *times, ' value="', value, '"', render.by_status(part, flags.attributes), "/>\n")


def _attributes(time: Times, date_name: str, time_name: str) -> pa.Array:
    """Null where the time is unknown."""
    both = pc.binary_replace_slice(render.clock_times(time), 10, 11, f'" {time_name}="')
    return pc.binary_join_element_wise(f' {date_name}="', both, '"', "")
