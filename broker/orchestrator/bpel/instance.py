"""An instance as a job: it is loaded, takes its events in the order in which they happened, and is stored again."""

import time
from collections.abc import Mapping
from functools import partial
from urllib.parse import urlsplit

from msgspec import json

from broker.formats import tree
from broker.model.errors import BrokerError, UsageError
from broker.model.job import OWN, Answer, Failure, Message, Status, Texts
from broker.orchestrator.bpel import inbound
from broker.orchestrator.bpel.groups import GROUP_HANDLERS
from broker.orchestrator.bpel.inbound import INBOUND_HANDLERS
from broker.orchestrator.bpel.nodes import Node
from broker.orchestrator.bpel.outbound import OUTBOUND_HANDLERS
from broker.orchestrator.bpel.run import Run
from broker.orchestrator.bpel.scopes import SCOPE_HANDLERS
from broker.orchestrator.bpel.state import Fault, Frame, Halt, load_state
from broker.orchestrator.bpel.structured import HANDLERS
from broker.orchestrator.jobs.engine import MAX_DEPTH
from broker.orchestrator.jobs.process import RETRIES, Later, Task
from broker.registry.ledger import Books

SLICE = 0.05  # seconds, after which other instances get their turn
MAX_STATE = 64 << 20
_HANDLERS = HANDLERS | SCOPE_HANDLERS | INBOUND_HANDLERS | OUTBOUND_HANDLERS | GROUP_HANDLERS


