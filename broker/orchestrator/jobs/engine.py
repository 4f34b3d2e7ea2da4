"""The life of a job. A worker claims one and hands it to `run`, which is all that another kind of worker need do."""

import hmac
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from broker import plugins
from broker.model.errors import BrokerError, NotFound, Unauthorised, Unavailable, UsageError
from broker.model.job import OWN, Failure, Job, Message, Status
from broker.orchestrator.jobs.process import Interrupted, Later, Process, Task
from broker.registry.ledger import Books, Ledger
from broker.registry.tokens import ANYONE, OPERATOR, Caller

if TYPE_CHECKING:
    from broker.orchestrator.home import Home
    from broker.orchestrator.jobs.workflows import Workflows

T = TypeVar("T")
MAX_DEPTH = 20  # of workflows that run workflows
POLL = 0.1  # seconds until another process's change is seen
log = logging.getLogger("hydrobroker")


class Jobs:
    def __init__(self, home: "Home") -> None:
        self.home = home
        self.ledger: Ledger = home.state.ledger
        self.address = ""  # at which this process serves
        self.stirred = threading.Event()  # something may have become due
        self._changed = threading.Condition()

    @cached_property
    def workflows(self) -> "Workflows":
        from broker.orchestrator.jobs.workflows import Workflows

        return Workflows(self)

    def process(self, name: str, definition: str = "") -> Process:
        if not definition and name in plugins.names("steps"):
            return plugins.load("steps", name)  # type: ignore[no-any-return]
        return self.workflows.process(name, definition)

    def caller(self, owner: str) -> Caller:
        for each in (
            (ANYONE, OPERATOR) if owner in (ANYONE.key, OPERATOR.key) else self.home.state.tokens.all().values()
        ):
            if each.key == owner and not each.expired:
                return each
        raise Unauthorised("the token that started the job has been revoked, or has expired")

    def derived_id(self, *facts: str) -> str:
        """The same for the same facts, and still not to be guessed."""
        return hmac.new(self.home.state.key, "\0".join(facts).encode(errors="replace"), "sha256").hexdigest()[:32]

    def token(self, id: str) -> str:
        """With which a job calls the broker's own services as its owner, while it runs."""
        return f"job-{id}-{self.derived_id('token', id)}"

    def bearer(self, token: str) -> Caller | None:
        if not hmac.compare_digest(
            token.encode(errors="replace"), self.token(id := token[4:36]).encode(errors="replace")
        ):
            return None
        with self.ledger.reading() as books:
            job = books.job(id)
        return replace(self.caller(job.owner), job_hosts=job.hosts) if job and not job.status.final else None

    # Files

    @property
    def base(self) -> str:
        return self.home.settings.public_url.rstrip("/") or self.address

    def folder(self, id: str) -> Path:
        return self.home.home / "jobs" / id

    def link(self, id: str, name: str) -> str:
        return f"{self.base}/oapi/jobs/{id}/files/{name}"

    @staticmethod
    def linked(text: str) -> tuple[str, str] | None:
        """The job and the file that one of our links names."""
        match = re.fullmatch(r"\S*/oapi/jobs/([0-9a-f]{32})/files/([\w.-]+)", text)
        return (match[1], match[2]) if match else None

    # Changes

    @contextmanager
    def changing(self) -> Iterator[Books]:
        with self.ledger.writing() as books:
            yield books
        self.stirred.set()
        with self._changed:
            self._changed.notify_all()

    def until(self, look: Callable[[Books], T | None], seconds: float) -> T | None:
        deadline = time.monotonic() + seconds
        with self._changed:
            while True:
                with self.ledger.reading() as books:
                    found = look(books)
                if found is not None or time.monotonic() > deadline:
                    return found
                self._changed.wait(POLL)

    def add(self, books: Books, job: Job) -> Job:
        settings = self.home.settings
        name, most = ("max_instances", settings.max_instances) if job.definition else ("max_jobs", settings.max_jobs)
        if not job.parent and books.count(open=True, process=job.process, owner=job.owner) >= most:
            raise UsageError(f"the caller has {name} ({most:,}) unfinished jobs of {job.process}; try again later")
        books.save(job, new=True)
        return job

    @staticmethod
    def add_after(books: Books, job: Job, earlier: str) -> None:
        if (before := books.job(earlier)) and not before.status.final:
            before.successor, job.due = job.id, None
            books.save(before)
        books.save(job, new=True)

    def prepared(self, name: str, inputs: Mapping[str, str], **facts: object) -> Job:
        process = self.process(name)
        own = {"lane": process.lane, "definition": process.definition, "retries": list(process.retries)}
        return Job(process=name, inputs=process.checked(inputs), **own | facts)  # type: ignore[arg-type]

    def wake(self, books: Books, job: Job, message: Message) -> None:
        books.post(message, job.id)
        job.due = time.time() if job.due is None else min(job.due, time.time())
        books.save(job)

    def end(self, books: Books, job: Job, status: Status, message: str = "") -> None:
        job.status, job.message, job.worker = status, message, ""
        job.progress = 1 if status is Status.SUCCEEDED else job.progress
        job.expires = None if job.parent else time.time() + self.home.settings.job_days * 86400
        job.note(": ".join(filter(None, (status, message))))
        unfinished = books.memory(job.id) if job.definition else ""
        books.save(job, memory="")
        books.hold(job.id, ())
        if job.definition:
            for step in books.jobs(parent=job.id, open=True):
                self.end(books, step, Status.CANCELLED, "its workflow has ended")
            self.workflows.mail.close(books, job, unfinished)
        if job.parent and (parent := books.job(job.parent)) and not parent.status.final:
            failure = None if status is Status.SUCCEEDED else Failure(f"{{{OWN}}}stepFailed", message or status)
            self.wake(books, parent, Message(step=job.id, parts=job.outputs, failure=failure))
        if job.successor and (following := books.job(job.successor)):
            following.due, following.retries = 0, [] if status is Status.FAILED else following.retries
            books.save(following)
        if job.process in plugins.names("steps") and (ended := self.process(job.process).ended):
            ended(self, books, job)
        if told := job.notify.get(status):
            lines = [message, *(f"{name}: {text}" for name, text in job.outputs.items() if text)]
            letter = {"to": ",".join(told), "subject": f"{job.label or job.process} ({job.id}): {status}"}
            letter |= {"text": "\n".join(filter(None, lines))}
            books.save(self.prepared("notify", letter, owner=job.owner), new=True)

    def steer(self, id: str, status: Status) -> Job:
        """Pause, resume or cancel it."""
        with self.changing() as books:
            if not (job := books.job(id)):
                raise NotFound(f"there is no job {id}")
            if job.status.final and job.status is not status:
                raise UsageError(f"the job has already ended: it is {job.status}")
            self._steer(books, job, status)
        return job

    def _steer(self, books: Books, job: Job, status: Status) -> None:
        if status is Status.CANCELLED and not job.status.final:
            self.end(books, job, status)
        elif not job.status.final and (status is Status.PAUSED) != (job.status is Status.PAUSED):
            job.status = status
            job.note("paused" if status is Status.PAUSED else "resumed")
            books.save(job)
            for step in books.jobs(parent=job.id, open=True):
                self._steer(books, step, status)

    def remove(self, id: str) -> None:
        """With its steps and their files. Nothing is offered while the files go."""
        with self.changing() as books:
            for each in (family := books.family(id)):
                books.remove(each)
        for each in family:
            self.home.shelf.drop(self.folder(each))

    # Running

    @staticmethod
    def claim(books: Books, job: Job, worker: str) -> Job:
        job.status, job.worker, job.due = Status.RUNNING, worker, None
        books.save(job)
        return job

    def run(self, claimed: Job, stopping: Callable[[], bool] = lambda: False) -> None:
        task = Task(self, claimed, stopping)
        before = task.memory
        outcome: Mapping[str, object] | Later | BrokerError
        try:
            process = self.process(claimed.process, claimed.definition)
            if process.role and not claimed.definition:
                task.gate.require(process.role)
            outcome = process.run(task)
        except Interrupted:
            outcome = Later(0)
        except Unavailable as error:  # it waits until the broker is well again
            task.memory, task.deferred, task.lines = before, [], [f"{error}; trying again"]
            patient = time.time() < claimed.created + self.home.settings.wait_hours * 3600 and self.address
            outcome = Later(time.time() + error.retry_after) if patient else error
        except BrokerError as error:
            outcome = error
        except OSError as error:
            outcome = BrokerError(f"the broker's disk cannot be used: {error.strerror}")
        except Exception:
            log.exception("the job %s failed", claimed.id)
            outcome = BrokerError("the broker failed; its log has the cause")
        with self.changing() as books:
            # Unless it was cancelled, or another worker took it for orphaned.
            if (job := books.job(claimed.id)) and job.worker == claimed.worker:
                self._commit(books, job, task, outcome)

    def _commit(self, books: Books, job: Job, task: Task, outcome: Mapping[str, object] | Later | BrokerError) -> None:
        for line in task.lines:
            job.note(line)
        above = job.parent if job.definition and task.lines else ""
        while above and (parent := books.job(above)):  # a workflow's log has the steps of those that it runs
            for line in task.lines:
                parent.note(line)
            books.save(parent)
            above = parent.parent
        job.worker, job.interruptions, job.progress = "", 0, max(job.progress, task.job.progress)
        if isinstance(outcome, BrokerError) and job.retries and not isinstance(outcome, UsageError | Unauthorised):
            job.note(f"{outcome}; trying again in {job.retries[0]:g} s")
            outcome = Later(time.time() + job.retries.pop(0))
        if isinstance(outcome, Later):  # a message may have come meanwhile
            job.due = min((each for each in (job.due, outcome.due) if each is not None), default=None)
        books.save(job, memory=task.memory)
        for change in task.deferred:
            change(books)
        if isinstance(outcome, BrokerError):
            job.refused = isinstance(outcome, UsageError)
            self.end(books, job, Status.FAILED, str(outcome).replace(str(self.folder(job.id) / "-")[:-1], ""))
        elif not isinstance(outcome, Later):
            job.outputs = {
                name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in outcome.items()
            }
            job.files, job.shared = task.job.files, task.job.shared
            self.end(books, job, Status.SUCCEEDED)
