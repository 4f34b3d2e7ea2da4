"""Changes to the catalogue become events, while anyone subscribes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from broker.model.event import Happening
from broker.model.fields import Field
from broker.model.query import Is
from broker.model.time import Period
from broker.registry.catalogue import Catalogue, changes_of
from broker.registry.state import State


def _is_wanted(state: State) -> bool:
    with state.ledger.reading() as books:
        return bool(books.journal.count())


def announce(state: State, source: str, *ids: list[str]) -> None:
    """Those that were added, changed and withdrawn."""
    if _is_wanted(state):
        with state.ledger.writing() as books:
            for kind, each in zip((Happening.ADDED, Happening.CHANGED, Happening.WITHDRAWN), ids, strict=True):
                books.journal.append(source, kind, each)


@contextmanager
def announcing(state: State, catalogue: Catalogue, source: str) -> Iterator[None]:
    """Records and events are in two stores. So if work on a source is cut short, the next tells of what it changed."""
    if since := state.unannounced.find(source):
        told: dict[bool, list[str]] = {False: [], True: []}
        for each in changes_of(catalogue, Is(Field.SOURCE, (source,)), Period(since)):
            told[each.withdrawn].append(each.record.id)
        announce(state, source, [], *told.values())
    if marked := since or _is_wanted(state):
        state.unannounced.put(source, datetime.now(UTC).replace(microsecond=0))
    yield
    if marked:
        state.unannounced.remove(source)
