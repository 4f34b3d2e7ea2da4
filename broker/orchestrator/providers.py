"""Each source's accessor, and the threads that wait for it."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from broker import plugins
from broker.model.options import parse_options
from broker.model.sensor import PUSHED
from broker.model.source import Source
from broker.registry.cache import Cache
from broker.registry.shelf import Shelf
from broker.registry.state import State
from broker.settings import Settings

if TYPE_CHECKING:
    from broker.accessors.base import Accessor
    from broker.accessors.transport import Connection, Transport
    from broker.orchestrator.distributor import Merge
    from broker.orchestrator.supply import Supply


class Provider(NamedTuple):
    accessor: "Accessor[Any]"
    pool: ThreadPoolExecutor  # its own, so that a hung provider holds up nobody else


class Providers:
    def __init__(self, settings: Settings, cache: Cache, state: State, shelf: Shelf) -> None:
        self._settings, self.cache, self._state = settings, cache, state
        self._pushed = {"store": state.pushed, "shelf": shelf}
        self._supply: "Supply | None" = None
        self._lock = threading.Lock()
        self._transport: "Transport | None" = None
        self._known: dict[str, tuple[object, Provider]] = {}
        self.merges: dict[object, "Merge"] = {}  # of recent searches of live sources, for their later pages

    @property
    def supply(self) -> "Supply":
        from broker.orchestrator.supply import Supply  # a search never needs it

        with self._lock:
            self._supply = self._supply or Supply(self.cache, self._settings)
            return self._supply

    def of(self, source: Source) -> Provider:
        from broker.accessors.transport import Connection, Transport  # a search never needs it

        definition = (source.type, source.url, source.settings)
        with self._lock:
            if source.id not in self._known or self._known[source.id][0] != definition:
                self._transport = self._transport or Transport(self._settings)
                kind = plugins.load("accessors", source.type)
                options = parse_options(kind.options_type, source.settings)
                accessor = kind(
                    source.id,
                    source.url,
                    options,
                    Connection(
                        self._transport,
                        source.url,
                        options.concurrency,
                        options.rate,
                        options.hosts,
                        source=source.id,
                        turns=self._state.take_turn,
                    ),
                    **(self._pushed if source.type == PUSHED else {}),
                )
                # The connection keeps to the limit. The spare threads let the next replies come while some are read.
                self._known[source.id] = definition, Provider(accessor, ThreadPoolExecutor(options.concurrency + 2))
            return self._known[source.id][1]

    def connection(self, hosts: Sequence[str], listed: bool) -> "Connection":
        """For a job, which has no provider of its own."""
        from broker.accessors.transport import Connection, Transport

        with self._lock:
            self._transport = self._transport or Transport(self._settings)
            return Connection(self._transport, "", 1, hosts=" ".join(hosts), listed=listed)

    def close(self) -> None:
        with self._lock:
            for _, provider in self._known.values():
                provider.pool.shutdown(wait=False, cancel_futures=True)
            if self._transport:
                self._transport.client.close()
            self._known, self._transport = {}, None
