"""search, get and convert."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from broker.cli.common import (
    count,
    finish,
    home_option,
    json_option,
    open_broker,
    print_json,
    settings_option,
    table,
    tell,
    tell_all,
    wording_options,
)
from broker.model.errors import summarise

if TYPE_CHECKING:
    from broker.orchestrator.conversion import Written
    from broker.orchestrator.search import Search

_FORMAT_HELP = (
    "netcdf, netcdf-orthogonal, csv, csv-excel, parquet, waterml1, waterml2, fews or json [by the file's suffix]."
)


def _several(name: str, metavar: str, help: str) -> Any:
    return click.option(
        f"--{name}", metavar=metavar, multiple=True, callback=lambda _, __, values: values or None, help=help
    )


_FILTERS = (
    click.option("--literal", is_flag=True, help="Match only the words themselves, not their translations."),
    click.option("--view", metavar="ID", help="Stay within this view."),
    _several("source", "ID", "From this source. Repeat a filter to mean any of its values."),
    _several("station", "CODE", "The provider's code, SOURCE:CODE, or an id such as grdc:6335020."),
    _several("variable", "NAME", "A concept in any language, or a provider's name or code."),
    _several("statistic", "NAME", "mean, instantaneous, total, maximum, minimum..."),
    _several("step", "DURATION", "Such as 1D or PT15M."),
    _several("country", "CODE", "An ISO 3166 code or an English name."),
    _several("institution", "NAME", "The organisation that a record names."),
    _several("kind", "KIND", "series, grid or metadata."),
    click.option("--bbox", metavar="W,S,E,N", help="In degrees; west above east crosses 180."),
    click.option("--within", metavar="FILE.geojson", help="Inside the file's polygons."),
    click.option("--start", metavar="DATE", help="A year, month, day or time."),
    click.option("--end", metavar="DATE", help="Included whole."),
    click.option("--min-complete", metavar="SHARE", help="Such as 90%: leave out what is known to have less."),
    click.option("--min-years", metavar="N", help="Leave out records that are known to be shorter."),
)


def filter_options(command: Any) -> Any:
    for option in reversed(_FILTERS):
        command = option(command)
    return command


@click.command()
@click.argument("text", nargs=-1)
@filter_options
@click.option("--limit", default=20, show_default=True, help="How many records to show.")
@wording_options
@json_option
@home_option
def search(text: tuple[str, ...], limit: int, as_json: bool, **filters: Any) -> None:
    """Search the catalogue, in any language."""
    found = open_broker().search(" ".join(text), limit=limit, allow_partial=True, **filters)
    if as_json:
        print_json(found.to_json())
    else:
        show(found)
    finish(found.problems)


def show(found: "Search") -> None:
    answer, worded = found.to_json(), found.wording.language or found.wording.vocabulary
    if records := answer["records"]:
        rows = (
            (
                each["id"],
                (each["station"] or {}).get("code"),
                each["title"],
                *([each["variable"]["label"], each["variable"]["concept"]] if worded else ()),
                *(each["variable"][name] for name in ("statistic", "step", "unit")),
                *((each[edge] or "")[:10] for edge in ("start", "end")),
                None if each["completeness"] is None else f"{each['completeness']:.0%}",
            )
            for each in records
        )
        table(
            (
                "ID",
                "STATION",
                "TITLE",
                *(("CONCEPT", "CODE") if worded else ()),
                "STATISTIC",
                "STEP",
                "UNIT",
                "START",
                "END",
                "COMPLETE",
            ),
            rows,
        )
    sources = ", ".join(f"{source} {number:,}" for source, number in answer["facets"]["source"].items())
    shown = f"{len(records):,} of " if len(records) < answer["total"] else ""
    click.echo(f"{shown}{count(answer['total'], 'record')}" + f" ({sources})" * bool(sources))
    for each in answer["sources"]:
        if each["status"] == "answered":
            click.echo(f"Asked live: {each['id']}" + " (its records are left out of the count)" * (not each["counted"]))
    if concepts := answer["concepts"]:
        click.echo(f"Also searched for: {summarise([concept['name'] for concept in concepts], 12)}")
    if not answer["sources"] and not answer["total"]:
        tell("no source is in scope; add one with `hydrobroker source add`")


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--search", "text", metavar="TEXT", help="Get what this search finds.")
@filter_options
@click.option("--unit", default="canonical", help="A unit, or 'original' [each concept's canonical unit].")
@click.option("--every", metavar="DURATION", help="Resample, such as to 1h, 1D or 1mo; one series for each gauge.")
@click.option("--all-series", is_flag=True, help="With --every, keep all of a gauge's series.")
@click.option("--day-start", metavar="HH:MM", help="When a day starts [00:00].")
@click.option("--zone", metavar="ZONE", help="Whose days: UTC, +01:00, Europe/Paris [the station's standard time].")
@click.option("--min-coverage", metavar="SHARE", help="A period with less is missing [80%].")
@click.option("--interpolate", metavar="DURATION", help="Fill and flag gaps in means up to this long.")
@click.option("--max-points", metavar="N", help="Thin each series for a plot, keeping its peaks.")
@click.option("--changed-since", metavar="TIME", help="Only values that are new, revised or withdrawn since then.")
@click.option("--refresh", is_flag=True, help="Ask the providers, whatever the cache holds.")
@click.option("--output", "-o", metavar="FILE", required=True)
@click.option("--format", metavar="NAME", help=_FORMAT_HELP)
@home_option
def get(ids: tuple[str, ...], text: str | None, output: str, **options: Any) -> None:
    """Fetch series into one file, with a manifest beside it. If it is interrupted, run it again to go on."""
    with _progress() as progress:
        written = open_broker().download(
            output, ids or None, search=text, allow_partial=True, progress=progress, **options
        )
    report(written)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Fetching", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@click.command()
@click.argument("input")
@click.argument("output")
@click.option("--format", metavar="NAME", help=_FORMAT_HELP)
@click.option("--unit", help="Convert the values to this unit [keep them as they are].")
@settings_option
@home_option
def convert(input: str, output: str, **options: Any) -> None:
    """Convert a file, or a folder, to another format.

    A folder's series are joined into one OUTPUT, or converted file by file if OUTPUT ends in a slash.
    """
    from broker.orchestrator.conversion import convert

    report(convert(input, output, allow_partial=True, **options))


def report(written: "Written") -> None:
    from broker.model.series import STALE

    where = written.files[0] if len(written.files) == 1 else count(len(written.files), "file")
    tell_all("passed over", written.passed_over)
    tell_all("warning", sorted(written.warnings, key=lambda each: not each.reason.startswith(STALE)))
    if written.resumed:
        tell(f"went on from an interrupted run, which had fetched {count(written.resumed, 'series')}")
    click.echo(f"Wrote {count(written.values, 'value')} of {count(written.series, 'series')} to {where}")
    finish(written.problems)
