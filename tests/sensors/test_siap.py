"""SPS, and the workflows on it."""

import json
import os
import re
import subprocess
import sys
import time
from datetime import UTC, date, datetime, timedelta

import httpx
import pytest
import xarray as xr
import zeep

from broker import Broker
from broker.demo.ozone import DAY, write_generated
from tests.catalogues import address
from tests.flows import free_port, mail_server
from tests.sensors.messages import insertion, instant, observation, parameters, sensor, sps, target, valid
from tests.support import gauge, http_server, serving, store

OZONE, OMI = "urn:hydrobroker:concept:total-ozone", "urn:ogc:object:feature:Sensor:AURA:omi"


def soon(seconds):
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%fZ}"


@pytest.fixture
def ask(engine):
    def ask(operation, inner="", token=engine.token):
        return valid(engine.http.post(f"{token}/sps", content=sps(operation, inner)))

    return ask


@pytest.fixture
def heard(engine):
    """A WNS user, and a function that gives the statuses that it has been told."""
    with http_server(lambda _: "") as (url, calls):
        user = engine.desk.recipients.register("listener", [url], [])
        yield user, lambda: [valid(each.body.encode()).findtext(".//{*}status") for each in calls]


def waiting(engine, job):
    engine.eventually(lambda: any("the task waits until" in line for _, line in engine.desk.job(job.id).log))
    return job


def test_all_eight_operations(engine, archive, ask, heard):
    (user, told), series = heard, next(iter(engine.broker.search(source="s"))).id
    assert {OMI, series} < {each.text for each in valid(engine.http.get("/sps")).iter("{*}SensorID")}
    described = ask("DescribeTasking", f"<sensorID>{OZONE}</sensorID><sensorID>{series}</sensorID>", "")
    assert [each.get("parameterID") for each in described.iter("{*}InputDescriptor")][3:] == [
        "bbox",
        "date.2",
        "start.2",
        "end.2",
        "every.2",
    ]
    study = ask("GetFeasibility", f"{target(user)}<sensorID>{OZONE}</sensorID>{parameters(date='2020-01-01')}", "")
    assert study.findtext("{*}feasibility") == "feasible"
    submit = f"{target(user)}<feasibilityID>{study.findtext('{*}feasibilityID')}</feasibilityID>"
    assert "run role" in ask("Submit", submit, "").findtext(".//{*}ExceptionText")
    task, other = (f"<taskID>{ask('Submit', submit).findtext('{*}taskID')}</taskID>" for _ in range(2))
    engine.eventually(lambda: told() == ["Operation delayed"] * 2)
    assert ask("GetStatus", task).findtext("{*}status") == "delayed"
    assert "no task" in ask("GetStatus", task, "").findtext(".//{*}ExceptionText")
    assert ask("DescribeResultAccess", task).findtext(".//{*}reason") == "not yet available"
    assert ask("Cancel", other).findtext("{*}status") == "confirmed"
    archive()
    assert ask("Update", task + parameters(date="1900-01-01")).findtext("{*}status") == "rejected"
    assert ask("Update", task + parameters(date=DAY, bbox="0,-70,10,-60")).findtext("{*}status") == "confirmed"
    engine.eventually(lambda: sorted(told()[2:]) == ["Operation cancelled", "Operation completed"])
    assert [ask(each, task).findtext("{*}status") for each in ("GetStatus", "Cancel", "Update")] == [
        "finished",
        "rejected",
        "rejected",
    ]
    link = ask("DescribeResultAccess", task).findtext(".//{*}ServiceURL")
    assert engine.http.get(link).status_code == 200
    assert xr.load_dataset(engine.desk.file_at(link)[1]).total_ozone.shape == (1, 10, 10)
    assert len(ask("DescribeResultAccess", f"<sensorID>{series}</sensorID>")) == 2


def test_a_repeated_submit_is_one_task_and_another_wns_is_told_of_its_deadline(engine, archive):
    with http_server(lambda _: "") as (url, calls):
        order = f"<sensorParam><sensorID>{OMI}</sensorID>{parameters(date=DAY)}</sensorParam><timeFrame>{instant(soon(1.5))}</timeFrame>"
        request = {"content": sps("Submit", target("4224", url) + order), "headers": {"Idempotency-Key": "k"}}
        assert (
            len({valid(engine.http.post(f"{engine.token}/sps", **request)).findtext("{*}taskID") for _ in range(2)})
            == 1
        )
        engine.eventually(lambda: len(calls) == 2)
    last = valid(calls[1].body.encode())
    assert [last.findtext(f".//{{*}}{each}") for each in ("UserID", "status")] == ["4224", "Operation failed"]
    assert "has passed, and the data of 2020-09-24 are not there yet" in last.findtext(".//{*}description")


