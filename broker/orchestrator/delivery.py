"""What `get` selects, as a dataset or as a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from broker.files import check_writable, save, through_file
from broker.formats.base import format_for, formats
from broker.model.errors import NotFound, Problem, UsageError, summarise
from broker.model.record import Kind, Record
from broker.model.series import Bundle
from broker.orchestrator.access import Outcome, raise_if_all_failed
from broker.orchestrator.choice import Passed
from broker.orchestrator.conversion import Written
from broker.orchestrator.gate import Gate
from broker.orchestrator.manifest import Line, delivered, undelivered, write_manifest
from broker.orchestrator.plan import plan
from broker.orchestrator.selection import Filters, select
from broker.orchestrator.spool import Spool, spooling
from broker.orchestrator.wanted import Wanted

if TYPE_CHECKING:
    import xarray

Progress = Callable[[int, int], None]


class Delivery:
    def __init__(self, gate: Gate, ids: Sequence[str], filters: Filters, wanted: Wanted, all_series: bool) -> None:
        self._gate, self._filters, self._wanted = gate, filters, wanted
        records, self._passed, self._gaps = select(gate, ids, filters, None if all_series else wanted.resampling)
        self._records = sorted(records, key=lambda each: (each.source, each.station.code, each.title))
        self._is_grid = any(record.kind is Kind.GRID for record in records)
        if self._is_grid and len(records) > 1:
            raise UsageError(f"a grid comes on its own, and {len(records)} records match; name one by its id")
        for kind in {record.kind for record in records}:
            plan(kind, wanted)

    @property
    def ids(self) -> list[str]:
        """Of every record that its file or manifest tells of."""
        return [each.id for each in (*self._records, *(passed.record for passed in self._passed))]

    def dataset(self) -> tuple["xarray.Dataset", Sequence[Problem]]:
        from broker.formats.netcdf.cf import to_dataset

        if self._is_grid:
            return self._gate.fetch_grid(self._records[0].id, self._wanted), self._gaps
        fetched = self._gate.fetch([record.id for record in self._records], self._wanted)
        kept = {record.id for record in self._complete_enough()}
        series = [each for each in fetched.series if each.record.catalogue_id in kept]
        bundle = Bundle(series, [*fetched.problems, *self._gaps], [each.problem for each in self._passed])
        return to_dataset(bundle, orthogonal=True), bundle.problems

    def save(self, path: Path, format: str | None, progress: Progress, spools: Path) -> Written:
        wanted, started = replace(self._wanted, format=format_for(path, format)), datetime.now(UTC)
        check_writable(path)
        if self._is_grid:
            from broker.formats.netcdf.grid import write_grid

            grid = self._gate.fetch_grid(self._records[0].id, wanted)
            save(through_file(partial(write_grid, grid)), path)
            return Written([path], 0, grid[self._records[0].variable.code].size, [], self._gaps)

        request = repr((path.resolve(), replace(wanted, refresh=False), self._gate.definition))
        with spooling(spools, request, afresh=wanted.refresh) as spool:
            lines = {record.id: found for record in self._records if (found := spool.finished(record))}
            resumed = len(lines)
            started = min([started, *(line.retrieved for each in lines.values() for line in each if line.retrieved)])
            problems = [*self._fetch(spool, lines, progress), *self._gaps]
            records = self._complete_enough()
            counts = [(record, sum(line.outcome != "failed" for line in lines[record.id])) for record in records]
            passed = [each.problem for each in self._passed]
            save(formats()[wanted.format].write(Bundle(series := spool.series(counts), problems, passed)), path)
        listed = [line for record in records for line in lines[record.id]]
        listed += (undelivered(record, "passed over", reason) for record, reason in self._passed)
        warnings = [Problem(line.title, warning) for line in listed for warning in line.warnings]
        manifest = write_manifest(path, started, listed, problems)
        values = sum(line.values for line in listed)
        return Written([path], len(series), values, warnings, problems, passed, manifest, resumed)

    def _fetch(self, spool: Spool, lines: dict[str, list[Line]], progress: Progress) -> list[Problem]:
        """The records that `lines` lacks."""
        faulty: dict[str, Outcome] = {}
        failed = []
        progress(len(lines), len(self._records))
        for outcome in self._gate.outcomes([each.id for each in self._records if each.id not in lines], self._wanted):
            record, reason = outcome.record, str(outcome.error or "")
            lines[record.id] = [delivered(each, reason) for each in outcome.series] or [
                undelivered(record, "failed", reason)
            ]
            spool.put(record, outcome.series, lines[record.id])
            if outcome.error:
                faulty[record.id] = outcome._replace(series=())
                failed += [] if outcome.series else [outcome]
            progress(len(lines), len(self._records))
        raise_if_all_failed(failed, len(self._records))
        return [problem for record in self._records if record.id in faulty for problem in faulty[record.id].problems]

    def _complete_enough(self) -> list[Record]:
        """Now that they have been fetched, it is known even of those of which it was not."""
        if not (least := self._filters.least_complete):
            return self._records
        lessons = self._gate.lessons([record.id for record in self._records])
        period = self._wanted.period
        short = {id: lesson.completeness(period)[1] for id, lesson in lessons.items() if lesson.lacks(period, least)}
        self._passed += (
            Passed(each, f"it is {short[each.id]:.1%} complete") for each in self._records if each.id in short
        )
        if len(short) == len(self._records):
            raise NotFound(f"nothing is complete enough ({summarise([each.problem for each in self._passed])})")
        return [record for record in self._records if record.id not in short]
