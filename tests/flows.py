"""Workflows and partners that tests and benchmarks share."""

import itertools
import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support import ROOT

OLDER = ROOT / ".pycsw/bin/python"
WSA = "http://www.w3.org/2005/08/addressing"
SPACES = """xmlns:t="urn:test" xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:hb="urn:hydrobroker:workflow"
    xmlns:bpel="http://docs.oasis-open.org/wsbpel/2.0/process/executable" """
_OPERATIONS = {"start": False, "ask": True, "tell": False, "done": False, "work": True}


def wsdl(*addresses):
    """One port type for both sides. Each message is one element with a text, which is its property `key`."""
    names = [*_OPERATIONS, "answer"]
    operations = "".join(
        f'<operation name="{name}"><input message="t:{name}"/>'
        + '<output message="t:answer"/>' * answered
        + "</operation>"
        for name, answered in _OPERATIONS.items()
    )
    bound = "".join(
        f'<operation name="{name}"><soap:operation soapAction="{name}"/><input><soap:body use="literal"/></input>'
        + '<output><soap:body use="literal"/></output>' * answered
        + "</operation>"
        for name, answered in _OPERATIONS.items()
    )
    ports = "".join(
        f'<port name="p{at}" binding="t:soap"><soap:address location="{each}"/></port>'
        for at, each in enumerate(addresses)
    )
    return f"""<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" {SPACES}
        xmlns:l="http://docs.oasis-open.org/wsbpel/2.0/plnktype" xmlns:v="http://docs.oasis-open.org/wsbpel/2.0/varprop" targetNamespace="urn:test">
        <l:partnerLinkType name="link"><l:role name="a" portType="t:port"/><l:role name="b" portType="t:port"/></l:partnerLinkType>
        <v:property name="key" type="xs:string"/>{"".join(f'<v:propertyAlias propertyName="t:key" messageType="t:{each}" part="p"/>' for each in names)}
        <types><xs:schema targetNamespace="urn:test">{"".join(f'<xs:element name="{each}" type="xs:string"/>' for each in names)}</xs:schema></types>
        {"".join(f'<message name="{each}"><part name="p" element="t:{each}"/></message>' for each in names)}
        <portType name="port">{operations}</portType>
        <binding name="soap" type="t:port"><soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>{bound}</binding>
        <service name="s">{ports}</service></definitions>"""


def bpel(folder, body, *addresses, name="test"):
    """Its body starts on line 7. Each message has a variable of its name; the links are `caller` and `partner`."""
    variables = "".join(f'<variable name="{each}" messageType="t:{each}"/>' for each in (*_OPERATIONS, "answer"))
    (folder := folder / name).mkdir(exist_ok=True)
    (folder / "test.wsdl").write_text(wsdl(*addresses or ["unused"]))
    (folder / "test.bpel").write_text(
        f"""<process name="{name}" targetNamespace="urn:test" xmlns="http://docs.oasis-open.org/wsbpel/2.0/process/executable" {SPACES}>
        <import location="test.wsdl" importType="http://schemas.xmlsoap.org/wsdl/"/>
        <partnerLinks><partnerLink name="caller" partnerLinkType="t:link" myRole="a"/><partnerLink name="partner" partnerLinkType="t:link" myRole="a" partnerRole="b"/></partnerLinks>
        <variables>{variables}</variables><correlationSets><correlationSet name="key" properties="t:key"/></correlationSets>
        <sequence>
        {body}</sequence></process>"""
    )
    return str(folder / "test.bpel")


def receive(operation, link="caller", initiate="", first=False):
    correlations = f'<correlations><correlation set="key" initiate="{initiate}"/></correlations>' * bool(initiate)
    return f'<receive partnerLink="{link}" operation="{operation}" variable="{operation}" createInstance="{"yes" if first else "no"}">{correlations}</receive>'


def put(expression, variable):
    return f'<assign><copy><from>{expression}</from><to variable="{variable}" part="p"/></copy></assign>'


def invoke(operation, expression):
    output = 'outputVariable="answer"' * _OPERATIONS[operation]
    return f'{put(expression, operation)}<invoke partnerLink="partner" operation="{operation}" inputVariable="{operation}" {output}/>'


def reply(expression):
    return f'{put(expression, "answer")}<reply partnerLink="caller" operation="ask" variable="answer"/>'


ASKED, STARTED = receive("ask", first=True), receive("start", initiate="yes", first=True)


def letter(name, text, **headers):
    if "ReplyTo" in headers:
        headers["ReplyTo"] = f"<Address>{headers['ReplyTo']}</Address>"
    head = "".join(f'<{key} xmlns="{WSA}">{value}</{key}>' for key, value in headers.items())
    return f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Header>{head}</s:Header><s:Body><{name} xmlns="urn:test">{text}</{name}></s:Body></s:Envelope>'


# Below those that the system gives to connections, and apart for each of pytest's workers: none is taken before use.
_PORTS = itertools.count(12_000 + 2_000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) + os.getpid() % 1_000)


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


@contextmanager
def mail_server(port):
    """The letters that it gets."""
    letters = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            letters.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    (controller := Controller(Handler(), "127.0.0.1", port)).start()
    try:
        yield letters
    finally:
        controller.stop()


@contextmanager
def pywps(folder):
    folder.mkdir()
    with subprocess.Popen(
        [OLDER, ROOT / "tests/workflows/remote_wps.py", folder],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            os.killpg(server.pid, signal.SIGTERM)  # with its forks, which can hang
