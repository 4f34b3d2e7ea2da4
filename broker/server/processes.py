"""Serving on a socket: in this process, in a thread, or in several processes."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from broker.model.errors import BrokerError
from broker.orchestrator.broker import Broker
from broker.orchestrator.jobs.engine import log
from broker.orchestrator.jobs.worker import Worker
from broker.server.app import create_app
from broker.server.logs import start_logging
from broker.server.monitoring import SHARED_FOLDER

GRACE = 20  # seconds for the requests that are under way when it is told to stop


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise BrokerError(f"cannot listen on {host}:{port} ({error}); choose another --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a kept connection waits 40 ms a reply
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


class Server(uvicorn.Server):
    """It runs jobs while it serves, or hands them to the queue."""

    def __init__(self, broker: Broker, grace: int = GRACE) -> None:
        # Its own access log would show tokens, so it is off.
        options = {"access_log": False, "log_config": None, "timeout_graceful_shutdown": grace}
        app = create_app(broker, lambda: self.should_exit)
        super().__init__(uvicorn.Config(app, **options))  # type: ignore[arg-type]
        self._broker = broker

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        from broker.orchestrator.jobs.queue import Announcer

        assert sockets
        kind = Announcer if self._broker.settings.queue_url else Worker
        with kind(self._broker.jobs, address_of(sockets[0])), suppress(KeyboardInterrupt):
            super().run(sockets)


@contextmanager
def in_background(broker: Broker) -> Iterator[str]:
    """The address of a server on loopback."""
    running, listener = Server(broker, grace=5), listen("127.0.0.1", 0)
    address = broker.jobs.address = address_of(listener)
    (thread := threading.Thread(target=running.run, args=([listener],), daemon=True)).start()
    try:
        yield address
    finally:
        running.should_exit = True
        thread.join()


def _serve_for_parent(home: Path, listener: socket.socket) -> None:
    def outlive_nobody() -> None:
        assert (parent := multiprocessing.parent_process())
        parent.join()
        server.should_exit = True

    start_logging()
    server = Server(Broker(home))
    threading.Thread(target=outlive_nobody, daemon=True).start()
    server.run([listener])
    os._exit(0)  # an orderly exit would wait for every slow provider


def serve_in_processes(home: Path, listener: socket.socket, count: int) -> None:
    """One that dies is replaced."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    context = multiprocessing.get_context("spawn")

    def started() -> multiprocessing.process.BaseProcess:
        (child := context.Process(target=_serve_for_parent, args=(home, listener))).start()
        return child

    with TemporaryDirectory() as folder:
        os.environ[SHARED_FOLDER] = folder
        children = [started() for _ in range(count)]
        with suppress(KeyboardInterrupt):
            while True:
                multiprocessing.connection.wait([each.sentinel for each in children])
                log.error("a server process has died, and is replaced")
                time.sleep(1)
                children = [each if each.is_alive() else started() for each in children]
        for each in children:
            each.terminate()
        for each in children:
            each.join()
