"""Providers on loopback, with generated data. Each refuses any parameter that the real one does not document."""

import json
import re
from datetime import UTC, date, datetime, timedelta
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support import values, waterml1, waterml2

TODAY = datetime.now(UTC).date()
STATIONS = {"00417": (1.5, 47.5), "12E3": (-3.0, 48.0), "7.10": (7.0, 44.0)}
KEY = "a-generated-key"


def milliseconds(day, hour=12):
    return int(datetime(day.year, day.month, day.day, hour, tzinfo=UTC).timestamp() * 1000)


class Service:
    """Each station has `days` of discharge up to yesterday, whose value in m3/s is the day of the month."""

    counts = False  # it shows when a reply is not whole
    echoes = True  # its values say whose they are
    key_header = ""
    path = ""  # of its address
    prefix = ""  # of its stations' codes
    variable = "Discharge"  # by which a source is limited to it

    def __init__(self):
        self.stations, self.days = dict(STATIONS), 25
        self.page, self.cap, self.instead, self.deaf = 10, 10**9, None, False

    def __call__(self, call):
        url = urlsplit(call.path)
        pairs = parse_qsl(url.query, keep_blank_values=True)
        query = {re.sub(r"\W", "_", name).lstrip("_") + "_" * (name == "from"): value for name, value in pairs}
        if reply := self.instead and self.instead(url.path):
            return reply
        if self.key_header and call.headers.get(self.key_header) != KEY:
            return 401, ""

        def link(**changes):
            return f"http://{call.headers['Host']}{url.path}?{urlencode(dict(pairs) | changes)}"

        try:
            reply = self.answer([*map(unquote, url.path.strip("/").split("/"))], link, **query)
        except (TypeError, ValueError, KeyError) as error:
            return 400, json.dumps({"message": repr(error)})
        if isinstance(reply, str | tuple):
            return reply
        return 206 if isinstance(self, HubEau) else 200, json.dumps(reply)

    @property
    def first(self):
        return TODAY - timedelta(days=self.days)

    def own(self, code):
        return "other" if self.deaf else code

    def named(self, codes):
        return [(code, x, y) for code, (x, y) in self.stations.items() if not codes or code in codes.split(",")]

    def between(self, first, last):
        """It misreads the window, leaving out its first and its last day."""
        days = (TODAY - timedelta(days=back) for back in range(self.days, 0, -1))
        return [day for day in days if date.fromisoformat(first[:10]) < day < date.fromisoformat(last[:10])]

    def part(self, items, start):
        stop = min(int(start) + self.page, self.cap)
        return items[int(start) : stop], stop if stop < min(len(items), self.cap) else None

    def features(self, items, link, offset, **more):
        features, following = self.part(items, offset)
        return {
            "features": features,
            "links": [{"rel": "next", "href": link(offset=following)}] * bool(following),
            **more,
        }


class HubEau(Service):
    counts, variable = True, "QmnJ"

    def answer(self, path, link, size, cursor=0, **query):
        items = self.listing(**query) if path == ["referentiel", "stations"] else getattr(self, path[0])(**query)
        data, following = self.part(items, cursor)
        return {"count": len(items), "data": data, "next": following and link(cursor=following)}

    def listing(self, code_station="", bbox=""):
        return [
            {"code_station": code, "libelle_station": "Loire", "longitude_station": x, "latitude_station": y}
            | {"en_service": True, "code_departement": "41"}
            for code, x, y in self.named(code_station)
        ]

    def obs_elab(self, code_entite, grandeur_hydro_elab, date_debut_obs_elab, date_fin_obs_elab="9999-01-01"):
        about = {"code_station": self.own(code_entite), "grandeur_hydro_elab": grandeur_hydro_elab}
        days = self.between(date_debut_obs_elab, date_fin_obs_elab)
        return [about | {"date_obs_elab": str(day), "resultat_obs_elab": 1000.0 * day.day} for day in days]

    def observations_tr(self, code_entite, grandeur_hydro, date_fin_obs="9999-01-01", date_debut_obs=None):
        if date_debut_obs and date.fromisoformat(date_debut_obs) < TODAY - timedelta(days=28):
            raise ValueError("date_debut_obs is over a month ago")
        return [
            {"code_station": code_entite, "grandeur_hydro": grandeur_hydro, "date_obs": f"{day}T12:00:00Z"}
            | {"resultat_obs": 1000.0 * day.day, "code_systeme_alti_serie": 3 if (TODAY - day).days == 1 else 31}
            for day in reversed(self.between(date_debut_obs or "1900-01-01", date_fin_obs))
        ]


