"""The accessor of pushed values, and how new ones join them. Unlike any other, it reads the broker's own state."""

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from broker.accessors.base import Accessor, Listed, SourceOptions
from broker.formats.packed import pack, unpack
from broker.model.errors import ProviderError, UsageError
from broker.model.record import Entry, Record
from broker.model.series import TimeSeries, concatenated
from broker.model.spans import micros
from broker.model.time import DAY, Days, Period, naive_utc
from broker.orchestrator.harmonise import augmented, in_unit
from broker.registry.pushed import Held, PushedStore
from broker.registry.shelf import Shelf

if TYPE_CHECKING:
    import xarray

BLOCK = 64 * DAY * 10**6  # microseconds of a series that are stored, and rewritten, together
MAX_GRID_BYTES = 400 << 20  # of files, in one request


class Pushed(Accessor[SourceOptions]):
    def __init__(self, *usual: Any, store: PushedStore, shelf: Shelf) -> None:
        super().__init__(*usual)
        self.store, self.shelf, self.folder = store, shelf, shelf.home / "pushed"

    @property
    def cached(self) -> bool:
        return False

    @classmethod
    def locate(cls, url: str) -> str:
        return ""

    def harvest(self) -> Iterator[Listed]:
        return (Entry(each.record) for each in self.store.all(self.source))

    def _held(self, record: Record) -> Held:
        if not (held := self.store.find(record.id)):
            raise ProviderError("its sensor has been deleted")
        return held

    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        own, edges = self._held(record).record, (each * DAY * 10**6 // BLOCK for each in Days.of(period))
        pieces = [unpack(each)[0] for each in self.store.blocks(record.id, *edges).values()]
        return [dataclasses.replace(concatenated(pieces), record=own)] if pieces else []

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        import xarray

        from broker.formats.netcdf.grid import moments, read_grid

        files, (start, stop), name = self._held(record).files, Days.of(period), record.variable.code
        chosen = [file for file, (first, last) in files.items() if last >= start * DAY and first < stop * DAY]
        paths = [self.shelf.fetched(self.folder / each) for each in chosen or list(files)[:1]]
        if sum(each.stat().st_size for each in paths[1:]) > MAX_GRID_BYTES:
            raise UsageError(f"one request takes at most {MAX_GRID_BYTES >> 20} MB of a pushed grid; ask for less")
        grids = [read_grid(each, name, period) for each in paths]
        axis = moments(grids[0], name)[0]
        whole = xarray.concat(grids, axis, data_vars="minimal", coords="minimal", compat="override", join="override")
        whole[name].encoding = {}  # the first file's packing may not fit the others' values
        return whole.drop_duplicates(axis, keep="last").sortby(axis)

    def with_series(self, series: TimeSeries, held: Held | None, blocks: dict[int, bytes]) -> Held:
        """`blocks` has those that this insertion has already changed, and gets those that it changes now."""
        record, clock = series.record, _clock(series)
        if held:
            if clock != held.clock:
                raise UsageError(f"the series has {held.clock}, so it cannot take {clock}")
            series, record = self._in_unit_of(series, held.record), replace(record, variable=held.record.variable)
        series = series.in_order()
        numbers, starts = np.unique(micros(series.time) // BLOCK, return_index=True)
        stored = self.store.blocks(record.id, int(numbers[0]), int(numbers[-1])) | blocks
        for number, rows in zip(numbers.tolist(), np.split(np.arange(len(series)), starts[1:]), strict=True):
            old, new = unpack(stored[number]) if number in stored else [], series.take(rows)
            kept = [each.take(~np.isin(each.time, new.time)) for each in old]
            blocks[number] = pack([dataclasses.replace(concatenated([*kept, new]).in_order(), record=Record())])
        own = series.spanned().record
        return Held(_spanning(replace(record, start=own.start, end=own.end), held), clock)

    def _in_unit_of(self, series: TimeSeries, record: Record) -> TimeSeries:
        if series.record.variable.written_unit == (written := record.variable.written_unit):
            return series
        if not (unit := augmented(TimeSeries.of(record), self.options).record.variable.unit):
            raise UsageError(f"the series is in {written!r}, so it cannot take {series.record.variable.written_unit!r}")
        return in_unit(augmented(series, self.options), unit)

    @staticmethod
    def with_grid(record: Record, file: str, held: Held | None) -> Held:
        """A file of the same times takes the earlier one's place."""
        assert record.start and record.end
        span = (record.start.timestamp(), record.end.timestamp())
        others = {name: each for name, each in (held.files if held else {}).items() if each != span}
        return Held(_spanning(record, held), files=others | {file: span})


def _clock(series: TimeSeries) -> str:
    times = "dates" if series.dated else "times with no zone" if series.local else "times with a zone"
    return times if series.bounds is None or series.dated else f"periods between {times}"


def _spanning(record: Record, held: Held | None) -> Record:
    """A station that is only named keeps what was said of it before."""
    if not held:
        return record
    old, now = held.record, datetime.now(UTC)
    return replace(
        record,
        station=record.station if record.station.box or not old.station.box else old.station,
        start=min(record.start or now, old.start or now, key=naive_utc),
        end=max(record.end or now, old.end or now, key=naive_utc),
    )
