"""One live source's results for one query: what to ask it, and which of its answers to believe."""

from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from broker.accessors.base import Asking, LiveAccessor, LivePage
from broker.model import query as q
from broker.model.errors import Problem
from broker.model.fields import Field, Sort
from broker.model.query import EVERYTHING, NOTHING, Query
from broker.model.record import Entry, Record, live_id, live_identifier
from broker.model.text import distinct
from broker.ontology.concepts import Ontology
from broker.orchestrator.harvest import prepared
from broker.orchestrator.providers import Provider
from broker.registry.embedded.matching import matches


def _is_wordy(leaf: Query) -> bool:
    """Each catalogue has its own idea of a word, and of the text that it searches."""
    return isinstance(leaf, q.Text | q.WordsLike) or (isinstance(leaf, q.Is) and leaf.field is Field.CONCEPT)


class Feed:
    def __init__(self, provider: Provider, view: Query, query: Query, order: Sequence[Sort], known: Ontology) -> None:
        assert isinstance(provider.accessor, LiveAccessor)
        self.source, self.pool = provider.accessor.source, provider.pool
        self._accessor, self._options = provider.accessor, provider.accessor.options
        self._view, self._query, self._order, self._known = view, query, order, known
        self._own_view = q.loosen(view, lambda leaf: (self._here(leaf),) * 2)
        self._asked = q.And((self._own_view, q.rewrite(query, self._here)))
        self.next: int | None = 0  # where the source's own list goes on
        self.waiting: deque[Record] = deque()
        self.accepted: list[str] = []  # the identifiers of all that has waited
        self.unseen: int | None = None  # how many more it holds; None where its total must be left out
        self.problems: list[Problem] = []
        self._read, self._strayed, self._dropped = 0, False, False

    def _here(self, leaf: Query) -> Query:
        """In the terms of the source itself."""
        if isinstance(leaf, q.Is) and leaf.field is Field.SOURCE:
            return EVERYTHING if self.source in leaf.values else NOTHING
        if isinstance(leaf, q.Ids):
            return q.Is(Field.IDENTIFIER, distinct(live_identifier(self.source, id) for id in leaf.values))
        return leaf

    def ask(self, limit: int, asking: Asking) -> LivePage:
        """Runs on the source's own threads, and changes nothing here, as nobody may be waiting any more."""
        self._accessor.prepare(asking)
        sent, _ = self._accessor.sendable(self._asked)
        return (
            LivePage(0, [], None)
            if sent == NOTHING
            else self._accessor.search(sent, self._order, self.next or 0, limit, asking)
        )

    def take(self, page: LivePage, held: Callable[[list[str]], set[str]]) -> None:
        """`held` tells which identifiers the catalogue's own results already have."""
        now = datetime.now(UTC)
        self.problems += (Problem(self.source, str(each)) for each in page.items if isinstance(each, Problem))
        found = [
            prepared(each.record, self._options, now, self._known) for each in page.items if isinstance(each, Entry)
        ]
        records = [replace(each, id=live_id(self.source, each.public_id), inputs=()) for each in found]
        exact = self._accessor.sendable(self._asked)[1]
        # Where it was sent the whole query, it is believed on words, as it may search text that we do not map.
        unworded = q.loosen(self._query, lambda leaf: (NOTHING, EVERYTHING) if _is_wordy(leaf) else (leaf, leaf))
        in_view, wanted = matches(records, self._view, unworded if exact else self._query)
        kept = [record for record, *tests in zip(records, in_view, wanted, strict=True) if all(tests)]
        known = held([record.public_id for record in kept]) if kept else set()
        fresh = [record for record in kept if record.public_id not in known]
        self.waiting += fresh
        self.accepted += (record.public_id for record in fresh)

        self._read += len(page.items)
        self._strayed |= not all(in_view)
        self._dropped |= not all(wanted)
        stuck = page.next is not None and page.next <= (self.next or 0)
        self.next = None if stuck else page.next
        if page.partial:
            self.problems.append(Problem(self.source, "one of its own live sources did not answer"))
        if stuck or (self.next is None and self._read < (page.total or 0)):
            self.problems.append(Problem(self.source, f"its list stops after {self._read:,} of its records"))
        # A count that may include records outside the view would tell of them.
        view_sent = self._accessor.sendable(self._own_view)[1] and not any(map(_is_wordy, q.leaves(self._own_view)))
        if self._strayed or not view_sent:
            self.unseen = None
        elif self.next is None:
            self.unseen = 0
        else:
            self.unseen = max(page.total - self._read, 0) if exact and not self._dropped and page.total else None
