"""WPS, OGC API Processes, downloads and WNS."""

import base64
import zipfile
from io import BytesIO

import pytest
from lxml import etree
from owslib.wps import ComplexDataInput, WebProcessingService, monitorExecution

from tests.catalogues import add, texts, valid
from tests.flows import mail_server
from tests.support import gauge, http_server, schema_errors, store, written

WPS, WPS_2 = "/wps?service=WPS&version=1.0.0&request=", "/wps?service=WPS&version=2.0.0&request="
WAITING = "name: waiting\nsteps: [{wait: 1h}]"


def test_owslib_executes_and_monitors(engine, tmp_path):
    engine.from_yaml(
        "name: later\ninputs: {code: A station}\nsteps: [{wait: PT0.3S}, {id: got, run: extract, with: {station: '${code}', format: csv}}]\noutputs: {table: '${got.file}'}",
        public=True,
    )
    service = WebProcessingService(f"{engine.url}/wps")
    assert {each.identifier for each in service.processes} == {
        *"convert extract later resample search statistics".split(),
        *"geotiff kmz netcdf ozone-hole ozone-products polar-map subset".split(),
    }
    assert [(each.identifier, each.minOccurs) for each in service.describeprocess("resample").dataInputs][:2] == [
        ("every", 1),
        ("ids", 0),
    ]

    def run(process, inputs, output):
        monitorExecution(execution := service.execute(process, inputs, [(output, True)]), sleepSecs=0.05)
        return (
            execution.processOutputs[0].retrieveData().decode() if execution.isSucceded() else execution.errors[0].text
        )

    assert ",2021-03-03,3," in run("later", [("code", "A1")], "table")
    assert ",2021-03-02,35.5," in run("resample", [("station", "B2"), ("every", "1D"), ("format", "csv")], "file")
    document = ComplexDataInput("Date;Flow (m3/s)\n13.03.2021;1,5\n")
    assert ",2021-03-13,1500," in run("convert", [("input", document), ("format", "csv"), ("unit", "l/s")], "file")
    assert "nothing matches" in run("later", [("code", "none")], "table")


@pytest.mark.parametrize("wps", [WPS, WPS_2])
def test_descriptions_are_valid(engine, wps):
    engine.from_yaml(WAITING)
    assert "waiting" in texts(valid(engine.http.get(f"{engine.token}{wps}GetCapabilities")), "Identifier")
    assert "nightly-export" in texts(
        valid(engine.http.get(f"{engine.token}{wps}DescribeProcess&identifier=ALL")), "Identifier"
    )
    for query, code in [
        ("DescribeProcess&identifier=waiting", "InvalidParameterValue"),
        ("Execute&identifier=resample", "MissingParameterValue"),
        ("GetStatus&jobId=x", "NoSuchJob"),
    ]:
        assert valid(engine.http.get(wps + query), 400)[0].get("exceptionCode") == code


def test_an_instance_is_paused_resumed_and_aborted(engine):
    engine.from_yaml(WAITING, public=True)
    location = valid(engine.http.get(WPS + "Execute&identifier=waiting&storeExecuteResponse=true&status=true")).get(
        "statusLocation"
    )
    id = location.rpartition("/")[2]
    states = [
        valid(engine.http.get(f"{WPS}{each}&processInstanceIdentifier={id}")).find("{*}Status/*").tag.partition("}")[2]
        for each in ("Pause", "GetStatus", "Resume", "Abort")
    ]
    assert states == ["ProcessPaused", "ProcessPaused", "ProcessStarted", "ProcessFailed"]
    status = etree.fromstring(engine.http.get(f"{location}?asynchMode=true").content).find("{*}Status")
    assert (status.get("processInstanceIdentifier"), status[0].tag.partition("}")[2]) == (id, "ProcessTerminated")


def test_wps_answers_at_once_too(engine):
    asked = WPS + "Execute&identifier=extract&DataInputs=station=A1;format=csv"
    assert ",2021-03-03,3," in engine.http.get(f"{asked}&RawDataOutput=file").text
    root = valid(engine.http.get(f"{asked}&ResponseDocument=values;file@asReference=false"))
    assert texts(root, "LiteralData") == ["3"] and b",2021-03-03,3," in base64.b64decode(texts(root, "ComplexData")[0])


