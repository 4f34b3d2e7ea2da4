"""The Web Notification Service's messages."""

from xml.sax.saxutils import escape

from broker.formats.render import xml_bytes
from broker.model.job import OWN

WNS = "http://www.opengis.net/wns/0.0"


def message(service: str, id: str, subject: str, text: str, correlation: str = "", callback: str = "") -> str:
    """With a correlation and a callback, it asks for a reply."""

    def elements(**texts: str) -> str:
        return "".join(f"<{name}>{escape(each)}</{name}>" for name, each in texts.items())

    root = "CommunicationMessage" if correlation else "NotificationMessage"
    sender = elements(ServiceType="WNS", ServiceTypeVersion="1.0.0", ServiceURL=service)
    payload = f'<notice xmlns="{OWN}">{elements(id=id, subject=subject, text=text)}</notice>'
    reply = elements(CorrID=correlation, CallbackURL=callback) * bool(correlation)
    inner = f"<ServiceDescription>{sender}</ServiceDescription><Payload>{payload}</Payload>{reply}"
    return xml_bytes(f'<{root} xmlns="{WNS}">{inner}</{root}>').decode()
