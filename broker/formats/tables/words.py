"""The words that tables use for their columns and for the facts above them, in the languages of large agencies."""

import re
import unicodedata
from enum import StrEnum, auto
from functools import lru_cache

from broker.model.errors import UsageError
from broker.model.record import Statistic
from broker.model.text import fold
from broker.model.time import parse_zone


class Role(StrEnum):
    NONE = ""
    TIME = auto()
    START = auto()
    END = auto()
    YEAR = auto()
    MONTH = auto()
    DAY = auto()
    HOUR = auto()
    MINUTE = auto()
    ZONE = auto()
    CODE = auto()  # of a station
    STATION = auto()  # its code or its name
    GAUGE = auto()  # a station, or else what it reads
    ID = auto()  # of a station, or of the row
    STATION_NAME = auto()
    NAME = auto()
    LATITUDE = auto()
    LONGITUDE = auto()
    ELEVATION = auto()
    DATUM = auto()
    RIVER = auto()
    VARIABLE = auto()
    VARIABLE_NAME = auto()
    SERIES = auto()
    VALUE = auto()
    UNIT = auto()
    STATISTIC = auto()
    DEPTH = auto()
    BASIS = auto()
    NODATA = auto()
    FLAG = auto()
    CENSORED = auto()
    LICENCE = auto()
    ATTRIBUTION = auto()
    PARTIAL = auto()
    OTHER = auto()  # known to hold no values


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_STATION = _any(
    "stations?(?:ens)? stn site (?:monitoring)?location messstellen? estacion estacao stazione stasjons? posto "
    "stacj[ai] stanice postaja locatie meetpunt станция пост 站点 测站 観測所"
)
_GAUGE = _any("gauge gage pegel well borehole")
_ID = _any("id no nr num number nummer numero code cod codigo codice kod identifier ref reference key код")
_NAME = _any("name nom nombre nome naam namn navn nazwa libelle label название")
_OF = _any("de dela del da di") + "?"
_WHEN = _any(
    "date time datum zeit(?:punkt|stempel)? uhrzeit fecha data hora heure horodate ora dato tid(?:spunkt)? tijd czas "
    "pvm aika дата время 日期 时间 日付 日時"
)
_BESIDE = _any("and et y e und stamp obs(?:ervation)? sample reading result phenomenon local utc gmt")
_VARIABLE = _any("variable parameter parametre parametro grandeur(?:hydro)? variavel measure(?:ment)?type property")
_PATTERNS = {
    Role.TIME: f"{_BESIDE}*(?:{_WHEN}{_BESIDE}*)+|utc|t|dt|ds|when|dateof\\w+|(?:yyyy|mm|dd|hh|ss){{3,}}",
    Role.START: f"{_WHEN}*(?:period|interval)?(?:start|begin|from|von|debut|inicio|desde){_WHEN}*",
    Role.END: f"{_WHEN}*(?:period|interval)?(?:end|to|bis|fin|fim|hasta){_WHEN}*",
    Role.YEAR: "year|yr|yyyy|jahr|annee|ano|anno|ar|jaar|rok|год|年",
    Role.MONTH: "month|mon|monat|mois|mes|mese|manad|maand|miesiac|месяц|月",
    Role.DAY: "day|dd|tag|jour|dia|giorno|dag|dzien|день|日",
    Role.HOUR: "hour(?:ending)?|hr|hh|hhmm|stunde",
    Role.MINUTE: "minutes?|minuto",
    Role.ZONE: "(?:time)?zone|tz(?:cd)?|utcoffset|zeitzone|zeitbezug|fuseauhoraire|zonahoraria|fusohorario",
    Role.STATION_NAME: f"(?:{_STATION}|{_GAUGE}){_NAME}|{_NAME}{_OF}{_STATION}",
    Role.CODE: f"(?:{_STATION}|{_GAUGE}){_ID}|{_ID}{_OF}{_STATION}|(?:hzb|grdc|wmo|usgs){_ID}",
    Role.STATION: _STATION,
    Role.GAUGE: _GAUGE,
    Role.ID: _ID,
    Role.NAME: _NAME,
    Role.LATITUDE: f"{_STATION}?(?:lat|latitude?|latitudine|breite|breitengrad)(?:dd|deg|wgs84)?",
    Role.LONGITUDE: f"{_STATION}?(?:lon|long|lng|longitude?|longitudine|lange|langengrad)(?:dd|deg|wgs84)?",
    Role.ELEVATION: f"{_STATION}?(?:elevation|elev|altitude?|alt)",
    Role.DATUM: "verticaldatum",
    Role.RIVER: "river(?:name)?|gewasser|coursdeau|rio|waterbody",
    Role.VARIABLE_NAME: f"{_STATION}?{_VARIABLE}(?:type)?{_NAME}|{_NAME}{_OF}{_VARIABLE}|datatypename",
    Role.VARIABLE: f"{_VARIABLE}{_ID}?|param|var|element|determinand|characteristicname",
    Role.SERIES: f"(?:ts|(?:time)?series|(?:export)?zeitreihe|sensor|method)(?:{_ID}|{_NAME})?",
    Role.VALUE: "(?:data|result|obs)?values?|val|valeur|(?:mess)?werte?|valor|valore|waarde|varde|verdi|resultat?"
    "|reading|measurement|wartosc|значение",
    Role.UNIT: "(?:ts|datatype|value)?units?(?:symbol|code|ofmeasure(?:ment)?)?|uom|einheit|unite|unidade?|unita"
    "|enhet|eenheid|jednostka",
    Role.STATISTIC: "statistics?|stat|aggregation|datatypemeasurementtype",
    Role.DEPTH: "(?:sample|sensor)?depth|tiefe|profondeur|profundidade?",
    Role.BASIS: "basis",
    Role.NODATA: "nodata(?:value)?|missingvalues?|fillvalue|fehlwert",
    Role.CENSORED: "censored",
    Role.LICENCE: "licen[cs]e|lizenz",
    Role.ATTRIBUTION: "attribution|quelle",
    Role.PARTIAL: "partial",
    Role.OTHER: f"index|row|record|unnamed\\d*|[xy]|easting|northing|count|interpolationtype|concept|source|history"
    f"|warnings|notes?|comments?|retrieved|(?:last)?(?:updated|modified|created)(?:at|on)?{_WHEN}*",
}
_ROLES = {role: re.compile(pattern) for role, pattern in _PATTERNS.items()}
_FLAG = re.compile(
    r"\b(flags?|q[ac]|qaqc|qflag|cd|grade|symbole?|approval|remark|estado|\w*status|statut|"
    r"qual(ity|ite|itat|ita|idade|ifiers?|ification)?|kvalitet|kwaliteit|calidad)( (code|name|level|id)\w*)?$"
)
_BRACKETS = re.compile(r"\s*(?:\(([^()]*)\)|\[([^\[\]]*)\])")

