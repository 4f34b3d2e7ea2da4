"""The portal: one page, and its files. All else it asks of the public APIs."""

import gzip
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from broker.formats.render import macros
from broker.model.errors import BrokerError, NotFound
from broker.profilers.base import Request, Response, message_of, status_of
from broker.settings import Settings

_TYPES = {
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
    ".geojson": "application/geo+json",
    ".txt": "text/plain; charset=utf-8",
}


@cache
def _files() -> tuple[str, dict[str, bytes]]:
    """Their version, which is in their addresses so that browsers can keep them; and each by its name."""
    folder = Path(str(files(__package__))) / "static"
    found = {each.relative_to(folder).as_posix(): each.read_bytes() for each in sorted(folder.rglob("*.*"))}
    found["outline.geojson"] = (Path(str(files("broker.formats"))) / "raster/outline.geojson").read_bytes()
    return hashlib.sha256(b"".join(found.values())).hexdigest()[:12], found


@cache
def _packed(name: str) -> bytes:
    return gzip.compress(_files()[1][name], 6)


def static_file(request: Request) -> Response:
    request.allow("GET")
    (version, found), (asked, _, name) = _files(), request.path.partition("/")
    if name not in found or Path(name).suffix not in _TYPES:
        raise NotFound("the portal has no such file")
    keeping = "max-age=31536000, immutable" if asked == version else "no-store"
    headers, packed = {"Cache-Control": keeping, "Vary": "Accept-Encoding"}, "gzip" in request.headers.get(
        "accept-encoding", ""
    )
    body = _packed(name) if packed else found[name]
    return Response(body, _TYPES[Path(name).suffix], headers=headers | ({"Content-Encoding": "gzip"} if packed else {}))


def page(request: Request, settings: Settings, about: dict[str, Any] | BrokerError) -> Response:
    """A view that cannot be opened has a page too, where a token can be given."""
    root = request.public_base.partition("/view/")[0] if request.view else request.public_base
    (version, found), status, tiles = _files(), 200, urlsplit(settings.map_url)
    if isinstance(about, BrokerError):
        status, about = status_of(about), {"title": settings.title, "description": "", "error": message_of(about)}
    facts = about | {"root": root, "view": request.public_base.removeprefix(root)}
    facts |= {"map": {"url": settings.map_url, "credit": settings.map_credit}}
    modules = [name for name in found if name.endswith(".js") and "/" not in name]
    body = macros(__package__).page(msgspec.to_builtins(facts), f"{urlsplit(root).path}/portal/{version}", modules)
    images = (
        f"'self' data: blob: {tiles.scheme}://{tiles.netloc.replace('{s}', '*')}"
        if tiles.netloc
        else "'self' data: blob:"
    )
    headers = {
        "Content-Security-Policy": f"default-src 'self'; img-src {images}; base-uri 'none'; frame-ancestors 'self'",
        "Referrer-Policy": "strict-origin",  # the path may hold a token
        "Cache-Control": "no-store",
        "Vary": "Accept",
    }
    return Response(str(body).encode(), "text/html; charset=utf-8", status, headers)
