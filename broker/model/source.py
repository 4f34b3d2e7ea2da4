"""A provider, as the operator registered it."""

import re
from datetime import datetime

from msgspec import Struct

from broker.model.errors import Problem, UsageError


class Source(Struct, frozen=True):
    id: str
    type: str
    url: str
    settings: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    private: bool = False
    harvested: datetime | None = None  # when a harvest last succeeded, if only in part


class HarvestReport(Struct):
    source: str
    finished: datetime
    records: int = 0
    added: int = 0
    changed: int = 0
    withdrawn: int = 0
    problems: list[Problem] = []  # noqa: RUF012
    warnings: list[Problem] = []  # noqa: RUF012
    broken: bool = False  # nothing could be listed


def check_name(name: str, what: str) -> str:
    """Names go into ids, URLs and file names."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name.startswith("gs-view-"):
        raise UsageError(f"{name!r} cannot name a {what}: use up to 64 letters, digits, '-', '_' and '.'")
    return name
