"""All that a broker cannot fetch again, with its catalogue, in one zip file that any back end can restore."""

import json
import shutil
import sqlite3
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa
from msgspec.structs import replace

from broker.files import check_writable
from broker.model.errors import FormatError, UsageError
from broker.model.fields import Field
from broker.model.query import EVERYTHING, Is
from broker.model.record import Entry
from broker.ontology.concepts import IMPORTS
from broker.orchestrator.home import Home
from broker.registry.catalogue import Catalogue, Change, changes_of, with_originals
from broker.registry.embedded import EmbeddedCatalogue
from broker.registry.state import TABLES, State
from broker.registry.versions import upgrades

FORMAT_VERSION = 1
_ABOUT, _STATE, _CATALOGUE = "backup.json", "state.sqlite", "catalogue.sqlite"


def copy_catalogue(origin: Catalogue, target: Catalogue) -> int:
    """The target's own records go. Every record counts as changed now, so harvesters take it again."""
    if isinstance(origin, EmbeddedCatalogue) and isinstance(target, EmbeddedCatalogue):
        origin.copy_to(target)
        return target.search(EVERYTHING, limit=0).total
    sources = [defaultdict[str, list[Change]](list) for _ in range(2)]
    for found, catalogue in zip(sources, (origin, target), strict=True):
        for each in changes_of(catalogue, EVERYTHING):
            found[each.record.source] += [each] * each.withdrawn
    for source in sources[1]:
        with target.draft(source) as draft:
            draft.erase()
    for source, withdrawn in sources[0].items():
        with target.draft(source) as draft:
            draft.add(Entry(replace(each.record, changed=None)) for each in withdrawn)
            draft.publish()
        with target.draft(source) as draft:
            draft.add(_entries(origin, source))
            draft.publish(withdraw=[each.record.id for each in withdrawn])
    return target.search(EVERYTHING, limit=0).total


def _entries(catalogue: Catalogue, source: str) -> Iterator[Entry]:
    changes = changes_of(catalogue, Is(Field.SOURCE, (source,)))
    return with_originals(catalogue, (replace(each.record, changed=None) for each in changes if not each.withdrawn))


def _copy_state(origin: State, target: State) -> None:
    """From one moment of the origin, in one transaction."""
    with origin.snapshot() as reading, target.ledger.writing() as books:
        for table in (each for each in TABLES if each.name not in ("format", "turn")):
            books.connection.execute(table.delete())
            rows = reading.execute(sa.select(table).execution_options(yield_per=200)).mappings()
            for batch in () if table.name == "workers" else rows.partitions():
                books.connection.execute(table.insert(), list(map(dict, batch)))


def _files(home: Home, state: State) -> Iterator[Path]:
    """Those that the state names."""
    with state.ledger.reading() as books:
        jobs = books.jobs()
    yield from (home.jobs.folder(job.id) / name for job in jobs for name in (*job.files, *job.uploads))
    grids = (each for id in state.sources.all() for each in state.pushed.all(id))
    yield from (home.home / "pushed" / name for each in grids for name in each.files)


def back_up(home: Home, path: Path) -> None:
    """The state is copied first, so no source's bookmark is ahead of its records."""
    check_writable(path)
    with TemporaryDirectory(dir=path.parent, prefix=".") as name, ExitStack() as stack:
        folder = Path(name).absolute()
        _copy_state(home.state, state := stack.enter_context(closing(State(folder / _STATE))))
        copy_catalogue(home.catalogue, catalogue := EmbeddedCatalogue(folder / _CATALOGUE))
        files = list(_files(home, state))
        catalogue.close()
        state.close()
        (draft := folder / "draft").touch(0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_ABOUT, json.dumps({"format": FORMAT_VERSION}))
            archive.write(folder / _STATE, _STATE)
            archive.write(folder / _CATALOGUE, _CATALOGUE)
            for each in (*files, *(home.home / IMPORTS).glob("*.json")):
                with suppress(FileNotFoundError):  # its job has just expired
                    archive.write(home.shelf.fetched(each), each.relative_to(home.home).as_posix())
        draft.replace(path)


def restore(home: Home, path: Path, *, replacing: bool) -> None:
    """Nothing is changed until all of the file has been read."""
    if not replacing and (home.state.sources.all() or home.state.tokens.all() or home.state.views.all()):
        raise UsageError("this broker has sources, views or tokens, which would be lost; add --replace to mean that")
    with TemporaryDirectory(dir=home.home, prefix=".") as name, ExitStack() as stack:
        folder = Path(name)
        try:
            with zipfile.ZipFile(path) as archive:
                upgrades(path, json.loads(archive.read(_ABOUT))["format"], FORMAT_VERSION, {})
                archive.extractall(folder, [_STATE, _CATALOGUE, *(each for each in archive.namelist() if "/" in each)])
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, sqlite3.Error, zlib.error) as error:
            raise FormatError(f"{path} is no whole backup of hydrobroker ({error})") from error
        state = stack.enter_context(closing(State(folder / _STATE)))
        catalogue = stack.enter_context(closing(EmbeddedCatalogue(folder / _CATALOGUE)))
        sources = sorted({*home.state.sources.all(), *state.sources.all()})
        for id in sources:
            stack.enter_context(home.harvesting(id, wait=True))
        shutil.rmtree(home.home / IMPORTS, ignore_errors=True)
        for each in (
            each for kind in ("jobs", "pushed", IMPORTS) for each in (folder / kind).rglob("*") if each.is_file()
        ):
            (target := home.home / each.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            home.shelf.keep(each.replace(target))
        # Nothing is served from the old records under the new rights, nor the other way round.
        for id in sources:
            home.state.sources.remove(id)
            home.cache.forget(id, lessons=True)
        copy_catalogue(catalogue, home.catalogue)
        _copy_state(state, home.state)
        home.share_ontology()