class GeoMet(Service):
    counts = True

    def answer(self, path, link, f, limit, offset=0, STATION_NUMBER="", datetime="", sortby="", bbox=""):
        if path[0] == "hydrometric-stations":
            items = [
                {
                    "geometry": {"coordinates": at},
                    "properties": {"STATION_NUMBER": code, "STATION_NAME": "NITH", "REAL_TIME": 1},
                }
                for code, *at in self.named(STATION_NUMBER)
            ]
        else:
            name, clock = ("DATE", "") if path[0] == "hydrometric-daily-mean" else ("DATETIME", "T12:00:00Z")
            about = {"STATION_NUMBER": self.own(STATION_NUMBER), "LEVEL": None}
            days = self.between(*datetime.split("/"))
            items = [{"properties": about | {name: f"{day}{clock}", "DISCHARGE": day.day}} for day in days]
        return self.features(items, link, offset, numberMatched=len(items))


class PegelOnline(Service):
    echoes, variable = False, "Q"

    def answer(self, path, link, includeTimeseries=None, start=None, end=None, ids=""):
        if path == ["stations.json"] and includeTimeseries == "true":
            about = {
                "longname": "EDER",
                "water": {"longname": "EDER"},
                "timeseries": [{"shortname": "Q", "longname": "ABFLUSS", "unit": "m³/s"}],
            }
            return [
                about | {"uuid": f"u{code}", "number": code, "longitude": x, "latitude": y}
                for code, x, y in self.named(ids)
            ]
        if path[1][1:] not in self.stations or path[2:] != ["Q", "measurements.json"]:
            raise ValueError(path)
        return [{"timestamp": f"{day}T12:00:00+01:00", "value": day.day} for day in self.between(start, end)]


class Usgs(Service):
    key_header, prefix, variable = "X-Api-Key", "USGS-", "00060"

    def answer(self, path, link, f, limit, offset=0, **query):
        return self.features(getattr(self, path[0].replace("-", "_"))(**query), link, offset)

    def time_series_metadata(self, monitoring_location_id="", parameter_code="", bbox=""):
        about = {
            "parameter_code": "00060",
            "parameter_name": "Discharge",
            "unit_of_measure": "m^3/s",
            "statistic_id": "00003",
        }
        about |= {
            "computation_period_identifier": "Daily",
            "begin": f"{self.first}T00:00:00",
            "end": f"{TODAY}T00:00:00",
        }
        return [
            {
                "id": f"ts{code}",
                "geometry": {"coordinates": at},
                "properties": about | {"monitoring_location_id": f"USGS-{code}"},
            }
            for code, *at in self.named(monitoring_location_id.replace("USGS-", ""))
        ]

    def monitoring_locations(self, id):
        return [{"id": each, "properties": {"monitoring_location_name": "A CREEK"}} for each in id.split(",")]

    def daily(self, monitoring_location_id, parameter_code, time_series_id, time, skipGeometry):
        about = {"monitoring_location_id": self.own(monitoring_location_id), "time_series_id": time_series_id}
        return [
            {"properties": about | {"time": str(day), "value": str(day.day)}} for day in self.between(*time.split("/"))
        ]


