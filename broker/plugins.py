"""Accessors, formats, profilers, steps and transformers are found through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from broker.model.errors import UsageError


@cache
def _entries(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"hydrobroker.{group}")}


def names(group: str) -> list[str]:
    return sorted(_entries(group))


@cache
def load(group: str, name: str) -> Any:
    if name not in _entries(group):
        raise UsageError(f"{name!r} is not among the {group}: {', '.join(names(group))}")
    return _entries(group)[name].load()
