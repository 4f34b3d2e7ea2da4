"""Jobs on Celery. The ledger stays the truth, and a message only says that a job is due, so a lost one does no harm."""

import threading
import time
from collections import Counter
from typing import Any

from broker.model.errors import BrokerError, Unavailable
from broker.model.job import Job
from broker.orchestrator.jobs.engine import Jobs, log
from broker.orchestrator.jobs.worker import THREADS, Worker

_AGAIN = 2  # seconds after which a job that nobody took is announced again
_TASK = "hydrobroker.run"


def celery_app(url: str, identity: str) -> Any:
    from celery import Celery

    app = Celery("hydrobroker", broker=url)
    app.conf.update(
        task_default_queue=f"hydrobroker-{identity}",
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "max_retries": 0},
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
    )
    return app


class Announcer(Worker):
    """It keeps house and starts schedules like any worker, but hands due jobs to the queue."""

    def __init__(self, jobs: Jobs, address: str) -> None:
        super().__init__(jobs, address)
        self._app = celery_app(jobs.home.settings.queue_url, jobs.home.state.identity)
        self._announced: dict[tuple[str, float], float] = {}

    def _start(self, due: list[Job]) -> None:
        now = time.monotonic()
        self._announced = {key: at for key, at in list(self._announced.items()) if at > now - _AGAIN}
        for job in (each for each in due if (each.id, each.updated) not in self._announced):
            try:
                self._app.send_task(_TASK, (job.id,), expires=10 * _AGAIN)
            except Exception as error:  # each transport has errors of its own
                raise Unavailable(f"the queue cannot be reached ({type(error).__name__}); jobs wait for it") from error
            self._announced[job.id, job.updated] = now


class CeleryWorker(Announcer):
    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs, jobs.home.settings.public_url.rstrip("/"))
        self._claiming = threading.Lock()

    def consume(self) -> None:
        """Until it is signalled."""
        from celery.signals import worker_shutting_down

        @self._app.task(name=_TASK)  # type: ignore[misc]
        def take(id: str) -> None:
            self._take(id)

        worker_shutting_down.connect(lambda **_: self._stopping.set(), weak=False)
        quiet = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat", "quiet"), True)
        self._app.Worker(pool="threads", concurrency=sum(THREADS.values()) + 4, redirect_stdouts=False, **quiet).start()

    def _take(self, id: str) -> None:
        """Unless another has it, or its lane is full here."""
        try:
            with self._claiming:
                with self._jobs.ledger.reading() as books:
                    job = books.ready(id)
                if (
                    not job
                    or self._stopping.is_set()
                    or Counter(list(self._running.values()))[job.lane] >= THREADS[job.lane]
                ):
                    return
                claimed = self._claimed([job])
            for each in claimed:
                self._run(each)
                self._announced = {}  # what found this lane full may now be taken
        except BrokerError as error:
            log.error("%s", error)
