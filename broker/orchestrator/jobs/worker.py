"""Runs jobs in threads of this process, under a lease that it keeps renewing."""

import math
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Self

from broker.model.errors import BrokerError, Unavailable
from broker.model.job import Job, Lane, Status, new_id
from broker.orchestrator.jobs.engine import POLL, Jobs, log

THREADS = {Lane.INSTANCES: 2, Lane.DATA: 4, Lane.CALLS: 64}
MAX_INTERRUPTIONS = 20


class Worker:
    def __init__(self, jobs: Jobs, address: str = "") -> None:
        """Without an address, where partners can call back, it runs only what it is told to `perform`."""
        self.id, self._jobs, self._address = new_id(), jobs, address
        self._running: dict[str, Lane] = {}
        self._stopping, self._swept = threading.Event(), -math.inf
        loops = (self._keep_house, self._dispatch, self._carry_events) if address else (self._keep_house,)
        self._threads = [threading.Thread(target=each, daemon=True) for each in loops]

    def __enter__(self) -> Self:
        self._jobs.address = self._address or self._jobs.address
        self._renew()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        """What is still running is left for the next worker."""
        self._stopping.set()
        self._jobs.stirred.set()
        for thread in self._threads:
            thread.join()
        with suppress(Unavailable):
            self._jobs.until(lambda _: not self._running or None, 1)
            with self._jobs.ledger.writing() as books:
                books.renew(self.id, "", 0)

    def perform(self, job: Job) -> Job:
        """In the caller's thread, until it ends or is paused."""
        with self._jobs.changing() as books:
            self._jobs.claim(books, self._jobs.add(books, job), self.id)
        self._running[job.id] = job.lane
        self._run(job)
        with self._jobs.ledger.reading() as books:
            return books.job(job.id) or job

    def _run(self, job: Job) -> None:
        try:
            self._jobs.run(job, self._stopping.is_set)
        except BrokerError as error:  # the ledger failed, and housekeeping will hand the job out again
            log.error("%s", error)
        finally:
            del self._running[job.id]
            self._jobs.stirred.set()

    def _dispatch(self) -> None:
        while not self._stopping.is_set():
            self._jobs.stirred.clear()
            try:
                rest = self._start_what_is_due()
            except BrokerError as error:
                log.error("%s", error)
                rest = 1
            self._jobs.stirred.wait(rest)

    def _start_what_is_due(self) -> float:
        """The seconds until it should look again."""
        busy, now = Counter(list(self._running.values())), time.time()
        with self._jobs.ledger.reading() as books:
            found = [
                each
                for lane, most in THREADS.items()
                if most > busy[lane]
                for each in books.next_up(lane, most - busy[lane])
            ]
        if due := [job for ready, job in found if ready <= now and job.id not in self._running]:
            self._start(due)
        return min([POLL, *(ready - now for ready, _ in found if ready > now)])

    def _start(self, due: list[Job]) -> None:
        for job in self._claimed(due):
            threading.Thread(target=self._run, args=(job,), daemon=True).start()

    def _claimed(self, due: list[Job]) -> list[Job]:
        """Those that no other worker took first."""
        with self._jobs.ledger.writing() as books:
            fresh = (books.job(each.id) for each in due)
            unchanged = [job for job, seen in zip(fresh, due, strict=True) if job and job.updated == seen.updated]
            claimed = [self._jobs.claim(books, job, self.id) for job in unchanged]
        self._running.update({job.id: job.lane for job in claimed})
        return claimed

    def _carry_events(self) -> None:
        courier = None
        while not self._stopping.wait(POLL):
            try:
                with self._jobs.ledger.reading() as books:
                    leading = books.journal.marks() != (0, 0) and books.leader() == self.id
                if not leading:
                    courier = None
                    self._stopping.wait(4 * POLL)
                    continue
                from broker.orchestrator.events.courier import Courier

                (courier := courier or Courier(self._jobs.home)).round()
            except Exception as error:  # nothing may end this thread
                log.error("%s", error, exc_info=not isinstance(error, BrokerError))
                self._stopping.wait(1)

    def _renew(self) -> None:
        with self._jobs.ledger.writing() as books:
            books.renew(self.id, self._address, time.time() + self._jobs.home.settings.lease_seconds)

    def _keep_house(self) -> None:
        lost: set[tuple[str, float]] = set()
        while not self._stopping.wait(min(self._jobs.home.settings.lease_seconds / 4, 1)):
            try:
                self._renew()
                if self._address:
                    lost = self._adopt(lost)
                    self._jobs.workflows.start_scheduled()
                    self._expire()
            except (BrokerError, OSError) as error:
                log.error("%s", error)

    def _adopt(self, lost: set[tuple[str, float]]) -> set[tuple[str, float]]:
        """The jobs of dead workers, and its own that have had no thread since it last looked."""
        with self._jobs.changing() as books:
            own = [job for job in books.jobs(worker=self.id) if job.id not in self._running]
            orphans = [job for job in books.orphans() if job.worker != self.id]
            for job in (*orphans, *(job for job in own if (job.id, job.updated) in lost)):
                job.worker, job.due, job.interruptions = "", 0, job.interruptions + 1
                job.note("its worker stopped, so another takes over")
                books.save(job)
                if job.interruptions > MAX_INTERRUPTIONS:
                    self._jobs.end(books, job, Status.FAILED, f"its worker died {job.interruptions} times in a row")
        return {(job.id, job.updated) for job in own}

    def _expire(self) -> None:
        with self._jobs.ledger.writing() as books:
            books.forget_messages()
            expired = books.expired()
        for id in expired:
            self._jobs.remove(id)
        if time.monotonic() > self._swept + 60:
            self._swept, users = time.monotonic(), self._jobs.home.state.recipients
            with self._jobs.ledger.reading() as books:
                own = {id: books.job(each.instance) for id, each in users.all().items() if each.instance}
            for id in (id for id, instance in own.items() if not instance or instance.status.final):
                users.remove(id)
            self._drop_copies()
            self._jobs.workflows.forget_unused()

    def _drop_copies(self) -> None:
        """This machine's, of the files of jobs that another has removed."""
        for folder in self._jobs.folder("").glob("*") if self._jobs.home.shelf.storage else ():
            with self._jobs.ledger.reading() as books:
                if not books.job(folder.name) and folder.stat().st_mtime < time.time() - 3600:
                    shutil.rmtree(folder, ignore_errors=True)
