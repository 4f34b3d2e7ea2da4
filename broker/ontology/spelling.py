"""Units as providers write them, in UDUNITS spelling. What is not understood for certain is unknown."""

import re
import unicodedata
from functools import lru_cache

from broker.model.text import fold

Factors = tuple[tuple[str, int], ...]  # symbols and their powers

# Symbols whose case decides their meaning.
_EXACT = {symbol: symbol for symbol in "m s S ms mS mL ML GL mV MW MJ K A V W J t d h g".split()} | {
    "ml": "mL",
    "Ml": "ML",
    "Gl": "GL",
    "M": "m",
    "C": "degC",
    "F": "degF",
    "D": "d",
    "%": "percent",
    "°": "degree",
}
_METRE = "meter metre metro metri"
_NAMES = {
    "m": f"{_METRE} м",
    **{
        symbol: f"{symbol} {russian} "
        + " ".join(prefix + name for prefix in prefixes.split() for name in _METRE.split())
        for symbol, prefixes, russian in (
            ("um", "micro", ""),
            ("mm", "milli mili", "мм"),
            ("cm", "centi zenti", "см"),
            ("dm", "deci", ""),
            ("dam", "deca deka", ""),
            ("hm", "hecto", ""),
            ("km", "kilo chilo quilo", "км"),
        )
    },
    "in": "in inch inches",
    "ft": "ft foot feet",
    "yd": "yd yard",
    "mile": "mi mile",
    "hectare": "ha hectare",
    "L": "l liter litre litro litri л",
    "mL": "milliliter millilitre",
    "ML": "megaliter megalitre",
    "gallon": "gal gallon",
    "Mgallon": "mgal mgallon",
    "acre_foot": "af acft acreft acrefoot acrefeet",
    "s": "sec second seconde secondo segundo seg sekunde с",
    "min": "min minute minuto minuti",
    "h": "hr hour heure hora ora stunde",
    "d": "day jour dia giorno tag",
    "knot": "knot kn kts",
    "ng": "ng nanogram",
    "ug": "ug microgram",
    "mg": "mg milligram milligramme miligramo",
    "g": "gram gramme",
    "kg": "kg kilogram kilogramme",
    "t": "tonne",
    "lb": "lb pound",
    "short_ton": "shortton",
    "mol": "mol mole",
    "mmol": "mmol millimole",
    "umol": "umol micromole",
    "K": "kelvin degk",
    "degC": "degc cel celsius celcius centigrade centigrado centigradi",
    "degF": "degf fahrenheit",
    "degree": "deg degree",
    "Pa": "pa pascal",
    "hPa": "hpa hectopascal",
    "kPa": "kpa kilopascal",
    "mbar": "mb mbar millibar",
    "bar": "bar",
    "mmHg": "mmhg",
    "inHg": "inhg",
    "psi": "psi",
    "J": "joule",
    "kJ": "kj",
    "MJ": "megajoule",
    "W": "watt",
    "kW": "kw",
    "V": "volt",
    "mV": "millivolt",
    "uS": "us microsiemens umho micromho",
    "mS": "millisiemens",
    "percent": "percent percentage pct pourcent porcentaje prozent",
    "ppm": "ppm",
}
_SYMBOLS = {name: symbol for symbol, names in _NAMES.items() for name in names.split()}
_WHOLE = {
    name: spelled
    for spelled, names in {
        "m3/s": "cumec cumecs cms m3s m3ps",
        "ft3/s": "cfs cusec cusecs",
        "L/s": "lps",
        "gallon/min": "gpm",
        "Mgallon/d": "mgd",
        "mile/h": "mph",
        "km/h": "kph kmh",
        "ft/s": "fps",
        "hm3": "mcm",
    }.items()
    for name in names.split()
}
_REWRITES = (
    (r"\s*@ ?25 ?°?C$|\[|_i\]|\]|\.$", ""),  # conductance is always at 25 degrees; UCUM's brackets
    (r"(?:Â?°|\bdeg(?:rees?)?|\bgra(?:dos?|us?|di|d)|\bdegrés?)[ _]?(?=[CFK])", "deg "),
    (r"\bdeg (\w)\b", r"deg\1"),
    (r"\bdeg (?=\w\w)|\binternational ", ""),
    (r"\b(acre|ac)[ _-]+(?=f)|\b(short)[ _](?=ton)|\b(mm|in)[ _/](?=hg)", r"\1\2\3"),
    (r"\b(?:cubic|cu) (\w+)", r"\g<1>3"),
    (r"\b(?:square|sq) (\w+)", r"\g<1>2"),
    (r"\bkubik(\w+)", r"\g<1>3"),
    (r" (?:c[uú]bic[oi]s?|cubes?|cubi)\b", "3"),
    (r" (?:per|por|par|pro|al) ", "/"),
    (r"\^|\*\*", ""),
)
_FACTOR = re.compile(r"([^\W\d]+|%|°)([+-]?[1-4])?")


@lru_cache(maxsize=4096)
def factors(written: str) -> Factors | None:
    text = unicodedata.normalize("NFKC", written.replace("º", "°")).replace("μ", "u").replace("−", "-").strip()
    if text in ("1", "dimensionless"):
        return ()
    if len(text) > 100:
        return None
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    shouted = text.isupper()
    found = []
    for index, part in enumerate(_WHOLE.get(text.lower(), text).split("/")):
        words = re.split(r"[\s.*·]+", part.strip())
        if index and len(words) > 1:
            return None  # "mg/L N" says more than a unit
        for word in words:
            if not (match := _FACTOR.fullmatch(word)):
                return None
            name, folded = match[1], fold(match[1])
            if shouted and index and name == "S":
                name = "s"
            symbol = (
                _EXACT.get(name) or _SYMBOLS.get(folded) or (len(folded) > 3 and _SYMBOLS.get(folded.removesuffix("s")))
            )
            power = int(match[2] or 1) * (-1 if index else 1)
            # Mm3 is a million cubic metres to hydrologists, and 10^18 to everyone else.
            if not symbol or (name in ("Mm", "MM") and power == 3) or name == "Mg":
                return None
            found.append((symbol, power))
    above = [symbol for symbol, power in found if power > 0]
    if len(above) != 1 or (len(found) > 1 and {"degC", "degF"} & {symbol for symbol, _ in found}):
        return None  # "m A.S.L." is no product of units
    return tuple(found)


def udunits(written: str) -> str:
    """Empty where the unit is unknown."""
    if (found := factors(written)) is None:
        return ""
    return " ".join(f"{symbol}{power if power != 1 else ''}" for symbol, power in found) or "1"
