"""The command line. Each command imports what it needs when it runs, so that the others stay quick."""

import click

from broker.cli import access, care, data, jobs, ontology, serve, sources, stations, wis2
from broker.cli.common import Commands, home_option


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="hydrobroker")
@home_option
def main() -> None:
    """Find, fetch and harmonise the world's water data.

    Exit status: 0 whole, 1 broken, 2 wrong usage or not found, 3 partial.
    """


for command in (
    serve.demo,
    serve.serve,
    sources.source,
    sources.harvest,
    data.search,
    data.get,
    data.convert,
    stations.station,
    ontology.ontology,
    access.view,
    access.token,
    jobs.workflow,
    jobs.job,
    wis2.wis2,
    serve.worker,
    care.backup,
    care.restore,
    care.catalogue,
):
    main.add_command(command)
