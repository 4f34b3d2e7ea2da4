"""Harvesting by CSW and OAI-PMH: from a real pycsw, from another broker, and from servers that go wrong."""

import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest

from broker import Broker
from tests import pycsw
from tests.catalogues import CITE, CSW, PUBLIC, add, address, folder_of, iso
from tests.support import http_server, require, serving


def held(broker, source="s"):
    return {record.identifier: record.title for record in broker.search(source=source, allow_partial=True)}


@pytest.mark.parametrize(
    ("kind", "query"), [("csw", "?service=CSW&request=GetCapabilities"), ("oaipmh", "?mode=oaipmh&verb=Identify")]
)
def test_a_real_pycsw_is_harvested(broker, tmp_path, kind, query):
    require(pycsw.BIN.is_dir(), "pycsw")
    documents = [iso(f"r{n}", f"Río {n}", (n, 40, n + 1, 41), (f"19{n:02}-01-01", "2000-12-31")) for n in range(25)]
    add(broker, "files", folder := folder_of(tmp_path / "records", *documents))

    def facts(source):
        return sorted(
            (each.identifier, each.title, each.bbox, each.start, each.end) for each in broker.search(source=source)
        )

    with pycsw.holding(folder, tmp_path) as url:
        broker.add_source("s", kind, url + query)
        report = broker.harvest("s")
        assert (report.added, report.problems) == (25, []) and facts("s") == facts("files")
        with closing(sqlite3.connect(tmp_path / "pycsw.sqlite")) as database, database:
            database.execute("DELETE FROM records WHERE identifier = 'r7'")
        report = broker.harvest("s")
        assert (report.changed, report.withdrawn, report.problems) == (0, 1, []) and "r7" not in held(broker)


@pytest.mark.parametrize(
    ("kind", "query", "settings"),
    [
        ("csw", "", {}),
        ("csw", "", {"schema": "dc"}),
        ("oaipmh", "?mode=oaipmh", {}),
        ("oaipmh", "?mode=oaipmh", {"prefix": "oai_dc"}),
    ],
)
def test_the_cite_records_come_through_pycsw(broker, tmp_path, kind, query, settings):
    require(CITE.is_dir() and pycsw.BIN.is_dir(), "pycsw, and the examples in ../shared")
    add(broker, "files", CITE / "cite-records")
    with pycsw.holding(CITE / "cite-records", tmp_path, page=5) as url:
        broker.add_source("s", kind, url + query, settings=settings)
        assert broker.harvest("s").problems == []
    assert held(broker) == held(broker, "files") and len(held(broker)) == 12


@pytest.mark.parametrize("kind", ["csw", "oaipmh"])
def test_another_broker_is_harvested_with_a_token_from_the_environment(site, broker, kind, monkeypatch):
    monkeypatch.setenv("UPSTREAM", site.token)
    broker.add_source("s", kind, f"{site.url}/{kind}", settings={"token_env": "UPSTREAM"})
    assert broker.harvest("s").problems == []

    def facts(broker):
        return {
            each.title: (each.public_id, each.bbox, each.start, each.end, each.concept_uris) for each in broker.search()
        }

    assert facts(broker) == facts(site.broker) and facts(broker).keys() > PUBLIC


def test_changes_and_deletions_arrive_without_the_rest(broker, tmp_path):
    with Broker(tmp_path / "upstream") as upstream, serving(upstream) as http:
        documents = [iso(f"r{number}") for number in range(60)]
        add(upstream, "up", folder := folder_of(tmp_path / "up", *documents))
        broker.add_source("s", "oaipmh", f"{address(http)}/oaipmh")
        assert not broker.harvest("s").incremental
        folder_of(folder, iso("r1", "Edited"), iso("new"), *documents[2:])
        upstream.harvest("up")
        report = broker.harvest("s")
        assert (report.incremental, report.added, report.changed, report.withdrawn) == (True, 1, 1, 1)
        assert held(broker) == {each.identifier: each.title for each in upstream.search()}
        assert (broker.harvest("s").records, broker.harvest("s", full=True).incremental) == (60, False)


class Repository:
    """OAI-PMH in pages of two. `pages` overrides the reply to a token."""

    def __init__(self, *ids):
        self.ids, self.pages, self.deletions, self.asked = list(ids), {}, "persistent", []

    def __call__(self, call):
        self.asked.append(asked := dict(parse_qsl(urlsplit(call.path).query)))
        at = int(asked.get("resumptionToken", 0))
        if asked["verb"] == "ListRecords" and at in self.pages:
            return self.pages[at]() if callable(self.pages[at]) else self.pages[at]
        records = "".join(
            f'<record><header status="deleted"><identifier>oai:{id[1:]}</identifier></header></record>'
            if id.startswith("-")
            else f"<record><header><identifier>oai:{id}</identifier></header><metadata>{iso(id)}</metadata></record>"
            for id in self.ids[at : at + 2]
        )
        token = f'<resumptionToken completeListSize="{len(self.ids)}">{at + 2 if at + 2 < len(self.ids) else ""}</resumptionToken>'
        body = {
            "Identify": f"<deletedRecord>{self.deletions}</deletedRecord><granularity>YYYY-MM-DD</granularity>",
            "ListRecords": records + token,
        }
        return oai(f"<{asked['verb']}>{body.get(asked['verb'], '')}</{asked['verb']}>")


