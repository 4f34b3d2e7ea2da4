"""Activities that order others, and the basic ones that need no partner."""

from broker.model.job import OWN, Failure
from broker.orchestrator.bpel.expressions import text_of
from broker.orchestrator.bpel.nodes import Node
from broker.orchestrator.bpel.run import Handler, Run
from broker.orchestrator.bpel.state import Fault, Frame, Halt

MAX_BRANCHES = 1000  # of a parallel forEach


def _sequence(run: Run, frame: Frame, *ended: Frame) -> None:
    at = frame.counts["next"] = frame.counts.get("next", -1) + 1
    if not run.begin(frame, *run.node(frame).activities[at : at + 1]):
        run.finish(frame)


def _holds(run: Run, frame: Frame, branch: Node) -> bool:
    return branch.kind == "else" or branch.only("condition").expression.truth(run.data(frame))


def _if(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    branches = [node, *node.all("elseif"), *node.all("else")]
    chosen = next((each for each in branches if _holds(run, frame, each)), None)
    run.skip(frame, *(each.activities[0] for each in branches if each is not chosen))
    if not run.begin(frame, *chosen.activities if chosen else ()):
        run.finish(frame)


def _again(run: Run, frame: Frame, ended: Frame) -> None:
    run.yield_to_others(frame)


def _loop(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    if _holds(run, frame, node) == (node.kind == "while"):
        run.begin(frame, *node.activities)
    else:
        run.finish(frame)


def _for_each(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    first, last = (node.only(each).expression.count(data) for each in ("startCounterValue", "finalCounterValue"))
    total, branches = max(last - first + 1, 0), node.first("completionCondition", "branches")
    frame.counts = {"next": first, "last": last} | ({"needed": branches.expression.count(data)} if branches else {})
    if frame.counts.get("needed", 0) > total:
        raise Fault("invalidBranchCondition", f"{frame.counts['needed']} branches must end, of {total}")
    if node.says("parallel") and total > MAX_BRANCHES:
        raise Halt(f"{node.label} would run {total:,} branches at once, and may run {MAX_BRANCHES:,}")
    _next_branches(run, frame)


def _next_branches(run: Run, frame: Frame) -> None:
    node, counts = run.node(frame), frame.counts
    counters, scope = range(counts["next"], counts["last"] + 1), node.activities[0]
    if counts.get("needed") == 0 or not counters:
        return run.finish(frame)
    counters = counters if node.says("parallel") else counters[:1]
    for counter, branch in zip(counters, run.begin(frame, *[scope] * len(counters)), strict=True):
        branch.values[scope.declared["variable", node["counterName"]].number] = {"": f"<value>{counter}</value>"}
    counts["next"] = counters.stop
    return None


def _branch_ended(run: Run, frame: Frame, branch: Frame) -> None:
    counts, condition = frame.counts, run.node(frame).first("completionCondition", "branches")
    if condition and counts["needed"] and not (branch.failure and condition.says("successfulBranchesOnly")):
        counts["needed"] -= 1
    if counts.get("needed") == 0 and frame.children:
        run.stop_children(frame)
    elif counts.get("needed") and not frame.children and counts["next"] > counts["last"]:
        raise Fault("completionConditionFailure", f"{counts['needed']} more branches should have succeeded")
    elif not frame.children:
        run.yield_to_others(frame)


def _assign(run: Run, frame: Frame) -> None:
    """All of its copies, or none."""
    node, data = run.node(frame), run.data(frame)
    try:
        for copy in node.all("copy"):
            data.copy(copy)
        for changed in {run.program.nodes[number] for _, number, _ in data.undo} if node.says("validate") else ():
            if changed.kind == "variable":
                data.validate(changed)
    except Fault:
        for holder, number, value in reversed(data.undo):
            holder.values[number] = value
        raise
    run.finish(frame)


def _validate(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    for name in node["variables"].split():
        run.data(frame).validate(node.named("variable", name))
    run.finish(frame)


def _throw(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    name, reason = node.qualified("faultName"), f"thrown by {node.label}"
    if not node["faultVariable"]:
        raise Fault(name, reason)
    variable = node.named("variable", node["faultVariable"])
    parts = data.message(variable) if variable["messageType"] else {"": data.xml(variable)}
    if name == f"{{{OWN}}}stepFailed" and variable["type"]:
        reason = text_of(data.element(variable))
    raise Fault(Failure(name, reason, parts, variable.type))


def _log(run: Run, frame: Frame) -> None:
    run.world.log(text_of(run.node(frame).expression.value(run.data(frame))))
    run.finish(frame)


def _exit(run: Run, frame: Frame) -> None:
    raise Halt(f"the instance was terminated by {run.node(frame).label}")


def _wait(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    run.wait_until(frame, node.first("for") or node.only("until"))


def _begin_body(run: Run, frame: Frame) -> None:
    run.begin(frame, *run.node(frame).activities)


HANDLERS = {
    "sequence": Handler(_sequence, _sequence),
    "flow": Handler(_begin_body),
    "if": Handler(_if),
    "while": Handler(_loop, _again, _loop),
    "repeatUntil": Handler(_begin_body, _again, _loop),
    "forEach": Handler(_for_each, _branch_ended, _next_branches),
    "assign": Handler(_assign),
    "validate": Handler(_validate),
    "throw": Handler(_throw),
    "log": Handler(_log),
    "exit": Handler(_exit),
    "wait": Handler(_wait, resume=Run.finish),
    "empty": Handler(Run.finish),
    **dict.fromkeys(("catch", "catchAll", "compensationHandler", "terminationHandler"), Handler(_begin_body)),
}
