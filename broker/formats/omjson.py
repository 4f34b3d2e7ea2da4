"""OM-JSON (OGC 15-100r1), in the shape that WHOS's clients read."""

from collections.abc import Iterator
from datetime import UTC
from typing import Any

import pyarrow.compute as pc
from msgspec import json
from msgspec.structs import replace

from broker.formats import render
from broker.formats.base import Format
from broker.formats.features import feature, observation
from broker.model.errors import partial_notice
from broker.model.series import Bundle, Censored, Quality, TimeSeries, period_length

_QUALITIES = "http://www.opengis.net/def/waterml/2.0/quality"


def write(bundle: Bundle) -> Iterator[bytes]:
    yield b'{"id":"observation collection","member":['
    for index, series in enumerate(bundle.series):
        yield b"," if index else b""
        yield from with_points(series, {"featureOfInterest": feature(series.record)})
    yield b"]," + json.encode({"completed": True} | partial_notice(bundle.problems))[1:]


def with_points(series: TimeSeries, extra: dict[str, Any], *, dates_as_instants: bool = False) -> Iterator[bytes]:
    """One observation. With `dates_as_instants`, a date label is written as midnight UTC of that date."""
    record = series.spanned().record
    if dates_as_instants and series.dated and record.start and record.end:
        record = replace(record, start=record.start.replace(tzinfo=UTC), end=record.end.replace(tzinfo=UTC))
    member = observation(record, series.stamp, period_length(series), series.provenance()) | extra
    result = member.pop("result")
    del result["points"]
    result["metadata"]["timeReference"] = "date" if series.dated else "local" if series.local else "UTC"
    yield json.encode(member)[:-1] + b',"result":' + json.encode(result)[:-1] + b',"points":['
    for index, part in enumerate(render.batches(series)):
        if not part.dated:
            time = render.instants(part, part.time)
        else:
            time = render.clock_times(part.time, "Z") if dates_as_instants else render.dates(part.time)
        period: list[Any] = []
        if part.bounds is not None:
            begin, end = (
                pc.binary_join_element_wise('"', render.instants(part, edge), '"', "").fill_null("null")
                for edge in part.bounds.T
            )
            period = [',"period":{"begin":', begin, ',"end":', end, "}"]
        value = render.numbers(part.value).fill_null("null")
        points = render.lines(
            ',{"time":{"instant":"', time, '"},"value":', value, *period, render.by_status(part, _metadata), "}"
        )
        yield points if index else points[1:]
    yield b"]}}"


def _metadata(quality: Quality, censored: Censored, flags: list[str]) -> str:
    facts = {
        "quality": quality.label and {"term": quality.label, "vocabulary": _QUALITIES},
        "censored": censored.label,
        "qualifiers": flags,
    }
    stated = {name: fact for name, fact in facts.items() if fact}
    return f',"metadata":{json.encode(stated).decode()}' if stated else ""


OM_JSON = Format("OM-JSON", "application/json", (".json",), write)
