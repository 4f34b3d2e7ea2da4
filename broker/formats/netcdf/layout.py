"""Where each series goes in a CF file: its variable, its station, and its places along time."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from broker.model.errors import UsageError
from broker.model.record import Record, Statistic
from broker.model.series import Times, TimeSeries, check_joinable
from broker.model.text import fold

MAX_CELLS = 500_000_000
REPEAT_RULE = "Of values with one time, the one of best quality was kept, and of equals the last."
_RESERVED = re.compile(
    r"time.*|station.*|lat|lon|elevation|obs|nv|row_size|string\d+|.*_(quality|flags|censored|record|start|end)"
)


class Slot(NamedTuple):
    series: TimeSeries
    row: int
    cells: Any  # its index into a variable's array


@dataclass(frozen=True)
class Layout:
    orthogonal: bool
    time: Times
    rows: list[Record]  # one record of each station
    labels: list[str]
    row_sizes: list[int]  # if ragged
    variables: dict[str, list[Slot]]


def arrange(series: Sequence[TimeSeries], *, orthogonal: bool = False) -> Layout:
    """Station by time if the series suit it or `orthogonal` insists; else contiguous ragged."""
    check_joinable(series)
    series = sorted((each.in_order() for each in series), key=lambda each: _station(each.record))
    filled = [each for each in series if len(each)]
    dated = {each.dated for each in filled}
    steps = {each.step or ("P1D" if each.dated else "") for each in filled if len(each) > 1 or each.step}
    if orthogonal and (len(dated) > 1 or len(steps - {""}) > 1):
        raise UsageError(
            f"the series have different steps ({', '.join(sorted(step or 'irregular' for step in steps))}), so they "
            "cannot share a time axis; choose one with the step filter (resampling with every is not built yet)"
        )
    aligned = series
    if {"start", "end"} <= {each.stamp for each in filled}:
        aligned = [each.stamped_at_start() for each in series]
    same_times = all(np.array_equal(each.time, filled[0].time) for each in filled)
    repeats = any((each.time[1:] == each.time[:-1]).any() for each in filled)
    if orthogonal or (len(dated) <= 1 and not repeats and (same_times or (len(steps) <= 1 and "" not in steps))):
        time = _union([each.time for each in aligned])
        cells = len(time) * len({_station(each.record) for each in series})
        if orthogonal and cells > MAX_CELLS:
            raise UsageError(f"station by time would take {cells:,} cells, over {MAX_CELLS:,}; ask for less")
        if orthogonal or cells <= min(max(5_000_000, 20 * sum(map(len, series))), MAX_CELLS):
            return _orthogonal([_without_repeats(each) for each in aligned], time)
    return _ragged(series)


def _union(times: list[Times]) -> Times:
    union = np.array([], "M8[us]")
    for start in range(0, len(times), 256):
        fresh = [time for time in times[start : start + 256] if not np.array_equal(time, union)]
        merged = np.sort(np.concatenate([union, *fresh]).view(np.int64), kind="stable")
        union = merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]].view("M8[us]")
    return union


def _without_repeats(series: TimeSeries) -> TimeSeries:
    if not (series.time[1:] == series.time[:-1]).any():
        return series
    order = np.lexsort((-series.quality, series.time))
    kept = series.take(order[np.append(series.time[order][1:] != series.time[order][:-1], True)])
    return kept.changed(f"{len(series) - len(kept)} values with repeated times left out. {REPEAT_RULE}")


def _station(record: Record) -> tuple[str, str, str]:
    return record.station.code, record.source, record.station.network


def _orthogonal(series: list[TimeSeries], time: Times) -> Layout:
    records: dict[tuple[str, str, str], Record] = {}
    for each in series:
        if each.record.station.box or _station(each.record) not in records:
            records[_station(each.record)] = each.record
    row_of = {station: row for row, station in enumerate(records)}
    slots = []
    for each in series:
        row = row_of[_station(each.record)]
        slots.append(
            Slot(each, row, (row, slice(None) if len(each) == len(time) else np.searchsorted(time, each.time)))
        )
    rows = list(records.values())
    return Layout(True, time, rows, _labels(rows), [], _variables(slots, by_step=False))


def _ragged(series: list[TimeSeries]) -> Layout:
    sizes = [len(each) for each in series]
    slots = [
        Slot(each, row, slice(end - len(each), end))
        for row, (each, end) in enumerate(zip(series, np.cumsum(sizes), strict=True))
    ]
    rows = [each.record for each in series]
    time = np.concatenate([each.time for each in series])
    return Layout(False, time, rows, _labels(rows), sizes, _variables(slots, by_step=True))


def _labels(rows: list[Record]) -> list[str]:
    """Each station's code, qualified by source or network only where another station shares it."""
    sharing: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for record in rows:
        sharing[record.station.code].add((record.source, record.station.network))
    labels = []
    seen: Counter[str] = Counter()
    for record in rows:
        code, source, network = _station(record)
        rivals = sharing[code] - {(source, network)}
        parts = [source if rivals else "", network if any(source == other for other, _ in rivals) else "", code]
        label = ":".join(filter(None, parts)) or "unknown"
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label}#{seen[label]}")
    return labels


class _Kind(NamedTuple):
    """Series share a variable only if all of this agrees."""

    name: str
    statistic: Statistic
    unit: str
    basis: str
    step: str
    nth: int  # of its station's series of this kind


def _variables(slots: list[Slot], *, by_step: bool) -> dict[str, list[Slot]]:
    groups: defaultdict[_Kind, list[Slot]] = defaultdict(list)
    seen: Counter[tuple[_Kind, int]] = Counter()
    for slot in sorted(slots, key=lambda slot: -np.count_nonzero(~np.isnan(slot.series.value))):
        variable = slot.series.record.variable
        kind = _Kind(
            variable.concept_name or variable.name or variable.code,
            variable.statistic,
            variable.unit or f"in {variable.written_unit or 'no unit'}",
            f"{variable.datum} {variable.basis}".strip(),
            slot.series.step if by_step and variable.statistic.aggregates else "",
            0,
        )
        seen[kind, slot.row] += 1
        groups[kind._replace(nth=seen[kind, slot.row])].append(slot)

    def precedence(kind: _Kind) -> tuple[object, ...]:
        known_unit = groups[kind][0].series.record.variable.unit
        return (
            not known_unit,
            list(Statistic).index(kind.statistic),
            bool(kind.basis),
            -len(groups[kind]),
            kind.nth,
            kind,
        )

    variables: dict[str, list[Slot]] = {}
    plain: dict[str, _Kind] = {}
    for kind in sorted(groups, key=precedence):
        stem = _identifier(kind.name) or _identifier(groups[kind][0].series.record.variable.code) or "value"
        differences = [
            mine for mine, theirs in zip(kind[1:5], plain.setdefault(stem, kind)[1:5], strict=True) if mine != theirs
        ]
        stem = _identifier(" ".join([stem, *map(str, differences)]))
        stem = f"v_{stem}_v" if _RESERVED.fullmatch(stem) else f"v_{stem}" if stem[0].isdigit() else stem
        name, count = stem, 1
        while name in variables:
            count += 1
            name = f"{stem}_{count}"
        variables[name] = groups[kind]
    return variables


def _identifier(text: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", fold(text)))[:120].strip("_")
