"""An operator's own SKOS files, kept as plain tables in the home folder."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from broker.model.errors import FormatError, NotFound, UsageError
from broker.ontology.concepts import IMPORTS, Concept, counterparts, write_table


class ImportSummary(NamedTuple):
    name: str
    added: int  # concepts
    extended: int  # shipped concepts that gained labels
    labels: int


def import_skos(file: Path, home: Path) -> ImportSummary:
    """It replaces an earlier import of the same file name."""
    from broker.ontology import skos

    try:
        concepts = skos.imported_concepts(skos.parse([file.read_bytes()]))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
    except FormatError as error:
        raise FormatError(f"{file} is {error}") from error
    if not (labels := sum(len(concept.labels) for concept in concepts)):
        raise FormatError(f"{file} holds no SKOS concept with a label")
    write_table(_table(file.name, home), concepts)
    ours = counterparts(concepts)
    return ImportSummary(file.name, len(concepts) - len(ours), len(set(ours.values())), labels)


def import_names(home: Path) -> list[str]:
    return sorted(path.stem for path in (home / IMPORTS).glob("*.json"))


def remove_import(name: str, home: Path) -> None:
    if name not in (names := import_names(home)):
        raise NotFound(f"no file named {name!r} was imported" + (f"; there are {', '.join(names)}" if names else ""))
    _table(name, home).unlink(missing_ok=True)


def _table(name: str, home: Path) -> Path:
    return home / IMPORTS / f"{name}.json"


def imported_tables(home: Path) -> dict[str, str]:
    return {name: _table(name, home).read_text(encoding="utf-8") for name in import_names(home)}


def mirror_tables(tables: dict[str, str], home: Path) -> None:
    own = imported_tables(home)
    for name in own.keys() - tables.keys():
        _table(name, home).unlink(missing_ok=True)
    for name in (name for name, text in tables.items() if own.get(name) != text):
        write_table(_table(name, home), msgspec.json.decode(tables[name], type=list[Concept]))
