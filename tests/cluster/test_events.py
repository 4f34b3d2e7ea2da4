import pytest

from tests.events.conftest import engine, save, settings  # noqa: F401
from tests.events.test_subscriptions import *  # noqa: F403

pytestmark = pytest.mark.cluster
