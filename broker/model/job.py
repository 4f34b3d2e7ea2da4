"""Work that outlives its request. Times are in seconds since 1970."""

import secrets
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field

OWN = "urn:hydrobroker:workflow"  # the namespace of our faults and activities
MAX_LOG = 200  # the latest lines are kept
Texts = dict[str, str]


def new_id() -> str:
    """It cannot be guessed."""
    return secrets.token_hex(16)


def timestamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Status(StrEnum):
    ACCEPTED = "accepted"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self in (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)


class Lane(StrEnum):
    """Each has threads of its own, so that no kind of work holds up another."""

    INSTANCES = "instances"
    DATA = "data"
    CALLS = "calls"


class Parameter(NamedTuple):
    name: str
    title: str = ""
    type: str = "string"  # XML Schema's, or `file`
    required: bool = False
    default: str = ""


STATUS = Parameter("status", "How it ended")  # for what declares no output, as WPS demands one


class Job(Struct, kw_only=True):
    process: str
    lane: Lane
    id: str = field(default_factory=new_id)
    owner: str = ""  # nobody's, if it was started without a token
    view: str = ""
    label: str = ""
    parent: str = ""  # the workflow instance whose step it is
    successor: str = ""  # the job that starts when it has ended
    depth: int = 0  # of such parents
    opener: str = ""  # of a workflow: the message that started it
    definition: str = ""  # of a workflow: the version that it started with
    hosts: tuple[str, ...] = ()  # which its workflow names
    notify: dict[Status, tuple[str, ...]] = {}  # who is told of which end
    inputs: Texts = {}
    uploads: tuple[str, ...] = ()  # the inputs that are files in its folder
    asked: Texts = {}  # how its caller wants the results
    status: Status = Status.ACCEPTED
    progress: float = 0
    message: str = ""  # why it failed
    refused: bool = False  # and that was its caller's mistake
    log: list[tuple[float, str]] = []
    outputs: Texts = {}
    files: Texts = {}  # media types, by name
    shared: bool = False  # its files hold only public data, so their links need no token
    retries: list[float] = []  # seconds before each further try
    interruptions: int = 0  # in a row, by the death of its worker
    worker: str = ""
    created: float = field(default_factory=time.time)
    updated: float = 0
    due: float | None = 0
    expires: float | None = None

    def note(self, text: str) -> None:
        self.log = [*self.log, (time.time(), text[:2000])][-MAX_LOG:]


class Failure(Struct, frozen=True):
    """A fault, as a workflow sees it."""

    name: str  # qualified
    reason: str = ""
    parts: Texts | None = None
    type: str = ""  # of those: a message, an element or a type


class Message(Struct, kw_only=True):
    """To a job: a partner's request, or the end of one of its steps."""

    id: str = field(default_factory=new_id)
    process: str = ""
    port_type: str = ""
    operation: str = ""
    parts: Texts = {}
    owner: str = ""
    view: str = ""
    message_id: str = ""  # these three are WS-Addressing's
    reply_to: str = ""
    relates_to: str = ""
    answerable: bool = False
    step: str = ""  # the job that has ended
    failure: Failure | None = None
    received: float = field(default_factory=time.time)


class Answer(Struct, frozen=True):
    body: str = ""  # XML: of the reply, or of the fault's detail
    failure: Failure | None = None
