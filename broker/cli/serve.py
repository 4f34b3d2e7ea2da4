"""serve and demo."""

import os
import shlex
import socket
from datetime import date
from typing import TYPE_CHECKING

import click

from broker.cli.common import chosen_home, home_option, open_broker
from broker.model.errors import BrokerError, UsageError

if TYPE_CHECKING:
    from broker.orchestrator.broker import Broker


_OZONE, _DAY = "generated-ozone", date(2006, 9, 24)


@click.command()
@click.option("--host", help="The address to listen on [127.0.0.1].")
@click.option("--port", type=int, help="[8000]")
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, help="Processes, of which each core can run one [1]."
)
@home_option
def serve(host: str | None, port: int | None, workers: int) -> None:
    """Serve the portal, the catalogue and its values over HTTP."""
    from broker.server.processes import listen

    broker = open_broker()
    _serve(broker, listen(host or broker.settings.host, broker.settings.port if port is None else port), workers)


def _serve(broker: "Broker", listener: socket.socket, workers: int = 1) -> None:
    from broker.server.logs import start_logging
    from broker.server.processes import Server, address_of, serve_in_processes

    start_logging()
    running, address = Server(broker) if workers == 1 else None, address_of(listener)
    paths = ("om-api/observations?limit=1", "oapi/collections/stations/items", "opensearch/query?st=rain", "csw")
    click.echo(
        f"Serving on {address} (Ctrl-C stops it). Open that in a browser, or try:"
        + "".join(f"\n  {address}/{path}" for path in paths)
    )
    if running:
        running.run([listener])
    else:
        serve_in_processes(broker.home, listener, workers)
    os._exit(0)  # an orderly exit would wait for every slow provider


@click.command()
@click.option("--metrics-port", type=int, help="Serve its own Prometheus metrics there, on the host of the settings.")
@home_option
def worker(metrics_port: int | None) -> None:
    """Run jobs from the queue that queue_url names."""
    from prometheus_client import start_http_server

    from broker import metrics
    from broker.orchestrator.jobs.queue import CeleryWorker
    from broker.server.logs import start_logging

    if not (broker := open_broker()).settings.queue_url:
        raise UsageError("a worker needs queue_url; without it, `hydrobroker serve` runs the jobs itself")
    start_logging()
    if metrics_port:
        metrics.start()
        start_http_server(metrics_port, broker.settings.host)
    with CeleryWorker(broker.jobs) as running:
        click.echo("Waiting for jobs (Ctrl-C stops it)")
        running.consume()


@click.command()
@click.option("--port", type=int, help="[8000, or any free port if that is taken]")
@click.option("--serve/--no-serve", "keep_serving", default=True, help="Whether to keep serving afterwards.")
@home_option
def demo(port: int | None, keep_serving: bool) -> None:
    """Run the broker on generated data, with no internet.

    It starts five invented agencies on this machine, harvests them, searches, downloads, maps an ozone hole and serves.
    """
    from broker.cli.data import report, show
    from broker.cli.jobs import awaited, deliver
    from broker.cli.sources import harvest_all
    from broker.demo import AGENCIES, running_agencies
    from broker.demo.ozone import write_generated
    from broker.server.processes import listen
    from broker.settings import find_home

    own_home = chosen_home() or os.environ.get("HYDROBROKER_HOME")
    broker = open_broker(own_home or find_home() / "demo")
    if real := broker.state.sources.all().keys() - {_OZONE, *(agency.id for agency in AGENCIES)}:
        raise UsageError(
            f"{broker.home} has real sources ({', '.join(sorted(real))}); give the demo a --home of its own"
        )
    try:
        listener = listen(broker.settings.host, broker.settings.port if port is None else port)
    except BrokerError:
        if port is not None:
            raise
        listener = listen(broker.settings.host, 0)

    def announce(*words: str) -> None:
        click.secho(f"\n$ hydrobroker {shlex.join(words)}", bold=True)

    with listener, running_agencies() as urls:
        click.echo("Five invented agencies are running on this machine. All their data are generated.")
        for agency in AGENCIES:
            if broker.state.sources.find(agency.id):
                broker.remove_source(agency.id)  # its port has changed since the last run
            broker.add_source(agency.id, agency.type, urls[agency.id], settings=agency.settings)
            flow = agency.discharge
            click.echo(f"  {agency.id}  {agency.protocol}; {flow.name!r} in {flow.unit}; UTC{agency.zone}")
        grid = write_generated(broker.home / _OZONE, _DAY)
        if not broker.state.sources.find(_OZONE):
            broker.add_source(_OZONE, "omi", grid.parent)
            broker.jobs.workflows.deploy("ozone", public=True)
        announce("harvest")
        if harvest_all(broker):
            raise BrokerError("the demo's harvest failed")
        announce("search", "débit")
        show(broker.search("débit", limit=20))
        output = broker.home / "discharge.nc"
        announce("get", "--search", "débit", "--every", "1D", "--output", str(output))
        report(broker.download(output, search="débit", every="1D"))
        announce("workflow", "run", "ozone", f"date={_DAY}", "--output", str(broker.home / "ozone"))
        job = awaited(broker, broker.gate().desk.submit("ozone", {"date": str(_DAY)}), quietly=True)
        if deliver(broker, job, str(broker.home / "ozone")):
            raise BrokerError("the demo's workflow failed")
        click.echo(f"\nTo go on in another terminal: hydrobroker --home {shlex.quote(str(broker.home))} search rain")
        if keep_serving:
            _serve(broker, listener)
