"""CSW 2.0.2, harvested or asked live."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from broker.accessors.base import Asking, Listed, LiveAccessor, LivePage
from broker.accessors.catalogues import CatalogueAccessor, CatalogueOptions, Tally, count
from broker.accessors.transport import without_parameters
from broker.formats import metadata
from broker.formats.filters.write import CORE_PROPERTIES, PROPERTIES, phrase, sendable, write_filter
from broker.formats.metadata.write import CSW, GMD
from broker.formats.render import xml_bytes
from broker.formats.tree import own_text
from broker.model import query as q
from broker.model.errors import Fault, FormatError, ProviderError, UsageError
from broker.model.fields import Field, Sort
from broker.model.query import EVERYTHING, NOTHING, Query
from broker.model.record import Kind
from broker.ontology.concepts import Ontology
from broker.ontology.subjects import words_for

_PREFIXES = {
    "csw": CSW,
    "ogc": "http://www.opengis.net/ogc",
    "ows": "http://www.opengis.net/ows",
    "gml": "http://www.opengis.net/gml",
    "dc": "http://purl.org/dc/elements/1.1/",
    "dct": "http://purl.org/dc/terms/",
    "apiso": "http://www.opengis.net/cat/csw/apiso/1.0",
}
# ISO and Dublin Core records have none of these.
_OF_SERIES = {
    *(Field.STATION, Field.STATION_NAME, Field.WIGOS_ID, Field.VARIABLE, Field.VARIABLE_CODE),
    *(Field.VARIABLE_ID, Field.STATISTIC, Field.STEP, Field.INTERVAL),
}


class CswOptions(CatalogueOptions, frozen=True, kw_only=True):
    mode: Literal["harvest", "live"] = "harvest"
    schema: Literal["", "iso", "dc"] = ""
    page_size: Annotated[int, Meta(ge=1, le=10_000)] = 200


class Csw(CatalogueAccessor[CswOptions], LiveAccessor):
    options_type = CswOptions
    _offers_iso: bool | None = None
    _ontology: Ontology | None = None

    @classmethod
    def locate(cls, url: str) -> str:
        return without_parameters(super().locate(url), "service", "request", "version", "acceptversions")

    def prepare(self, asking: Asking | None) -> None:
        self._ontology = asking and asking.ontology
        if self.options.schema:
            self._offers_iso = self.options.schema == "iso"
        elif self._offers_iso is None or not asking:
            params = {"service": "CSW", "version": "2.0.2", "acceptVersions": "2.0.2", "request": "GetCapabilities"}
            root = self._ask("Capabilities", params, asking=asking)
            self._offers_iso = GMD in map(own_text, root.iter("{*}Value"))

    def harvest(self) -> Iterator[Listed]:
        self.prepare(None)
        # Without an order, a database may page in any. But not every catalogue can sort.
        order = [Sort(Field.IDENTIFIER)]
        try:
            page = self.search(EVERYTHING, order, 0, self.options.page_size, None)
        except Fault:
            page = self.search(EVERYTHING, order := [], 0, self.options.page_size, None)
        tally, offset = Tally(), 0
        while True:
            before = len(tally)
            yield from tally.page(page.total, page.items)
            if page.next is None:
                break
            if page.next <= offset or (len(tally) == before and page.next > 2 * len(tally)):
                raise ProviderError(f"the list does not advance after {len(tally):,} records")
            offset = page.next
            page = self.search(EVERYTHING, order, offset, self.options.page_size, None)
        yield from tally.shortfall()

    def search(self, query: Query, order: Sequence[Sort], offset: int, limit: int, asking: Asking | None) -> LivePage:
        request = self._request(query, order, offset, min(limit, self.options.page_size))
        root = self._ask("GetRecordsResponse", body=request, asking=asking)
        if (results := root.find("{*}SearchResults")) is None:
            raise FormatError("the reply holds no SearchResults")
        items = list(metadata.entries(root, self.source, self.options, f"the page from {offset + 1}"))
        total, following = count(results.get("numberOfRecordsMatched")), count(results.get("nextRecord"))
        if following is None:
            following = offset + len(results) + 1
        ended = not following or not len(results) or (total is not None and following > total)
        # Another broker says so when one of its own live sources did not answer.
        partial = any(each.get("partial") == "true" for each in root.xpath("/processing-instruction('hydrobroker')"))
        return LivePage(total, items, None if ended else following - 1, partial)

    def _request(self, query: Query, order: Sequence[Sort], offset: int, limit: int) -> bytes:
        constraint = sorting = ""
        if query != EVERYTHING:
            condition = write_filter(query, latitude_first=self.options.axis_order != "lon-lat")
            constraint = f'<csw:Constraint version="1.1.0">{condition}</csw:Constraint>'
        for field, descending in order:
            if field not in self._properties:
                raise UsageError(f"it cannot be sorted by {field}")
            sorting += (
                f"<ogc:SortProperty><ogc:PropertyName>{self._properties[field]}</ogc:PropertyName>"
                f"<ogc:SortOrder>{'DESC' if descending else 'ASC'}</ogc:SortOrder></ogc:SortProperty>"
            )
        sorting = sorting and f"<ogc:SortBy>{sorting}</ogc:SortBy>"
        declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in _PREFIXES.items())
        return xml_bytes(
            f'<?xml version="1.0" encoding="UTF-8"?><csw:GetRecords {declarations} service="CSW" version="2.0.2" '
            f'resultType="results" startPosition="{offset + 1}" maxRecords="{limit}" '
            f'outputSchema="{GMD if self._offers_iso else CSW}"><csw:Query typeNames="csw:Record">'
            f"<csw:ElementSetName>full</csw:ElementSetName>{constraint}{sorting}"
            "</csw:Query></csw:GetRecords>"
        )

    @property
    def _properties(self) -> dict[Field, str]:
        return PROPERTIES if self._offers_iso else CORE_PROPERTIES

    def sendable(self, query: Query) -> tuple[Query, bool]:
        return sendable(q.rewrite(query, lambda leaf: _for_metadata(leaf, self._ontology)), self._properties)


def _for_metadata(leaf: Query, known: Ontology | None) -> Query:
    match leaf:
        case q.Is(Field.KIND, values):
            return EVERYTHING if Kind.METADATA in values else NOTHING
        case q.Is(field) | q.Compare(field) | q.Like(field) if field in _OF_SERIES:
            return NOTHING
        case q.StationIds():
            return NOTHING
        case q.Is(Field.CONCEPT, uris):
            return q.any_of(*map(phrase, words_for(uris, known)))
    return leaf
