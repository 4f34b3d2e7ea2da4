"""Deployed workflows, and their schedules."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import DecodeError, json
from msgspec.structs import replace

from broker import plugins
from broker.model.errors import FormatError, NotFound, UsageError
from broker.model.job import Lane, Status, Texts
from broker.model.source import check_name
from broker.model.text import comma_separated
from broker.model.time import parse_zone
from broker.model.workflow import Definition, Deployment
from broker.orchestrator.bpel.files import gathered
from broker.orchestrator.jobs.engine import Jobs, log
from broker.orchestrator.jobs.process import Process
from broker.registry.tokens import OPERATOR, Role

if TYPE_CHECKING:
    from broker.orchestrator.bpel.program import Program
    from broker.orchestrator.jobs.mail import Mail

SUFFIXES = (".bpel", ".yaml", ".yml")


def _shipped() -> dict[str, Path]:
    return {each.stem: each for each in Path(str(files("broker.workflows"))).iterdir() if each.suffix in SUFFIXES}


def next_time(schedule: str, after: float) -> float:
    from cronsim import CronSim, CronSimError

    fields = schedule.split()
    try:
        if len(fields) not in (5, 6):
            raise ValueError("it has five fields")
        start = datetime.fromtimestamp(after, parse_zone("".join(fields[5:]) or "UTC"))
        return next(CronSim(" ".join(fields[:5]), start)).timestamp()
    except (CronSimError, ValueError, StopIteration) as error:
        raise UsageError(
            f"{schedule!r} is not a schedule such as '30 2 * * *' or '0 * * * * Europe/Paris': {error}"
        ) from error


class Workflows:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._state = jobs, jobs.home.state
        self._programs: dict[str, "Program"] = {}
        self._unused: set[str] = set()
        self._undeployed: dict[str, Deployment] = {}

    @cached_property
    def mail(self) -> "Mail":
        from broker.orchestrator.jobs.mail import Mail

        return Mail(self._jobs)

    def names(self) -> list[str]:
        return sorted({*self._state.deployments.all(), *_shipped()})

    def deployment(self, name: str) -> Deployment:
        """One that ships with the broker can be run without being deployed."""
        if found := self._state.deployments.find(name) or self._undeployed.get(name):
            return found
        if name not in _shipped():
            raise NotFound(f"there is no workflow or step {name[:100]!r}")
        return self._undeployed.setdefault(name, Deployment(name, self._stored(gathered(_shipped()[name]))))

    def definition(self, name: str) -> Definition:
        """Without the operator's own addresses."""
        return replace(self._state.definitions.get(self.deployment(name).definition), endpoints={})

    def program(self, definition: str) -> "Program":
        from broker.orchestrator.bpel.program import Program

        if definition not in self._programs:
            self._programs[definition] = Program(self._state.definitions.get(definition))
        return self._programs[definition]

    def process(self, name: str, definition: str = "") -> Process:
        from broker.orchestrator.bpel.instance import advance

        deployment = Deployment(name, definition) if definition else self.deployment(name)
        program, role = self.program(deployment.definition), None if deployment.public else Role.RUN
        return Process(
            program.title,
            advance,
            program.inputs,
            program.outputs,
            Lane.INSTANCES,
            role,
            open_ended=program.open_ended,
            definition=deployment.definition,
        )

    def _fetched(self, address: str) -> Definition:
        """From another broker's repository."""
        from broker.orchestrator.remote import document_at

        address = address.partition("?")[0]
        document = document_at(self._jobs.home.connection([urlsplit(address).netloc]), f"{address}?definition")
        try:
            return json.decode(document, type=Definition)
        except DecodeError as error:
            raise FormatError(f"the address is not that of a broker's workflow ({error})") from error

    def _found(self, where: str) -> list[Definition]:
        if where.lower().startswith(("http://", "https://")):
            return [self._fetched(where)]
        path = Path(where) if Path(where).exists() else _shipped().get(where, Path(where))
        paths = sorted(each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        if not paths:
            raise UsageError(f"{path} holds no .bpel or .yaml file")
        return list(map(gathered, paths))

    def _stored(self, definition: Definition) -> str:
        digest = hashlib.sha256(json.encode(definition)).hexdigest()
        if not self._state.definitions.find(digest):
            self._state.definitions.put(digest, definition)
        return digest

    def deploy(
        self,
        where: str | Definition,
        *,
        name: str = "",
        public: bool = False,
        schedule: str | None = None,
        inputs: Mapping[str, str] = {},
        endpoints: Mapping[str, Sequence[str]] = {},
    ) -> list[Deployment]:
        """A file, a folder's files, an address, or a shipped workflow's name: all or, if one is invalid, none."""
        from broker.orchestrator.bpel.checks import check_steps
        from broker.orchestrator.bpel.program import Program

        addresses = {link: tuple(each) for link, each in endpoints.items()}
        found = (
            replace(each, endpoints=addresses) for each in (self._found(where) if isinstance(where, str) else [where])
        )
        read = [(each := replace(one, name=name or one.name), Program(each)) for one in found]
        together = {
            program.name: Process("", lambda _: {}, program.inputs, program.outputs, open_ended=program.open_ended)
            for _, program in read
        }
        if len(together) < len(read):
            raise UsageError(f"two workflows in {where} have the same name")
        for _, program in read:
            if check_name(program.name, "workflow") in plugins.names("steps"):
                raise UsageError(f"{program.name} is one of the broker's steps; give the workflow another name")
            check_steps(program, lambda name: together.get(name) or self._jobs.process(name))
            if when := program.schedule if schedule is None else schedule:
                next_time(when, time.time())
                self._check_inputs(together[program.name].checked(inputs), program)
            elif inputs:
                raise UsageError(f"inputs are for scheduled runs, and {program.name} has no schedule")
        done = []
        for definition, program in read:
            when = program.schedule if schedule is None else schedule
            done.append(Deployment(program.name, self._stored(definition), public, when, dict(inputs)))
            self._state.deployments.put(program.name, done[-1])
            with self._jobs.changing() as books:
                last = books.schedules().get(program.name, (0, ""))[1]
                books.schedule(program.name, next_time(when, time.time()) if when else None, last)
        return done

    def _check_inputs(self, inputs: Texts, program: "Program") -> None:
        """Nobody watches a scheduled run, so inputs with the usual names are tried now."""
        gate = self._jobs.home.gate(inputs.get("view"))
        if "folder" in inputs and not (Path(inputs["folder"]).is_absolute() and Path(inputs["folder"]).is_dir()):
            raise UsageError(f"{inputs['folder']} must be the absolute path of a folder")
        named = (each for name in ("to", "email", "callback") for each in comma_separated(inputs.get(name, "")))
        gate.desk.recipients.check(list(named), program.hosts)

    def forget_unused(self) -> None:
        """Versions that nothing has needed since the last time. Those that ship may be in use undeployed."""
        deployed = {each.definition for each in self._state.deployments.all().values()}
        with self._jobs.ledger.reading() as books:
            unused = {
                each for each in self._state.definitions.ids() if each not in deployed and not books.mentions(each)
            }
        for id in unused & self._unused:
            if (found := self._state.definitions.find(id)) and (found.name or Path(found.main).stem not in _shipped()):
                self._state.definitions.remove(id)
        self._unused = unused

    def undeploy(self, name: str, *, cancel: bool = True) -> int:
        """How many of its instances that cancelled. If not cancelled, they finish."""
        self._state.deployments.get(name)
        self._state.deployments.remove(name)
        with self._jobs.changing() as books:
            books.schedule(name, None)
            self.mail.drop_strays(books, name)
            for job in (running := books.jobs(process=name, open=True) if cancel else []):
                self._jobs.end(books, job, Status.CANCELLED, "its workflow was undeployed")
        return len(running)

    def start_scheduled(self) -> None:
        """Times that were missed give one run, and none starts while the last is unfinished."""
        with self._jobs.ledger.reading() as books:
            due = {name: each for name, each in books.schedules().items() if each[0] <= time.time()}
        for name, (moment, last) in due.items():
            deployment = self.deployment(name)
            job = self._jobs.prepared(name, deployment.inputs, owner=OPERATOR.key, label="scheduled")
            with self._jobs.changing() as books:
                if books.schedules().get(name) != (moment, last):
                    continue  # another worker was first
                if (previous := books.job(last)) and not previous.status.final:
                    log.warning("%s is not started, as its last run (%s) has not ended", name, last)
                else:
                    last = self._jobs.add(books, job).id
                books.schedule(name, next_time(deployment.schedule, time.time()), last)
