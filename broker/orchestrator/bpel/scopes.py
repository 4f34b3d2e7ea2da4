"""Scopes, and what their handlers of faults, compensation and termination do.

A scope's phase is `running`, and then perhaps `catching` or `terminating`. One that has completed comes back,
`compensating`, if that is asked of it.
"""

from broker.model.job import Answer, Failure, Texts
from broker.orchestrator.bpel.nodes import BPEL, HANDLERS, Node
from broker.orchestrator.bpel.run import Handler, Run
from broker.orchestrator.bpel.state import Completed, Fault, Frame, Halt


def _start(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    try:
        for variable in node.all("variables", "variable"):
            if source := variable.first("from"):
                data.assign(variable, data.source(source))
    except Fault as fault:
        return run.abort(frame, Fault("scopeInitializationFailure", fault.failure.reason).failure)
    frame.phase = "running"
    run.begin(frame, *node.activities)
    return listen(run, frame) if run.state.started else None


def listen(run: Run, frame: Frame) -> None:
    """Event handlers are enabled once the instance has its first message, which they may need."""
    run.begin(frame, *(each for group in run.node(frame).all("eventHandlers") for each in group.children))


def _after(run: Run, frame: Frame, child: Frame) -> None:
    node = run.node(frame)
    if child.node == node.activities[0].number:
        for each in run.children(frame):
            if run.node(each).kind in ("onEvent", "onAlarm"):
                run.discard(each)
    if frame.children:
        return
    if failure := frame.pending:
        frame.pending = None
        _handle(run, frame, failure)
    elif frame.stopping and frame.phase == "running":
        frame.phase = "terminating"
        run.begin(frame, node.only("terminationHandler"))
    else:
        _complete(run, frame)


def _stop(run: Run, frame: Frame) -> None:
    """One that is handling a fault may finish that."""
    if frame.phase != "catching":
        run.stop_children(frame)


def _handle(run: Run, frame: Frame, failure: Failure) -> None:
    node, standard = run.node(frame), failure.name.startswith(f"{{{BPEL}}}")
    if standard and node.inherits("exitOnStandardFault") and not failure.name.endswith("}joinFailure"):
        raise Halt(f"the instance was terminated on the standard fault {failure.name.partition('}')[2]}")
    if frame.phase != "running":
        return run.abort(frame, failure)
    frame.phase, frame.failure = "catching", failure
    handler, value = _catch_for(run, node, failure)
    run.skip(frame, node.activities[0])
    (catching,) = run.begin(frame, handler)
    catching.values = {variable.number: value for variable in handler.declared.values()}
    return None


def _catch_for(run: Run, scope: Node, failure: Failure) -> tuple[Node, Texts]:
    """By its name and then without; each by its data's type, by its only element, and then with no variable."""
    parts, declared = failure.parts or {}, run.program.interfaces.messages.get(failure.type, {})
    forms: dict[str, Texts] = {failure.type: parts} if failure.type else {}
    forms |= {part.element: {"": parts[name]} for name, part in declared.items() if len(declared) == 1 and part.element}
    forms[""] = {}
    for name in (failure.name, ""):
        for type, value in forms.items():
            for each in scope.all("faultHandlers", "catch"):
                if (each.qualified("faultName"), "".join(one.type for one in each.declared.values())) == (name, type):
                    return each, value
    return scope.only("faultHandlers", "catchAll"), {}


def _complete(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    own = [each for each in run.state.requests if frame.id in (each.exchange[0], each.link[0])]
    run.state.requests = [each for each in run.state.requests if not (each.replied and each in own)]
    if unanswered := [each for each in own if not each.replied]:
        fault = Fault("missingReply", f"{node.label} ended before {unanswered[0].message.operation} was answered")
        for request in unanswered:
            run.state.requests.remove(request)
            run.world.answer(request.message, Answer(failure=fault.failure), {})
        raise fault
    outer = next((each for each in run.ancestors(frame) if run.node(each).kind in ("scope", "process")), None)
    undoable = frame.completed or not node.only("compensationHandler").says("implicit")
    if outer and undoable and frame.phase == outer.phase == "running":
        outer.completed.append(Completed(frame.node, frame.values, frame.completed))
    run.finish(frame)


def _handled_scope(run: Run, frame: Frame, kinds: tuple[str, ...]) -> Frame:
    return run.parent(next(each for each in run.ancestors(frame) if run.node(each).kind in kinds))


def _compensate(run: Run, frame: Frame, *ended: Frame) -> None:
    """The latest first, and each only once."""
    completed, target = _handled_scope(run, frame, HANDLERS).completed, run.node(frame)["target"]
    places = (
        at for at in reversed(range(len(completed))) if target in ("", run.program.nodes[completed[at].node]["name"])
    )
    if (at := next(places, None)) is None:
        return run.finish(frame)
    done = completed.pop(at)
    scope = run.add(run.program.nodes[done.node], frame)
    scope.phase, scope.values, scope.completed = "compensating", done.values, done.inner
    run.begin(scope, run.node(scope).only("compensationHandler"))
    return None


def _rethrow(run: Run, frame: Frame) -> None:
    assert (failure := _handled_scope(run, frame, ("catch", "catchAll")).failure)
    raise Fault(failure)


SCOPE_HANDLERS = {
    **dict.fromkeys(("scope", "process"), Handler(_start, _after, stop=_stop)),
    **dict.fromkeys(("compensate", "compensateScope"), Handler(_compensate, _compensate)),
    "rethrow": Handler(_rethrow),
}
