"""100,000 ISO records: loading and CSW beside pycsw on PostGIS, and a whole OAI-PMH harvest."""

import os
import re
import shutil
import socket
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

from benchmarks.iso_records import vocabulary, write_records
from benchmarks.measure import CLIENTS, HYDROBROKER, crowd, run, seconds, served, show
from broker import Broker
from tests import pycsw

COUNT, REPEATS = 100_000, 15
GMD = "http://www.isotc211.org/2005/gmd"
_PREFIXES = (
    'xmlns:csw="http://www.opengis.net/cat/csw/2.0.2" xmlns:ogc="http://www.opengis.net/ogc" '
    'xmlns:gml="http://www.opengis.net/gml" xmlns:ows="http://www.opengis.net/ows" '
    'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:dct="http://purl.org/dc/terms/" '
    'xmlns:apiso="http://www.opengis.net/cat/csw/apiso/1.0" service="CSW" version="2.0.2"'
)


@contextmanager
def postgis(folder: Path) -> Iterator[Callable[[str], str]]:
    """A server of its own, from Debian's postgresql-15-postgis-3. Gives what runs SQL and returns its address."""
    programs, user = max(Path("/usr/lib/postgresql").glob("*/bin")), "postgres" if os.geteuid() == 0 else None
    folder.mkdir()
    if user:  # it will not run as root
        folder.parent.chmod(0o755)
        shutil.chown(folder, user)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"postgresql://bench@127.0.0.1:{port}/postgres"

    def call(program: str, *arguments: str | Path) -> None:
        subprocess.run([programs / program, *arguments], check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

    def execute(statement: str) -> str:
        call("psql", address, "-c", statement)
        return address

    call("initdb", "--username=bench", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", folder / "data")
    options = f"-h 127.0.0.1 -p {port} -k {folder} -c shared_buffers=2GB -c work_mem=64MB -c jit=off"
    call("pg_ctl", "-D", folder / "data", "-l", folder / "log", "-o", options, "-w", "start")
    try:
        yield execute
    finally:
        call("pg_ctl", "-D", folder / "data", "-m", "immediate", "stop")


def _compare(operator: str, name: str, value: str, attributes: str = "") -> str:
    operands = f"<ogc:PropertyName>{name}</ogc:PropertyName><ogc:Literal>{value}</ogc:Literal>"
    return f"<ogc:PropertyIs{operator}{attributes}>{operands}</ogc:PropertyIs{operator}>"


def _like(name: str, pattern: str) -> str:
    return _compare("Like", name, pattern, ' wildCard="%" singleChar="_" escapeChar="\\" matchCase="false"')


def _box(west: float, south: float, size: float) -> str:
    lower, upper = f"{south} {west}", f"{south + size} {west + size}"
    corners = f"<gml:lowerCorner>{lower}</gml:lowerCorner><gml:upperCorner>{upper}</gml:upperCorner>"
    envelope = f"<gml:Envelope>{corners}</gml:Envelope>"
    return f"<ogc:BBOX><ogc:PropertyName>ows:BoundingBox</ogc:PropertyName>{envelope}</ogc:BBOX>"


def _records(*conditions: str, more: str = "", detail: str = "summary", sort: str = "") -> str:
    condition = f"<ogc:And>{''.join(conditions)}</ogc:And>" if len(conditions) > 1 else "".join(conditions)
    constraint = condition and f'<csw:Constraint version="1.1.0"><ogc:Filter>{condition}</ogc:Filter></csw:Constraint>'
    sort = (
        sort
        and f"<ogc:SortBy><ogc:SortProperty><ogc:PropertyName>{sort}</ogc:PropertyName></ogc:SortProperty></ogc:SortBy>"
    )
    return (
        f'<csw:GetRecords {_PREFIXES} resultType="results" maxRecords="10" {more}><csw:Query typeNames="csw:Record">'
        f"<csw:ElementSetName>{detail}</csw:ElementSetName>{constraint}{sort}</csw:Query></csw:GetRecords>"
    )


def kinds(identifiers: list[str]) -> dict[str, Callable[[int], str]]:
    """Each repeat asks something else, wherever the kind allows it."""
    words = vocabulary()

    def period(n: int) -> tuple[str, str]:
        return (
            _compare("LessThanOrEqualTo", "apiso:TempExtent_begin", f"{1950 + n}-06-01"),
            _compare("GreaterThanOrEqualTo", "apiso:TempExtent_end", f"{1940 + n}-06-01"),
        )

    return {
        "everything": lambda n: _records(),
        "a rare word": lambda n: _records(_like("csw:AnyText", words[20_000 + n])),
        "a common word": lambda n: _records(_like("csw:AnyText", words[10 + n])),
        "a word between wildcards": lambda n: _records(_like("csw:AnyText", f"%{words[2000 + n]}%")),
        "a concept": lambda n: _records(_like("csw:AnyText", "precipitation")),
        "title like": lambda n: _records(_like("dc:title", f"%{words[100 + n]}%")),
        "abstract like": lambda n: _records(_like("dct:abstract", f"%{words[100 + n]}%")),
        "type equals": lambda n: _records(_compare("EqualTo", "dc:type", "series")),
        "identifier equals": lambda n: _records(_compare("EqualTo", "dc:identifier", identifiers[n * 999])),
        "a small box": lambda n: _records(_box(5 * n, 10, 5)),
        "a continental box": lambda n: _records(_box(5 * n - 100, -20, 70)),
        "a period": lambda n: _records(*period(n)),
        "word, box and period": lambda n: _records(
            _like("csw:AnyText", words[10 + n]), _box(5 * n, -20, 70), *period(n)
        ),
        "sorted by title": lambda n: _records(sort="dc:title"),
        "a page halfway down": lambda n: _records(more=f'startPosition="{len(identifiers) // 2 + n}"'),
        "a word, as full ISO": lambda n: _records(
            _like("csw:AnyText", words[500 + n]), more=f'outputSchema="{GMD}"', detail="full"
        ),
        "GetRecordById": lambda n: (
            f"<csw:GetRecordById {_PREFIXES}><csw:Id>{identifiers[n * 999]}</csw:Id></csw:GetRecordById>"
        ),
    }


def _ask(url: str, body: str | None = None) -> str:
    """On a new connection, which is all that pycsw's server offers."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc)) as connection:
        connection.request("POST" if body else "GET", f"{parts.path}?{parts.query}", body and body.encode())
        return connection.getresponse().read().decode()


def _timed(url: str, request: Callable[[int], str]) -> tuple[float, int]:
    """The median time, and how many the first request matched."""
    reply = _ask(url, request(REPEATS))
    assert "ExceptionReport" not in reply and re.search("dc:identifier|fileIdentifier", reply), reply
    matched = re.search(r'numberOfRecordsMatched="(\d+)"', reply)
    times = [seconds(lambda body=body: _ask(url, body)) for body in map(request, range(REPEATS))]
    return statistics.median(times), int(matched[1]) if matched else 1


def compare_queries(ours: str, theirs: str, identifiers: list[str]) -> None:
    for kind, request in kinds(identifiers).items():
        (mine, found), (peer, peer_found) = _timed(f"{ours}/csw", request), _timed(theirs, request)
        result = (
            f"{mine * 1000:.1f} ms; pycsw {peer * 1000:.0f} ms; {peer / mine:.1f}x; {found:,} and {peer_found:,} match"
        )
        show(f"CSW: {kind}", result, "5x", peer / mine >= 5)


def compare_crowds(ours: str, theirs: str, identifiers: list[str]) -> None:
    def rate(url: str) -> float:
        replies = []
        took = seconds(lambda: replies.extend(crowd(url, lambda chance: ("/csw", chance.choice(bodies)), 30)))
        assert not replies[1], replies[1][0]
        return len(replies[0]) / took

    bodies = [request(each) for request in kinds(identifiers).values() for each in range(REPEATS)]
    (_, mine), peer = (rate(ours), rate(ours)), rate(theirs)
    result = f"{mine:.0f} a second; pycsw {peer:.1f}; {mine / peer:.1f}x"
    show(f"CSW: {CLIENTS} clients, two processes each", result, "5x", mine / peer >= 5)


def harvest_all(url: str, expected: int) -> None:
    query, times, count = "metadataPrefix=iso19139", [], 0
    while query:
        replies: list[str] = []
        times.append(seconds(lambda: replies.append(_ask(f"{url}/oaipmh?verb=ListRecords&{query}"))))  # noqa: B023
        count += replies[0].count("<header>")
        token = re.search("<resumptionToken[^>]*>([^<]+)", replies[0])
        query = token and f"resumptionToken={quote(token[1])}"
    assert count == expected
    first, last = (statistics.median(part) for part in (times[:50], times[-50:]))
    result = f"first {first * 1000:.1f} ms; last {last * 1000:.1f} ms; all {len(times):,} in {sum(times):.0f} s"
    show("OAI-PMH pages of ISO (medians of 50)", result, "last within 1.2x", last < 1.2 * first)


def measure(folder: Path) -> None:
    records, home = folder / "records", folder / "home"
    identifiers = write_records(records, COUNT)
    with Broker(home) as broker:
        broker.add_source("iso", "files", records)
    loading = run(HYDROBROKER, "--home", home, "harvest")
    assert f"{COUNT:,} added" in loading.output
    with postgis(folder / "postgres") as execute:
        database = execute("CREATE EXTENSION postgis")
        peer = pycsw.load(database, folder, records)
        result = f"{loading}; pycsw {peer:.0f} s; {peer / loading.seconds:.1f}x"
        show(f"Load {COUNT:,} ISO files", result, "8x", peer / loading.seconds >= 8)
        execute("VACUUM ANALYZE")
        with pycsw.running(database, folder, workers=2) as theirs, served(home, workers=2) as ours:
            compare_crowds(ours, theirs, identifiers)
        with pycsw.running(database, folder) as theirs, served(home) as ours:
            compare_queries(ours, theirs, identifiers)
            harvest_all(ours, COUNT)
            with Broker(folder / "downstream") as broker:
                for kind in ("csw", "oaipmh"):
                    broker.add_source(kind, kind, f"{ours}/{kind}")
                    copying = run(HYDROBROKER, "--home", broker.home, "harvest", kind)
                    assert f"{COUNT:,} added" in copying.output
                    show(f"Another broker harvests them by {kind}", str(copying))
