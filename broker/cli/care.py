"""backup, restore and catalogue."""

from contextlib import closing
from pathlib import Path

import click

from broker.cli.common import count, home_option, open_broker
from broker.model.errors import UsageError

_FILE = click.argument("file", type=click.Path(path_type=Path))


@click.command()
@_FILE
@home_option
def backup(file: Path) -> None:
    """Write the state, the catalogue, results and pushed values to a zip file. Servers may keep running."""
    from broker.orchestrator.backup import back_up

    back_up(open_broker(), file)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB)")


@click.command()
@_FILE
@click.option("--replace", is_flag=True, help="Even if this broker already has sources, views or tokens.")
@home_option
def restore(file: Path, replace: bool) -> None:
    """Put a backup in the place of what this broker holds, whichever back ends either uses."""
    from broker.orchestrator import backup

    backup.restore(broker := open_broker(), file, replacing=replace)
    records = count(broker.gate().search(limit=0).total, "record")
    click.echo(f"Restored {count(len(broker.state.sources.all()), 'source')} and {records}")


@click.group()
@home_option
def catalogue() -> None:
    """Move the catalogue between its engines."""


@catalogue.command()
@click.argument("target", metavar="URL|embedded")
@home_option
def move(target: str) -> None:
    """Copy the catalogue to an OpenSearch index, or to the home folder, replacing what is there.

    Then change catalogue_url, and restart. The old copy is left as it is.
    """
    from broker.accessors.transport import is_url
    from broker.orchestrator.backup import copy_catalogue

    broker, url = open_broker(), "" if target == "embedded" else target
    if url.rstrip("/") == broker.settings.catalogue_url.rstrip("/") or (
        url and not (is_url(url) and url.rstrip("/").count("/") > 2)
    ):
        raise UsageError(
            "the target is `embedded` or an address such as http://host:9200/hydrobroker, and not the catalogue in use"
        )
    with closing(broker.open_catalogue(url)) as other:
        copied = count(copy_catalogue(broker.catalogue, other), "record")
    click.echo(
        f"Copied {copied}. Now {'set catalogue_url to that address' if url else 'remove catalogue_url'}, and restart."
    )
