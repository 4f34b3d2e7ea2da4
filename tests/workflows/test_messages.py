"""Instances and their partners: asynchrony, repeats, limits and access."""

import re
import time

import pytest
import zeep
from lxml import etree

from broker.model.job import Status
from tests.flows import ASKED, STARTED, bpel, free_port, invoke, letter, put, receive, reply
from tests.support import http_server


def said(document, name):
    root = etree.fromstring(document if isinstance(document, bytes) else document.encode())
    return "".join(root.find(f".//{{*}}{name}").itertext())


def test_a_partner_calls_back_at_a_secret_address_or_by_relation(engine):
    with http_server(lambda call: (202, "")) as (url, calls):
        engine.deploy(
            ASKED + invoke("start", "$ask.p") + receive("done", "partner") + reply("concat($ask.p, $done.p)"), url
        )
        jobs = {each: engine.desk.submit("test", {"p": each}).id for each in "ab"}
        engine.eventually(lambda: len(calls) == 2)
    a, b = sorted((each.body for each in calls), key=lambda each: said(each, "start"))
    assert re.fullmatch(rf"{engine.url}/workflows/test/[0-9a-f]{{32}}", said(a, "ReplyTo")) and jobs["a"] not in a
    assert engine.send("done", "?", to="/workflows/test/" + "0" * 32).status_code == 500
    assert engine.send("done", "2", RelatesTo=said(b, "MessageID")).status_code == 202
    assert engine.send("done", "1", to=said(a, "ReplyTo")).status_code == 202
    assert [engine.desk.wait(each, 30).outputs for each in jobs.values()] == [{"p": "a1"}, {"p": "b2"}]


def test_a_message_that_is_early_or_repeated_is_neither_lost_nor_doubled(engine):
    twice = receive("tell", initiate="no") + receive("ask", initiate="no")
    engine.deploy(STARTED + twice + reply("concat($tell.p, '!')"))
    assert engine.send("tell", "k", MessageID="urn:early").status_code == 202
    assert [engine.send("start", "k", MessageID="urn:start").status_code for _ in range(3)] == [202] * 3
    assert [said(engine.send("ask", "k", MessageID="urn:ask").content, "answer") for _ in range(2)] == ["k!"] * 2
    assert [each.status for each in engine.desk.jobs(9)] == [Status.SUCCEEDED]


def test_a_reply_goes_to_the_caller_s_reply_to(engine):
    engine.deploy(ASKED + reply("$ask.p * 2"))
    with http_server(lambda call: (202, "")) as (url, calls):
        assert "with a token" in engine.send("ask", "21", ReplyTo=url).text
        assert (
            engine.send("ask", "21", f"{engine.token}/workflows/test", ReplyTo=url, MessageID="urn:1").status_code
            == 202
        )
        (call,) = engine.eventually(lambda: calls)
    assert (said(call.body, "answer"), said(call.body, "RelatesTo")) == ("42", "urn:1")


def test_one_workflow_calls_another_and_zeep_reads_its_wsdl(engine):
    engine.deploy(ASKED + reply("concat($ask.p, ' inner')"), name="inner", public=False)
    engine.deploy(ASKED + invoke("ask", "$ask.p") + reply("concat($answer.p, ' outer')"), "workflows/inner")
    assert zeep.Client(f"{engine.url}{engine.token}/workflows/test?wsdl").service.ask("x") == "x inner outer"
    assert "run role" in engine.send("ask", "x").text  # it runs as its caller, who may not call the other
    assert (
        engine.send("ask", "x", "/workflows/inner").status_code
        == engine.http.get("/workflows/inner?wsdl").status_code
        == 401
    )


def test_the_next_endpoint_is_tried_when_one_is_down(engine):
    with http_server(lambda call: (503, "") if "busy" in call.path else letter("answer", "here")) as (url, calls):
        engine.deploy(
            ASKED + invoke("work", "1") + reply("$answer.p"), f"http://127.0.0.1:{free_port()}", f"{url}/busy", url
        )
        assert said(engine.send("ask", "").content, "answer") == "here"
        assert len({said(each.body, "MessageID") for each in calls}) == 1 and len(calls) == 2
        engine.deploy(ASKED + invoke("work", "1") + reply("$answer.p"), url, endpoints={"partner": [f"{url}/busy"]})
        assert "HTTP 503" in engine.send("ask", "").text


@pytest.mark.parametrize("settings", [{"timeout": 1.5, "wait_hours": 1e-4, "allowed_hosts": ""}])
def test_a_partner_that_never_answers_ends_in_a_time_out(engine):
    with http_server(lambda call: time.sleep(3 * ("<ns0:work" in call.body)) or (202, "")) as (url, calls):
        engine.deploy(ASKED + invoke("work", "1") + reply("1"), url)
        assert "time-out: 127.0.0.1 was silent for 1.5 s" in engine.run("test", p="x").message
        engine.deploy(ASKED + invoke("start", "1") + receive("done", "partner") + reply("1"), url)
        assert "no done came from partner within wait_hours" in engine.run("test", p="x").message
        # An address that it is told, and does not name, is not contacted.
        address = '<assign><copy><from><literal><r><Address xmlns="">x</Address></r></literal></from><to variable="done" part="p"/></copy>'
        address += '<copy><from>$ask.p</from><to>$done.p/Address</to></copy><copy><from>$done.p</from><to partnerLink="partner"/></copy></assign>'
        engine.deploy(ASKED + address + invoke("start", "1") + reply("1"))
        assert "not in allowed_hosts" in engine.run("test", p=url).message and len(calls) == 2


