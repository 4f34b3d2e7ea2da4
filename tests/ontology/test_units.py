import importlib.util
import itertools
import re
from importlib.resources import files

import pytest

from broker.model.errors import UsageError
from broker.ontology.references import split
from broker.ontology.spelling import udunits
from broker.ontology.units import conversion, known_unit, same_dimension
from tests.ontology.support import variable, vocabulary
from tests.support import require

SYMBOLS = re.findall(r"^(\w+) =", (files("broker.ontology") / "units.txt").read_text(encoding="utf-8"), re.MULTILINE)


@pytest.mark.parametrize(
    ("spelled", "spellings"),
    {
        "m3 s-1": "m3/s|m³/s|m^3/s|m**3 s**-1|m3.s-1|cumec|cms|CMS|M3/S|m3/sec|cubic meters per second|metros cúbicos por segundo|mètres cubes par seconde|м3/с|куб. м/с|立方米每秒|mc/s|m&#179;/s|mÂ³/s",
        "ft3 s-1": "cfs|CFS|ft3/s|ft³/s|ft^3/s|[ft_i]3/s|cubic feet per second",
        "L s-1": "l/s|L/s|liters per second",
        "ML d-1": "ML/d|Ml/day",
        "mL d-1": "mL/d",
        "degC": "degC|deg C|°C|ºC|℃|Cel|degree celsius|degrees Celsius|DEGREE_CELSIUS|grados centígrados",
        "degF": "degF|DEG F|°F|degree fahrenheit",
        "m": "m|meter|metres|metros|M",
        "ft": "ft|FEET|international foot",
        "mm": "mm|MM|millimeter|milímetros",
        "uS cm-1": "uS/cm|µS/cm|μS/cm|uS/cm @25C|microsiemens per centimeter",
        "mS cm-1": "mS/cm",
        "m s-1": "m/s|meters per second",
        "mg L-1": "mg/L|mg/l|milligrams per liter",
        "percent": "%|percent",
        "mmHg": "mm Hg|mm/Hg",
        "acre_foot": "ac-ft|acre feet",
        "DU": "DU|Dobson units",
        "rad": "rad|radians",
        "degree": "°|deg|Grad|degrees true|°N (0-360)",
        "1": "1|pH|std units|PSU",
        "1e-3": "ppth|‰|parts per thousand",
        "1e6 m3": "million m3|10^6 m3|10⁶ m³|mill. m3|Mio. m³|млн м3",
        "1e3 ft3 s-1": "kcfs|1000 ft3/s",
        "1e-1 mm": "0.1 mm|1/10 mm|mm/10",
        "mm d-1": "mm/day|mm/24h|мм/сут",
        "": "|NTU|Mm3|tons/day|ppt|kt|m*100|m3/s x 1000|168|Mg/L|degC/h|0.1 degC|mg/kg dry|m A|/s",
    }.items(),
)
def test_spellings(spelled, spellings):
    assert {written: udunits(written) for written in spellings.split("|")} == dict.fromkeys(
        spellings.split("|"), spelled
    )


@pytest.mark.parametrize(
    ("written", "unit", "references"),
    [
        ("m ü. NN", "m", ["NN"]),
        ("m+NHN", "m", ["NHN"]),
        ("mNAP", "m", ["NAP"]),
        ("cm t.o.v. NAP", "cm", ["NAP"]),
        ("moh", "m", ["above sea level"]),
        ("m A.S.L.", "m", ["above sea level"]),
        ("m s.n.m.", "m", ["above sea level"]),
        ("mbgl", "m", ["depth below the surface"]),
        ("mg/L as N", "mg L-1", ["as N"]),
        ("mg N/l", "mg L-1", ["as N"]),
        ("mg(NO3)/L", "mg L-1", ["as NO3"]),
        ("mg/l CaCO3", "mg L-1", ["as CaCO3"]),
    ],
)
def test_a_datum_or_basis_in_a_unit_is_noted_and_is_no_target_of_conversion(written, unit, references):
    assert udunits(written) == unit
    assert [*split(written).datums, *split(written).bases] == references
    with pytest.raises(UsageError, match="datum or a basis"):
        known_unit(written)


def test_our_own_spelling_reads_as_itself():
    assert [udunits(symbol) for symbol in SYMBOLS] == SYMBOLS


def test_known_conversions():
    assert conversion("ft3 s-1", "m3 s-1") == (0.028316846592, 0)
    assert conversion("degF", "degC") == pytest.approx((5 / 9, -160 / 9))
    assert conversion("mm", "m3 s-1") is None
    assert conversion("percent", "") is None


@pytest.fixture
def judge():
    require(importlib.util.find_spec("cf_units"), "UDUNITS, through compliance-checker")
    return importlib.import_module("cf_units").Unit


def test_every_conversion_agrees_with_udunits(judge):
    compound = ["1", "1e-3", "1e6 m3", "m3", "m3 m-3", "1e-1 mm", "L m-2", "mol m-2", "1e3 ft3 s-1", "m3 s-1", "J m-2"]
    for one, other in itertools.permutations(SYMBOLS + compound, 2):
        assert judge(one).is_convertible(judge(other)) or not same_dimension(one, other)
        if factors := conversion(one, other):
            assert 7 * factors.scale + factors.offset == pytest.approx(
                judge(one).convert(7.0, judge(other)), rel=2e-7
            ), (one, other)


def test_real_providers_units_are_read_and_none_is_misread(judge):
    rows = [row for row in vocabulary("variable-names.tsv") if row["kind"] != "context"]
    read = [(row, variable(row["variable"], row["unit"]).unit) for row in rows]
    assert [row["unit"] for row, unit in read if unit and judge(unit) != judge(row["udunits"])] == []
    assert sum(bool(unit) or row["udunits"] in ("", "none") for row, unit in read) >= 0.98 * len(rows)