_UNITS = _any(
    "[mck]?m ft feet in inch(?:es)? cfs cms cumecs? m3s? ls deg(?:rees?)?[_ ]?[CF]? [CFKV] [hk]Pa mbar [NF][TN]U "
    "pp[mb] psu met(?:er|re)s? percent pct mgd acft"
)
UNIT = re.compile(
    rf"(?i){_UNITS}(?: .*)?|m(?:\+|\s?ü)?\W*(?:NAP|NN|NHN|AOD|AHD|ASL|NGF)|(?!\d\d)\S*[/³²°%^‰℃].*|\S+ \S+-[123]"
    r"|0[.,]0?1 ?mm"
)
_TRAILING_UNIT = re.compile(rf"(.*[^\d\W_]|.*\d(?=_))(?:[_ ]+|, *)(?:in )?(\S+/\S+|[°%]\w?|(?!in$){_UNITS})")

_STATISTICS = {
    word: statistic
    for statistic, words in {
        Statistic.MEAN: "mean average avg mittel mittelwert tagesmittel moyenne moyen medio promedio media gemiddelde",
        Statistic.MAXIMUM: "max maximum maximo maxima",
        Statistic.MINIMUM: "min minimum minimo minima",
        Statistic.TOTAL: "total tot sum summe cumul",
        Statistic.INSTANTANEOUS: "instantaneous smp momentanwert",
    }.items()
    for word in words.split()
}
_SYMBOL = r"\b(?:[qhwtzv]|wl|rh|t[aw])"  # as in Qmax
_EXTREMES = {  # Pikes Peak and Höchst are gauges
    rf"{_SYMBOL}max\b|\b(?:maximal\w*|highest|hochst\w+|peak (?:flow|disch\w*|stage|level|water)|de pointe$)": "max",
    rf"{_SYMBOL}min\b|\b(?:minimal\w*|lowest|niedrigst\w+)": "min",
}
_LEVEL = re.compile(r"level|stage|height|elevation|nive|livello|hauteur|altura|cota|pegel|stand\b|vodostaj|уров|^[hw]$")
_PER_PERIOD = re.compile(r"\b(daily|hourly|monthly|annual|journalier|mensuel|diari[oa]|mensual)\b")
MONTHS = {
    name[:length]: number
    for names in (
        "january february march april may june july august september october november december",
        "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
        "januar februar marz april mai juni juli august september oktober november dezember",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
        "januari februari mrt april mei juni juli augusti september oktober november desember",
        "janner feber mrz april maj",
    )
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, len(name))
    if name[:length] != "jui"
}
# Only those that name one offset everywhere. People write CET for summer time too, and CST is in three countries.
_ZONES = {"Z": 0, "MEZ": 1, "MESZ": 2, "CEST": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}


