"""What the profilers of catalogue protocols share."""

from functools import cache

from msgspec.structs import replace

from broker.formats.base import formats
from broker.model.record import Kind, Link, Record
from broker.orchestrator.results import Results
from broker.profilers.base import Request

DOWNLOAD = "WWW:DOWNLOAD-1.0-http--download"  # the protocol that catalogue clients know for a file


@cache
def _formats() -> list[tuple[str, str, str]]:
    return [(name, each.title, each.media_type) for name, each in formats().items()]


def linked(record: Record, request: Request) -> Record:
    """A series gains a link to its values in each format."""
    if record.kind is not Kind.SERIES:
        return record
    url = f"{request.public_base}/om-api/observations?observationIdentifier={record.id}&includeData=true&format="
    links = (Link(url + name, title, DOWNLOAD, media_type=media_type) for name, title, media_type in _formats())
    return replace(record, links=(*links, *record.links))


def completeness_headers(results: Results) -> dict[str, str]:
    def note(answered: bool, total: int | None) -> str:
        return "failed" if not answered else "uncounted" if total is None else "answered"

    live = ", ".join(f"{each.source}={note(each.answered, each.total)}" for each in results.answers)
    headers = {"X-Live-Sources": live, "X-Partial": "true" * bool(results.problems)}
    return {name: value for name, value in headers.items() if value}
