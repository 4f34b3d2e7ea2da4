"""What `get` selects, as a dataset or as a file."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from broker.formats.base import check_writable, format_for, save, through_file
from broker.model.errors import Problem, UsageError
from broker.model.record import Kind
from broker.model.series import Bundle
from broker.orchestrator.conversion import Written, write
from broker.orchestrator.gate import Gate
from broker.orchestrator.plan import Wanted, plan
from broker.orchestrator.selection import Filters, select

if TYPE_CHECKING:
    import xarray


class Delivery:
    def __init__(self, gate: Gate, ids: Sequence[str], filters: Filters, unit: str) -> None:
        self._gate, self._wanted = gate, partial(Wanted, filters.period, unit)
        self._records, self._gaps = select(gate, ids, filters)
        self._is_grid = any(record.kind is Kind.GRID for record in self._records)
        if self._is_grid and len(self._records) > 1:
            raise UsageError(f"a grid comes on its own, and {len(self._records)} records match; name one by its id")

    def dataset(self) -> tuple["xarray.Dataset", Sequence[Problem]]:
        from broker.formats.netcdf.cf import to_dataset

        if self._is_grid:
            return self._gate.fetch_grid(self._records[0].id, self._wanted()), self._gaps
        bundle = self._bundle(self._wanted(), lambda done, total: None)
        return to_dataset(bundle, orthogonal=True), bundle.problems

    def save(self, path: Path, format: str | None, progress: Callable[[int, int], None]) -> Written:
        wanted = self._wanted(format_for(path, format))
        check_writable(path)
        if not self._is_grid:
            return write(self._bundle(wanted, progress), wanted.format, path)
        from broker.formats.netcdf.grid import write_grid

        grid = self._gate.fetch_grid(self._records[0].id, wanted)
        save(through_file(partial(write_grid, grid)), path)
        return Written([path], 0, grid[self._records[0].variable.code].size, [], self._gaps)

    def _bundle(self, wanted: Wanted, progress: Callable[[int, int], None]) -> Bundle:
        for kind in {record.kind for record in self._records}:
            plan(kind, wanted)
        done = count(1)
        ids = [record.id for record in self._records]
        bundle = self._gate.fetch(ids, wanted, lambda: progress(next(done), len(ids)))
        ordered = sorted(
            bundle.series, key=lambda each: (each.record.source, each.record.station.code, each.record.title)
        )
        return Bundle(ordered, [*bundle.problems, *self._gaps])
