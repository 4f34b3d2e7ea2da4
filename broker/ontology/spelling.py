"""Units as providers write them, in UDUNITS spelling. What is not understood for certain is unknown."""

import html
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

from broker.model.text import fold
from broker.ontology.references import split

Factors = tuple[tuple[str, int], ...]  # symbols, or a power of ten such as 1e3, and their powers

# Symbols whose case decides their meaning.
_EXACT = {symbol: symbol for symbol in "m s S ms mS dS mL ML GL mV MW MJ MPa DU K A V W J t d h g".split()} | {
    "ml": "mL",
    "Ml": "ML",
    "Gl": "GL",
    "M": "m",
    "C": "degC",
    "F": "degF",
    "С": "degC",  # Cyrillic
    "См": "S",
    "мСм": "mS",
    "D": "d",
    "%": "percent",
    "‰": "1e-3",
    "°": "degree",
}
_METRE = "meter metre metro metri metr metria"
_NAMES = {
    "m": f"{_METRE} mts м метр 米 م متر",
    **{
        symbol: f"{symbol} {others} "
        + " ".join(prefix + name for prefix in prefixes.split() for name in _METRE.split())
        for symbol, prefixes, others in (
            ("um", "micro", ""),
            ("mm", "milli mili", "мм 毫米 مم ملم"),
            ("cm", "centi zenti sentti", "см 厘米 سم"),
            ("dm", "deci", "дм"),
            ("dam", "deca deka", ""),
            ("hm", "hecto", ""),
            ("km", "kilo chilo quilo", "км 千米 公里 كم"),
        )
    },
    "in": "in inch inches pulgada",
    "ft": "ft foot feet pies pieds",
    "yd": "yd yard",
    "mile": "mi mile",
    "hectare": "ha hectare",
    "acre": "ac acre",
    "L": "l liter litre litro litri litr л 升 لتر",
    "mL": "milliliter millilitre",
    "ML": "megaliter megalitre",
    "gallon": "gal gallon",
    "Mgallon": "mgal mgallon",
    "acre_foot": "af acft acreft acrefoot acrefeet",
    "s": "sec second seconde secondo segundo seg sek sekunde sekund с сек 秒 ث ثانية",
    "min": "min minute minuto minuti minuten мин 分钟",
    "h": "hr hour heure hrs hora ora ore stunde stunden uur godz timme timmar tunti ч час 小时 ساعة",
    "d": "day jour dia giorno tag dag doba dygn døgn vrk сут 天 日 يوم",
    "knot": "knot kn kts knoten noeud nudo nodi",
    "ng": "ng nanogram",
    "ug": "ug microgram мкг 微克",
    "mg": "mg milligram milligramme miligramo мг 毫克 ملغ",
    "g": "gram gramme г 克",
    "kg": "kg kilogram kilogramme кг 千克",
    "t": "tonne tonelada metricton т 吨",
    "lb": "lb pound",
    "short_ton": "shortton",
    "mol": "mol mole",
    "mmol": "mmol millimole",
    "umol": "umol micromole",
    "DU": "dobson",
    "K": "kelvin degk",
    "degC": "degc cel celsius celcius centigrade centigrado centigradi 摄氏度",
    "degF": "degf fahrenheit",
    "degree": "deg degree degre grado gradi grad grau graad graden grader градус градусы 度",
    "rad": "rad radian",
    "Pa": "pa pascal",
    "hPa": "hpa hp hectopascal hektopascal гпа 百帕",
    "kPa": "kpa kilopascal",
    "mbar": "mb mbar millibar milibar мбар",
    "cbar": "cbar centibar",
    "dbar": "dbar decibar",
    "MPa": "megapascal",
    "bar": "bar",
    "mmHg": "mmhg",
    "inHg": "inhg",
    "psi": "psi",
    "J": "joule",
    "kJ": "kj",
    "MJ": "megajoule",
    "langley": "langley",
    "W": "watt вт 瓦",
    "kW": "kw kilowatt",
    "V": "volt",
    "mV": "millivolt",
    "uS": "us microsiemens umho micromho мксм",
    "mS": "millisiemens mmho",
    "dS": "decisiemens",
    "S": "siemens",
    "percent": "percent percentage pct pourcent porcentaje prozent procent prosent percento porcento",
    "ppm": "ppm ppmv",
    "ppb": "ppb ppbv",
    "1e-3": "ppth permille promille",
}
_SYMBOLS = {fold(name): symbol for symbol, names in _NAMES.items() for name in names.split()}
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
        "m/s": "mps",
        "1e3 ft3/s": "kcfs",
        "1e3 acre_foot": "taf kaf",
    }.items()
    for name in names.split()
}
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r" ?\(\d+ ?- ?\d+\)$|\((?=\w+\)\^?\d)|(?<=\w)\)(?=\^?\d)", ""),  # a range of values; (hm)^3
        (r"^\((.*)\)$|^\[([^\[\]]*)\]$", r"\1\2"),
        # Conductance is given at 25 degrees unless a name says otherwise. The brackets are UCUM's.
        (r"\s*(?:@|\bat|\bà|\bbei) ?25 ?(?:°|deg(?:rees)?)? ?(?:C|Celsius)?$|\[|_i\]|\]|\.$", ""),
        (r"(%|\bpercent) ?(?:of )?(?:sat\w*|rh|rf|hr|vol|v/v|vwc|full)$|^(?:vol\.?[ -]?|per ?)(?:%|cent)$", "%"),
        (r"^parts? per (?:thousand|mille)$|^per mille?$|^0/00$", "‰"),
        (r"^parts? per million$", "ppm"),
        (r"^(?:deg(?:rees?)?|°) ?(?:N|true|(?:clockwise )?from (?:true )?north)$", "degree"),
        (r"(?:°|\bdeg(?:rees?)?|\bgra(?:dos?|us?|di|den|der|d)|\bdegrés?|\bград)[ _.]*(?=[CFKС])|^o(?=C$)", "deg "),
        (r"\bdeg С$", "degC"),
        (r"\bdeg (\w)\b", r"deg\1"),
        (r"\bdeg (?=\w\w)|\binternational |(?<=dobson) units?", ""),
        (r"\b(?:mm|millimet\w+) of mercury|мм ?рт\.? ?ст", "mmHg"),
        (r"\binch(?:es)? of mercury", "inHg"),
        (r"\bpounds per square inch", "psi"),
        (r"\b(acre|ac)[ _.-]+(?=f)|\b(short|metric)[ _](?=ton)|\b(mm|in)[ _/](?=hg)", r"\1\2\3"),
        (r"\b(?:cubic|cu\.?|kubieke|куб\.?) (\w+)|\bkubik+(\w+)|立方([米])", r"\1\2\g<3>3"),
        (r"\b(?:square|sq\.?) (\w+)|平方(\w+)", r"\1\g<2>2"),
        (r" (?:c[uú]bic[oi]s?|cubes?|cubi)\b", "3"),
        (r" (?:cuadrados?|quadrados?|carrés?)\b", "2"),
        (r"^mc(?=/s)", "m3"),
        (r"^lts?(?=/)", "L"),
        (r" (?:per|por|par|pro|al|pr|na|в) |每", "/"),
        (r"/ ?24 ?h(?:rs?|ours?)?$", "/d"),
        (r"^million gallons?", "Mgal"),
        (r"^(?:millions?(?: of| de)?|mill?[ij]on(?:er|en|i|es)(?: d[ei])?|milhões de) +", "1e6 "),
        (
            r"^(?:mill?\.?|mio\.?|milj\.?|mln\.?|млн\.?) +|^百万",
            "1e6 ",
        ),
        (r"^(?:thousands?(?: of)?|тыс\.?) +", "1e3 "),
        (r"^10(?:\^|\*\*|(?=-))(-?\d)[ *]*", r"1e\1 "),
        (r"^kt(?=/)", "1e3 t"),  # alone, it may be knots
        (r"^1/1(0+) +(.*)|^([^\d].*)/1(0+)$", lambda it: f"1e-{len(it[1] or it[4])} {it[2] or it[3]}"),
        (r"^1(0+) +", lambda found: f"1e{len(found[1])} "),
        (r"^0[.,](0*)1(?: +|$)", lambda found: f"1e-{len(found[1]) + 1} "),
        (r"\^|\*\*", ""),
    )
]
_FACTOR = re.compile(r"([^\W\d]+|[%‰°])([+-]?[1-4])?")
_POWER_OF_TEN = re.compile(r"1e-?[1-9]")
_PURE_NUMBER = re.compile(
    r"1|--?|\[-\]|dimensionless|unitless|adimensional|sans unité|fraction|v/v|psu|pss(?:-?78)?"
    r"|practical salinity units?|(?:(?:unit[ée]s?|unidades?(?: de)?|u\.?) ?)?ph(?:[ _]units?)?"
    r"|(?:std|standard) units?",
    re.IGNORECASE,
)
# Spellings that give no certain factor, but do say what is measured.
_HINTS = [
    (re.compile(pattern, re.IGNORECASE), hint)
    for pattern, hint in (
        (r"[fnj]tu|ntru|fn[rm]?u|fau|unt|nfu|ute|te/?f|емф|(?:nephelometric|formazin|jackson) .*units?", "NTU"),
        (r"ppt", "ppt"),  # per thousand, or per trillion
        (r"(?:cfu|mpn|ufc|nmp|kbe|col\w*|n|#) ?/ ?100 ?ml", "CFU"),
        (r"pcu|hazen|platinum.cobalt units", "PCU"),
        (r"o[ck]tas?|achtel|1/8", "okta"),
        (r"(?:pci|m?bq)/\w+", "Bq"),
        (r"tons?(?: per |/)(?:d|day|dia|año|yr|year)|t/(?:a|yr|year)", "t d-1"),
        (r"tons?", "t"),
        (r"mm\^?3|cfs-days|[万亿](?:m3|立方米)", "m3"),
        (r"[um]eq/l", "mmol L-1"),
    )
]


