"""The Web Notification Service's messages."""

from xml.sax.saxutils import escape

from broker.formats.render import xml_bytes
from broker.model.job import OWN

WNS = "http://www.opengis.net/wns/0.0"


def _elements(**texts: str) -> str:
    return "".join(f"<{name}>{escape(each)}</{name}>" for name, each in texts.items())


def carrying(type: str, service: str, payload: str, correlation: str = "", callback: str = "") -> str:
    """With a correlation and a callback, it asks for a reply."""
    root = "CommunicationMessage" if correlation else "NotificationMessage"
    sender = _elements(ServiceType=type, ServiceTypeVersion="1.0.0", ServiceURL=service)
    reply = _elements(CorrID=correlation, CallbackURL=callback) * bool(correlation)
    inner = f"<ServiceDescription>{sender}</ServiceDescription><Payload>{payload}</Payload>{reply}"
    return xml_bytes(f'<{root} xmlns="{WNS}">{inner}</{root}>').decode()


def message(service: str, id: str, subject: str, text: str, *conversation: str) -> str:
    payload = f'<notice xmlns="{OWN}">{_elements(id=id, subject=subject, text=text)}</notice>'
    return carrying("WNS", service, payload, *conversation)


def do_notification(user: str, line: str, document: str) -> str:
    inner = _elements(UserID=user, MaxTTLOfMessage="P1D", ShortMessage=line) + f"<Message>{document}</Message>"
    return f'<DoNotification xmlns="{WNS}" service="WNS" version="1.0.0">{inner}</DoNotification>'