class Instance:
    def __init__(self, task: Task) -> None:
        self._task, self._job, self._jobs, self._mail = task, task.job, task.jobs, task.jobs.workflows.mail
        self._program, self._state = task.jobs.workflows.program(task.job.definition), load_state(task.memory)
        self.callback = f"{task.jobs.base}/workflows/{task.job.process}/{self._state.secret}"
        self.patience, self.most_activities = task.settings.wait_hours * 3600, task.settings.max_activities
        self._run, self._inbox = Run(self._program, self._state, self, _HANDLERS), list(task.inbox)

    def advance(self) -> Texts | Later:
        run, state, deadline, busy = self._run, self._state, time.monotonic() + SLICE, False
        if not self._task.memory:
            run.begin(None, self._program.root)
        if not (state.started or self._job.opener):
            self._inbox.insert(0, self._opening())
        try:
            run.work()
            while not run.ended and (busy := self._next_event()) and time.monotonic() < deadline:
                run.work()
            run.work()
        except Halt as halt:
            run.ended, run.failure = True, Failure(f"{{{OWN}}}terminated", str(halt))
        self._task.memory = json.encode(state).decode()
        if len(self._task.memory) > MAX_STATE:
            raise BrokerError(f"the instance's state grew past {MAX_STATE >> 20} MB")
        if run.ended:
            return self._outcome()
        self._task.deferred.append(partial(self._publish, keys=inbound.keys(run)))
        alarms = [each.due for each in state.frames.values() if each.due is not None] + [time.time()] * busy
        return Later(min(alarms) if alarms else None)

    def _opening(self) -> Message:
        """For one that was started as a process."""
        operation = self._program.offered[0]
        try:
            parts = self._program.parts_of(
                self._job.inputs | {each: self._jobs.link(self._job.id, each) for each in self._job.uploads}
            )
        except ValueError as error:
            raise UsageError(f"an input cannot be written as XML: {error}") from error
        facts = {"port_type": operation.port_type, "operation": operation.name, "answerable": bool(operation.output)}
        return Message(id=self._job.id, parts=parts, received=self._job.created, **facts)  # type: ignore[arg-type]

    def _next_event(self) -> bool:
        run, frames = self._run, self._state.frames.values()
        alarm = min(
            (each for each in frames if each.due is not None and each.due <= time.time()),
            key=lambda each: each.due or 0,
            default=None,
        )
        listening = inbound.listeners(run)
        for message in self._inbox:
            if alarm and alarm.due is not None and alarm.due < message.received:
                break
            if self._taken(message, listening):
                self._inbox.remove(message)
                return True
        if alarm:
            alarm.due = None
            run.resume(alarm)
        elif self._state.yielded:
            run.next_round()
        else:
            return False
        return True

    def _taken(self, message: Message, listening: list[Frame]) -> bool:
        takers = [] if message.step else inbound.takers(self._run, message, listening)
        if takers or message.step:
            self._task.deferred.append(partial(self._mail.taken, message=message))
        if takers:
            inbound.deliver(self._run, message, takers)
        elif frame := next(
            (each for each in self._state.frames.values() if message.step and each.step == message.step), None
        ):
            node, frame.step, frame.due = self._run.node(frame), "", None
            self.log(f"{node.label} {'failed: ' + message.failure.reason if message.failure else 'is done'}")
            self._state.done.add(node.number)
            self._job.progress = len(self._state.done) / (
                1 + sum(each.kind in OUTBOUND_HANDLERS for each in self._program.nodes)
            )
            assert (result := self._run.handler(frame).result)
            self._run.plan(frame, result, message)
        return bool(takers or message.step)

    def _publish(self, books: Books, keys: set[str]) -> None:
        books.hold(self._job.id, keys)
        self._mail.claim_strays(books, self._job.id, keys)

    def _outcome(self) -> Texts:
        if failure := self._run.failure:
            data = "".join(
                each if tree.parse(each.encode()).tag != "value" else "" for each in (failure.parts or {}).values()
            )
            for request in (each for each in self._state.requests if not each.replied):
                self.answer(request.message, Answer(data, failure), {})
            self._task.memory = ""
            raise BrokerError(_in_words(failure))
        if self._state.refusal:
            raise BrokerError(self._state.refusal)
        return self._state.outputs or {"status": Status.SUCCEEDED}

    # The world, as the interpreter sees it

    def start(self, node: Node, process: str, inputs: Texts, caller: Mapping[str, str] = {}) -> str:
        facts: dict[str, object] = {
            "owner": self._job.owner,
            "view": self._job.view,
            "parent": self._job.id,
            "label": node.label,
            **caller,
        }
        if node["retries"]:
            facts["retries"] = [min(5 * 2**each, 3600) for each in range(int(node["retries"]))]
        try:
            step = self._jobs.prepared(process, inputs, hosts=self._program.hosts, depth=self._job.depth + 1, **facts)
        except UsageError as error:
            raise Fault(f"{{{OWN}}}stepFailed", f"{node['name'] or process}: {error}") from error
        if step.depth > MAX_DEPTH:
            raise Halt(f"workflows run one another more than {MAX_DEPTH} deep")
        self.log(f"{node.label} has started")
        self._task.deferred.append(partial(self._jobs.add, job=step))
        return step.id

    def post(self, call: Texts, owner: str, after: str) -> str:
        """A message to a member, which outlives the instance."""
        facts = {"owner": owner, "label": self._job.process, "hosts": (urlsplit(call["to"]).netloc,)}
        job = self._jobs.prepared("soap", call, retries=list(RETRIES), **facts)
        self._task.deferred.append(partial(self._jobs.add_after, job=job, earlier=after))
        return job.id

    def cancel(self, step: str) -> None:
        def cancel(books: Books) -> None:
            if (job := books.job(step)) and not job.status.final:
                self._jobs.end(books, job, Status.CANCELLED, "its workflow no longer waits for it")

        self._task.deferred.append(cancel)

    def answer(self, message: Message, answer: Answer, parts: Texts) -> None:
        self._task.deferred.append(partial(self._mail.answer, message=message, answer=answer))
        if message.id in (self._job.id, self._job.opener):
            output = self._program.interfaces.operations[message.port_type][message.operation].output
            self._state.refusal = _in_words(answer.failure) if answer.failure else ""
            self._state.outputs = {} if answer.failure else self._program.fields_of(output, parts)

    def log(self, line: str) -> None:
        self._task.lines.append(line)


def _in_words(failure: Failure) -> str:
    name = failure.name.rpartition("}")[2]
    return failure.reason if name in ("stepFailed", "terminated") else ": ".join(filter(None, (name, failure.reason)))


def advance(task: Task) -> Texts | Later:
    return Instance(task).advance()
