"""Values, identity and envelopes, as WaterML's producers vary them."""

from xml.sax.saxutils import escape

import numpy as np
import pytest

from broker import BrokerError
from broker.formats import xml
from broker.model.series import Censored, Quality
from tests.support import times, values, waterml1, waterml2

T = [f"2021-03-05T{hour:02}:00:00Z" for hour in range(1, 24)]
SOAP = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{}</s:Body></s:Envelope>'


def test_missing_censored_and_zero_stay_distinct(read):
    points = [
        (T[0], "Ice"),
        (T[1], "&lt;0.02"),
        (T[2], 0),
        (T[3], ""),
        (T[4], "-9999.0"),
        (T[5], -1200),
        (T[6], 5, 'censorCode="gt"'),
        (T[7], " 1e2\n"),
        (T[8], "INF"),
    ]
    (series,) = read(waterml1(values(*points), "<noDataValue>-9999</noDataValue>"))
    np.testing.assert_array_equal(series.value, [np.nan, 0.02, 0, np.nan, np.nan, -1200, 5, 100, np.nan])
    assert series.flags.to_pylist() == ["Ice", "", "", "", "", "", "", "", "INF"]
    assert series.censored.tolist() == [0, Censored.BELOW, 0, 0, 0, 0, Censored.ABOVE, 0, 0]
    assert ((series.quality == Quality.MISSING) == np.isnan(series.value)).all()


@pytest.mark.parametrize("value", ["1,234", "1,25", "1 234.5", "1.234,5", "−3"])
def test_a_number_in_local_spelling_is_refused_not_dropped(read, value):
    with pytest.raises(BrokerError, match=value):
        read(waterml1(values((T[0], value))))


def test_an_attribute_on_only_some_values_stays_with_them(read):
    meaning = (
        "<qualifier><qualifierCode>x</qualifierCode><qualifierDescription>Estimated</qualifierDescription></qualifier>"
    )
    (series,) = read(waterml1(values((T[0], 1), (T[1], 2, 'qualifiers="x y"'), (T[2], 3)) + meaning))
    assert series.flags.to_pylist() == ["", "x y", ""]
    assert series.quality.tolist() == [Quality.UNKNOWN, Quality.ESTIMATE, Quality.UNKNOWN]


def test_a_sign_among_the_qualifiers_censors_the_value(read):
    (series,) = read(waterml1(values((T[0], 1, 'qualifiers="A &lt;"'), (T[1], 1, 'qualifiers="A"'))))
    assert (series.censored.tolist(), series.flags.to_pylist()) == ([Censored.BELOW, 0], ["A <", "A"])


def test_a_letter_means_a_quality_only_where_its_meaning_is_known(read):
    assert read(waterml1(values((T[0], 1, 'qualifiers="A"'))))[0].quality[0] == Quality.UNKNOWN


def test_one_instant_with_a_raw_and_a_validated_value_is_two_series(read):
    found = read(
        waterml1(values((T[0], 1.2, 'qualityControlLevelCode="0"'), (T[0], 1.35, 'qualityControlLevelCode="1"')))
    )
    assert [(each.record.quality_level, *each.value) for each in found] == [("0", 1.2), ("1", 1.35)]
    assert found[0].record.id != found[1].record.id


def test_a_method_cited_by_id_and_by_code_is_one_method(read):
    method = '<method methodID="7"><methodCode>radar</methodCode></method>'
    (series,) = read(waterml1(values((T[0], 1, 'methodID="7"'), (T[1], 2, 'methodCode="radar"'), (T[2], 3)) + method))
    assert len(series) == 3


def test_values_at_two_depths_are_two_series(read):
    kind = "<offset><offsetDescription>Below surface</offsetDescription><unit><unitAbbreviation>m</unitAbbreviation></unit></offset>"
    found = read(waterml1(values((T[0], 1, 'offsetValue="2"'), (T[0], 2, 'offsetValue="10"')) + kind))
    assert [each.record.variable.basis for each in found] == ["Below surface 2 m", "Below surface 10 m"]


