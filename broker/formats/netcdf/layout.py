"""Where each series goes in a CF file: its variable, its station, and its places along time."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.model.options import Stamp
from broker.model.record import Record, Statistic
from broker.model.series import Times, TimeSeries, check_joinable
from broker.model.text import fold

MAX_CELLS = 500_000_000
_RESERVED = re.compile(
    r"time.*|station.*|lat|lon|elevation|obs|nv|row_size|string\d+|.*_(quality|flags|censored|record|start|end)"
)


class Outline(NamedTuple):
    """What the layout needs to know of a series, so that no more than one need be in memory."""

    number: int  # among the series
    record: Record
    size: int
    known: int  # values
    dated: bool
    step: str
    stamp: Stamp
    repeats: bool
    times: int  # a hash of them


class Slot(NamedTuple):
    outline: Outline
    row: int


@dataclass(frozen=True)
class Layout:
    orthogonal: bool
    time: Times
    rows: list[Record]  # one record of each station
    labels: list[str]
    starts: NDArray[np.int64]  # of each row among all the cells, and of the row after the last
    variables: dict[str, list[Slot]]
    load: Callable[[int], TimeSeries]

    def place(self, slot: Slot) -> tuple[TimeSeries, slice | NDArray[np.intp]]:
        """Its series, and where that lies along `time`."""
        series = self.load(slot.outline.number)
        if not self.orthogonal:
            return series, slice(*self.starts[slot.row : slot.row + 2])
        return series, slice(None) if len(series) == len(self.time) else np.searchsorted(self.time, series.time)


def arrange(series: Sequence[TimeSeries], *, orthogonal: bool = False) -> Layout:
    """Station by time if the series suit it or `orthogonal` insists; else contiguous ragged."""
    outlines = sorted(_outlines(series), key=lambda each: _station(each.record))
    filled = [each for each in outlines if each.size]
    dated = {each.dated for each in filled}
    steps = {each.step or ("P1D" if each.dated else "") for each in filled if each.size > 1 or each.step}
    if orthogonal and (len(dated) > 1 or len(steps - {""}) > 1):
        raise UsageError(
            f"the series have different steps ({', '.join(sorted(step or 'irregular' for step in steps))}), so they "
            "cannot share a time axis; resample them with every, or choose one with the step filter"
        )
    realign = {"start", "end"} <= {each.stamp for each in filled}

    def aligned(index: int) -> TimeSeries:
        ordered = series[index].in_order()
        return (ordered.stamped_at_start() if realign else ordered).without_repeats()

    same_times, repeats = len({each.times for each in filled}) <= 1, any(each.repeats for each in filled)
    if orthogonal or (len(dated) <= 1 and not repeats and (same_times or (len(steps) <= 1 and "" not in steps))):
        time = _union(aligned(each.number).time for each in filled[: 1 if same_times and not realign else None])
        cells = len(time) * len({_station(each.record) for each in outlines})
        if orthogonal and cells > MAX_CELLS:
            raise UsageError(f"station by time would take {cells:,} cells, over {MAX_CELLS:,}; ask for less")
        if orthogonal or cells <= min(max(5_000_000, 20 * sum(each.size for each in filled)), MAX_CELLS):
            return _orthogonal(outlines, time, aligned)
    return _ragged(outlines, lambda index: series[index].in_order())


def _outlines(series: Sequence[TimeSeries]) -> Iterator[Outline]:
    clocks = {}
    for index, each in enumerate(one.in_order() for one in series):
        clocks[each.local, each.dated, bool(len(each))] = each
        known, repeats = np.count_nonzero(~np.isnan(each.value)), bool((each.time[1:] == each.time[:-1]).any())
        yield Outline(
            index, each.record, len(each), known, each.dated, each.step, each.stamp, repeats, hash(each.time.tobytes())
        )
    check_joinable(clocks.values())


def _union(times: Iterator[Times]) -> Times:
    union = np.array([], "M8[us]")
    while batch := list(islice(times, 32)):
        fresh = [time for time in batch if not np.array_equal(time, union)]
        merged = np.sort(np.concatenate([union, *fresh]).view(np.int64), kind="stable")
        union = merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]].view("M8[us]")
    return union


def _station(record: Record) -> tuple[str, str, str]:
    return record.station.code, record.source, record.station.network


def _orthogonal(outlines: list[Outline], time: Times, load: Callable[[int], TimeSeries]) -> Layout:
    records: dict[tuple[str, str, str], Record] = {}
    for each in outlines:
        if each.record.station.box or _station(each.record) not in records:
            records[_station(each.record)] = each.record
    row_of = {station: row for row, station in enumerate(records)}
    slots, rows = [Slot(each, row_of[_station(each.record)]) for each in outlines], list(records.values())
    starts = np.arange(len(rows) + 1) * len(time)
    return Layout(True, time, rows, _labels(rows), starts, _variables(slots, by_step=False), load)


def _ragged(outlines: list[Outline], load: Callable[[int], TimeSeries]) -> Layout:
    slots, rows = [Slot(each, row) for row, each in enumerate(outlines)], [each.record for each in outlines]
    time = np.concatenate([load(each.number).time for each in outlines])
    starts = np.cumsum([0, *(each.size for each in outlines)])
    return Layout(False, time, rows, _labels(rows), starts, _variables(slots, by_step=True), load)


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
    for slot in sorted(slots, key=lambda slot: -slot.outline.known):
        variable = slot.outline.record.variable
        kind = _Kind(
            variable.concept_name or variable.name or variable.code,
            variable.statistic,
            variable.unit or f"in {variable.written_unit or 'no unit'}",
            f"{variable.datum} {variable.basis}".strip(),
            slot.outline.step if by_step and variable.statistic.aggregates else "",
            0,
        )
        seen[kind, slot.row] += 1
        groups[kind._replace(nth=seen[kind, slot.row])].append(slot)

    def precedence(kind: _Kind) -> tuple[object, ...]:
        known_unit = groups[kind][0].outline.record.variable.unit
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
        stem = _identifier(kind.name) or _identifier(groups[kind][0].outline.record.variable.code) or "value"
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
