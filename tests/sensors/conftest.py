import os

import pytest

from broker.demo.ozone import write_generated
from tests.workflows.conftest import engine, settings  # noqa: F401


@pytest.fixture
def archive(engine, tmp_path):  # noqa: F811
    """An omi source that was never harvested, and a function that adds a generated day to it."""
    (folder := tmp_path / "grids").mkdir()
    engine.broker.add_source("omi", "omi", folder)

    def add(*day, spoil=None, **more):
        path = write_generated(folder, *day, **more)
        if spoil:
            path.write_bytes(spoil(path.read_bytes()))
        os.utime(path, (1e9, 1e9))
        return path

    return add
