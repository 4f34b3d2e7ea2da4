"""Sensors and their observations, as one caller may insert and delete them."""

import dataclasses
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from broker.formats import ozone
from broker.formats.base import read_file, reader_of
from broker.formats.netcdf.grid import grid_records, moments, read_grid, write_grid
from broker.formats.sensors import Insertion, read_values
from broker.model.errors import BadParameter, FormatError, Unauthorised, UsageError, summarise
from broker.model.job import new_id
from broker.model.record import Entry, Record
from broker.model.sensor import PUSHED, Reference, Sensor, Subject
from broker.model.series import TimeSeries
from broker.model.time import Period
from broker.orchestrator.harvest import prepared
from broker.orchestrator.pushed import Pushed
from broker.registry.pushed import Held
from broker.registry.tokens import Caller, Role

if TYPE_CHECKING:
    from broker.orchestrator.home import Home
    from broker.orchestrator.jobs.desk import Desk


class Publisher:
    def __init__(self, home: "Home", desk: "Desk", caller: Caller) -> None:
        if not caller.may(Role.PUBLISH):
            raise Unauthorised("this needs a token with the publish role")
        self._home, self._desk, self._caller, self._sensors = home, desk, caller, home.state.sensors
        self._source = self._chosen_source()

    def _chosen_source(self) -> str:
        sources = self._home.state.sources.all()
        named = sorted(each for each in self._caller.sources if each in sources and sources[each].type == PUSHED)
        if named[1:]:
            raise UsageError(f"the token names several pushed sources ({', '.join(named)}); use one that names one")
        usual = None if named else sources.get(PUSHED)
        if usual and (usual.type != PUSHED or (usual.private and not self._caller.may(Role.ADMIN))):
            raise Unauthorised("this needs a token that names a source of the type pushed")
        return named[0] if named else PUSHED

    def _own(self, procedure: str) -> Sensor | None:
        """A token's name owns it, so that the token can be replaced."""
        found = self._sensors.find(f"{self._source} {procedure}")
        if found and found.owner != self._caller.name and not self._caller.may(Role.ADMIN):
            raise BadParameter("procedure", f"the procedure {procedure[:200]!r} is another publisher's")
        return found

    def _known(self, procedure: str) -> Sensor:
        return known_sensor(self._own(procedure), procedure)

    def insert_sensor(self, sensor: Sensor) -> Sensor:
        """Again, it is described anew, and keeps its offering, its properties and its values."""
        if not self._home.state.sources.find(self._source):
            with suppress(UsageError):  # another request was first
                self._home.add_source(self._source, PUSHED, "")
        with self._home.harvesting(self._source, wait=True):
            self._home.state.sources.get(self._source)
            sensor = replace(sensor, source=self._source, owner=self._caller.name)
            if old := self._own(sensor.procedure):
                properties = tuple(dict.fromkeys(old.properties + sensor.properties))
                sensor = replace(sensor, offering=old.offering, owner=old.owner, properties=properties)
            self._sensors.put(f"{self._source} {sensor.procedure}", sensor)
            self._home.state.sources.change(
                self._source, lambda source: replace(source, harvested=source.harvested or datetime.now(UTC))
            )
        return sensor

    def delete_sensor(self, procedure: str) -> None:
        with self._home.harvesting(self._source, wait=True):
            self._known(procedure)
            accessor = self._accessor()
            own = [each for each in accessor.store.all(self._source) if each.record.access["procedure"] == procedure]
            with self._home.catalogue.draft(self._source) as draft:
                draft.publish(withdraw=[each.record.id for each in own])
            accessor.store.remove(each.record.id for each in own)
            self._sensors.remove(f"{self._source} {procedure}")
            for name in (name for each in own for name in each.files):
                accessor.shelf.drop(accessor.folder / name)

    def _accessor(self) -> Pushed:
        return cast(Pushed, self._home.accessor(self._source))

    def insert(self, insertion: Insertion) -> None:
        """All of it or none, and durably."""
        sensors = {each.procedure: self._known(each.procedure) for each in insertion.subjects}
        check_insertion(insertion, sensors)
        accessor, grids = self._accessor(), list[tuple[Subject, Record, Path]]()
        try:
            with TemporaryDirectory() as folder:
                series = read_values(insertion, accessor.options)
                for number, each in enumerate(insertion.references):
                    self._read_file(each, Path(folder, str(number)), series, grids)
                with self._home.harvesting(self._source, wait=True):
                    self._store(accessor, {name: self._known(name) for name in sensors}, series, grids)
        except FormatError as error:
            raise BadParameter("observation", str(error)) from error

    def _read_file(
        self,
        reference: Reference,
        path: Path,
        series: list[tuple[Subject, TimeSeries]],
        grids: list[tuple[Subject, Record, Path]],
    ) -> None:
        self._desk.obtain(reference.link, path)
        if ozone.is_ozone(path):
            header, values = ozone.read_ozone(path)
            write_grid(ozone.as_dataset(header, {header.day: values}), path)
        if records := grid_records(path)[0] if "NetCDF" in reader_of(path).title else []:
            if not records[0].start:
                raise FormatError("the grid has no time")
            grids.append((reference.subject, records[0], path))
        elif (bundle := read_file(path, self._accessor().options)).problems:
            raise FormatError(summarise(bundle.problems))
        else:
            series += ((reference.subject, each) for each in bundle.series)

    def _store(
        self,
        accessor: Pushed,
        sensors: dict[str, Sensor],
        series: Sequence[tuple[Subject, TimeSeries]],
        grids: Sequence[tuple[Subject, Record, Path]],
    ) -> None:
        changed, blocks, replaced = dict[str, Held](), defaultdict[str, dict[int, bytes]](dict), set[str]()
        for subject, each in (pair for pair in series if len(pair[1])):
            record = self._adopted(each.record, subject, sensors[subject.procedure])
            held = changed.get(record.id) or accessor.store.find(record.id)
            changed[record.id] = accessor.with_series(dataclasses.replace(each, record=record), held, blocks[record.id])
        for subject, record, path in grids:
            record = self._adopted(replace(record, variant=_shape(path, record)), subject, sensors[subject.procedure])
            held = changed.get(record.id) or accessor.store.find(record.id)
            changed[record.id] = accessor.with_grid(record, _kept(path, accessor), held)
            replaced |= set(held.files if held else ()) - set(changed[record.id].files)
        accessor.store.put((each, blocks[id]) for id, each in changed.items())
        now, known = datetime.now(UTC), self._home.ontology
        with self._home.catalogue.draft(self._source) as draft:
            draft.add(Entry(prepared(each.record, accessor.options, now, known)) for each in changed.values())
            draft.publish()
        with self._home.state.ledger.writing() as books:
            books.journal.stir(list(changed))
        for name in replaced:
            accessor.shelf.drop(accessor.folder / name)

    def _adopted(self, record: Record, subject: Subject, sensor: Sensor) -> Record:
        station = record.station
        if station.code and not station.box and sensor.position:
            station = replace(station, longitude=sensor.position[0], latitude=sensor.position[1])
        variant = record.variant if record.method in ("", sensor.procedure) else f"{record.variant} {record.method}"
        names = subject._asdict() | {"offering": sensor.offering}
        facts = {"method": sensor.procedure, "variant": variant, "relations": tuple(filter(None, names.values()))}
        return replace(record, station=station, access=names, **facts).identified(self._source)


