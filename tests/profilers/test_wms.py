import io

import numpy as np
import pytest
from lxml import etree
from PIL import Image
from pyproj import Transformer

from benchmarks.catalogue import entries, publish
from broker.profilers.wms import stations
from broker.profilers.wms.canvas import Canvas
from tests.catalogues import add, valid
from tests.rivers import grid
from tests.support import gauge, serving

MAP = {
    "request": "GetMap",
    "layers": "stations",
    "crs": "CRS:84",
    "bbox": "0,40,5,50",
    "width": 100,
    "height": 100,
    "transparent": "true",
}


def pixels(http, path="/wms", **changes):
    reply = http.get(path, params=MAP | changes)
    assert reply.status_code == 200, reply.text
    return np.array(Image.open(io.BytesIO(reply.content)).convert("RGBA"))


@pytest.mark.parametrize(
    ("code", "place"),
    [
        (3857, (-70.3, 62.2)),
        (3413, (100.7, 71.6)),
        (3995, (-10.2, 80.6)),
        (3031, (166.7, -77.8)),
        (3976, (-60.4, -64.3)),
    ],
)
def test_stations_and_cells_are_where_proj_puts_them(broker, publish, tmp_path, code, place):
    publish("s", gauge(at=place))
    cells = grid(west=place[0] % 360 // 1 - 2)  # on an axis from 0 to 360, with latitudes that fall
    (tmp_path / "g").mkdir()
    cells.assign_coords(lat=cells.lat.copy(data=place[1] // 1 + np.array([1.5, 0.5, -0.5]))).to_netcdf(
        tmp_path / "g/a.nc"
    )
    add(broker, "g", tmp_path / "g")
    layer = next(each.id for each in broker.gate().records() if each.source == "g")
    x, y = Transformer.from_crs(4326, code, always_xy=True).transform(*place)
    area = {"crs": f"EPSG:{code}", "bbox": f"{x - 205e3},{y - 295e3},{x + 795e3},{y + 705e3}"}
    with serving(broker) as http:
        rows, columns = np.nonzero(pixels(http, **area)[..., 3])
        assert (columns.mean(), rows.mean()) == pytest.approx((20, 70), abs=0.6)
        assert pixels(http, **area, layers=layer)[[70, 0], [20, 99], 3].tolist() == [255, 0]
        asked = MAP | area | {"request": "GetFeatureInfo", "query_layers": f"stations,{layer}", "i": 20, "j": 70}
        station, cell = (each["properties"] for each in http.get("/wms", params=asked).json()["features"])
    assert (station["code"], cell["value"]) == ("A1", 112)


def test_crowded_stations_are_counted_once_and_tiles_agree(broker):
    publish(broker, 0, entries(0, 3000))
    found = stations.markers(broker.gate().summary(), Canvas(4326, -180, 90, (360 / 512, 180 / 256), (512, 256)))
    assert found.size.sum() == 3000 and len(found.size) < 100
    with serving(broker) as http:
        whole = pixels(http, bbox="-90,-45,90,45", width=512, height=256)
        halves = [pixels(http, bbox=each, width=256, height=256) for each in ("-90,-45,0,45", "0,-45,90,45")]
    assert 0.05 < (whole[..., 3] > 0).mean() < 0.6
    np.testing.assert_array_equal(whole, np.hstack(halves))


def test_whos_s_cluster_map_and_its_filters(waters):
    def marked(**more):
        return pixels(waters.http, "/view/open/wms-cluster", **{"layers": "open"} | more)[
            [10, 30, 90], [50, 40, 10], 3
        ].tolist()

    assert marked() == marked(layers="open.availability") == [255, 255, 255]
    assert marked(sources="south") == [0, 0, 255]
    assert (
        marked(timeInterpolation="CONTINUOUS")
        == marked(observedPropertyURI="urn:hydrobroker:concept:water-level")
        == [0, 255, 0]
    )


def test_a_grid_shows_its_gaps_and_says_which_time_it_shows(waters):
    layer = {"layers": waters.record(name="precipitation").id, "bbox": "0,45,4,48", "width": 4, "height": 3}
    first, second = (
        pixels(waters.http, **layer, time=f"2021-01-0{day}T00:00:00Z", colorscalerange="0,130") for day in (1, 2)
    )
    assert (first[2, 0, 3], second[2, 0, 3]) == (255, 0) and first[0, 3, :3].sum() > second[0, 3, :3].sum()
    assert (
        "time=2021-01-02T00:00:00Z"
        in waters.http.get("/wms", params=MAP | layer | {"time": "2021-01-01T20:00Z"}).headers["Warning"]
    )
    assert (
        valid(waters.http.get("/wms", params=MAP | layer | {"time": "2022"}), 400)[0].get("code")
        == "InvalidDimensionValue"
    )


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"layers": "none"}, "LayerNotDefined"),
        ({"crs": "EPSG:27700"}, "InvalidCRS"),
        ({"format": "image/tiff"}, "InvalidFormat"),
        ({"styles": "red"}, "StyleNotDefined"),
        ({"request": "GetStyles"}, "OperationNotSupported"),
        ({"request": "GetFeatureInfo", "query_layers": "stations", "i": 100, "j": 0}, "InvalidPoint"),
        ({"width": 4097}, ""),
        *(({"bbox": each}, "") for each in ("5,0,1,1", "1,2,3", "nan,0,1,1", "0,0,1,1,1")),
    ],
)
def test_errors(waters, changes, code):
    assert valid(waters.http.get("/wms", params=MAP | changes), 400)[0].get("code", "") == code
    older = waters.http.get("/wms", params=MAP | changes | {"version": "1.1.1"})
    assert older.headers["content-type"] == "application/vnd.ogc.se_xml"
    assert etree.fromstring(older.content).find("ServiceException").get("code", "") == code.replace("CRS", "SRS")


def test_capabilities_are_valid_and_names_stay_text(waters):
    valid(waters.http.get("/wms?service=WMS&request=GetCapabilities"))
    asked = MAP | {
        "request": "GetFeatureInfo",
        "query_layers": "stations",
        "i": 40,
        "j": 30,
        "info_format": "text/html",
    }
    assert "Loire &lt;&amp;&gt;" in waters.http.get("/wms", params=asked).text
