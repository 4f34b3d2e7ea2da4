import base64
import hmac
import json
import threading
import time
from contextlib import contextmanager

import pytest
import requests
from sseclient import SSEClient

from tests.provider import Gauge, providing, regular
from tests.sensors.messages import insertion, observation, sensor, valid
from tests.support import eventually, gauge, http_server, server, store


@contextmanager
def listening(address, **headers):
    """What comes next, as (name, id, data)."""
    with requests.get(address, stream=True, timeout=30, headers=headers) as reply:
        assert reply.status_code == 200, reply.text
        events = ((each.event, each.id, json.loads(each.data)) for each in SSEClient(reply.iter_content(None)).events())
        yield events.__next__


def stations(data):
    return data["event"], sorted(each["properties"]["station"] for each in data["result"])


def points(data):
    (series,) = data["result"]
    found = series["result"]["points"]
    return [(each["time"]["instant"], each["value"], *each.get("metadata", {}).get("qualifiers", ())) for each in found]


def subscribe(engine, prefix=None, **keys):
    reply = engine.http.post(f"{engine.token if prefix is None else prefix}/pubsub/subscribe", data=keys)
    assert reply.status_code == 201, reply.text
    return reply.json()


def test_records_stream_resume_and_close(engine, save):
    address = f"{engine.url}/pubsub/subscribe?clientID=me&subscriptionID=1&st=caudal&bbox=0,40,5,50"
    with listening(address) as hear:
        save("n", gauge("N1"), gauge("N2"), gauge("far", at=(90, 9)), gauge("N3", "Rain", "mm"))
        _, last, data = hear()
        assert stations(data) == ("added", ["N1", "N2"]) and data["updates"] == 2
    save("n", gauge("N1", values=range(9)))
    with listening(address, **{"Last-Event-ID": last}) as hear:
        assert [stations(hear()[2]) for _ in range(2)] == [("changed", ["N1"]), ("withdrawn", ["N2"])]
        assert engine.http.get("/pubsub/unsubscribe?clientID=me&subscriptionID=1").is_success
        assert hear()[0] == "close"
    with listening(f"{engine.url}/pubsub/subscribe?expiration={int(time.time() * 1000) + 1000}") as hear:
        time.sleep(1)
        save("n", gauge("N4"))
        assert hear()[0] == "expiration"


def test_new_revised_and_withdrawn_values_of_a_folder_and_of_a_sensor(engine, save, tmp_path):
    save("n", gauge("N1", unit="l/s", values=(1000, 2000, 3000)))
    publisher = f"/token/{engine.broker.add_token('p', ['publish'])}/sos"
    engine.http.post(publisher, content=sensor())
    with listening(subscribe(engine, publication="values")["stream"]) as hear:
        changed = gauge("N1", unit="l/s", values=(1000, 2500, 0, 4000))
        store(tmp_path / "n/all.nc", [changed.take(changed.value > 0)], "netcdf")  # nobody harvests it
        assert points(hear()[2]) == [
            ("2021-03-02", 2.5, "revised"),
            ("2021-03-03", None, "withdrawn"),
            ("2021-03-04", 4),
        ]
        for value, flags in ((5, ()), (5, None), (6, ("revised",))):
            engine.http.post(publisher, content=insertion(observation("2021-03-01T00:00:00Z", value)))
            assert flags is None or points(hear()[2]) == [("2021-03-01T00:00:00Z", value, *flags)]


def test_a_provider_is_polled_once_for_all_and_its_failure_is_no_withdrawal(engine):
    river = Gauge("R", regular("2021-03-01", 60, [1, 2]), minutes=60)
    with providing(engine.broker, river, source="p") as provider:
        made = [subscribe(engine, publication="values", sources="p", label=each) for each in range(10)]
        before, start = len(provider.asked), time.monotonic()
        provider.instead = lambda _: (500, "")
        eventually(lambda: len(provider.asked) > before + 1)
        river.points, provider.instead = regular("2021-03-01", 60, [1, 2, 3]), None
        for each in made:
            with listening(each["stream"]) as hear:
                assert points(hear()[2]) == [("2021-03-01T02:00:00Z", 3)]
        assert len(provider.asked) - before <= (time.monotonic() - start) / 0.3 + 1


@pytest.mark.parametrize("settings", [{"poll_seconds": 3600}])
def test_a_poll_waits_for_its_time(engine):
    with providing(engine.broker, Gauge("R", regular("2021-03-01", 60, [1])), source="p") as provider:
        for each in range(5):
            subscribe(engine, publication="values", sources="p", label=each)
        time.sleep(1.5)
        assert len(provider.asked) == 1


def test_no_event_escapes_its_view_its_period_or_its_token(engine, save):
    where = {"bbox": [0, 40, 5, 50], "period": ["2021-03-01", "2021-03-04"]}
    engine.broker.add_view({"id": "v", "title": "V", "where": where})
    token, hidden = engine.broker.add_token("t", ["run"]), gauge("hidden", at=(90, 9))
    made = [subscribe(engine, f"/token/{token}/view/v", publication=each) for each in ("ROOT", "values")]
    with listening(made[0]["stream"], **{"Last-Event-ID": "0"}) as records, listening(made[1]["stream"]) as values:
        save("secret", gauge("private"), private=True)
        save("outside", hidden)
        save("outside", gauge("other", at=(90, 9)))
        engine.broker.remove_source("secret")
        save("n", gauge("N1", values=range(9)), hidden)
        assert stations(records()[2]) == ("added", ["N1"])
        assert points(values()[2]) == [(f"2021-03-0{each + 1}", each) for each in range(4)]
        for prefix in ("", engine.token):
            assert (
                engine.http.get(f"{prefix}/pubsub/subscribe?subscriptionID={made[0]['subscriptionID']}").status_code
                == 404
            )
        engine.broker.revoke_token("t")
        save("n", gauge("N2"))
        assert {records()[0], values()[0]} <= {"error", "close"}


