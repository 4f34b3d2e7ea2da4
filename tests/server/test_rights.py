"""Every route that changes state, and who may use it."""

import json
import time
from datetime import date, timedelta

import pytest
import sqlalchemy as sa
from lxml import etree

from broker import plugins
from broker.model.event import Method, Subscription
from broker.model.job import Status
from broker.model.query import NOTHING
from broker.profilers import admin
from broker.registry.state import TABLES
from broker.registry.tokens import Role
from broker.server.limits import Limits, TooMany
from tests.flows import STARTED, letter, receive
from tests.sensors.messages import deletion, insertion, observation, parameters, sensor, sps, target
from tests.support import serving

# An instance's address and a question's are secrets, which stand in for a token: see tests/workflows.
METHODS = ("GET", "POST", "PUT", "DELETE")
READING = ("Get", "Describe")


def wns(operation, inner):
    return f'<{operation} xmlns="http://www.opengis.net/wns/0.0" service="WNS" version="1.0.0">{inner}</{operation}>'


def changes(engine, folder):
    """(role, method, path, body), in an order in which each succeeds. `owner` needs the very token of the job."""
    owner = engine.broker.gate(caller=engine.broker.caller(engine.token.removeprefix("/token/"))).desk
    engine.deploy(STARTED + receive("tell", initiate="no"), public=False)
    engine.from_yaml("name: idle\nsteps: [{wait: PT1H}]")
    user = owner.recipients.register("one", ["a@example.org"], [])
    group = owner.recipients.register("all", [], [user])
    series, email = next(iter(engine.broker.search())).id, "<Email>b@example.org</Email>"
    order = f"<sensorParam><sensorID>{series}</sensorID>{parameters(start=date.today())}</sensorParam>"
    task = owner.submit(
        "acquire",
        {"sensor": series, "user": user} | dict.fromkeys(("start", "deadline"), str(date.today() + timedelta(2))),
        on_behalf=True,
    ).id
    jobs = [owner.submit("idle", {}).id for _ in range(4)]
    steer = "/wps?service=WPS&version=2.0.0&request={}&jobId={}".format
    hook = {"method": Method.WEBHOOK, "address": "http://127.0.0.1:9/", "query": NOTHING}
    hooks = [owner.subscriptions.subscribe(Subscription(**hook)).id for _ in range(2)]
    named = f"<SubscriptionIdentifier>{hooks[0]}</SubscriptionIdentifier>"
    deploy = '<{0} service="WPS" version="1.0.0"><Identifier>w</Identifier><Unit name="w.yaml">{{name: w, steps: [wait: {1}]}}</Unit></{0}>'.format
    view = {"id": "v", "title": "V", "where": {"source": "s"}}
    return [
        ("admin", "POST", "/admin/sources", {"id": "n", "type": "files", "url": str(folder / "s")}),
        ("admin", "POST", "/admin/sources/n/settings", {"country": "FRA"}),
        ("admin", "POST", "/oapi/processes/harvest/execution", {"inputs": {"source": "n"}}),
        ("admin", "DELETE", "/admin/sources/n", ""),
        ("admin", "POST", "/admin/views", view),
        ("admin", "PUT", "/admin/views/v", view | {"title": "W"}),
        ("admin", "DELETE", "/admin/views/v", ""),
        ("admin", "POST", "/admin/tokens", {"name": "new"}),
        ("admin", "DELETE", "/admin/tokens/new", ""),
        *(("admin", "POST", "/wps", deploy(f"{each}Process", f"{at}h")) for at, each in enumerate(("Add", "Update", "Delete"), 1)),
        ("run", "POST", "/pubsub/subscribe?publication=values&sources=none", ""),
        ("run", "POST", "/cswpubsub", "<Subscribe><PublicationIdentifier>ROOT</PublicationIdentifier><Filter>sources=none</Filter><DeliveryLocation>http://127.0.0.1:9/</DeliveryLocation></Subscribe>"),
        *(("owner", "POST", "/cswpubsub", f"<{each}>{named}</{each}>") for each in ("Renew", "Unsubscribe")),
        *(("owner", "GET", f"/pubsub/{each}?subscriptionID={hooks[1]}", "") for each in ("renew", "unsubscribe")),
        ("publish", "POST", "/sos", sensor()),
        ("publish", "POST", "/sos", insertion(observation("2021-03-01T00:00:00Z", 1))),
        ("publish", "POST", "/sos", deletion()),
        ("run", "POST", "/workflows/test", letter("start", "key")),
        ("run", "GET", "/wps?service=WPS&version=1.0.0&request=Execute&identifier=idle&storeExecuteResponse=true", ""),
        ("run", "POST", "/oapi/processes/idle/execution", {}),
        ("run", "POST", "/oapi/processes/search/execution", {"subscriber": {"successUri": "http://127.0.0.1:9/"}}),
        ("run", "PUT", "/om-api/downloads?eMailNotifications=a@example.org", ""),
        ("run", "POST", "/sps", sps("Submit", target(user) + order)),
        ("run", "POST", "/wns", wns("Register", f"<SingleUser><CommunicationProtocol>{email}</CommunicationProtocol></SingleUser>")),
        ("run", "POST", "/wns", wns("DoNotification", f"<UserID>{user}</UserID><ShortMessage>a</ShortMessage><Message><a/></Message>")),
        ("owner", "POST", "/wns", wns("UpdateSingleUserRegistration", f"<UserID>{user}</UserID><updateName>b</updateName>")),
        ("owner", "POST", "/wns", wns("UpdateMultiUserRegistration", f"<MultiUserID>{group}</MultiUserID><updateName>b</updateName>")),
        ("owner", "POST", "/wns", wns("Unregister", f"<ID>{group}</ID>")),
        ("owner", "POST", "/sps", sps("Update", f"<taskID>{task}</taskID>{parameters(start=date.today())}")),
        ("owner", "POST", "/sps", sps("Cancel", f"<taskID>{task}</taskID>")),
        *(("owner", "GET", steer(each, jobs[0]), "") for each in ("Pause", "Resume", "Abort")),
        ("owner", "GET", steer("Dismiss", jobs[1]), ""),
        *(("owner", "POST", f"/oapi/jobs/{jobs[2]}/{each}", "") for each in ("pause", "resume")),
        ("owner", "DELETE", f"/oapi/jobs/{jobs[2]}", ""),
        ("owner", "DELETE", f"/om-api/downloads?id={jobs[3]}", ""),
    ]  # fmt: skip


