"""workflow and job."""

import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker.cli.common import Exit, count, home_option, json_option, open_broker, pairs, plain, print_json, table, tell

if TYPE_CHECKING:
    from broker.model.job import Job
    from broker.orchestrator.broker import Broker


@click.group()
@home_option
def workflow() -> None:
    """Deploy, list and run workflows."""


@workflow.command()
@click.argument("path", metavar="FILE|FOLDER|URL|SHIPPED_NAME")
@click.option("--name", default="", help="In place of its own, to deploy it more than once.")
@click.option("--public", is_flag=True, help="Anyone may run it, with no token.")
@click.option("--schedule", metavar="CRON", help="Such as '30 2 * * *', in UTC unless a zone follows; '' for none.")
@click.option(
    "--set", "inputs", metavar="KEY=VALUE", multiple=True, callback=pairs, help="An input of its scheduled runs."
)
@click.option(
    "--endpoint", "endpoints", metavar="LINK=URL,...", multiple=True, callback=pairs, help="A partner's addresses."
)
@home_option
def deploy(path: str, endpoints: dict[str, str], **options: Any) -> None:
    """Check and deploy WS-BPEL or YAML. Running instances finish on the version that they started with."""
    broker, addresses = open_broker(), {link: text.split(",") for link, text in endpoints.items()}
    earlier = broker.state.deployments.all()
    for each in broker.jobs.workflows.deploy(path, endpoints=addresses, **options):
        if (old := earlier.get(each.name)) and old.schedule and old.inputs != each.inputs:
            was = shlex.join(f"{key}={text}" for key, text in old.inputs.items())
            tell(f"warning: this replaces its scheduled run with {was}; --name keeps both")
        timing = f"; a running server starts it at '{each.schedule}'" * bool(each.schedule)
        click.echo(f"Deployed {each.name} at /workflows/{each.name}{timing}")


@workflow.command()
@click.argument("name")
@home_option
def undeploy(name: str) -> None:
    """Remove a workflow, and cancel its instances."""
    click.echo(f"Undeployed {name}, and cancelled {count(open_broker().jobs.workflows.undeploy(name), 'instance')}")


@workflow.command("list")
@home_option
def list_workflows() -> None:
    """Show the workflows and steps that can be run, with their inputs."""
    broker = open_broker()
    deployed = broker.state.deployments.all()
    rows = (
        (
            name,
            "deployed" if name in deployed else "shipped" if each.definition else "step",
            each.role or "public",
            deployed[name].schedule if name in deployed else None,
            " ".join(one.name if one.required else f"[{one.name}]" for one in each.inputs),
        )
        for name, each in broker.gate().desk.processes().items()
    )
    table(("NAME", "KIND", "NEEDS", "SCHEDULE", "INPUTS"), rows)


@workflow.command()
@click.argument("name")
@click.argument("inputs", metavar="[KEY=VALUE]...", nargs=-1, callback=pairs)
@click.option("--wait", is_flag=True, help="Until it ends. With no server running, one is started meanwhile.")
@click.option("--output", metavar="FOLDER", help="Copy its files there; this waits too.")
@home_option
def run(name: str, inputs: dict[str, str], wait: bool, output: str | None) -> None:
    """Start a workflow or a step as a job."""
    broker = open_broker()
    desk = broker.gate().desk
    files = {each.name for each in desk.process(name).inputs if each.type == "file"}
    given: dict[str, str | bytes] = {
        key: Path(text).read_bytes() if key in files and "://" not in text else text for key, text in inputs.items()
    }
    job = desk.submit(name, given)
    if not (wait or output):
        click.echo(job.id)
        if not _is_served(broker):
            tell("it will start once `hydrobroker serve` runs")
        return
    tell(f"job {job.id}")
    sys.exit(deliver(broker, awaited(broker, job), output))


def _is_served(broker: "Broker") -> bool:
    with broker.state.ledger.reading() as books:
        return bool(books.addresses())


def awaited(broker: "Broker", job: "Job", *, quietly: bool = False) -> "Job":
    """Whenever no server runs, it starts one."""
    told = 0.0
    with ExitStack() as stack:
        while not job.status.final:
            if not _is_served(broker):
                from broker.server.processes import in_background

                stack.enter_context(in_background(broker))
            job = broker.gate().desk.wait(job.id, 0.5)
            for moment, line in job.log[: -1 if job.status.final else None]:
                if moment > told and not quietly:
                    tell(line)
            told = job.log[-1][0] if job.log else told
    return job


def deliver(broker: "Broker", job: "Job", folder: str | None) -> int:
    """It gives the exit status."""
    if job.status != "succeeded":
        tell(f"error: {job.message or job.status}")
        return Exit.USAGE if job.refused else Exit.BROKEN
    names = set()
    for name, text in job.outputs.items():
        if own := broker.gate().desk.file_at(text):
            text = str(own[1])
            if folder:
                Path(folder).mkdir(parents=True, exist_ok=True)
                target = Path(folder, f"{name}-" * (own[1].name in names) + own[1].name)
                names.add(own[1].name)
                text = str(shutil.copyfile(own[1], target))
        if text:
            click.echo(plain(f"{name}: {text}"))
    return Exit.PARTIAL if job.outputs.get("missing") else 0


@click.group()
@home_option
def job() -> None:
    """List, show, pause, resume and cancel jobs."""


@job.command("list")
@click.option("--limit", type=click.IntRange(1), default=50, help="[50]")
@home_option
def list_jobs(limit: int) -> None:
    """Show the newest jobs."""
    from broker.model.job import timestamp

    rows = (
        (
            each.id,
            each.process,
            each.status,
            f"{each.progress:.0%}",
            timestamp(each.created),
            each.message or each.label,
        )
        for each in open_broker().gate().desk.jobs(limit)
    )
    table(("ID", "PROCESS", "STATUS", "DONE", "CREATED", "NOTE"), rows)


@job.command()
@click.argument("id")
@json_option
@home_option
def show(id: str, as_json: bool) -> None:
    """Show a job's status, log and results."""
    from broker.model.job import timestamp

    desk = open_broker().gate().desk
    found = desk.job(id)
    outputs = {name: str(own[1]) if (own := desk.file_at(text)) else text for name, text in found.outputs.items()}
    log = [f"{timestamp(moment)} {text}" for moment, text in found.log]
    if as_json:
        facts = {name: getattr(found, name) for name in ("id", "process", "status", "progress", "message", "inputs")}
        return print_json(facts | {"outputs": outputs, "log": log})
    lines = [
        f"{found.process}: {found.status}, {found.progress:.0%}",
        *log,
        *(f"{name}: {text}" for name, text in outputs.items()),
    ]
    return click.echo("\n".join(map(plain, lines)))


def _steering(name: str, status: str, help: str) -> None:
    @job.command(name, help=help)
    @click.argument("id")
    @home_option
    def steer(id: str) -> None:
        from broker.model.job import Status

        click.echo(f"The job is {open_broker().gate().desk.steer(id, Status(status)).status}")


_steering("pause", "paused", "Hold a job. Messages for it are kept.")
_steering("resume", "running", "Let a paused job go on.")
_steering("cancel", "cancelled", "End a job, and its steps.")
