"""The USGS's codes for zones, parameters and statistics."""

from typing import NamedTuple

from broker.formats.waterml1.metadata import USGS_STATISTICS
from broker.model.record import Record, Statistic, Variable

# What the USGS means by these. Elsewhere, some are other zones.
US_ZONES = {
    f"{letters}{kind}T": f"{hours + (kind == 'D'):+03}:00"
    for letters, hours in {"A": -4, "E": -5, "C": -6, "M": -7, "P": -8, "AK": -9, "H": -10, "S": -11, "G": 10}.items()
    for kind in "SD"
} | {"CHST": "+10:00", "UTC": "+00:00", "GMT": "+00:00"}
UNSTATED = "00000"  # as a statistic


class Parameter(NamedTuple):
    """A code names its unit too."""

    concept: str
    unit: str

    def measures(self, variable: Variable) -> bool:
        plain = not (variable.datum or variable.basis or variable.statistic is Statistic.CUMULATIVE)
        return plain and variable.concept_name == self.concept


USGS_PARAMETERS = {
    "00010": Parameter("water temperature", "degC"),
    "00011": Parameter("water temperature", "degF"),
    "00020": Parameter("air temperature", "degC"),
    "00045": Parameter("precipitation", "in"),
    "99772": Parameter("precipitation", "mm"),
    "00060": Parameter("river discharge", "ft3 s-1"),
    "30208": Parameter("river discharge", "m3 s-1"),
    "00065": Parameter("water level", "ft"),
    "30207": Parameter("water level", "m"),
    "00095": Parameter("electrical conductivity", "uS cm-1"),
    "00300": Parameter("dissolved oxygen", "mg L-1"),
    "63680": Parameter("turbidity", "FNU"),
}


def usgs_variable(code: str, description: str, statistic_code: str, unit: str = "") -> Variable:
    """Readings have no code for their statistic. A description ends with the unit."""
    statistic = USGS_STATISTICS.get(statistic_code, Statistic.UNKNOWN) if statistic_code else Statistic.INSTANTANEOUS
    if code in ("00045", "99772") and statistic is Statistic.INSTANTANEOUS:
        statistic = Statistic.TOTAL  # the rain since the reading before
    day = "P1D" * (statistic_code not in ("", "00011", UNSTATED))
    basis = f"USGS statistic {statistic_code}" * bool(day and not statistic)
    return Variable(code, description or code, "", "", unit, (), statistic, day, day, basis=basis)


def parameter_code(record: Record) -> str:
    """The USGS's code if it is true of the series, unit and all; else the broker's own."""
    variable = record.variable
    fitting = (code for code, each in USGS_PARAMETERS.items() if each.measures(variable) and each.unit == variable.unit)
    return next(fitting, record.variable_id)


def statistic_code(variable: Variable) -> str:
    """Empty for readings. The other codes all describe a day."""
    if variable.statistic is Statistic.INSTANTANEOUS:
        return ""
    daily = (variable.interval or variable.step) == "P1D"
    return next((code for code, each in USGS_STATISTICS.items() if daily and each is variable.statistic), UNSTATED)
