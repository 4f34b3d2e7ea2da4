import csv
import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from broker import Broker
from broker.cli import main
from broker.demo import AGENCIES, running_agencies
from broker.formats.base import read_file
from broker.model.options import ReadOptions, parse_options
from broker.orchestrator.harmonise import augmented
from tests.provider import providing
from tests.support import CORPUS, require, store

pytest.register_assert_rewrite("tests.catalogues")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HYDROBROKER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HYDROBROKER_RETRIES", "1")


@pytest.fixture
def corpus():
    require(CORPUS.is_dir(), "the recordings in ../shared")
    return CORPUS


@pytest.fixture
def broker(_own_home):
    with Broker() as opened:
        yield opened


@pytest.fixture
def publish(broker, tmp_path):
    """Add and harvest a folder source that holds the series."""

    def publish(source, *series, private=False, **settings):
        store(tmp_path / source / "series.nc", series, "netcdf")
        broker.add_source(source, "files", tmp_path / source, private=private, settings=settings)
        return broker.harvest(source)

    return publish


@pytest.fixture
def add_view(broker, tmp_path):
    def add_view(text):
        (tmp_path / "view.yaml").write_text(text, encoding="utf-8")
        return broker.add_view(tmp_path / "view.yaml")

    return add_view


@pytest.fixture
def read(tmp_path):
    """The augmented series of a document."""

    def read(document, **settings):
        path, options = tmp_path / "document", parse_options(ReadOptions, settings)
        path.write_bytes(document.encode() if isinstance(document, str) else document)
        return [augmented(series, options) for series in read_file(path, options).series]

    return read


@pytest.fixture
def cli():
    return lambda *words: CliRunner(mix_stderr=False).invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A broker that has harvested the demo's agencies. Tests leave it as it is."""
    with running_agencies() as urls, Broker(tmp_path_factory.mktemp("demo")) as opened:
        for agency in AGENCIES:
            opened.add_source(agency.id, agency.type, urls[agency.id], settings=agency.settings)
            assert not opened.harvest(agency.id).problems
        yield opened


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Tests leave it as it is."""
    from tests.catalogues import small_catalogue

    with small_catalogue(tmp_path_factory.mktemp("site")) as served:
        yield served


@pytest.fixture
def provide(broker):
    """Add and harvest a service that holds the gauges."""
    with ExitStack() as stack:
        yield lambda *gauges, **settings: stack.enter_context(providing(broker, *gauges, **settings))


@pytest.fixture
def rows(broker, tmp_path):
    """Some columns of the CSV that a request gives."""

    def rows(columns="time value", **request):
        broker.download(tmp_path / "rows.csv", **request)
        with (tmp_path / "rows.csv").open(encoding="utf-8", newline="") as file:
            return [" ".join(filter(None, (row[name] for name in columns.split()))) for row in csv.DictReader(file)]

    return rows


@pytest.fixture(scope="session")
def waters(tmp_path_factory):
    """Tests leave it as it is."""
    from tests.rivers import rivers

    with rivers(tmp_path_factory.mktemp("waters")) as served:
        yield served


@pytest.fixture(scope="session")
def servers():
    from tests.servers import OpenSearch, Postgres, Redis, running

    with running(Postgres, Redis, OpenSearch) as found:
        yield SimpleNamespace(**dict(zip(("postgres", "redis", "opensearch"), found, strict=True)))
