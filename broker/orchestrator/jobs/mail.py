"""Correlation: whichever way a message came, it reaches the instance that waits for it, once."""

import collections
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from broker.formats import soap
from broker.formats.tree import Element
from broker.formats.wsdl import Operation
from broker.model.errors import NotFound, ProviderError, Unauthorised, UsageError
from broker.model.job import OWN, Answer, Failure, Job, Lane, Message, Status
from broker.orchestrator.bpel.correlation import arriving_keys, initial_keys, key_of
from broker.orchestrator.bpel.program import Program
from broker.orchestrator.bpel.state import Fault, load_state
from broker.orchestrator.jobs.engine import Jobs
from broker.registry.ledger import Books
from broker.registry.tokens import Caller, Role

MAX_STRAYS = 10_000
_EARLY = "early:"  # marks the keys that messages hold


class Mail:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._workflows = jobs, jobs.workflows

    def _expiry(self) -> float:
        return time.time() + self._jobs.home.settings.wait_hours * 3600

    def instance_at(self, address: str) -> Job | None:
        """The one whose own address it is, even if the broker has since moved to another port."""
        if not (match := re.fullmatch(r"(?:\S*/)?workflows/([\w.-]+)/(\w+)", address)):
            return None
        with self._jobs.ledger.reading() as books:
            job = self._instance(books, [key_of("secret", match[2])])
        return job if job and job.process == match[1] else None

    def counter(self, name: str, secret: str, caller: Caller, view: str) -> "Counter":
        if secret:
            if not (job := self.instance_at(f"workflows/{name}/{secret}")):
                raise NotFound("no instance waits at this address; it may have ended")
            return Counter(self._jobs, name, self._workflows.program(job.definition), caller, view, job.id)
        deployment = self._workflows.deployment(name)
        if not (deployment.public or caller.may(Role.RUN)):
            raise Unauthorised("this workflow needs a token with the run role")
        return Counter(self._jobs, name, self._workflows.program(deployment.definition), caller, view)

    @staticmethod
    def _instance(books: Books, keys: Collection[str]) -> Job | None:
        """The one that holds most of the keys, and of equals the oldest."""
        counts = collections.Counter(books.holders(keys))
        found = [job for id in counts if (job := books.job(id))]
        return min(found, key=lambda job: (-counts[job.id], job.created)) if found else None

    def route(self, books: Books, message: Message) -> None:
        """To the instance that it names or correlates with; or a new one; or it waits for one to claim it."""
        deployment = self._workflows.deployment(message.process)
        program = self._workflows.program(deployment.definition)
        choices = arriving_keys(program, message)
        job = next(filter(None, (self._instance(books, keys) for keys in choices)), None)
        if not job and (keys := initial_keys(program, message)) is not None:
            job = Job(process=message.process, lane=Lane.INSTANCES, definition=deployment.definition)
            job.owner, job.view, job.opener = message.owner, message.view, message.id
            self._jobs.add(books, job)
            books.hold(job.id, keys)  # at once, for the messages that follow it closely
            self.claim_strays(books, job.id, keys)
            job = books.job(job.id)
        if job:
            books.release(job.id, choices[-1])  # it no longer merely waits, so the next such message is another's
            self._jobs.wake(books, job, message)
        else:
            books.post(message, "", self._expiry())
            books.hold(message.id, [_EARLY + key for keys in (*choices, [message.process]) for key in keys])

    def claim_strays(self, books: Books, id: str, keys: Collection[str]) -> None:
        for message in books.strays(books.holders([_EARLY + key for key in keys])):
            books.hold(message.id, ())
            if job := books.job(id):
                self._jobs.wake(books, job, message)

    def drop_strays(self, books: Books, process: str) -> None:
        for message in books.strays(books.holders([_EARLY + process])):
            books.hold(message.id, ())
            self.answer(books, message, Answer(failure=Failure(f"{{{OWN}}}cancelled", "the workflow was undeployed")))

    def taken(self, books: Books, message: Message) -> None:
        if message.message_id or message.answerable:
            books.settle(message.id, self._expiry())
        else:
            books.withdraw(message.id)

    def answer(self, books: Books, message: Message, answer: Answer) -> None:
        books.settle(message.id, self._expiry(), answer)
        if message.answerable and message.reply_to:
            body = soap.failure_body(answer.failure, answer.body) if answer.failure else answer.body
            call = {"to": message.reply_to, "body": body, "relates_to": message.message_id, "one_way": "true"}
            hosts = (urlsplit(message.reply_to).netloc,)  # which was checked when it came
            books.save(
                self._jobs.prepared("soap", call, owner=message.owner, hosts=hosts, retries=[1, 10, 60, 600]), new=True
            )

    def close(self, books: Books, job: Job, memory: str) -> None:
        """Nobody is left waiting for an instance that has ended, and what it did not take goes to another."""
        ending = Answer(failure=Failure(f"{{{OWN}}}{job.status}", job.message or f"the instance was {job.status}"))
        deployed = job.process in self._workflows.names()
        taken = [each.message for each in load_state(memory).requests if not each.replied]
        for message in (*taken, *books.inbox(job.id)):
            if message.step:
                books.withdraw(message.id)
            elif job.status is Status.CANCELLED or message.id == job.opener or message in taken or not deployed:
                self.answer(books, message, ending)
            else:
                try:
                    self.route(books, message)
                except (UsageError, Fault):
                    self.answer(books, message, ending)


