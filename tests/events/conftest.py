import pytest

from tests.support import store
from tests.workflows.conftest import engine  # noqa: F401


@pytest.fixture
def settings():
    return {"poll_seconds": 0.3}


@pytest.fixture
def save(engine, tmp_path):  # noqa: F811
    """Replace a folder source's series, adding the source if need be."""

    def save(source, *series, private=False):
        store(tmp_path / source / "all.nc", series, "netcdf")
        if not engine.broker.state.sources.find(source):
            engine.broker.add_source(source, "files", tmp_path / source, private=private)
        engine.broker.harvest(source, allow_removals=True, wait=True)

    return save
