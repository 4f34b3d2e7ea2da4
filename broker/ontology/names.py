"""What a provider's variable name holds besides the variable: a unit, a datum, a basis, a height."""

import re
from typing import NamedTuple

from broker.model.text import fold
from broker.model.time import Duration, parse_duration
from broker.ontology.references import Split, split
from broker.ontology.spelling import evidence, plain_text, udunits
from broker.ontology.units import same_dimension

_LONGEST_NAME, _LONGEST_UNIT = 400, 9  # characters; words
_BRACKETED = re.compile(r"\(([^()]*)\)|\[([^\[\]]*)\]|, *(?:in )?([^,(\[]*)$")
_POSITION = re.compile(
    r"(?<![\d.])(\d+(?:[.,]\d+)?(?: ?(?:-|to) ?\d+(?:[.,]\d+)?)?)[ _-]?"
    r"(mm|cm|m|met(?:er|re|ro|ri)s?|in|inch(?:es)?|ft|см|м|hPa)"
    r"(?![^\W_]|/)(?: (?:depth|deep|height|tiefe|höhe|(?:above|below) (?:the )?(?:ground|surface)))?",
    re.IGNORECASE,
)
# The temperature that a sample is analysed at, and the optics of a turbidity sensor.
_METHOD = re.compile(
    r"(?:\b(?:at|à|a|bei)|@) ?(\d+) ?(?:°|deg(?:rees)?)? ?C(?:elsius)?\b|(?<=unfiltered), (?:monochrome|broad band).*",
    re.IGNORECASE,
)
_ISOTOPE = re.compile(r"(?<=[a-z])-(?=\d{2,3}(?:$|[],)]))")
# In "Nitrogen, nitrate", the first word is a heading, and does not say what the mass is counted as.
_HEADING = re.compile(r"^(?:nitrogen|phosphorus), (?=.*(?:nitr[ai]te|ammoni|phosphate|N[OH]\d))", re.IGNORECASE)
_PERIODS = {  # the words that follow a number, and those that stand alone
    "min": ("min|minut[eo]|minuten", "per minute"),
    "h": ("h|hr|hour|hourly|heure|hora|or[ae]|std|stunden?|uur|时|小时", r"hourly|horaire|h?orari[oa]|last hour"),
    "D": ("d|day|jour|dia|tage?", r"daily|journali\w+|quotidien\w*|diari[oa]|giornalier[oa]|tages\w+"),
    "mo": ("month|moi|mes|monate?", r"monthly|mensu?[ae]l\w*|monats\w+"),
    "y": ("year|yr", r"yearly|ann?u[ae]l\w*|jahres\w+"),
}


class Name(NamedTuple):
    text: str
    unit: str  # as evidence
    references: Split
    details: dict[str, str]  # by the qualifier that a concept needs for them to count


def unit_in_name(name: str) -> str:
    """The unit that a name ends in or has in brackets, as in "Discharge, cubic feet per second"."""
    parts = (part.strip() for match in _BRACKETED.findall(plain_text(name)) for part in match)
    return next((part for part in parts if udunits(part) and _is_unit(part)), "")


def periods_in_name(name: str) -> list[Duration]:
    """As in "Rain 24h" and "Daily rainfall"."""
    return [
        parse_duration(f"{count or 1}{unit}")
        for unit, (counted, alone) in _PERIODS.items()
        for count in re.findall(rf"(?<!\d)([1-9]\d?\d?) ?(?:{counted})s?\b|(?<!\d )\b(?:{alone})\b", fold(name))
    ]


def _is_unit(part: str) -> bool:
    # "(min)", "(day)", "(A)" and "dam" are a statistic, a period, a sensor and a wall more often than they are units.
    unit = evidence(part)
    if part[:1].isdigit() and any(same_dimension(unit, each) for each in ("m", "s")):
        return False  # "(10 m)" is a height, and "(10 min)" a period
    return unit not in ("", "1", "min", "h", "d", "s", "dam", "rad", "ppt") and (len(part) > 1 or part in "m%")


def taken_apart(name: str, unit: str) -> Name:
    """`unit` is what `evidence` makes of the series' unit."""
    text = _ISOTOPE.sub("isotope", _HEADING.sub("", plain_text(name[:_LONGEST_NAME])))
    details = {
        "position": " ".join(f"at {size} {length.lower()}" for size, length in _POSITION.findall(text)),
        "compensation": " ".join(f"at {each} degC" for each in _METHOD.findall(text) if each not in ("", "25")),
    }
    references = split(_METHOD.sub(" ", _POSITION.sub(" ", text)))
    kept: list[str] = []
    for part in re.split(r"[,;:()\[\]]", references.rest):
        words = part.replace("_", " ").split()
        # The longest unit that the part ends in. The first word of a name is never one.
        for start in range(max(0 if kept else 1, len(words) - _LONGEST_UNIT), len(words)):
            if _states_unit(ending := " ".join(words[start:]), unit):
                unit, words = unit or evidence(ending), words[:start]
                break
        kept += words
    return Name(" ".join(kept), unit, references, details)


def _states_unit(text: str, unit: str) -> bool:
    said = evidence(text)
    if unit and said:
        return text.lower() != "ph" and (said == unit or (same_dimension(said, unit) and _is_unit(text)))
    return _is_unit(text)
