"""Files in, files out. None of this needs a home."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from broker import plugins
from broker.files import save
from broker.formats.base import format_for, format_name
from broker.formats.folder import as_piece, folder_files, read_named, with_stations
from broker.model.errors import BrokerError, FormatError, NotFound, Problem, UsageError, summarise, whole
from broker.model.options import ReadOptions, parse_options
from broker.model.series import Bundle, TimeSeries
from broker.ontology.overrides import check_overrides
from broker.ontology.units import known_unit
from broker.orchestrator.harmonise import augmented, in_unit, joined
from broker.orchestrator.wanted import ORIGINAL

if TYPE_CHECKING:
    import xarray

PathLike = str | os.PathLike[str]


class Written(NamedTuple):
    files: list[Path]
    series: int
    values: int
    warnings: list[Problem]
    problems: list[Problem]
    passed_over: Sequence[Problem] = ()
    manifest: Path | None = None
    resumed: int = 0  # series that an interrupted run had already fetched


def read(
    path: PathLike, *, unit: str | None = None, allow_partial: bool = False, settings: Mapping[str, Any] = {}
) -> "xarray.Dataset":
    """A file or a folder as the dataset that converting it to NetCDF would give."""
    from broker.formats.netcdf.cf import to_dataset

    bundle = load(Path(path), parse_options(ReadOptions, settings), unit)
    return whole(to_dataset(bundle, orthogonal=False), bundle.problems, allow_partial)


def convert(
    input: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    unit: str | None = None,
    allow_partial: bool = False,
    settings: Mapping[str, Any] = {},
) -> Written:
    """Into one file, or file by file into a folder (which ends in a slash, or exists)."""
    source, target, options = Path(input), Path(output), parse_options(ReadOptions, settings)
    if target.is_dir() or str(output).endswith(("/", os.sep)):
        written = _file_by_file(source, target, format_name(format or "netcdf"), options, unit)
    else:
        name = format_for(target, format)
        _refuse_overwriting(source, target)
        written = write(load(source, options, unit, target), name, target)
    return whole(written, written.problems, allow_partial)


def write(bundle: Bundle, format: str, path: Path) -> Written:
    save(plugins.load("formats", format).write(bundle), path)
    warnings = [Problem(each.record.title, text) for each in bundle.series for text in each.record.warnings]
    values = sum(map(len, bundle.series))
    return Written([path], len(bundle.series), values, warnings, list(bundle.problems), bundle.passed_over)


def _refuse_overwriting(source: Path, target: Path) -> None:
    if source.exists() and target.exists() and source.samefile(target):
        raise UsageError(f"{target} is the input; write somewhere else")


def _inputs(folder: Path, output: Path | None) -> list[Path]:
    """The folder's files, but for what an earlier run wrote there."""
    own = output and output.resolve() != folder.resolve() and output.resolve().is_relative_to(folder.resolve())
    files = [
        path
        for path in map(folder.joinpath, folder_files(folder))
        if not (own and output and path.resolve().is_relative_to(output.resolve()))
    ]
    if not files:
        raise FormatError(f"{folder} holds no file of a readable format")
    return files


def _read(path: Path, options: ReadOptions) -> Bundle:
    try:
        bundle = read_named(path, path.absolute().as_posix(), options)
    except FileNotFoundError:
        raise NotFound(f"there is no file {path}") from None
    except (FormatError, OSError) as error:
        raise FormatError(f"{path}: {getattr(error, 'strerror', error)}") from error
    return replace(bundle, series=[augmented(series, options) for series in bundle.series])


def load(path: Path, options: ReadOptions, unit: str | None, output: Path | None = None) -> Bundle:
    check_overrides(options)
    unit = None if unit in (None, ORIGINAL) else known_unit(unit or "")
    bundle = _join_folder(path, options, output) if path.is_dir() else _read(path, options)
    return replace(bundle, series=[in_unit(series, unit) for series in bundle.series]) if unit else bundle


def _join_folder(folder: Path, options: ReadOptions, output: Path | None) -> Bundle:
    pieces: defaultdict[str, list[TimeSeries]] = defaultdict(list)
    (options, problems), passed_over = with_stations(folder, options), list[Problem]()
    for path in _inputs(folder, output):
        name = path.relative_to(folder).as_posix()
        try:
            bundle = _read(path, options)
        except FormatError as error:
            problems.append(Problem(name, str(error).removeprefix(f"{path}: ")))
            continue
        problems += (Problem(name, str(problem)) for problem in bundle.problems)
        passed_over += (Problem(name, each.reason) for each in bundle.passed_over)
        for series in bundle.series:
            piece = as_piece(series, name)
            pieces[piece.record.id].append(piece)
    if (problems or passed_over) and not pieces:
        raise FormatError(summarise(problems + passed_over))
    return Bundle([joined(each) for each in pieces.values()], problems, passed_over)


def _file_by_file(source: Path, folder: Path, format: str, options: ReadOptions, unit: str | None) -> Written:
    suffix = plugins.load("formats", format).suffix
    names = (
        {path: path.relative_to(source) for path in _inputs(source, folder)}
        if source.is_dir()
        else {source: Path(source.name)}
    )
    stems = Counter(name.with_suffix("").as_posix().lower() for name in names.values())
    inputs = {path.resolve() for path in names}
    done: list[Written] = []
    (options, problems), passed_over = with_stations(source, options), list[Problem]()
    for path, name in names.items():
        # a.xml and a.nc would both become a.csv.
        target = folder / (
            f"{name}{suffix}" if stems[name.with_suffix("").as_posix().lower()] > 1 else name.with_suffix(suffix)
        )
        try:
            if target.resolve() in inputs:
                raise UsageError(f"{target} is an input; write somewhere else")
            bundle = load(path, options, unit)
            passed_over += (Problem(str(name), each.reason) for each in bundle.passed_over)
            if bundle.passed_over and not bundle.series:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append(write(bundle, format, target))
        except BrokerError as error:
            if len(names) == 1:
                raise
            problems.append(Problem(str(name), str(error).removeprefix(f"{path}: ")))
    if not done:
        raise FormatError(summarise(problems + passed_over))
    return Written(
        [file for each in done for file in each.files],
        sum(each.series for each in done),
        sum(each.values for each in done),
        [warning for each in done for warning in each.warnings],
        problems + [problem for each in done for problem in each.problems],
        passed_over,
    )
