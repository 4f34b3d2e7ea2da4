import pytest

from tests.browser import CHROMIUM, chromium
from tests.support import require
from tests.workflows.conftest import engine, settings  # noqa: F401


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "Chromium")
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, engine):  # noqa: F811
    """It must have no error on its console, but for refusals that a test expects, and ask no other host."""
    context = browser.new_context(base_url=engine.url, viewport={"width": 1300, "height": 800}, locale="en-GB")
    page, errors, hosts = context.new_page(), [], set()
    page.refusals = []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: hosts.add(request.url.removeprefix("blob:").split("/")[2]))
    yield page
    context.close()
    assert [each for each in errors if not any(f"status of {status}" in each for status in page.refusals)] == []
    assert hosts == {engine.url.split("/")[2]}
