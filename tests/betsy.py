"""Runs the WS-BPEL conformance suite in ../shared against a served broker."""

import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from lxml import etree

from tests.support import SHARED

SUITE = SHARED / "bpel-suite"
INTERFACE, PARTNER = (f"http://dsg.wiai.uniba.de/betsy/activities/wsdl/test{each}" for each in ("interface", "partner"))


def processes():
    return json.loads((SUITE / "cases.json").read_bytes())["processes"] if SUITE.is_dir() else []


def envelope(body, headers=""):
    return f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Header>{headers}</s:Header><s:Body>{body}</s:Body></s:Envelope>'


def element(name, value="", space=INTERFACE):
    return f'<{name} xmlns="{space}">{value}</{name}>'


class Partner:
    """The service that the suite's README describes."""

    def __init__(self):
        self._lock, self._open, self._counts = threading.Lock(), 0, {101: 0, 102: 0}

    def __call__(self, call):
        request = etree.fromstring(call.body.encode()).find("{*}Body/*")
        value = 0 if request is None or "assigned" in call.path else int(float(request.text))
        if value in (-5, -6):
            detail = element("Error", "", PARTNER) if value == -5 else element("testElementFault", value, PARTNER)
            return 500, envelope(
                f"<s:Fault><faultcode>s:Server</faultcode><faultstring>expected Error</faultstring><detail>{detail}</detail></s:Fault>"
            )
        value = self._answer(value)
        return (
            (202, "")
            if request is None or "Async" in request.tag
            else envelope(element("testElementSyncResponse", value, PARTNER))
        )

    def _answer(self, value):
        if value == 103:
            self._counts = {101: 0, 102: 0}
        if value != 100:
            return self._counts.get(value, 0 if value == 103 else value)
        with self._lock:
            self._open, self._counts[102] = self._open + 1, self._counts[102] + 1
        time.sleep(1)
        with self._lock:
            self._open -= 1
            self._counts[101] += bool(self._open)
            return 100 * bool(self._open)


def copied(process, folder, partner):
    for name in (process["path"], *process["needs"]):
        if (SUITE / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(SUITE / name, folder / name)
            (folder / name).write_bytes(
                (folder / name).read_bytes().replace(b"PARTNER_IP_AND_PORT", partner.removeprefix("http://").encode())
            )
    return folder / process["path"]


def play(steps, http, url, partner):
    """A request of which nothing is expected but that it does not fail may still be open when the next is sent."""
    pool = ThreadPoolExecutor()
    for step in steps:
        kind, expected = step["operation"].rpartition("startProcess")[2], step.get("expect") or {}
        if step["operation"] == "deploy":
            assert url in http.get(f"{url}?wsdl").text
        elif step["operation"] == "wait":
            time.sleep(step["delay_ms"] / 1000)
        else:
            to, space = (f"{partner}/bpel-testpartner", PARTNER) if "partner" in step["operation"] else (url, INTERFACE)
            body, action = (
                envelope(element(f"testElement{kind}Request", step["input"], space)),
                kind[0].lower() + kind[1:],
            )
            sent = pool.submit(http.post, to, content=body, headers={"SOAPAction": action, "Content-Type": "text/xml"})
            try:
                _check(sent.result(15 if expected else 3), kind, expected)
            except TimeoutError:
                assert not expected and kind != "Async", step
    pool.shutdown(wait=False)


def _check(reply, kind, expected):
    if kind == "Async":
        assert reply.status_code == 202, reply.text
        return
    body = etree.fromstring(reply.content).find("{*}Body/*")
    assert (body.tag.endswith("Fault"), reply.status_code) == (
        (True, 500) if {"fault", "exit"} & expected.keys() else (False, 200)
    ), reply.text
    assert expected.get("fault", "terminated" * ("exit" in expected)) in reply.text
    if "fault_data" in expected:
        assert float(body.findtext(".//{*}testElementSyncResponse")) == expected["fault_data"]
    if "output" in expected:
        assert (body.text if kind == "SyncString" else float(body.text)) == expected["output"]
    assert "output_at_least" not in expected or float(body.text) >= expected["output_at_least"]
