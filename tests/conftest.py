import os

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from broker import Broker
from broker.cli import main
from broker.demo import AGENCIES, running_agencies
from broker.formats.base import read_file
from broker.model.options import ReadOptions, parse_options
from broker.orchestrator.harmonise import augmented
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
