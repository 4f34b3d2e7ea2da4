"""One field of one segment, as a sorted dictionary.

Records repeat their values, so each row holds only the code of its set of values. A test runs once on each
distinct value, and then spreads to the sets and to the rows.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.model.fields import Field
from broker.model.patterns import pieces
from broker.model.record import Record
from broker.model.text import distinct, soften

Mask = NDArray[np.bool_]
Codes = NDArray[np.int32]


class Texts:
    """Strings in Arrow's layout, which are used without decoding them all."""

    def __init__(self, offsets: bytes, data: bytes) -> None:
        self._offsets, self._data = np.frombuffer(offsets, "<i8"), data

    @staticmethod
    def packed(name: str, texts: Iterable[str]) -> dict[str, bytes]:
        encoded = [text.encode() for text in texts]
        return {f"{name} offsets": np.cumsum([0, *map(len, encoded)], dtype="<i8").tobytes(), name: b"".join(encoded)}

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self._data[self._offsets[index] : self._offsets[index + 1]].decode()

    def arrow(self) -> Any:
        import pyarrow as pa  # slow to import, and a plain search never needs it

        return pa.LargeStringArray.from_buffers(len(self), pa.py_buffer(self._offsets), pa.py_buffer(self._data))

    def like(self, pattern: str) -> NDArray[np.int64]:
        """The places of those that fit."""
        import pyarrow.compute as pc

        places = self._holding(max((text for _, text in pieces(pattern)), key=len, default=""))
        fits = pc.match_substring_regex(
            self.arrow() if places is None else self.arrow().take(places), as_regex(pattern)
        )
        found = np.flatnonzero(
            np.unpackbits(np.frombuffer(fits.buffers()[1], np.uint8), count=len(fits), bitorder="little")
        )
        return found if places is None else places[found]

    def _holding(self, text: str) -> NDArray[np.int64] | None:
        """Those in which the text may be: one search of all the bytes is far quicker than a regex on each.

        None where it is so common that this saves nothing.
        """
        needle, starts = text.encode(errors="replace"), [-1]
        while needle and len(starts) < len(self) / 20:
            if (start := self._data.find(needle, starts[-1] + 1)) < 0:
                places: NDArray[np.int64] = np.unique(self._offsets.searchsorted(starts[1:], "right"))
                return places - 1
            starts.append(start)
        return None


def as_regex(pattern: str) -> str:
    """For RE2, whose time is linear in the text whatever the pattern."""
    parts = [
        {"%": ".*", "_": "."}.get(mark) or "".join(f"\\x{{{ord(char):x}}}" for char in text)
        for mark, text in pieces(pattern)
    ]
    return "(?s)" + f"^{''.join(parts)}$".removeprefix("^.*").removesuffix(".*$")


class Values:
    def __init__(self, field: Field, blob: Callable[[str], bytes]) -> None:
        self._field, self._segment_blob = field, blob
        self._sets = self._codes("sets")  # of each row
        # Each value of each set. A set's first value comes first, and set 0 is the empty one.
        self._owners, self._members = self._codes("owners"), self._codes("members")
        self._set_count = int(self._owners[-1]) + 1 if len(self._owners) else 1

    def _blob(self, name: str) -> bytes:
        return self._segment_blob(f"{self._field} {name}")

    def _codes(self, name: str) -> Codes:
        return np.frombuffer(self._blob(name), "<i4")

    @property
    def _labels(self) -> Texts:
        return Texts(self._blob("labels offsets"), self._blob("labels"))

    @property
    def _keys(self) -> Texts:
        return Texts(self._blob("keys offsets"), self._blob("keys"))

    def _spread(self, values: Sequence[int] | NDArray[Any] | slice) -> Mask:
        chosen = np.zeros(len(self._keys), bool)
        chosen[values] = True
        sets = self._owners[chosen.take(self._members)]
        if len(sets) < 3:
            return reduce(or_, (self._sets == each for each in sets), np.zeros(len(self._sets), bool))
        table = np.zeros(self._set_count, bool)
        table[sets] = True
        return table.take(self._sets)

    def _equal(self, value: str) -> range:
        (low, high), keys = self._field.span(value), self._keys
        return range(bisect_left(keys, low), bisect_right(keys, high))

    def among(self, values: Iterable[str], match_case: bool) -> Mask:
        labels = self._labels if match_case and not self._field.is_date else None
        return self._spread(
            [code for value in values for code in self._equal(value) if labels is None or labels[code] == value]
        )

    def beyond(self, operator: str, value: str) -> Mask:
        equal = self._equal(value)
        edge = equal.start if operator in ("<", ">=") else equal.stop
        return self._spread(slice(edge) if operator.startswith("<") else slice(edge, None))

    def like(self, pattern: str, match_case: bool) -> Mask:
        if pattern == "%":
            return self._sets != 0  # type: ignore[no-any-return]
        if match_case or self._field.is_date:
            return self._spread(self._labels.like(pattern))
        return self._spread(self._keys.like(soften(pattern)))

    def count(self, rows: NDArray[np.int64]) -> dict[str, int]:
        sets = np.bincount(self._sets if len(rows) == len(self._sets) else self._sets[rows], minlength=self._set_count)
        counts, labels = np.bincount(self._members, sets[self._owners]), self._labels
        return {labels[code]: int(counts[code]) for code in np.flatnonzero(counts).tolist()}

    def ranks(self, rows: NDArray[np.int64]) -> Codes:
        """Where each row's first value stands among the keys; -1 without one. Equal keys have one rank."""
        return self._codes("ranks").take(self._sets.take(rows))

    def keys(self, ranks: Codes) -> Any:
        import pyarrow as pa

        return self._keys.arrow().take(pa.array(ranks, mask=ranks < 0))


class ValuesWriter:
    def __init__(self, field: Field) -> None:
        self._field = field
        self._codes: dict[tuple[str, ...], int] = {}
        self._rows = array("i")

    def add(self, records: Iterable[Record]) -> None:
        codes = self._codes
        self._rows.extend([codes.setdefault(values, len(codes)) for values in map(self._field.reader, records)])

    def blobs(self) -> dict[str, bytes]:
        sets = [each if len(each) == 1 and each[0] else distinct(each) for each in self._codes]
        labels = list(set(chain.from_iterable(sets)))
        key_of = dict(zip(labels, map(self._field.sort_key, labels), strict=True))
        labels.sort(key=key_of.__getitem__)
        keys = [key_of[label] for label in labels]
        code_of = dict(zip(labels, range(len(labels)), strict=True))
        members = np.array([code_of[label] for each in sets for label in each], np.int64)
        sizes = np.array(list(map(len, sets)))
        renumbered, sizes = np.cumsum(sizes > 0) * (sizes > 0), sizes[sizes > 0]
        fresh = np.array([key != before for key, before in zip(keys, [None, *keys], strict=False)], bool)
        rank_of = np.maximum.accumulate(np.arange(len(keys)) * fresh)
        columns = {
            "sets": renumbered[self._rows],
            "owners": np.repeat(np.arange(1, len(sizes) + 1), sizes),
            "members": members,
            "ranks": np.append(-1, rank_of[members[np.cumsum(sizes) - sizes]]),
        }
        blobs = {name: column.astype("<i4").tobytes() for name, column in columns.items()}
        blobs |= Texts.packed("labels", labels) | Texts.packed("keys", keys)
        return {f"{self._field} {name}": data for name, data in blobs.items()}
