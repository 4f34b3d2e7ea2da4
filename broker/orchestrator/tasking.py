"""What can be tasked, and whether a task is feasible. A task is to acquire data from their archive once they exist."""

import time
from datetime import date, datetime
from typing import NamedTuple

from broker import plugins
from broker.model.errors import BadParameter, blaming
from broker.model.fields import Field
from broker.model.job import Parameter, Texts, timestamp
from broker.model.query import GRIDS, Ids, Is, all_of, any_of
from broker.model.record import Box, Kind, Record
from broker.model.time import Period, end_of, naive_utc
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import Wanted

MAX_RECORDS = 50  # that one sensor stands for
_PERIOD = (
    Parameter("date", "The day, in place of start and end", "dateTime"),
    Parameter("start", "The first time", "dateTime"),
    Parameter("end", "The last time; the task waits until the data reach it", "dateTime"),
)
PARAMETERS = {
    Kind.GRID: (*_PERIOD, Parameter("bbox", "West, south, east, north")),
    Kind.SERIES: (*_PERIOD, Parameter("every", "Wait until the values fill a period of this step, such as 1h")),
}


class Taskable(NamedTuple):
    id: str
    kind: Kind
    records: list[Record]
    sources: list[str]  # that may come to hold it
    first: date = date.min


def declared(gate: Gate) -> dict[str, Taskable]:
    """The sensors that types of source stand for, harvested or not."""
    found: dict[str, Taskable] = {}
    for source in gate.sources():
        for name, first in plugins.load("accessors", source.type).sensors.items():
            found.setdefault(name, Taskable(name, Kind.GRID, [], [], first)).sources.append(source.id)
    return found


def taskable(gate: Gate, sensor: str) -> Taskable:
    """A series or a grid by its id, or all grids of an instrument or of a concept."""
    known = declared(gate).get(sensor)
    grids = all_of(GRIDS, any_of(Is(Field.RESOURCE_ID, (sensor,)), Is(Field.CONCEPT, (sensor,))))
    found = gate.search(any_of(Ids((sensor,)), grids), limit=MAX_RECORDS).records
    if not (records := [each for each in found if each.kind is not Kind.METADATA]) and not known:
        reason = f"there is no sensor {sensor[:200]!r}; it is the id of a series or a grid"
        remedy = "; for ozone, add a source of the type omi" * ("ozone" in sensor or ":Sensor:" in sensor)
        raise BadParameter("sensorID", reason + "".join(f", or {each}" for each in declared(gate)) + remedy)
    return (known or Taskable(sensor, records[0].kind, [], []))._replace(records=records)


def period_of(order: Texts) -> Period:
    with blaming("date" if "date" in order else "start, end"):
        return Period.parse(order.get("date") or order.get("start"), order.get("date") or order.get("end"))


def deadline_of(order: Texts) -> float:
    with blaming("timeFrame"):
        return end_of(order["deadline"]).timestamp()


def studied(gate: Gate, order: Texts) -> Texts:
    """With its deadline. What makes it infeasible is raised."""
    sensor, latest = taskable(gate, order["sensor"]), time.time() + gate.settings.wait_hours * 3600
    names = [each.name for each in PARAMETERS[sensor.kind]]
    if unknown := order.keys() - {"sensor", "deadline", "user", "wns", "after", *names}:
        raise BadParameter(min(unknown), f"{min(unknown)[:60]!r} is not a parameter; there are {', '.join(names)}")
    if "date" in order and order.keys() & {"start", "end"}:
        raise BadParameter("date", "give date, or start and end")
    order = {"deadline": timestamp(latest)} | order
    period, deadline = period_of(order), deadline_of(order)
    if not time.time() < deadline <= latest + 1:
        reason = f"the deadline is in the future and within wait_hours ({gate.settings.wait_hours:g})"
        raise BadParameter("timeFrame", f"{reason}, which {order['deadline'][:60]} is not")
    if sensor.kind is Kind.GRID and not (period.start and period.end):
        raise BadParameter("date", "a grid needs date, or start and end", "MissingParameterValue")
    if period.end and period.end.date() < sensor.first:
        raise BadParameter("date", f"there are no such data before {sensor.first}")
    needed = naive_utc(period.end.replace(hour=0, minute=0) if period.end else period.start or datetime.min)
    if needed > datetime.utcfromtimestamp(deadline):
        raise BadParameter("date", f"the data of {needed.date()} cannot exist by the deadline ({timestamp(deadline)})")
    with blaming("bbox"):
        Box.parse(order.get("bbox", "0,0,0,0"))
    Wanted.parse(period, every=order.get("every"))
    return order
