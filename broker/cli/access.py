"""view and token."""

import click

from broker.cli.common import access, count, home_option, open_broker, table, tell


@click.group()
@home_option
def view() -> None:
    """Add, list and remove curated views."""


@view.command("add")
@click.argument("file")
@home_option
def add_view(file: str) -> None:
    """Add the view in a YAML file, or replace the one with its id."""
    from broker.model.query import SERIES, single_terms

    broker = open_broker()
    added = broker.add_view(file)
    stations, series = (broker.gate(added.id).search(SERIES, limit=0, per_station=each).total for each in (True, False))
    click.echo(f"Added {added.id}: {count(stations, 'station')}, {count(series, 'series')}")
    gate = broker.gate()
    for words, term in dict(single_terms(added.where)).items():
        if not gate.search(term, limit=0).total:
            tell(f"warning: {words} matches nothing")


@view.command("list")
@home_option
def list_views() -> None:
    """Show each view and how many records it holds."""
    broker = open_broker()
    rows = (
        (each.id, access(each.private), broker.gate(each.id).search(limit=0).total, each.title)
        for each in broker.gate().views()
    )
    table(("ID", "ACCESS", "RECORDS", "TITLE"), rows)


@view.command("remove")
@click.argument("id")
@home_option
def remove_view(id: str) -> None:
    """Remove a view. Its records stay."""
    open_broker().remove_view(id)
    click.echo(f"Removed {id}")


@click.group()
@home_option
def token() -> None:
    """Add, list and revoke access tokens."""


@token.command("add")
@click.argument("name")
@click.option("--role", "roles", multiple=True, metavar="ROLE", help="read, run, publish or admin [read].")
@click.option("--view", "views", multiple=True, metavar="ID", help="A private view that it may read.")
@click.option("--source", "sources", multiple=True, metavar="ID", help="A private source that it may read.")
@click.option("--expires", default="", metavar="WHEN", help="A duration such as 90d, or its last day [never].")
@home_option
def add_token(
    name: str, roles: tuple[str, ...], views: tuple[str, ...], sources: tuple[str, ...], expires: str
) -> None:
    """Print a new token. It is stored hashed, and cannot be shown again."""
    broker = open_broker()
    secret = broker.add_token(name, roles, views, sources, expires)
    click.echo(secret)
    holder = broker.caller(secret)
    for view in views:
        hidden = broker.gate(view).search(limit=0).total - broker.gate(view, holder).search(limit=0).total
        if hidden:
            tell(f"warning: {count(hidden, 'record')} of {view} are in private sources that --source does not name")


@token.command("list")
@home_option
def list_tokens() -> None:
    """Show each token's name and rights."""
    callers = sorted(open_broker().state.tokens.all().values(), key=lambda caller: caller.name)
    rows = (
        (
            each.name,
            *(",".join(sorted(names)) for names in (each.roles, each.views, each.sources)),
            f"{each.created:%Y-%m-%d}",
            each.expires and f"{each.expires:%Y-%m-%d %H:%MZ}{' (expired)' * each.expired}",
        )
        for each in callers
    )
    table(("NAME", "ROLES", "VIEWS", "SOURCES", "CREATED", "EXPIRES"), rows)


@token.command("revoke")
@click.argument("name")
@home_option
def revoke_token(name: str) -> None:
    """End a token, named by its name or by itself."""
    open_broker().revoke_token(name)
    click.echo("Revoked")