def stored(broker):
    """All of the state, but for what the worker does to jobs by itself."""
    with broker.state.snapshot() as connection:
        own = ("workers", "jobs", "messages", "keys", "harvests", "definitions", "provider_turns")
        rows = {each.name: connection.execute(sa.select(each)).all() for each in TABLES if each.name not in own}
        rows["subscriptions"] = {each.body for each in rows["subscriptions"]}
    with broker.state.ledger.reading() as books:
        steered = (Status.PAUSED, Status.CANCELLED)
        return rows, {each.id: (each.inputs, each.status in steered and each.status) for each in books.jobs(parent="")}


def settled(engine):
    """Once no job has anything to do, as its end may start another."""

    def busy():
        with engine.broker.state.ledger.reading() as books:
            return any(books.census()[each] for each in ("due", "running"))

    engine.eventually(lambda: not busy())
    return stored(engine.broker)


def test_each_change_of_state_needs_its_right(engine, tmp_path):
    broker, walked = engine.broker, changes(engine, tmp_path)
    lesser = {Role.READ, Role.RUN, Role.PUBLISH}
    others = {role: f"/token/{broker.add_token(f'not-{role}', lesser - {role})}" for role in (*Role, "owner")}
    rightful = {role: f"/token/{broker.add_token(role, [role])}" for role in Role} | {"owner": engine.token}
    for role, method, path, body in walked:
        request = {
            "content": body if isinstance(body, str) else json.dumps(body),
            "headers": {"Prefer": "respond-async"},
        }
        before = settled(engine)
        for prefix in ("", "/token/hb-0000", others[role]):
            reply = engine.http.request(method, prefix + path, **request)
            assert reply.status_code in (400, 401, 404) and stored(broker) == before, (path, body, prefix, reply.text)
        reply = engine.http.request(method, rightful[role] + path, **request)
        assert reply.is_success and stored(broker) != before, (path, body, reply.text)

    # The list above lacks nothing that the broker itself announces.
    listed = " ".join(f"{method} {path} {body}" for _, method, path, body in walked)
    for service in ("sos", "wps", "sps", "wns", "csw", "cswpubsub"):
        about = engine.http.get(f"{rightful['admin']}/{service}?service={service.upper()}&request=GetCapabilities")
        names = [each.get("name") for each in etree.fromstring(about.content).iterfind(".//{*}Operation")]
        assert names and [each for each in names if not each.startswith(READING) and each not in listed] == []
    changing = [(method, route) for route, each in admin.ROUTES.items() for method in each if method != "GET"]
    assert len(changing) - 1 == listed.count("/admin/")  # a check changes nothing

    before = settled(engine)
    described = engine.http.get("/openapi.json").json()["paths"]
    for path in (*described, *(f"/{each}" for each in plugins.names("profilers"))):
        for method in METHODS:
            reply = engine.http.request(method, path.replace("{id}", "s"), content=b"{}" * (method != "GET"))
            assert reply.status_code < 500 and (reply.status_code == 401 or not path.startswith("/admin"))
            if reply.is_success and "downloads" in path and method == "PUT":  # anyone may, for public data
                engine.desk.wait(id := reply.json()["id"], 30)
                engine.desk.dismiss(id)
    assert stored(broker) == before


def test_a_token_ends_when_it_expires_or_is_revoked(engine, cli):
    brief, other = (
        engine.broker.add_token(name, ["admin"], expires=when) for name, when in (("a", "PT2S"), ("b", "2999-01-01"))
    )
    assert [engine.http.get(f"/token/{each}/admin/tokens").status_code for each in (brief, other)] == [200, 200]
    time.sleep(2)
    assert "expired at" in engine.http.get(f"/token/{brief}/admin/tokens").json()["message"]
    assert cli("token", "revoke", "b").exit_code == 0
    assert engine.http.get(f"/token/{other}/admin/tokens").status_code == 401
    assert "not in the future" in cli("token", "add", "c", "--expires", "2001-01-01").stderr


def test_each_caller_has_its_own_rate(monkeypatch):
    from broker import Broker

    monkeypatch.setenv("HYDROBROKER_REQUESTS_PER_MINUTE", "3")
    with Broker() as broker, serving(broker) as http:
        token = broker.add_token("t")
        for path in ("/oapi", f"/token/{token}/csw?service=CSW&request=GetCapabilities"):
            replies = [http.get(path) for _ in range(4)]
            assert [each.status_code for each in replies] == [200, 200, 200, 429]
            assert "at most 3 requests a minute" in replies[3].text and 0 < int(replies[3].headers["retry-after"]) <= 20
        assert [http.get(each).status_code for each in ("/token/hb-1/oapi", "/health")] == [429, 200]


def test_by_default_only_other_machines_are_limited_and_a_network_counts_as_one():
    limits = Limits(None)
    for _ in range(9000):
        limits.charge("", "127.0.0.1")
    with pytest.raises(TooMany):
        for each in range(9000):
            limits.charge("", f"2001:db8::{each:x}")
    limits.charge("", "2001:db8:0:1::1")
