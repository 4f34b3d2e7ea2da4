"""Reading recorded and generated metadata, and writing it validly whatever it held."""

import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from owslib.csw import CswRecord
from owslib.iso import MD_Metadata

from broker.formats import metadata, tree
from broker.formats.metadata.write import csw_record, iso_record, oai_dc
from broker.formats.render import xml_bytes
from broker.model.options import ReadOptions
from broker.model.record import Kind, Link, Party, Record, Translation
from tests.catalogues import CSW, GMD, RECORDS, add, folder_of, get_records, iso, texts, valid, wcmp2_errors
from tests.support import SHARED, require, schema_errors, serving


def read(document):
    document = document.encode() if isinstance(document, str) else document
    return [
        getattr(each, "record", each) for each in metadata.entries(tree.parse(document), "s", ReadOptions(), "file")
    ]


def core(record):
    period = record.written(record.start), "now" if record.ongoing else record.written(record.end)
    return record.identifier, record.title, record.bbox and tuple(record.bbox), period


def by_owslib(path):
    for element in etree.parse(path, etree.XMLParser(remove_comments=True)).iter(
        "{*}MD_Metadata", "{*}MI_Metadata", f"{{{CSW}}}Record"
    ):
        etree.strip_elements(element, "{*}locale")  # it fails on one without an encoding
        if element.tag.startswith(f"{{{CSW}}}"):
            theirs = about = CswRecord(element)
        else:
            theirs = MD_Metadata(element)
            about = theirs.identification[0]
        box = getattr(about, "bbox", None)
        sides = [getattr(box, side, None) for side in ("minx", "miny", "maxx", "maxy")]
        start, end = (
            (getattr(about, f"temporalextent_{edge}", "") or "").removesuffix("Z").removesuffix("T00:00:00")
            for edge in ("start", "end")
        )
        end = "now" if element.xpath(".//*[local-name() = 'endPosition'][@indeterminatePosition = 'now']") else end
        yield theirs.identifier, " ".join((about.title or "").split()), tuple(map(float, sides)) if all(
            sides
        ) else None, (start, end)


