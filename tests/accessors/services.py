"""National services on loopback, with generated data. They refuse any parameter that the real ones do not document."""

import json
from datetime import UTC, date, datetime, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

TODAY = datetime.now(UTC).date()
STATIONS = {"00417": (1.5, 47.5), "12E3": (-3.0, 48.0), "7.10": (7.0, 44.0)}


class Service:
    """Each station has `days` of discharge up to yesterday, whose value in m3/s is the day of the month."""

    paged = True

    def __init__(self):
        self.stations, self.days = dict(STATIONS), 25
        self.page, self.cap, self.instead, self.deaf = 10, 10**9, None, False

    def __call__(self, call):
        url = urlsplit(call.path)
        query = dict(parse_qsl(url.query))
        if reply := self.instead and self.instead(url.path):
            return reply
        self.link = lambda **changes: f"http://{call.headers['Host']}{url.path}?{urlencode(query | changes)}"
        try:
            return 206 if isinstance(self, HubEau) else 200, json.dumps(
                self.answer(url.path.strip("/").split("/"), **query)
            )
        except (TypeError, ValueError) as error:
            return 400, json.dumps({"message": str(error)})

    def between(self, first, last):
        """It misreads the window, leaving out its first and its last day."""
        days = (TODAY - timedelta(days=back) for back in range(self.days, 0, -1))
        return [day for day in days if date.fromisoformat(first[:10]) < day < date.fromisoformat(last[:10])]

    def part(self, items, start, **_):
        stop = min(int(start) + self.page, self.cap)
        return items[int(start) : stop], stop if stop < min(len(items), self.cap) else None


class HubEau(Service):
    def answer(self, path, size, cursor=0, **query):
        items = self.listing(**query) if path == ["referentiel", "stations"] else getattr(self, path[0])(**query)
        data, following = self.part(items, cursor)
        return {"count": len(items), "data": data, "next": following and self.link(cursor=following)}

    def listing(self, code_station=""):
        return [
            {
                "code_station": code,
                "libelle_station": "Loire",
                "longitude_station": x,
                "latitude_station": y,
                "en_service": True,
                "code_departement": "41",
            }
            for code, (x, y) in self.stations.items()
            if code in code_station.split(",") or not code_station
        ]

    def obs_elab(self, code_entite, grandeur_hydro_elab, date_debut_obs_elab, date_fin_obs_elab):
        about = {"code_station": "other" if self.deaf else code_entite, "grandeur_hydro_elab": grandeur_hydro_elab}
        return [
            about | {"date_obs_elab": str(day), "resultat_obs_elab": 1000.0 * day.day}
            for day in self.between(date_debut_obs_elab, date_fin_obs_elab)
        ]

    def observations_tr(self, code_entite, grandeur_hydro, date_fin_obs, date_debut_obs=None):
        if date_debut_obs and date.fromisoformat(date_debut_obs) < TODAY - timedelta(days=28):
            raise ValueError("date_debut_obs is over a month ago")
        about = {"code_station": code_entite, "grandeur_hydro": grandeur_hydro}
        return [
            about
            | {
                "date_obs": f"{day}T12:00:00Z",
                "resultat_obs": 1000.0 * day.day,
                "code_systeme_alti_serie": 3 if day == TODAY - timedelta(days=1) else 31,
            }
            for day in reversed(self.between(date_debut_obs or "1900-01-01", date_fin_obs))
        ]


class GeoMet(Service):
    def answer(self, path, f, limit, offset=0, STATION_NUMBER="", datetime="", sortby=""):
        if path[0] == "hydrometric-stations":
            items = [
                {
                    "geometry": {"coordinates": at},
                    "properties": {"STATION_NUMBER": code, "STATION_NAME": "NITH", "REAL_TIME": 1},
                }
                for code, at in self.stations.items()
                if STATION_NUMBER in ("", code)
            ]
        else:
            name, clock = ("DATE", "") if path[0] == "hydrometric-daily-mean" else ("DATETIME", "T12:00:00Z")
            about = {"STATION_NUMBER": "other" if self.deaf else STATION_NUMBER, "LEVEL": None}
            items = [
                {"properties": about | {name: f"{day}{clock}", "DISCHARGE": day.day}}
                for day in self.between(*datetime.split("/"))
            ]
        features, following = self.part(items, offset)
        return {
            "features": features,
            "numberMatched": len(items),
            "links": [{"rel": "next", "href": self.link(offset=following)}] * bool(following),
        }


class PegelOnline(Service):
    paged = False

    def answer(self, path, includeTimeseries=None, start=None, end=None):
        if path == ["stations.json"] and includeTimeseries == "true":
            series = [{"shortname": "Q", "longname": "ABFLUSS", "unit": "m³/s"}]
            return [
                {
                    "uuid": f"u{code}",
                    "number": code,
                    "longname": "EDER",
                    "longitude": x,
                    "latitude": y,
                    "water": {"longname": "EDER"},
                    "timeseries": series,
                }
                for code, (x, y) in self.stations.items()
            ]
        if path[1][1:] not in self.stations or path[2:] != ["Q", "measurements.json"]:
            raise ValueError(path)
        return [{"timestamp": f"{day}T12:00:00+01:00", "value": day.day} for day in self.between(start, end)]


SERVICES = {"hubeau": HubEau, "geomet": GeoMet, "pegelonline": PegelOnline}
