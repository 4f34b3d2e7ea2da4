"""Jobs as one caller may start, see and steer them. The gate hands it out."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from broker import plugins
from broker.files import chunks_of, save
from broker.model.errors import BadParameter, BrokerError, NotFound, ProviderError, Unauthorised, UsageError
from broker.model.job import Job, Status, Texts
from broker.orchestrator.jobs.engine import Jobs
from broker.orchestrator.jobs.process import Process
from broker.registry.tokens import ANYONE, OPERATOR, Caller, Role

if TYPE_CHECKING:
    from broker.formats.soap import Addressing
    from broker.model.workflow import Definition
    from broker.orchestrator.events.subscriptions import Subscriptions
    from broker.orchestrator.home import Home
    from broker.orchestrator.jobs.mail import Counter
    from broker.orchestrator.jobs.recipients import Recipients
    from broker.orchestrator.publisher import Publisher
    from broker.orchestrator.staging import Staging

UPLOAD = "upload:"  # stands for an input that is kept in the job's folder


class Desk:
    def __init__(self, jobs: Jobs, caller: Caller, view: str) -> None:
        self._jobs, self._caller, self._view = jobs, caller, view

    @cached_property
    def recipients(self) -> "Recipients":
        from broker.orchestrator.jobs.recipients import Recipients

        return Recipients(self._jobs, self._caller)

    @cached_property
    def subscriptions(self) -> "Subscriptions":
        from broker.orchestrator.events.subscriptions import Subscriptions

        return Subscriptions(self._jobs.home, self._caller, self._view)

    def operated(self) -> "Home":
        """For an admin, who may do all that the operator does."""
        if not self._caller.may(Role.ADMIN):
            raise Unauthorised("this needs a token with the admin role")
        return self._jobs.home

    def publisher(self) -> "Publisher":
        from broker.orchestrator.publisher import Publisher

        return Publisher(self._jobs.home, self, self._caller)

    def staging(self) -> "Staging":
        from broker.orchestrator.staging import Staging

        return Staging(self._jobs, self, self._caller)

    def counter(self, name: str, secret: str = "") -> "Counter":
        """Where a workflow takes messages. An instance's secret stands in for a token."""
        return self._jobs.workflows.mail.counter(name, secret, self._caller, self._view)

    def _may_start(self, process: Process) -> bool:
        return (process.offered or self._caller == OPERATOR) and (not process.role or self._caller.may(process.role))

    def processes(self) -> dict[str, Process]:
        found = {name: self._jobs.process(name) for name in (*plugins.names("steps"), *self._jobs.workflows.names())}
        return {name: each for name, each in found.items() if self._may_start(each) and each.offered}

    def process(self, name: str) -> Process:
        known = name in plugins.names("steps") or name in self._jobs.workflows.names()
        if not (known and self._may_start(process := self._jobs.process(name))):
            raise NotFound(
                f"there is no process {name[:100]!r} for this caller; there are {', '.join(self.processes())}"
            )
        return process

    def repository(self) -> dict[str, Process]:
        return {name: each for name, each in self.processes().items() if each.definition}

    def definition(self, name: str) -> "Definition":
        """Its files may name partners and people, so only those that ship are for everyone."""
        if self._jobs.home.state.deployments.find(name) and not self._caller.may(Role.RUN):
            raise Unauthorised("a deployed workflow's files need a token with the run role")
        return self._jobs.workflows.definition(name)

    def remote(self, wsdl: str) -> Process:
        """The step `remote`, with the inputs of the workflow that the WSDL describes."""
        from broker.orchestrator.remote import RemoteWorkflow

        process, found = self.process("remote"), RemoteWorkflow(self._jobs.home.connection(()), wsdl)
        return dataclasses.replace(
            process, title=found.operation.name, inputs=found.request.fields, outputs=found.reply.fields
        )

    def output_types(self, job: Job) -> Texts:
        return {each.name: each.type for each in self._jobs.process(job.process, job.definition).outputs}

    def submit(
        self,
        name: str,
        inputs: Mapping[str, str | bytes],
        *,
        notify: Mapping[Status, Sequence[str]] = {},
        label: str = "",
        asked: Mapping[str, str] = {},
        on_behalf: bool = False,
        once: str = "",
    ) -> Job:
        """With `on_behalf`, it is the interface that chose the process. Requests with the same `once` are one job."""
        process = self._jobs.process(name) if on_behalf else self.process(name)
        for each in notify.values():
            self.recipients.check(each)
        files = {each.name for each in process.inputs if each.type == "file"}
        uploads = {key: value for key, value in inputs.items() if isinstance(value, bytes) and key in files}
        try:
            texts = {
                key: UPLOAD if key in uploads else value.decode() if isinstance(value, bytes) else value
                for key, value in inputs.items()
            }
        except UnicodeDecodeError:
            raise BadParameter("inputs", "an input that is no file must be text in UTF-8") from None
        facts = {"owner": self._caller.key, "view": self._view, "notify": dict(notify), "label": label[:200]}
        job = self._jobs.prepared(
            name, texts, asked=dict(asked), uploads=tuple(uploads), hosts=self._caller.job_hosts or (), **facts
        )
        job.id = self._jobs.derived_id(name, self._caller.key, once) if once else job.id
        try:
            for key, content in uploads.items():
                self._jobs.folder(job.id).mkdir(parents=True, exist_ok=True)
                save([content], self._jobs.folder(job.id) / key)
                self._jobs.home.shelf.keep(self._jobs.folder(job.id) / key)
            with self._jobs.changing() as books:
                return (books.job(job.id) if once else None) or self._jobs.add(books, job)
        except (BrokerError, OSError):
            if not once:
                shutil.rmtree(self._jobs.folder(job.id), ignore_errors=True)
            raise

    def _owns(self, job: Job) -> bool:
        """A job that was started without a token is for whoever knows its id."""
        return job.owner in (ANYONE.key, self._caller.key) or self._caller.may(Role.ADMIN)

    def job(self, id: str) -> Job:
        with self._jobs.ledger.reading() as books:
            job = books.job(id)
        if not job or not self._owns(job) or (job.parent and self._caller != OPERATOR):
            raise NotFound(f"there is no job {id[:100]!r}; it may have expired")
        return job

    def jobs(self, limit: int, offset: int = 0, **facts: str) -> list[Job]:
        if self._caller.key == ANYONE.key:
            return []
        own = {} if self._caller.may(Role.ADMIN) else {"owner": self._caller.key}
        with self._jobs.ledger.reading() as books:
            return books.jobs(limit, offset, parent="", **own, **facts)

    def wait(self, id: str, seconds: float) -> Job:
        """It as it is when it has ended, or after that long."""
        self._jobs.until(lambda books: not (job := books.job(id)) or job.status.final or None, seconds)
        return self.job(id)

    def steer(self, id: str, status: Status) -> Job:
        return self._jobs.steer(self.job(id).id, status)

    def revise(self, id: str, inputs: Texts) -> None:
        """For a job that waits. A run that is under way no longer counts."""
        with self._jobs.changing() as books:
            if not (job := books.job(self.job(id).id)) or job.status.final:
                raise UsageError("the task has already ended")
            job.inputs, job.worker, job.due = inputs, "", 0
            job.note("its inputs were changed")
            books.save(job)

    def send(self, body: str, addressing: "Addressing", version: str) -> None:
        """A SOAP message, to an address that has been checked."""
        call = {"body": body, "version": version, "one_way": "true"} | addressing._asdict()
        hosts = self._caller.job_hosts or ()
        job = self._jobs.prepared("soap", call, owner=self._caller.key, hosts=hosts, retries=[1, 10, 60, 600])
        with self._jobs.changing() as books:
            books.save(job, new=True)

    def dismiss(self, id: str) -> Job:
        """Cancel it or, if it has ended, remove it with its results."""
        if not (job := self.job(id)).status.final:
            return self.steer(id, Status.CANCELLED)
        self._jobs.remove(id)
        return job

    def file(self, id: str, name: str) -> tuple[Path, str]:
        """With its media type."""
        with self._jobs.ledger.reading() as books:
            job = books.job(id)
        if job and job.definition and name in job.uploads and self._owns(job):  # for the workflow's steps
            return self._jobs.home.shelf.fetched(self._jobs.folder(id) / name), "application/octet-stream"
        if not (job and job.status is Status.SUCCEEDED and name in job.files):
            raise NotFound("there is no such result; it may have expired")
        if not (job.shared or self._owns(job)):
            raise Unauthorised("this result needs the token of the job's owner")
        return self._jobs.home.shelf.fetched(self._jobs.folder(id) / name), job.files[name]

    def file_at(self, output: str) -> tuple[str, Path, str] | None:
        """If the output is one of our files: its address below the broker's, its path and its media type."""
        if not (linked := self._jobs.linked(output)):
            return None
        with self._jobs.ledger.reading() as books:
            if not (books.job(linked[0]) or output.startswith(f"{self._jobs.base}/oapi/")):
                return None  # another broker's
        return output[output.rindex("/oapi/") :], *self.file(*linked)

    def obtain(self, link: str, target: Path, hosts: Sequence[str] = ()) -> bool:
        """Copy one of our files, or one at an allowed host. It tells whether anyone could have had it."""
        if own := self.file_at(link):
            save(chunks_of(own[1]), target)
            with self._jobs.ledger.reading() as books:
                return bool((job := books.job(own[1].parent.name)) and job.shared)
        if not (connection := self._jobs.home.connection([*hosts, *(self._caller.job_hosts or ())])).allows(link):
            raise UsageError(f"{link[:200]} is at a host that is not in allowed_hosts")
        with connection.request(link) as reply:
            if reply.status >= 400:
                raise ProviderError(f"{urlsplit(link).hostname} answered HTTP {reply.status}")
            save(chunks_of(reply.path), target)
        return False  # the host may be one that only the broker reaches
