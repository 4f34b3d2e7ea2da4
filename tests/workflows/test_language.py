"""What the standard says, where the conformance suite has no case."""

import pytest
import zeep
from lxml import etree

from tests.flows import ASKED, STARTED, bpel, invoke, letter, put, receive, reply
from tests.support import http_server

EMPTY, SAID = put("''", "tell"), reply("$tell.p")


def add(text):
    return put(f"concat($tell.p, {text})", "tell")


def guarded(body, handler="<empty/>"):
    return f"<scope><faultHandlers><catchAll>{handler}</catchAll></faultHandlers><sequence>{body}</sequence></scope>"


def each(body, last=3, parallel="no", more=""):
    return f'<forEach counterName="n" parallel="{parallel}"><startCounterValue>1</startCounterValue><finalCounterValue>{last}</finalCounterValue>{more}{body}</forEach>'


def linked(body, source="", target="", condition=""):
    targets = f'<targets><target linkName="{target}"/></targets>' * bool(target)
    sources = f'<sources><source linkName="{source}">{condition}</source></sources>' * bool(source)
    return f"<sequence>{targets}{sources}{body}</sequence>"


THROW, WAIT = '<throw faultName="t:no"/>', "<wait><for>'PT1H'</for></wait>"
LINKS, NEVER = '<links><link name="a"/><link name="b"/></links>', "<transitionCondition>false()</transitionCondition>"
CASES = {
    "a property": (add("bpel:getVariableProperty('ask', 't:key')"), "x"),
    "numbers as text": (add("1 div 4, ' ', 3 * 2, ' ', 0 * -1, ' ', 1 = 1"), "0.25 6 0 true"),
    "an assign is whole or nothing": (guarded(add("1")[:-9] + put("$ask.p/none", "tell")[8:]) + add("2"), "2"),
    "compensation in reverse, each with its own values": (
        guarded(
            each(f"<scope><compensationHandler>{add('$n')}</compensationHandler><empty/></scope>") + THROW,
            "<compensate/>",
        ),
        "321",
    ),
    "enough branches": (
        each(
            f"<scope>{add('$n')}</scope>", 5, "yes", "<completionCondition><branches>2</branches></completionCondition>"
        ),
        "12",
    ),
    "too few branches": (
        each("<scope><empty/></scope>", 1, more="<completionCondition><branches>2</branches></completionCondition>"),
        "invalidBranchCondition",
    ),
    "a dead path": (
        f'<flow suppressJoinFailure="yes">{LINKS}{linked(add(3), target="b")}{linked(add(2), "b", "a")}{linked(add(1), "a", condition=NEVER)}</flow>',
        "1",
    ),
    "links order a flow": (
        f'<flow>{LINKS}{linked(add(3), target="b")}{linked(add(2), "b", "a")}{linked(add(1), "a")}</flow>',
        "123",
    ),
    "a loop lets its siblings run": (
        f"<flow><while><condition>$tell.p = ''</condition><empty/></while><sequence>{WAIT.replace('1H', '0.01S')}{add(1)}</sequence></flow>",
        "1",
    ),
    "a termination handler's fault goes no further": (
        guarded(
            f"<flow><scope><terminationHandler><sequence>{add(1)}{THROW}</sequence></terminationHandler>{WAIT}</scope>{THROW}</flow>",
            add(2),
        ),
        "12",
    ),
    "a fault handler may finish": (
        guarded(
            f"<flow>{guarded(THROW, '<sequence>' + WAIT.replace('1H', '0.05S') + add(1) + '</sequence>')}{THROW}</flow>",
            add(2),
        ),
        "12",
    ),
    "isolated scopes take turns": (
        each(
            f'<scope isolated="yes"><sequence>{add("$n")}{WAIT.replace("1H", "0.01S")}{add("$n")}</sequence></scope>',
            parallel="yes",
        ),
        "112233",
    ),
    "no duration": ("<wait><for>5</for></wait>", "invalidExpressionValue"),
    "no request": ('<reply partnerLink="caller" operation="work" variable="answer"/>', "missingRequest"),
    "a wrong name": (
        '<assign><copy keepSrcElementName="yes"><from>$ask.p</from><to>$tell.p</to></copy></assign>',
        "mismatchedAssignmentFailure",
    ),
    "an attribute": (
        """<assign><copy><from><literal><a xmlns="" b="1"><c>2</c></a></literal></from><to variable="done" part="p"/></copy>
        <copy><from>7</from><to variable="done" part="p"><query>@b</query></to></copy></assign>"""
        + add("$done.p/@b, $done.p/c")
        + guarded('<validate variables="ask done"/>', add("'!'")),
        "72!",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_activities(engine, name):
    body, expected = CASES[name]
    engine.deploy(ASKED + EMPTY + body + SAID)
    job = engine.run("test", p="x")
    assert job.outputs.get("p", job.message.partition(":")[0]) == expected, job.message


def test_two_like_receives_conflict(engine):
    engine.deploy(f"{STARTED}<flow>{receive('ask', initiate='no') * 2}</flow>")
    engine.send("start", "k")
    assert "conflictingReceive" in engine.send("ask", "k").text


def test_rpc_style_in_both_directions(engine, tmp_path):
    answer = letter("workResponse", '<p xmlns="">far</p>')
    with http_server(lambda call: answer) as (url, calls):
        path = bpel(tmp_path, ASKED + invoke("work", "$ask.p") + reply("concat($answer.p, '!')"), url)
        text = (
            (wsdl := tmp_path / "test/test.wsdl")
            .read_text()
            .replace('style="document"', 'style="rpc"')
            .replace('use="literal"', 'use="literal" namespace="urn:test"')
        )
        wsdl.write_text(text.replace('name="p" element="t:', 'name="p" type="xs:string" x="'))
        engine.broker.jobs.workflows.deploy(path, public=True)
        assert zeep.Client(f"{engine.url}/workflows/test?wsdl").service.ask("near") == "far!"
    assert etree.fromstring(calls[0].body.encode()).findtext(".//{urn:test}work/p") == "near"
