"""The O&M API of WHOS or of another hydrobroker, harvested or asked live."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Literal

from msgspec.structs import replace

from broker.accessors.base import Asking, Listed, LiveAccessor, LivePage
from broker.accessors.client import Json, Page, refusal
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, as_documented, check_own, moment, placed
from broker.formats.interpolation import parse_interpolation
from broker.formats.points import Status
from broker.formats.waterml2.metadata import duration
from broker.model import query as q
from broker.model.errors import ProviderError, UsageError, summarise
from broker.model.fields import Field, Sort
from broker.model.record import Entry, Kind, Party, Record, Station, Statistic, Variable
from broker.model.series import CENSORING, QUALITIES, Quality
from broker.model.time import Period, iso, parse_duration


class WhosOptions(ServiceOptions, frozen=True, kw_only=True):
    mode: Literal["harvest", "live"] = "harvest"


class Whos(RowAccessor[WhosOptions], LiveAccessor):
    options_type = WhosOptions

    @classmethod
    def locate(cls, url: str) -> str:
        if re.search(r"/token/(?!\{token\})|[?&]token=", url):
            raise UsageError("a source's address is stored and shown; write {token} in it, and set token_env")
        return re.sub(r"(/om-api(/\w+)?)?/?$", "/om-api", super().locate(url), count=1)

    def _limits(self) -> dict[str, str]:
        return {name: str(side) for name, side in self.options.box._asdict().items()} if self.options.box else {}

    def stations(self) -> Iterator[tuple[str, Json]]:
        for code in self.codes or [""]:
            asked = {"expandFeatures": "true", "limit": "1000", "localFeatureIdentifier": code, **self._limits()}
            for member in self.client.paged("observations", asked, _page):
                yield _parameters(member["featureOfInterest"]).get("identifier", ""), member

    def records(self, station: Json) -> Iterable[Record]:
        feature, result = station["featureOfInterest"], station["result"]
        point, facts, place = result["defaultPointMetadata"], _parameters(station), _parameters(feature)
        kind = point.get("interpolationType") or {}
        statistic = Statistic.named(kind.get("title") or "") or parse_interpolation(kind.get("href") or "")[0]
        step = duration((result.get("metadata") or {}).get("intendedObservationSpacing") or "")
        interval, name = duration(point.get("aggregationDuration") or ""), station["observedProperty"]["title"]
        own = Station(
            place.get("identifier") or feature["id"],
            feature["name"],
            place.get("sourceId", ""),
            country=place.get("country", ""),
            zone=facts.get("timeZone", ""),
        )
        dated, period = parse_duration(interval).daily_or_longer, station.get("phenomenonTime") or {}
        yield Record(
            identifier=station["id"],
            station=placed(own, *(feature["shape"]["coordinates"][:2] or (None, None))),
            variable=Variable(
                facts.get("observedPropertyCode") or name,
                name,
                facts.get("observedPropertyDefinition", ""),
                written_unit=point.get("uom") or "",
                statistic=statistic,
                step=step,
                interval=interval,
                datum=facts.get("datum", ""),
                basis=facts.get("basis", ""),
            ),
            start=moment(period.get("begin"), dated=dated),
            end=moment(period.get("end"), dated=dated),
            parties=tuple(
                Party(each["organisationName"])
                for each in feature.get("relatedParty", ())
                if each.get("organisationName")
            ),
            licence=facts.get("licence", ""),
            attribution=facts.get("attribution", ""),
        )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        window = {"beginPosition": f"{first}T00:00:00Z", "endPosition": f"{last}T00:00:00Z"}
        reply = self.client.json(
            "observations", {"observationIdentifier": record.identifier, "includeData": "true", **window}
        )
        members = _page(reply).items
        if reply.get("stale"):
            raise ProviderError("the other broker has only values that it could not renew")
        for member in members:
            check_own(
                "series",
                record.identifier,
                member["id"].partition(".")[0] if member["id"] != record.identifier else member["id"],
            )
            result, facts = member["result"], _parameters(member)
            width = 10 if (result.get("metadata") or {}).get("timeReference") == "date" else None
            point = result["defaultPointMetadata"]
            stamp = parse_interpolation((point.get("interpolationType") or {}).get("href") or "")[1]
            datum = "; ".join(filter(None, (facts.get("datum"), facts.get("basis")))) if len(members) > 1 else ""
            for each in result["points"]:
                said, period = each.get("metadata") or {}, each.get("period") or {}
                term = (said.get("quality") or {}).get("term", "")
                flags = (*map(str, said.get("qualifiers", ())), term * (term.lower() not in QUALITIES))
                status = Status(
                    QUALITIES.get(term.lower(), Quality.UNKNOWN), CENSORING[said.get("censored", "")], flags
                )
                yield Row(
                    each["time"]["instant"][:width],
                    each.get("value"),
                    status,
                    datum,
                    point.get("uom") or "",
                    period.get("end") or "",
                    "" if width else stamp,
                    period.get("begin") or "",
                )

    def prepare(self, asking: Asking) -> None:
        pass

    def sendable(self, query: q.Query) -> tuple[q.Query, bool]:
        """Terms side by side, each of a kind of its own. Brokers differ in their words, so those are applied here."""
        query = q.loosen(query, lambda leaf: (_for_series(leaf),) * 2)
        parts, kept = _side_by_side(query), dict[str, q.Query]()
        if q.NOTHING in parts:
            return q.NOTHING, True
        for part in parts:
            if asked := _asked(part):
                kept.setdefault(next(iter(asked)), part)
        # A box or a period is believed only after it has been checked here.
        return q.all_of(*kept.values()), not parts

    def search(self, query: q.Query, order: Sequence[Sort], offset: int, limit: int, asking: Asking) -> LivePage:
        if order:
            raise UsageError("it cannot be sorted")
        asked = self._limits() | {name: text for part in _side_by_side(query) for name, text in _asked(part).items()}
        window = {"expandFeatures": "true", "offset": str(offset + 1), "limit": str(min(limit, 1000))}
        items: list[Listed] = []
        with as_documented("the list of series is"):
            page = _page(self.client.json("observations", asked | window, until=asking.deadline))
            for member in page.items:
                code = _parameters(member["featureOfInterest"]).get("identifier", "")
                for each in self._entries((code, member)) if not self.codes or code in self.codes else ():
                    items.append(Entry(replace(each.record, id=member["id"])) if isinstance(each, Entry) else each)
        total = None if self.codes or self.variables or self.options.bbox else page.total
        return LivePage(total, items, offset + len(page.items) if page.next else None)


def _page(reply: Json) -> Page:
    if reply.get("status") == "error":
        raise refusal(f"the service reports an error: {str(reply.get('message'))[:200]}")
    if reply.get("partial"):
        raise ProviderError(f"the other broker's answer is partial: {summarise(reply['problems'])}")
    following = None if reply.get("completed", True) else {"resumptionToken": reply["resumptionToken"]}
    return Page(reply["member"], reply.get("total"), following)


def _parameters(holder: Json) -> dict[str, str]:
    return {each["name"]: each["value"] for each in holder.get("parameter") or ()}


def _for_series(leaf: q.Query) -> q.Query:
    if isinstance(leaf, q.Is) and leaf.field is Field.KIND:
        return q.EVERYTHING if Kind.SERIES in leaf.values else q.NOTHING
    return q.NOTHING if isinstance(leaf, q.Is) and not leaf.values else leaf


def _side_by_side(query: q.Query) -> list[q.Query]:
    return [each for part in query.parts for each in _side_by_side(part)] if isinstance(query, q.And) else [query]


def _asked(term: q.Query) -> dict[str, str]:
    match term:
        case q.InBox(box) if box.west <= box.east:
            return {name: str(side) for name, side in box._asdict().items()}
        case Period(start, end):
            return {"beginPosition": iso(start) or "", "endPosition": iso(end) or ""}
        case q.Is(Field.IDENTIFIER, (id,)):
            return {"observationIdentifier": id}
        case q.Is(Field.STATION, (code,)) if ":" not in code:
            return {"localFeatureIdentifier": code}
        case q.Is(Field.COUNTRY, (country,)):
            return {"country": country}
    return {}
