"""What the commands share: the home, settings, tables, and how errors end a run."""

import gc
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import click

from broker.model.errors import BrokerError, Problem, UsageError

if TYPE_CHECKING:
    from broker.orchestrator.broker import Broker

MAX_LINES = 20


class Exit(IntEnum):
    BROKEN = 1
    USAGE = 2
    PARTIAL = 3


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(50_000)  # parsing makes millions of short-lived objects, and none is in a cycle
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="replace")
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Files and the catalogue are whole by now, and an orderly exit would wait for every slow provider.
            tell("interrupted")
            os._exit(130)
        except BrokenPipeError:
            raise
        except (BrokerError, OSError) as error:
            tell(f"error: {error}")
            ctx.exit(Exit.USAGE if isinstance(error, UsageError) else Exit.BROKEN)


def _keep_home(context: click.Context, _: click.Parameter, home: str | None) -> None:
    if home:
        context.meta["home"] = home


home_option = click.option(
    "--home",
    metavar="FOLDER",
    expose_value=False,
    callback=_keep_home,
    help="Where the broker keeps its state [HYDROBROKER_HOME].",
)


def pairs(context: click.Context, _: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if bad := next((pair for pair in given if "=" not in pair), None):
        raise click.BadParameter(f"{bad!r} is not KEY=VALUE")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in given)}


settings_option = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, callback=pairs, help="A setting, such as timezone=+01:00."
)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def wording_options(command: Any) -> Any:
    language = click.option("--language", default="", metavar="CODE", help="Name concepts in it, such as fr [en].")
    vocabulary = click.option(
        "--vocabulary", default="", metavar="NAME", help="Give their whos, cuahsi, wmo, cf or usgs codes."
    )
    return language(vocabulary(command))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, ensure_ascii=False, indent=2))


def chosen_home() -> str | None:
    return click.get_current_context().meta.get("home")


def open_broker(home: Any = None) -> "Broker":
    from broker.orchestrator.broker import Broker

    return click.get_current_context().with_resource(Broker(home or chosen_home()))


def plain(text: object) -> str:
    """One line, with nothing of a provider's that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(text))


def tell(message: object) -> None:
    click.echo(plain(message), err=True)


def tell_all(label: str, problems: Sequence[Problem], most: int | None = MAX_LINES) -> None:
    for problem in problems[:most]:
        tell(f"{label}: {problem}")
    if most and len(problems) > most:
        tell(f"{label}: and {len(problems) - most} more")


def finish(problems: Sequence[Problem]) -> None:
    if problems:
        tell_all("missing", problems)
        tell("the answer is partial")
        sys.exit(Exit.PARTIAL)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 or noun.endswith('s') else 's'}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never wrapped or cut, so that ids can be copied."""
    from rich.cells import cell_len

    lines = [list(header), *(["" if cell is None else plain(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        text = "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        click.secho(text.rstrip(), bold=not index or None)


def access(private: bool) -> str:
    return "private" if private else "public"