def test_wps_2(engine):
    content = base64.b64encode(written([gauge()], "netcdf")).decode()
    body = f"""<Execute xmlns="http://www.opengis.net/wps/2.0" service="WPS" version="2.0.0" response="document" mode="async">
        <Identifier xmlns="http://www.opengis.net/ows/2.0">convert</Identifier><Input id="input"><Data encoding="base64">{content}</Data></Input>
        <Input id="format"><Data><LiteralValue>csv</LiteralValue></Data></Input><Output id="file" transmission="reference"/><Output id="values"/></Execute>"""
    (id,) = texts(valid(engine.http.post("/wps", content=body)), "JobID")
    engine.eventually(lambda: texts(valid(engine.http.get(f"{WPS_2}GetStatus&jobid={id}")), "Status") == ["Succeeded"])
    result = valid(engine.http.get(f"{WPS_2}GetResult&jobid={id}"))
    (link,) = result.xpath("//@*[local-name() = 'href']")
    assert texts(result, "LiteralValue") == ["3"] and ",2021-03-03,3," in engine.http.get(link).text
    assert texts(valid(engine.http.get(f"{WPS_2}Dismiss&jobid={id}")), "Status") == ["Dismissed"]
    assert engine.http.get(link).status_code == 404


def test_ogc_api_processes(engine):
    post, execute = engine.http.post, "/oapi/processes/extract/execution"
    assert engine.http.get("/oapi/processes/extract").json()["inputs"]["refresh"]["schema"] == {
        "type": "boolean",
        "default": False,
    }
    assert post(execute, json={"inputs": {"bbox": {"bbox": [0, 0, 10, 10]}}}).json()["values"] == 48
    assert post(
        execute, json={"inputs": {"station": ["A1"], "format": "csv"}, "outputs": {"file": {}}}
    ).text.startswith("series,")
    assert [
        post(execute, json=each).status_code for each in ({"inputs": {"station": "none"}}, {"inputs": {"a": 1}}, [])
    ] == [400] * 3
    with http_server(lambda call: "") as (url, calls):
        asked = {
            "json": {"inputs": {"station": "A1"}, "subscriber": {"successUri": url}},
            "headers": {"Prefer": "respond-async"},
        }
        assert post(execute, **asked).status_code == 401
        location = post(engine.token + execute, **asked).headers["Location"]
        assert "succeeded" in engine.eventually(lambda: calls)[0].body and engine.token[7:] not in calls[0].body
    assert (
        engine.http.get(location).json()["status"] == "successful"
        and engine.http.get(f"{location}/results").json()["series"] == 1
    )
    assert engine.http.get(location.replace(engine.token, "")).status_code == 404
    assert [
        len(engine.http.get(f"{each}/oapi/jobs?processID=extract").json()["jobs"]) for each in ("", engine.token)
    ] == [0, 1]


def test_a_job_keeps_to_its_caller_s_rights_and_view(engine, tmp_path):
    store(tmp_path / "secret/a.nc", [gauge("X9")], "netcdf")
    add(engine.broker, "secret", tmp_path / "secret", private=True)
    reader = f"/token/{engine.broker.add_token('reader', sources=['secret'])}"

    def extract(prefix, **inputs):
        return engine.http.post(f"{prefix}/oapi/processes/extract/execution", json={"inputs": inputs})

    assert (
        extract("", station="X9").status_code
        == extract("/view/gs-view-source(s)", station="X9", view="gs-view-source(secret)").status_code
        == 400
    )
    assert extract(f"{reader}/view/gs-view-source(s)", station="X9").status_code == 400
    link = extract(reader, station="X9").json()["file"]["href"]
    assert [engine.http.get(link.replace(reader, each)).status_code for each in (reader, "", engine.token)] == [
        200,
        401,
        401,
    ]
    assert (
        engine.http.post(
            "/oapi/processes/convert/execution", json={"inputs": {"input": {"href": link.replace(reader, "")}}}
        ).status_code
        >= 400
    )
    assert engine.http.post(f"{engine.token}/oapi/processes/harvest/execution").status_code == 404


def test_downloads_as_dab_py_asks_for_them(engine):
    def completed(query, prefix=""):
        id = engine.http.put(f"{prefix}/om-api/downloads?{query}").json()["id"]
        return engine.eventually(
            lambda: [
                each
                for each in engine.http.get(f"{prefix}/om-api/downloads?id={id}").json()["results"]
                if each["status"] == "Completed"
            ]
        )[0]

    with mail_server(engine.smtp) as letters:
        done = completed(
            "west=1&east=3&format=CSV&beginPosition=2021-03-02&asynchDownloadName=mine&eMailNotifications=me@example.org",
            engine.token,
        )
        assert "mine" in engine.eventually(lambda: letters)[0]["Subject"]
    assert [line.split(",")[4] for line in engine.http.get(done["locator"]).text.splitlines()] == ["value", "2", "3"]
    assert [each["downloadName"] for each in engine.http.get(f"{engine.token}/om-api/downloads").json()["results"]] == [
        "mine"
    ]
    assert (
        engine.http.delete(f"{engine.token}/om-api/downloads?id={done['id']}").is_success
        and engine.http.get(done["locator"]).status_code == 404
    )
    assert (
        "observations.shp"
        in zipfile.ZipFile(BytesIO(engine.http.get(completed("format=SHAPEFILE")["locator"]).content)).namelist()
    )
    assert engine.http.put("/om-api/downloads?eMailNotifications=me@example.org").status_code == 401