class Nwis(Service):
    variable = "00060"

    def answer(self, path, link, format, sites="", parameterCd="", **query):
        return self.site(sites, **query) if path == ["site"] else self.dv(sites, **query)

    def site(self, sites, seriesCatalogOutput, outputDataTypeCd, hasDataTypeCd, huc="", bBox=""):
        if sum(map(bool, (sites, huc, bBox))) != 1:
            raise ValueError("one major filter is needed")
        if huc not in ("", "02"):
            return 404, ""
        names = "site_no station_nm dec_long_va dec_lat_va data_type_cd parm_cd stat_cd ts_id loc_web_ds begin_date end_date"
        rows = [names.split(), ["5s"] * 11]
        rows += (
            [code, "A CREEK", x, y, "dv", "00060", "00003", 7, "", self.first, TODAY]
            for code, x, y in self.named(sites)
        )
        return "#\n" + "".join("\t".join(map(str, row)) + "\n" for row in rows)

    def dv(self, sites, statCd, startDT, endDT):
        variable = {"variableCode": [{"value": "00060"}], "unit": {"unitCode": "m3/s"}}
        variable["options"] = {"option": [{"name": "Statistic", "optionCode": statCd}]}
        blocks = [
            {
                "method": [{"methodID": id}],
                "value": [
                    {"value": str(day.day * scale), "dateTime": f"{day}T00:00:00.000"}
                    for day in self.between(startDT, endDT)
                ],
            }
            for id, scale in ((6, 100), (7, 1))
        ]
        series = {"sourceInfo": {"siteCode": [{"value": self.own(sites)}]}, "variable": variable, "values": blocks}
        return {"value": {"timeSeries": [series]}}


class EnvironmentAgency(Service):
    counts, variable = True, "flow"

    def answer(self, path, link, limit=100, offset=0, station="", mineq_date=None, maxeq_date=None):
        if path[-1] == "readings":
            measure = {"@id": f"http://ea/measures/{self.own(path[1])}"}
            items = [
                {"measure": measure, "dateTime": f"{day}T09:00:00", "value": day.day, "quality": "Good"}
                for day in self.between(mineq_date, maxeq_date)
            ]
        elif path == ["measures.json"]:
            about = {
                "parameter": "flow",
                "parameterName": "Flow",
                "period": 86400,
                "valueType": "mean",
                "unitName": "m3/s",
            }
            items = [
                about | {"@id": f"http://ea/measures/{code}-flow", "station": {"@id": f"http://ea/stations/{code}"}}
                for code, *_ in self.named(station)
            ]
        else:
            codes = "".join(path[1:]).removesuffix(".json")
            items = [
                {"@id": f"http://ea/stations/{code}", "label": ["Bridge", "Pont"], "long": x, "lat": y}
                for code, x, y in self.named(codes)
            ]
        limit = min(int(limit), self.cap if mineq_date else 2)
        return {"meta": {"limit": limit}, "items": items[int(offset) :][:limit]}


class Nve(Service):
    counts, key_header, variable = True, "X-API-Key", "1001"

    def answer(self, path, link, **query):
        return {"data": getattr(self, path[0])(**query)}

    def Stations(self, Active, StationId=""):
        kind = {"resTime": 1440, "method": "Mean", "dataFromTime": f"{self.first}T11:00:00Z"}
        series = {
            "parameter": 1001,
            "parameterName": "Vannføring",
            "versionNo": 1,
            "unit": "m³/s",
            "resolutionList": [kind],
        }
        return [
            {"stationId": code, "stationName": "Foss", "longitude": x, "latitude": y, "seriesList": [series]}
            for code, x, y in self.named(StationId)
        ]

    def Observations(self, StationId, Parameter, ResolutionTime, ReferenceTime, VersionNumber):
        values = [
            {"time": f"{day}T11:00:00Z", "value": day.day, "quality": 2}
            for day in self.between(*ReferenceTime.split("/"))
        ]
        about = {"stationId": self.own(StationId), "parameter": int(Parameter), "unit": "m³/s"}
        return [about | {"observationCount": len(values), "observations": values[: self.cap]}]


class Smhi(Service):
    variable = "1"

    def answer(self, path, link):
        if len(path) == 2:
            about = {"name": "ABISKO", "active": True, "from": milliseconds(self.first), "to": milliseconds(TODAY)}
            found = [about | {"key": code, "longitude": x, "latitude": y} for code, x, y in self.named("")]
            return {"unit": "m³/s", "station": found * (path[1] == "1.json")}
        if path[4:] != ["period", "corrected-archive", "data.json"]:
            return 404, ""
        values = [
            {"date": milliseconds(day - timedelta(1), 22), "value": day.day, "quality": "G"}
            for day in self.between("1900-01-01", "9999-01-01")
        ]
        return {"station": {"key": self.own(path[3])}, "parameter": {"unit": "m³/s"}, "value": values}