def test_a_private_source_s_values_do_not_pass_to_a_public_namesake(engine, save):
    admin = f"/token/{engine.broker.add_token('a', ['admin'])}"
    own, other = (subscribe(engine, each, publication="values") for each in (admin, engine.token))
    save("n", gauge(values=[777]), private=True)
    with listening(own["stream"]) as hear:
        assert points(hear()[2])[0][1] == 777
    engine.broker.remove_source("n")
    save("n", gauge(values=[1]))
    with listening(other["stream"]) as hear:
        assert points(hear()[2]) == [("2021-03-01", 1)]


def test_a_crash_between_the_records_and_their_events_loses_none(engine, save, monkeypatch):
    made = subscribe(engine, sources="n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(engine.broker.catalogue, "_announce", lambda *_: 1 / 0)
        save("n", gauge("N1"))
    engine.broker.harvest("n")
    with listening(made["stream"]) as hear:
        assert stations(hear()[2]) == ("changed", ["N1"])


def test_one_that_was_away_too_long_is_told_of_the_gap(engine, save):
    made = subscribe(engine)
    for code in "XY":
        save(code, gauge(code))
    with engine.broker.state.ledger.writing() as books:
        books.journal.expire(time.time())
    with listening(made["stream"]) as hear:
        assert [stations(hear()[2]) for _ in range(2)] == [("gap", []), ("added", ["Y"])]


def test_a_webhook_gets_all_in_order_and_signed_across_an_outage_and_a_kill(broker, publish, monkeypatch):
    monkeypatch.setenv("HYDROBROKER_ALLOWED_HOSTS", "127.0.0.1")
    monkeypatch.setenv("HYDROBROKER_LEASE_SECONDS", "1")
    token, up, taken, released = broker.add_token("t", ["run"]), threading.Event(), [], threading.Event()

    def answer(call):
        if call.path == "/slow":
            released.wait(60)
        return (up.is_set() and not taken.append(call) and (204, "")) or (503, "")

    with http_server(answer) as (url, calls):
        with server(broker.home) as http:
            made = [
                http.post(f"/token/{token}/pubsub/subscribe", data={"callback": url + each}) for each in ("/slow", "/")
            ]
            publish("a", gauge("1"))
            eventually(lambda: sum(each.path == "/" for each in calls) > 1)
        publish("b", gauge("2"))
        with server(broker.home):
            up.set()
            publish("c", gauge("3"))
            eventually(lambda: len(taken) == 3, 14)  # before the slow one is given up
        released.set()
    key = base64.b64decode(made[1].json()["secret"].removeprefix("whsec_"))
    for code, (_, _, headers, body) in zip("123", taken, strict=False):
        signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.{body}".encode()
        assert headers["Webhook-Signature"] == f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
        assert stations(json.loads(body)) == ("added", [code]) and token not in body


def letter(operation, inner):
    spaces = 'xmlns="http://www.opengis.net/pubsub/1.0" xmlns:gml="http://www.opengis.net/gml/3.2"'
    return f"<{operation} {spaces}>{inner}</{operation}>"


def test_the_standard_s_requests(engine, save):
    def ask(operation, inner):
        valid(body := letter(operation, inner).encode())
        return valid(engine.http.post(f"{engine.token}/cswpubsub/subscription", content=body))

    assert [each.text for each in valid(engine.http.get("/cswpubsub")).iterfind(".//{*}Publication/{*}Identifier")] == [
        "ROOT",
        "values",
    ]
    root = "<PublicationIdentifier>ROOT</PublicationIdentifier>"
    made = ask(
        "Subscribe",
        f"{root}<FilterLanguageId>complete_filter</FilterLanguageId><Filter>http://a/opensearch/query?st=rain&amp;bbox=</Filter>",
    )
    hook = ask("Subscribe", f"{root}<DeliveryLocation>http://127.0.0.1:9/</DeliveryLocation>")
    assert hook.findtext(".//{*}DeliveryParameter").startswith("whsec_")
    id, end = made.findtext(".//{*}SubscriptionIdentifier"), time.strftime(
        "%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1e7)
    )
    ask(
        "Renew",
        f'<SubscriptionIdentifier>{id}</SubscriptionIdentifier><NewTerminationTime gml:id="t"><gml:timePosition>{end}</gml:timePosition></NewTerminationTime>',
    )
    assert (
        valid(engine.http.get(path := f"{engine.token}/cswpubsub/subscription/{id}")).findtext(".//{*}timePosition")
        == end
    )
    assert len(ask("GetSubscription", "")) == 2 and len(valid(engine.http.get("/cswpubsub/subscription"))) == 0
    with listening(made.findtext(".//{*}DeliveryLocation")) as hear:
        save("n", gauge("N1"), gauge("N2", "Rain", "mm"))
        assert stations(hear()[2]) == ("added", ["N2"])
    assert [valid(each).tag[-8:] for each in (engine.http.delete(path), engine.http.delete(path))] == [
        "Response",
        "onReport",
    ]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"callback": "http://elsewhere.invalid/"}, "allowed_hosts"),
        ({"expiration": "2001-01-01"}, "in the future"),
        ({"expiration": "9999"}, "within 366 days"),
        ({"colour": "red"}, "not a parameter"),
        ({"filter": "title LIKE"}, "filter"),
        ({"predefinedLayer": "none"}, "no view"),
        ({"publication": "all"}, "ROOT or values"),
    ],
)
def test_a_bad_subscription_names_its_cause(engine, keys, cause):
    assert cause in engine.http.post(f"{engine.token}/pubsub/subscribe", data=keys).json()["message"]
