"""An ArcGIS map or feature service, or one of its layers. A layer of stations, times and numbers holds series."""

import re
from collections.abc import Iterable, Iterator
from datetime import date

from broker.accessors.client import Json, batches, refusal
from broker.accessors.replies import Row, RowAccessor, from_milliseconds
from broker.accessors.service import ServiceOptions, as_documented, check_own, moment, placed
from broker.accessors.transport import TooLarge
from broker.formats.metadata.reading import Reading
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.formats.tables.words import Role, name_and_unit, role_of, statistic_in
from broker.model.errors import Problem, ProviderError
from broker.model.options import ReadOptions
from broker.model.record import Entry, Kind, Link, Record, Station, Variable

_NUMBERS = ("esriFieldTypeDouble", "esriFieldTypeSingle")


class EsriOptions(ServiceOptions, frozen=True, kw_only=True):
    station_field: str = ""
    time_field: str = ""


class Esri(RowAccessor[EsriOptions]):
    options_type = EsriOptions

    @classmethod
    def locate(cls, url: str) -> str:
        return re.sub(r"(/query)?/?(\?.*)?$", "", super().locate(url), count=1)

    def _ask(self, address: str, **params: str) -> Json:
        if error := (reply := self.client.json(address, {"f": "json", **params})).get("error"):
            raise refusal(f"the service reports an error: {error['message']}")
        return reply

    def _layers(self) -> Iterator[tuple[str, Json]]:
        """Each with its address below the source's."""
        if "layers" not in (root := self._ask("")):
            yield "", root
        for each in (*root.get("layers", ()), *root.get("tables", ())):
            yield f"{int(each['id'])}/", self._ask(str(int(each["id"])))

    def _features(self, layer: str, where: str, fields: Iterable[str], *, located: bool = False) -> Iterator[Json]:
        """By their ids, as every version can be paged that way, and as it shows any that are left out."""
        found = self._ask(f"{layer}query", where=where, returnIdsOnly="true")
        asked = {"outFields": ",".join(fields), "outSR": "4326", "returnGeometry": str(located).lower()}
        rest = list(filter(None, batches(sorted(found["objectIds"] or ()), 1000)))[::-1]
        if found.get("exceededTransferLimit"):
            raise TooLarge("the layer has more features than it lists")
        while rest:
            ids, name = rest.pop(), found["objectIdFieldName"]
            between = f"({where}) AND {name} >= {int(ids[0])} AND {name} <= {int(ids[-1])}"
            if len(features := self._ask(f"{layer}query", where=between, **asked)["features"]) >= len(ids):
                yield from features
            elif len(ids) == 1:
                raise ProviderError(f"the feature {ids[0]} was announced, but did not come")
            else:
                rest += (ids[len(ids) // 2 :], ids[: len(ids) // 2])

    def _roles(self, layer: Json) -> tuple[dict[str, str], list[Json]]:
        """The fields that say where, when and what, and those that hold values."""
        fields, named = layer.get("fields") or (), dict[Role, str]()
        roles = {each["name"]: role_of(each["name"]) or role_of(each.get("alias") or "") for each in fields}
        for each in fields:
            if each["type"] != "esriFieldTypeOID" and (roles[each["name"]] is not Role.TIME or "Date" in each["type"]):
                named.setdefault(roles[each["name"]], each["name"])
        time = (layer.get("timeInfo") or {}).get("startTimeField") or named.get(Role.TIME)
        chosen = {
            "station": self.options.station_field or named.get(Role.CODE) or named.get(Role.STATION),
            "time": self.options.time_field or time,
            "name": named.get(Role.STATION_NAME) or named.get(Role.NAME),
            **{role.value: named.get(role) for role in (Role.VARIABLE, Role.UNIT, Role.FLAG)},
        }
        values = [
            each for each in fields if each["type"] in _NUMBERS and roles[each["name"]] in (Role.NONE, Role.VALUE)
        ]
        return {role: name for role, name in chosen.items() if name and name in roles}, [
            each for each in values if not each["name"].lower().startswith("shape")
        ]

    def harvest(self) -> Iterator[Entry | Problem]:
        with as_documented("the layers are"):
            self._listed = list(self._layers())
            for address, layer in self._listed:
                yield Entry(_described(layer, f"{self.url}/{address}".rstrip("/")).identified(self.source))
        yield from super().harvest()

    def stations(self) -> Iterator[tuple[str, Json]]:
        for address, layer in self._listed:
            fields, values = self._roles(layer)
            if not (values and {"station", "time"} <= fields.keys()):
                continue
            found: dict[object, Json] = {}
            for feature in self._features(address, "1=1", fields.values(), located=True):
                own = {role: feature["attributes"][name] for role, name in fields.items()}
                if own["station"] is not None and own["time"] is not None:
                    about = {"layer": address, "fields": fields, "values": values, "place": feature.get("geometry")}
                    known = found.setdefault((own["station"], own.get("variable")), own | about | {"end": own["time"]})
                    known["time"], known["end"] = min(known["time"], own["time"]), max(known["end"], own["time"])
            yield from ((str(each["station"]), each) for each in found.values())

    def records(self, station: Json) -> Iterable[Record]:
        fields, place = station["fields"], station["place"] or {}
        own = placed(Station(str(station["station"]), station.get("name") or ""), place.get("x"), place.get("y"))
        where = " AND ".join(
            f"{fields[role]} = {_literal(station[role])}"
            for role in ("station", "variable")
            if station.get(role) is not None
        )
        for field in station["values"]:
            name, unit = name_and_unit(field.get("alias") or field["name"])
            code = field["name"]
            if station.get("variable") is not None and role_of(name) is Role.VALUE:
                code = name = str(station["variable"])
            yield Record(
                station=own,
                variable=Variable(
                    code, name, written_unit=unit or station.get("unit") or "", statistic=statistic_in(name)
                ),
                start=moment(from_milliseconds(station["time"])),
                end=moment(from_milliseconds(station["end"])),
                variant=f"{station['layer']}{station.get('variable', '')}",
                access=fields | {"layer": station["layer"], "where": where, "value": field["name"]},
            )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        access = record.access
        where = f"{access['where']} AND {access['time']} >= DATE '{first}' AND {access['time']} <= DATE '{last}'"
        fields = {role: access[role] for role in ("station", "time", "value", "unit", "flag") if role in access}
        for feature in self._features(access["layer"], where, fields.values()):
            own = {role: feature["attributes"][name] for role, name in fields.items()}
            check_own("station", record.station.code, own["station"])
            flags = (str(own.get("flag") or ""),)
            status = Status(quality_of(flags, {}), flags=flags)
            yield Row(from_milliseconds(own["time"]), own["value"], status, unit=own.get("unit") or "")


def _literal(value: object) -> str:
    return str(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"


def _described(layer: Json, url: str) -> Record:
    extent = layer.get("extent") or {}
    sides = [extent.get(side) for side in ("xmin", "ymin", "xmax", "ymax")]
    in_degrees = extent.get("spatialReference", {}).get("wkid") in (4326, 4269, 4258, 4283)
    return Record(
        kind=Kind.METADATA,
        identifier=url,
        title=layer["name"],
        abstract=layer.get("description") or "",
        type="dataset",
        attribution=layer.get("copyrightText") or "",
        bbox=Reading(ReadOptions()).box(list(map(str, sides))) if in_degrees else None,
        links=(Link(url, layer["name"], "ESRI:REST"),),
        inputs=(url,),
    )
