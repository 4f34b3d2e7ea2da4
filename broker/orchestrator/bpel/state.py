"""All that an instance is, between two events."""

from msgspec import Struct, field, json

from broker.model.job import Failure, Message, Texts, new_id
from broker.orchestrator.bpel.nodes import BPEL


class Fault(Exception):
    def __init__(self, name: str | Failure, reason: str = "") -> None:
        """A name with no namespace is one of the standard's."""
        self.failure = (
            name if isinstance(name, Failure) else Failure(name if "}" in name else f"{{{BPEL}}}{name}", reason)
        )


class Halt(Exception):
    """The instance ends at once, and no handler runs."""


class Completed(Struct, omit_defaults=True):
    """A scope as it ended, for its compensation."""

    node: int
    values: dict[int, Texts]
    inner: list["Completed"]


class Frame(Struct, omit_defaults=True):
    """An activity that has begun."""

    id: int
    node: int
    parent: int
    children: list[int] = []
    phase: str = ""
    counts: dict[str, int] = {}
    values: dict[int, Texts] = {}  # by their declarations: variables, partner links, correlation sets and links
    completed: list[Completed] = []
    failure: Failure | None = None  # which a scope is handling
    pending: Failure | None = None  # which it will handle once its children have stopped
    stopping: bool = False
    due: float | None = None
    step: str = ""  # the job that it waits for


class Request(Struct):
    """One that awaits its reply."""

    message: Message
    exchange: tuple[int, int]  # the frame that holds it, and its declaration
    link: tuple[int, int]
    replied: bool = False  # with more messages to come


class State(Struct, omit_defaults=True):
    secret: str = field(default_factory=new_id)  # in its callback address
    frames: dict[int, Frame] = {}
    last_frame: int = 0
    started: bool = False  # its first message has been taken
    blocked: list[int] = []  # by links, or by an isolated scope
    yielded: list[int] = []  # loops, which let others go between their rounds
    requests: list[Request] = []
    activities: int = 0  # since its last message
    done: set[int] = set()  # steps and invocations, for its progress
    outputs: Texts = {}
    refusal: str = ""  # the fault with which it answered its first message


def load_state(memory: str) -> State:
    return json.decode(memory, type=State) if memory else State()
