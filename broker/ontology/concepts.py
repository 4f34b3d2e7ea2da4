"""The ontology in force: the shipped concepts, and those imported into a home folder."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace
from platformdirs import user_cache_path

from broker.files import save
from broker.model.errors import FormatError
from broker.model.text import distinct
from broker.ontology.model import LANGUAGES, VOCABULARIES, Concept, Ontology

__all__ = ["LANGUAGES", "VOCABULARIES", "Concept", "Ontology", "ontology"]

IMPORTS = "ontology"  # the folder in a home
_PACKAGE = Path(__file__).parent


def ontology(home: Path | None = None) -> Ontology:
    """The same object for as long as the imports stay the same."""
    if home is None:
        return _shipped()
    versions = []
    with suppress(FileNotFoundError), os.scandir(f"{home}/{IMPORTS}") as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # removed just now
                if entry.name.endswith(".json"):
                    stat = entry.stat()
                    versions.append((entry.path, stat.st_mtime_ns, stat.st_size, stat.st_ino))
    return _with_imports(tuple(sorted(versions))) if versions else _shipped()


@cache
def _shipped() -> Ontology:
    """Parsed once for each version of the files and of the code that reads them."""
    documents = [path.read_bytes() for path in sorted(_PACKAGE.glob("*.ttl"))]
    code = [(_PACKAGE / name).read_bytes() for name in ("model.py", "skos.py")]
    digest = hashlib.sha256(b"".join(documents + code)).hexdigest()[:24]
    cached = user_cache_path("hydrobroker", False) / f"concepts-{digest}.json"
    with suppress(OSError, FormatError):
        return Ontology(_read_table(cached))
    from broker.ontology import skos

    concepts = skos.shipped_concepts(skos.parse(documents))
    with suppress(OSError):
        write_table(cached, concepts)
    return Ontology(concepts)


@lru_cache(maxsize=4)
def _with_imports(versions: tuple[tuple[str, int, int, int], ...]) -> Ontology:
    imported = []
    for path, *_ in versions:
        with suppress(FileNotFoundError):
            imported += _read_table(Path(path))
    return _merged(imported)


def counterparts(imported: Iterable[Concept]) -> dict[str, Concept]:
    """The shipped concept that each of these is, by their URIs."""
    ours = {uri: each for each in _shipped().concepts.values() for uri in (each.uri, *each.matches)}
    return {each.uri: ours[uri] for each in imported for uri in (*each.exact_matches, each.uri) if uri in ours}


def _merged(imported: list[Concept]) -> Ontology:
    concepts, ours = dict(_shipped().concepts), counterparts(imported)
    for each in imported:
        uri = ours.get(each.uri, each).uri
        broader = [ours[parent].uri if parent in ours else parent for parent in each.broader]
        if not (known := concepts.get(uri)):
            concepts[uri] = replace(each, broader=distinct(broader))
            continue
        # A close match may differ in a way that matters, as potential evaporation does from evaporation.
        basis = "" if {each.uri, *each.exact_matches}.isdisjoint(known.close_matches) else each.name
        concepts[uri] = replace(
            known,
            preferred=each.preferred | known.preferred,
            labels=(*known.labels, *(replace(label, basis=basis) for label in each.labels)),
            broader=distinct((*known.broader, *(p for p in broader if known.imported or p not in _shipped().concepts))),
            exact_matches=distinct((*known.exact_matches, "" if each.uri in (uri, *known.matches) else each.uri)),
        )
    return Ontology(concepts.values())


def _read_table(path: Path) -> list[Concept]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Concept])
    except msgspec.DecodeError as error:
        raise FormatError(f"{path} is damaged; remove it, or import it again") from error


def write_table(path: Path, concepts: list[Concept]) -> None:
    """In one step, because other processes may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    save([msgspec.json.encode(concepts)], path)
