"""A record as a document. It is analysed here, by the embedded engine's own functions, and the server only matches."""

import base64
import hashlib
import math
from functools import lru_cache

import msgspec

from broker.model.fields import Field
from broker.model.record import Box, Record
from broker.model.text import distinct, index_terms
from broker.registry.cluster.server import Json
from broker.registry.embedded.draft import public_part
from broker.registry.embedded.segment import decoded, key_of, span_of, texts_of

LONGEST = 2000  # characters of a value that are indexed. A record with a longer one is marked.
FOREVER = 1e18  # seconds, as JSON has no infinity
SHORT = 10  # bits that a key loses, to be exact in an aggregation's doubles
_TEXT, _STORED = {"type": "keyword", "doc_values": False}, {"type": "object", "enabled": False}
MAPPING = {
    "dynamic": "strict",
    "properties": {
        **dict.fromkeys(("key", "short", "station", "publication", "born", "died"), {"type": "long"}),
        **dict.fromkeys((*Box._fields, "width", "start", "end"), {"type": "double"}),
        **dict.fromkeys(("withdrawn", "long", "area"), {"type": "boolean"}),
        **dict.fromkeys(("words", "title_words", "holder"), _TEXT),
        **dict.fromkeys(("id", "body", "original", "digest", "public"), _STORED),
        "point": {"type": "geo_point"},
        # Of each field: its values, their sort keys, and the first of those.
        "label": {"properties": dict.fromkeys(map(str, Field), {"type": "keyword"})},
        "sorted": {"properties": dict.fromkeys(map(str, Field), _TEXT)},
        "first": {"properties": dict.fromkeys(map(str, Field), {"type": "keyword", "index": False})},
    },
}
_FIELDS = [(str(each), each.reader, lru_cache(1024)(each.sort_key)) for each in Field]
_terms = lru_cache(4096)(index_terms)


def digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"".join(parts), digest_size=12).hexdigest()


def public_digest(body: bytes) -> str:
    return digest(msgspec.msgpack.encode(public_part(body)))


def document(source: str, body: bytes, original: bytes, *, publication: int, born: int, withdrawn: bool) -> Json:
    record = decoded(body, publication)
    key, titles = key_of(record.id), set[str]().union(*map(_terms, Field.TITLE.reader(record)))
    labels, keys, long = {}, {}, False
    for name, read, sort_key in _FIELDS:
        if values := distinct(read(record)):
            long |= max(map(len, values)) > LONGEST
            labels[name], keys[name] = ([text[:LONGEST] for text in each] for each in (values, map(sort_key, values)))
    found = {
        "id": record.id,
        "key": key,
        "short": key >> SHORT,
        "station": key_of(record.station_id or record.id),
        "holder": source,
        "publication": publication,
        "born": born,
        "withdrawn": withdrawn,
        "long": long,
        "body": body,
        "original": original,
        "digest": digest(body, original),
        "public": public_digest(body),
        "label": labels,
        "sorted": keys,
        "first": {name: each[0] for name, each in keys.items()},
        "words": [each[:LONGEST] for each in titles.union(*map(_terms, texts_of(record)))],
        "title_words": [each[:LONGEST] for each in titles],
    }
    if not math.isnan((span := span_of(record))[0]):
        found |= {"start": max(span[0], -FOREVER), "end": min(span[1], FOREVER)}
    if box := record.bbox:
        found |= box._asdict() | {"width": box.east - box.west, "area": box[:2] != box[2:]}
        found |= {"point": box[:2]} if box[:2] == box[2:] and abs(box.west) <= 180 and abs(box.south) <= 90 else {}
    return found


def record_of(found: Json) -> Record:
    return decoded(base64.b64decode(found["body"]), found["publication"])