def test_a_unit_on_each_point_is_read_and_a_change_of_unit_is_never_merged(read):
    found = read(
        waterml2(
            (T[0], 312, '<w:uom code="cm"/>'),
            (T[1], 3.12, '<w:uom code="m"/>'),
            (T[2], 310, '<w:uom code="cm"/>'),
            default="",
        )
    )
    assert [(each.record.variable.unit, each.value.tolist()) for each in found] == [("cm", [312, 310]), ("m", [3.12])]


def test_a_points_own_metadata_override_the_default(read):
    default = '<w:quality x:href="http://x/good"/><w:qualifier x:title="P"/><w:uom code="m"/>'
    own = '<w:quality x:href="http://x/Suspect"/><w:qualifier x:href="http://x/q/90"/><w:censoredReason x:href="http://x/BelowDetectionRange"/>'
    (series,) = read(
        waterml2((T[0], 1), (T[1], 2, own), (T[2], "", '<w:nilReason x:href="http://x/withheld"/>'), default=default)
    )
    assert series.quality.tolist() == [Quality.GOOD, Quality.SUSPECT, Quality.MISSING]
    assert series.flags.to_pylist() == ["P", "90", "P withheld"]
    assert series.censored.tolist() == [0, Censored.BELOW, 0]


def test_a_nil_value_is_missing_whatever_text_it_has(read):
    document = waterml2((T[0], 0)).replace(
        "<w:value>", '<w:value xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true">'
    )
    assert np.isnan(read(document)[0].value).all()


def test_a_unit_in_the_name_that_contradicts_the_declared_one_leaves_it_unknown(read):
    variable = read(waterml1(values((T[0], 1)), name="Discharge, cubic feet per second", unit="m3/s"))[
        0
    ].record.variable
    assert (variable.unit, variable.written_unit) == ("", "m3/s or cubic feet per second")


DOCUMENT = waterml1(values(*((time, index) for index, time in enumerate(T)))).replace(">Site<", ">Río &amp; Süd<")
DECLARED = '<?xml version="1.0" encoding="{}"?>'


@pytest.mark.parametrize("chunk", [600, xml.CHUNK])
@pytest.mark.parametrize(
    "document",
    [
        SOAP.format(f"<GetValuesObjectResponse>{DOCUMENT}</GetValuesObjectResponse>"),
        SOAP.format(f"<GetValuesResponse><GetValuesResult>\n {escape(DOCUMENT)}</GetValuesResult></GetValuesResponse>"),
        SOAP.format(
            f"<GetValuesResponse><GetValuesResult><![CDATA[{DOCUMENT}]]></GetValuesResult></GetValuesResponse>"
        ),
        f"<string>{escape(DECLARED.format('utf-16') + DOCUMENT)}</string>",
        "\n\n" + DECLARED.format("UTF-8") + DOCUMENT,
        DOCUMENT.encode("utf-8-sig"),
        (DECLARED.format("UTF-16") + DOCUMENT).encode("utf-16"),
        (DECLARED.format("windows-1252") + DOCUMENT).encode("cp1252"),
        (DECLARED.format("UTF-8") + DOCUMENT).encode("cp1252"),
        (DECLARED.format("ISO-8859-1") + DOCUMENT).encode(),
        DOCUMENT.replace(' xmlns="http://www.cuahsi.org/waterML/1.1/"', ""),
        DOCUMENT.replace("><value ", "><!-- a remark -->\r\n<value "),
    ],
    ids=range(12),
)
def test_every_wrapping_and_encoding_gives_the_same_series(read, monkeypatch, document, chunk):
    monkeypatch.setattr(xml, "CHUNK", chunk)
    monkeypatch.setattr(xml, "BATCH", chunk)
    (series,) = read(document)
    assert series.record.station.name == "Río & Süd"
    assert series.value.tolist() == list(range(23))


