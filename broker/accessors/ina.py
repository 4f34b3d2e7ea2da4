"""INA's Alerta Hidrológico (a5): Argentina. Each value has its start and end, in UTC."""

from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

from broker.accessors.client import Json, Page
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, moment, placed
from broker.model.errors import FormatError
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.time import Duration

_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


class Ina(RowAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        kinds = {
            name: {each["id"]: each for each in self.client.json(f"obs/{name}")}
            for name in ("variables", "unidades", "procedimientos")
        }
        for code in self.codes or [""]:
            for item in self._listed(code):
                facts = item["properties"]
                cited = zip(kinds.items(), (facts["var_id"], facts["unit_id"], facts["proc_id"]), strict=True)
                yield str(facts["estacion_id"]), item | {name: known.get(id, {}) for (name, known), id in cited}

    def _listed(self, code: str) -> Iterator[Json]:
        offset = 0

        def page(reply: Json) -> Page:
            nonlocal offset
            offset += len(reply["features"])
            return Page(
                reply["features"], int(reply["total"]), None if reply["is_last_page"] else {"offset": str(offset)}
            )

        return self.client.paged("obs/puntual/series", {"format": "geojson", "estacion_id": code}, page)

    def records(self, station: Json) -> Iterable[Record]:
        facts, kind = station["properties"], station["variables"]
        if not (facts["timestart"] and facts.get("public", True)):  # most of its series are only declared
            return []
        support = kind.get("timeSupport") or {}
        seconds = sum(support.get(name, 0) * length for name, length in _SECONDS.items())
        length = Duration(12 * support.get("years", 0) + support.get("months", 0), seconds)
        statistic = _statistic(kind.get("datatype") or kind.get("dataType") or "")
        own = Station(str(facts["estacion_id"]), facts["nombre"] or "", zone="-03:00")
        record = Record(
            station=placed(own, *(station["geometry"] or {}).get("coordinates", (None, None))[:2]),
            variable=Variable(
                kind.get("var") or str(facts["var_id"]),
                facts["var_nombre"],
                medium=kind.get("SampleMedium") or "",
                written_unit=station["unidades"].get("abrev", ""),
                statistic=Statistic.TOTAL if statistic is Statistic.CUMULATIVE and any(length) else statistic,
                step=str(length),
                interval=str(length),
            ),
            start=moment(facts["timestart"], dated=length.daily_or_longer),
            end=moment(facts["timeend"], dated=length.daily_or_longer),
            places=tuple(filter(None, [facts.get("rio")])),
            method=str(facts["proc_id"]),
            lineage=station["procedimientos"].get("nombre", ""),
            variant=str(facts["series_id"]),
        )
        return [record]

    def ask(self, record: Record, first: date | None, last: date) -> list[Row]:
        window = {"timestart": f"{first}T00:00:00Z", "timeend": f"{last}T00:00:00Z"}
        params = {"tipo": "puntual", "series_id": record.variant, **window, "format": "csvless", "no_id": "true"}
        return self.client.read("getObservaciones", params, _rows)


def _statistic(name: str) -> Statistic:
    return next(filter(None, map(Statistic.named, name.split())), Statistic.UNKNOWN)


def _rows(path: Path) -> list[Row]:
    lines = [
        line.split(",") for line in path.read_text("utf-8", "replace").splitlines() if line.strip() not in ("", "null")
    ]
    if wrong := next((each for each in lines if len(each) != 3 or not each[0].endswith("Z")), None):
        raise FormatError(f"{','.join(wrong)[:100]!r} is not a start, an end and a value")
    return [Row(start, value, end=end) for start, end, value in lines]
