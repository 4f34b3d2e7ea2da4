"""Generated documents, shaped like those of a HydroServer and of a KiWIS."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

WATERML1_HEAD = """<timeSeriesResponse xmlns="http://www.cuahsi.org/waterML/1.1/"
xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><queryInfo><criteria MethodCalled="GetValues"/></queryInfo>
<timeSeries><sourceInfo xsi:type="SiteInfoType"><siteName>Generated</siteName><siteCode network="G">1</siteCode>
<geoLocation><geogLocation xsi:type="LatLonPointType"><latitude>41.7</latitude><longitude>-111.9</longitude>
</geogLocation></geoLocation></sourceInfo><variable><variableCode vocabulary="G" variableID="1">Q</variableCode>
<variableName>Discharge</variableName><dataType>Continuous</dataType><unit><unitAbbreviation>m3/s</unitAbbreviation>
</unit><noDataValue>-9999</noDataValue></variable><values>"""
WATERML2_HEAD = """<sos:GetObservationResponse xmlns:sos="http://www.opengis.net/sos/2.0"
xmlns:wml2="http://www.opengis.net/waterml/2.0" xmlns:om="http://www.opengis.net/om/2.0"
xmlns:gml="http://www.opengis.net/gml/3.2" xmlns:xlink="http://www.w3.org/1999/xlink"><sos:observationData>
<om:OM_Observation gml:id="o"><om:type xlink:href=
"http://www.opengis.net/def/observationType/waterml/2.0/MeasurementTimeseriesTVPObservation"/>
<om:phenomenonTime><gml:TimePeriod gml:id="p"><gml:beginPosition>1900-01-01T00:00:00Z</gml:beginPosition>
<gml:endPosition>2000-01-01T00:00:00Z</gml:endPosition></gml:TimePeriod></om:phenomenonTime>
<om:resultTime><gml:TimeInstant gml:id="r"><gml:timePosition>2000-01-01T00:00:00Z</gml:timePosition>
</gml:TimeInstant></om:resultTime><om:procedure xlink:href="generated"/>
<om:observedProperty xlink:href="Q" xlink:title="Discharge"/><om:featureOfInterest xlink:href="1"/>
<om:result><wml2:MeasurementTimeseries gml:id="t"><wml2:defaultPointMetadata><wml2:DefaultTVPMeasurementMetadata>
<wml2:uom code="m3/s"/><wml2:interpolationType xlink:href=
"http://www.opengis.net/def/waterml/2.0/interpolationType/Continuous"/>
</wml2:DefaultTVPMeasurementMetadata></wml2:defaultPointMetadata>"""


def _points(count: int) -> Iterator[tuple[str, str, float, bool]]:
    """Local time, UTC, value, and whether it is one of the 5% that are estimated."""
    random = np.random.default_rng(1)
    for start in range(0, count, 100_000):
        size = min(100_000, count - start)
        local = np.datetime64("1900-01-01T00:00:00") + (start + np.arange(size)) * np.timedelta64(5, "m")
        utc = local + np.timedelta64(7, "h")
        columns = (local.astype(str), utc.astype(str), random.gamma(2, 30, size).round(3), random.random(size) < 0.05)
        yield from zip(*(column.tolist() for column in columns), strict=True)


def waterml1(path: Path, count: int) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.write(WATERML1_HEAD)
        file.writelines(
            f'<value censorCode="nc" dateTime="{local}" timeOffset="-07:00" dateTimeUTC="{utc}" methodCode="4" '
            f'qualifiers="{"e" if estimated else "A"}" sourceCode="1" qualityControlLevelCode="0">{value}</value>\n'
            for local, utc, value, estimated in _points(count)
        )
        file.write("</values></timeSeries></timeSeriesResponse>")
    return path


def waterml2(path: Path, count: int, all_flagged: bool = False) -> Path:
    flag = (
        '<wml2:metadata><wml2:TVPMeasurementMetadata><wml2:qualifier xlink:title="e"/>'
        "</wml2:TVPMeasurementMetadata></wml2:metadata>"
    )
    with path.open("w", encoding="utf-8") as file:
        file.write(WATERML2_HEAD)
        file.writelines(
            f"<wml2:point><wml2:MeasurementTVP><wml2:time>{local}.000-07:00</wml2:time><wml2:value>{value}</wml2:value>"
            f"{flag * (estimated or all_flagged)}</wml2:MeasurementTVP></wml2:point>\n"
            for local, _, value, estimated in _points(count)
        )
        file.write("</wml2:MeasurementTimeseries></om:result></om:OM_Observation>")
        file.write("</sos:observationData></sos:GetObservationResponse>")
    return path
