"""What WIS2's notifications link to: a published view's record, and the values of each event."""

import re

from broker.formats.wis2 import GEOJSON, granule
from broker.model.errors import NotFound
from broker.orchestrator.gate import Gate
from broker.profilers.base import Request, Response


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET")
    subscriptions = gate.desk.subscriptions
    if not (dataset := subscriptions.dataset()):
        raise NotFound("this is no view that is published in WIS2")
    if not request.path:
        return Response(dataset.dataset, GEOJSON)
    if (named := re.fullmatch(r"data/([0-9]{1,18})\.csv", request.path)) and (number := int(named[1])) > dataset.start:
        for each in subscriptions.newsroom.one(dataset, number):
            return Response(granule(each), "text/csv; charset=utf-8")
    raise NotFound("there is no such file; it may have expired")
