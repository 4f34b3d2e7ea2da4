"""A harvest: list a source, augment its records, and publish them all at once. A failure deletes nothing."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from broker.accessors.base import Accessor, SourceOptions
from broker.model.errors import BrokerError, Problem
from broker.model.query import Field, Is
from broker.model.record import Entry, Kind, Party, Record
from broker.model.source import HarvestReport
from broker.model.time import naive_utc, parse_duration
from broker.ontology.augment import augment
from broker.registry.catalogue import Catalogue

# A series that reported this lately is taken to be still reporting, as a catalogue's dates lag.
ONGOING = timedelta(days=90)
MAX_WARNINGS = 1000


def harvest(accessor: Accessor[Any], catalogue: Catalogue, *, allow_removals: bool = False) -> HarvestReport:
    now = datetime.now(UTC)
    report = HarvestReport(accessor.source, now)
    listed: set[str] = set()

    def entries() -> Iterator[Entry]:
        try:
            for item in accessor.harvest():
                if isinstance(item, Problem):
                    report.problems.append(item)
                    continue
                record = augment(_completed(item.record, accessor.options, now), accessor.options)
                listed.add(record.id)
                if record.warnings and len(report.warnings) < MAX_WARNINGS:
                    report.warnings += (Problem(record.title, warning) for warning in record.warnings)
                yield Entry(record, item.original)
        except BrokerError as error:
            report.problems.append(Problem("", str(error)))

    with catalogue.draft(accessor.source) as draft:
        draft.add(entries())
        failed = {problem.item for problem in report.problems}
        affected = (
            {record.id for record in _known(catalogue, accessor.source) if failed & set(record.inputs)}
            if failed
            else set()
        )
        absent = [] if "" in failed else [id for id in draft.absent() if id not in affected]
        if not allow_removals and len(absent) > len(listed) + len(affected) and (len(absent) >= 10 or not listed):
            reason = f"{len(absent)} records are no longer listed; they stay until a harvest with --allow-removals"
            report.problems.append(Problem("", reason))
            absent = []
        else:
            report.broken = bool(failed) and not listed
        report.added, report.changed, report.withdrawn = draft.publish(withdraw=absent, keep=affected)
    report.records = catalogue.search(Is(Field.SOURCE, (accessor.source,)), limit=0).total
    report.finished = datetime.now(UTC)
    return report


def _known(catalogue: Catalogue, source: str) -> Iterator[Record]:
    after = None
    while True:
        page = catalogue.search(Is(Field.SOURCE, (source,)), limit=20_000, after=after)
        yield from page.records
        if not (after := page.next):
            return


def _completed(record: Record, options: SourceOptions, now: datetime) -> Record:
    """With what the source's settings say, where the provider says nothing."""
    step = parse_duration(record.variable.step)
    lately = ONGOING + 2 * timedelta(days=31 * step.months, seconds=step.seconds)
    station = record.station
    if options.country and not station.country:
        station = replace(station, country=options.country)
    if options.timezone and not station.zone:
        station = replace(station, zone=options.timezone)
    return replace(
        record,
        ongoing=record.ongoing
        or bool(record.kind is Kind.SERIES and record.end and naive_utc(now) - naive_utc(record.end) < lately),
        licence=record.licence or options.licence,
        attribution=record.attribution or options.attribution,
        language=record.language or options.language,
        parties=record.parties or ((Party(options.institution),) if options.institution else ()),
        station=station,
    )
