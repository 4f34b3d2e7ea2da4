"""A column's cells as numbers, whichever mark it has for decimals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats.points import BLANKS

Decimal = Literal["", "point", "comma"]

_SIGN, _EXPONENT = r"(?:[<>]=? *)?[+-]?", r"(?:[eE][+-]?\d{1,3})?"
_SPELLINGS = {
    decimal: rf"^{_SIGN}(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}$"
    for decimal, mark, thousands in (("point", ".", ","), ("comma", ",", "."))
}
NUMBER = "|".join(f"(?:{each[1:-1]})" for each in _SPELLINGS.values())
_WITH_SUFFIX = re.compile(rf"(?:{NUMBER}) ?([^\d\s.,)+-].{{0,11}})")
_TYPOGRAPHY = str.maketrans("−–’", "--'")
_SAMPLE = 20_000


class Numbers(NamedTuple):
    value: NDArray[np.float64]
    words: pa.Array | None = None  # of each cell: its word, or its `<` or `>`
    faulty: Sequence[int] = ()  # the rows whose cell has digits, yet is no number


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """It reads the pattern as Arrow does."""
    return re.compile(pattern.replace("(?i:", "(?ui:").replace("$", r"\Z"), re.ASCII)


def matching(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Arrow compiles the pattern at each call, which takes as long as Python needs for a few hundred cells."""
    if len(pattern) > 100 and len(cells) <= 300 and cells.nbytes < 10_000:
        return np.fromiter(map(bool, map(_compiled(pattern).search, cells.to_pylist())), bool, len(cells))
    return np.asarray(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False))


def plainly_written(cells: pa.Array) -> pa.Array:
    """Without full-width digits, no-break spaces, and typographic minus signs and apostrophes."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is not False:
        return cells
    encoded = cells.dictionary_encode()  # Arrow's own NFKC leaves accents apart
    texts = [unicodedata.normalize("NFKC", each).translate(_TYPOGRAPHY) for each in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def without_unit(cells: pa.Array, is_unit: re.Pattern[str]) -> tuple[pa.Array, str]:
    """The unit is one that stands beside every number."""
    sample = [_WITH_SUFFIX.fullmatch(each) for each in cells[:200].to_pylist() if re.search(r"\d", each)]
    units = {each[1] if each else "" for each in sample}
    if len(units) != 1 or not is_unit.fullmatch(unit := units.pop()):
        return cells, ""
    return pc.replace_substring_regex(cells, rf"(\d) ?{re.escape(unit)}$", r"\1"), unit


class Evidence(NamedTuple):
    """What a column's cells say of its decimal mark."""

    numbers: int  # distinct ones
    words: int
    mark: Decimal = ""
    doubtful: str = ""  # a cell such as 1,234
    hundreds: bool = False  # it has whole numbers too, as it would if that mark were of thousands

    @classmethod
    def of(cls, cells: pa.Array) -> "Evidence":
        texts = pc.unique(cells[:_SAMPLE])
        found = cls._among(texts)
        return found if found.mark or len(cells) <= _SAMPLE else cls._among(pc.unique(cells))

    @classmethod
    def _among(cls, texts: pa.Array) -> "Evidence":
        point, comma = (matching(texts, each) for each in _SPELLINGS.values())
        words = texts.filter(pa.array(~(point | comma)))
        votes = Counter[Decimal]({"point": (point & ~comma).sum(), "comma": (comma & ~point).sum()})
        doubtful = texts.filter(pa.array(point & comma & matching(texts, "[.,]")))
        return cls(
            int((point | comma).sum()),
            len(words) - pc.sum(pc.is_in(pc.utf8_lower(words), pa.array(BLANKS)), min_count=0).as_py(),
            next((mark for mark, _ in (+votes).most_common()), ""),
            doubtful[0].as_py() if len(doubtful) else "",
            bool(matching(texts, r"^-?[1-9]\d\d$").any()),
        )


def read_numbers(cells: pa.Array, decimal: Decimal = "point", *, typed: bool = False) -> Numbers:
    """If the cells are `typed`, as a workbook's are, those without a comma always have a decimal point."""
    with suppress(pa.ArrowInvalid):
        # A point among decimal commas is of thousands, so it is made to fail here.
        quick = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".") if decimal == "comma" else cells
        if not np.isinf(value := _floats(pc.if_else(pc.equal(cells, ""), None, quick))).any():
            return Numbers(value)
    encoded = cells.dictionary_encode()
    texts, places = encoded.dictionary, encoded.indices.to_numpy()
    fits, plain = matching(texts, _SPELLINGS[decimal or "point"]), texts
    if decimal == "comma":
        plain = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
        if typed:
            real = ~matching(texts, ",") & matching(texts, _SPELLINGS["point"])
            fits, plain = fits | real, pc.if_else(real, texts, plain)
    value = _floats(pc.if_else(fits, pc.replace_substring_regex(plain, "[<>=,' ]", ""), None))
    fits = fits & np.isfinite(value)
    signs = pc.if_else(matching(texts, "^[<>]"), pc.utf8_slice_codeunits(texts, 0, 1), "")
    words = pc.if_else(fits, signs, pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(BLANKS)), "", texts))
    faulty = ~fits & matching(texts, r"^[^#]*\d")  # but not a spreadsheet's #DIV/0!
    return Numbers(np.where(fits, value, np.nan)[places], words.take(places), np.flatnonzero(faulty[places]).tolist())


def _floats(texts: pa.Array) -> NDArray[Any]:
    return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
