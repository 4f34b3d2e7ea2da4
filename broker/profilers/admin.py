"""What an operator does at the command line, over HTTP. All of it needs the admin role."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct, json

from broker import plugins
from broker.model.errors import NotFound, UsageError
from broker.model.query import SERIES
from broker.orchestrator.gate import Gate
from broker.orchestrator.vocabulary import unmatched
from broker.profilers.base import NotAllowed, Request, Response

if TYPE_CHECKING:
    from broker.orchestrator.home import Home

T = TypeVar("T")
MAX_LISTED = 1000


class NewSource(Struct, forbid_unknown_fields=True):
    id: str
    type: str = ""
    preset: str = ""
    url: str = ""
    private: bool = False
    settings: dict[str, str] = {}


class NewToken(Struct, forbid_unknown_fields=True):
    name: str
    roles: list[str] = []
    views: list[str] = []
    sources: list[str] = []
    expires: str = ""


class Admin:
    """Each method answers one route."""

    def __init__(self, request: Request, gate: Gate) -> None:
        self._home: "Home" = gate.desk.operated()
        self._request, self._gate = request, gate

    def _body(self, kind: type[T]) -> T:
        try:
            return json.decode(self._request.body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UsageError(f"the request cannot be read: {error}") from error

    def presets(self) -> object:
        return {"presets": self._home.presets(), "types": plugins.names("accessors")}

    def sources(self) -> object:
        return {"sources": [self._source(id, most=0) for id in self._home.state.sources.all()]}

    def source(self, id: str) -> object:
        return self._source(id, MAX_LISTED)

    def _source(self, id: str, most: int) -> dict[str, Any]:
        source, report = self._home.state.sources.get(id), self._home.state.harvests.find(id)
        notes = {"problems": report.problems, "warnings": report.warnings} if report else {}
        notes["silent"] = self._home.silent_series(id)
        facts = {name: getattr(source, name) for name in ("id", "type", "url", "private", "settings", "harvested")}
        health = "live" if source.live else "new" if not report else "failed" if report.broken else ""
        return facts | {
            "health": health or ("partial" if notes["problems"] else "whole"),
            "report": report
            and {key: each for key, each in msgspec.structs.asdict(report).items() if key not in notes},
            "counts": {name: len(each) for name, each in notes.items()},
            **{name: list(map(str, each[:most])) for name, each in notes.items() if most},
        }

    def add_source(self) -> object:
        new = self._body(NewSource)
        if bool(new.type) == bool(new.preset):
            raise UsageError("give a type and a url, or a preset")
        if new.preset:
            self._home.add_preset(new.id, new.preset, new.url, private=new.private, settings=new.settings)
        else:
            self._home.add_source(new.id, new.type, new.url, private=new.private, settings=new.settings)
        return self.source(new.id)

    def change_source(self, id: str) -> object:
        return self.source(self._home.change_source(id, self._body(dict[str, str])).id)

    def remove_source(self, id: str) -> None:
        self._home.remove_source(id)

    def check_source(self, id: str) -> object:
        check = self._home.check_source(id)
        notes = {"problems": list(map(str, check.problems)), "warnings": list(map(str, check.warnings))}
        return {"records": check.records, "values": check.downloaded and check.downloaded[1], **notes}

    def unmatched(self) -> object:
        return {"variables": [each._asdict() for each in unmatched(self._gate)[:MAX_LISTED]]}

    def views(self) -> object:
        stored = self._home.state.views.all()
        facts = ("id", "title", "description", "private")
        return {
            "views": [
                {name: getattr(each, name) for name in facts} | {"shipped": each.id not in stored}
                for each in self._gate.views()
            ]
        }

    def add_view(self) -> object:
        """It never replaces one, as the caller may not know of it."""
        document = self._body(dict[str, Any])
        if self._home.state.views.find(str(document.get("id"))):
            raise UsageError(f"there is already a view {document['id']!r}")
        return self._stored_view(document)

    def replace_view(self, id: str) -> object:
        return self._stored_view(self._body(dict[str, Any]) | {"id": id})

    def _stored_view(self, document: dict[str, Any]) -> object:
        gate = self._home.gate((view := self._home.add_view(document)).id)
        counts = {"stations": len(gate.summary(SERIES)), "series": gate.search(SERIES, limit=0).total}
        return {"id": view.id, **counts}

    def remove_view(self, id: str) -> None:
        self._home.remove_view(id)

    def tokens(self) -> object:
        return {"tokens": [each.described() for each in self._home.state.tokens.all().values()]}

    def add_token(self) -> object:
        return {"token": self._home.add_token(**msgspec.structs.asdict(self._body(NewToken)))}

    def revoke_token(self, name: str) -> None:
        self._home.revoke_token(name)


ROUTES: dict[str, dict[str, Callable[..., object]]] = {
    "presets": {"GET": Admin.presets},
    "sources": {"GET": Admin.sources, "POST": Admin.add_source},
    "sources/{id}": {"GET": Admin.source, "DELETE": Admin.remove_source},
    "sources/{id}/settings": {"POST": Admin.change_source},
    "sources/{id}/check": {"POST": Admin.check_source},
    "unmatched": {"GET": Admin.unmatched},
    "views": {"GET": Admin.views, "POST": Admin.add_view},
    "views/{id}": {"PUT": Admin.replace_view, "DELETE": Admin.remove_view},
    "tokens": {"GET": Admin.tokens, "POST": Admin.add_token},
    "tokens/{id}": {"DELETE": Admin.revoke_token},
}


def serve(request: Request, gate: Gate) -> Callable[[], Response]:
    admin, steps = Admin(request, gate), request.path.split("/")
    if not (methods := ROUTES.get("/".join("{id}" if at == 1 else each for at, each in enumerate(steps)))):
        raise NotFound(f"admin has {', '.join(ROUTES)}")
    if request.method not in methods:
        raise NotAllowed(list(methods))
    answer = partial(methods[request.method], admin, *steps[1:2])
    return lambda: Response(json.encode(answer() or {}))