READ_BY_OWSLIB = [
    *("csw/GetRecordById-dov-nl", "csw/GetRecords-inspire", "csw/GetRecords-nodc", "csw/GetRecords-pycsw-dc"),
    *("iso/19115-2-mi", "iso/19139-geobretagne-fr", "iso/19139-greece", "iso/19139-service"),
    *("oai-pmh/pycsw-ListRecords-iso19139", "wcmp/dwd-ISMD01EDZW", "wcmp/jma-SMJP01RJTD"),
]
NO_PERIOD = ("", "")
# OWSLib cannot read these, so the facts are taken from the files' own text.
OTHERS = {
    "iso/19139-che-multilingual": (
        "3d2981af-d5db-4122-8db6-1ea41ed44b3f",
        "Gewässerschutzkarte",
        (8.396, 47.082, 8.701, 47.248),
        NO_PERIOD,
    ),
    "iso/19115-3-wallonia-catchments-fr": (
        "74f81503-8d39-4ec8-a49a-c76e0cd74946",
        "Protection des captages - Série",
        (2.75, 49.45, 6.5, 50.85),
        NO_PERIOD,
    ),
    "iso/19115-3-arcgis": (
        *(
            "Metadata > Details > File Identifier",
            "Overview > Item Description > Title + Overview > Citation > Titles > Title",
        ),
        *((-180, -90, 180, 90), ("2011-01-01T00:00:01", "2011-12-31T23:59:59")),
    ),
    "oai-pmh/paged-ListRecords-first": ("oai:test.example.com:1585322", "Sample Title", None, NO_PERIOD),
    "oai-pmh/paged-ListRecords-last": ("oai:test.example.com:1585322", "Sample Title", None, NO_PERIOD),
    "wmdr/example-facility-JFJ": (
        "0-20008-0-JFJ",
        "Jungfraujoch",
        (7.9850897789, 46.5474891663) * 2,
        ("1957-09-28", ""),
    ),
    "wmdr/oscar-0-410-0-22184": ("0-410-0-22184", "Chujado", (126.14111, 33.79361) * 2, ("2014-01-14", "2024-09-30")),
    "wmdr/oscar-0-578-0-92100": ("0-578-0-92100", "TROLL AIRFIELD", (2.4668, -71.9563) * 2, ("2007-01-01", "")),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", [*READ_BY_OWSLIB, *OTHERS])
def test_a_recorded_file_is_harvested_with_its_facts(corpus, broker, name):
    path = corpus / f"{name}.xml"
    assert not add(broker, "s", path).problems
    expected = [OTHERS[name]] if name in OTHERS else sorted(by_owslib(path))
    assert expected and sorted(map(core, broker.search())) == expected


def test_no_recorded_file_of_records_is_left_out(corpus):
    kinds = ("csw-records", "iso19139", "iso19115-3", "oai-records", "wcmp1", "wmdr")
    rows = [line.split("\t") for line in (corpus / "MANIFEST.tsv").read_text(encoding="utf-8").splitlines()]
    named = {row[0].removesuffix(".xml") for row in rows if row[1] in kinds}
    assert named == {*READ_BY_OWSLIB, *OTHERS, "oai-pmh/eur-GetRecord-deleted"}


def test_a_translation_is_searched_and_served(corpus, broker):
    add(broker, "s", corpus / "iso/19115-2-mi.xml")
    (record,) = broker.search("title in French")
    assert [(each.language, each.title) for each in record.translations] == [("fr", "title in French")]
    assert read(xml_bytes(iso_record(record)))[0].translations == record.translations


def test_whatever_was_harvested_is_served_validly(corpus, broker):
    folders = [
        *(corpus / name for name in ("csw", "iso", "oai-pmh", "wcmp", "wmdr")),
        *(SHARED / "examples" / name for name in ("iso-19139", "wmdr")),
    ]
    assert any(schema_errors(path.read_bytes()) for path in (corpus / "iso").glob("19139*"))
    total = sum(add(broker, f"s{number}", folder).records for number, folder in enumerate(folders))
    assert 30 < total <= 50
    with serving(broker) as http:
        for schema in (CSW, GMD):
            for detail in ("brief", "summary", "full"):
                assert len(valid(get_records(http, outputSchema=schema, ElementSetName=detail))[-1]) == total
        for prefix in ("oai_dc", "iso19139", "ISO19139-2006-GMI", "WIGOS-1.0"):
            assert texts(valid(http.get(f"/oaipmh?verb=ListRecords&metadataPrefix={prefix}")), "metadata")
        assert [wcmp2_errors(each) for each in http.get(f"{RECORDS}?limit=50").json()["features"]] == [[]] * total


TEXT = st.text(st.sampled_from([*"a%#[]:/?@ <&>\"'é\x00\x0b\n\\|{", "\ud800", "水"]), max_size=8)
URL = st.builds("{}{}".format, st.sampled_from(["", "http://", "http://h/", "//"]), TEXT)
SOME = st.lists(TEXT, max_size=2).map(tuple)


@given(
    st.builds(
        Record,
        id=st.just("s-1"),
        kind=st.just(Kind.METADATA),
        **dict.fromkeys(("identifier", "title", "abstract", "type", "language", "licence", "parent", "lineage"), TEXT),
        **dict.fromkeys(("keywords", "topics", "places", "formats", "relations", "resource_ids"), SOME),
        anchors=st.tuples(st.tuples(TEXT, URL)),
        translations=st.tuples(st.builds(Translation, TEXT, TEXT, TEXT)),
        parties=st.tuples(st.builds(Party, TEXT, TEXT, TEXT, TEXT, URL)),
        links=st.tuples(st.builds(Link, URL, TEXT, URL, TEXT)),
    ).filter(
        lambda record: "\\ud800"
        not in ascii((record.anchors, record.parties, record.links, record.type, record.translations))
    )
)
def test_any_text_stays_text(record):
    require(SHARED.is_dir(), "the schemas in ../shared")
    for markup in (iso_record(record), csw_record(record, "full"), csw_record(record, "summary"), oai_dc(record)):
        assert schema_errors(xml_bytes(markup)) == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("1990", "1999-02"), ("1990-01-01", "1999-02-28")),
        (("1990/01/05", "19991231"), ("1990-01-05", "1999-12-31")),
        (("1990-01-05T10:00:00+02:00", "present"), ("1990-01-05T08:00:00Z", "now")),
        (("", "1999-12-31"), ("", "1999-12-31")),
    ],
)
def test_a_period_as_providers_write_it(given, expected):
    (record,) = read(iso("a", period=given))
    assert core(record)[3] == expected and not record.warnings