@pytest.mark.parametrize(
    "inputs, spoil, reason",
    [
        ({"date": "2006-02-30"}, None, "'2006-02-30'"),
        ({"date": "1950-09-24"}, None, "no such data before 1978"),
        ({"date": "1999-09-24", "sensor": OMI}, None, "no such data before 2004-10-01"),
        ({"date": "2999-01-01"}, None, "cannot exist by the deadline"),
        ({"sensor": "urn:nobody"}, None, "there is no sensor 'urn:nobody'"),
        ({"format": "jpeg"}, None, "not 'jpeg'"),
        ({"bbox": "1,2,3"}, None, "a box is four numbers"),
        ({}, lambda content: content[:100_000], "generated_ozone_20200924.txt: it is cut short"),
        ({}, lambda content: b"\0" * 1000, "generated_ozone_20200924.txt: it is none of NASA's"),
    ],
)
def test_a_failure_has_a_reason_that_reaches_the_requester(engine, archive, inputs, spoil, reason):
    archive(spoil=spoil)
    with mail_server(engine.smtp) as letters, http_server(lambda _: "") as (url, calls):
        job = engine.run("ozone", **{"date": str(DAY)} | inputs, email="duty@example.org", callback=url)
    assert job.status == "failed" and reason in job.message, job.message
    assert reason in letters[0].get_content() and reason in valid(calls[0].body.encode()).findtext(".//{*}text")


def test_an_address_that_cannot_be_reached_is_refused_before_any_waiting(engine, archive):
    assert "not an e-mail address" in engine.run("ozone", date=str(DAY), email="a b@c").message


def test_a_file_that_is_still_being_copied_is_waited_for(engine, archive):
    content = (path := archive()).read_bytes()
    path.write_bytes(content[:50_000])
    os.utime(path, (time.time() + 1.5,) * 2)
    job = waiting(engine, engine.desk.submit("ozone", {"date": str(DAY), "format": "nc"}))
    path.write_bytes(content)
    assert engine.desk.wait(job.id, 30).status == "succeeded"


def test_the_finest_grid_is_taken_and_says_that_it_is_generated(engine, archive):
    archive(step=5).rename(archive(date(2020, 1, 1)).with_name("coarse.txt"))
    archive(step=2)
    outputs = engine.run("ozone", date=str(DAY), format="nc").outputs
    assert xr.load_dataset(engine.desk.file_at(outputs["netcdf"])[1]).sizes["lat"] == 90
    assert "Generated" in json.loads(engine.desk.file_at(outputs["summary"])[1].read_text())["instrument"]
    assert [each.process for each in engine.desk.jobs(50) if each.label == "staged"] == []


def test_anyone_may_run_it_once_it_is_public_but_sees_nothing_private(engine, tmp_path):
    engine.broker.add_source("secret", "omi", write_generated(tmp_path / "private", step=5).parent, private=True)
    engine.broker.jobs.workflows.deploy("ozone", public=True)

    def run(token="", **inputs):
        return engine.http.post(
            f"{token}/oapi/processes/ozone/execution", json={"inputs": {"date": str(DAY), "format": "nc"} | inputs}
        )

    assert "there is no sensor" in run().text
    link = run(f"/token/{engine.broker.add_token('reader', sources=['secret'])}").json()["netcdf"]["href"]
    assert [engine.http.get(each).status_code for each in (link, re.sub("/token/[^/]+", "", link))] == [200, 401]
    engine.broker.add_source("open", "omi", write_generated(tmp_path / "public", step=10).parent)
    assert engine.http.get(run().json()["netcdf"]["href"]).status_code == 200
    assert "run role" in run(email="duty@example.org").text