def plain_text(written: str) -> str:
    """Without HTML entities, UTF-8 that was read as Latin-1, or look-alike characters."""
    if written.isascii() and "&" not in written:
        return written.strip()
    text = html.unescape(written)
    with suppress(UnicodeError):
        text = text.encode("cp1252").decode("utf-8")
    text = re.sub("(?<=10)(?=[⁻³⁶])", "^", text.replace("º", "°").replace("˚", "°"))
    return unicodedata.normalize("NFKC", text).replace("μ", "u").replace("−", "-").strip()


@lru_cache(maxsize=16384)
def factors(written: str) -> Factors | None:
    """A datum or a basis in the unit is left aside: see references.py."""
    if len(written) > 100:
        return None
    text = split(plain_text(written)).rest
    if _PURE_NUMBER.fullmatch(text):
        return ()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    if text.startswith("ml/d"):
        return None  # of a river, these are megalitres, typed in small letters
    shouted = text.isupper()
    found: list[tuple[str, int]] = []
    for index, part in enumerate(_WHOLE.get(text.lower(), text).split("/")):
        words = re.split(r"[\s.*·]+", part.strip())
        if index and len(words) > 1:
            return None  # "mg/L dry" says more than a unit
        for word in words:
            if not found and _POWER_OF_TEN.fullmatch(word):
                found.append((word, 1))
            elif factor := _factor("s" if shouted and index and word == "S" else word):
                found.append((factor[0], -factor[1] if index else factor[1]))
            else:
                return None
    if any(is_number(symbol) and (at or power != 1) for at, (symbol, power) in enumerate(found)):
        return None
    above = [symbol for symbol, power in found if power > 0 and not is_number(symbol)]
    if len(found) > 1 and (len(above) != 1 or {"degC", "degF"} & {symbol for symbol, _ in found}):
        return None  # "m A" is no product of units
    return tuple(found) if found[0][1] > 0 or above else None


