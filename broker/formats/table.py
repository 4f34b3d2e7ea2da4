"""The long table that CSV and Parquet share: one row for each point."""

from broker.model.series import TimeSeries

DESCRIPTION = ("source", "station_name", "variable_name", "concept", "statistic", "basis")
PROVENANCE = ("licence", "attribution", "retrieved", "history", "warnings")


def description(series: TimeSeries) -> dict[str, str]:
    """The columns that are the same for all of a series' rows."""
    record = series.record
    return {
        "series": record.id,
        "station": record.station.code,
        "variable": record.variable.code or record.variable.name,
        "unit": record.variable.shown_unit,
        "source": record.source,
        "station_name": record.station.name,
        "variable_name": record.variable.name,
        "concept": record.variable.concept_name,
        "statistic": record.variable.statistic.value,
        "basis": "; ".join(filter(None, (record.variable.datum, record.variable.basis))),
    }
