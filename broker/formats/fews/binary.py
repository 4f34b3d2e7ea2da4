"""The companion of a document without events: every series' values in turn, as little-endian 32-bit floats."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa

from broker.formats.clock import Stamps
from broker.formats.fews.header import moment, time_step
from broker.formats.periods import periods_later
from broker.formats.points import Columns, Status
from broker.model.errors import FormatError
from broker.model.series import Times


def read_companion(path: Path, headers: Sequence[Element]) -> list[Columns]:
    held = path.stat().st_size / 4
    counts = [_count(header) for header in headers]
    if sum(counts) != held:
        raise FormatError(f"{path.name} holds {held:.10g} values, but the headers announce {sum(counts)}")
    # By way of text, so that 0.1 does not become 0.10000000149.
    values = np.asarray(pa.array(np.fromfile(path, "<f4")).cast(pa.string()).cast(pa.float64()))
    if np.isinf(values).any():
        raise FormatError(f"{path.name} holds an infinite value")
    return [
        Columns(
            Stamps(
                periods_later(_start(header), time_step(header), np.arange(len(part))), np.full(len(part), np.nan, "f4")
            ),
            part,
            [Status()],
            np.zeros(len(part), np.int32),
        )
        for header, part in zip(headers, np.split(values, np.cumsum(counts)[:-1]), strict=True)
    ]


def _start(header: Element) -> Times:
    return moment(header, "startdate").clock


def _count(header: Element) -> int:
    step, start, end = time_step(header), _start(header)[0], moment(header, "enddate").clock[0]
    if not any(step) or end < start:
        raise FormatError("values in a .bin file need an even timeStep, and a startDate before the endDate")
    if step.months:
        return int((end.astype("M8[M]") - start.astype("M8[M]")).astype(int)) // step.months + 1
    return int((end - start) / np.timedelta64(1, "s") // step.seconds) + 1
