"""A job's results, for the protocols that run processes."""

from pathlib import Path
from typing import NamedTuple

from broker.files import chunks_of
from broker.formats.base import formats
from broker.model.errors import BrokerError, ProviderError, Unauthorised, UsageError
from broker.model.job import Job, Status
from broker.orchestrator.gate import Gate
from broker.profilers.base import Request, Response

MAX_INLINE = 10 << 20


class Output(NamedTuple):
    name: str
    text: str  # or the address of its file
    path: Path | None = None
    media_type: str = "text/plain"


def outputs_of(job: Job, request: Request, gate: Gate) -> dict[str, Output]:
    """Addresses are as this caller sees the broker."""
    found = {}
    for name, text in job.outputs.items():
        try:
            own = gate.desk.file_at(text)
        except (Unauthorised, UsageError):
            own = None
        found[name] = Output(name, request.base + own[0], *own[1:]) if own else Output(name, text)
    return found


def raw(output: Output) -> Response:
    if not output.path:
        return Response(output.text.encode(), "text/plain; charset=utf-8")
    headers = {"Content-Disposition": f'attachment; filename="{output.path.name}"'}
    return Response(
        chunks_of(output.path), output.media_type, headers=headers | {"Content-Length": str(output.path.stat().st_size)}
    )


def awaited(job: Job, gate: Gate) -> Job:
    """For a caller that holds its connection open. What fails is raised."""
    job = gate.desk.wait(job.id, gate.settings.deadline)
    if not job.status.final:
        raise ProviderError(f"the job {job.id} goes on, but has not ended within {gate.settings.deadline:g} s")
    if job.status is not Status.SUCCEEDED:
        raise failure_of(job)
    return job


def failure_of(job: Job) -> BrokerError:
    return (UsageError if job.refused else ProviderError)(job.message or f"the job was {job.status}")


def media_types() -> list[str]:
    return list(dict.fromkeys(each.media_type.partition(";")[0] for each in formats().values()))
