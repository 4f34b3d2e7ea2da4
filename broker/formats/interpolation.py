"""WaterML 2.0's interpolation types, which OM-JSON and the O&M API use too."""

import re

from broker.model.options import Stamp
from broker.model.record import Statistic

VOCABULARY = "http://www.opengis.net/def/waterml/2.0/interpolationType/"
_STEMS = {
    Statistic.MEAN: "Average",
    Statistic.MAXIMUM: "Max",
    Statistic.MINIMUM: "Min",
    Statistic.TOTAL: "Total",
    Statistic.CONSTANT: "Const",
}


def interpolation_type(statistic: Statistic, stamp: Stamp) -> str:
    """Empty where there is no true term."""
    if statistic in (Statistic.INSTANTANEOUS, Statistic.CUMULATIVE):
        return "Continuous"
    if statistic in _STEMS and stamp:
        return _STEMS[statistic] + ("Prec" if stamp == "end" else "Succ")
    return "Statistical" if statistic else ""


def parse_interpolation(term: str) -> tuple[Statistic, Stamp]:
    """Read a URI, a code such as `AvgPrec`, or a title such as `Total in preceding interval`."""
    term = re.split("[/#:]", term.lower())[-1]
    stamp: Stamp = "end" if re.search("prec|previous", term) else "start" if re.search("succ|next", term) else ""
    stem = re.match(
        "average|avg|mean|max|min|total|const|instanttotal|instant|continuous|discontinuous", term.replace(" ", "")
    )
    name = stem[0] if stem else term
    return Statistic.named({"instant": "instantaneous", "instanttotal": "total"}.get(name, name)), stamp
