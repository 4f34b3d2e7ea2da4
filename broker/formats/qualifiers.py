"""The harmonised quality that a provider's qualifiers imply."""

import re
from collections.abc import Mapping, Sequence

from broker.model.series import Censored, Quality

# CUAHSI's codes: less than, not detected, present but not quantified, greater than.
CENSOR_CODES = {"lt": Censored.BELOW, "nd": Censored.BELOW, "pnq": Censored.BELOW, "gt": Censored.ABOVE}
_USGS = {"A": Quality.GOOD, "P": Quality.UNCHECKED, "e": Quality.ESTIMATE, "E": Quality.ESTIMATE}
# Only a description that begins this way counts: "not approved" and "affects the estimate" say otherwise.
_OPENINGS = {
    r"approved|validated|good\b|gepr(ü|ue)ft|validée?$|validad[oa]$": Quality.GOOD,
    r"provisional|unchecked|raw\b|preliminary|rohdaten|ungepr(ü|ue)ft|provisoire|brute?$": Quality.UNCHECKED,
    r"(value (has been|is|was) )?(edited or )?(estimated?|estimée?|estimad[oa]|geschätzt)\b": Quality.ESTIMATE,
    r"suspect|doubtful|questionable|douteu|dudos[oa]": Quality.SUSPECT,
    r"poor\b|rejected|bad\b": Quality.POOR,
}


def quality_of(flags: Sequence[str], meanings: Mapping[str, str], *, usgs: bool = False) -> Quality:
    """The worst that any of the flags says."""
    said = [_USGS[flag] for flag in flags if usgs and flag in _USGS] + [
        quality
        for flag in flags
        for opening, quality in _OPENINGS.items()
        if re.match(opening, meanings.get(flag) or flag, re.IGNORECASE)
    ]
    return max(said, default=Quality.UNKNOWN)