def oai(body):
    return f'<OAI-PMH xmlns="http://www.openarchives.org/OAI/2.0/"><responseDate>2023-05-06T23:59:00Z</responseDate>{body}</OAI-PMH>'


@pytest.fixture
def repository(broker):
    with http_server(provider := Repository(*"abcde")) as (url, _):
        broker.add_source("s", "oaipmh", url)
        assert broker.harvest("s").added == 5
        yield provider


@pytest.mark.parametrize(
    ("second_page", "cause"),
    [
        ((500, "oops"), "HTTP 500"),
        ("<html><title>Log in</title></html>", "HTML page"),
        (oai("<ListRecords><record>")[:-10], "cut short"),
        (oai('<error code="badResumptionToken">expired</error>'), "badResumptionToken: expired"),
        (oai('<error code="noRecordsMatch"/>'), "noRecordsMatch"),
        (oai("<ListRecords/>"), "5 records were announced, but 2"),
        (oai("<ListRecords><resumptionToken>2</resumptionToken></ListRecords>"), "does not advance"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_run_that_fails_or_falls_short_deletes_nothing(broker, repository, second_page, cause):
    repository.pages[2] = second_page
    report = broker.harvest("s", full=True)
    assert cause in str(report.problems[0]) and len(held(broker)) == 5


def test_changes_are_asked_from_the_last_whole_run_by_the_repository_s_clock(broker, repository):
    repository.ids = ["-a", "f"]
    assert broker.harvest("s").incremental and repository.asked[-1]["from"] == "2023-05-06"
    assert set(held(broker)) == set("bcdef")


def test_a_repository_that_hides_deletions_is_listed_whole(broker, repository):
    repository.ids, repository.deletions = list("abcd"), "no"
    assert broker.harvest("s").withdrawn == 1 and "from" not in repository.asked[-1]


def test_a_mass_removal_waits_for_the_operator(broker, repository):
    repository.ids = [f"r{number}" for number in range(12)]
    broker.harvest("s")
    repository.ids = [f"-{id}" for id in repository.ids]
    assert "--allow-removals" in str(broker.harvest("s").problems) and len(held(broker)) == 17
    assert broker.harvest("s", allow_removals=True).withdrawn == 12


def test_a_harvest_that_is_killed_leaves_the_catalogue_whole_and_can_be_run_again(broker, repository):
    reached, killed = threading.Event(), threading.Event()
    repository.ids = list("vwxyz")
    repository.pages[4] = lambda: reached.set() or killed.wait(60) and ""
    with subprocess.Popen([sys.executable, "-m", "broker", "harvest"]) as harvest:
        assert reached.wait(60)
        harvest.kill()
    killed.set()
    assert set(held(broker)) == set("abcde")
    repository.pages.clear()
    assert broker.harvest("s").added == 5


def test_recorded_replies(corpus, broker, repository):
    repository.pages[0] = (corpus / "oai-pmh/error-noRecordsMatch.xml").read_bytes()
    assert broker.harvest("s").problems == [] and len(held(broker)) == 5
    repository.pages[0] = (corpus / "oai-pmh/error-badResumptionToken.xml").read_bytes()
    assert "badResumptionToken" in str(broker.harvest("s").problems)
    with http_server(lambda call: (corpus / "csw/ExceptionReport.xml").read_bytes()) as (url, _):
        broker.add_source("csw", "csw", url)
        assert "Version negotiation failed" in str(broker.harvest("csw").problems)


@pytest.mark.parametrize(
    ("pages", "cause", "left"),
    [
        ({1: ("ab", 3), 3: ("cd", 5)}, "", "abcd"),  # a pointer past the end simply ends the list
        ({1: ("ab", 3), 3: ("bc", 0)}, "4 records were announced, but 3 different ones came (repeated: b)", "abcde"),
        ({1: ("ab", 3), 3: ("", 3)}, "4 records were announced, but 2", "abcde"),
        ({1: ("ab", 1)}, "does not advance", "abcde"),
    ],
)
def test_csw_paging_that_drifts_deletes_nothing(broker, pages, cause, left):
    state = {"total": 5, "pages": {1: ("abcde", 0)}}

    def answer(call):
        ids, following = state["pages"][int(re.search(r'startPosition="(\d+)', call.body)[1])]
        counts = f'numberOfRecordsMatched="{state["total"]}" nextRecord="{following}"'
        return f'<GetRecordsResponse xmlns="{CSW}"><SearchResults {counts}>{"".join(map(iso, ids))}</SearchResults></GetRecordsResponse>'

    with http_server(answer) as (url, _):
        broker.add_source("s", "csw", url, settings={"schema": "iso"})
        broker.harvest("s")
        state.update(total=4, pages=pages)
        problems = "".join(map(str, broker.harvest("s").problems))
    assert cause in problems and bool(cause) == bool(problems) and set(held(broker)) == set(left)