class Ana(Service):
    variable = "Vazao"

    def answer(self, path, link, **query):
        rows = getattr(self, path[0])(**query) or [{"Error": "Sem dados para esta estação no período solicitado!"}]
        cells = "".join(
            "<Table>" + "".join(f"<{name}>{text}</{name}>" for name, text in row.items()) + "</Table>" for row in rows
        )
        return f"<DataSet><diffgram><Rows>{cells}</Rows></diffgram></DataSet>"

    def ListaEstacoesTelemetricas(self, statusEstacoes, origem):
        return [
            {"CodEstacao": code, "NomeEstacao": "MOURA", "Longitude": x, "Latitude": y, "StatusEstacao": "Ativo"}
            for code, x, y in self.named("")
        ]

    def DadosHidrometeorologicos(self, codEstacao, dataInicio, dataFim):
        days = self.between(*(str(datetime.strptime(each, "%d/%m/%Y")) for each in (dataInicio, dataFim)))
        return [
            {"CodEstacao": self.own(codEstacao), "DataHora": f"{day} 09:00:00 ", "Vazao": day.day} for day in days[::-1]
        ]


class Ina(Service):
    echoes, variable = False, "Qmd"

    def answer(self, path, link, **query):
        kinds = {
            "variables": [{"id": 40, "var": "Qmd", "datatype": "Average", "timeSupport": {"days": 1}}],
            "unidades": [{"id": 10, "abrev": "m^3/s"}],
            "procedimientos": [{"id": 1, "nombre": "medición directa"}],
        }
        return kinds.get(path[-1]) or getattr(self, path[-1])(**query)

    def series(self, format, estacion_id="", offset=0):
        about = {"nombre": "Andresito", "var_id": 40, "unit_id": 10, "proc_id": 1, "var_nombre": "Caudal medio diario"}
        about |= {"timestart": f"{self.first}T00:00:00-03:00", "timeend": f"{TODAY}T00:00:00-03:00"}
        items = [
            {"geometry": {"coordinates": at}, "properties": about | {"estacion_id": code, "series_id": code}}
            for code, *at in self.named(estacion_id)
        ]
        return {
            "features": items[int(offset) :][:2],
            "total": str(len(items)),
            "is_last_page": int(offset) + 2 >= len(items),
        }

    def getObservaciones(self, tipo, series_id, timestart, timeend, format, no_id):
        return "".join(
            f"{day}T03:00:00.000Z,{day + timedelta(1)}T03:00:00.000Z,{day.day}\n"
            for day in self.between(timestart, timeend)
        )


class Kiwis(Service):
    counts, variable = True, "Discharge"

    def answer(self, path, link, service, type, datasource, request, format, returnfields, **query):
        return getattr(self, request)(returnfields.split(","), **query)

    def getStationList(self, fields):
        return self.getTimeseriesList(fields, ",".join(self.stations))

    def getTimeseriesList(self, fields, station_no, parametertype_name="", ts_name=""):
        about = {
            "station_name": "Zichem",
            "ts_name": "DagGem",
            "ts_shortname": "Day.Mean",
            "ts_spacing": "P1D",
            "ts_unitsymbol": "cumec",
        }
        about |= {
            "parametertype_name": "Discharge",
            "from": f"{self.first}T00:00:00.000+10:00",
            "to": f"{TODAY}T00:00:00.000+10:00",
        }
        fields = [name for field in fields for name in (["from", "to"] if field == "coverage" else [field])]
        rows = [
            about | {"station_no": code, "ts_id": code, "station_longitude": x, "station_latitude": y}
            for code, x, y in self.named(station_no)
        ]
        return [fields, *([str(row[name]) for name in fields] for row in rows)] if rows else ["No matches."]

    def getTimeseriesValues(self, fields, ts_id, from_, to):
        if len(days := self.between(from_, to)) > self.cap:
            return (
                500,
                '{"type": "error", "code": "TooManyResults", "message": "Maximum number of timeseries values surpassed"}',
            )
        data = [[f"{day}T00:00:00.000+10:00", day.day, 10, 603] for day in days]
        return [{"ts_id": self.own(ts_id), "rows": str(len(data)), "columns": ",".join(fields), "data": data}]


