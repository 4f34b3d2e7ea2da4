"""The Python API: search and get, on a home."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from broker.model.errors import NotFound, whole
from broker.model.record import Record
from broker.orchestrator.home import Home
from broker.orchestrator.search import Search
from broker.orchestrator.selection import Filters
from broker.orchestrator.vocabulary import Wording
from broker.orchestrator.wanted import OPTIONS, Wanted

if TYPE_CHECKING:
    import xarray

    from broker.orchestrator.conversion import Written
    from broker.orchestrator.delivery import Delivery
    from broker.orchestrator.links import Links

Ids = str | Record | Iterable[str | Record]


class Broker(Home):
    def search(
        self,
        text: str | None = None,
        *,
        limit: int | None = None,
        language: str = "",
        vocabulary: str = "",
        allow_partial: bool = False,
        **filters: Any,
    ) -> Search:
        """Records that match the text, in any language unless `literal=True`, and the filters."""
        chosen = Filters.named(text=text, **filters)
        search = Search(self.gate(chosen.view), chosen, limit, allow_partial, Wording(language, vocabulary))
        return whole(search, search.problems, allow_partial)

    def get(
        self, ids: Ids | None = None, *, search: str | None = None, allow_partial: bool = False, **options: Any
    ) -> "xarray.Dataset":
        """Values as (station, time) variables named by concept; or one grid.

        It takes the filters of `search`, and: unit, every, day_start, zone, min_coverage, interpolate, all_series,
        max_points, changed_since and refresh.
        """
        dataset, problems = self._delivery(ids, search, options).dataset()
        if stale := dataset.attrs.get("stale"):
            warnings.warn(stale, stacklevel=2)
        return whole(dataset, problems, allow_partial)

    def download(
        self,
        output: str | os.PathLike[str],
        ids: Ids | None = None,
        *,
        search: str | None = None,
        format: str | None = None,
        allow_partial: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
        **options: Any,
    ) -> "Written":
        """The same values as `get`, in a file with a manifest beside it. Their steps may differ."""
        written = self._delivery(ids, search, options).save(Path(output), format, progress, self.home / "downloads")
        return whole(written, written.problems, allow_partial)

    def station_links(self, station: str | None = None, *, view: str | None = None) -> list["Links"]:
        """Which stations are one gauge, and which look as if they were."""
        from broker.orchestrator.links import station_links

        return station_links(self.gate(view), station)

    def _delivery(self, ids: Ids | None, text: str | None, options: dict[str, Any]) -> "Delivery":
        from broker.orchestrator.delivery import Delivery

        listed = [] if ids is None else [ids] if isinstance(ids, str | Record) else ids
        named = [each.id if isinstance(each, Record) else str(each) for each in listed]
        if ids is not None and not named:
            raise NotFound("nothing matches: the list of ids is empty")
        form, all_series = {name: options.pop(name, None) for name in OPTIONS}, options.pop("all_series", False)
        filters = Filters.named(text=text, **options)
        self.watch.catch_up()
        return Delivery(self.gate(filters.view), named, filters, Wanted.parse(filters.period, **form), all_series)
