"""The invented agencies' servers, on loopback. They speak the real protocols, so the real accessors read them."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import ParseError, fromstring

import numpy as np

from broker.demo.agencies import AGENCIES, Agency, series_of
from broker.formats import render, soap
from broker.formats.base import format_for, formats
from broker.model.series import Bundle, within
from broker.model.time import Period

__all__ = ["AGENCIES", "running_agencies"]


class _Service:
    def __init__(self, agency: Agency) -> None:
        self.version = "1.0" if "1.0" in agency.protocol else "1.1"
        self.series = series_of(agency)
        self.file = b""
        if agency.type == "files":
            self.file = b"".join(formats()[format_for(Path(agency.path))].write(Bundle(self.series)))

    def answer(self, operation: str, arguments: Mapping[str, str]) -> str:
        """Raises LookupError or ValueError for a request that makes no sense."""
        template = render.macros(__package__)
        if operation == "GetSites":
            return str(template.sites(self.version, dict.fromkeys(each.record.station for each in self.series), []))
        code = arguments["site" if operation == "GetSiteInfo" else "location"].partition(":")[2]
        here = {each.record.variable.code: each for each in self.series if each.record.station.code == code}
        records = [each.record for each in here.values()]
        if operation == "GetSiteInfo":
            return str(template.sites(self.version, [records[0].station], records))
        series = here[arguments["variable"].partition(":")[2]]
        series = series.take(within(series.time, Period.parse(arguments.get("startDate"), arguments.get("endDate"))))
        clock = series.time if series.dated else render.station_clock(series, series.time)[0]
        points = zip(clock.astype("M8[s]"), np.nan_to_num(series.value, nan=-9999), strict=True)
        return str(template.values(self.version, series.record, points))


def _handler(service: _Service) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            try:
                self._send(
                    service.file or service.answer(url.path.rpartition("/")[2], dict(parse_qsl(url.query))).encode()
                )
            except (LookupError, ValueError):
                self.send_error(404)

        def do_POST(self) -> None:
            try:
                call = fromstring(self.rfile.read(int(self.headers["Content-Length"])))[-1][0]
                operation = call.tag.rpartition("}")[2]
                document = service.answer(operation, {each.tag.rpartition("}")[2]: each.text or "" for each in call})
            except (LookupError, ValueError, TypeError, ParseError):
                self.send_error(400)
                return
            namespace = f"http://www.cuahsi.org/his/{service.version}/ws/"
            self._send(soap.envelope(namespace, f"{operation}Response", {f"{operation}Result": document}))

        def _send(self, body: bytes) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def running_agencies() -> Iterator[dict[str, str]]:
    """Each agency's address, by its id."""
    urls = {}
    with ExitStack() as stack:
        for agency in AGENCIES:
            server = stack.enter_context(_Server(("127.0.0.1", 0), _handler(_Service(agency))))
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
            urls[agency.id] = f"http://127.0.0.1:{server.server_port}/{agency.path}"
        yield urls
