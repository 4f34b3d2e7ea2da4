"""What a step plug-in is: a function of a task, with its inputs and outputs."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from broker.model.errors import BadParameter
from broker.model.job import Job, Lane, Message, Parameter, Status, Texts
from broker.orchestrator.gate import Gate
from broker.registry.ledger import Books
from broker.registry.tokens import Role

if TYPE_CHECKING:
    from broker.accessors.transport import Connection
    from broker.orchestrator.jobs.engine import Jobs

MAX_INPUT = 1 << 20  # characters of one that is no file
RETRIES = (1, 2, 5, 15, 60, 300, 900, 1800, *[3600] * 23)  # seconds between the tries of a message
_TRUTHS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}


class Later(NamedTuple):
    """The job goes on then, or when a message comes. Until then it has no thread."""

    due: float | None


class Interrupted(Exception):
    """The job was paused or cancelled, or its worker is stopping."""


@dataclass(frozen=True)
class Process:
    title: str
    run: Callable[["Task"], Mapping[str, object] | Later]
    inputs: Sequence[Parameter] = ()
    outputs: Sequence[Parameter] = ()
    lane: Lane = Lane.DATA
    role: Role | None = None  # that its caller needs
    offered: bool = True  # over HTTP, and not only to workflows
    open_ended: bool = False  # it has inputs and outputs beyond those listed
    retries: Sequence[float] = ()
    definition: str = ""  # of a workflow
    ended: Callable[["Jobs", Books, Job], object] | None = None  # called as a job of it ends, in whatever way

    def check_names(self, given: Sequence[str]) -> None:
        names = [each.name for each in self.inputs]
        if unknown := [
            name for name in given if name not in names and not (self.open_ended and ("." in name or name == "*"))
        ]:
            raise BadParameter(
                unknown[0], f"{unknown[0][:60]!r} is not an input; there are {', '.join(names) or 'none'}"
            )
        if missing := [each.name for each in self.inputs if each.required and each.name not in given]:
            raise BadParameter(missing[0], f"the input {missing[0]} is missing", "MissingParameterValue")

    def checked(self, given: Mapping[str, str]) -> Texts:
        """With its defaults. An empty input is one that was not given."""
        inputs = {each.name: each.default for each in self.inputs if each.default}
        inputs |= {name: text for name, text in given.items() if text}
        self.check_names(list(inputs))
        types = {each.name: each.type for each in self.inputs}
        return {name: _typed(name, text, types.get(name, "")) for name, text in inputs.items()}


def _typed(name: str, text: str, type: str) -> str:
    if len(text) > MAX_INPUT and type != "file":
        raise BadParameter(name, f"the input {name} has at most {MAX_INPUT:,} characters")
    try:
        {"int": int, "integer": int, "long": int, "double": float, "float": float, "decimal": float}.get(type, str)(
            text
        )
        return _TRUTHS[text.lower()] if type == "boolean" else text
    except (ValueError, KeyError):
        raise BadParameter(name, f"the input {name} is of the type {type}, which {text[:60]!r} is not") from None


class Task:
    """One run of a job. What it remembers, logs and defers is committed together, when the run ends."""

    def __init__(self, jobs: "Jobs", job: Job, stopping: Callable[[], bool]) -> None:
        self.jobs, self.job, self.inputs, self.settings = jobs, job, job.inputs, jobs.home.settings
        with jobs.ledger.reading() as books:
            self.memory, self.inbox = books.memory(job.id), list[Message](books.inbox(job.id))
        self.deferred: list[Callable[[Books], object]] = []
        self.lines: list[str] = []
        self._stopping, self._reported = stopping, time.monotonic()

    @cached_property
    def gate(self) -> Gate:
        """Its owner's, with the rights of this moment."""
        return self.jobs.home.gate(self.job.view, self.jobs.caller(self.job.owner))

    @cached_property
    def folder(self) -> Path:
        (folder := self.jobs.folder(self.job.id)).mkdir(parents=True, exist_ok=True)
        for name in self.job.uploads:
            self.jobs.home.shelf.fetched(folder / name)
        return folder

    @cached_property
    def connection(self) -> "Connection":
        """To the hosts that its workflow names, and those in allowed_hosts."""
        return self.jobs.home.connection(self.job.hosts)

    def progress(self, done: float, total: float) -> None:
        """Long work calls this often, as it is also where it stops."""
        if self._stopping():
            raise Interrupted
        if time.monotonic() > self._reported + 0.25:
            with self.jobs.ledger.writing() as books:
                job = books.job(self.job.id)
                if not job or job.status is not Status.RUNNING or job.worker != self.job.worker:
                    raise Interrupted
                job.progress = max(job.progress, done / total if total else 0)
                books.save(job)
            self._reported = time.monotonic()

    def offer(self, path: Path, media_type: str) -> str:
        """The address of a whole file in its folder. It is served once the job has succeeded."""
        self.jobs.home.shelf.keep(path)
        self.job.files[path.name] = media_type
        return self.jobs.link(self.job.id, path.name)
