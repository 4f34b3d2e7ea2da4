import csv
import importlib.util
import itertools
import re
from importlib.resources import files

import pytest

from broker.ontology.spelling import udunits
from broker.ontology.units import conversion
from tests.support import SHARED, require

SYMBOLS = re.findall(r"^(\w+) =", (files("broker.ontology") / "units.txt").read_text(encoding="utf-8"), re.MULTILINE)


@pytest.mark.parametrize(
    ("spelled", "spellings"),
    {
        "m3 s-1": "m3/s|m³/s|m^3/s|m**3 s**-1|m3.s-1|cumec|cms|CMS|M3/S|m3/sec|cubic meters per second|metros cúbicos por segundo|mètres cubes par seconde|м3/с",
        "ft3 s-1": "cfs|CFS|ft3/s|ft³/s|ft^3/s|[ft_i]3/s|cubic feet per second",
        "L s-1": "l/s|L/s|liters per second",
        "ML d-1": "ML/d|Ml/day",
        "mL d-1": "ml/d",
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
        "": "|NTU|Mm3|tons/day|mg/L as N|mg/L N|m+NHN|m A.S.L.|m/100|1000 m3/s|m3/s/100|168|Mg/L|degC/h",
    }.items(),
)
def test_spellings(spelled, spellings):
    assert {written: udunits(written) for written in spellings.split("|")} == dict.fromkeys(
        spellings.split("|"), spelled
    )


def test_our_own_spelling_reads_as_itself():
    assert [udunits(symbol) for symbol in SYMBOLS] == SYMBOLS


def test_known_conversions():
    assert conversion("ft3 s-1", "m3 s-1") == (0.028316846592, 0)
    assert conversion("degF", "degC") == pytest.approx((5 / 9, -160 / 9))
    assert conversion("mm", "m3 s-1") is None


@pytest.fixture
def judge():
    require(importlib.util.find_spec("cf_units"), "UDUNITS, through compliance-checker")
    return importlib.import_module("cf_units").Unit


def test_every_conversion_agrees_with_udunits(judge):
    for one, other in itertools.permutations(SYMBOLS, 2):
        judge(one)
        if factors := conversion(one, other):
            assert 7 * factors.scale + factors.offset == pytest.approx(
                judge(one).convert(7.0, judge(other)), rel=2e-7
            ), (one, other)


def test_no_real_providers_unit_is_misread(judge):
    require(SHARED.is_dir(), "the vocabularies in ../shared")
    with (SHARED / "vocabularies/variable-names.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if udunits(row["unit"])]
    assert len(rows) > 80
    assert [row["unit"] for row in rows if judge(udunits(row["unit"])) != judge(row["udunits"])] == []
