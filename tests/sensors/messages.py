"""Requests of the sensor web. Their values are generated."""

from lxml import etree

from tests.flows import WSA
from tests.support import schema_errors

SPACES = """xmlns:sos="http://www.opengis.net/sos/2.0" xmlns:swes="http://www.opengis.net/swes/2.0" xmlns:om="http://www.opengis.net/om/2.0"
    xmlns:gml="http://www.opengis.net/gml/3.2" xmlns:x="http://www.w3.org/1999/xlink" xmlns:sml="http://www.opengis.net/sensorml/2.0" service="SOS" version="2.0.0" """


def valid(reply):
    content = getattr(reply, "content", reply)
    assert schema_errors(content) == [], content
    return etree.fromstring(content)


def sensor(procedure="urn:p", properties=("discharge",)):
    observed = "".join(f"<swes:observableProperty>{each}</swes:observableProperty>" for each in properties)
    return f"""<swes:InsertSensor {SPACES}><swes:procedureDescriptionFormat>http://www.opengis.net/sensorml/2.0</swes:procedureDescriptionFormat>
        <swes:procedureDescription><sml:SimpleProcess gml:id="p"><gml:identifier codeSpace="uniqueID">{procedure}</gml:identifier></sml:SimpleProcess></swes:procedureDescription>{observed}</swes:InsertSensor>"""


def observation(time, value, unit="m3/s", procedure="urn:p", property="discharge", feature="G7"):
    result = f'<om:result x:href="{value}"/>' if "/" in str(value) else f'<om:result uom="{unit}">{value}</om:result>'
    return f"""<sos:observation><om:OM_Observation><om:phenomenonTime><gml:TimeInstant><gml:timePosition>{time}</gml:timePosition></gml:TimeInstant></om:phenomenonTime>
        <om:procedure x:href="{procedure}"/><om:observedProperty x:href="{property}"/><om:featureOfInterest x:href="{feature}"/>{result}</om:OM_Observation></sos:observation>"""


def insertion(*observations, offering="urn:p-offering"):
    return f"<sos:InsertObservation {SPACES}><sos:offering>{offering}</sos:offering>{''.join(observations)}</sos:InsertObservation>"


def deletion(procedure="urn:p"):
    return f"<swes:DeleteSensor {SPACES}><swes:procedure>{procedure}</swes:procedure></swes:DeleteSensor>"


def enveloped(body, reply_to, id="urn:m:1"):
    head = f'<MessageID xmlns="{WSA}">{id}</MessageID><ReplyTo xmlns="{WSA}"><Address>{reply_to}</Address></ReplyTo>'
    return f'<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Header>{head}</s:Header><s:Body>{body}</s:Body></s:Envelope>'


def sps(operation, inner=""):
    spaces = 'xmlns="http://www.opengis.net/sps/1.0" xmlns:gml="http://www.opengis.net/gml"'
    return f'<{operation} {spaces} service="SPS" version="1.0.0">{inner}</{operation}>'


def instant(text):
    return f"<gml:TimeInstant><gml:timePosition>{text}</gml:timePosition></gml:TimeInstant>"


def parameters(**given):
    inner = (
        f'<InputParameter parameterID="{name}"><value>{instant(text)}</value></InputParameter>'
        for name, text in given.items()
    )
    return f"<parameters>{''.join(inner)}</parameters>"


def target(user, service="http://127.0.0.1:9/wns"):
    return f"<notificationTarget><notificationID>{user}</notificationID><notificationURL>{service}</notificationURL></notificationTarget>"