def test_a_jobs_token_ends_with_it(engine):
    job = engine.run("search")
    for token in (engine.broker.jobs.token(job.id), f"job-{job.id}-{'0' * 32}"):
        assert engine.http.get("/sps", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_its_partners_can_be_another_brokers_and_all_that_it_sends_is_valid(engine, tmp_path):
    with Broker(tmp_path / "far") as far, serving(far) as http:
        far.add_source("omi", "omi", write_generated(tmp_path / "grids", step=5).parent)
        there = f"{address(http)}/token/{far.add_token('partner', ['run'])}"

        def relay(call):
            reply = httpx.request(call.method, there + call.path, content=call.body, trust_env=False)
            exchanged.extend(filter(None, (call.body.encode(), reply.content)))
            return reply.status_code, reply.content

        exchanged = []
        with http_server(relay) as (url, calls):
            endpoints = {
                "sps": [f"{url}/sps"],
                "sos": [f"{url}/sos/staging"],
                "wps": ["http://127.0.0.1:9/", f"{url}/wps"],
            }
            engine.broker.jobs.workflows.deploy("siap", endpoints=endpoints)
            job = engine.run("ozone", date=str(DAY))
        assert job.status == "succeeded", job.log
        assert http.get(job.outputs["png"]).headers["content-type"] == "image/png"
    roots = [valid(each) for each in exchanged]
    names = [(each.find("{*}Body/*") if "Envelope" in each.tag else each).tag.rpartition("}")[2] for each in roots]
    assert [each for each in names if not each.endswith(("Response", "s"))] == [
        *("GetFeasibility", "Submit", "InsertSensor", "InsertObservation", "GetObservation", "Execute", "DeleteSensor")
    ]


def test_it_is_a_soap_service(engine, archive):
    archive(step=5)
    client = zeep.Client(f"{engine.url}{engine.token}/workflows/siap?wsdl")
    reply = client.service.run(sensor=OZONE, process="ozone-hole", date=str(DAY))
    assert "minimum_du" in {each.get("name") for each in reply._value_1}


def test_a_gauge_task_waits_until_new_values_fill_a_period(engine):
    def push(*minutes):
        body = insertion(*(observation(f"2021-03-01T{each // 60:02}:{each % 60:02}:00Z", each) for each in minutes))
        assert engine.http.post(f"{token}/sos", content=body).status_code == 200

    token = f"/token/{engine.broker.add_token('agency', ['publish'])}"
    engine.http.post(f"{token}/sos", content=sensor())
    push(0, 15, 30, 45)
    (record,) = engine.broker.search(source="pushed")
    job = waiting(engine, engine.desk.submit("gauge", {"series": record.id, "every": "1h", "unit": "l/s"}))
    push(60)
    assert engine.desk.wait(job.id, 1.5).status == "running"
    push(75, 90, 105, 120)
    found = xr.load_dataset(engine.desk.file_at(engine.desk.wait(job.id, 30).outputs["file"])[1])
    assert found.river_discharge.sel(time="2021-03-01T01:00").item() == 1000 * (60 + 75 + 90 + 105) / 4
    assert len(list(engine.broker.search(source="pushed"))) == 1


def test_a_gauge_task_waits_for_its_end(engine, tmp_path):
    (record,) = engine.broker.search(station="B2")
    job = waiting(
        engine,
        engine.desk.submit("gauge", {"series": record.id, "every": "1D", "start": "2021-03-02", "end": "2021-03-03"}),
    )
    store(tmp_path / "s/more.nc", [gauge("B2", values=[5] * 30, start="2021-03-03", hourly=True, at=(9, 9))], "netcdf")
    found = xr.load_dataset(engine.desk.file_at(engine.desk.wait(job.id, 30).outputs["file"])[1])
    assert found.time.dt.day.values.tolist() == [2, 3] and found.river_discharge.values.ravel()[1] == 5


def test_a_task_outlasts_a_killed_server_and_its_mail_has_a_link_that_works(broker, tmp_path, cli):
    (folder := tmp_path / "grids").mkdir()
    broker.add_source("omi", "omi", folder)
    environment = os.environ | {
        "HYDROBROKER_LEASE_SECONDS": "0.5",
        "HYDROBROKER_SMTP_URL": f"smtp://127.0.0.1:{(port := free_port())}",
    }
    id = cli("workflow", "run", "ozone", f"date={DAY}", "email=duty@example.org").output.strip()

    def serve_until(condition, then=lambda: None):
        command = [sys.executable, "-m", "broker", "serve", "--port", "0"]  # so each server has another address
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + 60
                while not condition():
                    assert time.monotonic() < deadline, broker.gate().desk.job(id).log
                    time.sleep(0.05)
                return then()
            finally:
                server.kill()

    def download():
        return httpx.get(re.search(r"summary: (\S+)", letters[0].get_content())[1], trust_env=False).json()

    with mail_server(port) as letters:
        serve_until(lambda: "the task waits until" in str(broker.gate().desk.job(id).log))
        write_generated(folder)
        assert serve_until(lambda: letters, download)["date"] == str(DAY)
    assert letters[0]["Subject"] == "Ready: the ozone hole on 2020-09-24"
