"""The portal in Chromium. All of its data are generated."""

import csv
import dataclasses
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from broker import Broker
from broker.demo.ozone import DAY, write_generated
from broker.model.series import Quality
from tests.accessors.services import SERVICES
from tests.support import gauge, http_server, serving, store

HTML = '<img src=x onerror="document.title=1"></script>Élan & <b>co</b>'
expect.set_options(timeout=20_000)


@pytest.fixture
def add(engine, tmp_path):
    def add(source, *series, private=False, **settings):
        store(tmp_path / source / "all.nc", series, "netcdf")
        engine.broker.add_source(source, "files", tmp_path / source, private=private, settings=settings)
        engine.broker.harvest(source)

    return add


def names(page):
    return page.locator(".result a")


def search(page, text):
    page.get_by_role("combobox", name="in any language").fill(text)
    page.keyboard.press("Enter")


def sign_in(page, token):
    page.get_by_role("button", name="Sign in").click()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def reading(page, share):
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + min(max(share * box["width"], 1), box["width"] - 1), box["y"] + 20)
    return page.locator(".u-legend").first


def test_from_a_search_to_a_download(page, add):
    add("fr", gauge("F1", "Débit", "l/s", [1500, 2500, 3500], at=(3, 45)), gauge("F2", "Pluie", "mm"), country="FRA")
    page.goto("/")
    expect(names(page)).to_have_count(4)
    search(page, "caudal")
    expect(page.locator(".also")).to_contain_text("débit")
    expect(names(page)).to_have_count(3)
    page.locator("#facet-country").click()
    page.get_by_label("France").check()
    expect(names(page)).to_have_text(["Gauge F1"])
    page.reload()  # the address holds the state
    expect(names(page)).to_have_text(["Gauge F1"])
    page.go_back()
    expect(names(page)).to_have_count(3)
    page.go_forward()
    expect(names(page)).to_have_count(1)
    page.get_by_role("button", name="Add all to the basket").click()
    expect(page.locator("nav .count")).to_have_text("1")
    page.get_by_role("link", name="Basket").click()
    page.get_by_label("From").fill("2021-03-02")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    rows = csv.DictReader(download.value.path().open(encoding="utf-8"))
    assert [(each["time"], each["value"], each["unit"]) for each in rows] == [
        ("2021-03-02", "2.5", "m3 s-1"),
        ("2021-03-03", "3.5", "m3 s-1"),
    ]


def test_a_name_in_html_stays_text_everywhere(page, add, add_view):
    add("odd", gauge("X1", HTML, station_name=HTML, at=(40, 10)), licence=HTML)
    add_view(f"id: odd\ntitle: {json.dumps(HTML)}\ndescription: {json.dumps(HTML)}\nwhere: {{source: odd}}")
    page.goto("/view/odd/")
    expect(page.locator("h1")).to_have_text(HTML)
    page.locator(".map .pin").hover()
    expect(page.locator(".leaflet-tooltip")).to_have_text(HTML)
    expect(page.locator(".pointed a")).to_have_text(HTML)
    page.get_by_role("combobox", name="in any language").fill("elan")
    expect(page.locator(".suggestions span")).to_have_text(HTML)
    page.keyboard.press("ArrowDown"), page.keyboard.press("Enter")
    expect(page.locator(".u-legend")).to_contain_text(HTML)
    page.get_by_role("button", name="Add to the basket").click()
    assert page.locator("main img, main b:text-is('co')").count() == 0
    page.get_by_role("link", name="Basket").click()
    expect(page.locator(".item a")).to_have_text(HTML)
    assert page.title() == HTML


def test_the_map_and_the_list_stay_in_step(page, add):
    add("many", *(gauge(f"M{each}", at=(100 + each / 100, 30)) for each in range(30)))
    page.goto("/")
    expect(page.locator(".cluster")).to_have_text("30")
    page.get_by_role("button", name="Show more").click()
    expect(names(page)).to_have_count(32)
    page.locator(".cluster").click()
    expect(page.locator(".inview")).to_contain_text("30 in this part")
    assert "at=" in page.url
    page.get_by_role("button", name="Show all").click()
    expect(page.locator(".map .pin")).to_have_count(2)
    page.get_by_role("button", name="Draw a box").click()
    pin = min((each.bounding_box() for each in page.locator(".map .pin").all()), key=lambda each: each["y"])
    page.mouse.move(pin["x"] - 20, pin["y"] - 20), page.mouse.down()
    page.mouse.move(pin["x"] + 30, pin["y"] + 30), page.mouse.up()
    expect(names(page)).to_have_text(["Gauge A1"])
    page.get_by_role("button", name="Box ×").click()
    basin = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[[8, 8], [10, 8], [9, 11], [8, 8]]]}}

    def drop(text):
        make = (
            "text => { const files = new DataTransfer(); files.items.add(new File([text], 'b.geojson')); return files }"
        )
        page.dispatch_event(".stage", "drop", {"dataTransfer": page.evaluate_handle(make, text)})

    drop("not JSON")
    expect(page.get_by_role("alert")).to_have_text("b.geojson is not a GeoJSON file.")
    drop(json.dumps(basin))
    expect(names(page)).to_have_text(["Gauge B2"])
    page.reload()
    expect(names(page)).to_have_text(["Gauge B2"])