def _shape(path: Path, record: Record) -> str:
    """Files are one grid only if their cells and their unit are the same."""
    grid = read_grid(path, name := record.variable.code, Period(datetime.min, datetime.min))
    axes = (each for each in grid[name].dims if each != moments(grid, name)[0])
    return repr(
        [record.variable.written_unit, *((each, grid.sizes[each], *grid[each].values[[0, -1]]) for each in axes)]
    )


def _kept(path: Path, accessor: Pushed) -> str:
    accessor.folder.mkdir(exist_ok=True)
    accessor.shelf.keep(Path(shutil.move(path, accessor.folder / (name := f"{new_id()}.nc"))))
    return name


def known_sensor(sensor: Sensor | None, procedure: str) -> Sensor:
    if not sensor:
        raise BadParameter("procedure", f"there is no procedure {procedure[:200]!r}; InsertSensor comes first")
    return sensor


def check_insertion(insertion: Insertion, sensors: dict[str, Sensor]) -> None:
    for each in insertion.subjects:
        if (sensor := sensors[each.procedure]).offering not in insertion.offerings:
            raise BadParameter("offering", f"the offering of {each.procedure} is {sensor.offering}")
        if each.property not in sensor.properties:
            listed = summarise(sensor.properties)
            raise BadParameter("observedProperty", f"{each.procedure} observes {listed}, not {each.property[:200]!r}")