@pytest.mark.parametrize("settings", [{"max_activities": 30_000}])
@pytest.mark.parametrize(
    ("body", "reason"),
    [("<empty/>", "max_activities (30,000)"), (put("concat($ask.p, $ask.p)", "ask"), "grew past 10 MB")],
)
def test_a_runaway_is_stopped_and_lets_others_run(engine, body, reason):
    engine.deploy(f"{ASKED}<while><condition>true()</condition>{body}</while>")
    engine.deploy(ASKED + reply("1"), name="quick")
    runaways = [engine.desk.submit("test", {"p": "x"}).id for _ in range(4)]
    quick = engine.run("quick", p="x")
    ended = [engine.desk.wait(each, 60) for each in runaways]
    assert all(reason in each.message for each in ended) and quick.outputs == {"p": "1"}
    assert "10 MB" in reason or quick.updated < min(each.updated for each in ended)


def test_a_paused_instance_keeps_its_messages_and_a_new_version_leaves_it_alone(engine):
    engine.deploy(STARTED + receive("tell", initiate="no"))
    engine.send("start", "k")
    (job,) = engine.eventually(
        lambda: [each for each in engine.desk.jobs(1) if each.status is Status.RUNNING and not each.worker]
    )
    engine.desk.steer(job.id, Status.PAUSED)
    engine.deploy(STARTED + receive("tell", initiate="no") + "<exit/>")
    engine.send("tell", "k")
    assert engine.desk.wait(job.id, 0.3).status is Status.PAUSED
    engine.desk.steer(job.id, Status.RUNNING)
    assert engine.desk.wait(job.id, 30).status is Status.SUCCEEDED
    engine.send("start", "other")
    assert engine.broker.jobs.workflows.undeploy("test") == 1
    assert engine.send("start", "k").status_code == 500


@pytest.mark.parametrize(
    "read",
    [
        "document('{path}')",
        "document('file://{path}')",
        "document('{url}')",
        "document('../../../../../../..{path}')",
        "document('own.xml')",
    ],
)
def test_a_stylesheet_reads_only_deployed_files(engine, tmp_path, read):
    (tmp_path / "secret.xml").write_text("<a>secret</a>")
    (tmp_path / "test").mkdir()
    (tmp_path / "test/own.xml").write_text("<a>deployed</a>")
    with http_server(lambda call: "<a>secret</a>") as (url, calls):
        select = read if "own" in read else "document($from)"
        (tmp_path / "test/t.xsl").write_text(
            f'<stylesheet xmlns="http://www.w3.org/1999/XSL/Transform" version="1.0"><param name="from"/><template match="/"><value-of select="{select}"/></template></stylesheet>'
        )
        engine.deploy(ASKED + reply("bpel:doXslTransform('t.xsl', $ask.p, 'from', $ask.p)"))
        answer = engine.send("ask", read.format(path=tmp_path / "secret.xml", url=url).split("'")[1]).text
    assert (
        ("deployed<" if "own" in read else "subLanguageExecutionFault") in answer
        and ">secret" not in answer
        and not calls
    )


LINKED = '<empty><targets><target linkName="{}"/></targets><sources><source linkName="{}"/></sources></empty>'


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("<sleep/>", "sleep is not an element"),
        ("<wait/>", "wait holds []"),
        ('<empty colour="red"/>', "no attribute colour"),
        ("<throw/>", "needs the attribute faultName"),
        ('<throw faultName="none:x"/>', "prefix of none:x"),
        (put("$none", "ask"), "variable 'none' is not declared"),
        (put("$ask.other", "ask"), "$ask.other is not"),
        (put("1 +", "ask"), "not XPath"),
        (put("document('x')", "ask"), "no function document"),
        ('<reply partnerLink="caller" operation="ask" variable="ask"/>', "where a {urn:test}answer is needed"),
        ('<reply partnerLink="caller" operation="tell"/>', "one-way"),
        ('<invoke partnerLink="caller" operation="ask"/>', "no partnerRole"),
        ('<invoke partnerLink="partner" operation="none"/>', "no operation 'none'"),
        ("<rethrow/>", "only in a fault handler"),
        ("<compensate/>", "only in a handler"),
        (ASKED, "must be the first"),
        ('<flow><links><link name="a"/></links><empty/></flow>', "0 sources"),
        (
            f'<flow><links><link name="a"/><link name="b"/></links>{LINKED.format(*"ab")}{LINKED.format(*"ba")}</flow>',
            "wait for itself",
        ),
        (
            f'<flow><links><link name="a"/></links><while><condition>1</condition>{LINKED.format(*"aa")}</while></flow>',
            "crosses the boundary",
        ),
        ('<extensionActivity><hb:step process="none"/></extensionActivity>', "no workflow or step 'none'"),
        ('<extensionActivity><hb:step process="convert"/></extensionActivity>', "input is missing"),
    ],
)
def test_an_invalid_process_is_refused_with_its_line(tmp_path, cli, body, reason):
    done = cli("workflow", "deploy", bpel(tmp_path, f"{ASKED}\n{body}"))
    assert done.exit_code == 2 and "test.bpel: line 8: " in done.stderr and reason in done.stderr, done.stderr
    assert "deployed" not in cli("workflow", "list").stdout


def test_messages_with_no_correlation_are_shared_among_those_that_wait(engine):
    engine.deploy(STARTED + receive("tell") + "<exit/>")
    for key in "ab":
        engine.send("start", key)
    jobs = engine.eventually(
        lambda: [each for each in engine.desk.jobs(2) if each.status is Status.RUNNING and not each.worker][1:]
        and engine.desk.jobs(2)
    )
    for job in jobs:
        engine.desk.steer(job.id, Status.PAUSED)
    engine.send("tell", "1"), engine.send("tell", "2")
    with engine.broker.state.ledger.reading() as books:
        assert [len(books.inbox(each.id)) for each in jobs] == [1, 1]
