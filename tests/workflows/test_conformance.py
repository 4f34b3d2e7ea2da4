"""betsy's processes, deployed and called over HTTP."""

import pytest

from tests import betsy
from tests.catalogues import address
from tests.support import http_server, require, serving

PROCESSES = {each["name"]: each for each in betsy.processes()}


def test_the_suite_is_there():
    require(PROCESSES, "the suite in ../shared")
    assert sum(not each.get("disputed") for each in PROCESSES.values()) == 142


@pytest.mark.parametrize("name", PROCESSES)
def test_process(broker, tmp_path, name):
    """The two disputed ones send -5, where it is -6 that gives the fault that they expect."""
    process = PROCESSES[name]
    with http_server(betsy.Partner()) as (partner, _), serving(broker) as http:
        (deployed,) = broker.jobs.workflows.deploy(str(betsy.copied(process, tmp_path, partner)), public=True)
        for steps in process["cases"]:
            if process.get("disputed"):
                steps = [
                    step | {"input": -6} | ({"expect": {"output": -6}} if "output" in step.get("expect", ()) else {})
                    for step in steps
                ]
            betsy.play(steps, http, f"{address(http)}/workflows/{deployed.name}", partner)
