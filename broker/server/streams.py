"""Replies that stay open. One that waits has no thread, and one watch on the journal wakes them all."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import anyio

from broker.model.errors import Unavailable
from broker.orchestrator.jobs.engine import POLL
from broker.profilers.base import Stream

HEARTBEAT = 15  # seconds, which proxies allow


class Streams:
    def __init__(self, marks: Callable[[], object], closing: Callable[[], bool]) -> None:
        self._marks, self._closing = marks, closing
        self._open, self._stirred = 0, asyncio.Event()
        self._watch: asyncio.Task[None] | None = None

    async def _keep_watch(self) -> None:
        seen, beat = None, time.monotonic()
        while self._open:
            await anyio.sleep(POLL / 2)
            with suppress(Unavailable):
                marks = await anyio.to_thread.run_sync(self._marks)
                if marks != seen:
                    seen, beat = marks, beat - HEARTBEAT
            if time.monotonic() > beat + HEARTBEAT or self._closing():
                stirred, self._stirred, beat = self._stirred, asyncio.Event(), time.monotonic()
                stirred.set()

    async def follow(self, stream: Stream, limiter: anyio.CapacityLimiter) -> AsyncIterator[bytes]:
        self._open += 1
        if not self._watch or self._watch.done():
            self._watch = asyncio.create_task(self._keep_watch())
        try:
            written = time.monotonic() - HEARTBEAT
            while not self._closing():
                stirred, (chunk, more) = self._stirred, await anyio.to_thread.run_sync(stream, limiter=limiter)
                if chunk or time.monotonic() >= written + HEARTBEAT:
                    yield chunk or b":\n\n"
                    written = time.monotonic()
                if more is None:
                    break
                if not more:
                    await stirred.wait()
        finally:
            self._open -= 1
