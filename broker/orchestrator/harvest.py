"""A harvest: list a source, augment its records, and publish them all at once. A failure deletes nothing."""

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from broker.accessors.base import Accessor, SourceOptions
from broker.formats.plausible import plausible
from broker.model.errors import BrokerError, Notice, Problem
from broker.model.fields import Field
from broker.model.query import Is
from broker.model.record import WIGOS_ID, Entry, Kind, Party, Record, Station, Withdrawal
from broker.model.source import Bookmark, HarvestReport
from broker.model.station_ids import declared_ids
from broker.model.time import naive_utc, parse_duration
from broker.ontology.augment import augment
from broker.ontology.concepts import Ontology
from broker.registry.catalogue import Catalogue

# A series that reported this lately is taken to be still reporting, as a catalogue's dates lag.
ONGOING = timedelta(days=90)
MAX_WARNINGS = 1000


class Harvest:
    def __init__(
        self, accessor: Accessor[Any], catalogue: Catalogue, known: Ontology, bookmark: Bookmark | None
    ) -> None:
        self._accessor, self._catalogue, self._known = accessor, catalogue, known
        self.report = HarvestReport(accessor.source, datetime.now(UTC), datetime.now(UTC))
        self.bookmark = bookmark  # moves only once everything up to its new place is published
        self._reached: Bookmark | None = None
        self._listed: set[str] = set()
        self._mentioned: set[str] = set()  # the inputs that were withdrawn or, in a list of changes, listed
        self._wigos_holders: dict[str, str] = {}

    def run(self, progress: Callable[[int], object], *, allow_removals: bool = False) -> HarvestReport:
        report, source = self.report, self._accessor.source
        with self._catalogue.draft(source) as draft:
            draft.add(self._entries(progress))
            failed = {problem.item for problem in report.problems}
            affected, unlisted = self._made_from(failed - {""}), draft.absent()
            gone = [] if "" in failed else [id for id in unlisted if id not in affected]
            if report.incremental and gone:
                gone = sorted(self._made_from(self._mentioned).intersection(gone))
            report.broken = not self._listed and ("" in failed or bool(failed and not report.incremental))
            staying = len(self._listed) + len(unlisted) - len(gone)
            if not allow_removals and len(gone) > staying and (len(gone) >= 10 or not (staying or self._mentioned)):
                reason = f"{len(gone)} records are no longer listed; they stay until a harvest with --allow-removals"
                report.problems.append(Problem("", reason))
                report.held, gone = len(gone), []
            report.added, report.changed, report.withdrawn = draft.publish(withdraw=gone, keep=affected)
        if all(problem.item for problem in report.problems):
            self.bookmark = self._reached
        report.records = self._catalogue.search(Is(Field.SOURCE, (source,)), limit=0).total
        report.finished = datetime.now(UTC)
        return report

    def _entries(self, progress: Callable[[int], object]) -> Iterator[Entry]:
        accessor, report = self._accessor, self.report
        try:
            changes = accessor.changes(self.bookmark) if self.bookmark else None
            report.incremental = changes is not None
            for item in changes or accessor.harvest():
                progress(len(self._listed))
                if isinstance(item, Entry):
                    record = prepared(item.record, accessor.options, report.started, self._known)
                    self._note(record)
                    yield Entry(record, item.original)
                elif isinstance(item, Notice):
                    report.warnings += [Problem(*item)] * (len(report.warnings) < MAX_WARNINGS)
                elif isinstance(item, Problem):
                    report.problems.append(item)
                elif isinstance(item, Withdrawal):
                    self._mentioned.add(item.item)
                else:
                    self._reached = item
        except BrokerError as error:
            report.problems.append(Problem("", str(error)))

    def _note(self, record: Record) -> None:
        warnings, wigos_id = record.warnings, record.station.wigos_id
        if record.kind is Kind.METADATA and record.id in self._listed:
            warnings += (f"another record has this identifier; the last is kept ({record.inputs[-1]})",)
        if wigos_id and self._wigos_holders.setdefault(wigos_id, record.station_id) != record.station_id:
            warnings += (f"another station has the WIGOS identifier {wigos_id}",)
        self._listed.add(record.id)
        if self.report.incremental:
            self._mentioned.update(record.inputs)
        if warnings and len(self.report.warnings) < MAX_WARNINGS:
            item = record.identifier if record.kind is Kind.METADATA else ""
            self.report.warnings += (Problem(item or record.title, warning) for warning in warnings)

    def _made_from(self, inputs: Collection[str]) -> set[str]:
        """The ids of the catalogue's records that came from any of these."""
        found: set[str] = set()
        after = None
        while inputs:
            page = self._catalogue.search(Is(Field.SOURCE, (self._accessor.source,)), limit=20_000, after=after)
            found.update(record.id for record in page.records if any(each in inputs for each in record.inputs))
            if not (after := page.next):
                break
        return found


def prepared(record: Record, options: SourceOptions, now: datetime, known: Ontology) -> Record:
    """Augmented, and with what the source's settings say where the provider says nothing."""
    ongoing = record.ongoing
    if record.kind is Kind.SERIES and record.end and not ongoing:
        step = parse_duration(record.variable.step)
        lately = ONGOING + 2 * timedelta(days=31 * step.months, seconds=step.seconds)
        ongoing = naive_utc(now) - naive_utc(record.end) < lately
    completed = replace(
        record,
        ongoing=ongoing,
        licence=record.licence or options.licence,
        attribution=record.attribution or options.attribution,
        language=record.language or options.language,
        parties=record.parties or ((Party(options.institution),) if options.institution else ()),
        station=_station(record.station, options),
    )
    if options.wigos_issuer and record.station.code and not completed.station.wigos_id:
        warning = f"the code {record.station.code!r} gives no WIGOS identifier, as it is not 1 to 16 letters and digits"
        completed = replace(completed, warnings=(*record.warnings, warning))
    return augment(plausible(completed), options, known)


def _station(station: Station, options: SourceOptions) -> Station:
    ids = declared_ids(station, options.codes, options.station_ids, options.country)
    # Only a provider or the operator may give a station a WIGOS identifier.
    issued = f"{options.wigos_issuer}-{station.code}" * bool(options.wigos_issuer)
    candidates = (station.wigos_id, station.code, *(id.removeprefix("wigos:") for id in ids), issued)
    return replace(
        station,
        country=station.country or options.country,
        zone=station.zone or options.timezone,
        wigos_id=next(filter(WIGOS_ID.fullmatch, candidates), ""),
        wmo_region=station.wmo_region or options.wmo_region,
        ids=ids,
    )