@pytest.mark.parametrize(
    ("period", "cause"), [(("03/04/2021", ""), "03/04/2021"), (("2020-01-01", "2010-01-01"), "left out")]
)
def test_a_period_that_is_unclear_is_left_out_and_reported(period, cause):
    (record,) = read(iso("a", period=period))
    assert core(record)[3] == NO_PERIOD and cause in record.warnings[0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("1,5", "2,5", 3, 4), (1.5, 2.5, 3, 4)),
        ((0, -90, 360, 90), (-180, -90, 180, 90)),
        ((170, 0, 200, 5), (170, 0, -160, 5)),
    ],
)
def test_a_box_as_providers_write_it(given, expected):
    assert read(iso("a", box=given))[0].bbox == expected


def test_a_bad_record_is_skipped_and_named_and_its_earlier_version_stays(broker, tmp_path, cli):
    add(broker, "s", folder := folder_of(tmp_path / "s", iso("a", "Old", (1, 2, 3, 4)), iso("b"), iso("c")))
    folder_of(
        folder,
        iso("a", "New", (1, "n/a", 3, 4)),
        iso("b")[:300],
        iso("c", "Changed"),
        iso("d", box=(5e5, 6e6, 6e5, 7e6)),
    )
    assert cli("harvest").exit_code == 3
    assert {record.identifier: record.title for record in broker.search()} == {
        "a": "Old",
        "b": "Untitled",
        "c": "Changed",
    }
    report = cli("source", "report", "s").output
    assert all(
        words in " ".join(report.split())
        for words in ("a: skipped", "south 'n/a'", "in 0.xml", "1.xml: the XML is cut short", "d: skipped")
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXAMPLES", 60)) // 30))
def test_damaged_records_are_reported_or_served_validly(corpus, broker, tmp_path, seed):
    chance, documents = random.Random(seed), []
    odd = [
        "",
        "nan",
        "1e999",
        "-0",
        "0001",
        "0001-01-01T00:00:00+14:00",
        "9999-12-31T23:59:59-14:00",
        "2021-02-30",
        "now",
        "a b",
        "%",
        "#[",
        "²",
    ]
    for name in [*READ_BY_OWSLIB, *OTHERS]:
        root = tree.parse((corpus / f"{name}.xml").read_bytes())
        for element in list(root.iterdescendants()):
            if (draw := chance.random()) < 0.02:
                element.getparent().remove(element)
            elif draw < 0.2:
                element.text = chance.choice(odd)
                element.attrib.update(dict.fromkeys(element.attrib, chance.choice(odd)))
        documents.append(etree.tostring(root, encoding="unicode"))
    assert add(broker, "s", folder_of(tmp_path / "s", *documents)).records > 5
    with serving(broker) as http:
        valid(get_records(http, ElementSetName="full"))
        for prefix in ("oai_dc", "iso19139", "WIGOS-1.0"):
            valid(http.get(f"/oaipmh?verb=ListRecords&metadataPrefix={prefix}"))
        assert not any(map(wcmp2_errors, http.get(f"{RECORDS}?limit=50").json()["features"]))
