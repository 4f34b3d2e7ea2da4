"""Asking live sources at search time, in parallel and under one deadline, and merging what they answer.

A merge is one list that only grows, and it is kept for a while. So later pages ask only for what is new, and a
source that fails, or comes back, moves no record from one page to another.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cmp_to_key
from typing import Any

from broker.accessors.base import Asking, LivePage
from broker.model.errors import BrokerError, Problem
from broker.model.fields import Field, Sort
from broker.model.query import Is, Query, all_of
from broker.model.record import Record
from broker.orchestrator.feeds import Feed
from broker.orchestrator.results import Answer
from broker.registry.catalogue import Catalogue

MAX_RECORDS = 10_000  # in one merge
_LEAST_PAGE = 20


class Merge:
    """The catalogue's own records are in it only where there is an order to merge by."""

    def __init__(self, feeds: Sequence[Feed], catalogue: Catalogue, local: Query, order: Sequence[Sort]) -> None:
        self._feeds, self._catalogue, self._local, self._order = feeds, catalogue, local, order
        self.lock = threading.Lock()
        self.started = time.monotonic()
        self.records: list[Record] = []
        self._seen: set[str] = set()
        self._own: deque[Record] = deque()
        self._own_next: int | None = 0 if order else None
        self._turns = Counter[int]()

    def extend(self, size: int, asking: Asking, failed: dict[str, str]) -> None:
        """To that many records, if there are. Sources that fail are put in `failed`, and not asked while there."""
        size = min(size, MAX_RECORDS)
        self._fill(size - len(self.records), asking, failed)
        while len(self.records) < size:
            if any(not feed.waiting for feed in self._open(failed)):
                self._fill(size - len(self.records), asking, failed)
            if not self._own and self._own_next is not None:
                page = self._catalogue.search(self._local, limit=size, offset=self._own_next, order=self._order)
                self._own += page.records
                self._own_next = self._own_next + size if page.next else None
            queues = [queue for queue in (self._own, *(feed.waiting for feed in self._feeds)) if queue]
            if not queues:
                return
            queue = min(queues, key=self._precedence)
            self._turns[id(queue)] += 1
            if (record := queue.popleft()).public_id not in self._seen or queue is self._own:
                self._seen.add(record.public_id)
                self.records.append(record)

    def _open(self, failed: dict[str, str]) -> list[Feed]:
        return [feed for feed in self._feeds if feed.next is not None and feed.source not in failed]

    @property
    def _precedence(self) -> Callable[[deque[Record]], Any]:
        """By the order, or else in turns."""

        def compare(left: deque[Record], right: deque[Record]) -> int:
            for sort in self._order:
                one, other = sort.key(left[0]), sort.key(right[0])
                if one is None or other is None:
                    if one != other:
                        return 1 if one is None else -1
                elif one != other:
                    return -1 if (one < other) != sort.descending else 1
            return self._turns[id(left)] - self._turns[id(right)]

        return cmp_to_key(compare)

    def _fill(self, wanted: int, asking: Asking, failed: dict[str, str]) -> None:
        """Until each source has that many records waiting. Each is asked at least once, for its total."""
        pending: dict[Future[LivePage], Feed] = {}
        while True:
            for feed in self._open(failed):
                if (feed.next == 0 or len(feed.waiting) < wanted) and feed not in pending.values():
                    # Where most are dropped, ever longer pages get through them sooner.
                    limit = max(wanted - len(feed.waiting), (feed.next or 0) - len(feed.accepted), _LEAST_PAGE)
                    pending[feed.pool.submit(feed.ask, limit, asking)] = feed
            if not pending:
                return
            done, _ = wait(pending, max(asking.deadline - time.monotonic(), 0), FIRST_COMPLETED)
            for future in done or list(pending):
                feed = pending.pop(future)
                try:
                    if not done:
                        future.cancel()
                        raise TimeoutError("it did not answer before the deadline")
                    feed.take(future.result(), self._held)
                except (BrokerError, TimeoutError) as error:
                    failed[feed.source] = str(error)

    def _held(self, identifiers: list[str]) -> set[str]:
        query = all_of(Is(Field.IDENTIFIER, tuple(identifiers)), self._local)
        return set(self._catalogue.search(query, limit=0, facets=[Field.IDENTIFIER]).facets[Field.IDENTIFIER])

    def answers(self, failed: dict[str, str]) -> list[Answer]:
        found, counted = [], set[str]()
        for feed in self._feeds:
            problems, total = list(dict.fromkeys(feed.problems)), None
            if feed.source in failed:
                problems.append(Problem(feed.source, failed[feed.source]))
            elif len(self.records) == MAX_RECORDS and (feed.waiting or feed.next is not None):
                problems.append(Problem(feed.source, f"live results stop at {MAX_RECORDS:,}; narrow the search"))
            if feed.unseen is not None:
                total = len(set(feed.accepted) - counted) + feed.unseen
                counted.update(feed.accepted)
            found.append(Answer(feed.source, feed.source not in failed, total, problems))
        return found
