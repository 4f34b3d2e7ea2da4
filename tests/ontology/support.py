import csv

from broker.model.options import ReadOptions
from broker.model.record import Variable
from broker.ontology.augment import augment_variable
from tests.support import SHARED, require


def vocabulary(name):
    require(SHARED.is_dir(), "the vocabularies in ../shared")
    dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if name.endswith(".tsv") else {}
    with (SHARED / "vocabularies" / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def variable(name, unit="", known=None):
    return augment_variable(Variable(name=name, written_unit=unit), ReadOptions(), known)