def wns(engine, operation, inner, prefix=None):
    body = f'<{operation} xmlns="http://www.opengis.net/wns/0.0" service="WNS" version="1.0.0">{inner}</{operation}>'
    return engine.http.post(f"{engine.token if prefix is None else prefix}/wns", content=body)


def test_wns_reaches_each_address_once_and_tries_again(engine):
    def register(protocol, prefix=None):
        return wns(
            engine,
            "Register",
            f"<SingleUser><Name>Duty</Name><CommunicationProtocol>{protocol}</CommunicationProtocol></SingleUser>",
            prefix,
        )

    valid(engine.http.get("/wns"))
    valid(register("<Email>a@example.org</Email>", ""), 401)
    for refused in (
        "<HTTP>http://callback.invalid/</HTTP>",
        "<SMS>+1</SMS>",
        "<Email>a@example.org&#10;Bcc: b@example.org</Email>",
    ):
        valid(register(refused), 400)
    with http_server(lambda call: (500 if len(calls) == 1 else 200, "")) as (url, calls), mail_server(
        engine.smtp
    ) as letters:
        users = [
            texts(valid(register(each)), "UserID")[0]
            for each in (f"<HTTP>{url}</HTTP>", "<Email>a@example.org</Email>")
        ]
        change = "<addCommunicationProtocol><Email>b@example.org</Email></addCommunicationProtocol><removeCommunicationProtocol><Email>a@example.org</Email></removeCommunicationProtocol>"
        valid(wns(engine, "UpdateSingleUserRegistration", f"<UserID>{users[1]}</UserID>{change}"))
        (group,) = texts(
            valid(
                wns(
                    engine,
                    "Register",
                    f"<MultiUser>{''.join(f'<UserID>{each}</UserID>' for each in users)}</MultiUser>",
                )
            ),
            "UserID",
        )
        notice = f'<UserID>{group}</UserID><ShortMessage>Río\nBcc: x</ShortMessage><Message><level xmlns="urn:test">9</level></Message>'
        valid(wns(engine, "DoNotification", notice))
        engine.eventually(lambda: engine.desk.jobs(1)[0].status == "succeeded")
    assert ([(each["To"], each["Subject"]) for each in letters], len(calls)) == ([("b@example.org", "Río Bcc: x")], 2)
    id = letters[0].get_body().get_content().split()[-1]
    assert (
        texts(valid(wns(engine, "GetMessage", f"<MessageID>{id}</MessageID>")), "level") == ["9"]
        and ">9<" in calls[1].body
    )
    valid(wns(engine, "Unregister", f"<ID>{group}</ID>"))
    valid(wns(engine, "DoNotification", notice), 400)


@pytest.mark.parametrize("in_xml", [True, False])
def test_a_two_way_notification_resumes_its_workflow(engine, in_xml):
    with http_server(lambda call: "") as (url, calls):
        engine.from_yaml(
            f"name: gate\nsteps: [{{id: duty, run: ask, with: {{to: '{url}', text: 'Open it?'}}}}]\noutputs: {{word: '${{duty.reply}}'}}"
        )
        job = engine.desk.submit("gate", {})
        question = engine.eventually(lambda: calls)[0].body.encode()

    assert schema_errors(question) == []
    id, callback = (texts(etree.fromstring(question), each)[0] for each in ("CorrID", "CallbackURL"))
    body = (
        f'<ReplyMessage xmlns="http://www.opengis.net/wns/0.0"><CorrID>{id}</CorrID><Payload><a>yes</a></Payload></ReplyMessage>'
        if in_xml
        else "reply=yes"
    )
    assert [engine.http.post(callback, content=body).is_success for _ in range(2)] == [True, False]
    assert engine.desk.wait(job.id, 30).outputs == {"word": "yes"}


def test_a_long_list_of_stations_travels_in_the_body(engine):
    asked = {"inputs": {"station": [*(f"9{each:07}" for each in range(1999)), "A1"]}}
    assert engine.http.post("/oapi/processes/search/execution", json=asked).json()["count"] == 1
