"""wis2."""

import click

from broker.cli.common import home_option, open_broker, table


@click.group()
@home_option
def wis2() -> None:
    """Publish views in WMO's WIS2."""


@wis2.command()
@click.argument("view")
@click.option("--licence", "--license", default="", metavar="URL", help="Of the data; only core data may lack one.")
@home_option
def publish(view: str, licence: str) -> None:
    """Announce a view's record now, and its new values whenever a server runs. Again, it updates the record."""
    from broker.orchestrator.events import wis2

    click.echo(
        "\n  ".join((f"Published {view}. Its values are announced on", *wis2.publish(open_broker(), view, licence)))
    )


@wis2.command()
@click.argument("view")
@home_option
def withdraw(view: str) -> None:
    """Announce that a view's record is deleted, and stop."""
    from broker.orchestrator.events import wis2

    wis2.withdraw(open_broker(), view)
    click.echo(f"Withdrew {view}")


@wis2.command("list")
@home_option
def list_published() -> None:
    """Show the views that are published."""
    from broker.orchestrator.events import wis2

    table(("VIEW", "RECORD"), ((view, f"{each.base}/wis2") for view, each in wis2.published(open_broker()).items()))