@dataclass(frozen=True)
class Counter:
    """A workflow's endpoint, for one caller."""

    jobs: Jobs
    name: str
    program: Program
    caller: Caller
    view: str
    instance: str = ""

    def hand_in(self, body: list[Element], addressing: soap.Addressing) -> Answer | None:
        """It is stored before this returns. The answer, if the caller waits for one."""
        operation, mail = self._operation(body, addressing.action), self.jobs.workflows.mail
        message = Message(
            process=self.name,
            port_type=operation.port_type,
            operation=operation.name,
            parts=self.program.interfaces.parts(operation, operation.input, body),
            owner=self.caller.key,
            view=self.view,
            message_id=addressing.message_id,
            reply_to=addressing.reply_to,
            relates_to=addressing.relates_to,
            answerable=bool(operation.output),
        )
        if message.message_id:
            message.id = key_of(self.name, self.instance, self.caller.key, operation.name, message.message_id)
        if message.reply_to and (message.answerable or self.program.calls_back(operation)):
            self._check_callback(message.reply_to)
        try:
            with self.jobs.changing() as books:
                self._store(books, mail, message)
        except Fault as fault:
            raise UsageError(f"the message cannot be correlated: {fault.failure.reason}") from fault
        return self._awaited(message) if message.answerable and not message.reply_to else None

    def _store(self, books: Books, mail: Mail, message: Message) -> None:
        if books.has_seen(message.id):
            return
        if not self.instance:
            mail.route(books, message)
            if books.strays([message.id]) and books.count_strays() > MAX_STRAYS:
                raise UsageError(f"no instance waits for this message, and {MAX_STRAYS:,} such are already kept")
        elif (job := books.job(self.instance)) and not job.status.final:
            self.jobs.wake(books, job, message)

    def _operation(self, body: list[Element], action: str) -> Operation:
        fitting = [each for each in self.program.offered if self.program.interfaces.fits(each, body)]
        if not fitting:
            names = ", ".join(each.name for each in self.program.offered)
            raise UsageError(f"the message is the input of none of the operations of {self.name}: {names}")
        return next((each for each in fitting if each.action == action), fitting[0])

    def _check_callback(self, address: str) -> None:
        own = address.startswith(f"{self.jobs.base}/workflows/")
        named = self.jobs.home.connection(self.program.hosts, listed=self.caller.may(Role.RUN)).allows(address)
        if not (own or named):
            raise UsageError("ReplyTo must be at a host that the workflow names or, with a token, in allowed_hosts")

    def _awaited(self, message: Message) -> Answer:
        seconds = self.jobs.home.settings.timeout
        if answer := self.jobs.until(lambda books: books.answer(message.id), seconds):
            return answer
        with self.jobs.changing() as books:
            if books.strays([message.id]):
                books.hold(message.id, ())
                books.withdraw(message.id)
                raise UsageError(f"no instance took the message within {seconds:g} s, so it was withdrawn")
        raise ProviderError(f"the instance goes on, but gave no reply within {seconds:g} s; use ReplyTo for long work")
