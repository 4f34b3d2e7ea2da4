"""`make fuzz`: atheris on our own parsers, none of which may raise anything but a BrokerError.

Each starts from generated documents. ARGS are libFuzzer's, such as -max_total_time=600.
"""

import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["broker"]):
    import yaml

    from broker.formats import sensors, soap, tree
    from broker.formats.base import read_file
    from broker.formats.filters.cql import read_cql
    from broker.formats.filters.fes import read_filter
    from broker.model.errors import BrokerError
    from broker.model.options import ReadOptions
    from broker.model.time import Period, parse_duration, parse_zone
    from broker.ontology.spelling import udunits
    from broker.orchestrator.bpel.notation import compiled
    from broker.registry.views import parse_view, parse_view_name
    from broker.server.app import parse_route
    from tests.flows import letter
    from tests.sensors.messages import insertion, observation, sensor
    from tests.support import ROOT, gauge, written


def text(parse):
    return lambda data: parse(data.decode(errors="replace"))


def xml(read):
    return lambda data: read(tree.parse(data))


def view(data):
    try:
        document = yaml.safe_load(data)
    except Exception:  # the library's, which read_view explains
        return
    parse_view(document)


def file(folder, data):
    (path := folder / "document").write_bytes(data)
    read_file(path, ReadOptions())


def parsers(folder):
    """Each with its seeds. NetCDF, Parquet and workbooks are read by libraries."""
    series = [gauge(), gauge("B", hourly=True)]
    documents = [written(series[:1], each) for each in ("csv", "waterml1", "waterml2", "json", "rdb", "fews")]
    documents += [b"Date;Debit (m3/s)\n01/03/2021 10:00;1,5\n13/03/2021 10:00;2\n"]
    documents += [b"#REXCHANGEx|*|SANR007|*|CNAMEQ|*|TZUTC+1|*|\n20210301100000 1.5\n20210301110000 -777\n"]
    between = "<PropertyIsBetween><PropertyName>modified</PropertyName><LowerBoundary><Literal>2020</Literal></LowerBoundary><UpperBoundary><Literal>2021</Literal></UpperBoundary></PropertyIsBetween>"
    box = "<BBOX><Envelope><lowerCorner>1 2</lowerCorner><upperCorner>3 4</upperCorner></Envelope></BBOX>"
    return [
        (partial(file, folder), documents),
        (text(read_cql), [b"title LIKE 'a%' AND NOT (BBOX(geom,1,2,3,4) OR modified > '2020-01-01')"]),
        (xml(read_filter), [f"<Filter><And>{between}{box}</And></Filter>".encode()]),
        (xml(sensors.read_sensor), [sensor().encode()]),
        (
            xml(lambda root: sensors.read_values(sensors.read_insertion(root), ReadOptions())),
            [insertion(observation("2021-03-01T00:00:00Z", 1)).encode()],
        ),
        (soap.read_letter, [letter("a", "b", ReplyTo="http://127.0.0.1/", MessageID="1").encode()]),
        (compiled, [each.read_bytes() for each in (ROOT / "broker/workflows").glob("*.yaml")]),
        (view, [b"{id: a, title: A, where: {any: [{source: a}, {bbox: [1,2,3,4]}], period: [1991-01-01, 2020]}}"]),
        (text(parse_view_name), [b"gs-view-and(whos,gs-view-source(a))"]),
        (text(parse_route), [b"/token/a/view/b/csw"]),
        (text(udunits), [b"m^3/s", "µS/cm @25C".encode()]),
        (text(parse_duration), [b"PT15M", b"1D"]),
        (text(parse_zone), [b"+01:00", b"Europe/Paris"]),
        (text(lambda moment: Period.parse(moment, moment)), [b"2021-03-01T10:00:00+01:00", b"1995"]),
    ]


def parse(data):
    with suppress(BrokerError):
        data and table[data[0] % len(table)][0](data[1:])


with TemporaryDirectory() as name:
    warnings.simplefilter("ignore")
    table, seeds = parsers(Path(name)), Path(name, "seeds")
    seeds.mkdir()
    for number, (_, examples) in enumerate(table):
        for at, each in enumerate(examples):
            (seeds / f"{number}-{at}").write_bytes(bytes([number]) + each)
    atheris.Setup([sys.argv[0], str(seeds), "-max_total_time=60", "-timeout=20", *sys.argv[1:]], parse)
    atheris.Fuzz()
