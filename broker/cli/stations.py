"""Commands about stations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from broker.cli.common import finish, home_option, json_option, open_broker, print_json, table, tell

if TYPE_CHECKING:
    from broker.orchestrator.links import Gauge, Links


@click.group()
def station() -> None:
    """Stations, across sources."""


@station.command()
@click.argument("code", metavar="[STATION]", required=False)
@click.option("--view", metavar="ID", help="Stay within this view.")
@json_option
@home_option
def links(code: str | None, view: str | None, as_json: bool) -> None:
    """Show the stations that are one gauge, and those that may be.

    STATION is a code, SOURCE:CODE, or a declared id such as grdc:6335020.
    """
    from broker.orchestrator.links import station_links

    gate = open_broker().gate(view)
    found, gaps = station_links(gate, code), gate.gaps()
    if as_json:
        answer = {"stations": [each.to_json() for each in found], "missing": list(map(str, gaps))}
        print_json(answer)
    elif rows := [row for each in found for row in _rows(each)]:
        table(("STATION", "NAME", "LINK", "OTHER", "NAME", "WHY"), rows)
    else:
        tell("no links and no suggestions")
    finish(gaps)


def _rows(found: "Links") -> Iterator[tuple[str, ...]]:
    def named(gauge: "Gauge") -> tuple[str, str]:
        return f"{gauge.source}:{gauge.station.code}", gauge.station.name

    for other, shared in found.same_as:
        yield *named(found.gauge), "same", *named(other), ", ".join(shared) or "through another station"
    for other, (metres, similarity) in found.suggestions:
        yield *named(found.gauge), "suggested", *named(other), f"{metres:,} m apart, names {similarity:.0%} alike"
