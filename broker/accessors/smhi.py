"""SMHI hydroobs: Sweden. It serves whole periods, and its days start at midnight in UTC+2 all year."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from urllib.parse import quote

from broker.accessors.client import Json
from broker.accessors.replies import Row, RowAccessor, from_milliseconds
from broker.accessors.service import DAY, ServiceOptions, check_own, moment, placed
from broker.accessors.transport import Absent
from broker.formats.points import Status
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.series import Quality

_PARAMETERS = {
    "1": ("Vattenföring", Statistic.MEAN, "P1D"),
    "2": ("Vattenföring", Statistic.INSTANTANEOUS, "PT15M"),
    "3": ("Vattenstånd", Statistic.UNKNOWN, ""),
    "4": ("Vattentemperatur", Statistic.UNKNOWN, ""),
    "10": ("Vattenföring", Statistic.MEAN, "P1M"),
}
_QUALITIES = {"G": Quality.GOOD, "Y": Quality.UNCHECKED, "O": Quality.UNCHECKED}


class Smhi(RowAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        for code in (code for code, (name, *_) in _PARAMETERS.items() if self.wants(code, name)):
            reply = self.client.json(f"parameter/{code}.json")
            about = {"parameter": code, "unit": reply["unit"]}
            yield from ((str(each["key"]), each | about) for each in reply["station"])

    def records(self, station: Json) -> Iterable[Record]:
        name, statistic, step = _PARAMETERS[station["parameter"]]
        variable = Variable(
            station["parameter"],
            name,
            "",
            "surface water",
            station["unit"],
            (),
            statistic,
            step,
            step * statistic.aggregates,
        )
        yield Record(
            station=placed(Station(str(station["key"]), station["name"]), station["longitude"], station["latitude"]),
            variable=variable,
            start=moment(_time(station["from"], variable)),
            end=moment(_time(station["to"], variable)),
            ongoing=station["active"],
            parties=tuple(Party(each) for each in [station.get("owner")] if each),
            places=tuple(filter(None, [station.get("catchmentName")])),
            access={"zone": "+02:00"},
        )

    def ask(self, record: Record, first: date | None, last: date) -> list[Row]:
        recent = record.ongoing and last >= date.today() - 2 * DAY
        station = f"parameter/{record.variable.code}/station/{quote(record.station.code, safe='')}"
        rows: dict[str, Row] = {}
        for period in ["corrected-archive", *["latest-day"] * recent]:
            try:
                reply = self.client.json(f"{station}/period/{period}/data.json")
            except Absent:
                if period == "latest-day":  # which not every parameter has
                    continue
                raise
            check_own("station", record.station.code, reply["station"]["key"])
            for item in reply["value"] or ():
                status = Status(_QUALITIES.get(item["quality"], Quality.UNKNOWN), flags=(item["quality"],))
                row = Row(_time(item["date"], record.variable), item["value"], status, unit=reply["parameter"]["unit"])
                rows.setdefault(row.time, row)
        return list(rows.values())


def _time(milliseconds: int, variable: Variable) -> str:
    if not variable.interval:
        return from_milliseconds(milliseconds)
    day = from_milliseconds(milliseconds, timedelta(hours=2))[:10]
    return f"{day[:8]}01" if variable.interval == "P1M" else day
