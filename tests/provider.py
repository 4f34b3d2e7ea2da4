"""A WaterOneFlow service on loopback, whose generated series a test can change."""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from tests.support import http_server, values

DAY = np.timedelta64(1, "D")


@dataclass
class Gauge:
    """`points` are values, or (value, attributes), by their times as the provider writes them."""

    code: str
    points: dict
    name: str = "Discharge"
    unit: str = "m3/s"
    kind: str = "Continuous"
    minutes: int = 0  # between values, if that is declared
    zone: str = ""

    @property
    def variable_code(self):
        return f"{self.name}-{self.kind}-{self.minutes}".replace(" ", "")

    def variable(self):
        support = 0 if self.kind in ("Continuous", "Cumulative", "Unknown") else self.minutes
        scale = f"""<timeScale isRegular="true"><unit><unitName>minute</unitName></unit><timeSupport>{support}</timeSupport>
            <timeSpacing>{self.minutes}</timeSpacing></timeScale>"""
        return f"""<variable><variableCode>{self.variable_code}</variableCode><variableName>{self.name}</variableName>
            <dataType>{self.kind}</dataType><unit><unitAbbreviation>{self.unit}</unitAbbreviation></unit>{scale * bool(self.minutes)}</variable>"""

    def site(self):
        zone = f'<timeZoneInfo siteUsesDaylightSavingsTime="false"><defaultTimeZone zoneOffset="{self.zone}"/></timeZoneInfo>'
        return f'<siteName>Gauge {self.code}</siteName><siteCode network="N">{self.code}</siteCode>{zone * bool(self.zone)}'


def regular(start, minutes, numbers, offset="Z"):
    times = np.datetime64(start, "s") + np.arange(len(numbers)) * np.timedelta64(minutes, "m")
    return {f"{time}{offset}": number for time, number in zip(times, numbers, strict=True)}


def daily(code, start, numbers, **more):
    return Gauge(code, regular(start, 1440, numbers), **{"kind": "Average", "minutes": 1440} | more)


@dataclass
class Service:
    gauges: list
    asked: list = field(default_factory=list)  # the station, first day and last day of each request for values
    instead: object = None  # may give another reply to such a request, by its station

    def __call__(self, call):
        if "GetSites" in call.path:
            sites = defaultdict(list)
            for each in self.gauges:
                sites[each.code].append(each)
            return f"<sitesResponse>{''.join(map(self._listed, sites.values()))}</sitesResponse>"
        query = dict(parse_qsl(urlsplit(call.path).query))
        code, first, last = query["location"].removeprefix("N:"), query["startDate"][:10], query["endDate"][:10]
        self.asked.append((code, first, last))
        return (self.instead and self.instead(code)) or self.values(code, query["variable"], first, last)

    def values(self, code, variable, first, last):
        (gauge,) = (each for each in self.gauges if (each.code, each.variable_code) == (code, variable))
        points = [
            (time, *np.atleast_1d(point)) for time, point in sorted(gauge.points.items()) if first <= time[:10] <= last
        ]
        return f"""<timeSeriesResponse><timeSeries><sourceInfo>{gauge.site()}</sourceInfo>{gauge.variable()}
            <values>{values(*points)}</values></timeSeries></timeSeriesResponse>"""

    def _listed(self, own):
        series = "".join(
            f"""<series>{each.variable()}<variableTimeInterval><beginDateTime>{min(each.points)}</beginDateTime>
            <endDateTime>{max(each.points)}</endDateTime></variableTimeInterval></series>"""
            for each in own
        )
        return f"<site><siteInfo>{own[0].site()}</siteInfo><seriesCatalog>{series}</seriesCatalog></site>"


@contextmanager
def providing(broker, *gauges, source="s", **settings):
    with http_server(service := Service(list(gauges))) as (url, _):
        broker.add_source(source, "wof", f"{url}/rest/1_1", settings=settings)
        assert not broker.harvest(source).problems
        yield service
