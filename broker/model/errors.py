"""Every failure that the broker explains to its user.

BrokerError
├── UsageError      the request is wrong
│   ├── BadParameter and one of its parameters is to blame
│   └── NotFound    it names something that does not exist, or that the caller may not see
├── Unauthorised    the token is unknown, or lacks a role
├── Unavailable     one of the broker's own stores or its disk cannot be used just now
│   └── TooMany     the caller must slow down
├── FormatError     a document cannot be read, or data cannot be written in a format
│   └── Fault       the document is a service's error report
├── ProviderError   a provider did not deliver
└── PartialResult   some of the answer is missing; the rest is attached
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Problem(NamedTuple):
    """One thing that is missing from an answer, and why."""

    item: str
    reason: str

    def __str__(self) -> str:
        return f"{self.item}: {self.reason}" if self.item else self.reason


class Notice(Problem):
    """Something for the operator to know, which leaves nothing missing."""


class BrokerError(Exception):
    pass


class UsageError(BrokerError, ValueError):
    pass


class BadParameter(UsageError):
    def __init__(self, parameter: str, message: str, code: str = "") -> None:
        super().__init__(message)
        self.parameter = parameter[:100]
        self.code = code  # where the protocol has its own word for this mistake


@contextmanager
def blaming(parameter: str) -> Iterator[None]:
    """Name the parameter in any mistake that is found inside."""
    try:
        yield
    except (BadParameter, NotFound):
        raise
    except UsageError as error:
        raise BadParameter(parameter, f"{parameter}: {error}") from error


class NotFound(UsageError):
    pass


class Unauthorised(BrokerError):
    pass


class Unavailable(BrokerError):
    retry_after = 5


class TooMany(Unavailable):
    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class FormatError(BrokerError):
    pass


class Fault(FormatError):
    pass


class ProviderError(BrokerError):
    pass


class PartialResult(BrokerError):
    def __init__(self, data: Any, problems: Sequence[Problem]) -> None:
        super().__init__(f"the answer is partial ({summarise(problems)}); pass allow_partial=True to take it")
        self.data = data
        self.problems = list(problems)


def whole(data: T, problems: Sequence[Problem], allow_partial: bool) -> T:
    if problems and not allow_partial:
        raise PartialResult(data, problems)
    return data


def partial_notice(problems: Sequence[Problem]) -> dict[str, Any]:
    """What a JSON reply says when it is not whole."""
    return {"partial": True, "problems": list(map(str, problems))} if problems else {}


def summarise(items: Sequence[object], most: int = 5) -> str:
    rest = f"; and {len(items) - most} more" if len(items) > most else ""
    return "; ".join(map(str, items[:most])) + rest
