"""Five invented agencies. Every name and every number here is generated; none is a measurement."""

import zlib
from datetime import date
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.series import Quality, TimeSeries
from broker.model.time import parse_zone

LICENCE = "Generated data, free to use; not measurements"
FIRST_DAY, LAST_DAY = date(2021, 1, 1), date(2022, 12, 31)


class Measured(NamedTuple):
    code: str
    name: str
    unit: str
    per_si_unit: float  # how many of its unit make a m3/s, a metre or a millimetre of rain


class Agency(NamedTuple):
    id: str
    name: str
    protocol: str
    path: str
    country: str
    language: str
    zone: str
    discharge: Measured
    level: Measured
    rain: Measured
    stations: tuple[Station, ...]

    @property
    def type(self) -> str:
        return "wof" if self.protocol.startswith("WaterOneFlow") else "files"

    @property
    def settings(self) -> dict[str, str]:
        # WaterML 1.0 has no offsets, so there the operator must know the zone.
        zone = {"timezone": self.zone} if "1.0" in self.protocol else {}
        return {"licence": LICENCE, "country": self.country, "language": self.language, "institution": self.name} | zone


def _station(code: str, name: str, longitude: float, latitude: float) -> Station:
    return Station(code, f"{name} (generated)", longitude=longitude, latitude=latitude)


AGENCIES = (
    Agency(
        *(
            "demo-fr",
            "Agence imaginaire de l'eau",
            "WaterOneFlow 1.1 by SOAP",
            "cuahsi_1_1.asmx",
            "FRA",
            "fr",
            "+01:00",
        ),
        Measured("QMJ", "Débit moyen journalier", "l/s", 1000),
        Measured("H", "Hauteur d'eau", "mm", 1000),
        Measured("RR", "Pluie", "mm", 1),
        (
            _station("F0417", "La Sérène à Pont-d'Été", 2.61, 47.32),
            _station("F0932", "L'Aubière à Châteauneuf", 4.82, 45.11),
        ),
    ),
    Agency(
        *("demo-br", "Agência Fictícia de Águas", "WaterOneFlow 1.0 by SOAP", "cuahsi_1_0.asmx", "BRA", "pt", "-03:00"),
        Measured("VAZ", "Vazão média diária", "m³/s", 1),
        Measured("COTA", "Nível do rio", "cm", 100),
        Measured("CHUVA", "Chuva", "mm", 1),
        (
            _station("00640010", "Rio Paraná em São Fictício", -53.05, -22.61),
            _station("00640220", "Rio Jundiaí em Vila Nenhuma", -47.11, -23.15),
        ),
    ),
    Agency(
        *("demo-ca", "Imaginary Northern Survey", "WaterOneFlow 1.1 by REST", "rest/1_1", "CAN", "en", "-07:00"),
        Measured("00060", "Streamflow", "cfs", 1 / 0.3048**3),
        Measured("00065", "Gage height", "ft", 1 / 0.3048),
        Measured("00045", "Precipitation", "in", 1 / 25.4),
        (
            _station("10XA001", "Nowhere River at Frost Landing", -133.72, 67.45),
            _station("05XB012", "Made-up Creek near Elk Flats", -114.20, 51.05),
        ),
    ),
    Agency(
        *("demo-de", "Erfundenes Landesamt für Gewässer", "a WaterML 2.0 file", "pegel.xml", "DEU", "de", "+01:00"),
        Measured("Q", "Abfluss", "m3/s", 1),
        Measured("W", "Wasserstand", "cm", 100),
        Measured("N", "Niederschlag", "mm", 1),
        (_station("2730010", "Märchenach bei Großdorf", 10.89, 48.37),),
    ),
    Agency(
        *("demo-ar", "Instituto Inventado del Agua", "a NetCDF file", "estaciones.nc", "ARG", "es", "-03:00"),
        Measured("caudal", "Caudal medio diario", "m3 s-1", 1),
        Measured("altura", "Altura hidrométrica", "m", 1),
        Measured("lluvia", "Lluvia", "mm", 1),
        (_station("3050", "Río Paraná en Puerto Ficción", -60.63, -32.94),),
    ),
)


def hydrology(code: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A station's daily rain in mm and flow in m3/s: random storms, draining from a linear reservoir."""
    random = np.random.default_rng(zlib.crc32(code.encode()))
    days = (LAST_DAY - FIRST_DAY).days + 1
    wetness = 0.3 + 0.2 * np.sin(np.arange(days) * 2 * np.pi / 365 + random.uniform(0, 6))
    rain = (random.gamma(0.9, 9, days) * (random.random(days) < wetness)).round(1)
    flow = random.uniform(8, 120) * (0.3 + np.convolve(rain, 0.1 * 0.9 ** np.arange(60))[:days] / 3)
    return rain, flow.round(2)


def series_of(agency: Agency) -> list[TimeSeries]:
    """Daily flow and rain, and the last month's hourly level, at each station."""
    east = np.timedelta64(parse_zone(agency.zone).utcoffset(None), "us")
    days = np.arange(FIRST_DAY, np.datetime64(LAST_DAY) + 1, dtype="M8[D]").astype("M8[us]")
    hours = days[-31] + np.arange(31 * 24) * np.timedelta64(1, "h")
    daily = {"dated": True, "bounds": np.column_stack([days, days + np.timedelta64(1, "D")]) - east}
    series = []
    for station in agency.stations:
        rain, flow = hydrology(station.code)
        level = (0.3 * np.interp(hours.astype(float), days.astype(float), flow) ** 0.4).round(3)
        flow[200:203] = np.nan  # a few days without a reading
        for measured, statistic, time, value in (
            (agency.discharge, Statistic.MEAN, days, flow),
            (agency.rain, Statistic.TOTAL, days, rain),
            (agency.level, Statistic.INSTANTANEOUS, hours - east, level),
        ):
            interval = "P1D" if statistic.aggregates else ""
            record = Record(
                station=replace(station, network=agency.id, zone=agency.zone),
                variable=Variable(
                    measured.code,
                    measured.name,
                    written_unit=measured.unit,
                    statistic=statistic,
                    step=interval or "PT1H",
                    interval=interval,
                ),
                parties=(Party(agency.name),),
                attribution=f"{agency.name} (invented; generated data)",
            )
            columns = daily if interval else {}
            series.append(
                TimeSeries.of(
                    record.identified(), time, (value * measured.per_si_unit).round(4), quality=Quality.GOOD, **columns
                ).spanned()
            )
    return series
