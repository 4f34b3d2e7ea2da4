"""The WaterOneFlow accessor, against recorded replies on a replay server and against generated ones."""

import re
from datetime import date, timedelta
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

import numpy as np
import pytest
from lxml import etree

from broker import PartialResult, ProviderError
from tests.support import http_server, times, values, waterml1

SOAP = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{}</s:Body></s:Envelope>'
HYDROSERVER = {"sites": "GetSites", "siteinfo": "GetSiteInfo", "datavalues": "GetValues"}


def fault(reason):
    return 500, SOAP.format(f"<s:Fault><faultstring>{reason}</faultstring></s:Fault>")


def asked(call):
    """The operation and the arguments of a SOAP or REST request."""
    if call.method == "GET":
        step = urlsplit(call.path).path.rpartition("/")[2]
        return HYDROSERVER.get(step, step), dict(parse_qsl(urlsplit(call.path).query))
    element = etree.fromstring(call.body.encode())[0][0]
    assert call.headers["SOAPAction"] == f'"{etree.QName(element).namespace}{etree.QName(element).localname}"'
    return etree.QName(element).localname, {etree.QName(each).localname: each.text for each in element}


def service(replies):
    """`replies` maps an operation, or an operation and a site, to a reply."""

    def answer(call):
        operation, arguments = asked(call)
        site = arguments.get("site") or arguments.get("location")
        reply = replies.get((operation, site)) or replies.get(operation) or fault(f"No recording for {site}")
        if call.method == "GET" or isinstance(reply, tuple) or reply.startswith("<html"):
            return reply
        return SOAP.format(
            f"<{operation}Response><{operation}Result>{escape(reply)}</{operation}Result></{operation}Response>"
        )

    return http_server(answer)


RECORDINGS = {
    "ipswich-1.1": ("ipswich:MMB", "Temp", (112, 1413.3)),
    "muddyriver-1.0": ("MuddyRiver:MuddyRiver_14", "MuddyRiver_ACID", (28, 161.4)),
}


@pytest.mark.parametrize("path", ["cuahsi_{}.asmx?WSDL", "cuahsi_{}.asmx", "rest/{}", "REST/waterml_{}.svc/"])
@pytest.mark.parametrize("name", RECORDINGS)
def test_recorded_services_are_harvested_and_fetched(corpus, broker, name, path):
    site, variable, totals = RECORDINGS[name]
    sites, info, data = (
        (corpus / f"wof/{name}-{each}.xml").read_text(encoding="utf-8")
        for each in ("GetSites", "GetSiteInfo", "GetValues")
    )
    with service({"GetSites": sites, ("GetSiteInfo", site): info, ("GetValues", site): data}) as (url, calls):
        broker.add_source("s", "wof", f"{url}/{path.format(name[-3:].replace('.', '_'))}")
        report = broker.harvest("s")
        assert report.records == info.count("<series>")
        listed = {":".join(each) for each in re.findall(r'<siteCode network="(.*?)".*?>(.*?)<', sites)}
        assert {problem.item for problem in report.problems} == listed - {site}
        assert all("No recording" in problem.reason for problem in report.problems)

        (record,) = broker.search(variable=variable)
        (data,) = (each for name, each in broker.get(record).items() if "units" in each.attrs)
        assert (int(data.count()), float(data.sum())) == pytest.approx(totals)
        assert variable.encode() in broker.gate().original(record.id)
    assert all(f"/his/{name[-3:]}/ws/" in call.body for call in calls if call.method == "POST")
    assert {call.method for call in calls} == {"POST" if "asmx" in path else "GET"}


def test_a_listing_that_holds_its_series_needs_no_more_calls(corpus, broker):
    with service({"GetSites": (corpus / "wof/ina-1.1-GetSites.xml").read_text(encoding="utf-8")}) as (url, calls):
        broker.add_source("ina", "wof", f"{url}/cuahsi_1_1.asmx")
        assert not broker.harvest("ina").problems
    (record,) = broker.search("caudal", country="Argentina")
    assert (record.station.name, record.variable.unit, str(record.start)) == (
        "Rosario del Tala",
        "m3 s-1",
        "1988-11-23 13:00:00+00:00",
    )
    assert len(calls) == 1


