"""The Python API: search and get, on a home."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from broker.model.errors import NotFound, whole
from broker.model.record import Record
from broker.orchestrator.gate import Gate
from broker.orchestrator.home import Home
from broker.orchestrator.plan import CANONICAL
from broker.orchestrator.search import Search
from broker.orchestrator.selection import Filters

if TYPE_CHECKING:
    import xarray

    from broker.orchestrator.conversion import Written

Ids = str | Record | Iterable[str | Record]


class Broker(Home):
    def search(
        self, text: str | None = None, *, limit: int | None = None, allow_partial: bool = False, **filters: Any
    ) -> Search:
        """Records that match the text, in any language unless `literal=True`, and the filters."""
        chosen = Filters.named(text=text, **filters)
        search = Search(self.gate(chosen.view), chosen, limit, allow_partial)
        return whole(search, search.problems, allow_partial)

    def get(
        self,
        ids: Ids | None = None,
        *,
        search: str | None = None,
        unit: str = CANONICAL,
        allow_partial: bool = False,
        **filters: Any,
    ) -> "xarray.Dataset":
        """Values as (station, time) variables named by concept; or one grid."""
        from broker.orchestrator.delivery import Delivery

        delivery = Delivery(*self._select(ids, search, filters), unit)
        return whole(*delivery.dataset(), allow_partial)

    def download(
        self,
        output: str | os.PathLike[str],
        ids: Ids | None = None,
        *,
        search: str | None = None,
        format: str | None = None,
        unit: str = CANONICAL,
        allow_partial: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
        **filters: Any,
    ) -> "Written":
        """The same values as `get`, in a file. Their steps may differ."""
        from broker.orchestrator.delivery import Delivery

        written = Delivery(*self._select(ids, search, filters), unit).save(Path(output), format, progress)
        return whole(written, written.problems, allow_partial)

    def _select(self, ids: Ids | None, text: str | None, filters: Mapping[str, Any]) -> tuple[Gate, list[str], Filters]:
        listed = [] if ids is None else [ids] if isinstance(ids, str | Record) else ids
        named = [each.id if isinstance(each, Record) else str(each) for each in listed]
        if ids is not None and not named:
            raise NotFound("nothing matches: the list of ids is empty")
        chosen = Filters.named(text=text, **filters)
        return self.gate(chosen.view), named, chosen
