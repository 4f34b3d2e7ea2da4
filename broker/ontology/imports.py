"""An operator's own SKOS files, kept as plain tables in the home folder."""

from pathlib import Path
from typing import NamedTuple

from broker.model.errors import FormatError, NotFound, UsageError
from broker.ontology.concepts import IMPORTS, counterparts, write_table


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
