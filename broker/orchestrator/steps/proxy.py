"""The processing proxy: a workflow goes to the broker that has the data, runs there, and is removed again."""

import os
import re
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from broker.files import chunks_of, save
from broker.formats import tree, wps
from broker.formats.soap import ONCE
from broker.model.errors import Fault, ProviderError, UsageError
from broker.model.job import STATUS, Job, Lane, Parameter, Status
from broker.orchestrator.jobs.engine import Jobs
from broker.orchestrator.jobs.process import RETRIES, Later, Process, Task
from broker.orchestrator.steps.calls import further_inputs, polled
from broker.orchestrator.steps.data import input_file
from broker.registry.ledger import Books
from broker.registry.tokens import Role


class _Peer:
    """Its token goes to it alone."""

    def __init__(self, task: Task) -> None:
        self.url, peers = task.inputs["peer"].rstrip("/"), [each.rstrip("/") for each in task.settings.peers]
        if self.url not in peers:
            raise UsageError(f"the peer is none of those in the setting peers ({', '.join(peers) or 'it is empty'})")
        variable = "HYDROBROKER_PEER_" + re.sub(r"\W", "_", (host := urlsplit(self.url).netloc)).upper()
        if not (token := os.environ.get(variable)):
            raise UsageError(f"the variable {variable} must hold a token of the peer's, with the admin role")
        self._connection = task.jobs.home.connection([host], listed=False).trusting(self.url)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "text/xml"}

    def wps(self, body: bytes | None = None, path: str = "", once: str = "", **params: str) -> bytes:
        headers = self._headers | ({ONCE: once} if once else {})
        with self._connection.request(f"{self.url}/wps{path}", params=params, body=body, headers=headers) as reply:
            return reply.path.read_bytes()

    def copy(self, task: Task, job: str, name: str) -> str:
        with self._connection.request(f"{self.url}/oapi/jobs/{job}/files/{name}", headers=self._headers) as reply:
            if reply.status >= 400:
                raise ProviderError(f"the peer answered HTTP {reply.status} for {name}")
            save(chunks_of(reply.path), path := task.folder / name)
            return task.offer(path, reply.media_type)


def _start(task: Task, peer: _Peer, name: str) -> wps.RemoteStatus:
    """Again after a crash, it does nothing twice."""
    workflows, given = task.jobs.workflows, dict[str, str | bytes](further_inputs(task))
    if "input" in task.inputs:
        files = [each.name for each in workflows.process(task.inputs["workflow"]).inputs if each.type == "file"]
        if len(files) != 1:
            raise UsageError(f"input is the workflow's only file, but it takes {len(files)}")
        given[files[0]] = input_file(task).read_bytes()
        task.job.shared = False
    definition = replace(workflows.definition(task.inputs["workflow"]), name=name)
    try:
        tree.parse_reply(peer.wps(wps.transaction("AddProcess", name, definition)))
    except Fault as refusal:
        if "already" not in str(refusal):
            raise UsageError(f"the peer refuses the workflow: {refusal}") from refusal
    description = peer.wps(service="WPS", version="1.0.0", request="DescribeProcess", identifier=name)
    return wps.read_status(peer.wps(wps.execute_request(description, name, given), once=task.job.id))


def _proxy(task: Task) -> Mapping[str, object] | Later:
    peer = _Peer(task)
    outcome = polled(
        task,
        lambda: _start(task, peer, f"proxy-{task.job.id}"),
        lambda location: peer.wps(path=f"/jobs/{location.rpartition('/')[2]}"),
    )
    if isinstance(outcome, Later):
        return outcome
    files = {name: linked for name, text in outcome.items() if (linked := task.jobs.linked(text))}
    return {STATUS.name: Status.SUCCEEDED} | outcome | {name: peer.copy(task, *each) for name, each in files.items()}


def _order_cleaning(jobs: Jobs, books: Books, job: Job) -> None:
    """However it ended. A run that was cancelled may still be sending the workflow, so that is waited for."""
    cleaning = jobs.prepared("proxy-cleaning", {"peer": job.inputs["peer"], "name": f"proxy-{job.id}"}, owner=job.owner)
    cleaning.due = time.time() + 5 * (job.status is Status.CANCELLED)
    books.save(cleaning, new=True)


def _clean(task: Task) -> Mapping[str, object]:
    try:
        tree.parse_reply(_Peer(task).wps(wps.transaction("DeleteProcess", task.inputs["name"], dismiss=True)))
    except Fault as refusal:
        if "there is no" not in str(refusal):
            raise
    return {}


_PEER = Parameter("peer", "The other broker's address, from the setting peers", required=True)
PROXY = Process(
    "Run a workflow on the broker that has the data",
    _proxy,
    (_PEER, Parameter("workflow", "One of this broker's", required=True), Parameter("input", "Its file", "file")),
    [STATUS],
    lane=Lane.CALLS,
    role=Role.ADMIN,
    open_ended=True,
    ended=_order_cleaning,
)
CLEANING = Process(
    "Remove a workflow from a peer",
    _clean,
    (_PEER, Parameter("name")),
    (),
    Lane.CALLS,
    Role.ADMIN,
    False,
    retries=RETRIES,
)
