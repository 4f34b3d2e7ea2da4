"""Partner groups: the auction, and the flood alert."""

import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from lxml import etree

from broker import UsageError
from broker.formats.soap import Addressing, addressed
from tests.flows import STARTED, free_port
from tests.support import eventually, gauge, http_server, store


def heard(calls):
    """The bodies, by their addresses' paths."""
    found = defaultdict(list)
    for each in list(calls):
        found[each.path[1:]].append(etree.fromstring(each.body.encode()).find("{*}Body/*"))
    return found


def test_an_auction_of_fifty_of_whom_some_cannot_be_reached(engine):
    def send(name, reply_to="", /, **facts):
        body = etree.tostring(etree.Element(f"{{urn:auction}}{name}", item="pump", **facts), encoding="unicode")
        reply = engine.http.post(
            f"{engine.token}/workflows/auction", content=addressed(body, Addressing(reply_to=reply_to))
        )
        assert reply.is_success, reply.text
        return reply.text

    engine.broker.jobs.workflows.deploy(str(Path(__file__).with_name("auction")))
    prices = dict(zip(map(str, range(50)), random.Random(1).sample(range(5, 500), 50), strict=True))
    winner, absent, gone = max(prices, key=prices.get), set(list(prices)[::7]), f"http://127.0.0.1:{free_port()}"
    with http_server(lambda _: (202, "")) as (url, calls), ThreadPoolExecutor(4) as pool:
        send("sell", f"{url}/seller", price="10", until=(datetime.now(UTC) + timedelta(seconds=12)).isoformat())
        send("bid", f"{url}/quitter", name="quitter", price="1")
        send("quit", f"{url}/quitter")
        list(
            pool.map(
                lambda each: send(
                    "bid", f"{gone if each in absent else url}/{each}", name=each, price=str(prices[each])
                ),
                prices,
            )
        )
        assert f'leader="{winner}"' in send("status")
        told = {*prices, "seller"} - absent
        eventually(lambda: {name for name, each in heard(calls).items() if each[-1].get("state") == "sold"} == told)
    assert heard(calls).keys() == told and len(heard(calls)["seller"]) == 2
    for *raises, last in heard(calls).values():
        assert (last.get("leader"), last.get("price")) == (winner, str(prices[winner]))
        assert (seen := [int(each.get("price")) for each in raises]) == sorted(set(seen))
    assert engine.desk.jobs(1, process="auction")[0].status == "succeeded"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('<hb:add partnerGroup="none" partnerLink="partner"/>', "partnerGroup 'none' is not declared"),
        ('<hb:unbind partnerLink="caller"/>', "caller has no partnerRole"),
        ('<hb:step process="search" as="partner"/>', "as names a link"),
    ],
)
def test_a_misused_group_is_refused_with_its_line(engine, body, cause):
    with pytest.raises(UsageError, match=f"line 7: .*{cause}"):
        engine.deploy(f"{STARTED}<extensionActivity>{body}</extensionActivity>")


def test_each_subscriber_hears_once_of_a_rise_and_once_of_the_fall(engine, tmp_path):
    def measure(*more):
        levels.extend(more)
        store(tmp_path / "dam/all.nc", [gauge("D", "Water level", "cm", levels, hourly=True)], "netcdf")

    def send(operation, name, token):
        body = f'<{operation} xmlns="urn:hydrobroker:workflow:flood-alert">weir</{operation}>'
        letter, count = addressed(body, Addressing(reply_to=f"{url}/{name}")), len(heard(calls)[name])
        engine.http.post(f"{token}/workflows/flood-alert", content=letter).raise_for_status()
        return "".join(eventually(lambda: heard(calls)[name][count:])[0].itertext())

    def alerts(name):
        return [
            tuple(each.findtext(f"{{*}}{key}") for key in ("state", "value", "time"))
            for each in heard(calls)[name]
            if each.tag.endswith("crossed")
        ]

    levels, broker = [], engine.broker
    measure(900, 100)  # an old flood
    broker.add_source("dam", "files", tmp_path / "dam", private=True)
    broker.harvest("dam")
    reader, brief = (f"/token/{broker.add_token(each, ['run'], sources=['dam'])}" for each in ("reader", "brief"))
    series = next(iter(broker.search(source="dam"))).id
    job = engine.desk.submit(
        "flood-alert", {"name": "weir", "series": series, "threshold": "3", "clear": "2.5", "unit": "m"}
    )
    with http_server(lambda _: (202, "")) as (url, calls):
        assert [send("join", each, reader) for each in ("a", "a", "leaver")] + [send("join", "b", brief)] == [
            "below"
        ] * 4
        assert "no record" in send("join", "stranger", engine.token)
        measure(299, float("nan"), 310, 350)
        rise, fall = ("above", "3.1", "2021-03-01T04:00:00Z"), ("below", "2.4", "2021-03-01T08:00:00Z")
        eventually(lambda: all(alerts(each) for each in ("a", "b", "leaver")))
        assert (send("leave", "leaver", reader), send("join", "late", reader)) == ("left", "above")
        broker.revoke_token("brief")
        measure(280, 305)
        time.sleep(1.5)
        measure(240, 200)
        eventually(lambda: alerts("late") and len(alerts("a")) > 1)
        assert [alerts(each) for each in ("a", "b", "leaver", "late", "stranger")] == [
            [rise, fall],
            [rise],
            [rise],
            [fall],
            [],
        ]
        broker.remove_source("dam")
        assert eventually(lambda: alerts("a")[2:])[0][0] == "stopped"
    assert engine.desk.wait(job.id, 30).status == "failed"
    with broker.state.ledger.reading() as books:
        assert books.journal.count() == 0


def test_a_threshold_in_the_wrong_unit_fails_at_once(engine):
    series = next(iter(engine.broker.search(station="A1"))).id
    assert "cannot convert" in engine.run("flood-alert", name="n", series=series, threshold="3", unit="m").message