class Hilltop(Service):
    variable = "Flow"

    def answer(self, path, link, Service, Request, **query):
        return f"<HilltopServer>{getattr(self, Request)(**query)}</HilltopServer>"

    def SiteList(self, Location):
        return "".join(
            f'<Site Name="{code}"><Latitude>{y}</Latitude><Longitude>{x}</Longitude></Site>'
            for code, x, y in self.named("")
        )

    def MeasurementList(self, Site):
        return "".join(
            f"""<DataSource Name="Water Level"><TSType>{kind}</TSType><Interpolation>Instant</Interpolation><From>{self.first}T00:00:00</From>
            <To>{TODAY}T00:00:00</To><Measurement Name="Flow"><RequestAs>Flow [Water Level]</RequestAs><Units>l/s</Units></Measurement></DataSource>"""
            for kind in ("StdSeries", "StdQualSeries")
        )

    def GetData(self, Site, Measurement, From, To):
        if Measurement != "Flow [Water Level]" or not (days := self.between(From, To)):
            return "<Error>No data from then to then</Error>"
        points = "".join(f"<E><T>{day}T18:00:00</T><I1>{day.day * 1000}</I1></E>" for day in days)
        item = '<ItemInfo ItemNumber="1"><ItemName>Flow</ItemName><Units>l/s</Units></ItemInfo>'
        return f'<Measurement SiteName="{self.own(Site)}"><DataSource>{item}</DataSource><Data>{points}<Gap/></Data></Measurement>'


class SensorThings(Service):
    counts, echoes = True, False

    def answer(self, path, link, orderby, top, count, filter="", expand="", skip=0):
        if path == ["Datastreams"] and expand == "Thing/Locations,ObservedProperty":
            items = [
                {
                    "@iot.id": f"d'{code}",
                    "name": "Q",
                    "ObservedProperty": {"name": "Discharge"},
                    "unitOfMeasurement": {"symbol": "m3/s"},
                }
                | {
                    "Thing": {
                        "@iot.id": code,
                        "name": "Weir",
                        "Locations": [{"location": {"type": "Point", "coordinates": at}}],
                    }
                }
                for code, *at in self.named(",".join(re.findall("Thing/id eq '(.*?)'", filter)))
            ]
        elif re.fullmatch(r"Datastreams\('d''.*'\)", path[0]) and path[1] == "Observations":
            days = self.between(*re.fullmatch(r"phenomenonTime ge (\S+) and phenomenonTime le (\S+)", filter).groups())
            items = [{"phenomenonTime": f"{day}T12:00:00.000Z", "result": day.day} for day in days]
        value, following = self.part(items, skip)
        # As a server behind a proxy does, it names a host that only it knows.
        onward = following and re.sub("//[^/]*", "//127.0.0.1:9", link(**{"$skip": following}), count=1)
        return {"@iot.count": len(items), "value": value} | ({"@iot.nextLink": onward} if onward else {})


class Esri(Service):
    def answer(self, path, link, f, where="", returnIdsOnly="", outFields="", outSR="", returnGeometry=""):
        fields = {"OBJECTID": "OID", "SITE_NO": "String", "OBS_DATE": "Date", "Q": "Double"}
        if path == [""]:
            return {"layers": [{"id": 0}]}
        if path == ["0"]:
            return {
                "name": "Gauges",
                "fields": [
                    {"name": name, "type": f"esriFieldType{kind}", "alias": {"Q": "Discharge (m3/s)"}.get(name)}
                    for name, kind in fields.items()
                ],
            }
        days = self.between(*(re.findall("DATE '(.*?)'", where) or ("1900-01-01", "9999-01-01")))
        low, high = map(int, re.findall(r"OBJECTID [<>]= (\d+)", where) or (0, 10**9))
        asked = "".join(re.findall("SITE_NO = '(.*?)'", where))
        found = {
            id: {
                "attributes": {"SITE_NO": self.own(code), "OBS_DATE": milliseconds(day), "Q": day.day},
                "geometry": {"x": x, "y": y},
            }
            for code, x, y in self.named(asked)
            for day in days
            if low <= (id := day.toordinal() * 10 + list(self.stations).index(code)) <= high
        }
        if returnIdsOnly:
            return {"objectIdFieldName": "OBJECTID", "objectIds": list(found) or None}
        return {"features": list(found.values())[: self.page]}


