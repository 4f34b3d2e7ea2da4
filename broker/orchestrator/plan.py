"""Access plans. Each step declares what it takes and gives, and the plan is the chain that gives what is asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from broker import plugins
from broker.model.errors import UsageError
from broker.model.record import Kind, Record
from broker.ontology.concepts import Ontology
from broker.orchestrator.wanted import CANONICAL, ORIGINAL, Wanted

if TYPE_CHECKING:
    from broker.model.series import Mask, Times
    from broker.orchestrator.windows import Ledger

DOWNLOADED = "downloaded"  # what every chain starts from


@dataclass(frozen=True)
class Task:
    """What a transformer knows, besides the data."""

    record: Record
    wanted: Wanted
    visible: Callable[["Times", bool], "Mask"]  # which times, or date labels, the view lets through
    ontology: Ontology
    ledger: "Ledger | None" = None  # of changes, where the values are cached


@dataclass(frozen=True)
class Transformer:
    name: str
    kind: Kind
    takes: tuple[str, ...]
    gives: str
    apply: Callable[[Any, Task], Any]


@dataclass(frozen=True)
class Plan:
    transformers: Sequence[Transformer]
    format: str

    def __str__(self) -> str:
        last = [f"convert to {self.format}"] if self.format else []
        return " > ".join(["download", *(step.name for step in self.transformers), *last])

    def run(self, downloaded: Any, task: Task) -> Any:
        for step in self.transformers:
            downloaded = step.apply(downloaded, task)
        return downloaded


def plan(kind: Kind, wanted: Wanted) -> Plan:
    if kind is Kind.METADATA:
        raise UsageError("it is a metadata record, which has no values")
    if kind is Kind.GRID and (wanted.format not in ("", "netcdf") or wanted.unit not in (CANONICAL, ORIGINAL)):
        raise UsageError("a grid is served as NetCDF, in its own unit")
    if kind is Kind.GRID and wanted.traits(kind) != ["subset"]:
        raise UsageError("a grid is served as it is: every, max_points and changed_since are for series")
    steps: list[Transformer] = [plugins.load("transformers", name) for name in plugins.names("transformers")]
    givers = {step.gives: step for step in steps if step.kind is kind}
    chain: list[Transformer] = []

    def provide(trait: str, waiting: tuple[str, ...]) -> None:
        if trait == DOWNLOADED or any(step.gives == trait for step in chain):
            return
        if trait not in givers or trait in waiting:
            raise UsageError(f"no chain of transformers makes a {kind} {trait}")
        for needed in givers[trait].takes:
            provide(needed, (*waiting, trait))
        chain.append(givers[trait])

    for trait in wanted.traits(kind):
        provide(trait, ())
    return Plan(chain, wanted.format)
