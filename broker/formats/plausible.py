"""Metadata that cannot be true are reported and left out. No correction is guessed."""

from msgspec.structs import replace

from broker.model.record import Record

LOWEST, HIGHEST = -500, 8850  # metres: below the shore of the Dead Sea, and the top of Everest


def plausible(record: Record) -> Record:
    height = record.station.elevation
    if height is None or LOWEST <= height <= HIGHEST:
        return record
    warning = f"the elevation or gauge zero of {height:g} m is not between {LOWEST} and {HIGHEST} m, so it is left out"
    return replace(record, station=replace(record.station, elevation=None), warnings=(*record.warnings, warning))
