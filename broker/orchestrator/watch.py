"""Local files are harvested again when they have changed, so that nobody has to ask for it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from broker.model.errors import BrokerError
from broker.model.source import Source

_REST = 20  # times as long as the work took, so that a large folder costs a twentieth of the time
_QUICK = 0.01  # seconds of work that need no rest


class Watch:
    def __init__(
        self,
        sources: Callable[[], list[Source]],
        outdated: Callable[[Source], bool],
        harvest: Callable[[str], object],
    ) -> None:
        self._sources, self._outdated, self._harvest = sources, outdated, harvest
        self._running, self._due = threading.Lock(), 0.0

    def catch_up(self, patience: float | None = None) -> None:
        """After `patience` seconds, the work goes on without the caller. With none, it is never put off."""
        if patience is None:
            with self._running:
                return self._work()
        if time.monotonic() >= self._due and self._sources() and self._running.acquire(blocking=False):
            (thread := threading.Thread(target=self._work_and_release, daemon=True)).start()
            thread.join(patience)
        return None

    def _work_and_release(self) -> None:
        try:
            self._work()
        finally:
            self._running.release()

    def _work(self) -> None:
        started = time.monotonic()
        outdated = []
        for source in self._sources():
            with suppress(BrokerError):  # a request for its values names what is wrong
                outdated += [source] * self._outdated(source)
        looked = time.monotonic()
        for source in outdated:
            with suppress(BrokerError):  # another process is at it
                self._harvest(source.id)
        spent = ((looked - started, _QUICK), (time.monotonic() - looked, 100 * _QUICK))
        self._due = time.monotonic() + _REST * sum(seconds for seconds, free in spent if seconds > free)
