"""The error report of OGC's web services."""

from xml.sax.saxutils import escape, quoteattr

from broker.model.errors import BadParameter, BrokerError

OWS_1_0 = "http://www.opengis.net/ows"
OWS_1_1, OWS_2_0 = f"{OWS_1_0}/1.1", f"{OWS_1_0}/2.0"


def exception_report(error: BrokerError, message: str, namespace: str = OWS_1_0) -> str:
    code, locator = "NoApplicableCode", ""
    if isinstance(error, BadParameter):
        code, locator = error.code or "InvalidParameterValue", f" locator={quoteattr(error.parameter)}"
    return (
        f'<ows:ExceptionReport xmlns:ows="{namespace}" version="{"1.2.0" if namespace == OWS_1_0 else "2.0.0"}">'
        f'<ows:Exception exceptionCode="{code}"{locator}><ows:ExceptionText>{escape(message)}</ows:ExceptionText>'
        "</ows:Exception></ows:ExceptionReport>"
    )