@pytest.mark.parametrize("wsdl", ["twdb", "usgs"])
def test_the_version_comes_from_the_wsdl_but_the_address_does_not(corpus, broker, wsdl):
    def answer(call):
        return (corpus / f"wof/{wsdl}.wsdl.xml").read_bytes() if call.method == "GET" else "<sitesResponse/>"

    with http_server(answer) as (url, calls):
        broker.add_source("s", "wof", f"{url}/DailyValues.asmx?wsdl")
        assert not broker.harvest("s").problems
    assert (calls[1].path, calls[1].headers["SOAPAction"]) == (
        "/DailyValues.asmx",
        '"http://www.cuahsi.org/his/1.0/ws/GetSites"',
    )


def site(code, *series, latitude=1):
    catalogue = "".join(
        f"""<series><variable><variableCode vocabulary="V">Q</variableCode><variableName>Discharge</variableName>
        <unit><unitAbbreviation>m3/s</unitAbbreviation></unit></variable><variableTimeInterval>
        <beginDateTime>2020-01-01T00:00:00</beginDateTime><endDateTime>2020-05-01T00:00:00</endDateTime>
        </variableTimeInterval>{each}</series>"""
        for each in series or [""]
    )
    return f"""<site><siteInfo><siteName>Site</siteName><siteCode network="N">{code}</siteCode><geoLocation>
        <latitude>{latitude}</latitude><longitude>2</longitude></geoLocation></siteInfo>
        <seriesCatalog>{catalogue}</seriesCatalog></site>"""


def listing(*sites):
    return f"<sitesResponse>{''.join(sites)}</sitesResponse>"


@pytest.fixture
def provider(broker):
    """A harvested source with one series, and its replies to change."""
    replies = {"GetSites": listing(site("S1"))}
    with service(replies) as (url, calls):
        broker.add_source("s", "wof", f"{url}/cuahsi_1_1.asmx")
        broker.harvest("s")
        yield replies, calls


def test_the_window_is_asked_with_a_margin_and_trimmed_here(broker, provider):
    replies, calls = provider
    hours = np.datetime64("2021-02-28T20:00:00") + np.arange(36) * np.timedelta64(1, "h")
    replies["GetValues"] = waterml1(values(*((f"{hour}Z", 1) for hour in hours[::-1])))
    got = times(broker.get(station="S1", start="2021-03-01", end="2021-03-01").time)
    assert (got[0], got[-1], len(got)) == ("2021-03-01T00:00", "2021-03-01T23:00", 24)
    assert asked(calls[-1])[1] | {"authToken": None} == {
        "location": "N:S1",
        "variable": "V:Q",
        "startDate": "2021-02-26T00:00:00",
        "endDate": "2021-03-04T00:00:00",
        "authToken": None,
    }


def test_a_series_that_reported_lately_is_found_after_its_recorded_end(broker, provider):
    today = date.today()
    assert broker.search(start=today).total == 0
    provider[0]["GetSites"] = listing(site("S1")).replace("2020-05-01", str(today - timedelta(days=8)))
    broker.harvest("s")
    assert broker.search(start=today).total == 1


def test_without_dates_the_request_is_not_cut_at_the_catalogues(broker, provider):
    replies, calls = provider
    replies["GetValues"] = waterml1("")
    broker.get(source="s")
    assert asked(calls[-1])[1]["startDate"] < "1900" < "2023" < asked(calls[-1])[1]["endDate"]


@pytest.mark.parametrize("reply", [waterml1(""), "<timeSeriesResponse/>", fault("No values found for this period")])
def test_no_values_is_an_empty_series(broker, provider, reply):
    provider[0]["GetValues"] = reply
    assert broker.get(source="s").river_discharge.shape == (1, 0)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("<html><title>No data available: maintenance</title></html>", "HTML page"),
        (fault("Database is down"), "Database is down"),
        (waterml1(values(("2021-03-01T01:00:00Z", 1)))[:-20], "cut short"),
        (waterml1(values(("2021-03-01T01:00:00Z", 1)), code="S2"), "at S2 instead"),
        (waterml1(values(("2021-03-01T01:00:00Z", 1)), unit="m"), "catalogue says"),
        (listing(), "not a WaterML"),
    ],
    ids=range(6),
)
def test_a_broken_or_wrong_reply_is_an_error_and_never_an_empty_series(broker, provider, reply, cause):
    provider[0]["GetValues"] = reply
    with pytest.raises(ProviderError, match=cause):
        broker.get(source="s")


