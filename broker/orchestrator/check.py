"""A dry run of a source: a listing and one download. Nothing is stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from broker.accessors.base import Accessor
from broker.accessors.transport import is_url
from broker.model.errors import BrokerError, Notice, Problem
from broker.model.record import Entry, Kind, Record
from broker.model.time import Period
from broker.ontology.concepts import Ontology
from broker.orchestrator.harvest import prepared

SAMPLE = 200  # records of a service; a folder is read whole
_TRIES = 5
_LATELY = timedelta(days=14)


@dataclass
class Check:
    records: int = 0
    whole: bool = True  # if not, the listing was stopped after a sample
    downloaded: tuple[Record, int] | None = None  # with its number of values
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def check_source(accessor: Accessor[Any], known: Ontology) -> Check:
    check, series = Check(), list[Record]()
    try:
        for record in _listing(accessor, known, check):
            check.warnings += (Problem(record.title, warning) for warning in record.warnings)
            series += [record] if record.kind is Kind.SERIES and len(series) < _TRIES else []
    except BrokerError as error:
        check.problems.append(Problem("the listing", str(error)))
    if not (check.records or check.problems):
        check.problems.append(Problem("the listing", "it is empty"))
    for record in series:
        end = record.end if record.end and not record.ongoing else datetime.now(UTC)
        try:
            values = sum(
                map(
                    len, accessor.fetch(record, Period(max(end.replace(tzinfo=None), datetime.min + _LATELY) - _LATELY))
                )
            )
        except BrokerError as error:
            check.problems.append(Problem(f"the download of {record.title}", str(error)))
            break
        check.downloaded = record, values
        if values:
            break
    return check


def _listing(accessor: Accessor[Any], known: Ontology, check: Check) -> Iterator[Record]:
    for item in accessor.harvest():
        if isinstance(item, Problem):
            (check.warnings if isinstance(item, Notice) else check.problems).append(item)
        elif isinstance(item, Entry):
            if check.records == SAMPLE and is_url(accessor.url):
                check.whole = False
                return
            check.records += 1
            yield prepared(item.record, accessor.options, datetime.now(UTC), known)