def test_a_hydrograph_shows_peaks_gaps_and_flags_and_loads_detail(page, add, engine, tmp_path):
    values = np.ones(8001)
    values[4000], values[6000:6400] = 99, np.nan
    long = gauge("L1", values=values, hourly=True)
    add(
        "long",
        dataclasses.replace(long, quality=np.where(values == 99, Quality.ESTIMATE, long.quality).astype("i1")).flagged(
            values == 99, "ice"
        ),
    )
    add("feet", gauge("L2", unit="cfs", values=[1000] * 8001, hourly=True), licence="CC0")
    page.goto("/#/?text=L1")
    names(page).click()
    expect(reading(page, 0.5)).to_contain_text("99 m³ s⁻¹ (estimated, ice)")
    expect(reading(page, 0.775)).to_contain_text("no value")
    box = page.locator(".u-over").bounding_box()
    with page.expect_response(re.compile("beginPosition=2021-08-1")) as detail:
        reading(page, 0.49), page.mouse.down(), page.mouse.move(
            box["x"] + 0.51 * box["width"], box["y"] + 50
        ), page.mouse.up()
    assert 140 < detail.value.text().count("\n") < 180 and "thinned" not in detail.value.text()
    page.get_by_role("combobox", name="Compare").fill("l2")
    page.get_by_role("option", name="Gauge L2").click()
    expect(page.locator(".u-legend")).to_contain_text("Gauge L2")
    expect(reading(page, 0.1)).to_contain_text("28.316846592 m³ s⁻¹")
    expect(page.get_by_text("CC0")).to_be_visible()
    for snippet in page.locator(".ways pre").all_text_contents():
        subprocess.run([sys.executable, "-c", f"{snippet}\nassert len(values)"], check=True, cwd=tmp_path)
    page.get_by_role("button", name="Service addresses").click()
    addresses = [each + ".dds" * ("dodsC" in each) for each in page.locator(".ways pre").all_text_contents()]
    assert [engine.http.get(each).status_code for each in addresses] == [200] * 7


def test_times_of_unknown_zone_are_drawn_as_written(page, engine, tmp_path):
    (folder := tmp_path / "own").mkdir()
    (folder / "a.csv").write_text("station,time,level (m)\nU1,2021-03-01 09:00,1\nU1,2021-03-01 10:00,2\n")
    engine.broker.add_source("own", "files", folder), engine.broker.harvest("own")
    page.goto("/#/?text=U1")
    names(page).click()
    expect(reading(page, 1)).to_contain_text("Local time, zone unknown2021-03-01 10:00")


def test_a_private_views_portal(page, engine, add_view):
    add_view("id: north\ntitle: The north\ndescription: Only one gauge\nprivate: true\nwhere: {bbox: [0, 40, 5, 50]}")
    page.refusals += [404]
    page.goto("/view/north")
    expect(page.get_by_text("This view cannot be opened")).to_be_visible()
    sign_in(page, token := engine.broker.add_token("reader", views=["north"]))
    expect(names(page)).to_have_text(["Gauge A1"])
    expect(page.get_by_text("Only one gauge")).to_be_visible()
    page.get_by_role("link", name="Connect").click()
    for address in page.locator("table pre").all_text_contents():
        assert (
            "/view/north/" in address and engine.http.get(address.replace("TOKEN", token)).status_code == 200
        ), address
    page.get_by_role("button", name="Python").click()
    for snippet in page.locator(".tabs + div pre").all_text_contents():
        subprocess.run([sys.executable, "-c", snippet.replace("TOKEN", token)], check=True)


