"""What files hold: metadata records, and pieces of series and grids. A file that cannot be read is a Problem."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, filterfalse
from pathlib import Path

from msgspec.structs import replace

from broker.formats import metadata, tree, xml
from broker.formats.folder import as_piece, read_named
from broker.formats.netcdf import is_netcdf
from broker.formats.tables.faults import RowFault
from broker.model.errors import BrokerError, FormatError, Notice, Problem
from broker.model.options import ReadOptions
from broker.model.record import Entry, Record
from broker.model.series import TimeSeries
from broker.model.spans import SECOND, spacing
from broker.model.time import parse_duration

Described = Entry | Record | Problem  # a bare record is a piece, which other files may continue
MANY_FILES = 4000  # with fewer, starting processes costs more than they save
_OF_LINES = re.compile(r"^(the last )?line ")  # such a warning is of a file as it is now, not of its series
_BATCH, _MAX_PROCESSES = 200, 4


def describe_folder(folder: Path, names: Sequence[str], source: str, options: ReadOptions) -> Iterator[list[Described]]:
    """File by file."""
    # Unlike multiprocessing, it neither forks nor runs the caller's script again.
    from joblib import Parallel, cpu_count, delayed

    processes = min(cpu_count(), _MAX_PROCESSES) if len(names) >= MANY_FILES else 1
    batches = ({name: f"{folder}/{name}" for name in names[at : at + _BATCH]} for at in range(0, len(names), _BATCH))
    run = Parallel(processes, return_as="generator", batch_size=1, max_nbytes=None)
    return chain.from_iterable(run(delayed(_task)(os.getpid(), batch, source, options) for batch in batches))


def _task(caller: int, paths: Mapping[str, str], source: str, options: ReadOptions) -> list[list[Described]]:
    if caller != os.getpid():
        _end_with_parent()
    return [describe(name, path, source, options) for name, path in paths.items()]


@cache
def _end_with_parent() -> None:
    """The worker of a process that was killed would wait for ever to hand over its result."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def describe(name: str, path: str, source: str, options: ReadOptions, *, live: bool = True) -> list[Described]:
    """`name` is what records and problems call the file."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs as much as reading the file)
            if metadata.is_metadata(head := file.read(xml.CHUNK)):
                rest = file.read(metadata.MAX_DOCUMENT) if len(head) == xml.CHUNK else b""
                return list(_metadata(name, head + rest, source, options))
        return _values(name, Path(path), is_netcdf(head), source, options, live)
    except OSError as error:
        return [Problem(name, f"it cannot be read ({error.strerror})")]
    except BrokerError as error:
        return [Problem(name, str(error))]


def _metadata(name: str, document: bytes, source: str, options: ReadOptions) -> Iterator[Described]:
    if len(document) > metadata.MAX_DOCUMENT:
        raise FormatError(f"a metadata file is at most {metadata.MAX_DOCUMENT >> 20} MB")
    root = tree.parse(document, options.encoding)
    if not (found := list(metadata.entries(root, source, options, name, document))):
        raise FormatError(f"it holds no record in {metadata.STANDARDS}")
    for each in found:
        if isinstance(each, Entry):
            yield Entry(replace(each.record, inputs=(*each.record.inputs, name)), each.original)
        elif isinstance(each, Problem):
            yield Problem(each.item, f"{each.reason}, in {name}")


def _values(name: str, path: Path, netcdf: bool, source: str, options: ReadOptions, live: bool) -> list[Described]:
    records, problems, only_grids = list[Record](), list[Problem](), False
    if netcdf:
        from broker.formats.netcdf.grid import grid_records

        grids, only_grids = grid_records(path)
        records = [replace(grid, identifier=name).identified(source) for grid in grids]
    if not only_grids:
        bundle, grid_names = read_named(path, name, options, live=live), {grid.variable.code for grid in records}
        problems = [_in_file(name, each) for each in bundle.problems if each.item not in grid_names]
        problems += (Notice(*each) for each in bundle.passed_over)
        for series in bundle.series:
            record = as_piece(series, name, source).record
            problems += (Notice(name, warning) for warning in record.warnings if _OF_LINES.search(warning))
            record = replace(record, warnings=tuple(filterfalse(_OF_LINES.search, record.warnings)))
            records.append(replace(record, variable=replace(record.variable, step=_steady_step(series))))
    return [*problems, *(replace(record, inputs=(name,), access={}) for record in records)]


def _in_file(name: str, problem: Problem) -> Problem:
    """A problem of the file itself keeps its records as they were, which one faulty row must not do."""
    if isinstance(problem, RowFault):
        return Problem(f"{name}, {problem.item}", problem.reason)
    return Problem(name, problem.reason)


def _steady_step(series: TimeSeries) -> str:
    """A step in the catalogue makes every longer gap a break, so uneven readings are given none."""
    if series.dated or series.record.variable.step or not series.step:
        return series.step
    return series.step if spacing(series.in_order()) <= parse_duration(series.step).longest * SECOND else ""
