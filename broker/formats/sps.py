"""The Sensor Planning Service's notification."""

from xml.sax.saxutils import escape

from broker.formats import wns

SPS, GML = "http://www.opengis.net/sps/1.0", "http://www.opengis.net/gml"


def notification(service: str, task: str, status: str, reason: str) -> str:
    described = f'<description xmlns="{GML}">{escape(reason)}</description>' * bool(reason)
    inner = f"<StatusInformation><status>{status}</status>{described}</StatusInformation>"
    return wns.carrying("SPS", service, f'<SPSMessage xmlns="{SPS}" SPSCorrID="{task}">{inner}</SPSMessage>')
