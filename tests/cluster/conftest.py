import uuid

import pytest

from tests.support import configure


@pytest.fixture(autouse=True)
def shared(servers, tmp_path, monkeypatch):
    """Every broker of the test has the same new database, index and storage."""
    assert not servers.postgres.execute(f"CREATE DATABASE {(name := f'test{uuid.uuid4().hex}')}")
    settings = {"state_url": servers.postgres.url(name), "catalogue_url": servers.opensearch.url()}
    configure(monkeypatch, settings | {"storage_url": (tmp_path / "storage").as_uri()})
