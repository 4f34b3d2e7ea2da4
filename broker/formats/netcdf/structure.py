"""What each variable of a CF file is: time, position, data at stations or a grid."""

import re

from netCDF4 import Dataset
from netCDF4 import Variable as Array

from broker.formats.netcdf.library import attribute, is_text, is_time
from broker.model.errors import UsageError
from broker.model.record import Party, Record, Statistic, Variable
from broker.model.time import parse_duration


def _is_axis(variable: Array, name: str, direction: str) -> bool:
    return not is_text(variable) and (
        attribute(variable, "standard_name") == name
        or bool(re.fullmatch(f"degrees?_?({direction}|{direction[0]})", attribute(variable, "units").lower()))
        or variable.name.lower() in (name, name[:3])
    )


def is_latitude(variable: Array) -> bool:
    return _is_axis(variable, "latitude", "north")


def is_longitude(variable: Array) -> bool:
    return _is_axis(variable, "longitude", "east")


def time_of(dataset: Dataset, variable: Array) -> Array | None:
    """The time at which the variable's values hold, rather than when a forecast was made."""
    times = [
        each
        for each in dataset.variables.values()
        if is_time(each) and each.dimensions and set(each.dimensions) <= set(variable.dimensions)
    ]
    named = attribute(variable, "coordinates").split()

    def likelihood(time: Array) -> tuple[bool, ...]:
        name = attribute(time, "standard_name")
        return name == "time", time.name.lower() == "time", not name, time.name in named, time.ndim == 1

    return max(times, key=likelihood, default=None)


def data_variables(dataset: Dataset) -> list[Array]:
    helpers = {
        name
        for holder in (dataset, *dataset.variables.values())
        for role in ("coordinates", "bounds", "climatology", "ancillary_variables")
        for name in attribute(holder, role).split()
    }
    for name in dataset.variables:
        if name.endswith("_record"):  # a file of ours, which may have lost its attributes in someone's arithmetic
            helpers |= {name.removesuffix("record") + edge for edge in ("start", "end")}
    return [
        variable
        for name, variable in dataset.variables.items()
        if name not in helpers
        and name not in dataset.dimensions
        and getattr(variable.datatype, "kind", "") in ("f", "i", "u")
        and not (is_time(variable) or is_latitude(variable) or is_longitude(variable))
        and not attribute(variable, "instance_dimension", "sample_dimension", "cf_role", "flag_meanings")
        and time_of(dataset, variable) is not None
    ]


def is_grid(dataset: Dataset, variable: Array) -> bool:
    """Whether the variable spreads over two horizontal dimensions."""
    horizontal = {
        name
        for each in dataset.variables.values()
        if is_latitude(each) or is_longitude(each) or attribute(each, "axis") in ("X", "Y") or each.name in ("x", "y")
        for name in each.dimensions
        if name in variable.dimensions
    }
    time = time_of(dataset, variable)
    sizes = [len(dataset.dimensions[name]) for name in horizontal - set(time.dimensions if time is not None else ())]
    return len(sizes) > 1 and max(sizes) > 1


def describe(dataset: Dataset, variable: Array, time: Array) -> Record:
    """The record, but for its station."""
    method = re.findall(rf"\b(?:time|{re.escape(time.name)}): (?:\w+: )*(\w+)", attribute(variable, "cell_methods"))
    institution = attribute(dataset, "institution", "creator_institution")
    # WHOS keeps WaterML's terms in attributes of its own.
    support = attribute(time, "wml_cuahsi_time_scale_time_support")
    try:
        interval = str(parse_duration(f"{support} {attribute(time, 'wml_time_scale_unit_name')}")) if support else ""
    except UsageError:
        interval = ""
    return Record(
        abstract=attribute(dataset, "summary", "description", "title"),
        keywords=tuple(filter(None, map(str.strip, attribute(dataset, "keywords").split(",")))),
        parties=(Party(institution),) if institution else (),
        licence=attribute(dataset, "license", "licence"),
        attribution=attribute(dataset, "acknowledgement", "acknowledgment", "citation") or institution,
        variable=Variable(
            code=variable.name,
            name=attribute(variable, "long_name", "standard_name") or variable.name,
            medium=attribute(variable, "wml_sample_medium"),
            written_unit=attribute(variable, "units", "wml_unit_abbreviation"),
            statistic=Statistic.named(method[-1] if method else attribute(variable, "wml_data_type")),
            interval=interval,
            standard_name=attribute(variable, "standard_name"),
        ),
    )
