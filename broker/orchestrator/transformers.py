"""The broker's own transformers. Those for series take and give the series of one record."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker.model.errors import ProviderError
from broker.model.record import Kind, Record, Statistic
from broker.model.series import Mask, Times, TimeSeries, within
from broker.model.time import Period, parse_duration
from broker.ontology.units import conversion, known_unit
from broker.orchestrator.harmonise import in_unit, joined
from broker.orchestrator.nodata import without_nodata
from broker.orchestrator.plan import DOWNLOADED, Task, Transformer
from broker.orchestrator.resample import resample
from broker.orchestrator.thinning import thin
from broker.orchestrator.wanted import CANONICAL
from broker.orchestrator.windows import changed_since

if TYPE_CHECKING:
    import xarray


def _harmonise(pieces: Sequence[TimeSeries], task: Task) -> list[TimeSeries]:
    """In time order, under the catalogue's record, and in the unit that the catalogue announced."""
    record = task.record
    parts: defaultdict[tuple[str, ...], list[TimeSeries]] = defaultdict(list)
    for piece in pieces:
        own = piece.record
        parts[own.variable.datum, own.variable.basis, own.method, own.quality_level, own.origin, own.variant].append(
            without_nodata(piece)
        )
    if not parts:
        return [TimeSeries.of(record, dated=parse_duration(record.variable.interval).daily_or_longer)]
    return [_adopted(joined(each), record, key if len(parts) > 1 else ()).in_order() for key, each in parts.items()]


def _adopted(series: TimeSeries, record: Record, distinction: tuple[str, ...]) -> TimeSeries:
    announced, sent = record.variable, series.record.variable
    if announced.unit and sent.unit:
        if not conversion(sent.unit, announced.unit):
            raise ProviderError(
                f"the values are in {sent.unit}, but the catalogue says {announced.unit}; harvest again"
            )
        series = in_unit(series, announced.unit)
    elif sent.written_unit and sent.written_unit != announced.written_unit:
        # What the values' own document says is never relabelled.
        announced = replace(announced, unit=sent.unit, written_unit=sent.written_unit)
    own = series.record
    record = replace(
        record,
        station=replace(record.station, zone=own.station.zone or record.station.zone),
        variable=replace(
            announced,
            datum=sent.datum or announced.datum,
            basis=sent.basis or announced.basis,
            interval=announced.interval or sent.interval,
            statistic=announced.statistic or sent.statistic,
        ),
        warnings=tuple(dict.fromkeys(record.warnings + own.warnings)),
    )
    if distinction:
        suffix = hashlib.sha1("\n".join(distinction).encode(), usedforsecurity=False).hexdigest()[:6]
        record = replace(
            record,
            id=f"{record.id}.{suffix}",
            method=own.method,
            quality_level=own.quality_level,
            origin=own.origin,
            lineage=own.lineage,
        )
    return dataclasses.replace(series, record=record)


def _allowed(time: Times, dated: bool, task: Task) -> Mask:
    return task.visible(time, dated) & within(time, task.wanted.period, dated=dated)


def _subset(series: Sequence[TimeSeries], task: Task) -> list[TimeSeries]:
    def cut(each: TimeSeries) -> TimeSeries:
        inside = _allowed(each.time, each.dated, task)
        if not inside.all():
            each = each.take(inside)
        return each if inside.all() and task.wanted.period == Period() else each.changed("cut to the period asked for")

    return [cut(each).spanned() for each in series]


def _resample(series: Sequence[TimeSeries], task: Task) -> list[TimeSeries]:
    def resampled(each: TimeSeries) -> TimeSeries:
        assert task.wanted.resampling
        # The offsets that a few values show may all be those of summer.
        station = replace(each.record.station, zone=task.record.station.zone or each.record.station.zone)
        each = each.take(task.visible(each.time, each.dated) & within(each.time, task.wanted.fetched))
        concept = task.ontology.concepts.get(each.record.variable.concept)
        return resample(each.with_record(station=station), task.wanted.resampling, concept)

    return list(map(resampled, series))


def _thin(series: Sequence[TimeSeries], task: Task) -> list[TimeSeries]:
    return [thin(each, task.wanted.max_points) for each in series]


def _changes(series: Sequence[TimeSeries], task: Task) -> list[TimeSeries]:
    if task.ledger is None:
        return [each.warned("its values are not cached, so all are given, changed or not") for each in series]
    assert task.wanted.changed_since
    return [changed_since(each, task.ledger, task.wanted.changed_since) for each in series]


def _unit(series: Sequence[TimeSeries], task: Task) -> list[TimeSeries]:
    def converted(each: TimeSeries) -> TimeSeries:
        if task.wanted.unit != CANONICAL:
            return in_unit(each, known_unit(task.wanted.unit))
        variable = each.record.variable
        concept = task.ontology.concepts.get(variable.concept)
        convertible = concept and concept.unit and variable.unit and conversion(variable.unit, concept.unit)
        return (
            in_unit(each, concept.unit)
            if concept and convertible and variable.statistic is not Statistic.VARIANCE
            else each
        )

    return [converted(each) for each in series]


def _subset_grid(grid: "xarray.Dataset", task: Task) -> "xarray.Dataset":
    from broker.formats.netcdf.grid import moments

    record = task.record
    axis, days = moments(grid, record.variable.code)
    facts = {"source": record.source, "license": record.licence, "acknowledgement": record.attribution}
    cut = grid.isel({axis: _allowed(days, False, task)})
    return cut.assign_attrs({name: text for name, text in facts.items() if text} | grid.attrs)


HARMONISE = Transformer("harmonise", Kind.SERIES, (DOWNLOADED,), "harmonised", _harmonise)
SUBSET = Transformer("subset", Kind.SERIES, ("harmonised",), "subset", _subset)
UNIT = Transformer("convert the unit", Kind.SERIES, ("harmonised",), "in unit", _unit)
RESAMPLE = Transformer("resample", Kind.SERIES, ("harmonised",), "resampled", _resample)
THIN = Transformer("thin", Kind.SERIES, ("subset",), "thinned", _thin)
CHANGES = Transformer("keep the changes", Kind.SERIES, ("harmonised",), "changed", _changes)
SUBSET_GRID = Transformer("subset", Kind.GRID, (DOWNLOADED,), "subset", _subset_grid)
