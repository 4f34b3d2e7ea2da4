"""Hub'Eau hydrométrie, version 2: France. Daily means are dates, and readings are in UTC."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime

from broker.accessors.client import Json, Page, batches
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, placed
from broker.formats.points import Status
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Quality

# The replies state no units.
_DAILY = Variable("QmnJ", "Débit moyen journalier", "", "surface water", "l/s", (), Statistic.MEAN, "P1D", "P1D")
_READINGS = [
    Variable(code, name, medium="surface water", written_unit=unit, statistic=Statistic.INSTANTANEOUS)
    for code, name, unit in (("Q", "Débit", "l/s"), ("H", "Hauteur d'eau", "mm"))
]
_VALIDATED, _GOOD, _ON_THE_STAFF = 16, 20, 31
_SIZE, _DEPTH = "10000", 20_000


def _page(reply: Json) -> Page:
    return Page(reply["data"], reply["count"], reply["next"])


class HubEau(RowAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        box = ",".join(map(str, self.options.box or ()))
        for codes in batches(self.codes, 100):
            params = {"code_station": ",".join(codes), "bbox": box, "size": _SIZE}
            yield from (
                (item["code_station"], item)
                for item in self.client.paged("referentiel/stations", params, _page, _DEPTH)
            )

    def records(self, station: Json) -> Iterable[Record]:
        """The list does not say what a station measures, so some of these have no values."""
        overseas = (station.get("code_departement") or "97").startswith("97")
        own = Station(station["code_station"], station["libelle_station"], zone="" if overseas else "Europe/Paris")
        own, working = placed(own, station["longitude_station"], station["latitude_station"]), station["en_service"]
        opened, closed = (
            datetime.fromisoformat(text[:10]) if (text := station.get(f"date_{event}_station")) else None
            for event in ("ouverture", "fermeture")
        )
        yield Record(station=own, variable=_DAILY, start=opened, end=closed, ongoing=bool(working))
        if working:
            yield from (Record(station=own, variable=each, ongoing=True, access={"kept": "31"}) for each in _READINGS)

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        code, elab = record.variable.code, "_elab" * (record.variable.code == _DAILY.code)
        params = {
            "code_entite": record.station.code,
            f"grandeur_hydro{elab}": code,
            f"date_debut_obs{elab}": str(first) if first else None,
            f"date_fin_obs{elab}": str(last) if last < date.today() else None,
            "size": _SIZE,
        }
        for item in self.client.paged("obs_elab" if elab else "observations_tr", params, _page, _DEPTH):
            if item["code_station"] is None:  # the site's own copy of the value
                continue
            check_own("station", record.station.code, item["code_station"])
            check_own("variable", code, item[f"grandeur_hydro{elab}"])
            system = item.get("code_systeme_alti_serie") if code == "H" else None
            datum = "" if system in (None, _ON_THE_STAFF) else f"Sandre altitude system {system}"
            yield Row(
                item[f"date_obs{elab}"], item[f"resultat_obs{elab}"], _status(item, "" if elab else "_obs"), datum
            )


def _status(item: Json, suffix: str) -> Status:
    codes = {"statut": item.get("code_statut")} | {
        name: item.get(f"code_{name}{suffix}") for name in ("qualification", "methode")
    }
    if "douteu" in (item.get(f"libelle_qualification{suffix}") or "").lower():
        quality = Quality.SUSPECT
    elif codes["statut"] != _VALIDATED:
        quality = Quality.UNCHECKED
    else:
        quality = Quality.GOOD if codes["qualification"] == _GOOD else Quality.UNKNOWN
    return Status(quality, flags=tuple(f"{name}_{code}" for name, code in codes.items() if code is not None))