def test_a_workflow_is_run_paused_and_cancelled_and_shows_its_picture(page, engine, tmp_path):
    engine.broker.add_source("omi", "omi", write_generated(tmp_path / "grids", step=5).parent)
    page.goto(f"{engine.token}/#/workflows")

    def run(day):
        page.get_by_role("link", name="Workflows").first.click()
        page.get_by_role("link", name="ozone Map and measure").click()
        page.get_by_label("Date").fill(day)
        page.get_by_role("button", name="Run").click()

    run("2020-01-01")
    expect(page.locator(".steps .note")).to_contain_text("not there yet")
    expect(page.locator(".steps .done")).to_have_text(["WNS Register", "SPS GetFeasibility", "SPS Submit"])
    for action, status in (("Pause", "Paused"), ("Resume", "Running"), ("Cancel", "Cancelled")):
        page.get_by_role("button", name=action).click()
        expect(page.locator(".badge")).to_have_text(status)
    run(str(DAY))
    expect(page.locator(".picture")).to_have_js_property("naturalWidth", 1080)
    run("1950-01-01")
    expect(page.get_by_role("alert")).to_contain_text("no such data before")


def test_the_operator_adds_a_preset_decides_on_deletions_and_makes_a_view(page, engine, add, tmp_path):
    add("odd", *(gauge(f"G{each}", "Zorbness") for each in range(12)))
    store(tmp_path / "odd/all.nc", [gauge("G0", "Zorbness")], "netcdf")
    engine.broker.harvest("odd")
    page.goto("/#/operator")
    expect(page.get_by_text("This page is for the operator")).to_be_visible()
    sign_in(page, engine.broker.add_token("boss", ["admin"]))
    expect(page.get_by_role("cell", name="Zorbness").first).to_be_visible()
    page.get_by_role("button", name="Withdraw them").click()
    page.get_by_role("dialog").get_by_role("button", name="Withdraw them").click()
    expect(page.get_by_role("row", name="odd files")).to_contain_text("Healthy1")
    service = SERVICES["hubeau"]()
    service.key_header = ""
    with http_server(service) as (url, _):
        page.get_by_label("Service").select_option("preset hubeau")
        page.get_by_label("Address").fill(url)
        page.get_by_label("Settings").fill("rate = 0")
        page.get_by_role("button", name="Add and harvest").click()
        expect(page.get_by_role("row", name="hubeau")).to_contain_text("Healthy")
    page.get_by_role("row", name="hubeau").get_by_role("button", name="Report").click()
    expect(page.get_by_role("dialog")).to_contain_text("added")
    page.keyboard.press("Escape")
    page.goto("/#/?text=débit&source=s&bbox=0,40,5,50&start=2021-03-02")
    page.get_by_role("button", name="Make a view").click()
    page.get_by_label("Id", exact=True).fill("mine"), page.get_by_label("Title").fill("Mine")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Open its portal").click()
    expect(page.locator("h1")).to_have_text("Mine")
    expect(names(page)).to_have_text(["Gauge A1"])


def test_failed_and_empty_states(page, engine, tmp_path):
    page.refusals += [400, 502]
    page.goto("/#/?text=nothinglikeit")
    expect(page.get_by_text("No station matches")).to_be_visible()
    page.goto("/#/?start=never")
    expect(page.get_by_role("alert").first).to_contain_text("'never'")
    page.goto("/#/?text=A1")
    address = names(page).get_attribute("href")
    (tmp_path / "s/all.nc").write_bytes(b"CDF\x01 broken")
    page.goto(f"/{address}")
    expect(page.get_by_role("alert")).to_contain_text("all.nc")


@pytest.mark.parametrize(
    "language, words", [("fr", "2 stations · 2 séries"), ("es", "2 estaciones"), ("pt", "2 estações")]
)
def test_every_page_fits_a_phone_in_each_language(page, engine, language, words):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/token/{engine.broker.add_token('boss', ['admin'])}/")
    page.get_by_label("Language", exact=True).select_option(language)
    expect(page.locator(".summary")).to_contain_text(words)
    page.locator(".add").first.click()
    for path in (
        "",
        names(page).first.get_attribute("href")[2:],
        "basket",
        "workflows",
        "workflows/extract",
        "connect",
        "operator",
    ):
        page.evaluate("path => { location.hash = `#/${path}` }", path)
        page.wait_for_timeout(100)
        expect(page.locator("[aria-busy], .loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_form_is_built_from_another_broker_s_wsdl(page, engine, tmp_path):
    (tmp_path / "far.yaml").write_text(
        "name: far\ninputs: {word: Any word}\nsteps: [{run: search}]\noutputs: {echo: '${word}!'}"
    )
    with Broker(tmp_path / "far") as far, serving(far) as http:
        far.jobs.workflows.deploy(str(tmp_path / "far.yaml"), public=True)
        page.goto(f"{engine.token}/#/workflows/remote")
        page.get_by_label("WSDL").fill(str(http.base_url.join("/workflows/far?wsdl")))
        page.get_by_role("button", name="Show its form").click()
        page.get_by_label("Word").fill("flood")
        page.get_by_role("button", name="Run").click()
        expect(page.get_by_text("flood!")).to_be_visible(timeout=20_000)
