"""source and harvest."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from broker.cli.common import (
    Exit,
    access,
    count,
    home_option,
    json_option,
    open_broker,
    plain,
    print_json,
    settings_option,
    table,
    tell,
    tell_all,
)

if TYPE_CHECKING:
    from broker.model.job import Job
    from broker.model.source import HarvestReport, Source
    from broker.orchestrator.broker import Broker

MAX_FAILURES = 100


@click.group()
@home_option
def source() -> None:
    """Add, list, change and remove providers."""


@source.command("add")
@click.argument("id")
@click.option("--type", metavar="TYPE", help="Such as files, sql, wof, sos, kiwis or csw.")
@click.option("--url", metavar="URL_OR_FOLDER")
@click.option("--preset", metavar="NAME", help="A public service; `source presets` lists them.")
@click.option("--from", "found", metavar="RECORD", help="A service that a directory such as HIS Central lists.")
@click.option("--private", is_flag=True, help="Serve it only to tokens that name it.")
@settings_option
@home_option
def add_source(id: str, type: str | None, preset: str | None, found: str | None, url: str | None, **more: Any) -> None:
    """Register a provider."""
    if sum(map(bool, (type, preset, found))) != 1 or (type not in (None, "pushed") and not url) or (found and url):
        raise click.UsageError("give --type and --url, or --preset, or --from")
    if preset:
        added = open_broker().add_preset(id, preset, url, **more)
    elif found:
        added = open_broker().add_found(id, found, **more)
    else:
        added = open_broker().add_source(id, type or "", url or "", **more)
    click.echo(f"Added {id}. {_next_step(added)}")


@source.command("presets")
def list_presets() -> None:
    """Show the public services that can be added by name."""
    from broker.accessors.presets import presets

    table(
        ("NAME", "SERVICE", "LICENCE"),
        ((name, each.title, str(each.settings["licence"])) for name, each in presets().items()),
    )


@source.command("check")
@click.argument("id")
@home_option
def check_source(id: str) -> None:
    """Try a listing and one download, and say what fails. Nothing is stored."""
    check = open_broker().check_source(id)
    click.echo(f"Listed {'' if check.whole else 'the first '}{count(check.records, 'record')}")
    if check.downloaded:
        click.echo(plain(f"Downloaded {count(check.downloaded[1], 'value')} of {check.downloaded[0].title}"))
    tell_all("warning", check.warnings, None)
    tell_all("failed", check.problems, None)
    sys.exit(0 if not check.problems else Exit.PARTIAL if check.records else Exit.BROKEN)


def _next_step(source: "Source") -> str:
    return "It is asked at each search." if source.live else f"Next: hydrobroker harvest {source.id}"


@source.command("set")
@click.argument("id")
@settings_option
@home_option
def change_source(id: str, settings: dict[str, str]) -> None:
    """Change a source's settings. An empty value takes one away."""
    changed = open_broker().change_source(id, settings)
    click.echo(
        f"Changed {id}. {'Its records are matched anew.' if settings.keys() == {'concept'} else _next_step(changed)}"
    )


@source.command("list")
@home_option
def list_sources() -> None:
    """Show each source and its last harvest."""
    broker = open_broker()
    reports = broker.state.harvests.all()

    def last_harvest(source: "Source") -> tuple[object, ...]:
        if not (report := reports.get(source.id)):
            return (None, "asked live") if source.live else (0, "never")
        outcome = "failed" if report.broken else count(len(report.problems), "problem") if report.problems else "whole"
        return report.records, f"{report.finished:%Y-%m-%d %H:%MZ} {outcome}"

    rows = (
        (id, each.type, access(each.private), *last_harvest(each), len(broker.silent_series(id)) or None, each.url)
        for id, each in broker.state.sources.all().items()
    )
    table(("ID", "TYPE", "ACCESS", "RECORDS", "LAST HARVEST", "SILENT", "URL"), rows)