@lru_cache(maxsize=16384)
def role_of(label: str) -> Role:
    """A label may be in two languages, as `Value/Valeur` is."""
    bare = _BRACKETS.sub("", unicodedata.normalize("NFKC", label[:100]))
    for part in (bare, *bare.split("/")):
        compact = fold(part).replace(" ", "")
        if found := next((role for role, pattern in _ROLES.items() if pattern.fullmatch(compact)), None):
            return found
    return Role.FLAG if _FLAG.search(_words_of(bare)) else Role.NONE


def _words_of(label: str) -> str:
    """Folded, with `MaxFlow` as two words."""
    return fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", label))


def name_and_unit(label: str) -> tuple[str, str]:
    label = label.translate(str.maketrans("（）［］", "()[]"))
    for match in _BRACKETS.finditer(label):
        if UNIT.fullmatch(unit := (match[1] or match[2] or "").strip()):
            return (label[: match.start()] + label[match.end() :]).strip(), unit
    trailing = _TRAILING_UNIT.fullmatch(label[:200])
    return (trailing[1], trailing[2]) if trailing and UNIT.fullmatch(trailing[2]) else (label, "")


def is_level(name: str) -> bool:
    """Whether a datum could be of this variable."""
    return bool(_LEVEL.search(fold(name)))


def only_statistic(label: str) -> Statistic:
    return _STATISTICS.get(fold(label), Statistic.UNKNOWN)


def statistic_in(name: str) -> Statistic:
    """A mean velocity and a total phosphorus are no statistics over time, so those words need a period beside them."""
    words = re.sub(r"\d+ ?min\b", "", _words_of(name))
    for pattern, word in _EXTREMES.items():
        words = re.sub(pattern, f" {word} ", words).strip()
    bracketed = [fold("".join(each)) for each in _BRACKETS.findall(name)]
    found = {
        _STATISTICS[word]
        for word in words.split()
        if word in _STATISTICS
        and (word[:3] in ("max", "min", "avg") or word in (words, *bracketed) or _PER_PERIOD.search(words))
        and not (_STATISTICS[word] is Statistic.TOTAL and not re.search("rain|precip|^tot|^sum", words))
    }
    return found.pop() if len(found) == 1 else Statistic.UNKNOWN


def zone_named(text: str) -> str:
    """Empty unless the text names one zone for certain."""
    if (hours := _ZONES.get(text.strip().upper())) is not None:
        return f"+{hours:02}:00"
    try:
        return text.strip() if re.match(r"(?i)utc|gmt|[+-]\d|\w+/", text.strip()) and parse_zone(text) else ""
    except UsageError:
        return ""


def zone_in(label: str) -> str:
    """Of a label such as `Time (UTC+1)` or `time_utc`."""
    words = re.findall(r"(?i)(?:utc|gmt) ?[+-][\d:]+|[a-z]+/[a-z_]+|[a-z]{3,}", label)
    return next(
        filter(None, (zone_named(re.sub("(?i)^(utc|gmt)", lambda each: each[0].upper(), w)) for w in words)), ""
    )
