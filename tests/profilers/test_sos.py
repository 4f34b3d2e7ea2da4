import pytest

from benchmarks.catalogue import entries, publish
from tests.catalogues import texts, valid
from tests.support import serving

SOS = "/sos?service=SOS&version=2.0.0&request="
SPACES = " ".join(
    f'xmlns{prefix}="http://www.opengis.net/{name}"'
    for prefix, name in {
        "": "sos/2.0",
        ":fes": "fes/2.0",
        ":gml": "gml/3.2",
        ":swes": "swes/2.0",
        ":gda": "sosgda/2.0",
    }.items()
)
INSTANT = '<gml:TimeInstant gml:id="t"><gml:timePosition>{}</gml:timePosition></gml:TimeInstant>'
PERIOD = '<gml:TimePeriod gml:id="t"><gml:beginPosition>{}</gml:beginPosition><gml:endPosition>{}</gml:endPosition></gml:TimePeriod>'


def posted(waters, operation, inner="", soap=""):
    body = f'<{operation} {SPACES} service="SOS" version="2.0.0">{inner}</{operation}>'
    return waters.http.post(
        "/sos", content=f'<s:Envelope xmlns:s="{soap}"><s:Body>{body}</s:Body></s:Envelope>' if soap else body
    )


def when(operator, time):
    return f"<temporalFilter><fes:{operator}><fes:ValueReference>phenomenonTime</fes:ValueReference>{time}</fes:{operator}></temporalFilter>"


def values(root):
    return [each[1].text for each in root.iter("{*}MeasurementTVP")]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (
            when("During", PERIOD.format("2021-10-31T00:00:00Z", "2021-10-31T03:00:00+01:00")),
            ["0.1", None, "12345.678"],
        ),
        (when("TEquals", INSTANT.format("2021-10-31T02:00:00+02:00")), ["0.1"]),
        (when("After", INSTANT.format("2021-10-31T02:00:00Z")), ["-0.003"]),
        (when("Before", INSTANT.format("2021-10-31T00:00:00Z")), ["1.25"]),
        (when("TEquals", INSTANT.format("first")), ["1.25"]),
        (when("TEquals", INSTANT.format("latest")), ["-0.003"]),
        (
            when("Before", INSTANT.format("2021-10-31T00:00:00Z"))
            + when("After", INSTANT.format("2021-10-31T03:00:00Z")),
            ["1.25", "-0.003"],
        ),
        (when("After", INSTANT.format("2022-01-01T00:00:00Z")), []),
    ],
)
@pytest.mark.parametrize("soap", ["", "http://schemas.xmlsoap.org/soap/envelope/"])
def test_temporal_filters(waters, filters, expected, soap):
    assert (
        values(valid(posted(waters, "GetObservation", f"{filters}<featureOfInterest>H1</featureOfInterest>", soap)))
        == expected
    )


def test_spatial_filters_have_latitude_first(waters):
    box = "<gml:lowerCorner>48 2</gml:lowerCorner><gml:upperCorner>50 3</gml:upperCorner>"
    inner = f"""<spatialFilter><fes:BBOX><fes:ValueReference>sams:shape</fes:ValueReference>
        <gml:Envelope srsName="http://www.opengis.net/def/crs/EPSG/0/4326">{box}</gml:Envelope></fes:BBOX></spatialFilter>"""
    assert texts(valid(posted(waters, "GetFeatureOfInterest", inner)), "name")[0::2] == ["Seine"]
    assert values(valid(posted(waters, "GetObservation", inner))) == ["10", "20", "30"]
    path = SOS + "GetObservation&spatialFilter=om:featureOfInterest/*/sams:shape,48,2,50,3,urn:ogc:def:crs:EPSG::4326"
    assert values(valid(waters.http.get(path))) == ["10", "20", "30"]


@pytest.mark.parametrize("in_xml", [False, True])
def test_each_available_series_can_be_described_and_fetched_alone(waters, in_xml):
    root = valid(posted(waters, "gda:GetDataAvailability") if in_xml else waters.http.get(SOS + "GetDataAvailability"))
    firsts = []
    for member in root:
        procedure, property, feature = (each.get("{http://www.w3.org/1999/xlink}href") for each in member[:3])
        asked = f"procedure={procedure}&observedProperty={property}&featureOfInterest={feature}"
        (observation,) = valid(waters.http.get(f"{SOS}GetObservation&{asked}"))
        firsts.append(float(values(observation)[0]))
        for format in ("sensorml/2.0", "waterml/2.0/observationProcess"):
            asked = f"procedure={procedure}&procedureDescriptionFormat=http://www.opengis.net/{format}"
            assert texts(valid(waters.http.get(f"{SOS}DescribeSensor&{asked}")), "identifier") == [procedure]
    assert sorted(firsts) == [1, 1.25, 4, 7, 10, 10.5, 40, 777.25]


@pytest.mark.parametrize(
    ("path", "code", "locator"),
    [
        (SOS + "InsertResult", "OperationNotSupported", "request"),
        ("/sos?service=SOS&request=GetObservation", "MissingParameterValue", "version"),
        ("/sos?service=SOS&request=GetCapabilities&acceptversions=1.0.0", "VersionNegotiationFailed", "AcceptVersions"),
        *(
            (f"{SOS}GetObservation&{name}={value}", "InvalidParameterValue", name)
            for name, value in [
                *(
                    (each, "none")
                    for each in ("offering", "procedure", "observedProperty", "featureOfInterest", "responseFormat")
                ),
                *(
                    ("featureOfInterest", "A1"),
                    ("temporalFilter", "om:resultTime,2020"),
                    ("spatialFilter", "shape,1,2"),
                ),
                ("temporalFilter", "om:phenomenonTime,2021/2020"),
            ]
        ),
    ],
)
def test_errors(waters, path, code, locator):
    (error,) = valid(waters.http.get(path), 400)
    assert (error.get("exceptionCode"), error.get("locator")) == (code, locator)


def test_an_error_in_soap_is_a_fault_that_holds_the_report(waters):
    reply = posted(waters, "GetObservation", "<offering>none</offering>", "http://schemas.xmlsoap.org/soap/envelope/")
    assert valid(reply, 500).find(".//detail//{*}Exception").get("locator") == "offering"


def test_with_many_variables_each_source_is_an_offering(broker, monkeypatch):
    for number in range(2):
        publish(broker, number, entries(number, 30))
    with serving(broker) as http:
        assert len(texts(valid(http.get("/sos")), "ObservationOffering")) == 20
        monkeypatch.setattr("broker.profilers.sos.capabilities.MAX_OFFERINGS", 19)
        assert sorted(texts(valid(http.get("/sos")), "identifier")) == ["offering-source0", "offering-source1"]
        assert len(valid(http.get(SOS + "GetFeatureOfInterest&offering=offering-source1"))) == 30
        assert valid(http.get(SOS + "GetObservation"), 400)[0].get("exceptionCode") == "ResponseExceedsSizeLimit"