@pytest.mark.parametrize("chunk", range(500, 640, 7))
def test_the_result_does_not_depend_on_where_chunks_end(read, monkeypatch, chunk):
    monkeypatch.setattr(xml, "CHUNK", chunk)
    monkeypatch.setattr(xml, "BATCH", chunk)
    points = [(time, index, *['<w:qualifier x:title="e"/>'] * (index % 3 == 0)) for index, time in enumerate(T)]
    (series,) = read(waterml2(*points))
    assert series.value.tolist() == list(range(23))
    assert times(series.time, "s") == [time[:-1] for time in T]
    assert series.flags.to_pylist() == ["e" * (index % 3 == 0) for index in range(23)]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "empty"),
        ("station,value\n1,2\n", "unknown format"),
        ("<kml><Document/></kml>", "unknown format"),
        (
            "<!DOCTYPE html><html><head><title>Down for maintenance</title><meta charset=utf-8></head>",
            "HTML page.*maintenance",
        ),
        ("Warning: no database<br><html><body>", "unknown format|HTML"),
        (SOAP.format("<s:Fault><faultstring>Site not found</faultstring></s:Fault>"), "Site not found"),
        (
            '<ExceptionReport><Exception exceptionCode="X"><ExceptionText>Too many</ExceptionText></Exception></ExceptionReport>',
            "Too many",
        ),
        (DOCUMENT[:-30], "cut short"),
        (f"<string>{escape(DOCUMENT[:-30])}</string>", "cut short"),
        (f"<string>{escape(DOCUMENT)}", "cut short"),
        (DOCUMENT + DOCUMENT, "not well-formed"),
        ('<!DOCTYPE a [<!ENTITY e "x">]>' + DOCUMENT, "DTD"),
        ("<!--" + " " * 200_000 + '--><!DOCTYPE a [<!ENTITY e "x">]>' + DOCUMENT, "DTD|unknown format"),
        (DOCUMENT.replace("<values>", "<a>" * 200 + "</a>" * 200 + "<values>"), "nested"),
        (waterml2((None, 1)), "no times"),
        (waterml2((T[0], 1), (None, 2)), "no time"),
    ],
    ids=range(16),
)
def test_what_is_not_a_whole_document_is_refused_with_its_cause(read, document, cause):
    with pytest.raises(BrokerError, match=cause):
        read(document)


def test_cuahsis_dialect_of_waterml_2(read):
    named = '<om:parameter><om:NamedValue><om:name x:title="noDataValue"/><om:value>-99</om:value></om:NamedValue></om:parameter>'
    feature = f'{named}<om:featureOfInterest x:href="http://example.org/featureOfInterest?location=LBR-1"/>'
    default = '<w:uom uom="uS/cm"/><w:interpolationType x:href="http://example.org/Average"/>'
    document = waterml2(
        (T[0], -99), (T[1], 4), feature=feature, default=default, metadata="<w:cumulative>true</w:cumulative>"
    )
    (series,) = read(
        document.replace("w:MeasurementTimeseries>", "w:Timeseries>").replace("MeasurementTVP", "TimeValuePairMeasure")
    )
    np.testing.assert_array_equal(series.value, [np.nan, 4])
    assert (series.record.station.code, series.record.variable.statistic) == ("LBR-1", "mean")


def test_a_link_to_a_home_page_is_no_station_code(read):
    feature = '<om:featureOfInterest x:href="http://www.example.org" x:title="Adams Tunnel"/>'
    assert read(waterml2((T[0], 1), feature=feature))[0].record.station.code == "Adams Tunnel"


def test_values_in_another_shape_are_read_or_refused_but_never_taken_as_missing(read):
    assert read(waterml2((T[0], 1)).replace("w:value", "w:Value"))[0].value.tolist() == [1]
    with pytest.raises(BrokerError, match="plain number"):
        read(waterml2((T[0], "<w:Quantity><w:value>1</w:value></w:Quantity>")))


def test_cms_is_not_a_flow_where_the_variable_is_a_level(read):
    units = [read(waterml1("", name=name, unit="cms"))[0].record.variable.unit for name in ("Caudal", "Nivel")]
    assert units == ["m3 s-1", ""]
