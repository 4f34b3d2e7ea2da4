"""The interpreter's core: frames begin, end, fault and are stopped; links order them; events wake them."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from broker.model.job import Answer, Failure, Message, Texts
from broker.orchestrator.bpel.data import Data
from broker.orchestrator.bpel.nodes import Node
from broker.orchestrator.bpel.program import Program
from broker.orchestrator.bpel.state import Fault, Frame, Halt, State

Action = Callable[["Run", Frame], None]


class World(Protocol):
    """What an instance does to the outside. None of it happens until its new state is committed."""

    callback: str  # its own address
    patience: float  # seconds that it waits for a message
    most_activities: int

    def start(self, node: Node, process: str, inputs: Texts, caller: Mapping[str, str] = {}) -> str:
        ...

    def post(self, call: Texts, owner: str, after: str) -> str:
        ...

    def cancel(self, step: str) -> None:
        ...

    def answer(self, message: Message, answer: Answer, parts: Texts) -> None:
        ...

    def log(self, line: str) -> None:
        ...


def _finish(run: "Run", frame: Frame, *child: Frame) -> None:
    if not frame.children:
        run.finish(frame)


def _stop(run: "Run", frame: Frame) -> None:
    run.stop_children(frame)


class Handler(NamedTuple):
    """Of one kind of node."""

    start: Action
    after: Callable[["Run", Frame, Frame], None] = _finish  # a child has ended
    resume: Action | None = None  # its time has come, or its next round
    result: Callable[["Run", Frame, Message], None] | None = None  # its step has ended
    stop: Action = _stop  # it is told to end


class Run:
    def __init__(self, program: Program, state: State, world: World, handlers: Mapping[str, Handler]) -> None:
        self.program, self.state, self.world, self.callback = program, state, world, world.callback
        self._handlers = handlers
        self._agenda: list[
            tuple[Frame, Callable[..., None], tuple[object, ...]]
        ] = []  # a stack, so a branch runs until it must wait
        self.ended = False
        self.failure: Failure | None = None

    def node(self, frame: Frame) -> Node:
        return self.program.nodes[frame.node]

    def handler(self, frame: Frame) -> Handler:
        return self._handlers[self.node(frame).kind]

    def data(self, frame: Frame) -> Data:
        return Data(self, frame)

    def parent(self, frame: Frame) -> Frame:
        return self.state.frames[frame.parent]

    def ancestors(self, frame: Frame) -> Iterator[Frame]:
        while frame.parent:
            yield (frame := self.parent(frame))

    def children(self, frame: Frame) -> list[Frame]:
        return [self.state.frames[each] for each in frame.children]

    def addresses(self, data: Data, link: Node) -> list[str]:
        return [assigned] if (assigned := data.get(link).get("address")) else self.program.addresses(link)

    # The agenda

    def plan(self, frame: Frame, action: Callable[..., None], *more: object) -> None:
        self._agenda.append((frame, action, more))

    def work(self) -> None:
        """Until everything waits."""
        while self._agenda:
            frame, action, more = self._agenda.pop()
            if frame.id in self.state.frames and (action is Run._after or not frame.stopping):
                try:
                    action(self, frame, *more)
                except Fault as fault:
                    self.throw(frame, fault.failure)

    def yield_to_others(self, frame: Frame) -> None:
        self.state.yielded.append(frame.id)

    def next_round(self) -> None:
        if frame := self.state.frames.get(self.state.yielded.pop(0)):
            self.resume(frame)

    def resume(self, frame: Frame) -> None:
        assert (resume := self.handler(frame).resume)
        self.plan(frame, resume)

    # Beginning and ending

    def add(self, node: Node, parent: Frame | None) -> Frame:
        self.state.last_frame += 1
        frame = self.state.frames[self.state.last_frame] = Frame(
            self.state.last_frame, node.number, parent.id if parent else 0
        )
        if parent:
            parent.children.append(frame.id)
        return frame

    def begin(self, parent: Frame | None, *nodes: Node) -> list[Frame]:
        frames = [self.add(node, parent) for node in nodes]
        for frame in reversed(frames):
            self.plan(frame, Run.enter)
        return frames

    def enter(self, frame: Frame) -> None:
        node, data = self.node(frame), self.data(frame)
        links = {link["name"]: data.get(link).get("") for _, link in node.links("target")}
        if None in links.values() or (node.says("isolated") and self._isolated_elsewhere(frame)):
            return self.state.blocked.append(frame.id)
        self.state.activities += 1
        if self.state.activities > self.world.most_activities:
            raise Halt(f"{node.label} passed max_activities ({self.world.most_activities:,}) with no message between")
        statuses, condition = {name: each == "true" for name, each in links.items()}, node.first(
            "targets", "joinCondition"
        )
        if links and not (condition.expression.value(data, bound=statuses) if condition else any(statuses.values())):
            if not node.inherits("suppressJoinFailure"):
                raise Fault("joinFailure", f"the join condition of {node.label} is false")
            return self.leave(frame)
        return self.handler(frame).start(self, frame)

    def _isolated_elsewhere(self, frame: Frame) -> bool:
        own = {each.id for each in self.ancestors(frame)}
        return any(
            each.phase and each.id not in own and self.node(each).says("isolated")
            for each in self.state.frames.values()
        )

    def finish(self, frame: Frame) -> None:
        """It has done its work, and its links lead on."""
        node, data = self.node(frame), self.data(frame)
        for source, link in () if frame.stopping else node.links("source"):
            condition = source.first("transitionCondition")
            try:
                data.put(link, {"": str(not condition or condition.expression.truth(data)).lower()})
            except Fault as fault:  # which is no longer this activity's to handle
                return self.abort(frame, fault.failure)
        return self.leave(frame)

    def leave(self, frame: Frame) -> None:
        self.discard(frame)
        if not frame.parent:
            self.ended = True
        else:
            self.plan(self.parent(frame), Run._after, frame)

    def _after(self, frame: Frame, child: Frame) -> None:
        if not frame.stopping or self.node(frame).kind in ("scope", "process"):
            self.handler(frame).after(self, frame, child)
        elif not frame.children:
            self.leave(frame)

    def discard(self, frame: Frame) -> None:
        """It has no children, and its parent is not told."""
        self.skip(frame, self.node(frame))
        del self.state.frames[frame.id]
        if frame.parent:
            self.parent(frame).children.remove(frame.id)
        if frame.step:
            self.world.cancel(frame.step)

    def skip(self, frame: Frame, *nodes: Node) -> None:
        """They will not run, so the links that leave them and are not yet set are false."""
        data = self.data(frame)
        for link in (each for node in nodes for each in node.leaving if not data.get(each)):
            data.put(link, {"": "false"})
        if any(node.leaving or node.says("isolated") for node in nodes):
            blocked, self.state.blocked = self.state.blocked, []
            waiting = filter(None, map(self.state.frames.get, blocked))
            self._agenda[:0] = [(each, Run.enter, ()) for each in waiting][::-1]

    # Faults

    def throw(self, frame: Frame, failure: Failure) -> None:
        """The nearest scope stops what runs in it, and then handles the fault. It takes only the first."""
        scope = next(
            each
            for each in (frame, *self.ancestors(frame))
            if self.node(each).kind in ("scope", "process") and each.phase
        )
        if not scope.pending:
            scope.pending = failure
            self.stop_children(scope)

    def abort(self, frame: Frame, failure: Failure) -> None:
        """It ends by a fault that it hands on."""
        if not frame.parent:
            self.failure = failure
        elif not frame.stopping:
            self.discard(frame)
            return self.throw(self.parent(frame), failure)
        return self.leave(frame)

    def stop_children(self, frame: Frame) -> None:
        """Its handler's `after` follows, once they have all gone."""
        if not frame.children:
            self.plan(frame, Run._after, frame)
        for child in self.children(frame):
            if not child.stopping:
                child.stopping, child.due = True, None
                self.handler(child).stop(self, child)

    def wait_until(self, frame: Frame, timer: Node) -> None:
        frame.due = timer.expression.moment(self.data(frame), time.time())
