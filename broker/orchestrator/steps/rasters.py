"""Steps on grids: parts of them, pictures of them, and the ozone hole."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import json

from broker.model.errors import BadParameter, FormatError, UsageError, blaming
from broker.model.job import Parameter
from broker.model.record import Box
from broker.model.text import comma_separated
from broker.model.time import Period
from broker.orchestrator.jobs.process import Process, Task
from broker.orchestrator.steps.data import input_file, is_public
from broker.orchestrator.wanted import ORIGINAL, Wanted

if TYPE_CHECKING:
    import xarray

    from broker.formats.raster import Raster


class _Work:
    """Each part is made once, and only if it is needed. The libraries that draw are slow to import."""

    def __init__(self, task: Task) -> None:
        self._task, self._inputs = task, task.inputs
        if ("id" in task.inputs) == ("input" in task.inputs):
            raise BadParameter("input", "give the grid as input, or its record's id", "MissingParameterValue")
        with blaming("date"):
            period = Period.parse(*(task.inputs.get("date") or task.inputs.get(each) for each in ("start", "end")))
        with blaming("bbox"):
            self._box = Box.parse(task.inputs["bbox"]) if "bbox" in task.inputs else None
        self._name, self._whole = self._from_file(period) if "input" in task.inputs else self._from_record(period)
        if not self._whole[self._name].size:
            raise UsageError(f"the grid has no values in {period}")

    def _from_record(self, period: Period) -> tuple[str, "xarray.Dataset"]:
        gate, id = self._task.gate, self._inputs["id"]
        self._task.job.shared = is_public(self._task, self._task.job.view, [id])
        return gate.by_id([id])[0].variable.code, gate.fetch_grid(id, Wanted(period, ORIGINAL))

    def _from_file(self, period: Period) -> tuple[str, "xarray.Dataset"]:
        from broker.formats import ozone
        from broker.formats.netcdf.grid import grid_records, read_grid
        from broker.model.series import within

        try:
            if ozone.is_ozone(path := input_file(self._task)):
                header, values = ozone.read_ozone(path)
                grid = ozone.as_dataset(header, {header.day: values})
                return ozone.NAME, grid.isel(time=within(grid.time.values, period))
            names = [each.variable.code for each in grid_records(path)[0]]
            if (name := self._inputs.get("variable") or "".join(names[:1]) * (len(names) == 1)) not in names:
                raise BadParameter(
                    "variable", f"variable is one of the file's grids: {', '.join(names) or 'it has none'}"
                )
            return name, read_grid(path, name, period)
        except FormatError as error:
            raise BadParameter("input", f"input: {error}") from error

    @cached_property
    def _part(self) -> "xarray.Dataset":
        from broker.formats.netcdf.grid import cut_to

        if not self._box:
            return self._whole
        history = "; ".join(filter(None, (self._whole.attrs.get("history"), f"cut to the box {self._inputs['bbox']}")))
        return cut_to(self._whole, self._name, self._box).assign_attrs(history=history)

    def _raster(self, *, whole: bool = False) -> "Raster":
        from broker.formats.raster import Raster

        return Raster.of(self._whole if whole else self._part, self._name)

    @cached_property
    def figures(self) -> dict[str, Any]:
        from broker.orchestrator.hole import measure

        return measure(self._raster(whole=True))

    def netcdf(self, path: Path) -> None:
        from broker.formats.netcdf.grid import write_grid

        write_grid(self._part, path)

    def geotiff(self, path: Path) -> None:
        from broker.formats.raster.geotiff import write_geotiff

        write_geotiff(self._raster(), path)

    def kmz(self, path: Path) -> None:
        from broker.formats.raster.kml import write_kmz

        write_kmz(self._raster(), path)

    def png(self, path: Path) -> None:
        from broker.formats.raster.pictures import polar_map

        raster = self._raster(whole=True)
        try:
            caption = _caption(self.figures)
        except UsageError:  # it is no ozone, or not all of the south
            caption = ""
        path.write_bytes(polar_map(raster, caption))

    def summary(self, path: Path) -> None:
        path.write_bytes(json.format(json.encode(self.figures)) + b"\n")

    def offer(self, product: str, stem: str) -> str:
        write, suffix, media_type = _PRODUCTS[product]
        write(self, path := self._task.folder / f"{'summary' if product == 'summary' else stem}{suffix}")
        return self._task.offer(path, media_type)


def _caption(figures: dict[str, Any]) -> str:
    estimate, least = figures["estimated_area_km2"], figures["minimum_du"]
    area = f"Hole: {figures['hole_area_km2'] / 1e6:.1f} million km² observed"
    filled = "too much is unobserved for an estimate" if estimate is None else f"{estimate / 1e6:.1f} with gaps filled"
    return f"{area}, {filled}." + (f" Minimum: {least:g} DU." if least else "")


_PRODUCTS: dict[str, tuple[Callable[[_Work, Path], None], str, str]] = {
    "kmz": (_Work.kmz, ".kmz", "application/vnd.google-earth.kmz"),
    "geotiff": (_Work.geotiff, ".tif", "image/tiff"),
    "netcdf": (_Work.netcdf, ".nc", "application/x-netcdf"),
    "png": (_Work.png, ".png", "image/png"),
    "summary": (_Work.summary, ".json", "application/json"),
}
_ALIASES = {"kml": "kmz", "tif": "geotiff", "tiff": "geotiff", "nc": "netcdf", "json": "summary"}
_FIGURES = (
    Parameter("hole_area_km2", "Observed below 220 DU", "double"),
    Parameter("gap_area_km2", "With no data, south of 60 degrees south", "double"),
    Parameter("estimated_area_km2", "With the gaps filled, unless they are too large", "double"),
    Parameter("minimum_du", "The lowest observed value", "double"),
)


def _one(product: str, task: Task) -> Mapping[str, object]:
    return {"file": _Work(task).offer(product, "grid")}


def _figures(work: _Work) -> dict[str, object]:
    return {each.name: value for each in _FIGURES if (value := work.figures[each.name]) is not None}


def _hole(task: Task) -> Mapping[str, object]:
    return {"summary": (work := _Work(task)).offer("summary", "")} | _figures(work)


def _ozone_products(task: Task) -> Mapping[str, object]:
    asked = [_ALIASES.get(each, each) for each in comma_separated(task.inputs["format"].lower())]
    if unknown := set(asked) - {"all", *_PRODUCTS}:
        raise BadParameter("format", f"format is all, or any of {', '.join(_PRODUCTS)}; not {min(unknown)[:60]!r}")
    work, wanted = _Work(task), [each for each in _PRODUCTS if {each, "all"} & set(asked) or each == "summary"]
    return {each: work.offer(each, "ozone") for each in wanted} | _figures(work)


_GRID = (
    Parameter("input", "A NetCDF grid, or one of NASA's ozone files", "file"),
    Parameter("id", "A grid's record, in place of input"),
    Parameter("variable", "Of a file that has several"),
    Parameter("date", "The day or the time"),
)
_BOX = Parameter("bbox", "West, south, east, north")
_PERIOD = (Parameter("start", "The first date or time"), Parameter("end", "The last date or time"))
_FILE = [Parameter("file", "The result", "file")]
NETCDF = Process("A grid as CF NetCDF", partial(_one, "netcdf"), (*_GRID, *_PERIOD, _BOX), _FILE)
SUBSET = replace(NETCDF, title="A part of a grid", inputs=(_BOX._replace(required=True), *_GRID, *_PERIOD))
GEOTIFF = Process("A grid as GeoTIFF", partial(_one, "geotiff"), (*_GRID, _BOX), _FILE)
KMZ = Process("A grid for Google Earth, with its legend", partial(_one, "kmz"), (*_GRID, _BOX), _FILE)
POLAR_MAP = Process("A grid as a map of the south pole", partial(_one, "png"), _GRID, _FILE)
OZONE_HOLE = Process("Measure the ozone hole", _hole, _GRID, (Parameter("summary", "As JSON", "file"), *_FIGURES))
OZONE_PRODUCTS = Process(
    "Maps and figures of the ozone hole",
    _ozone_products,
    (*_GRID, _BOX, Parameter("format", "all, or any of kmz, geotiff, netcdf and png", default="all")),
    (*(Parameter(each, each, "file") for each in _PRODUCTS), *_FIGURES),
)