class Sos(Service):
    def answer(self, path, link, service, request, version="", **query):
        return getattr(self, request)(**query)

    def GetCapabilities(self, acceptVersions):
        return '<Capabilities version="2.0.0"><Operation name="GetDataAvailability"/></Capabilities>'

    def GetFeatureOfInterest(self, spatialFilter="", featureOfInterest=""):
        points = (
            f"<featureMember><MonitoringPoint><identifier>{code}</identifier><shape><Point><pos>{y} {x}</pos></Point></shape></MonitoringPoint></featureMember>"
            for code, x, y in self.named(featureOfInterest)
        )
        return f"<GetFeatureOfInterestResponse>{''.join(points)}</GetFeatureOfInterestResponse>"

    def GetDataAvailability(self, featureOfInterest):
        member = f'<procedure href="p"/><observedProperty href="Q" title="Discharge"/><featureOfInterest href="{featureOfInterest}"/>'
        return f"<GetDataAvailabilityResponse><dataAvailabilityMember>{member}</dataAvailabilityMember></GetDataAvailabilityResponse>"

    def GetObservation(self, featureOfInterest, procedure, observedProperty, temporalFilter):
        days = self.between(*temporalFilter.removeprefix("om:phenomenonTime,").split("/"))
        feature = f'<om:featureOfInterest x:href="{self.own(featureOfInterest)}"/>'
        return waterml2(*((f"{day}T12:00:00Z", day.day) for day in days), feature=feature)


class Whos(Service):
    counts = True

    def answer(
        self,
        path,
        link,
        expandFeatures="",
        limit="",
        localFeatureIdentifier="",
        resumptionToken=0,
        west="",
        south="",
        east="",
        north="",
        **query,
    ):
        if query:
            return {"member": [self.values(**query)], "completed": True}
        members, following = self.part(
            [self.member(*each) for each in self.named(localFeatureIdentifier)], resumptionToken
        )
        return {
            "member": members,
            "completed": not following,
            "resumptionToken": str(following),
            "total": len(self.named(localFeatureIdentifier)),
        }

    def member(self, code, x=0, y=0):
        feature = {
            "id": f"f{code}",
            "name": "Weir",
            "shape": {"coordinates": [x, y]},
            "parameter": [{"name": "identifier", "value": code}],
        }
        result = {"defaultPointMetadata": {"uom": "m3/s", "interpolationType": {"title": "Continuous"}}, "points": []}
        return {
            "id": self.own(code),
            "featureOfInterest": feature,
            "observedProperty": {"title": "Discharge"},
            "result": result,
        }

    def values(self, observationIdentifier, includeData, beginPosition, endPosition):
        member = self.member(observationIdentifier)
        if len(days := self.between(beginPosition, endPosition)) > self.cap:
            raise ValueError("too many values")
        member["result"]["points"] = [{"time": {"instant": f"{day}T12:00:00Z"}, "value": day.day} for day in days]
        return member


class Wof(Service):
    path = "/rest/1_1"

    def answer(self, path, link, location="", variable="", startDate="", endDate=""):
        if path[-1] == "GetValues":
            points = ((f"{day}T12:00:00Z", day.day) for day in self.between(startDate, endDate))
            return waterml1(values(*points), code=self.own(location.removeprefix("N:")))
        series = (
            "<series><variable><variableCode>Q</variableCode><variableName>Discharge</variableName></variable></series>"
        )
        sites = (
            f"<site><siteInfo><siteCode>{code}</siteCode><latitude>{y}</latitude><longitude>{x}</longitude></siteInfo><seriesCatalog>{series}</seriesCatalog></site>"
            for code, x, y in self.named("")
        )
        return f"<sitesResponse>{''.join(sites)}</sitesResponse>"


SERVICES = {each.__name__.lower().replace("environmentagency", "ea"): each for each in Service.__subclasses__()}
