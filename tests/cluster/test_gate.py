import pytest

from tests.orchestrator.test_gate import *  # noqa: F403
from tests.orchestrator.test_gate import _sources  # noqa: F401

pytestmark = pytest.mark.cluster
del test_a_token_is_stored_hashed_and_ends_when_revoked  # it reads SQLite's file  # noqa: F821
