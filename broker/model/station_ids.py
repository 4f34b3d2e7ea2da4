"""Ids that name one gauge for everyone: `wigos:0-20000-0-06610`, `grdc:6335020`, `national:DEU:2730010`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from broker.model.countries import country_code
from broker.model.errors import UsageError
from broker.model.record import WIGOS_ID, Station
from broker.model.text import distinct, fold

_CODES = {
    "wigos": WIGOS_ID,
    "grdc": re.compile("(?!9{7})[1-9][0-9]{6}"),
    # A placeholder would link every station that has it. Real codes have a digit.
    "national": re.compile(r"(?!(?:0+|9{4,})(?:\.0*)?$|-).*[0-9].*"),
}
_ID = "(?: ?(?:station|site|gauge))? ?(?:id|identifier|no|nr|number|code)"
# Whole labels only: the "nearest GRDC station" is another gauge.
_LABELS = {
    "wigos": f"wigos(?:{_ID})?|wsi|https? wigos wmo int",
    "grdc": f"grdc(?:{_ID})?|https? (?:www )?grdc bafg de",
    "national": f"nat(?:ional)?{_ID}|national",
}


def declared_id(scheme: str, code: str, country: str = "") -> str:
    """Empty unless the code is one of that scheme. A national id without its country links nothing until it has it."""
    if scheme not in _CODES or not _CODES[scheme].fullmatch(code):
        return ""
    return f"national:{country}:{code}" if scheme == "national" else f"{scheme}:{code}"


@lru_cache(maxsize=4096)
def scheme_named(label: str) -> str:
    """The scheme that a document's label names, such as `GRDC-No.`; empty for any other label."""
    return next((scheme for scheme, pattern in _LABELS.items() if re.fullmatch(pattern, fold(label))), "")


def labelled_ids(pairs: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """The ids among a station's labelled codes and properties."""
    return distinct(declared_id(scheme_named(label), code.strip()) for label, code in pairs)


def parse_id(text: str) -> str:
    """In its one spelling; empty if it is no id."""
    scheme, _, code = text.strip().partition(":")
    if scheme.lower() != "national":
        return declared_id(scheme.lower(), code)
    name, _, code = code.partition(":")
    country = name and country_code(name)
    return "" if name and not country else declared_id("national", code, country)


def declared_ids(station: Station, scheme: str, pairs: str, country: str) -> tuple[str, ...]:
    """Those of its documents, and of its source's settings: the scheme of its codes, pairs, and its country."""
    ids = (*station.ids, declared_id(scheme, station.code), *ids_by_code(pairs).get(station.code, ()))
    if not any(ids):
        return ()
    # An agency may list a gauge abroad, under its own code or under the neighbour's.
    countries = {country_code(each) for each in (station.country, country) if each}
    return distinct(_in_country(id, min(countries) if len(countries) == 1 else "") for id in ids)


def _in_country(id: str, country: str) -> str:
    """A national id that still lacks its country gets this one, and is nothing without."""
    if not id.startswith("national::"):
        return id
    return parse_id(id.replace("::", f":{country}:", 1)) if country else ""


@lru_cache(maxsize=64)
def ids_by_code(setting: str) -> dict[str, tuple[str, ...]]:
    """From CODE=ID pairs, separated by commas."""
    found: dict[str, tuple[str, ...]] = {}
    for pair in filter(str.strip, setting.split(",")):
        code, _, written = (part.strip() for part in pair.rpartition("="))
        if not (code and (id := _in_country(parse_id(written), ""))):
            raise UsageError(
                "station_ids takes pairs such as A1=grdc:6335020, A1=wigos:0-20000-0-06610 or "
                f"A1=national:DEU:2730010, not {pair[:100]!r}"
            )
        found[code] = (*found.get(code, ()), id)
    return found
