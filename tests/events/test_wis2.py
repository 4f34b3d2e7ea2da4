"""A folder of CSV files, published through mosquitto to paho."""

import base64
import hashlib
import json

import httpx
import pytest
from jsonschema import Draft202012Validator
from paho.mqtt import client as mqtt

from broker import Broker
from tests.catalogues import wcmp2_errors
from tests.flows import free_port
from tests.servers import Mosquitto, running
from tests.support import SHARED, configure, eventually, process, require

STREAM = "origin/a/wis2/xx-test/data/recommended/hydrology/surface-based-observations/water-quantity/stream"


def downloaded(message):
    require(SHARED.is_dir(), "the schemas in ../shared")
    schema = (SHARED / "schemas/schemas.wmo.int/wnm/1.1.0/schemas/wis2-notification-message-bundled.json").read_bytes()
    Draft202012Validator(json.loads(schema), format_checker=Draft202012Validator.FORMAT_CHECKER).validate(message)
    (link,) = message["links"]
    content = httpx.get(link["href"], trust_env=False).content
    digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
    assert (len(content), digest) == (link["length"], message["properties"]["integrity"]["value"])
    return content.decode()


@pytest.fixture
def hub():
    """Its subscriber's session outlasts a restart."""
    with running(Mosquitto) as (server,):
        server.heard, client = [], mqtt.Client("reader", clean_session=False)
        client.on_message = lambda _, __, each: server.heard.append((each.topic, json.loads(each.payload)))
        client.on_subscribe = lambda *_: setattr(server, "ready", True)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", server.port)
        client.subscribe("origin/a/wis2/#", qos=1)
        client.loop_start()
        eventually(lambda: hasattr(server, "ready"))
        yield server
        client.disconnect()
        client.loop_stop()


def test_a_folder_becomes_a_publisher_and_loses_nothing_in_an_outage(hub, cli, tmp_path, monkeypatch):
    def write(name, *rows, header="Discharge (m3/s)"):
        (tmp_path / "gauges" / f"{name}.csv").write_text(
            f"station,time,{header}\n" + "".join(f"{name},{each}\n" for each in rows)
        )

    port = free_port()
    settings = {
        "mqtt_url": f"mqtt://127.0.0.1:{hub.port}",
        "public_url": f"http://127.0.0.1:{port}",
        "centre_id": "xx-test",
    }
    configure(monkeypatch, settings)
    (tmp_path / "gauges").mkdir()
    (tmp_path / "view.yaml").write_text("id: rivers\ntitle: Rivers\nwhere: {not: {station: H}}")
    write("A", first := "2021-03-01T10:00+01:00,1.5")
    write("R", first, header="Rainfall (mm)")
    write("H", first)
    for words in (
        ("source", "add", "own", "--type", "files", "--url", tmp_path / "gauges"),
        ("harvest",),
        ("view", "add", tmp_path / "view.yaml"),
    ):
        assert cli(*words).exit_code == 0
    assert "licence" in cli("wis2", "publish", "rivers").stderr
    with process(tmp_path / "home", "serve", "--port", str(port)):
        assert STREAM in cli("wis2", "publish", "rivers", "--licence", "https://example.org/licence").output
        ((topic, message),) = eventually(lambda: hub.heard)
        record = json.loads(downloaded(message))
        assert (topic, wcmp2_errors(record)) == ("origin/a/wis2/xx-test/metadata", [])
        assert STREAM in (each.get("channel") for each in record["links"])

        write("H", first, "2021-03-01T11:00+01:00,777")
        write("A", first, "2021-03-01T11:00+01:00,2.5")
        topic, message = eventually(lambda: hub.heard[1:])[0]
        assert (topic, message["properties"]["datetime"]) == (STREAM, "2021-03-01T10:00:00Z")
        assert message["properties"]["metadata_id"] == record["id"] == "urn:wmo:md:xx-test:rivers"
        assert ",2021-03-01T10:00:00Z,2.5,m3 s-1," in downloaded(message).splitlines()[1]

        hub.stop()
        write("R", first, "2021-03-01T11:00+01:00,4", header="Rainfall (mm)")
        eventually(lambda: "tried again" in (tmp_path / "home.log").read_text())
    write("A", first, "2021-03-01T11:00+01:00,2.75")
    hub.start()
    with process(tmp_path / "home", "serve", "--port", str(port)):
        eventually(lambda: len({each["id"] for _, each in hub.heard}) == 4)
        texts = {topic.rpartition("/")[2]: downloaded(each) for topic, each in hub.heard}
        assert ",4,mm," in texts["precipitation"] and ",2.75,m3 s-1,,revised," in texts["stream"]
        with Broker() as broker, broker.state.ledger.reading() as books:
            numbers = range(books.journal.marks()[0] + 2)
        files = [
            httpx.get(f"{settings['public_url']}/view/rivers/wis2/data/{each}.csv", trust_env=False) for each in numbers
        ]
        assert sum(each.is_success for each in files) == 3 and not any(",777," in each.text for each in files)
        assert cli("wis2", "withdraw", "rivers").exit_code == 0
        eventually(lambda: hub.heard[-1][1]["links"][0]["rel"] == "deletion")
        assert "rivers" not in cli("wis2", "list").output
