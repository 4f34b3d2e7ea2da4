"""What values are relative to, as a name or a unit says it: a datum ("m NAP") or a basis ("mg N/l")."""

import re
from functools import lru_cache
from typing import NamedTuple

DEPTH = "depth below the surface"
_BELOW_MARK = "depth below the measuring point"
_ABOVE = (
    r"(?:\+ ?|(?<![^\W\d_])(?:above|over|relative to|t\.?o\.?v\.?|boven|(?:ü|ue|u)(?:ber)?\.?|sobre|sul) ?(?:the )?)"
)
_DATUMS = {
    DEPTH: r"(?:below|under) (?:the )?(?:(?:land|ground)(?: surface| level)?|surface)(?: datum)?|b\.?g\.?[ls]|bls"
    r"|u(?:nter|\.)? ?(?:GOK|Gelände)|(?:onder |- ?)(?:maaiveld|mv)|p\.p\.t|sous le sol"
    r"|under (?:markytan?|terreng|bakken)|bajo el (?:suelo|terreno)"
    r"|dal piano (?:di )?campagna",
    _BELOW_MARK: r"(?:below|from) (?:the )?(?:measuring point|top of casing)|bmp|btoc"
    r"|u(?:nter|\.)? ?(?:MP|Messpunkt|ROK)",
    "above the ground": r"above (?:the )?(?:land|ground)(?: surface| level)?",
    "NGVD29": r"NGVD ?(?:19)?29",
    "NAVD88": r"NAVD ?(?:19)?88",
    "IGN69": r"(?:NGF[ -]?)?IGN ?69",
    "NAP": r"NAP|N\.A\.P|Normaal Amsterdams Peil",
    "AOD": r"AOD|ODN|ordnance datum(?: newlyn)?",
    "above the Adriatic": r"(?:ü|ue)\.? ?A(?:dria)?",
    "Baltic system": r"БСВ?",
    "chart datum": r"(?:A|above )(?-i:CD)|chart datum",
    "above sea level": r"(?:above|over|relative to) (?:mean )?sea level|a\.?m?\.?s\.?l|msl|s\.?l\.?m(?:\.?m)?"
    r"|s\.?n\.?m(?:\.?m)?|sobre el nivel del mar|sul livello del mare|o\.?h|ö\.?h|n\.?p\.?m|(?:ü|ue)(?:\.? ?M|ber Meer)"
    r"|над уровнем моря",
    # A gauge's own zero is what a level is taken to be measured from.
    "": r"(?:above )?ga[u]?ge (?:datum|zero)|above datum|ASD|PNP|Pegelnull(?:punkt)?|над нул[её]м поста",
    **{
        name.replace(" ?", ""): name
        for name in "NHN|NN|NGF|TAW|DNG|AHD|MLLW|MLW|MHHW|MHW|N60|N43|N2000|NN ?2000|NN ?1954|RH ?2000|RH ?70"
        "|DVR ?90|CGVD ?28|CGVD ?2013|IGLD|EVRF ?2007".split("|")
    },
}
_DATUM = re.compile(
    # The metre may be joined to it, as in mNAP and moh.
    rf"(?:{_ABOVE}|(?<![^\W_])|(?<=\bm)|(?<=\bcm))"
    rf"(?:{'|'.join(f'({each})' for each in _DATUMS.values())})(?![^\W_])\.?\+?",
    re.IGNORECASE,
)
_OTHER_DATUM = re.compile(r"\babove ([^,()]*\bdatum\b[^,()]*)(?:\([^()]*\))?", re.IGNORECASE)
_SPECIES = {each.lower(): each for each in "N P C S NO3 NO2 NH4 NH3 PO4 P2O5 SO4 CaCO3 HCO3 CaO SiO2 Si Pt".split()} | {
    "nitrogen": "N",
    "phosphorus": "P",
    "nitrate": "NO3",
    "nitrite": "NO2",
    "ammonium": "NH4",
    "phosphate": "PO4",
    "calcium carbonate": "CaCO3",
    # These can be expressed in no other way.
    **dict.fromkeys("o2 о2 cl ca na k fe mn chlorophyll".split(), ""),
}
_ANY_SPECIES = "|".join(sorted(_SPECIES, key=len, reverse=True))
_AS = re.compile(rf"(?<![^\W_])(?:as|als|como|come|en|jako|som)[ _]({_ANY_SPECIES})(?![^\W_])", re.IGNORECASE)
_IN_UNIT = re.compile(
    rf"(?:(?<=[mu]g)|(?<=мг)|(?<=mol))[ (_-]*({_ANY_SPECIES})\)? ?(?=/|[ .]L-1)"
    rf"|(?:(?<=g/l)|(?<=g/m3)|(?<=g L-1))[ (-]+({_ANY_SPECIES})(?:\)|$)",
    re.IGNORECASE,
)
_TIDE_REMOVED = re.compile(r"tid(?:ally|e)[ -]filtered", re.IGNORECASE)


class Split(NamedTuple):
    rest: str
    datums: tuple[str, ...]
    bases: tuple[str, ...]

    @property
    def stated(self) -> bool:
        return bool(self.datums or self.bases)

    @property
    def downwards(self) -> bool:
        return DEPTH in self.datums or _BELOW_MARK in self.datums


@lru_cache(maxsize=16384)
def split(text: str) -> Split:
    """The text without its datum and basis, and those in one spelling each."""
    datums: list[str] = []
    bases: list[str] = []

    def noted(into: list[str], what: str, leaving: str = " ") -> str:
        into += [what] if what else []
        return leaving

    def species(found: re.Match[str]) -> str:
        name = _SPECIES.get(found[found.lastindex or 0].lower(), found[0])
        return noted(bases, name and f"as {name}", "")

    text = _DATUM.sub(lambda found: noted(datums, list(_DATUMS)[(found.lastindex or 1) - 1]), text)
    text = _OTHER_DATUM.sub(lambda found: noted(datums, found[1].strip()), text)
    text = _TIDE_REMOVED.sub(lambda _: noted(bases, "tidally filtered"), text)
    text = _IN_UNIT.sub(species, _AS.sub(species, text))
    return Split(re.sub(r"\(\s*\)", "", text).strip(), tuple(datums), tuple(bases))
