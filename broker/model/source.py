"""A provider, as the operator registered it."""

import re
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from broker.model.errors import Problem, UsageError

# The HTTP header that lists the brokers that a search has passed. With `*`, no live source is asked.
VIA = "Hydrobroker-Via"


class Bookmark(NamedTuple):
    """Where a source's list of changes goes on from."""

    place: str  # in the accessor's own terms
    last_full: datetime  # when the source was last listed whole


class Source(Struct, frozen=True):
    id: str
    type: str
    url: str
    settings: dict[str, str] = {}  # (msgspec copies it)
    private: bool = False
    harvested: datetime | None = None  # when a harvest last succeeded, if only in part
    bookmark: Bookmark | None = None

    @property
    def live(self) -> bool:
        """Whether it is asked at search time, and never harvested."""
        return self.settings.get("mode") == "live"


class HarvestReport(Struct):
    source: str
    started: datetime
    finished: datetime
    incremental: bool = False  # only changes were listed
    records: int = 0
    added: int = 0
    changed: int = 0
    withdrawn: int = 0
    held: int = 0  # no longer listed, and too many to withdraw unasked
    problems: list[Problem] = []
    warnings: list[Problem] = []
    broken: bool = False  # nothing could be listed


def check_name(name: str, what: str) -> str:
    """Names go into ids, URLs and file names."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name.startswith("gs-view-"):
        raise UsageError(f"{name!r} cannot name a {what}: use up to 64 letters, digits, '-', '_' and '.'")
    return name