@source.command("report")
@click.argument("id")
@json_option
@home_option
def show_report(id: str, as_json: bool) -> None:
    """Show the last harvest's report and the feeds that have stopped, to pass on to the provider."""

    import msgspec

    from broker.model.errors import NotFound

    broker = open_broker()
    url = broker.state.sources.get(id).url
    if not (report := broker.state.harvests.find(id)):
        raise NotFound(f"the source {id} has not been harvested")
    notes = {"problems": report.problems, "warnings": report.warnings, "silent": broker.silent_series(id)}
    if as_json:
        listed = {kind: [note._asdict() for note in each] for kind, each in notes.items()}
        print_json(msgspec.to_builtins(report) | {"url": url} | listed)
        return
    click.echo(f"Harvest of {url}, from {report.started:%Y-%m-%d %H:%M:%SZ} to {report.finished:%H:%M:%SZ}")
    click.echo(_outcome(report))
    for kind, each in notes.items():
        click.echo("".join([f"\n{kind.title()}\n" * bool(each), *(f"- {plain(note)}\n" for note in each)]), nl=False)


def _outcome(report: "HarvestReport") -> str:
    changes = f"{report.added:,} added, {report.changed:,} changed, {report.withdrawn:,} withdrawn"
    failures = f"; {len(report.problems):,} failed" if report.problems else ""
    return f"{count(report.records, 'record')} ({changes}{'; only changes were listed' * report.incremental}){failures}"


@source.command("remove")
@click.argument("id")
@home_option
def remove_source(id: str) -> None:
    """Remove a source and its records."""
    open_broker().remove_source(id)
    click.echo(f"Removed {id}")


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--allow-removals", is_flag=True, help="Withdraw records even if most of a source's are gone.")
@click.option("--full", is_flag=True, help="List everything, even where only changes could be.")
@home_option
def harvest(ids: tuple[str, ...], allow_removals: bool, full: bool) -> None:
    """Read the sources' metadata into the catalogue [all sources]."""
    sys.exit(harvest_all(open_broker(), ids, allow_removals, full))


def _as_jobs(broker: "Broker", ids: Sequence[str], choices: dict[str, str]) -> Iterator["Job"]:
    """They run here, but can be seen and steered from elsewhere, and a server takes over if this process dies."""
    from concurrent.futures import ThreadPoolExecutor

    from broker.model.job import Status
    from broker.orchestrator.jobs.worker import Worker
    from broker.registry.tokens import OPERATOR

    jobs = [broker.jobs.prepared("harvest", choices | {"source": id}, owner=OPERATOR.key, label=id) for id in ids]
    with Worker(broker.jobs) as worker:
        try:
            yield from ThreadPoolExecutor(4).map(worker.perform, jobs)  # not in a `with`, where Ctrl-C would wait
        except KeyboardInterrupt:
            with broker.jobs.changing() as books:
                for each in books.jobs(worker=worker.id):
                    broker.jobs.end(books, each, Status.CANCELLED, "interrupted")
            raise


def harvest_all(broker: "Broker", ids: Sequence[str] = (), allow_removals: bool = False, full: bool = False) -> int:
    """The exit status."""
    from broker.model.errors import UsageError

    sources = list(map(broker.state.sources.get, dict.fromkeys(ids))) or list(broker.state.sources.all().values())
    if not sources:
        raise UsageError("there is no source yet; add one with `hydrobroker source add`")
    click.echo("".join(f"{each.id}: asked live, so not harvested\n" for each in sources if each.live), nl=False)
    ids = [each.id for each in sources if not each.live]
    broken, partial = 0, False
    for id, job in zip(
        ids, _as_jobs(broker, ids, {"allow_removals": str(allow_removals), "full": str(full)}), strict=True
    ):
        if not (report := broker.state.harvests.find(id)) or report.started.timestamp() < job.created:
            tell(f"{id}: failed: {job.message or f'its job {job.id} is {job.status}'}")
            broken += 1
            continue
        if not report.broken:
            click.echo(f"{id}: {_outcome(report)}")
        tell_all(f"{id}: warning", report.warnings)
        tell_all(f"{id}: failed", report.problems, MAX_FAILURES)
        if len(report.problems) > MAX_FAILURES:
            tell(f"{id}: `hydrobroker source report {id}` lists them all")
        broken += report.broken
        partial |= bool(report.problems)
    return Exit.BROKEN if ids and broken == len(ids) else Exit.PARTIAL if broken or partial else 0