def test_values_come_in_the_announced_unit_even_if_the_provider_changes_it(broker, provider):
    provider[0]["GetValues"] = waterml1(
        values(("2021-03-01T01:00:00Z", 1500), ("2021-03-01T02:00:00Z", -9999)), unit="l/s"
    )
    np.testing.assert_array_equal(broker.get(source="s", unit="original").river_discharge[0], [1.5, np.nan])


def test_each_series_of_one_variable_gets_only_its_own_values(broker, provider):
    replies, _ = provider
    replies["GetSites"] = listing(
        site(
            "S1",
            '<method methodID="1"><methodCode>2</methodCode></method>',
            '<method methodID="2"/>',
            '<method methodID="3"/>',
        )
    )
    broker.harvest("s")
    replies["GetValues"] = waterml1(
        values(("2021-03-01T01:00:00Z", 10, 'methodID="1"'), ("2021-03-01T01:00:00Z", 20, 'methodID="2"'))
    )
    assert {each.method: broker.get(each).river_discharge.values.ravel().tolist() for each in broker.search()} == {
        "1": [10],
        "2": [20],
        "3": [],
    }
    for unclear in ("", 'methodCode="other"'):
        replies["GetValues"] = waterml1(values(("2021-03-01T01:00:00Z", 10, unclear)))
        with pytest.raises(ProviderError, match="do not name their method"):
            broker.get(source="s", refresh=True)


def test_one_gauge_that_fails_does_not_spoil_the_rest(broker, provider):
    replies, _ = provider
    replies["GetSites"] = listing(site("S1"), site("S2"))
    replies["GetValues", "N:S1"] = waterml1(values(("2021-03-01T01:00:00Z", 5)))
    broker.harvest("s")
    with pytest.raises(PartialResult) as partial:
        broker.get(source="s")
    assert partial.value.data.station.values.tolist() == ["S1"]
    assert "No recording for N:S2" in partial.value.data.attrs["partial"]


def test_a_failed_harvest_deletes_nothing_and_a_whole_one_withdraws_what_is_gone(broker, provider):
    replies, _ = provider

    def harvest(reply):
        replies["GetSites"] = reply
        report = broker.harvest("s")
        return report, sorted(record.station.code for record in broker.search())

    harvest(listing(site("S1"), site("S2"), site("S3")))
    report, codes = harvest("<html></html>")
    assert (report.broken, codes) == (True, ["S1", "S2", "S3"])
    report, codes = harvest(listing(site("S1"), site("S2", latitude="n/a")))
    assert ([str(problem) for problem in report.problems], codes) == (
        ["N:S2: latitude 'n/a' and longitude '2' are not a position"],
        ["S1", "S2"],
    )
    report, codes = harvest(listing())
    assert ("--allow-removals" in report.problems[0].reason, codes) == (True, ["S1", "S2"])
    assert broker.harvest("s", allow_removals=True).withdrawn == 2


def test_a_token_comes_from_the_environment_and_is_never_shown(broker, provider, monkeypatch):
    replies, calls = provider
    broker.change_source("s", {"token_env": "PROVIDER_TOKEN"})
    with pytest.raises(ProviderError, match="PROVIDER_TOKEN is not set"):
        broker.get(source="s")
    monkeypatch.setenv("PROVIDER_TOKEN", "s3cr<t")
    replies["GetValues"] = fault("Token s3cr&lt;t has expired")
    with pytest.raises(ProviderError, match=r"Token \*\*\* has"):
        broker.get(source="s")
    assert asked(calls[-1])[1]["authToken"] == "s3cr<t"


def test_two_blocks_that_one_reply_declares_alike_are_both_kept(broker, provider):
    first, second = (values(("2021-03-01T01:00:00Z", value)) for value in (1, 2))
    provider[0]["GetValues"] = waterml1(f"{first}</values><values>{second}")
    dataset = broker.get(source="s")
    assert {dataset.river_discharge.item(), dataset.river_discharge_2.item()} == {1, 2}
