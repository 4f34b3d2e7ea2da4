"""What the portal stands on, with no browser."""

import json
import re

import pytest

from broker.profilers.admin import ROUTES
from tests.support import ROOT, gauge, store

STATIC = ROOT / "broker/portal/static"


def test_every_text_is_translated_with_its_blanks():
    lines = (STATIC / "strings.js").read_text(encoding="utf-8").splitlines()[2:-1]
    strings = json.loads("{" + "".join(lines).rstrip(",") + "}")
    sources = "".join(each.read_text(encoding="utf-8") for each in STATIC.glob("*.js"))
    assert set(re.findall(r'\bt\(\s*"([^"]+)"', sources)) == set(strings)
    for english, others in strings.items():
        assert [set(re.findall(r"\{\w+\}", each)) for each in others] == [set(re.findall(r"\{\w+\}", english))] * 3


@pytest.mark.parametrize("settings", [{"map_url": "https://{s}.tiles.invalid/{z}/{x}/{y}.png"}])
def test_the_page_and_its_files(engine):
    reply = engine.http.get(f"{engine.token}/view/whos-plata/")
    assert "<title>La Plata basin" in reply.text and "hb-" not in reply.text
    assert "img-src 'self' data: blob: https://*.tiles.invalid;" in reply.headers["content-security-policy"]
    for path in re.findall(r'(?:href|src)="(/portal/[^"]+)"', reply.text):
        assert "immutable" in engine.http.get(path).headers["cache-control"]
    assert engine.http.get("/portal/x/%2e%2e/__init__.py").status_code == 404


def test_a_facet_is_counted_without_its_own_filter(engine):
    found = engine.http.get("/oapi/search/facets?step=P1D&language=fr").json()
    assert (found["stations"], found["extent"]) == (1, [2, 47, 2, 47])
    assert {each["value"]: each["count"] for each in found["facets"]["step"]} == {"P1D": 1, "PT1H": 1}
    assert [(each["label"], each["count"]) for each in found["facets"]["variable"]] == [("débit", 1)]


def test_markers_count_each_station_once_also_across_180_degrees(engine, tmp_path):
    places = [(179.9, 1), (-179.9, 1), *[(170 + each / 1000, 1) for each in range(5)]]
    store(
        tmp_path / "far/a.nc",
        [gauge(f"P{at}", at=each, start="2100-01-01" if at == 2 else "2000-01-01") for at, each in enumerate(places)],
        "netcdf",
    )
    engine.broker.add_source("far", "files", tmp_path / "far"), engine.broker.harvest("far")
    found = engine.http.get("/oapi/search/markers?zoom=5&area=160,-10,-160,10").json()["markers"]
    assert sorted((each["count"], each["reporting"], each.get("name", ""), each["at"][0]) for each in found) == [
        *((1, 0, "Gauge P0", 179.9), (1, 0, "Gauge P1", -179.9), (5, 1, "", 170.002))
    ]
    assert "too large" in engine.http.get("/oapi/search/markers?zoom=20").text


@pytest.mark.parametrize("route, method", [(route, method) for route, each in ROUTES.items() for method in each])
def test_only_an_admin_reaches_the_admin_api(engine, route, method):
    other = f"/token/{engine.broker.add_token('other', ['read', 'run', 'publish'], sources=['s'])}"
    assert {engine.http.request(method, f"{who}/admin/{route.format(id='s')}").status_code for who in ("", other)} == {
        401
    }


def test_the_admin_api(engine, tmp_path):
    base = f"/token/{engine.broker.add_token('boss', ['admin'])}/admin"

    def ask(method, path, body=None):
        return engine.http.request(method, f"{base}/{path}", json=body).json()

    assert ask("POST", "sources/s/settings", {"licence": "CC0"})["settings"] == {"licence": "CC0"}
    assert ask("POST", "sources/s/check")["records"] == 2
    assert ask("POST", "views", {"id": "v", "where": {"station": "A1"}})["stations"] == 1
    assert "already" in ask("POST", "views", {"id": "v"})["message"]
    (tmp_path / "own.geojson").write_text("{}")
    assert "cannot take" in ask("PUT", "views/v", {"where": {"within": str(tmp_path / "own.geojson")}})["message"]
    token = ask("POST", "tokens", {"name": "new", "views": ["v"]})["token"]
    assert engine.broker.caller(token).views == {"v"} and token not in str(ask("GET", "tokens"))
    assert [ask("DELETE", each) for each in ("tokens/new", "views/v", "sources/s")] == [{}] * 3
    assert ask("GET", "sources") == {"sources": []} and engine.http.get(f"/token/{token}/oapi").status_code == 401