def _factor(word: str) -> tuple[str, int] | None:
    if not (match := _FACTOR.fullmatch(word)):
        return None
    name, folded, power = match[1], fold(match[1]), int(match[2] or 1)
    symbol = _EXACT.get(name) or _SYMBOLS.get(folded) or (len(folded) > 3 and _SYMBOLS.get(folded.removesuffix("s")))
    # Mm3 is a million cubic metres to hydrologists, and 10^18 to everyone else.
    if not symbol or (name in ("Mm", "MM", "mm") and power == 3) or name == "Mg":
        return None
    return symbol, power


def is_dash(written: str) -> bool:
    """It stands for a pure number, but also for a unit that nobody filled in."""
    return written.strip("[] ") in ("-", "--")


def is_number(symbol: str) -> bool:
    return symbol[0].isdigit()


def udunits(written: str) -> str:
    """Empty where the unit is unknown."""
    if (found := factors(written)) is None:
        return ""
    return " ".join(f"{symbol}{power if power != 1 else ''}" for symbol, power in found) or "1"


@lru_cache(maxsize=16384)
def evidence(written: str) -> str:
    """What a unit says of the quantity: itself, a unit of its dimension, or the name of a scale such as NTU."""
    if is_dash(text := plain_text(written)):
        return ""
    return udunits(written) or next((hint for pattern, hint in _HINTS if pattern.fullmatch(text)), "")
