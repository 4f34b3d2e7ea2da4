from tests.workflows.conftest import engine, settings  # noqa: F401
